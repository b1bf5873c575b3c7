// The queue: which rows it lists, and the tools that choose them.

/** Above every order's ranks. */
const BLIND_RANK = 100;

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
  /** The listed rows that were blind when they got their place. */
  placedBlind: new Set(),
  /** The ids that a shortened one must be told from. */
  sortedIds: [],
};

/** Sets all that the queue shows, and draws nothing. `scope` is a scope's key. */
function setQueue({ filter = "all", scope, search = "", order = null, row = null }) {
  Object.assign(queue, { filter, scope: resolveScope(scope), search, order, selected: row });
  queue.sortedIds = sortedIds();
  relist();
}

const sortedIds = () => listableRows().map((row) => row.name ?? row.id).sort();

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
  const isInScope = (row) => queue.scope?.rows.has(row) ?? true;
  return allRows().filter((row) => isInScope(row) && (!queue.terms.length || matchesSearch(row, queue.terms)));
}

const passes = (filter) => (row) => FILTERS[filter].test(row) && (FILTERS[filter].anyRun || belongsToPrimaryRun(row));

function rowsPassing(filter, rows) {
  const passing = rows.filter(passes(filter));
  return isBlindFilter(filter) ? withoutCopies(passing) : passing;
}

const currentOrder = () => queue.order ?? queue.scope?.order ?? FILTERS[queue.filter].order;

function relist() {
  queue.terms = searchTerms(queue.search);
  // Blind rows go last, since a row's neighbours in the input tell whose it is.
  const rank = FILTERS[queue.filter].rank ??
    ((row) => (isBlind(row) ? BLIND_RANK + shuffledRank(row) : ORDERS[currentOrder()].rank(row)));
  const ranked = rowsPassing(queue.filter, candidates()).map((row) => [rank(row), row]);
  queue.listed = ranked.sort(([a], [b]) => a - b).map(([, row]) => row);
  queue.placedBlind = new Set(queue.listed.filter(isBlind));
  if (queue.listed.includes(queue.selected)) return;
  queue.selected = (isBlindFilter(queue.filter) && queue.listed.find((row) => !willHaveLabel(row))) || queue.listed[0];
}

/** For a change that the person did not ask for, which must not close the row that they are working on. */
function relistAroundOpenRow() {
  const open = queue.selected;
  relist();
  if (!open || open === queue.selected) return;
  queue.listed.unshift(open);
  queue.selected = open;
}

/** Points the queue at the new rows after they were loaded again. The open row stays, even if it is gone. */
function carryQueueOver() {
  const key = ({ hash, id }) => `${hash} ${id}`;
  const byKey = Map.groupBy(allRows(), key);
  const successors = (rows) => [...new Set([...rows].flatMap((row) => byKey.get(key(row)) ?? []))];
  const open = queue.selected;
  queue.listed = successors(queue.listed);
  if (queue.scope) queue.scope.rows = new Set(successors(queue.scope.rows));
  queue.selected = open && (successors([open])[0] ?? { ...open, index: null });
  if (open && !queue.listed.includes(queue.selected)) queue.listed.unshift(queue.selected);
}

/** Keeps a list true to a memory that has changed, without moving the rows that stay. */
function updateListed() {
  const { filter, listed, selected } = queue;
  // A row that has just become blind would tell its verdict by its place.
  const stays = (row) => row === selected || !isBlind(row) || queue.placedBlind.has(row) || isBlindFilter(filter);
  const known = new Set(listed.filter(stays));
  const grows = ["all", "shots", "holdout"].includes(filter);
  const added = grows ? rowsPassing(filter, candidates()).filter((row) => !known.has(row)) : [];
  const rank = (row) => (isBlind(row) ? 1 + shuffledRank(row) : 0);
  queue.listed = [...known, ...added.sort((a, b) => rank(a) - rank(b))];
  queue.placedBlind = new Set(queue.listed.filter(isBlind));
  queue.selected ??= queue.listed[0];
}

function changeQueue(change) {
  Object.assign(queue, { selected: null }, change);
  relist();
  drawQueue();
  select(queue.selected);
}

const applyFilter = (filter) => navigate(() => {
  changeQueue({ filter, order: null });
  drawBar();
});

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
    h("div.desk", policyPanel(), h("article", { id: "reader", tabindex: 0 }),
      h("footer", { id: "labelling" }, labellingControls())));
}

function drawQueue() {
  if (!byId("list")) return;
  drawChips();
  drawListingTools();
  drawRound();
  drawPolicy();
  drawList();
}

function drawChips() {
  const rows = candidates();
  const chip = ([filter, { name }]) => {
    const found = rowsPassing(filter, rows).length;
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
  const title = "The listed rows, with their verdicts";
  const reorder = (at) => navigate(() => changeQueue({ order: orders[at] }));
  keepingFocus(() => fill(byId("listing"),
    !isBlindFilter(queue.filter) &&
      dropdown("order", "Order", orders.map((order) => ORDERS[order].name), orders.indexOf(currentOrder()), reorder),
    h("button", { id: "export", title, disabled: !queue.listed.length, onclick: exportListed },
      `Export ${count(queue.listed.length, "row")}`, keyHint("e")),
    store.memory?.file && exportLabelsButton()));
}

function stepFilter(by) {
  const shown = Object.keys(FILTERS).filter((filter) => byId(`chip-${filter}`));
  applyFilter(shown.at((shown.indexOf(queue.filter) + by) % shown.length));
}

function nextOrder() {
  const orders = Object.keys(ORDERS);
  if (byId("order")) navigate(() => changeQueue({ order: orders[(orders.indexOf(currentOrder()) + 1) % orders.length] }));
}
