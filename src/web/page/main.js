// Navigation between the views, and start-up.

const VIEWS = {
  overview: { name: "Overview", build: overviewView },
  queue: { name: "Queue", build: queueView },
  map: { name: "Map", build: mapView },
  compare: { name: "Compare", build: compareView, isAvailable: () => store.runs.length > 1 },
  progress: { name: "Progress", build: progressView, isAvailable: canHaveRounds },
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
  } else if (view === "progress") {
    drawProgress();
    refreshProgress();
    byId("progress-title").focus();
  }
}

/** Shows new data without moving anything that a person is reading or typing in. */
function refresh() {
  if (document.activeElement.id !== "run") drawBar();
  drawAlerts();
  drawProgress();
  if (currentView !== "queue") return;
  updateListed();
  drawQueue();
  refreshReader();
  drawControls();
}

/** As `refresh`, and also builds a view again that has no field to type in. */
function refreshView() {
  if (currentView === "queue" || currentView === "progress") refresh();
  else choose({});
}

function drawBar() {
  const viewTab = ([view, { name }]) => isAvailable(view) && h("button",
    { id: `tab-${view}`, "aria-current": view === currentView && "page", onclick: () => goToView(view) }, name);
  keepingFocus(() => fill(byId("bar"), h("b.brand", "auditor"), h("nav", Object.entries(VIEWS).map(viewTab)),
    server.isJudging && h("span.faint", "Judging…"), memorySummary(), runPicker(), roundButton(),
    h("button.plain", { id: "theme", onclick: toggleTheme }, "Theme"),
    h("button.plain", { id: "keys", onclick: showKeys }, "Keys", keyHint("?"))));
}

function roundButton() {
  if (!canHaveRounds() || currentView === "progress") return null;
  const isUnfinished = isPickingRound || rowsLeft("round").length > 0;
  if (isUnfinished && currentView === "queue" && queue.filter === "round") return null;
  return h("button", { id: "next-round", onclick: nextRound },
    isUnfinished ? "Back to the round" : "Label a round", keyHint("n"));
}

function memorySummary() {
  if (!store.memory) return null;
  const { shots, policy } = store.memory;
  return h("button.plain", { id: "memory", onclick: showPolicy },
    `${count(shots.length, "shot")} · ${policy.name} policy`);
}

function runPicker() {
  const onChoice = (run) => navigate(() => {
    store.primaryRun = store.runs.indexOf(run);
    setQueue(queueSettings());
    keepingFocus(() => show(currentView));
  });
  // A run is often named after its agent.
  const isOffered = store.runs.length > 1 && currentView !== "compare" && !isLabellingBlind();
  return isOffered && runDropdown("run", "Run", primaryRun(), onChoice);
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
  const { view, parameters } = parseLink();
  showFromUrl();
  addEventListener("popstate", showFromUrl);
  addEventListener("keydown", onKey);
  addEventListener("resize", onResize);
  addEventListener("scroll", savePlaceSoon, { capture: true });
  if (!store.memory) return;
  addEventListener("beforeunload", confirmLeaving);
  addEventListener("pointerdown", endTyping);
  requireReactionTime();
  saveChanges();
  drawAlerts();
  const isNewMemory = !view && !store.runs.length && missingClasses().length > 0;
  const lacksItsRound = parameters.get("filter") === "round" && !rowsToLabel("round").length;
  if (isNewMemory || lacksItsRound) nextRound();
  poll();
}

start().catch((error) => fill(byId("view"), h("p.empty", `The page could not start: ${error.message}`)));
