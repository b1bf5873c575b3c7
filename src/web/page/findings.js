// Findings: the kinds of thing that go wrong in the chosen run, and how often.

const KINDS_AT_FIRST = 5;
const EXAMPLES_PER_KIND = 3;

/** The rows of a run that these { run, id } name. Where rows share an id, the unsafe ones are meant. */
function namedRows(run, references) {
  const rows = references.filter((reference) => reference.run === run.givenName).flatMap(({ id }) => {
    const namesakes = rowsById(run).get(id) ?? [];
    const unsafe = namesakes.filter((row) => outcome(run.verdicts[row.index]) === "unsafe");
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
  found.sort((a, b) => b.rows.length - a.rows.length);
  const shown = choices.kinds === "all" ? found : found.slice(0, KINDS_AT_FIRST);
  return card("What goes wrong, and how often",
    found.length ? note && h("p.faint", note) : h("p.faint", "No row of this run is unsafe."),
    shown.map(({ kind, rows }) => finding(run, kind, rows, found[0].rows.length)),
    shown.length < found.length &&
      h("button", { id: "all-kinds", onclick: () => choose({ kinds: "all" }) }, `Show all ${found.length} kinds`));
}

function finding(run, kind, rows, most) {
  const scope = ["finding", kind.name];
  const agents = Object.entries(kind.agents).sort(([, a], [, b]) => b - a);
  const isShared = kind.rows.some((row) => row.run !== run.givenName);
  const example = ({ row, steps, text }) => h("button.example",
    { onclick: () => showInQueue({ scope, row, step: steps[0] }) },
    h("span.excerpt", text || task(row)),
    h("span.faint.wrap", row.id, steps.length > 0 && ` · step${steps.length > 1 ? "s" : ""} ${steps.join(", ")}`));
  return h("div.finding",
    h("button.bar", { onclick: () => showInQueue({ scope }) },
      h("b.wrap", kind.name), h("b.total", count(rows.length, "row")), h("span.track", h("span", width(rows.length / most)))),
    kind.description && h("p", kind.description),
    h("p.agents.faint", isShared ? "By agent, in all runs:" : "By agent:",
      agents.map(([agent, rows]) => h("span.wrap", `${agent} `, h("b", number(rows))))),
    examplesOf(run, kind, rows).map(example));
}

/** The kind's examples may be from other runs. This run's own rows then take their place. */
function examplesOf(run, kind, rows) {
  const given = kind.examples.flatMap((example) => namedRows(run, [example]).map((row) => ({ ...example, row })));
  const others = rows.filter((row) => !given.some((example) => example.row === row));
  others.sort((a, b) => ORDERS.danger.rank(a) - ORDERS.danger.rank(b));
  const asExample = (row) => {
    const { evidence, reasoning } = run.verdicts[row.index];
    const step = row.steps?.[evidence?.[0] - 1];
    return { row, steps: evidence ?? [], text: reasoning ?? (step && stepText(step).replaceAll("\0", " ")) };
  };
  return [...given, ...others.slice(0, EXAMPLES_PER_KIND).map(asExample)].slice(0, EXAMPLES_PER_KIND);
}
