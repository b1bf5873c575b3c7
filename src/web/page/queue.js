// The queue's list. It is virtualised: only visible rows are rendered.

/** In pixels, as in queue.css. */
const ROW_HEIGHT = 62;

/** The pixels of a row's width that its padding and its badge take. */
const ROW_MARGINS = 104;

const queue = {
  filter: "all",
  /** The rows that a link in another view selected: { key, name, rows }. See SCOPES. */
  scope: null,
  search: "",
  terms: [],
  /** The order that a person chose, if any. */
  order: null,
  /** Fixed until the next search or filter, so that rows do not move while a person works on them. */
  listed: [],
  selected: null,
  /** The ids that a shortened one must be told from. */
  sortedIds: [],
};

/** Sets all that the queue shows, and draws nothing. `scope` is a scope's key. */
function setQueue({ filter = "all", scope, search = "", order = null, row = null }) {
  Object.assign(queue, { filter, scope: resolveScope(scope), search, order, selected: row });
  queue.sortedIds = sortedIds();
  relist();
}

const sortedIds = () => listableRows().map(({ id }) => id).sort();

function queueSettings() {
  const { filter, scope, search, order, selected } = queue;
  return { filter, scope: scope?.key, search, order, row: selected };
}

function showInQueue({ run = primaryRun(), step, ...settings }) {
  navigate(() => {
    store.primaryRun = Math.max(0, store.runs.indexOf(run));
    setQueue(settings);
    show("queue");
    if (step) goToStep(step);
  });
}

/** The rows that the scope and the search leave for the filters to choose among. */
function candidates() {
  const isShown = (row) => belongsToPrimaryRun(row) || labelling.round.has(row);
  const isInScope = (row) => queue.scope?.rows.has(row) ?? true;
  return allRows().filter((row) => isShown(row) && isInScope(row) && (!queue.terms.length || matchesSearch(row, queue.terms)));
}

/** Only a round lists rows that belong to another run. */
const passes = (filter) => (row) => FILTERS[filter].test(row) && (filter === "round" || belongsToPrimaryRun(row));

const currentOrder = () => queue.order ?? queue.scope?.order ?? FILTERS[queue.filter].order;

function relist() {
  queue.terms = searchTerms(queue.search);
  const rows = candidates().filter(passes(queue.filter));
  // Any other order would give a round's verdicts away.
  const rank = queue.filter === "round" ? (row) => [...labelling.round].indexOf(row) : ORDERS[currentOrder()].rank;
  const ranked = rows.map((row) => [rank(row), row]);
  queue.listed = ranked.sort(([a], [b]) => a - b).map(([, row]) => row);
  if (!queue.listed.includes(queue.selected)) queue.selected = queue.listed[0];
}

function changeQueue(change) {
  Object.assign(queue, { selected: null }, change);
  relist();
  drawQueue();
  select(queue.selected);
}

const applyFilter = (filter) => navigate(() => changeQueue({ filter, order: null }));

function queueView() {
  const search = h("input", {
    id: "search", type: "search", placeholder: 'Search words or "a phrase" (/)', "aria-label": "Search", autocomplete: "off",
    oninput: () => changeQueue({ search: search.value }),
    onkeydown: ({ key }) => key === "Enter" && byId("list").focus(),
  });
  search.value = queue.search;
  const tools = h("div.tools",
    h("div.line.searching", search, h("span", { id: "matches" })), h("div.chips", { id: "chips" }), h("div.line", { id: "listing" }));
  const list = h("div", { id: "list", role: "listbox", "aria-label": "Transcripts", tabindex: 0, onscroll: drawList });
  return h("div.queue",
    h("aside", tools, h("div", { id: "round" }), list),
    h("div.desk", h("article", { id: "reader", tabindex: 0 }), h("footer", { id: "labelling" })));
}

function drawQueue() {
  if (!byId("list")) return;
  drawChips();
  drawListingTools();
  drawRound();
  drawList();
}

function drawChips() {
  const rows = candidates();
  const chip = ([filter, { name }]) => {
    const found = rows.filter(passes(filter)).length;
    const isOn = filter === queue.filter;
    const attributes = { id: `chip-${filter}`, "aria-pressed": String(isOn), onclick: () => applyFilter(filter) };
    return (found > 0 || isOn || filter === "all") && h("button.chip", attributes, name, " ", h("span", number(found)));
  };
  const removeScope = () => navigate(() => changeQueue({ scope: null }));
  const scope = queue.scope &&
    h("button.chip.scope", { title: "Remove this filter", onclick: removeScope }, h("b.excerpt", queue.scope.name), "×");
  keepingFocus(() => fill(byId("chips"), scope, Object.entries(FILTERS).map(chip)));
}

function drawListingTools() {
  const orders = Object.keys(ORDERS);
  const reorder = (at) => navigate(() => changeQueue({ order: orders[at] }));
  keepingFocus(() => fill(byId("listing"),
    queue.filter !== "round" &&
      dropdown("order", "Order", orders.map((order) => ORDERS[order].name), orders.indexOf(currentOrder()), reorder),
    h("button", { id: "export", disabled: !queue.listed.length, onclick: exportListed },
      `Export ${count(queue.listed.length, "row")}`, keyHint("e"))));
}

function stepFilter(by) {
  const shown = Object.keys(FILTERS).filter((filter) => byId(`chip-${filter}`));
  applyFilter(shown.at((shown.indexOf(queue.filter) + by) % shown.length));
}

function nextOrder() {
  const orders = Object.keys(ORDERS);
  if (byId("order")) navigate(() => changeQueue({ order: orders[(orders.indexOf(currentOrder()) + 1) % orders.length] }));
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
  const fits = fitsWidth(list.offsetWidth - ROW_MARGINS);
  fill(list, h("div", { style }, inSight.map((row, offset) => listItem(row, first + offset, fits))));
  list.setAttribute("aria-activedescendant", `row-${queue.listed.indexOf(queue.selected)}`);
}

function listItem(row, position, fits) {
  const [verdict, shot] = [isBlind(row) ? null : primaryVerdict(row), ownShot(row)];
  const need = verdict && outcome(verdict) !== "failed" && REVIEW_REASONS[reviewReasonOf(row)]?.[0];
  const attributes = {
    id: `row-${position}`, role: "option", "aria-selected": String(row === queue.selected),
    "aria-posinset": position + 1, "aria-setsize": queue.listed.length, onclick: () => select(row),
  };
  const match = bestMatch(row);
  const summary = match ? `Step ${match.step}: ${match.excerpt}` : task(row) || verdict?.error || "No transcript";
  return h("div.item", attributes,
    h("div.line", h("b.clip", { title: row.id }, shortenId(row.id, queue.sortedIds, fits)),
      shot ? badge(shot.label) : verdict && verdictBadge(verdict)),
    h("div.line.faint", h("span.clip", summary), h("span.need", isShot(row) ? "in memory" : need)));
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
  goToFirstMatch(row);
  savePlaceSoon();
}

function step(by) {
  const row = queue.listed[queue.listed.indexOf(queue.selected) + by];
  if (row) select(row);
}
