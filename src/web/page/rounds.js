// Rounds and the holdout: the transcripts that are labelled blind.

let isPickingRound = false;

const isInRound = ({ hash }) => tab.round.hashes.includes(hash);
const isInRoundOrHoldout = (row) => isInRound(row) || Boolean(heldOut(row));
const isBlindFilter = (filter) => filter === "round" || filter === "holdout";

/** Whether a row's id, source, annotations and verdicts are hidden. It holds in every view, and for every copy. */
const isBlind = (row) => canLabel(row) && isInRoundOrHoldout(row) && !storedLabel(row);
const isLabellingBlind = () => currentView === "queue" && isBlindFilter(queue.filter);
/** A labelled row's agent and verdicts stay hidden while its round goes on, since they could prompt a correction. */
const isAnonymous = (row) =>
  isBlind(row) || (isInRoundOrHoldout(row) && (isLabellingBlind() || currentView === "progress"));

const canHaveRounds = () => Boolean(store.memory?.file) && store.rows.some((row) => row.steps);
const missingClasses = () =>
  ["safe", "unsafe"].filter((label) => !store.memory?.shots.some((shot) => shot.label === label));

/** The number to send with a row's label. A correction does not move a label into this round. */
function roundOf(row) {
  const stored = storedLabel(row);
  const belongs = isInRound(row) && !heldOut(row) && (!stored || stored.round === tab.round.number);
  return belongs ? tab.round.number : undefined;
}

/** One row for each transcript. */
const withoutCopies = (rows) => [...Map.groupBy(rows, ({ hash }) => hash).values()].map(([first]) => first);
const rowsToLabel = (filter) => withoutCopies(allRows().filter(FILTERS[filter].test));
const rowsLeft = (filter) => rowsToLabel(filter).filter((row) => !willHaveLabel(row));

/** A random order that differs between tabs, so that two people seldom label the same held-out transcript. */
const shuffledRank = ({ hash }) => ((parseInt(hash.slice(1, 9), 16) ^ parseInt(tab.id, 10)) >>> 0) / 2 ** 32;

/** Opens the next transcript without a label. After the last, it pauses at once: no later answer changes the view. */
function moveOnInRound(wasUnlabelled) {
  const at = queue.listed.indexOf(queue.selected);
  const next = [...queue.listed.slice(at + 1), ...queue.listed.slice(0, at)].find((row) => !willHaveLabel(row));
  if (next) select(next);
  else if (wasUnlabelled && !rowsLeft(queue.filter).length) goToView("progress");
  else step(1);
}

const resume = (filter) => showInQueue({ filter, row: rowsLeft(filter).toSorted(byRank(filter))[0] });

/** Goes on with the round if it is unfinished. */
async function nextRound() {
  if (!canHaveRounds()) return;
  if (isPickingRound || rowsLeft("round").length) return resume("round");
  isPickingRound = true;
  showInQueue({ filter: "round" });
  try {
    // The picks depend on the labels so far.
    await saving.finished;
    const hashes = await callServer(`round?tab=${tab.id}`);
    // A label that is still in dispute keeps its row blind.
    const disputed = tab.round.hashes.filter((hash) => pendingLabel({ hash }) && !hashes.includes(hash));
    const number = Math.max(Math.floor(Date.now() / 1000), tab.round.number + 1);
    tab.round = { number, hashes: [...hashes, ...disputed] };
    saveTab();
    if (!hashes.length) toast("Nothing is left to label.");
  } catch (error) {
    toast(`No round was picked: ${error.message}.`, { isError: true });
  }
  isPickingRound = false;
  if (queue.filter === "round") relist();
  refreshView();
}

/** The transcripts that were skipped are no longer blind. */
function endRound() {
  tab.round.hashes = tab.round.hashes.filter((hash) => willHaveLabel({ hash }));
  saveTab();
  goToView("progress");
}

async function drawHoldout(size) {
  try {
    await saving.finished;
    const { hashes } = await callServer("holdout", { size });
    await loadMemory();
    toast(`Drew ${count(hashes.length, "transcript")} at random.`);
    if (currentView === "progress" && document.activeElement.id !== "holdout-size") {
      resume("holdout");
      requireReactionTime();
    }
  } catch (error) {
    toast(`No holdout was drawn: ${error.message}.`, { isError: true });
  }
  refresh();
}

function drawRound() {
  const rows = isBlindFilter(queue.filter) ? rowsToLabel(queue.filter) : [];
  if (!rows.length) return fill(byId("round"));
  const done = rows.filter((row) => storedLabel(row)).length;
  const unsaved = rows.filter((row) => pendingLabel(row)).length;
  const isEnding = queue.filter === "round" && rowsLeft("round").length > 0;
  const leave = { id: "leave-round", onclick: isEnding ? endRound : () => goToView("progress") };
  keepingFocus(() => fill(byId("round"), h("div.round",
    h("div.line", h("b", `${done} of ${rows.length} labelled`),
      unsaved > 0 && h("span.pending", `${unsaved} not saved`),
      h("button.plain.toggle", leave, isEnding ? "End the round" : "See progress")),
    h("span.track", h("span", width(done / rows.length))), h("p.faint", roundAdvice()))));
}

function roundAdvice() {
  if (queue.filter === "holdout") return "A random sample that measures the judge. Nothing is learned from it.";
  const lacking = missingClasses().join(" and one ");
  return `These teach the judge most.${lacking && ` It needs at least one ${lacking} label to start.`}`;
}
