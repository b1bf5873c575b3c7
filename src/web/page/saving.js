// Saving labels and undoing them, one at a time, and retrying until the server answers.
//
// A change in `tab.changes` has `hash`, `label`, `reason`, `ambiguous`, `by`, `seen` and `round`, which are sent, and:
//   before    the label that was on screen, or {}
//   status    "waiting", "sent", "saved", or "conflict" or "refused", which wait for the person
//   answer    the server's { undo, state, joined }
//   isUndone  whether it is still to be undone on the server

const MAX_UNDOS = 100;
/** A save that takes longer is warned of, well before it times out. */
const SLOW_SAVE_MILLISECONDS = 2500;

const saving = {
  isRunning: false,
  /** Resolves when nothing is left to send. */
  finished: Promise.resolve(),
  isSlow: false,
  /** Why the last attempt failed, if it did. */
  error: null,
};

const needsPerson = ({ status }) => status === "conflict" || status === "refused";
const isUnsaved = (change) => change.status !== "saved" || Boolean(change.isUndone);
const unsavedChanges = (row) => tab.changes.filter((change) => isUnsaved(change) && (!row || change.hash === row.hash));

/** The label that a row will have once its changes are saved, with the state that they rest on. Null if it has none. */
function pendingLabel(row) {
  const changes = unsavedChanges(row);
  if (!changes.length) return null;
  const latest = changes.findLast(({ isUndone }) => !isUndone);
  const { label, reason, ambiguous, by } = latest ?? changes[0].before;
  return { label, reason, ambiguous, by, state: (latest ?? changes[0]).seen };
}

function queueChange(change) {
  const isReplaced = (other) => other.hash === change.hash && needsPerson(other);
  const isTooOld = (other, at) => !isUnsaved(other) && at < tab.changes.length - MAX_UNDOS;
  tab.changes = tab.changes.filter((other, at) => !isReplaced(other) && !isTooOld(other, at));
  tab.changes.push({ ...change, status: "waiting" });
  saveChanges();
}

function removeChange(change) {
  tab.changes = tab.changes.filter((other) => other !== change);
}

/** Undoes a change on the server, or drops it if the server cannot have it. Call `saveChanges` next. */
function withdrawChange(change) {
  if (change.status === "sent" || change.status === "saved") change.isUndone = true;
  else removeChange(change);
  if (tab.drafts[change.hash]) tab.drafts[change.hash].seen = change.seen;
}

/** Sends a change again that the server did not take. */
function resendChange(change, amendments) {
  Object.assign(change, amendments, { status: "waiting" });
  saveChanges();
  refresh();
}

/** One that may have reached the server comes first. Undos go newest first, and before the labels that follow them. */
const nextChange = () => tab.changes.find(({ status }) => status === "sent") ??
  tab.changes.findLast(({ isUndone }) => isUndone) ?? tab.changes.find(({ status }) => status === "waiting");

function saveChanges() {
  saveTab();
  if (!saving.isRunning && nextChange()) saving.finished = saveInOrder();
}

async function saveInOrder() {
  saving.isRunning = true;
  for (let change = nextChange(); change; change = nextChange()) {
    const timer = setTimeout(() => {
      saving.isSlow = true;
      drawAlerts();
    }, SLOW_SAVE_MILLISECONDS);
    saving.error = await (change.status === "saved" ? sendUndo(change) : sendLabel(change)).catch((error) => error);
    clearTimeout(timer);
    saving.isSlow = false;
    saveTab();
    refresh();
    if (saving.error) await sleep(POLL_MILLISECONDS);
  }
  saving.isRunning = false;
  saving.error = null;
  drawAlerts();
  refreshVerdicts();
  refreshProgress();
}

/** Whether the same request may succeed later. Repeating one that was in fact saved is harmless. */
const isTransient = ({ status }) => !status || status >= 500 || [401, 408, 429].includes(status);

async function sendLabel(change) {
  const { hash, label, reason, ambiguous, by, seen, round, keep_theirs } = change;
  change.status = "sent";
  saveTab();
  try {
    change.answer ??= await callServer("label", { hash, label, reason, ambiguous, by, seen, round, keep_theirs });
  } catch (error) {
    if (isTransient(error)) throw error;
    return onRefusal(change, error);
  }
  await loadMemory();
  change.status = "saved";
  if (change.isUndone) return;
  const { state, joined } = change.answer;
  // Later changes were written without a colleague's reason in sight, so they must not be able to replace it.
  if (!joined && !keep_theirs) advanceSeen(hash, seen, state);
  const stored = storedLabel(change);
  setSeenLabel(hash, stored?.state === state ? stored : { label, reason, ambiguous, by, state });
  const name = nameOfHash(hash);
  if (keep_theirs) toast(`Kept their label of ${name}. Yours is in its history.`);
  else if (joined) toast(`${name} was already ${label}. Both names and reasons are kept.`, { isNotable: true });
  else toast(`Saved ${name} as ${label}.`);
}

/** Lets what this tab did on top of its own change follow that change. */
function advanceSeen(hash, from, to) {
  const waiting = tab.changes.filter((change) => change.hash === hash && change.status === "waiting");
  for (const later of [...waiting, tab.drafts[hash]]) {
    if (later?.seen === from) later.seen = to;
  }
}

async function onRefusal(change, error) {
  if (error.status === 412) await loadMemory();
  const isLatest = tab.changes.findLast(({ hash }) => hash === change.hash) === change;
  if (change.isUndone || !isLatest) return removeChange(change);
  if (error.status !== 412) return void Object.assign(change, { status: "refused", refusal: error.message });
  const { label, reason, ambiguous, by, origin, state } = storedLabel(change) ?? {};
  if (label && label !== change.label && state !== change.seen) {
    return void Object.assign(change, { status: "conflict", theirs: { label, reason, ambiguous, by, origin, state } });
  }
  // The label that was in the way has gone again, or the server has yet to load it.
  if (!label) change.seen = "";
  throw error;
}

async function sendUndo(change) {
  const { hash, seen, answer } = change;
  const refusal = await callServer("undo", { undo: answer.undo }).then(() => null, (error) => error);
  if (refusal && isTransient(refusal)) throw refusal;
  await loadMemory();
  const state = storedLabel(change)?.state ?? "";
  // By the state: an attempt that timed out may have done it, and the undo of a repeated request changes nothing.
  const isDone = state === seen || (!refusal && state !== answer.state);
  if (!isDone && state === answer.state && !answer.joined) advanceSeen(hash, seen, state);
  removeChange(change);
  setSeenLabel(hash, storedLabel(change));
  const cause = refusal?.message ?? "the server no longer knows what it was before";
  if (isDone) toast(`Undid the label of ${nameOfHash(hash)}.`);
  else toast(`The label of ${nameOfHash(hash)} was not undone: ${cause}.`, { isError: true });
}

/** Unsaved work outlives a reload, but not the tab. */
function confirmLeaving(event) {
  if (unsavedChanges().length || allRows().some(hasDraft)) event.preventDefault();
}
