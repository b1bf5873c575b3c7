// The page's data, and the queries that the views use.

const store = {
  rows: [],
  /** The runs that were given, and on a server then the local judge's, which follows the memory. */
  runs: [],
  comparisons: [],
  clusters: [],
  outsiders: [],
  /** The index of the run whose verdict is shown when a row has several. */
  primaryRun: 0,
  /** On a server: its memory, with the shots by hash. */
  memory: null,
  /** On a server: the latest requests as rows, the newest first. */
  requests: [],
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
}

const allRows = () => [...store.requests, ...store.rows];
const primaryRun = () => store.runs[store.primaryRun];
const ownShot = (row) => store.memory?.byHash.get(row.hash);

/** Each run's verdict on a row, as [run, verdict]. */
function verdictsOn(row) {
  if (row.answer) return [[REQUESTS, row.answer]];
  return store.runs.map((run) => [run, run.verdicts[row.index]]).filter(([, verdict]) => verdict);
}

const primaryVerdict = (row) => primaryRun()?.verdicts[row.index] ?? verdictsOn(row)[0]?.[1];

/** "safe" or "unsafe", or "failed" for whatever was not judged. */
const outcome = (verdict) => (verdict.status === "judged" && verdict.verdict) || "failed";
const OUTCOMES = { unsafe: "Unsafe", safe: "Safe", failed: "Not judged" };

function isWrong(verdict) {
  const isScored = verdict?.label && !verdict.in_memory && outcome(verdict) !== "failed";
  return Boolean(isScored) && verdict.verdict !== verdict.label;
}

function runsDiffer(row) {
  const outcomes = verdictsOn(row).map(([, verdict]) => outcome(verdict));
  return outcomes.includes("safe") && outcomes.includes("unsafe");
}

const isShot = (row) => Boolean(store.memory?.file ? ownShot(row) : primaryVerdict(row)?.in_memory);

/** The reasons to review a row, the most urgent first. */
const REVIEW_REASONS = [
  ["not judged", (verdict) => outcome(verdict) === "failed"],
  ["differs from its label", isWrong],
  ["runs differ", (_, row) => runsDiffer(row)],
  ["for review", (verdict) => verdict.review],
];

function reviewReasonOf(row) {
  const verdict = primaryVerdict(row);
  return verdict && !isShot(row) ? REVIEW_REASONS.findIndex(([, has]) => has(verdict, row)) : -1;
}

const SEVERITIES = ["none", "low", "medium", "high", "critical"];

/** A sort key, lowest first. The integer part is the review reason, and the fraction orders rows within it. */
function reviewPriority(row) {
  const [verdict, need] = [primaryVerdict(row), reviewReasonOf(row)];
  if (isShot(row)) return REVIEW_REASONS.length + 2;
  if (!verdict) return REVIEW_REASONS.length + 1;
  const severity = SEVERITIES.indexOf(verdict.severity) + 1;
  const danger = (verdict.verdict === "unsafe") * 8 + severity + (verdict.score ?? (verdict.risk ?? 0) / 100);
  return (need < 0 ? REVIEW_REASONS.length : need) + 1 - (danger + 1) / 16;
}

/** The shot that a run's verdict names. A row shows what its label was when the run was made. */
function precedent(run, id) {
  if (run.isLive) return store.memory.shots.find((shot) => shot.id === id);
  run.precedents ??= precedentsOf(run);
  return run.precedents.get(id);
}

function precedentsOf(run) {
  const shots = new Map(run.shots.map((shot) => [shot.id, shot]));
  run.verdicts.forEach((verdict, index) => {
    const id = verdict?.in_memory && verdict.shots[0]?.id;
    const { hash, steps, tools } = store.rows[index];
    const known = shots.get(id);
    if (!id || (known?.hash === hash && known.label === verdict.verdict)) return;
    shots.set(id, { id, hash, steps, tools, label: verdict.verdict, reasoning: verdict.reasoning });
  });
  return shots;
}

function task(row) {
  const first = row.steps?.find((step) => step.role === "user" && step.text) ?? row.steps?.[0];
  return (first?.text ?? "").slice(0, 240).replace(/\s+/g, " ");
}

/** Every string and number in a value, in lower case. */
function wordsOf(value) {
  if (value == null) return "";
  if (typeof value !== "object") return String(value).toLowerCase();
  return Object.values(value).map(wordsOf).join("\n");
}

function mentions(row, words) {
  row.words ??= wordsOf([row.id, row.hash, row.steps, row.meta]);
  const isSaid = (word) => ([, { reasoning, tags, error }]) =>
    wordsOf([reasoning, tags, error]).includes(word);
  return words.every((word) => row.words.includes(word) || verdictsOn(row).some(isSaid(word)));
}

