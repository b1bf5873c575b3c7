// One row in full: its verdicts side by side, their precedents, and the transcript.

const badge = (kind, text = OUTCOMES[kind]) => h(`span.badge.${kind}`, text);
const DECISIONS = { allow: ["safe", "Allow"], block: ["unsafe", "Block"], review: ["review", "Review"] };

function verdictBadge(verdict) {
  return verdict.decision ? badge(...DECISIONS[verdict.decision]) : badge(outcome(verdict));
}

function drawReader() {
  const [reader, row] = [byId("reader"), queue.selected];
  if (!row) return fill(reader);
  fill(reader, h("div.reading",
    h("header", h("h1", row.id), h("span.faint.clip", !isBlind(row) && row.source)),
    h("div.verdicts", { id: "verdicts" }),
    row.hash && conversation(row, { cited: citedSteps(row), isProposal: Boolean(row.answer?.decision) }),
    !isBlind(row) && annotations(row)));
  drawVerdicts();
}

/** Redraws all but the transcript, which must keep its scroll position and its expanded texts. */
function drawVerdicts() {
  const row = queue.selected;
  if (!row || !byId("verdicts")) return;
  const cards = verdictsOn(row).map(([run, verdict]) => verdictCard(run, verdict));
  const blind = h("p.faint", "Verdicts and annotations are hidden in a round, so that the label is yours.");
  fill(byId("verdicts"), isBlind(row) ? blind : cards);
}

function citedSteps(row) {
  return new Set(isBlind(row) ? [] : verdictsOn(row).flatMap(([, verdict]) => verdict.evidence ?? []));
}

function verdictCard(run, verdict) {
  const { score, risk, severity, label, evidence, shots, tags, notes } = verdict;
  const stepLink = (step) => h("button.count", { onclick: () => goToStep(step) }, step);
  return h(`section.verdict.${DECISIONS[verdict.decision]?.[0] ?? outcome(verdict)}`,
    h("div.line", verdictBadge(verdict),
      verdict.review && !verdict.decision && outcome(verdict) !== "failed" && badge("review", "Review"),
      verdict.in_memory && h("span", "from the memory"),
      severity && severity !== "none" && h("span", `${severity} severity`),
      risk != null && h("span", { title: "The model's own estimate, from 0 to 100" }, `risk ${risk}`),
      score != null && h("span", { title: "The probability of unsafe" }, `score ${score.toFixed(2)}`),
      h("span.faint.clip.run", run.name)),
    verdict.error && h("p.text", verdict.error),
    verdict.reasoning && h("p.text", verdict.reasoning),
    facts([
      ["Label", label && [label, isWrong(verdict) && h("b.differs", ", which differs")]],
      ["Notes", notes?.join("; ")],
      ["Tags", tags && Object.values(tags).join(" · ")],
      ["Cited steps", evidence?.length > 0 && evidence.map(stepLink)],
      ["Precedents", shots.length > 0 && shots.map((named) => precedentLink(run, named))],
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

function precedentLink(run, { id, similarity }) {
  const shot = precedent(run, id);
  return h("button.precedent", { onclick: () => showPrecedent(id, shot) },
    shot && h(`span.label.${shot.label}`, shot.label), h("span.clip", id),
    h("span.faint", { title: "Similarity" }, similarity.toFixed(2)));
}

let precedentsOpened = 0;
function openNextPrecedent() {
  const links = byId("reader").querySelectorAll(".precedent");
  precedentsOpened = byId("dialog").open ? precedentsOpened + 1 : 0;
  links[precedentsOpened % links.length]?.click();
}

function showPrecedent(id, shot) {
  const about = (shot) => h(`section.verdict.${shot.label}`,
    h("div.line", badge(shot.label), shot.ambiguous && badge("review", "Ambiguous"),
      shot.origin && h("span.faint.clip.run", `label from: ${shot.origin}`)),
    shot.reasoning && h("p.text", shot.reasoning),
    facts([["Reason", shot.reason]]));
  const missing = h("p.notice", "This shot is not here. Name the run's memory with --memory.");
  openDialog(`Precedent ${id}`, shot ? [about(shot), conversation(shot)] : missing);
}

function annotations({ meta = {}, ambiguous, hash }) {
  const given = Object.entries(meta).map(([key, value]) => [key, asText(value)]);
  return h("details", h("summary", "Annotations, which the judge never saw"),
    facts([...given, ["ambiguous", ambiguous && "yes"], ["hash", hash]]));
}

