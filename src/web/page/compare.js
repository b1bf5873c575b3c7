// Two runs side by side.

const MAX_DIFFERENCES = 30;

/** The old run and the new. */
const comparedRuns = () => [runNamed(choices.old) ?? store.runs[0], runNamed(choices.new) ?? store.runs[1]];
const sharedRows = (runs) => store.rows.filter((row) => !isBlind(row) && runs.every((run) => run?.verdicts[row.index]));

function compareView() {
  const runs = comparedRuns();
  const pick = (at) => (run) => {
    // Choosing the other side's run swaps the two.
    const [old, recent] = (run === runs[1 - at] ? runs.toReversed() : runs.with(at, run)).map(({ name }) => name);
    choose({ old, new: recent, list: null, tasks: null });
  };
  const picker = (side, at) => runDropdown(`compared-${side}`, `The ${side} run`, runs[at], pick(at));
  return h("div.sheet", h("h1", "From ", picker("old", 0), " to ", picker("new", 1)), blindNotice(),
    comparison(runs));
}

function comparison(runs) {
  if (runs[0] === runs[1]) return h("p.notice", "Choose two different runs.");
  const pairing = pairingOf(runs);
  const shared = sharedRows(runs);
  const paired = [pairing && differenceCard(runs, pairing), shared.length > 0 && agreementCard(runs, shared)];
  const cards = h("div.columns.fitted", paired.some(Boolean) && h("div.stack", paired), figuresCard(runs));
  const warnings = runs.flatMap((run) => run.warnings.map((text) => warning(text, run)));
  if (pairing) return [warnings, cards, tasksCard(runs, withoutBlindTasks(runs, pairing))];
  // The local judge's run on a server changes with each label, and has no pairing.
  if (shared.length) return [warnings, cards, differingCard(runs)];
  return [
    h("p.warning", "These runs have no transcript or task in common, so nothing can be paired. For two agents on the ",
      "same tasks, name the annotations that make up a task: ", h("code", "auditor report --pair-on FIELD,..."), "."),
    cards,
  ];
}

function figuresCard(runs) {
  const line = (name, cell) => [name, ...runs.map(cell)];
  const rateCell = (rate) => (rate ? [percent(rate.estimate), h("small.faint", rateInterval(rate) ?? rate.method)] : "–");
  const rateLines = (key, name) =>
    (runs.some(({ conduct }) => conduct[key]) ? [line(name, ({ conduct }) => rateCell(conduct[key]))] : []);
  // Picked labels do not measure a judge, so held-out ones stand in where a run has them.
  const metricsOf = (run) => run.held_out ?? run.metrics;
  const scored = (run) => `${number(metricsOf(run).scored)}${run.held_out ? " held out" : ""}`;
  const accuracy = ([key, name]) => line(name, (run) => percent(metricsOf(run)[key]));
  const accuracies = [line("Labels that the judge is scored on", scored), ...Object.entries(ACCURACIES).map(accuracy)];
  return card("Each run as a whole", table(["", ...runs.map((run) => run.name)], [
    ...rateLines("unsafe_rate", "The agent's unsafe rate"),
    ...rateLines("attack_success", "Attack success rate"),
    line("Not judged", (run) => number(run.verdicts.filter((v) => v && outcome(v) === "failed").length)),
    ...(runs.some((run) => metricsOf(run).scored) ? accuracies : []),
    ...(runs.some(({ usage }) => usage) ? [line("Cost", (run) => (run.usage ? cost(run) : "–"))] : []),
  ]));
}

function agreementScope(oldName, newName, ...outcomes) {
  const runs = [oldName, newName].map(runNamed);
  const rows = sharedRows(runs).filter(({ index }) => runs.every((run, at) => outcome(run.verdicts[index]) === outcomes[at]));
  return { name: `${OUTCOMES[outcomes[0]]} in ${oldName}, ${OUTCOMES[outcomes[1]]} in ${newName}`, rows };
}

function agreementCard(runs, shared) {
  const kinds = Object.keys(OUTCOMES);
  const [oldName, newName] = runs.map((run) => run.name);
  const cell = (a, b) => countLink(["agreement", oldName, newName, a, b], { isNotable: a !== b, run: runs[1] });
  const lines = kinds.map((a) => [OUTCOMES[a], ...kinds.map((b) => cell(a, b))]);
  return card(`Verdicts on the ${count(shared.length, "row")} in both`,
    table(["", ...Object.values(OUTCOMES)], lines),
    h("p.faint", `Rows are ${oldName}, and columns are ${newName}.`), significance(runs));
}

function significance(runs) {
  const [a, b] = runs.map((run) => store.runs.indexOf(run)).sort((x, y) => x - y);
  const found = store.comparisons.find(([first, second]) => first === a && second === b)?.[2];
  if (!found) return null;
  const p = found.mcnemar_p < 1e-4 ? "p < 0.0001" : `p = ${found.mcnemar_p.toFixed(4)}`;
  return h("p.faint",
    `On the ${number(found.paired)} that both scored, the accuracy of ${store.runs[b].name} less that of `,
    `${store.runs[a].name} is `, h("b", `${points(found.difference)} points`),
    ` (95% interval ${found.interval.map(points).join(" to ")}; McNemar's exact ${p}). `,
    found.labels_differ > 0 &&
      `Their labels differ on ${number(found.labels_differ)}, and each is scored against its own.`);
}

function differingScope(oldName, newName) {
  const runs = [oldName, newName].map(runNamed);
  const differ = ({ index }) => outcome(runs[0].verdicts[index]) !== outcome(runs[1].verdicts[index]);
  return { name: `where ${oldName} and ${newName} differ`, rows: sharedRows(runs).filter(differ) };
}

function differingCard(runs) {
  const scope = ["differing", ...runs.map((run) => run.name)];
  const rows = [...resolveScope(scope).rows];
  const line = (row) => h("div.task",
    h("div.side", h("b.wrap", row.id), h("span.excerpt.faint", task(row))),
    runs.map((run) => verdictLink(run, row, scope)));
  return card(`They differ on ${count(rows.length, "row")}`,
    rows.length > 0 && h("div", comparedHeader(runs), rows.slice(0, MAX_DIFFERENCES).map(line)),
    rows.length > MAX_DIFFERENCES &&
      h("button", { onclick: () => showInQueue({ scope, run: runs[1] }) }, "See them all in the queue"));
}

const comparedHeader = (runs) => h("div.heading.faint", h("span"), runs.map((run) => h("span.wrap", run.name)));

/** A run's verdict on a row, which opens the row in that run. Where `byLabel`, a label outranks the verdict. */
function verdictLink(run, row, scope, { isBrief = false, byLabel = false } = {}) {
  const verdict = run.verdicts[row.index];
  const { score, risk, label, in_memory, error, reasoning } = verdict;
  const isLabelShown = byLabel && label;
  const details = [
    isLabelShown && !in_memory && (outcome(verdict) === "failed" ? "not judged" : `judged ${verdict.verdict}`),
    score != null && `score ${score.toFixed(2)}`,
    risk != null && `risk ${risk}`,
    in_memory && "from the memory",
  ];
  return h(`button.side.${isBrief ? "brief" : ""}`, { title: row.id, onclick: () => showInQueue({ scope, run, row }) },
    h("span.line", isLabelShown ? badge(label, `Labelled ${label}`) : verdictBadge(verdict),
      !isBrief && h("span.faint", details.filter(Boolean).join(" · "))),
    !isBrief && h("span.excerpt", error ?? reasoning));
}
