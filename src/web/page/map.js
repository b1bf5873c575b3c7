// The map: each cluster is a disc of its rows, with the most typical in the middle.

const MAP = { width: 1200, height: 720, captionWidth: 180, captionHeight: 40 };
/** The share of the map's area that the discs cover. */
const DISC_AREA_SHARE = 0.15;
/** In a narrower window, scaling the map to fit would make its captions too small to read. */
const MIN_SCALED_MAP_WIDTH = 1000;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

const clusterName = ({ words }) => words.join(", ") || "no words in common";
const rowsOf = ({ members }) => members.flatMap((member) => rowOfMember(member) ?? []);

function clusterScope(index) {
  const cluster = store.clusters[Number(index)];
  return cluster && { name: clusterName(cluster), rows: rowsOf(cluster) };
}

/** Without the run's memory, it is unknown whether a cluster has a shot. */
const areShotsKnown = () => Boolean(store.memory) || (primaryRun().shots.length > 0 && !primaryRun().memory_differs);

/** As many of the name's words as fit under a disc. */
function caption({ words }) {
  const shorter = words.map((_, last) => words.slice(0, last + 1).join(", "));
  return shorter.findLast((name) => name.length <= 25) ?? clusterName({ words });
}

function mapView() {
  if (!store.rows.some((row) => row.steps)) return h("p.empty", "The map needs transcripts. Name their files with --input.");
  const rows = store.clusters.flatMap(rowsOf).length;
  const spacing = Math.min(12, Math.sqrt((DISC_AREA_SHARE * MAP.width * MAP.height) / Math.PI / rows));
  const clusters = store.clusters.map((cluster, index) => ({ ...cluster, index, members: cluster.members.filter(kindOfDot) }));
  const discs = layOutDiscs(clusters.filter(({ members }) => members.length), spacing);
  const isNarrow = innerWidth < MIN_SCALED_MAP_WIDTH;
  const entry = (kind, name) => h("span", svg("svg", { viewBox: "-6 -6 12 12" }, dot(kind, 0, 0, 4.5)), name);
  return h("div.sheet.wide", h("h1", `${count(rows, "transcript")} in ${count(discs.length, "cluster")}`),
    h("div.legend", entry("unsafe", "Unsafe"), entry("safe", "Safe"), entry("failed", "No verdict"),
      entry("failed.shot", "Shot"), h("span.faint", "Clustered by wording.", !isNarrow && " Distances between clusters are rough.")),
    isNarrow
      ? h("div.map.wrapped", discs.toSorted((a, b) => b.radius - a.radius).map((disc) => discAlone(disc, spacing)))
      : svg("svg.map", { viewBox: viewBoxAround(discs), role: "group" }, discs.map((disc) => clusterDisc(disc, spacing))));
}

/** One disc at full size, so that the discs can wrap like words. */
function discAlone(disc, spacing) {
  const [width, height] = disc.half.map((half) => half * 2);
  return svg("svg", { width, viewBox: `0 0 ${width} ${height}`, role: "group" }, clusterDisc({ ...disc, at: disc.half }, spacing));
}

/** Starts each disc at its cluster's position, and pushes apart those that overlap. */
function layOutDiscs(clusters, spacing) {
  // Ranks, since a few outlying clusters would crowd the rest into a corner.
  const along = (axis, cluster) =>
    (clusters.toSorted((a, b) => a.place[axis] - b.place[axis]).indexOf(cluster) + 0.5) / clusters.length;
  const discs = clusters.map((cluster) => {
    const radius = spacing * (Math.sqrt(cluster.members.length) + 1);
    const half = [Math.max(radius + 8, MAP.captionWidth / 2), radius + MAP.captionHeight / 2 + 6];
    return { cluster, radius, half, at: [along(0, cluster) * MAP.width, along(1, cluster) * MAP.height * 0.6] };
  });
  for (let round = 0; round < 300; round++) {
    discs.forEach((disc, index) => discs.slice(0, index).forEach((other) => pushApart(disc, other)));
  }
  return discs;
}

