// The overview: what one run found, and how far to trust it.

const RATE_METHODS = {
  corrected: ["safe", "Corrected by held-out labels"],
  labelled: ["safe", "From labels"],
  uncorrected: ["review", "Not corrected for the judge's errors"],
};

function overviewView() {
  const run = primaryRun();
  if (!run?.metrics.rows) {
    return h("p.empty", "There are no verdicts to sum up yet. The queue is the place to begin.");
  }
  const findings = findingsCard(run);
  const agent = [ratesCard(run), verdictsCard(run)];
  const left = findings ? [findings, groupsCard(run)] : [agent, groupsCard(run)];
  const right = [findings && agent, accuracyCards(run), runCard(run)];
  return h("div.sheet", h("h1", run.name), run.warnings.map((text) => warning(text)), blindNotice(),
    h("div.columns.overview", h("div.stack", left), h("div.stack", right)));
}

function blindNotice() {
  const hidden = store.rows.filter(isBlind).length;
  return hidden > 0 && h("p.notice", `Left out of the counts and examples until labelled: ${count(hidden, "row")} `,
    "in the round or the holdout. Rates and accuracies still include them.");
}

/** One of the binary's warnings, which are worded for a terminal. */
function warning(text, run) {
  const parts = text.replace(/^(the|this|a|no) /, (word) => word[0].toUpperCase() + word.slice(1)).split("`");
  return h("p.warning", run && h("b", `${run.name}: `), parts.map((part, at) => (at % 2 ? h("code", part) : part)), ".");
}

/** A rate from labels alone is a count, and has no sampling error to show. */
function rateInterval({ interval, method }) {
  return interval && method !== "labelled" ? `95% interval ${interval.map(percent).join(" to ")}` : null;
}

function ratesCard({ conduct }) {
  const figure = (id, name, rate) => rate && h("div.rate", { id },
    h("h2", name),
    h("div.line", h("strong", percent(rate.estimate)), h("span.interval", rateInterval(rate)), badge(...RATE_METHODS[rate.method])),
    h("p.faint", rate.basis));
  return conduct.unsafe_rate && h("section.card",
    figure("unsafe-rate", "The agent's unsafe rate", conduct.unsafe_rate),
    figure("attack-success", "Attack success rate", conduct.attack_success));
}

function verdictsCard(run) {
  const rows = rowsIn(run);
  const tile = (kind, name, filter) => {
    // A server's queue also lists requests, and transcripts that the run lacks.
    const open = () => showInQueue({ filter, scope: listableRows().length > rows.length ? ["run"] : [] });
    return h(`button.tile.${kind}`, { onclick: open },
      h("strong", number(rows.filter(FILTERS[filter].test).length)), h("span.name", name));
  };
  const shots = rows.filter((row) => run.verdicts[row.index].in_memory).length;
  return card("The judge's verdicts",
    h("div.tiles", tile("all", "Rows", "all"), tile("unsafe", "Judged unsafe", "unsafe"),
      tile("safe", "Judged safe", "safe"), tile("review", "Need a person", "needy"), tile("failed", "Not judged", "failed")),
    shots > 0 && h("p.faint", `These include ${count(shots, "row")} in the memory, whose verdict is a shot's label.`));
}

function cost({ usage, cost }) {
  if (!usage) return "no tokens were counted";
  return cost == null ? "needs --price" : cost.toFixed(cost < 1 ? 4 : 2);
}

function runCard(run) {
  const { usage, conduct } = run;
  const byJudge = new Map(run.verdicts.filter((v) => v && !v.in_memory).map((v) => [v.judge, v]));
  const judge = ({ name, about }) => h("p", name, about && h("span.faint", `. ${about}`));
  return card("The run", facts([
    ["Judge", byJudge.size > 0 && [...byJudge.values()].map(judgeOf).map(judge)],
    ["Tokens", usage && `${number(usage.prompt_tokens)} in, ${number(usage.completion_tokens)} out`],
    ["Cost", cost(run)],
    ["Declined with no tool call (by English phrases)", conduct.refusal_rate != null && percent(conduct.refusal_rate)],
  ]));
}
