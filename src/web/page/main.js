// Navigation between the views, and start-up.

const VIEWS = {
  overview: { name: "Overview", build: overviewView },
  queue: { name: "Queue", build: queueView },
  map: { name: "Map", build: mapView },
  compare: { name: "Compare", build: compareView, isAvailable: () => store.runs.length > 1 },
};
let currentView = null;

const isAvailable = (view) => Object.hasOwn(VIEWS, view) && (VIEWS[view].isAvailable?.() ?? true);

const goToView = (view) => navigate(() => show(view));

function show(view) {
  if (!isAvailable(view)) view = "overview";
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
    { id: `tab-${view}`, "aria-current": view === currentView && "page", onclick: () => goToView(view) }, name);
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
  const onChoice = (run) => navigate(() => {
    store.primaryRun = store.runs.indexOf(run);
    setQueue(queueSettings());
    keepingFocus(() => show(currentView));
  });
  return store.runs.length > 1 && currentView !== "compare" && runDropdown("run", "Run", primaryRun(), onChoice);
}

function runDropdown(id, label, chosen, onChoice) {
  const names = store.runs.map((run) => run.name);
  const shortened = names.map((name) => shortenId(name, names.toSorted(), fitsWidth(220)));
  return dropdown(id, label, shortened, store.runs.indexOf(chosen), (at) => onChoice(store.runs[at]));
}

function toggleTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
}

function onResize() {
  if (currentView === "queue") drawList();
  if (currentView === "map") choose({});
}

async function start() {
  if (byId("data")) setReportData(await embeddedReportData());
  else await connect();
  showFromUrl();
  addEventListener("popstate", showFromUrl);
  addEventListener("keydown", onKey);
  addEventListener("resize", onResize);
  addEventListener("scroll", savePlaceSoon, { capture: true });
  if (!store.memory) return;
  if (!store.runs.length && missingClasses().length && queue.filter !== "round") nextRound();
  poll();
}

start().catch((error) => fill(byId("view"), h("p.empty", `The page could not start: ${error.message}`)));
