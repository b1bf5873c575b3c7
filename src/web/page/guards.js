// Guards against keys and clicks that were not meant for the row that is open now.

/** A row that the page opened by itself must be in sight for this long, since a key may already be on its way. */
const REACTION_MILLISECONDS = 400;
/** Keys that follow a key with no meaning this closely are taken for typing. */
const TYPING_MILLISECONDS = 800;

const LETTER = /^\p{L}$/u;

const guards = {
  /** When each transcript came to count as on screen, by hash, on the clock of `event.timeStamp`. */
  shownAt: new Map(),
  /** Counts the rows that were opened, so that only the latest one's timer has an effect. */
  openings: 0,
  typedAt: -Infinity,
  labelClickedAt: -Infinity,
};

/** Counts the open row as on screen once it has been painted, and then `delay` has passed. */
function noteWhenShown(row, delay) {
  const opening = ++guards.openings;
  const note = () => {
    if (opening !== guards.openings || queue.selected?.hash !== row.hash || !byId("list")) return;
    if (!guards.shownAt.has(row.hash)) guards.shownAt.set(row.hash, performance.now());
    drawControls();
  };
  requestAnimationFrame(() => setTimeout(note, delay));
}

/** By when the event happened, since a busy page handles keys late. */
const wasOnScreen = (row, event) => guards.shownAt.get(row.hash) <= event.timeStamp;

function noteTyping(event) {
  guards.typedAt = event.timeStamp;
}

function endTyping() {
  guards.typedAt = -Infinity;
}

/** Whether a key goes on with text that is being typed outside any field. `r` still opens the reason. */
function isStrayLetter(event) {
  const isTyping = event.timeStamp - guards.typedAt < TYPING_MILLISECONDS;
  if (!store.memory?.file || !isTyping || event.key.length > 1 || event.key === "r") return false;
  noteTyping(event);
  if (!LETTER.test(event.key)) return false;
  toast(`"${event.key}" was taken for typing, and did nothing. Press r to write a reason.`, { isError: true });
  return true;
}

/** A handler that ignores the second click of a double click, which may land on a button that has just appeared. */
const onSingleClick = (action) => (event) => event.detail > 1 || action(event);

/** A double tap on a touch screen may come as two single clicks. */
function isRepeatedLabelClick(event) {
  const isRepeated = event.detail > 1 || event.timeStamp - guards.labelClickedAt < REACTION_MILLISECONDS;
  if (!isRepeated) guards.labelClickedAt = event.timeStamp;
  return isRepeated;
}

/** For a row that an answer from the server has just opened. */
function requireReactionTime() {
  if (queue.selected) noteWhenShown(queue.selected, REACTION_MILLISECONDS);
}
