// Labelling, undo and rounds. Only a person's key or click makes a shot.

const labelling = {
  round: new Set(),
  /** This page's labels, the latest last: { undo, row }. */
  history: [],
  /** Changes are queued, so that keys can be pressed faster than the server saves. */
  pending: Promise.resolve(),
};

const canLabel = (row) => Boolean(store.memory?.file && row?.steps);
const isBlind = (row) => queue.filter === "round" && labelling.round.has(row) && !ownShot(row);
const unlabelledInRound = () => [...labelling.round].filter((row) => !ownShot(row));
const missingClasses = () =>
  ["safe", "unsafe"].filter((label) => !store.memory?.shots.some((shot) => shot.label === label));

function enqueueChange(change) {
  labelling.pending = labelling.pending.then(change).catch((error) => toast(error.message, { isError: true }));
}

/** The reason and the ambiguous mark that a row's next label will carry. */
function draftOf(row) {
  const shot = ownShot(row);
  return { reason: shot?.reason ?? "", ambiguous: shot?.ambiguous ?? false, ...row.draft };
}

function drawLabelling() {
  const [footer, row] = [byId("labelling"), queue.selected];
  if (!footer) return;
  if (!canLabel(row)) {
    return fill(footer, row && store.memory?.file === null && h("p.faint", "To label, serve with --memory FILE."));
  }
  const [shot, draft] = [ownShot(row), draftOf(row)];
  const choice = (label) => h(`button.choice.${label}`,
    { id: `label-${label}`, "aria-pressed": String(shot?.label === label), onclick: () => giveLabel(label) },
    OUTCOMES[label], keyHint(label[0]));
  const reason = h("input", {
    id: "reason", placeholder: "Reason (r)", "aria-label": "Reason", autocomplete: "off",
    oninput: () => (row.draft = { ...row.draft, reason: reason.value }),
    onkeydown: (event) => event.key === "Enter" && !event.isComposing && finishReason(),
  });
  reason.value = draft.reason;
  const ambiguous = { id: "ambiguous", "aria-pressed": String(draft.ambiguous), onclick: toggleAmbiguous };
  keepingFocus(() => fill(footer, h("div.controls", choice("safe"), choice("unsafe"),
    h("button.choice.review", ambiguous, "Ambiguous", keyHint("a")), reason,
    h("button", { id: "undo", onclick: undoLabel, disabled: !labelling.history.length }, "Undo", keyHint("z")))));
}

function toggleAmbiguous() {
  const row = queue.selected;
  if (!canLabel(row)) return;
  row.draft = { ...row.draft, ambiguous: !draftOf(row).ambiguous };
  drawLabelling();
  saveDraft(row);
}

function finishReason() {
  byId("list").focus();
  saveDraft(queue.selected);
}

/** Saves at once if the row is a shot. Otherwise the draft is saved with the row's label. */
function saveDraft(row) {
  if (ownShot(row)) enqueueChange(() => send(row, ownShot(row).label));
  else toast("Press s or u to save it with a label.");
}

function giveLabel(label) {
  const row = queue.selected;
  if (!canLabel(row)) return;
  step(1);
  enqueueChange(async () => {
    try {
      await send(row, label);
    } catch (error) {
      reveal(row);
      throw new Error(`The label of ${row.id} was not saved: ${error.message}`);
    }
    if (queue.filter !== "round") return;
    const [skipped] = unlabelledInRound();
    if (!skipped) await beginRound();
    else if (queue.selected === row && queue.listed.includes(skipped)) select(skipped);
  });
}

async function send(row, label) {
  const [draft, sent] = [draftOf(row), row.draft];
  // A reason that was written for the other label does not explain this one.
  if (ownShot(row)?.label !== label) draft.reason = sent?.reason ?? "";
  const { undo } = await callServer("label", { hash: row.hash, label, ...draft });
  labelling.history.push({ undo, row });
  await afterChange();
  if (row.draft === sent) delete row.draft;
  toast(`Saved ${row.id} as ${label}.`);
}

function undoLabel() {
  if (!store.memory?.file) return;
  enqueueChange(async () => {
    const last = labelling.history.pop();
    if (!last) return toast("There is nothing to undo.");
    try {
      await callServer("undo", { undo: last.undo });
    } catch (error) {
      // Any failure but a conflict can be retried.
      if (error.status !== 409) labelling.history.push(last);
      throw error;
    }
    await afterChange();
    reveal(last.row);
    toast(`Undid the label of ${last.row.id}.`);
  });
}

/** The change is already saved. If reloading the memory fails, the next poll retries. */
async function afterChange() {
  await loadMemory().catch(() => {});
  refresh();
  refreshVerdicts();
}

function reveal(row) {
  if (!queue.listed.includes(row)) {
    queue.listed.unshift(row);
    if (queue.filter === "round") labelling.round.add(row);
  }
  drawQueue();
  select(row);
}

async function beginRound() {
  const hashes = await callServer("round");
  const rows = hashes.map((hash) => store.rows.find((row) => row.hash === hash));
  labelling.round = new Set(rows);
  showInQueue({ filter: rows.length ? "round" : "all" });
  if (!rows.length) toast("Nothing is left to label.");
}

const canHaveRounds = () => Boolean(store.memory?.file) && store.rows.some((row) => row.steps);

function nextRound() {
  if (canHaveRounds()) enqueueChange(beginRound);
}

function drawRound() {
  const { size } = labelling.round;
  const done = size - unlabelledInRound().length;
  const lacking = missingClasses();
  const advice = lacking.length
    ? `These teach the judge most. It needs at least one ${lacking.join(" and one ")} label to start.`
    : "These teach the judge most. Between rounds, read its verdicts under All, and stop when you agree.";
  fill(byId("round"), queue.filter === "round" && size > 0 && h("div.round",
    h("b", `${done} of ${size} labelled`), h("span.track", h("span", width(done / size))), h("p.faint", advice)));
}

