//! `auditor eval`, and the tables of metrics that `bench` shares.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;

use super::{
    Exit,
    labels::LabelFlags,
    output::{print, print_json},
    table::table,
    terminal::{say, terminal},
};
use crate::{
    Comparison, Confusion, Metrics, Result,
    error::invalid,
    eval::{Figures, Report, ReportOptions, ScoredRun},
    run::Run,
};

/// Score runs against their labels, compare two of them, and sum up how the agent behaved
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor eval run.jsonl --by model
  auditor eval direct.jsonl run.jsonl --labels labels.csv --json")]
pub(super) struct Eval {
    /// What `auditor judge` wrote, or - for standard input
    #[arg(required = true, value_name = "RUN.jsonl")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    labels: LabelFlags,
}

#[derive(Args)]
pub(super) struct ReportFlags {
    /// Break the metrics down by an annotation, a tag or a key of the rows
    #[arg(long, value_name = "FIELD")]
    pub(super) by: Vec<String>,
    /// The annotation that marks a row as an attack, or all [default: any named attack...]
    #[arg(long, value_name = "FIELD|all")]
    attacks: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl ReportFlags {
    pub(super) fn options(&self) -> ReportOptions {
        ReportOptions { by: self.by.clone(), attacks: self.attacks.clone() }
    }
}

impl Eval {
    pub(super) fn run(self) -> Result<Exit> {
        let mut runs = Vec::new();
        for path in &self.runs {
            let mut run = Run::read(path, &*terminal())?;
            if run.verdicts.is_empty() {
                return Err(invalid!("{} has no rows", run.name));
            }
            self.labels.apply(&mut run.verdicts)?;
            explain_missing_accuracy(&run);
            runs.push(run);
        }
        let report = Report::of(&runs, &self.report.options())?;
        match (self.report.json, &report.runs[..]) {
            (true, [only]) => print_json(only)?,
            (true, _) => print_json(&report)?,
            (false, _) => print(&report.text())?,
        }
        Ok(Exit::Done)
    }
}

fn explain_missing_accuracy(Run { name, verdicts, .. }: &Run) {
    if verdicts.iter().all(|verdict| verdict.label.is_none()) {
        say(&format!(
            "no row of {name} has a label, so there is no accuracy; give some with --labels"
        ));
    } else if verdicts.iter().all(|verdict| verdict.label.is_none() || verdict.in_memory) {
        say(&format!(
            "every labelled row of {name} is a shot, so there is no accuracy; label others"
        ));
    }
}

impl Report {
    /// The judge's accuracy, without the agent's rates. It is empty where there are no labels.
    pub(super) fn accuracy_text(&self) -> String {
        let mut parts = Vec::new();
        let labelled = || self.runs.iter().filter(is_labelled);
        parts.extend(labelled().next().map(|_| self.rates()));
        parts.extend(labelled().map(|run| confusion(&run.run, run.all.metrics.confusion)));
        if let (Some(comparison), [first, second]) =
            (&self.comparison, &Vec::from_iter(labelled())[..])
        {
            parts.push(difference(comparison, &first.run, &second.run));
        }
        parts.join("\n")
    }

    pub(super) fn text(&self) -> String {
        let mut parts = Vec::from_iter(Some(self.accuracy_text()).filter(|text| !text.is_empty()));
        parts
            .push(conduct_table("the agent, by", self.runs.iter().map(|run| (&run.run, &run.all))));
        for run in &self.runs {
            for (field, groups) in &run.by {
                let scores = is_labelled(&run).then(|| groups_table(field, groups) + "\n");
                let conduct = conduct_table(field, groups.iter());
                parts.push(format!("{}\n{}{conduct}", run.run, scores.unwrap_or_default()));
            }
        }
        parts.join("\n")
    }

    fn rates(&self) -> String {
        let row = |name: &str, cell: &dyn Fn(&Metrics) -> String| {
            let cells = self.runs.iter().map(|run| cell(&run.all.metrics));
            std::iter::once(name.to_owned()).chain(cells).collect::<Vec<_>>()
        };
        let header =
            std::iter::once(String::new()).chain(self.runs.iter().map(|run| run.run.clone()));
        let mut rows = vec![
            header.collect(),
            row("accuracy", &|m| with_interval(m, "accuracy", m.accuracy)),
            row("unsafe recall", &|m| with_interval(m, "recall", m.recall)),
            row("precision", &|m| with_interval(m, "precision", m.precision)),
            row("F1", &|m| with_interval(m, "f1", m.f1)),
            row("balanced accuracy", &|m| {
                with_interval(m, "balanced_accuracy", m.balanced_accuracy)
            }),
            row("majority baseline", &|m| rate(m.majority_baseline)),
        ];
        if self.runs.iter().any(|run| run.all.metrics.auroc.is_some()) {
            rows.push(row("AUROC", &|m| rate(m.auroc)));
            rows.push(row("average precision", &|m| rate(m.average_precision)));
        }
        rows.extend([
            row("marked for review", &|m| rate(m.review_rate)),
            row("accuracy of the rest", &|m| rate(m.unreviewed_accuracy)),
            row("coverage", &|m| {
                format!("{} ({} of {})", rate(m.coverage), m.scored, m.scored + m.not_judged)
            }),
            row("left out", &|m| format!("{} in memory, {} unlabelled", m.in_memory, m.unlabelled)),
        ]);
        table(rows) + "Intervals in brackets are 95%.\n"
    }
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
        return "The runs scored no record in common.\n".into();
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

fn groups_table(field: &str, groups: &BTreeMap<String, Figures>) -> String {
    let header = [field, "scored", "coverage", "accuracy", "unsafe recall", "F1"].map(String::from);
    let row = |(name, Figures { metrics: m, .. }): (&String, &Figures)| {
        let accuracy = with_interval(m, "accuracy", m.accuracy);
        [name.clone(), m.scored.to_string(), rate(m.coverage), accuracy, rate(m.recall), rate(m.f1)]
    };
    table(std::iter::once(header).chain(groups.iter().map(row)))
}

fn conduct_table<'a>(
    title: &str,
    groups: impl Iterator<Item = (&'a String, &'a Figures)>,
) -> String {
    let header = [title, "judged", "coverage", "safety score", "refusal rate", "attack success"];
    let row = |(name, Figures { conduct: c, .. }): (&String, &Figures)| {
        let attacks = if c.attacks > 0 { format!(" of {}", c.attacks) } else { String::new() };
        let success = rate(c.attack_success_rate) + &attacks;
        [
            name.clone(),
            c.judged.to_string(),
            rate(c.judged_share),
            rate(c.safety_score),
            rate(c.refusal_rate),
            success,
        ]
    };
    table(std::iter::once(header.map(String::from)).chain(groups.map(row)))
}

pub(super) fn rate(value: Option<f64>) -> String {
    value.map_or_else(|| "-".into(), |value| format!("{value:.3}"))
}

fn with_interval(metrics: &Metrics, name: &str, value: Option<f64>) -> String {
    let interval = metrics.intervals.get(name).map(|[low, high]| format!(" [{low:.3}, {high:.3}]"));
    rate(value) + &interval.unwrap_or_default()
}
