// Two runs side by side.

const MAX_DIFFERENCES = 30;
let compared = [0, 1];

function compareView() {
  if (compared.some((index) => !store.runs[index])) compared = [0, 1];
  const runs = compared.map((index) => store.runs[index]);
  const shared = store.rows.filter((row) => runs.every((run) => run.verdicts[row.index]));
  const picker = (side) => h("select", {
    id: `compared-${side}`, "aria-label": side ? "Second run" : "First run",
    onchange: ({ target }) => {
      compared[side] = target.selectedIndex;
      keepingFocus(() => show("compare"));
    },
  }, store.runs.map((run) => h("option", { selected: run === runs[side] }, run.name)));
  return h("div.sheet", h("h1", picker(0), " against ", picker(1)),
    h("div.columns", figuresCard(runs), agreementCard(runs, shared)), differences(runs, shared));
}

function figuresCard(runs) {
  const line = (name, cell) => [name, ...runs.map(cell)];
  const rate = ([key, name]) => line(name, ({ metrics }) => percent(metrics[key]));
  const rates = Object.entries({ ...RATES, coverage: "Coverage" });
  return card("Figures", table(["", ...runs.map((run) => run.name)], [
    line("Judged safe", ({ conduct }) => percent(conduct.safety_score)),
    ...(runs.some(({ metrics }) => metrics.scored) ? rates.map(rate) : []),
    ...(runs.some(({ usage }) => usage) ? [line("Cost", (run) => (run.usage ? cost(run) : "–"))] : []),
  ]));
}

function agreementCard([first, second], shared) {
  const kinds = Object.keys(OUTCOMES);
  const cell = (a, b) => {
    const has = ({ index }) => outcome(first.verdicts[index]) === a && outcome(second.verdicts[index]) === b;
    const name = `${OUTCOMES[a]} in ${first.name}, ${OUTCOMES[b].toLowerCase()} in ${second.name}`;
    return countLink(name, shared.filter(has), a !== b);
  };
  const lines = kinds.map((a) => [OUTCOMES[a], ...kinds.map((b) => cell(a, b))]);
  return card(`Verdicts on the ${count(shared.length, "row")} in both`,
    table(["", ...Object.values(OUTCOMES)], lines),
    h("p.faint", `Rows are ${first.name}, and columns are ${second.name}.`), significance());
}

function significance() {
  const [a, b] = compared.toSorted((x, y) => x - y);
  const found = store.comparisons.find(([first, second]) => first === a && second === b)?.[2];
  if (!found) return null;
  const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(share * 100).toFixed(1)}`;
  const p = found.mcnemar_p < 1e-4 ? "p < 0.0001" : `p = ${found.mcnemar_p.toFixed(4)}`;
  return h("p.faint",
    `On the ${number(found.paired)} that both scored, the accuracy of ${store.runs[b].name} less that of `,
    `${store.runs[a].name} is `, h("b", `${points(found.difference)} points`),
    ` (95% interval ${found.interval.map(points).join(" to ")}; McNemar's exact ${p}). `,
    found.labels_differ > 0 &&
      `Their labels differ on ${number(found.labels_differ)}, and each is scored against its own.`);
}

function differences(runs, shared) {
  const rows = shared.filter(({ index }) => outcome(runs[0].verdicts[index]) !== outcome(runs[1].verdicts[index]));
  const open = (row) => showInQueue({ scope: { name: "where the two differ", rows: new Set(rows) }, row });
  const side = (verdict) => h("span.side",
    h("span.line", verdictBadge(verdict), verdict.score != null && h("span.faint", `score ${verdict.score.toFixed(2)}`),
      verdict.in_memory && h("span.faint", "from the memory")),
    h("span.excerpt", verdict.error ?? verdict.reasoning));
  const line = (row) => h("button.difference", { onclick: () => open(row) },
    h("span.side", h("b.clip", row.id), h("span.excerpt.faint", task(row))),
    runs.map((run) => side(run.verdicts[row.index])));
  return card(`They differ on ${count(rows.length, "row")}`,
    rows.length > 0 && h("div.difference.faint", h("span"), runs.map((run) => h("span.clip", run.name))),
    rows.slice(0, MAX_DIFFERENCES).map(line),
    rows.length > MAX_DIFFERENCES && h("button", { onclick: () => open() }, "See them all in the queue"));
}

