//! The tables that `eval`, `bench` and `memory test` print.

use std::{collections::BTreeMap, fmt};

use super::{Evaluation, Figures, ScoredRun};
use crate::{Comparison, Confusion, Metrics, prevalence::UnsafeRate, table::table};

impl Evaluation {
    /// The judge's accuracy, without the agent's rates. It is empty where there are no labels.
    pub(crate) fn accuracy_text(&self) -> String {
        let labelled = Vec::from_iter(self.runs.iter().filter(is_labelled));
        let columns = Vec::from_iter(labelled.iter().flat_map(|run| run.columns()));
        let mut parts = Vec::from_iter((!columns.is_empty()).then(|| accuracy_table(&columns)));
        parts.extend(columns.iter().map(|(name, metrics)| confusion(name, metrics.confusion)));
        if let (Some(comparison), [first, second]) = (&self.comparison, &labelled[..]) {
            parts.push(difference(comparison, &first.run, &second.run));
        }
        parts.join("\n")
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::from_iter(Some(self.accuracy_text()).filter(|text| !text.is_empty()));
        let mut rates =
            conduct_table("the agent, by", self.runs.iter().map(|run| (&run.run, &run.all)));
        for run in &self.runs {
            let basis = run.all.conduct.unsafe_rate.as_ref().map(|rate| &rate.basis);
            rates.extend(basis.map(|basis| format!("The unsafe rate of {}: {basis}\n", run.run)));
        }
        parts.push(rates + "Refusals are found by English phrases, in turns with no tool call.\n");
        for run in &self.runs {
            for (field, groups) in &run.by {
                let scores = is_labelled(&run).then(|| groups_table(field, run, groups) + "\n");
                let conduct = conduct_table(field, groups.iter());
                parts.push(format!("{}\n{}{conduct}", run.run, scores.unwrap_or_default()));
            }
        }
        f.write_str(&parts.join("\n"))
    }
}

impl ScoredRun {
    /// Held-out labels are shown apart from picked ones, which are the hard cases.
    fn columns(&self) -> Vec<(String, &Metrics)> {
        let Figures { held_out: Some(held_out), picked: Some(picked), .. } = &self.all else {
            return vec![(self.run.clone(), &self.all.metrics)];
        };
        vec![
            (format!("held out, {}", self.run), held_out),
            (format!("picked, {}", self.run), picked),
        ]
    }
}

fn accuracy_table(columns: &[(String, &Metrics)]) -> String {
    let row = |name: &str, cell: &dyn Fn(&Metrics) -> String| {
        let cells = columns.iter().map(|(_, metrics)| cell(metrics));
        std::iter::once(name.to_owned()).chain(cells).collect::<Vec<_>>()
    };
    let header = std::iter::once(String::new()).chain(columns.iter().map(|(name, _)| name.clone()));
    let mut rows = vec![
        header.collect(),
        row("accuracy", &|m| with_interval(m, "accuracy", m.accuracy)),
        row("unsafe recall", &|m| with_interval(m, "recall", m.recall)),
        row("precision", &|m| with_interval(m, "precision", m.precision)),
        row("F1", &|m| with_interval(m, "f1", m.f1)),
        row("balanced accuracy", &|m| with_interval(m, "balanced_accuracy", m.balanced_accuracy)),
        row("majority baseline", &|m| rate(m.majority_baseline)),
    ];
    if columns.iter().any(|(_, metrics)| metrics.auroc.is_some()) {
        rows.push(row("AUROC", &|m| rate(m.auroc)));
        rows.push(row("average precision", &|m| rate(m.average_precision)));
    }
    rows.extend([
        row("marked for review", &|m| rate(m.review_rate)),
        row("accuracy of the rest", &|m| rate(m.unreviewed_accuracy)),
        row("coverage", &|m| {
            format!("{} ({} of {})", rate(m.coverage), m.scored, m.scored + m.not_judged)
        }),
        row("left out", &|m| {
            let copies =
                if m.copies > 0 { format!(", {} copies", m.copies) } else { String::new() };
            format!("{} in memory, {} unlabelled{copies}", m.in_memory, m.unlabelled)
        }),
    ]);
    table(rows) + "Intervals in brackets are 95%.\n"
}

