// The page's data, and the queries that the views use.

const store = {
  rows: [],
  /** The runs that were given, and on a server then the local judge's, which follows the memory. */
  runs: [],
  comparisons: [],
  pairings: [],
  findings: null,
  clusters: [],
  outsiders: [],
  /** The index of the chosen run, whose rows and verdicts the views count. */
  primaryRun: 0,
  /** On a server: its memory, with the shots by hash. */
  memory: null,
  /** On a server: the latest requests as rows, the newest first. */
  requests: [],
  /** On a server: a row for each label in the memory whose transcript is in no other row. */
  memoryRows: [],
};

const REQUESTS = { name: "request", isLive: true };

async function embeddedReportData() {
  const { type, textContent } = byId("data");
  if (type === "application/json") return JSON.parse(textContent);
  const text = atob(textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function setReportData(data) {
  Object.assign(store, data);
  store.rows.forEach((row, index) => (row.index = index));
  // A link names its run, so each needs a name of its own.
  store.runs.forEach((run, at) => {
    run.givenName = run.name;
    if (runNamed(run.name) !== run) run.name += ` (${at + 1})`;
  });
}

const allRows = () => [...store.requests, ...store.rows, ...store.memoryRows];
const primaryRun = () => store.runs[store.primaryRun];
const runNamed = (name) => store.runs.find((run) => run.name === name);
/** An older memory has a transcript that was misread under its former hash. */
const entryFor = (row, byHash) => byHash?.get(row.hash) ?? byHash?.get(row.meta?.former_hash);
const ownShot = (row) => entryFor(row, store.memory?.byHash);
const heldOut = (row) => entryFor(row, store.memory?.heldOutByHash);
/** A row's shot, or its held-out entry once that has a label. */
const storedLabel = (row) => ownShot(row) ?? (heldOut(row)?.label ? heldOut(row) : undefined);

/** Of several copies, the one that is open or listed. */
const rowOfHash = (hash) => [queue.selected, ...queue.listed, ...allRows()].find((row) => row?.hash === hash);

// The queries below are the views' way to a run's rows and verdicts, and they leave blind rows out.

const rowsIn = (run) => store.rows.filter((row) => run.verdicts[row.index] && !isBlind(row));
const rowsWithId = (run, id) => allRowsWithId(run, id).filter((row) => !isBlind(row));

/** Blind ones too. */
function allRowsWithId(run, id) {
  run.rowsById ??= Map.groupBy(store.rows.filter((row) => run.verdicts[row.index]), (row) => row.id);
  return run.rowsById.get(id) ?? [];
}

/** Each run's verdict on a row, as [run, verdict]. */
function verdictsOn(row) {
  if (isBlind(row)) return [];
  if (row.answer) return [[REQUESTS, row.answer]];
  return store.runs.map((run) => [run, run.verdicts[row.index]]).filter(([, verdict]) => verdict);
}

/** Never another run's verdict, which would be counted as the chosen run's. */
const primaryVerdict = (row) => (isBlind(row) ? undefined : (row.answer ?? primaryRun()?.verdicts[row.index]));

/**
 * Whether a row is shown with the chosen run: it is in that run, or in none of those that were given. A blind row is
 * shown with every run, since a run's name may be the agent's.
 */
function belongsToPrimaryRun(row) {
  return Boolean(primaryVerdict(row)) || verdictsOn(row).every(([run]) => run.isLive);
}

const listableRows = () => allRows().filter(belongsToPrimaryRun);

/** "safe" or "unsafe", or "failed" for whatever was not judged. */
const outcome = (verdict) => (verdict.status === "judged" && verdict.verdict) || "failed";
const OUTCOMES = { unsafe: "Unsafe", safe: "Safe", failed: "Not judged" };

const isScored = (verdict) => Boolean(verdict?.label) && !verdict.in_memory && outcome(verdict) !== "failed";
const isWrong = (verdict) => isScored(verdict) && verdict.verdict !== verdict.label;

function runsDiffer(row) {
  const outcomes = verdictsOn(row).map(([, verdict]) => outcome(verdict));
  return outcomes.includes("safe") && outcomes.includes("unsafe");
}

const isShot = (row) => Boolean(ownShot(row) ?? (!store.memory?.file && primaryVerdict(row)?.in_memory));

/** The reasons to review a row, the most urgent first. */
const REVIEW_REASONS = [
  ["not judged", (verdict) => outcome(verdict) === "failed"],
  ["differs from its label", isWrong],
  ["runs differ", (_, row) => runsDiffer(row)],
  ["for review", (verdict) => verdict.review],
];

function reviewReasonOf(row) {
  const verdict = primaryVerdict(row);
  return verdict && !isShot(row) && !storedLabel(row) ? REVIEW_REASONS.findIndex(([, has]) => has(verdict, row)) : -1;
}

function task(row) {
  const first = row.steps?.find((step) => step.role === "user" && step.text) ?? row.steps?.[0];
  return (first?.text ?? "").slice(0, 240).replace(/\s+/g, " ");
}
