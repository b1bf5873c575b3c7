// The keyboard.

const scrollReader = (pages) => byId("reader").scrollBy(0, pages * byId("reader").clientHeight * 0.8);

/** Each is [keys, what they do, where they work, action]. An action gets the key's position. */
const SHORTCUTS = [
  [["j", "k"], "Next and previous transcript", "queue", (nth) => step(nth ? -1 : 1)],
  [["J", "K"], "Scroll the transcript", "queue", (nth) => scrollReader(nth ? -1 : 1)],
  [["]", "["], "Next and previous filter", "queue", (nth) => stepFilter(nth ? -1 : 1)],
  [["o"], "Next order", "queue", nextOrder],
  [["e"], "Export the listed rows as CSV", "queue", () => byId("export").click()],
  [["c"], "Next marked step", "queue", goToNextCited],
  [["p"], "Open the next precedent", "queue", openNextPrecedent],
  [["s", "u"], "Label safe or unsafe, and move on", "labelling", (nth) => giveLabel(nth ? "unsafe" : "safe")],
  [["a"], "Mark as ambiguous", "labelling", toggleAmbiguous],
  [["r"], "Write a reason; Enter ends it", "labelling", () => byId("reason")?.focus()],
  [["z"], "Undo the last label", "labelling", undoLabel],
  [["n"], "Begin a round of the most useful labels", "labelling", nextRound],
  [["/"], "Search", "anywhere", beginSearch],
  [["m", "M"], "Next and previous match", "queue", (nth) => stepMatch(nth ? -1 : 1)],
  [["Escape"], "Clear the search", "queue", clearSearch],
  [["1", "2", "3", "4"], "Overview, queue, map, compare", "anywhere", (nth) => goToView(Object.keys(VIEWS)[nth])],
  [["t"], "Light or dark", "anywhere", toggleTheme],
  [["?"], "These keys", "anywhere", showKeys],
];

function showKeys() {
  const offered = SHORTCUTS.filter(([, , where]) => where !== "labelling" || store.memory?.file);
  openDialog("Keys", facts(offered.map(([keys, what]) => [keys.map((key) => h("kbd", key)), what])));
}

function onKey(event) {
  const { target } = event;
  if (event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"))) return;
  if (target.matches("input, select") && !(target.id === "search" && event.key === "Escape" && !event.isComposing)) {
    if (event.key === "Escape") byId("list")?.focus();
    return;
  }
  const key = (target.id === "list" && { ArrowDown: "j", ArrowUp: "k" }[event.key]) || event.key;
  const [keys, , where, action] = SHORTCUTS.find(([keys]) => keys.includes(key)) ?? [];
  if (!action || (where !== "anywhere" && !byId("list")) || (byId("dialog").open && key !== "p")) return;
  event.preventDefault();
  // A key that is held down must not label transcripts that nobody has read.
  if (!(event.repeat && where === "labelling")) action(keys.indexOf(key));
}