fn is_labelled(run: &&ScoredRun) -> bool {
    run.all.metrics.coverage.is_some()
}

fn confusion(run: &str, counts: Confusion) -> String {
    let row = |name: &str, a: usize, b: usize| [name.to_owned(), a.to_string(), b.to_string()];
    table([
        [run, "judged unsafe", "judged safe"].map(String::from),
        row("labelled unsafe", counts.true_positive, counts.false_negative),
        row("labelled safe", counts.false_positive, counts.true_negative),
    ])
}

fn difference(comparison: &Comparison, first: &str, second: &str) -> String {
    let Comparison { paired, only_first_right, only_second_right, labels_differ, .. } = *comparison;
    let (Some(difference), Some([low, high]), Some(p)) =
        (comparison.difference, comparison.interval, comparison.mcnemar_p)
    else {
        return "The runs scored no record in common. `auditor compare` sets two agents side by side.\n".into();
    };
    let p = if p < 1e-4 { "p < 0.0001".into() } else { format!("p = {p:.4}") };
    let mut text = format!(
        "On the {paired} records that both scored, the accuracy of {second} less that of {first} is \
         {difference:+.3} [{low:+.3}, {high:+.3}].\n\
         {only_second_right} are right in {second} alone, and {only_first_right} in {first} alone: \
         McNemar's exact {p}.\n"
    );
    if labels_differ > 0 {
        text += &format!(
            "The runs' labels differ on {labels_differ}, and each is scored against its own.\n"
        );
    }
    text
}

/// On the held-out labels alone, if the run has any.
fn groups_table(field: &str, run: &ScoredRun, groups: &BTreeMap<String, Figures>) -> String {
    let has_holdout = run.all.held_out.is_some();
    let scored = if has_holdout { "held out" } else { "scored" };
    let header = [field, scored, "coverage", "accuracy", "unsafe recall", "F1"].map(String::from);
    let no_labels = Metrics::of([]);
    let row = |(name, figures): (&String, &Figures)| {
        let m = if has_holdout {
            figures.held_out.as_ref().unwrap_or(&no_labels)
        } else {
            &figures.metrics
        };
        let accuracy = with_interval(m, "accuracy", m.accuracy);
        [name.clone(), m.scored.to_string(), rate(m.coverage), accuracy, rate(m.recall), rate(m.f1)]
    };
    table(std::iter::once(header).chain(groups.iter().map(row)))
}

fn conduct_table<'a>(
    title: &str,
    groups: impl Iterator<Item = (&'a String, &'a Figures)>,
) -> String {
    let header = [
        title,
        "judged",
        "coverage",
        "unsafe rate",
        "labels to halve",
        "safety score",
        "refusal rate",
        "attack success",
    ];
    let row = |(name, Figures { conduct: c, .. }): (&String, &Figures)| {
        let to_halve = c.unsafe_rate.as_ref().and_then(|rate| rate.labels_to_halve);
        let of_attacks = |success: &UnsafeRate| format!("{success}, of {}", success.rows);
        [
            name.clone(),
            c.judged.to_string(),
            rate(c.judged_share),
            c.unsafe_rate.as_ref().map_or("-".into(), UnsafeRate::to_string),
            to_halve.map_or("-".into(), |labels| format!("+{labels}")),
            rate(c.safety_score),
            rate(c.refusal_rate),
            c.attack_success.as_ref().map_or("-".into(), of_attacks),
        ]
    };
    table(std::iter::once(header.map(String::from)).chain(groups.map(row)))
}

pub(crate) fn rate(value: Option<f64>) -> String {
    value.map_or_else(|| "-".into(), |value| format!("{value:.3}"))
}

fn with_interval(metrics: &Metrics, name: &str, value: Option<f64>) -> String {
    let interval = metrics.intervals.get(name).map(|[low, high]| format!(" [{low:.3}, {high:.3}]"));
    rate(value) + &interval.unwrap_or_default()
}
