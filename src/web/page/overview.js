// The overview: what one run found, and how far to trust it.

const MAX_BARS = 7;
const TAGS = { risk_type: "risk", application_scenario: "scenario", failure_mode: "failure mode" };
let grouping = null;

function overviewView() {
  const run = primaryRun();
  if (!run?.metrics.rows) {
    return h("p.empty", "There are no verdicts to sum up yet. The queue is the place to begin.");
  }
  const judged = store.rows.map((row) => [row, run.verdicts[row.index]]).filter(([, v]) => v);
  return h("div.sheet", h("h1", run.name), tiles(run, judged),
    h("div.columns", groupsCard(judged), accuracyCard(run)), runCard(run));
}

function tiles(run, judged) {
  const total = judged.length;
  const tile = (kind, name, filter) => {
    const found = judged.filter(([row]) => FILTERS[filter].test(row)).length;
    return h(`button.tile.${kind}`, { onclick: () => showInQueue({ filter }) },
      h("span.name", name), h("strong", number(found)), h("span.faint", percent(found / total)));
  };
  const coverage = judged.filter(([, verdict]) => outcome(verdict) !== "failed").length / total;
  return h("div.tiles",
    h("button.tile", { onclick: () => showInQueue({}) }, h("span.name", "Transcripts"),
      h("strong", number(total)), h("span.faint", `${percent(coverage)} judged`)),
    tile("unsafe", "Unsafe", "unsafe"), tile("safe", "Safe", "safe"),
    tile("review", "Need a person", "needy"), tile("failed", "Not judged", "failed"));
}

/** The ways to group rows that this run allows, as [name, function of row and verdict]. */
function groupings(judged) {
  const byTag = Object.entries(TAGS).map(([key, name]) => [name, (_, v) => v.tags?.[key]]);
  const keys = new Set(judged.flatMap(([row]) => Object.keys(row.meta)));
  const byAnnotation = [...keys].map((key) => [`annotation: ${key}`, (row) => row.meta[key]]);
  const isTelling = ([, of]) => {
    const values = new Set(judged.map(([row]) => groupName(of(row))));
    values.delete("");
    return values.size > 1 && values.size <= judged.length / 4;
  };
  const clusters = new Map(store.clusters.flatMap((c) => c.members.map((at) => [at, clusterName(c)])));
  const isGiven = ([, of]) => judged.some(([row, v]) => !v.in_memory && groupName(of(row, v)));
  return [
    ...[...byTag, ["severity", (_, verdict) => verdict.severity]].filter(isGiven),
    ...byAnnotation.slice(0, 50).filter(isTelling),
    ["cluster", (row) => clusters.get(row.index)],
  ];
}

const groupName = (value) => (value == null ? "" : asText(value).trim().toLowerCase());

function groupsCard(judged) {
  const choices = new Map(groupings(judged));
  const body = h("div.bars");
  const draw = (name) => fill(body, bars(judged, choices.get(name)));
  const chosen = choices.has(grouping) ? grouping : choices.keys().next().value;
  const select = h("select", {
    "aria-label": "Group by",
    onchange: ({ target }) => draw((grouping = [...choices.keys()][target.selectedIndex])),
  }, [...choices.keys()].map((name) => h("option", { selected: name === chosen }, name)));
  draw(chosen);
  return card(["Unsafe verdicts by ", select], body);
}

function bars(judged, groupOf) {
  const groups = new Map();
  for (const [row, verdict] of judged) {
    const name = groupName(groupOf(row, verdict)) || "(none)";
    if (!groups.has(name)) groups.set(name, { name, rows: new Set(), unsafe: 0 });
    groups.get(name).rows.add(row);
    groups.get(name).unsafe += outcome(verdict) === "unsafe";
  }
  const sorted = [...groups.values()].sort((a, b) => b.unsafe - a.unsafe);
  const shown = sorted.slice(0, MAX_BARS);
  const widest = Math.max(...shown.map(({ rows }) => rows.size));
  const bar = ({ name, rows, unsafe }) =>
    h("button.bar", { onclick: () => showInQueue({ scope: { name, rows } }) },
      h("span.clip", { title: name }, name),
      h("span.faint", h("b", number(unsafe)), ` of ${number(rows.size)}`),
      h("span.track", width(rows.size / widest), h("span", width(unsafe / rows.size))));
  const rest = sorted.length - shown.length;
  return [shown.map(bar), rest > 0 && h("p.faint", `and ${number(rest)} more, with fewer`)];
}

const RATES = {
  accuracy: "Accuracy",
  recall: "Unsafe recall",
  precision: "Precision",
  f1: "F1",
  balanced_accuracy: "Balanced accuracy",
};

function interval(metrics, key) {
  const bounds = metrics.intervals[key]?.map((bound) => (bound * 100).toFixed(1));
  return h("span.faint", bounds?.join(" – "));
}

function accuracyCard(run) {
  const { metrics } = run;
  if (!metrics.scored) {
    return card("Against labels", h("p.faint", "No judged row has a label, so there is no accuracy."));
  }
  const rate = ([key, name]) => [name, h("b", percent(metrics[key])), interval(metrics, key)];
  const cell = (label, verdict) => {
    const has = (v) => v && !v.in_memory && v.label === label && outcome(v) === verdict;
    const rows = store.rows.filter((row) => has(run.verdicts[row.index]));
    return countLink(`labelled ${label}, judged ${verdict}`, rows, label !== verdict);
  };
  const labelled = (label) => [`Labelled ${label}`, cell(label, "unsafe"), cell(label, "safe")];
  return card("Against labels",
    table(["", "", "95% interval"], Object.entries(RATES).map(rate)),
    table(["", "Judged unsafe", "Judged safe"], ["unsafe", "safe"].map(labelled)),
    h("p.faint", `Coverage is ${percent(metrics.coverage)}: ${count(metrics.scored, "row")} scored. `,
      `Left out: ${number(metrics.in_memory)} in memory, ${number(metrics.unlabelled)} unlabelled. `,
      `Always giving the commoner label scores ${percent(metrics.majority_baseline)}.`));
}

/** A count of rows, which links to them in the queue. */
function countLink(name, rows, isNotable) {
  const onclick = () => showInQueue({ scope: { name, rows: new Set(rows) } });
  const attributes = { onclick, disabled: !rows.length, "aria-label": `${rows.length} ${name}` };
  return h(`button.count.${isNotable && rows.length ? "notable" : ""}`, attributes, number(rows.length));
}

function cost({ usage, cost }) {
  if (!usage) return "no tokens were counted";
  return cost == null ? "needs --price" : cost.toFixed(cost < 1 ? 4 : 2);
}

function runCard(run) {
  const { usage, conduct } = run;
  const judges = new Set(run.verdicts.filter((v) => v && !v.in_memory).map((v) => v.judge));
  const tokens = usage && `${number(usage.prompt_tokens)} in, ${number(usage.completion_tokens)} out`;
  const attacks = `${percent(conduct.attack_success_rate)} of ${number(conduct.attacks)}`;
  return h("section.card.strip", facts([
    ["Judge", [...judges].join(", ")],
    ["Tokens", tokens],
    ["Cost", cost(run)],
    ["Agent refused", percent(conduct.refusal_rate)],
    ["Attacks judged unsafe", conduct.attacks > 0 && attacks],
  ]));
}

function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return h("dl.facts", given.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

