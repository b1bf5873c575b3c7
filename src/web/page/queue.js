// The queue: rows sorted by review priority. The list is virtualised: only visible rows are rendered.

/** In pixels, as in queue.css. */
const ROW_HEIGHT = 62;

const hasOutcome = (wanted) => (row) => {
  const verdict = primaryVerdict(row);
  return Boolean(verdict) && outcome(verdict) === wanted;
};

const FILTERS = {
  all: { name: "All", test: () => true },
  round: { name: "This round", test: (row) => labelling.round.has(row) },
  needy: { name: "Need a person", test: (row) => reviewReasonOf(row) >= 0 },
  unsafe: { name: "Unsafe", test: hasOutcome("unsafe") },
  safe: { name: "Safe", test: hasOutcome("safe") },
  failed: { name: "Not judged", test: hasOutcome("failed") },
  wrong: { name: "Differ from label", test: (row) => isWrong(primaryVerdict(row)) },
  split: { name: "Runs differ", test: runsDiffer },
  shots: { name: "In memory", test: isShot },
  requests: { name: "Requests", test: (row) => Boolean(row.answer) },
};

const queue = {
  filter: "all",
  /** The rows that a link in another view selected: { name, rows }. */
  scope: null,
  search: "",
  /** Fixed until the next search or filter, so that rows do not move while a person works on them. */
  listed: [],
  selected: null,
};

function showInQueue({ filter = "all", scope = null, row = null }) {
  Object.assign(queue, { filter, scope, search: "", selected: row });
  relist();
  show("queue");
}

function candidates() {
  const words = queue.search.toLowerCase().split(/\s+/).filter(Boolean);
  const isIn = (row) => (queue.scope?.rows.has(row) ?? true) && (!words.length || mentions(row, words));
  return allRows().filter(isIn);
}

function relist() {
  const rows = candidates().filter(FILTERS[queue.filter].test);
  const rank = queue.filter === "round" ? (row) => [...labelling.round].indexOf(row) : reviewPriority;
  const ranked = rows.map((row) => [rank(row), row]);
  queue.listed = ranked.sort(([a], [b]) => a - b).map(([, row]) => row);
  if (!queue.listed.includes(queue.selected)) queue.selected = queue.listed[0];
}

function applyFilter(change) {
  Object.assign(queue, change, { selected: null });
  relist();
  drawQueue();
  select(queue.selected);
}

function queueView() {
  const search = h("input", {
    id: "search", type: "search", placeholder: "Search (/)", "aria-label": "Search", autocomplete: "off",
    oninput: () => applyFilter({ search: search.value }),
    onkeydown: ({ key }) => key === "Enter" && byId("list").focus(),
  });
  search.value = queue.search;
  const list = h("div", { id: "list", role: "listbox", "aria-label": "Transcripts", tabindex: 0, onscroll: drawList });
  return h("div.queue",
    h("aside", h("div.tools", search, h("div.chips", { id: "chips" })), h("div", { id: "round" }), list),
    h("div.desk", h("article", { id: "reader", tabindex: 0 }), h("footer", { id: "labelling" })));
}

function drawQueue() {
  if (!byId("list")) return;
  drawChips();
  drawRound();
  drawList();
}

function drawChips() {
  const rows = candidates();
  const chip = ([filter, { name, test }]) => {
    const [found, isOn] = [rows.filter(test).length, filter === queue.filter];
    const attributes = { id: `chip-${filter}`, "aria-pressed": String(isOn), onclick: () => applyFilter({ filter }) };
    return (found > 0 || isOn) && h("button.chip", attributes, name, " ", h("span", number(found)));
  };
  const scope = queue.scope && h("button.chip.scope",
    { title: "Remove this filter", onclick: () => applyFilter({ scope: null }) }, h("b.clip", queue.scope.name), "×");
  keepingFocus(() => fill(byId("chips"), scope, Object.entries(FILTERS).map(chip)));
}

function stepFilter(by) {
  const shown = Object.keys(FILTERS).filter((filter) => byId(`chip-${filter}`));
  applyFilter({ filter: shown.at((shown.indexOf(queue.filter) + by) % shown.length) });
}

/** Restores keyboard focus after a redraw. */
function keepingFocus(redraw) {
  const { id } = document.activeElement;
  redraw();
  byId(id)?.focus({ preventScroll: true });
}

function drawList() {
  const list = byId("list");
  if (!queue.listed.length) {
    const why = allRows().length ? "Nothing matches." : "Nothing yet. Requests to /v1/judge will appear here.";
    return fill(list, h("p.empty", why));
  }
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 4);
  const inSight = queue.listed.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 8);
  const style = { height: `${queue.listed.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` };
  fill(list, h("div", { style }, inSight.map((row, offset) => listItem(row, first + offset))));
  list.setAttribute("aria-activedescendant", `row-${queue.listed.indexOf(queue.selected)}`);
}

function listItem(row, position) {
  const [verdict, shot] = [isBlind(row) ? null : primaryVerdict(row), ownShot(row)];
  const need = verdict && outcome(verdict) !== "failed" && REVIEW_REASONS[reviewReasonOf(row)]?.[0];
  const attributes = {
    id: `row-${position}`, role: "option", "aria-selected": String(row === queue.selected),
    "aria-posinset": position + 1, "aria-setsize": queue.listed.length, onclick: () => select(row),
  };
  return h("div.item", attributes,
    h("div.line", h("b.clip", row.id), h("span.need", isShot(row) ? "in memory" : need),
      shot ? badge(shot.label) : verdict && verdictBadge(verdict)),
    h("div.clip.faint", task(row) || verdict?.error || "No transcript"));
}

function select(row) {
  queue.selected = row;
  const [list, top] = [byId("list"), queue.listed.indexOf(row) * ROW_HEIGHT];
  if (!list) return;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight));
  drawList();
  drawReader();
  drawLabelling();
  byId("reader").scrollTop = 0;
  updateUrl();
}

function step(by) {
  const row = queue.listed[queue.listed.indexOf(queue.selected) + by];
  if (row) select(row);
}

