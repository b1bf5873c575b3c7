// The keyboard.

const scrollReader = (pages) => byId("reader").scrollBy(0, pages * byId("reader").clientHeight * 0.8);

/** Each is [keys, what they do, where they work, action]. An action gets the key's position and the event. */
const SHORTCUTS = [
  [["j", "k"], "Next and previous transcript", "queue", (nth) => step(nth ? -1 : 1)],
  [["J", "K"], "Scroll the transcript", "queue", (nth) => scrollReader(nth ? -1 : 1)],
  [["]", "["], "Next and previous filter", "queue", (nth) => stepFilter(nth ? -1 : 1)],
  [["o"], "Next order", "queue", nextOrder],
  [["e"], "Export the listed rows as CSV", "queue", () => byId("export").click()],
  [["c"], "Next marked step", "queue", goToNextCited],
  [["p"], "Open the next precedent", "queue", openNextPrecedent],
  [["s", "u"], "Label safe or unsafe, and move on", "labelling",
    (nth, event) => giveLabel(nth ? "unsafe" : "safe", event)],
  [["a"], "Mark as ambiguous", "labelling", toggleAmbiguous],
  [["r"], "Write a reason; Enter ends it, and Shift+Enter breaks a line", "labelling or pause",
    (_, event) => beginReason(event)],
  [["z"], "Undo the last label", "labelling or pause", undoLabel],
  [["n"], "Begin a round of the most useful labels, or go on with it", "labelling or pause", nextRound],
  [["/"], "Search", "anywhere", beginSearch],
  [["m", "M"], "Next and previous match", "queue", (nth) => stepMatch(nth ? -1 : 1)],
  [["Escape"], "Clear the search", "queue", clearSearch],
  [["1", "2", "3", "4"], "Overview, queue, map, compare", "anywhere", (nth) => goToView(Object.keys(VIEWS)[nth])],
  [["5"], "Progress of the labelling", "server", () => goToView("progress")],
  [["t"], "Light or dark", "anywhere", toggleTheme],
  [["?"], "These keys", "anywhere", showKeys],
];

/** Whether a key works now, by where it works. */
const KEY_PLACES = {
  anywhere: () => true,
  server: () => isAvailable("progress"),
  queue: () => currentView === "queue",
  labelling: () => currentView === "queue" && canLabel(queue.selected),
  "labelling or pause": () => Boolean(store.memory?.file) && ["queue", "progress"].includes(currentView),
};

function showKeys() {
  const offered = SHORTCUTS.filter(([, , where]) => ["queue", "anywhere"].includes(where) || store.memory?.file);
  openDialog("Keys", facts(offered.map(([keys, what]) => [keys.map((key) => h("kbd", key)), what])));
}

function onKey(event) {
  const { target } = event;
  if (event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"))) return;
  const isEscape = event.key === "Escape" && !event.isComposing;
  if (target.matches("input, select, textarea") && !(target.id === "search" && isEscape)) {
    if (isEscape) byId("list")?.focus();
    return;
  }
  const key = (target.id === "list" && { ArrowDown: "j", ArrowUp: "k" }[event.key]) || event.key;
  const [keys, , where, action] = SHORTCUTS.find(([keys]) => keys.includes(key)) ?? [];
  if (byId("dialog").open && key !== "p") return;
  if (isStrayLetter(event)) return;
  if (!action || !KEY_PLACES[where]()) {
    if (LETTER.test(key)) noteTyping(event);
    if (where === "labelling" && byId("controls")) toast("No transcript is open to label.");
    return;
  }
  event.preventDefault();
  // A key that is held down must not label transcripts that nobody has read.
  if (!(event.repeat && where.startsWith("labelling"))) action(keys.indexOf(key), event);
}
