// A run's unsafe verdicts by tag, severity, annotation or cluster.

const MAX_BARS = 7;
const TAGS = { risk_type: "risk", application_scenario: "scenario", failure_mode: "failure mode" };

const groupName = (value) => (value == null ? "" : asText(value).trim().toLowerCase());

/** The ways to group rows that this run allows, by name. Each is a function of a row. */
function groupingsOf(run) {
  const rows = rowsIn(run);
  const verdictOf = (row) => run.verdicts[row.index];
  const byTag = Object.entries(TAGS).map(([key, name]) => [name, (row) => verdictOf(row).tags?.[key]]);
  const keys = new Set(rows.flatMap((row) => Object.keys(row.meta)));
  const byAnnotation = [...keys].map((key) => [`annotation: ${key}`, (row) => row.meta[key]]);
  const isTelling = ([, of]) => {
    const values = new Set(rows.map((row) => groupName(of(row))));
    values.delete("");
    return values.size > 1 && values.size <= rows.length / 4;
  };
  const clusters = new Map(store.clusters.flatMap((c) => c.members.map((at) => [at, clusterName(c)])));
  const isGiven = ([, of]) => rows.some((row) => !verdictOf(row).in_memory && groupName(of(row)));
  return new Map([
    ...[...byTag, ["severity", (row) => verdictOf(row).severity]].filter(isGiven),
    ...byAnnotation.slice(0, 50).filter(isTelling),
    ["cluster", (row) => clusters.get(row.index)],
  ]);
}

const groupRows = (run, groupOf) => Map.groupBy(rowsIn(run), (row) => groupName(groupOf(row)) || "(none)");

function groupScope(by, name) {
  const groupOf = primaryRun() && groupingsOf(primaryRun()).get(by);
  return groupOf && { name: `${by.replace("annotation: ", "")}: ${name}`, rows: groupRows(primaryRun(), groupOf).get(name) };
}

function groupsCard(run) {
  const groupings = groupingsOf(run);
  const names = [...groupings.keys()];
  const by = groupings.has(choices.by) ? choices.by : names[0];
  const select = dropdown("group-by", "Group by", names, names.indexOf(by), (at) => choose({ by: names[at] }));
  return card(["Unsafe verdicts by ", select], h("div.bars", bars(by, groupRows(run, groupings.get(by)))));
}

function bars(by, groups) {
  const counted = [...groups].map(([name, rows]) => ({ name, rows, unsafe: rows.filter(FILTERS.unsafe.test).length }));
  const shown = counted.sort((a, b) => b.unsafe - a.unsafe).slice(0, MAX_BARS);
  const widest = Math.max(...shown.map(({ rows }) => rows.length));
  const bar = ({ name, rows, unsafe }) =>
    h("button.bar", { onclick: () => showInQueue({ scope: ["group", by, name], filter: unsafe ? "unsafe" : "all" }) },
      h("span.excerpt", { title: name }, name),
      h("span.faint", h("b", number(unsafe)), ` of ${number(rows.length)}`),
      h("span.track", width(rows.length / widest), h("span", width(unsafe / rows.length))));
  const rest = counted.length - shown.length;
  return [shown.map(bar), rest > 0 && h("p.faint", `and ${number(rest)} more, with no more than these`)];
}
