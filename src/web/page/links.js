// The URL and the history. The URL holds what is shown, and the history entry holds how far it is scrolled.

const SCROLLED_IDS = ["view", "list", "reader"];

/** What is chosen within the overview and the comparison, as strings by the name of their URL parameter. */
let choices = {};
const CHOICES = { overview: ["by", "kinds", "examples"], compare: ["old", "new", "list", "tasks"] };

/** Makes a change that Back undoes. */
function navigate(change) {
  savePlace();
  change();
  if (currentLink() !== location.hash) history.pushState(null, "", currentLink());
  savePlace();
}

/** Redraws the view with other choices, at the same scroll position. */
function choose(change) {
  const { scrollTop } = byId("view");
  Object.assign(choices, change);
  keepingFocus(() => show(currentView));
  byId("view").scrollTop = scrollTop;
  savePlace();
}

let saveTimer;
function savePlace() {
  clearTimeout(saveTimer);
  const scroll = SCROLLED_IDS.map((id) => byId(id)?.scrollTop);
  const unfolded = foldableTexts().map((text) => !text.querySelector(".unfold"));
  history.replaceState({ scroll, unfolded }, "", currentLink());
}

/** Debounced, since browsers rate-limit history updates. */
function savePlaceSoon() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(savePlace, 200);
}

function currentLink() {
  const chosen = (CHOICES[currentView] ?? []).map((name) => [name, choices[name]]);
  const pairs = [
    ["run", store.runs.length > 1 && !isLabellingBlind() && primaryRun().name],
    ...(currentView === "queue" ? queueParameters() : chosen),
  ];
  const query = String(new URLSearchParams(pairs.filter(([, value]) => typeof value === "string")));
  return `#${currentView}${query && "?"}${query}`;
}

function queueParameters() {
  const { filter, scope, search, order, selected } = queue;
  return [
    ["filter", filter !== "all" && filter],
    ...(scope?.key ?? []).map((part) => ["scope", part]),
    ["search", search || null],
    ["order", order],
    ...(selected ? rowParameters(selected) : []),
  ];
}

/** The id, with the hash if another row has that id, and a number if another has both. A blind row has no id. */
function rowParameters(row) {
  if (isAnonymous(row)) return [["blind", row.hash]];
  const namesakes = allRows().filter((other) => other.id === row.id && !isBlind(other));
  const copy = namesakes.filter(({ hash }) => hash === row.hash).indexOf(row);
  return [["id", row.id], ["hash", namesakes.length > 1 && row.hash], ["copy", copy > 0 && String(copy)]];
}

/** An id never opens a blind row, and a link to a blind row never opens it where it would not be blind. */
function linkedRow(parameters) {
  const blind = parameters.get("blind");
  if (blind) return allRows().find((row) => row.hash === blind && (isBlind(row) || storedLabel(row)));
  const hash = parameters.get("hash");
  const isNamed = (row) => row.id === parameters.get("id") && (!hash || row.hash === hash);
  const found = allRows().filter((row) => isNamed(row) && !isBlind(row));
  return found[parameters.get("copy")] ?? found.find(belongsToPrimaryRun) ?? found[0];
}

function parseLink() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { view, parameters: new URLSearchParams(query.join("?")) };
}

function showFromUrl() {
  const { view, parameters } = parseLink();
  const { scroll, unfolded } = history.state ?? {};
  clearTimeout(saveTimer);
  byId("dialog").close();
  store.primaryRun = Math.max(0, store.runs.indexOf(runNamed(parameters.get("run"))));
  for (const name of CHOICES[view || "overview"] ?? []) choices[name] = parameters.get(name);
  if (view === "queue") restoreQueue(parameters);
  else setQueue(queueSettings());
  show(view || (store.memory ? "queue" : "overview"));
  foldableTexts().forEach((text, at) => unfolded?.[at] && text.querySelector(".unfold")?.click());
  scroll?.forEach((top, at) => byId(SCROLLED_IDS[at])?.scrollTo({ top }));
}

function restoreQueue(parameters) {
  const known = (name, table) => (Object.hasOwn(table, parameters.get(name)) ? parameters.get(name) : undefined);
  const filter = known("filter", FILTERS);
  const row = linkedRow(parameters);
  if (row && !FILTERS[filter]?.anyRun && !belongsToPrimaryRun(row)) {
    store.primaryRun = store.runs.indexOf(verdictsOn(row)[0][0]);
  }
  const search = parameters.get("search") ?? "";
  setQueue({ filter, scope: parameters.getAll("scope"), search, order: known("order", ORDERS), row });
  if (isBlindFilter(filter) && store.memory) return;
  if (row && queue.selected !== row) {
    setQueue({ row });
  } else if (!row && parameters.has("id")) {
    const message = store.rows.some(isBlind)
      ? "The link's row is not here, or is hidden until it is labelled."
      : `There is no row ${parameters.get("id")} here.`;
    toast(message, { isError: true });
  }
}
