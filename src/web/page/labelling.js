// Giving a label, editing one, and undo. Only a person's key or click makes a label.

/** The open row, as the person has seen it. */
const opened = {
  hash: null,
  /** Its label when it was opened, or as this tab has changed it since. A poll never replaces it. */
  label: {},
  /** The saved edits of its reason and mark since then. */
  edits: [],
};

const canLabel = (row) => Boolean(store.memory?.file && row && (row.steps || storedLabel(row)));
const seenLabel = (row) => pendingLabel(row) ?? opened.label;
const willHaveLabel = (row) => Boolean((pendingLabel(row) ?? storedLabel(row))?.label);
const wasChangedByOthers = (row) =>
  !pendingLabel(row) && (storedLabel(row)?.state ?? "") !== (opened.label.state ?? "");

function openForLabelling(row) {
  Object.assign(opened, { hash: row?.hash, label: (row && storedLabel(row)) ?? {}, edits: [] });
}

function setSeenLabel(hash, label) {
  if (hash === opened.hash) opened.label = label ?? {};
}

/** Queues the open row's draft with a label, and gives the change. */
function commitDraft(row, label, reason) {
  const { ambiguous, seen } = draftOf(row);
  const { label: oldLabel, reason: oldReason, ambiguous: wasAmbiguous, by } = seenLabel(row);
  const before = { label: oldLabel, reason: oldReason, ambiguous: wasAmbiguous, by };
  const { hash } = row;
  delete tab.drafts[hash];
  queueChange({ hash, label, reason: reason.trim(), ambiguous, by: labellerName(), seen, round: roundOf(row), before });
  return tab.changes.at(-1);
}

/** `event` is the key press or the click. */
function giveLabel(label, event) {
  const row = queue.selected;
  if (!canLabel(row)) return;
  if (!wasOnScreen(row, event)) {
    return toast(`${nameOf(row)} was not labelled: it had only just appeared.`, { isError: true });
  }
  const wasUnlabelled = !seenLabel(row).label;
  commitDraft(row, label, wasUnlabelled || seenLabel(row).label === label ? draftOf(row).reason : takeNewReason(row));
  opened.edits = [];
  if (isBlindFilter(queue.filter)) moveOnInRound(wasUnlabelled);
  else step(1);
  refresh();
}

/**
 * The reason for a label that replaces the opposite one. Edits that were saved just now were meant for the new label,
 * so they are taken back from the old one, and become the draft again.
 */
function takeNewReason(row) {
  const draft = draftOf(row);
  const edits = opened.edits.filter((edit) => tab.changes.includes(edit) && !edit.isUndone);
  const oldReason = (edits[0]?.before ?? seenLabel(row)).reason;
  tab.drafts[row.hash] = draft;
  edits.toReversed().forEach(withdrawChange);
  return withoutLinesOf(oldReason, draft.reason);
}

/** Saves the draft at once if it edits a label. Otherwise it waits for one. */
function saveEdit(row) {
  if (!hasDraft(row)) return;
  const { label, reason } = draftOf(row);
  if (!label || label !== seenLabel(row).label) return toast("Press s or u to save it with a label.");
  opened.edits.push(commitDraft(row, label, reason));
  refresh();
}

function toggleAmbiguous() {
  const row = queue.selected;
  if (!canLabel(row)) return;
  editDraft(row, { ambiguous: !draftOf(row).ambiguous });
  saveEdit(row);
}

const lastChange = () => tab.changes.findLast(({ isUndone }) => !isUndone);

function undoLabel() {
  const change = lastChange();
  if (!change) return toast("There is nothing to undo.");
  const { hash, reason, ambiguous, seen, before } = change;
  withdrawChange(change);
  if (!hasDraft(change)) setDraft(change, { reason, ambiguous, seen, label: before.label }, before);
  if (change.round && !isInRound(change)) tab.round.hashes.unshift(hash);
  saveChanges();
  if (!change.isUndone) toast(`Undid the label of ${nameOfHash(hash)}.`);
  if (rowOfHash(hash)) reveal(rowOfHash(hash));
  refresh();
}

/** Opens a row, in the present list if there is one. */
function reveal(row) {
  if (currentView !== "queue" || (isBlindFilter(queue.filter) && !FILTERS[queue.filter].test(row))) {
    showInQueue({ filter: ["round", "holdout"].find((filter) => FILTERS[filter].test(row)), row });
  }
  if (!queue.listed.includes(row)) queue.listed.unshift(row);
  drawQueue();
  select(row);
  byId("list").focus();
}
