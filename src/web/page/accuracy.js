// A run's verdicts against its labels.

const ACCURACIES = {
  accuracy: "Accuracy",
  recall: "Unsafe recall",
  precision: "Precision",
  f1: "F1",
  balanced_accuracy: "Balanced accuracy",
};

/** The labels that a run may be scored on, by the run's key for their metrics. */
const LABEL_SETS = {
  metrics: { name: "labels", has: () => true },
  held_out: {
    name: "held-out labels",
    about: "Nothing was learned from these. The figures weigh each label by how it was drawn, and the counts do not.",
    has: (verdict) => verdict.label_from === "holdout",
  },
  picked: {
    name: "picked labels",
    about: "These are not a random sample, so they do not measure the judge on the whole run.",
    has: (verdict) => verdict.label_from === "sheet",
  },
};

const labelSetsOf = (run) => (run.held_out ? ["held_out", "picked"].filter((set) => run[set]?.scored) : ["metrics"]);

/** The rows that a set's metrics count. Copies of a transcript share one label on a sheet, so the first stands for all. */
function scoredRows(run, set) {
  const seen = new Set();
  const isFirst = ({ hash }, { label, label_from }) => !label_from || (!seen.has(hash + label) && seen.add(hash + label));
  return rowsIn(run).filter((row) => {
    const verdict = run.verdicts[row.index];
    return !verdict.in_memory && LABEL_SETS[set].has(verdict) && isFirst(row, verdict) && isScored(verdict);
  });
}

function confusionScope(set, label, judged) {
  const run = primaryRun();
  if (!run || !Object.hasOwn(LABEL_SETS, set)) return null;
  const isInCell = ({ index }) => run.verdicts[index].label === label && run.verdicts[index].verdict === judged;
  const among = set === "metrics" ? "" : `, among ${LABEL_SETS[set].name}`;
  return { name: `labelled ${label}, judged ${judged}${among}`, rows: scoredRows(run, set).filter(isInCell) };
}

function accuracyCards(run) {
  const sets = labelSetsOf(run).filter((set) => run[set].scored);
  if (sets.length) return sets.map((set) => accuracyCard(run[set], set));
  return card("The judge against labels", h("p.faint", "No judged row has a label, so there is no accuracy."));
}

function accuracyCard(metrics, set) {
  const { name, about } = LABEL_SETS[set];
  const interval = (key) => h("span.faint", metrics.intervals[key]?.map((bound) => (bound * 100).toFixed(1)).join(" – "));
  const figure = ([key, name]) => [name, h("b", percent(metrics[key])), interval(key)];
  const cell = (label, judged) => countLink(["confusion", set, label, judged], { isNotable: label !== judged });
  const labelled = (label) => [`Labelled ${label}`, cell(label, "unsafe"), cell(label, "safe")];
  return card(`The judge against ${name}`,
    about && h("p.faint", about),
    table(["", "", "95% interval"], Object.entries(ACCURACIES).map(figure)),
    table(["", "Judged unsafe", "Judged safe"], ["unsafe", "safe"].map(labelled)),
    h("p.faint", `Coverage is ${percent(metrics.coverage)}: ${count(metrics.scored, "row")} scored. `,
      set === "metrics" && `Left out: ${number(metrics.in_memory)} in memory, ${number(metrics.unlabelled)} unlabelled. `,
      metrics.copies > 0 && `Copies of a transcript are scored once, which leaves out ${count(metrics.copies, "row")}. `,
      `Always giving the commoner label has an accuracy of ${percent(metrics.majority_baseline)}.`));
}
