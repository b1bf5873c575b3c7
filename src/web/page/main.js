// Navigation between the views, and start-up.

const VIEWS = {
  overview: { name: "Overview", build: overviewView },
  queue: { name: "Queue", build: queueView },
  map: { name: "Map", build: mapView },
  compare: { name: "Compare", build: compareView, isAvailable: () => store.runs.length > 1 },
};
let currentView = null;

const isAvailable = (view) => Object.hasOwn(VIEWS, view) && (VIEWS[view].isAvailable?.() ?? true);

function show(view) {
  if (!isAvailable(view)) view = "overview";
  if (currentView && view !== currentView) history.pushState(null, "", `#${view}`);
  currentView = view;
  drawBar();
  fill(byId("view"), VIEWS[view].build()).scrollTop = 0;
  if (view === "queue") {
    drawQueue();
    select(queue.selected);
    byId("list").focus();
  }
}

/** Shows new data without moving anything that a person is reading or typing in. */
function refresh() {
  if (document.activeElement.id !== "run") drawBar();
  drawQueue();
  drawVerdicts();
  if (document.activeElement.id !== "reason") drawLabelling();
}

function drawBar() {
  const tab = ([view, { name }]) => isAvailable(view) && h("button",
    { id: `tab-${view}`, "aria-current": view === currentView && "page", onclick: () => show(view) }, name);
  keepingFocus(() => fill(byId("bar"), h("b.brand", "auditor"), h("nav", Object.entries(VIEWS).map(tab)),
    !server.isReachable && h("b.differs", { role: "alert" }, "The server is not answering"),
    server.isJudging && h("span.faint", "Judging…"), memorySummary(), runPicker(),
    canHaveRounds() && h("button", { id: "next-round", onclick: nextRound }, "Label a round", keyHint("n")),
    h("button.plain", { id: "theme", onclick: toggleTheme }, "Theme"),
    h("button.plain", { id: "keys", onclick: showKeys }, "Keys", keyHint("?"))));
}

function memorySummary() {
  if (!store.memory) return null;
  const { shots, policy, file } = store.memory;
  const onclick = () => openDialog(`Policy: ${policy.name}`, h("p.text", policy.text), facts([["Memory", file]]));
  return h("button.plain", { id: "memory", onclick }, `${count(shots.length, "shot")} · ${policy.name} policy`);
}

function runPicker() {
  const onchange = ({ target }) => {
    store.primaryRun = target.selectedIndex;
    relist();
    keepingFocus(() => show(currentView));
  };
  const option = (run) => h("option", { selected: run === primaryRun() }, run.name);
  return store.runs.length > 1 && currentView !== "compare" &&
    h("select", { id: "run", "aria-label": "Run", onchange }, store.runs.map(option));
}

function toggleTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
}

/** The URL names the open transcript, so that it can be shared. */
let urlTimer;
function updateUrl() {
  // Debounced, since browsers rate-limit history updates.
  clearTimeout(urlTimer);
  urlTimer = setTimeout(() => {
    const id = currentView === "queue" && queue.selected?.id;
    if (id) history.replaceState(null, "", `#queue?${new URLSearchParams({ id })}`);
  }, 300);
}

function showFromUrl() {
  const [view, query] = location.hash.slice(1).split("?");
  const id = new URLSearchParams(query).get("id");
  const row = allRows().find((row) => row.id === id);
  currentView = null;
  if (row && !queue.listed.includes(row)) return showInQueue({ row });
  queue.selected = row ?? queue.selected;
  show(view || (store.memory ? "queue" : "overview"));
}

async function start() {
  if (byId("data")) setReportData(await embeddedReportData());
  else await connect();
  relist();
  showFromUrl();
  addEventListener("popstate", showFromUrl);
  addEventListener("keydown", onKey);
  if (!store.memory) return;
  if (!store.runs.length && missingClasses().length) nextRound();
  poll();
}

start().catch((error) => fill(byId("view"), h("p.empty", `The page could not start: ${error.message}`)));
