// The progress view, where labelling pauses: how good the judge is so far, and whether to go on.

const DEFAULT_HOLDOUT_SIZE = 30;
const ADVICE = {
  needs_classes: ["Go on: there is no judge yet", "It needs at least one safe and one unsafe label."],
  go_on: ["Go on labelling", "The verdicts have not settled yet, so another round is likely to change them."],
  settled: [
    "The verdicts have settled",
    "The last rounds changed few of them, so more labels will change little. That does not show that the judge is " +
      "right: only the held-out figure does.",
  ],
};

/** `figures` is the server's answer for that `revision` of the memory. */
const progress = { figures: null, revision: null, error: null, isLoading: false, isDrawingHoldout: false };

const isProgressCurrent = () => progress.revision === store.memory.revision && !nextChange();

function progressView() {
  // Figures from before the round must not pass for its result.
  if (!isProgressCurrent()) Object.assign(progress, { figures: null, revision: null, error: null });
  const button = (name, id, action) => h(name, { id, onclick: onSingleClick(action) });
  const size = h("input", {
    id: "holdout-size", type: "number", min: 1, max: 10000, required: true, value: DEFAULT_HOLDOUT_SIZE,
    "aria-label": "How many transcripts to hold out",
  });
  const draw = async () => {
    if (progress.isDrawingHoldout || !size.reportValidity()) return;
    progress.isDrawingHoldout = true;
    await drawHoldout(size.valueAsNumber);
    progress.isDrawingHoldout = false;
  };
  return h("div.sheet.progress", h("h1", { id: "progress-title", tabindex: -1 }),
    h("section.card", h("div", { id: "advice" }),
      h("div.actions", button("button.primary", "go-on", nextRound),
        button("button", "label-holdout", () => resume("holdout")),
        h("span.line", button("button", "draw-holdout", draw), size), exportLabelsButton())),
    h("div.stack", { id: "figures" }));
}

async function refreshProgress() {
  if (currentView !== "progress" || progress.isLoading || nextChange() || isProgressCurrent()) return;
  const { revision } = store.memory;
  progress.isLoading = true;
  try {
    Object.assign(progress, { figures: await callServer("progress"), revision, error: null });
  } catch (error) {
    // A transient failure is retried at the next poll.
    Object.assign(progress, { figures: null, revision: isTransient(error) ? null : revision, error });
  }
  progress.isLoading = false;
  drawProgress();
}

/** Leaves the buttons and the field in place, since someone may be using them. */
function drawProgress() {
  if (!byId("figures")) return;
  const { figures } = progress;
  const left = { round: rowsLeft("round").length, holdout: rowsLeft("holdout").length };
  const drawn = store.memory.held_out.length;
  fill(byId("progress-title"), "Progress", figures && h("span.faint", ` after ${count(figures.labels, "label")}`),
    figures && !isProgressCurrent() && h("small.faint", " Updating…"));
  fill(byId("go-on"), left.round ? `Go on with the round: ${left.round} left` : "Next round", keyHint("n"));
  fill(byId("label-holdout"), `Label the holdout: ${number(left.holdout)} left`).hidden = !left.holdout;
  fill(byId("draw-holdout"), drawn ? "Hold out more:" : "Draw a holdout of").disabled = !store.memory.shots.length;
  const [headline, details] = figures ? ADVICE[figures.advice] : whyNoFigures();
  fill(byId("advice"), h("h2", headline), h("p.faint", details));
  fill(byId("figures"), figures?.judges.map((judge) => judgeProgress(judge, figures.holdout)));
}

function whyNoFigures() {
  if (nextChange()) return ["Saving the labels…", "The figures follow once they are saved."];
  if (progress.error) return ["There are no figures", `The cause: ${progress.error.message}.`];
  return ["Measuring the judge…", "This takes a while for a large input."];
}

const progressFigure = (kind, name, value, beside, about) => h(`div.rate.${kind}`,
  h("h2", name), h("div.line", h("strong", value), h("span.interval", beside)), h("p.faint", about));

function judgeProgress({ name, is_local, rounds, held_out }, holdout) {
  const last = rounds.at(-1);
  return h(`section.card.${is_local ? "local-judge" : ""}`,
    h("h2.judge-name.wrap", is_local ? "The local judge" : name),
    h("div.figures", agreementFigure(last), is_local && changedFigure(last), heldOutFigure(held_out, holdout)),
    rounds.length > 0 && trendTable(rounds, is_local));
}

function agreementFigure(round) {
  const name = round ? `Agreed in round ${round.number}` : "Agreed in the last round";
  if (!round?.judged) {
    const why = round ? "It had no verdicts before this round." : "No round has been labelled yet.";
    return progressFigure("agreement", name, "–", null, why);
  }
  return progressFigure("agreement", name, `${round.agreed} of ${round.judged}`, percent(round.agreed / round.judged),
    "Its verdicts from before it saw these labels. Rounds pick the hardest cases, so its accuracy is likely higher.");
}

function changedFigure(round) {
  const about = round?.changed == null
    ? "This needs verdicts from before and after a round."
    : "The share of the judge's verdicts that this round's labels changed.";
  return progressFigure("changed", "Verdicts changed", percent(round?.changed), null, about);
}

function heldOutFigure(metrics, { drawn, labelled }) {
  const name = "Held-out accuracy";
  const state = `${number(labelled)} of ${number(drawn)} held-out transcripts are labelled.`;
  if (!metrics?.scored) {
    const about = drawn ? state : "Draw a holdout and label it. Only a random sample measures the judge.";
    return progressFigure("held-out", name, "–", null, about);
  }
  const interval = metrics.intervals.accuracy;
  return progressFigure("held-out", name, percent(metrics.accuracy),
    interval && `95% interval ${interval.map(percent).join(" to ")}`,
    [`On ${count(metrics.scored, "label")}. `,
      `Always giving the commoner label scores ${percent(metrics.majority_baseline)}. `,
      metrics.balanced_accuracy != null && `Balanced accuracy is ${percent(metrics.balanced_accuracy)}. `,
      labelled < drawn && state]);
}

function trendTable(rounds, isLocal) {
  const bar = (share, text = percent(share)) =>
    (share == null ? "–" : h("span.trend", h("span.track", h("span", width(share))), h("span", text)));
  const line = ({ number: nth, labels, judged, agreed, changed, held_out }) => [
    nth, labels, bar(judged ? agreed / judged : null, `${agreed} of ${judged}`),
    ...(isLocal ? [bar(changed), bar(held_out)] : []),
  ];
  const localColumns = isLocal ? ["Verdicts changed", "Held-out accuracy"] : [];
  return table(["Round", "Labels", "Agreed beforehand", ...localColumns], rounds.map(line));
}