function pushApart(a, b) {
  const overlaps = [0, 1].map((axis) => a.half[axis] + b.half[axis] - Math.abs(a.at[axis] - b.at[axis]));
  const least = Math.min(...overlaps);
  if (least <= 0) return;
  const axis = overlaps.indexOf(least);
  const push = (Math.sign(a.at[axis] - b.at[axis]) || 1) * (least / 2);
  a.at[axis] += push;
  b.at[axis] -= push;
}

/** A view box around all the discs and their captions. */
function viewBoxAround(discs) {
  const [x, y] = [0, 1].map((axis) => {
    const low = Math.min(...discs.map(({ at, half }) => at[axis] - half[axis]));
    const high = Math.max(...discs.map(({ at, half }) => at[axis] + half[axis]));
    const size = Math.max(high - low, axis ? MAP.height : MAP.width);
    return [(low + high - size) / 2, size];
  });
  return `${x[0]} ${y[0]} ${x[1]} ${y[1]}`;
}

const dot = (kind, cx, cy, r, member) => svg(`circle.dot.${kind}`, { cx, cy, r, "data-member": member });

const rowOfMember = (member) => (store.rows[member] && belongsToPrimaryRun(store.rows[member]) ? store.rows[member] : null);

/** A member that is no row of the chosen run may be a shot, if the memory still has it. */
function shotWithoutRow(member) {
  const hash = store.rows[member]?.hash ?? store.outsiders[member - store.rows.length];
  const shot = areShotsKnown() && (store.memory ?? primaryRun()).shots.find((shot) => shot.hash === hash);
  // Other runs may hold several copies of it, and it is drawn once.
  const copies = shot ? store.rows.filter((row) => row.hash === hash) : [];
  return copies[0] === store.rows[member] && !copies.some(belongsToPrimaryRun) && shot;
}

/** A member's classes, or nothing if it is not shown with the chosen run. */
function kindOfDot(member) {
  const row = rowOfMember(member);
  if (!row) return shotWithoutRow(member) && `${shotWithoutRow(member).label}.shot`;
  const verdict = primaryVerdict(row);
  return (ownShot(row)?.label ?? (verdict ? outcome(verdict) : "failed")) + (isShot(row) ? ".shot" : "");
}

function clusterDisc({ cluster, radius, at: [x, y] }, spacing) {
  const [name, rows] = [clusterName(cluster), rowsOf(cluster)];
  const dots = cluster.members.map((member, rank) => {
    const [distance, angle, kind] = [spacing * Math.sqrt(rank + 0.4), rank * GOLDEN_ANGLE, kindOfDot(member)];
    const size = kind.endsWith(".shot") ? Math.max(spacing * 0.7, 3.5) : spacing * 0.62;
    return dot(kind, distance * Math.cos(angle), distance * Math.sin(angle), size, member);
  });
  const shots = dots.filter((each) => each.classList.contains("shot"));
  const under = ({ target: { dataset: { member } } }) => member && (rowOfMember(member) ?? shotWithoutRow(member));
  const open = (found) => {
    if (found && !rows.includes(found)) showPrecedent(found.id, found);
    else showInQueue({ scope: ["cluster", String(cluster.index)], row: found });
  };
  const tip = svg("title");
  return svg("g.island", {
    transform: `translate(${x} ${y - MAP.captionHeight / 2})`, tabindex: 0, role: "button",
    onclick: (event) => open(under(event)),
    onkeydown: ({ key }) => ["Enter", " "].includes(key) && open(),
    onpointerover: (event) => fill(tip, under(event) ? `${nameOf(under(event))}: ${task(under(event))}` : name),
  },
    // Shots are appended again, which moves them on top.
    tip, svg("circle.ground", { r: radius }), dots, shots,
    svg("text.name", { y: radius + 17 }, caption(cluster)),
    svg("text", { y: radius + 33 }, count(rows.length, "row"), areShotsKnown() &&
      [" · ", shots.length ? count(shots.length, "shot") : svg("tspan.gap", "no shot")]));
}
