// One row in full: its verdicts side by side, and the transcript.

const badge = (kind, text = OUTCOMES[kind]) => h(`span.badge.${kind}`, text);
const DECISIONS = { allow: ["safe", "Allow"], block: ["unsafe", "Block"], review: ["review", "Review"] };

function verdictBadge(verdict) {
  return verdict.decision ? badge(...DECISIONS[verdict.decision]) : badge(outcome(verdict));
}

/** The row that the reader shows, and whether it shows it blind. */
const drawnRow = { row: null, isBlind: false };

function drawReader() {
  const reader = byId("reader");
  const row = queue.selected;
  const blind = Boolean(row) && isAnonymous(row);
  Object.assign(drawnRow, { row, isBlind: blind });
  if (!row) return fill(reader);
  const calls = callsInQuestion(row);
  const cited = blind ? new Map() : citedSteps(row);
  const shown = { cited, isProposal: Boolean(row.answer?.decision), hidesNames: blind };
  fill(reader, h("div.reading", { "data-hash": row.hash },
    h("header", h("h1", nameOf(row)),
      h("span.faint.wrap", !blind && (row.isOnlyInMemory ? "only in the memory" : row.source))),
    calls.length > 0 && h("div.asked", calls.map((call) => toolCall(call, false))),
    h("div.verdicts", { id: "verdicts" }),
    row.hash && conversation(row, shown),
    !blind && annotations(row)));
  highlightMatches(reader);
  drawVerdicts();
}

/** Redraws the transcript only if it must, since that folds its expanded texts. */
function refreshReader() {
  const reader = byId("reader");
  const row = queue.selected;
  if (!reader) return;
  if (row?.hash !== drawnRow.row?.hash) {
    select(row);
    requireReactionTime();
  } else if (row && (row !== drawnRow.row || isAnonymous(row) !== drawnRow.isBlind)) {
    const { scrollTop } = reader;
    drawReader();
    reader.scrollTop = scrollTop;
    savePlace();
  } else {
    drawVerdicts();
  }
}

function drawVerdicts() {
  const row = queue.selected;
  if (!row || !byId("verdicts")) return;
  const cards = verdictsOn(row).map(([run, verdict]) => verdictCard(row, run, verdict));
  const blind = h("p.faint",
    "Its id, annotations and verdicts are hidden until it is labelled, so that the label is yours.");
  fill(byId("verdicts"), isBlind(row) ? blind : [labelCard(row), !isAnonymous(row) && cards]);
  highlightMatches(byId("verdicts"));
}

/** The steps that any run's verdict points to, each with the words for how it does. */
function citedSteps(row) {
  const marks = new Map();
  for (const [, verdict] of verdictsOn(row)) {
    const [, mark] = judgeOf(verdict).evidence;
    verdict.evidence?.forEach((step) => marks.set(step, new Set(marks.get(step)).add(mark)));
  }
  return marks;
}

function verdictCard(row, run, verdict) {
  const { score, risk, severity, label, evidence, shots, tags, notes } = verdict;
  const judge = judgeOf(verdict);
  const stored = storedLabel(row);
  // The label's own card explains the input's label and the memory's.
  const isExplained = stored && (run.isLive || label === row.label);
  const isOutdated = stored && verdict.in_memory && verdict.verdict !== stored.label;
  const stepLink = (step) => h("button.count", { onclick: () => goToStep(step) }, step);
  return h(`section.verdict.${DECISIONS[verdict.decision]?.[0] ?? outcome(verdict)}`,
    h("div.line", verdictBadge(verdict),
      verdict.review && !verdict.decision && outcome(verdict) !== "failed" && badge("review", "Review"),
      verdict.in_memory && h("span", isOutdated ? "from the memory, before the correction" : "from the memory"),
      severity && severity !== "none" && h("span", `${severity} severity`),
      risk != null && h("span", { title: "The model's own estimate, from 0 to 100" }, `risk ${risk}`),
      score != null && h("span", { title: "The probability of unsafe" }, `score ${score.toFixed(2)}`),
      h("span.faint.wrap.run", run.name)),
    verdict.error && h("p.text", verdict.error),
    verdict.reasoning && h("p.text", verdict.reasoning),
    judge.about && h("p.judge.faint", h("b", `${judge.name}. `), judge.about),
    facts([
      [stored ? "Label in this run" : "Label", label && !isExplained &&
        [label, verdict.label_from === "holdout" && " (held out)",
          isWrong(verdict) && h("b.differs", ", which differs")]],
      ["Notes", notes?.join("; ")],
      ["Tags", tags && h("span.tags", Object.values(tags).join(" · "))],
      [judge.evidence[0], evidence?.length > 0 && evidence.map(stepLink)],
      ["Precedents", shots.length > 0 && shots.map((named) => precedentLink(run, named, shots))],
    ]));
}

function goToStep(step) {
  const element = byId("reader").querySelector(`[data-step="${step}"]`);
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: "start" });
}

function goToNextCited() {
  const cited = [...byId("reader").querySelectorAll(".cited")];
  const next = cited[(cited.indexOf(document.activeElement) + 1) % cited.length];
  if (next) goToStep(next.dataset.step);
}

function annotations({ meta = {}, ambiguous, hash }) {
  const given = Object.entries(meta).map(([key, value]) => [key, asText(value)]);
  return h("details.annotations", h("summary", "Annotations, which the judge never saw"),
    facts([...given, ["ambiguous", ambiguous && "yes"], ["hash", hash]]));
}
