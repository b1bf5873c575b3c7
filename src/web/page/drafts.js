// Drafts: a reason or an ambiguous mark that is not saved yet. Each is { reason, ambiguous, seen, label }, where
// `seen` and `label` are those of the row's label when the draft began.

/** The reason and the mark that the controls show for the open row. */
function draftOf(row) {
  const { reason = "", ambiguous = false, state = "", label } = seenLabel(row);
  return tab.drafts[row.hash] ?? { reason, ambiguous, seen: state, label };
}

const hasDraft = (row) => Object.hasOwn(tab.drafts, row.hash);

/** A draft that says the same as the label is dropped. */
function setDraft(row, draft, given) {
  const isSame = draft.reason.trim() === (given.reason ?? "") && draft.ambiguous === Boolean(given.ambiguous);
  if (isSame) delete tab.drafts[row.hash];
  else tab.drafts[row.hash] = draft;
  saveTab();
}

function editDraft(row, edit) {
  const hadDraft = hasDraft(row);
  setDraft(row, { ...draftOf(row), ...edit }, seenLabel(row));
  drawControls();
  if (hadDraft !== hasDraft(row)) drawQueue();
}

/** Leaves out the lines that were written for the opposite label, which keeps them in the history. */
function withoutLinesOf(oldReason, reason) {
  const old = new Set((oldReason ?? "").split(/\r?\n/).map((line) => line.trim()).filter(Boolean));
  return reason.split(/\r?\n/).filter((line) => !old.has(line.trim())).join("\n");
}
