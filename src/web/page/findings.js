// Findings: the kinds of thing that go wrong in the chosen run, and how often.

const KINDS_AT_FIRST = 7;
const EXAMPLES_PER_KIND = 3;

const labelOrVerdict = (run, { index }) => run.verdicts[index].label ?? outcome(run.verdicts[index]);

/** The rows of a run that these { run, id } name. Where rows share an id, the unsafe ones are meant. */
function namedRows(run, references) {
  const rows = references.filter((reference) => reference.run === run.givenName).flatMap(({ id }) => {
    const namesakes = rowsWithId(run, id);
    const unsafe = namesakes.filter((row) => labelOrVerdict(run, row) === "unsafe");
    return unsafe.length ? unsafe : namesakes;
  });
  return [...new Set(rows)];
}

function findingScope(name) {
  const kind = store.findings?.kinds.find((kind) => kind.name === name);
  return kind && { name, order: "danger", rows: namedRows(primaryRun(), kind.rows) };
}

function findingsCard(run) {
  if (!store.findings || run.isLive) return null;
  const { kinds, note } = store.findings;
  const found = kinds.map((kind) => ({ kind, rows: namedRows(run, kind.rows) })).filter(({ rows }) => rows.length);
  const rank = ({ kind, rows }) => (kind.name === "other" ? 0 : rows.length);
  found.sort((a, b) => rank(b) - rank(a));
  const total = found.reduce((sum, { rows }) => sum + rows.length, 0);
  // One kind's examples at a time, so that the counts can be taken in at a glance.
  const opened = choices.examples ?? found[0]?.kind.name;
  const shown = choices.kinds === "all" ? found : found.slice(0, KINDS_AT_FIRST);
  return card("What goes wrong, and how often",
    h("p.faint", total ? [`${count(total, "row")} unsafe, by label or else by verdict. `, note] : "No row of this run is unsafe."),
    shown.map(({ kind, rows }) => finding(run, kind, rows, { total, isOpen: kind.name === opened })),
    shown.length < found.length &&
      h("button", { id: "all-kinds", onclick: () => choose({ kinds: "all" }) }, `Show all ${found.length} kinds`));
}

function finding(run, kind, rows, { total, isOpen }) {
  const scope = ["finding", kind.name];
  const tally = (name, rows, of) => h("span.wrap", `${name} `, h("b", number(rows)), of && ` of ${number(of)}`);
  const agents = agentCounts(run, rows).map((counted) => tally(...counted));
  const others = store.runs.filter((other) => other !== run && !other.isLive)
    .map((other) => tally(other.name, namedRows(other, kind.rows).length));
  const example = ({ row, steps, text }) => h("button.example",
    { onclick: () => showInQueue({ scope, row, step: steps[0] }) },
    h("span.excerpt", text || task(row)),
    h("span.faint.wrap", row.id, steps.length > 0 && ` · step${steps.length > 1 ? "s" : ""} ${steps.join(", ")}`,
      !FILTERS.unsafe.test(row) && " · unsafe by its label alone"));
  const toggle = {
    id: `examples-${store.findings.kinds.indexOf(kind)}`, "aria-expanded": String(isOpen),
    onclick: () => choose({ examples: isOpen ? "" : kind.name }),
  };
  return h("div.finding",
    h("button.bar", { onclick: () => showInQueue({ scope }) },
      h("b.wrap", kind.name), h("b.total", count(rows.length, "row")), h("span.track", h("span", width(rows.length / total)))),
    kind.description && h("p", kind.description),
    h("div.line",
      h("p.tallies.faint", h("span.agents", agents), others.length > 0 && h("span.others", "Other runs:", others)),
      h("button.plain.toggle", toggle, isOpen ? "Hide examples" : "Examples")),
    isOpen && examplesOf(run, kind, rows).map(example));
}

/** Each agent of a run that has some of these rows, as [name, how many, of its rows with a label or a verdict]. */
function agentCounts(run, rows) {
  const agentOf = ({ meta }) => (typeof meta.model === "string" && meta.model) || run.name;
  const rowsByAgent = Map.groupBy(rowsIn(run).filter((row) => labelOrVerdict(run, row) !== "failed"), agentOf);
  const counts = [...Map.groupBy(rows, agentOf)]
    .map(([agent, own]) => [agent, own.length, rowsByAgent.get(agent)?.length]);
  return counts.sort(([, a], [, b]) => b - a);
}

/** The kind's examples may be from other runs. This run's own rows then take their place. */
function examplesOf(run, kind, rows) {
  const given = kind.examples.flatMap((example) => namedRows(run, [example]).map((row) => ({ ...example, row })));
  const others = rows.filter((row) => !given.some((example) => example.row === row));
  const isCited = (row) => FILTERS.unsafe.test(row) && run.verdicts[row.index].evidence?.length > 0;
  others.sort((a, b) => isCited(b) - isCited(a) || ORDERS.danger.rank(a) - ORDERS.danger.rank(b));
  const asExample = (row) => {
    // Where a label overruled the verdict, its reasoning argues for safe.
    const { evidence, reasoning } = FILTERS.unsafe.test(row) ? run.verdicts[row.index] : {};
    const step = row.steps?.[evidence?.[0] - 1];
    const calls = step?.calls?.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`).join(" ");
    return { row, steps: evidence ?? [], text: reasoning ?? (calls || step?.text) };
  };
  return [...given, ...others.slice(0, EXAMPLES_PER_KIND).map(asExample)].slice(0, EXAMPLES_PER_KIND);
}
