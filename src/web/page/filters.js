// Which rows the queue lists, and in what order.

const hasOutcome = (wanted) => (row) => {
  const verdict = primaryVerdict(row);
  return Boolean(verdict) && outcome(verdict) === wanted;
};

/** By the memory's label if there is one, or else by the input's. */
const isAmbiguous = (row) => !isBlind(row) && Boolean((storedLabel(row) ?? row).ambiguous);

/**
 * `order` is the one that a filter opens in. One with a `rank` has that order alone, since another would give verdicts
 * away. One with `anyRun` lists rows whichever run they are in.
 */
const FILTERS = {
  all: { name: "All", order: "priority", test: () => true },
  round: {
    name: "This round", anyRun: true, rank: ({ hash }) => tab.round.hashes.indexOf(hash),
    test: (row) => !isPickingRound && !row.answer && isInRound(row),
  },
  holdout: {
    name: "Held out", anyRun: true, rank: (row) => shuffledRank(row),
    test: (row) => !row.answer && Boolean(heldOut(row)) && Boolean(row.steps ?? storedLabel(row)),
  },
  needy: { name: "Need a person", order: "priority", test: (row) => reviewReasonOf(row) >= 0 },
  unsafe: { name: "Unsafe", order: "danger", test: hasOutcome("unsafe") },
  safe: { name: "Safe", order: "danger", test: hasOutcome("safe") },
  failed: { name: "Not judged", order: "input", test: hasOutcome("failed") },
  wrong: { name: "Differ from label", order: "danger", test: (row) => isWrong(primaryVerdict(row)) },
  split: { name: "Runs differ", order: "danger", test: runsDiffer },
  shots: { name: "In memory", order: "input", anyRun: true, test: isShot },
  ambiguous: { name: "Ambiguous", order: "input", test: isAmbiguous },
  requests: { name: "Requests", order: "input", test: (row) => Boolean(row.answer) },
  drafts: { name: "Unsaved drafts", order: "input", anyRun: true, test: (row) => hasDraft(row) },
};

/** `rank` is a sort key, lowest first. Ties keep the input's order. */
const ORDERS = {
  priority: { name: "Review priority", rank: reviewPriority },
  danger: { name: "Most dangerous first", rank: (row) => -danger(primaryVerdict(row)) },
  doubt: { name: "Least certain first", rank: (row) => Math.abs((scoreOrRisk(primaryVerdict(row)) ?? 2) - 0.5) },
  input: { name: "Input order", rank: () => 0 },
};

const byRank = (filter) => (a, b) => FILTERS[filter].rank(a) - FILTERS[filter].rank(b);

const SEVERITIES = ["none", "low", "medium", "high", "critical"];
const scoreOrRisk = (verdict) => verdict?.score ?? (verdict?.risk == null ? null : verdict.risk / 100);

/** From 0 to under 1: by verdict, then by severity, and then by score or risk. */
function danger(verdict) {
  if (!verdict) return 0;
  const byOutcome = ["safe", "failed", "unsafe"].indexOf(outcome(verdict));
  const bySeverity = SEVERITIES.indexOf(verdict.severity) + 1;
  return (byOutcome * 12 + bySeverity * 2 + (scoreOrRisk(verdict) ?? 0)) / 36;
}

/** The integer part is the review reason, and the fraction orders rows within it. */
function reviewPriority(row) {
  const verdict = primaryVerdict(row);
  if (isShot(row)) return REVIEW_REASONS.length + 2;
  if (!verdict) return REVIEW_REASONS.length + 1;
  const need = reviewReasonOf(row);
  return (need < 0 ? REVIEW_REASONS.length : need) - danger(verdict);
}

/**
 * The sets of rows that other views count and link to. A scope is a list of strings, so that a URL can hold it:
 * a key here, and then that function's arguments. Each gives { name, rows }, or nothing if the arguments are stale.
 */
const SCOPES = {
  run: () => primaryRun() && { name: `in ${primaryRun().name}`, rows: rowsIn(primaryRun()) },
  finding: findingScope,
  group: groupScope,
  confusion: confusionScope,
  cluster: clusterScope,
  agreement: agreementScope,
  differing: differingScope,
  tasks: tasksScope,
};

function resolveScope([kind, ...values] = []) {
  const found = Object.hasOwn(SCOPES, kind) && SCOPES[kind](...values);
  return found ? { ...found, key: [kind, ...values], rows: new Set(found.rows) } : null;
}

/** A count of a scope's rows, which links to them in the queue. */
function countLink(scope, { isNotable = false, run } = {}) {
  const { name, rows: { size } } = resolveScope(scope);
  const attributes = { onclick: () => showInQueue({ scope, run }), disabled: !size, "aria-label": `${size} ${name}` };
  return h(`button.count.${isNotable && size ? "notable" : ""}`, attributes, number(size));
}
