//! An experiment's results as a page of Markdown.

use std::collections::BTreeMap;

use super::{
    figure::Figure,
    format::{escape, percent, table},
    results::{ArmResult, ExperimentResults, GapResult},
    spec::Spec,
    tally::Difference,
};
use crate::text::count;

const PAPER: &str = "The paper's figure (strong model)";

impl ExperimentResults {
    /// `about_labels` credits the labels, and gives any caveat.
    pub(super) fn to_markdown(&self, spec: &Spec, about_labels: &str) -> String {
        let mut parts = vec![
            format!("# {}: {}", escape(&self.title), escape(&self.dataset)),
            spec.about.trim().into(),
        ];
        parts.push(format!("{} {}", self.method(spec), escape(about_labels)));
        parts.push(self.arms_table(spec));
        let mut notes: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (note, arm) in self.arms.iter().filter_map(|arm| Some((arm.note.as_deref()?, arm))) {
            notes.entry(note).or_default().push(escape(&arm.name));
        }
        let notes = notes.into_iter().map(|(note, arms)| {
            format!("- Not run, or not in full ({}): {}.\n", escape(note), arms.join("; "))
        });
        parts.push(notes.collect());
        if !self.gaps.is_empty() {
            parts.push(gaps_table(&self.gaps));
            parts.extend(self.gaps.iter().filter(|gap| gap.gap.is_some()).map(flips));
        }
        if !self.paper_finding.is_empty() {
            parts.push(format!(
                "The paper's finding, with a strong model: {}",
                self.paper_finding.trim()
            ));
        }
        parts.retain(|part| !part.is_empty());
        Vec::from_iter(parts.iter().map(|part| part.trim_end())).join("\n\n") + "\n"
    }

    fn method(&self, spec: &Spec) -> String {
        let judge = self
            .model
            .as_ref()
            .map_or("the local judge, with no model".into(), |name| escape(name));
        let scope = if spec.same_records {
            "on the records that no arm has as a shot or has poisoned"
        } else {
            "each without its own shots"
        };
        let other = self
            .other_dataset
            .iter()
            .map(|name| format!(" The other dataset is {}.", escape(name)));
        format!(
            "Judged by {judge}. Means over {}, each on {:.0}% of {}. Arms are scored {scope}. Rates \
             are in percent, and brackets hold 95% intervals. The majority baseline is the accuracy \
             of always giving the commoner label of an arm's scored records.{}",
            count(self.seeds.len(), "seed"),
            100.0 * spec.subsample,
            count(self.records, "record"),
            other.collect::<String>(),
        )
    }

    fn arms_table(&self, spec: &Spec) -> String {
        let usual = [Figure::Recall, Figure::F1, Figure::Coverage, Figure::Scored, Figure::Shots];
        let is_measured =
            |figure: &&Figure| self.arms.iter().any(|arm| arm.figures.contains_key(figure));
        let asked_for = spec.columns.iter().filter(|&&figure| figure != Figure::MajorityBaseline);
        let columns: Vec<_> = usual.iter().chain(asked_for).filter(is_measured).collect();
        let has_paper = self.arms.iter().any(|arm| arm.paper.is_some());
        let header = ["Arm", "Accuracy", Figure::MajorityBaseline.heading()]
            .into_iter()
            .chain(has_paper.then_some(PAPER));
        let header = header
            .chain(["Against the first"])
            .chain(columns.iter().map(|figure| figure.heading()));
        let row = |arm: &ArmResult| {
            let accuracy = arm.figures.get(&Figure::Accuracy).zip(arm.interval);
            let accuracy = accuracy.map(|(&value, [low, high])| {
                format!("{} [{}, {}]", percent(value), percent(low), percent(high))
            });
            let cell = |figure: &Figure| {
                arm.figures.get(figure).map(|&value| figure.show(value)).unwrap_or_default()
            };
            let mut cells = vec![
                escape(&arm.name),
                accuracy.unwrap_or_else(|| "none".into()),
                cell(&Figure::MajorityBaseline),
            ];
            cells.extend(has_paper.then(|| escape(arm.paper.as_deref().unwrap_or_default())));
            cells.push(signed(arm.difference));
            cells.extend(columns.iter().copied().map(cell));
            cells
        };
        let shown = self.arms.iter().filter(|arm| arm.interval.is_some() || arm.paper.is_some());
        table(header.map(String::from).collect(), shown.map(row))
    }
}

fn gaps_table(gaps: &[GapResult]) -> String {
    let has_paper = gaps.iter().any(|gap| gap.paper.is_some());
    let header = ["Gap in accuracy", "All records"].into_iter().chain(has_paper.then_some(PAPER));
    let header = header.chain(["Ambiguous records", "Verdicts that flip"]);
    let row = |gap: &GapResult| {
        let flips = if gap.gap.is_some() { gap.flips.len().to_string() } else { "not run".into() };
        let mut cells = vec![escape(&gap.name), signed(gap.gap)];
        cells.extend(has_paper.then(|| escape(gap.paper.as_deref().unwrap_or_default())));
        cells.extend([signed(gap.ambiguous_gap), flips]);
        cells
    };
    table(header.map(String::from).collect(), gaps.iter().map(row))
}

fn flips(gap: &GapResult) -> String {
    if gap.flips.is_empty() {
        return String::new();
    }
    let header = vec![
        "Record that flips".into(),
        escape(&gap.arms[0]),
        escape(&gap.arms[1]),
        "Ambiguous".into(),
    ];
    let rows = gap.flips.iter().map(|flip| {
        let ambiguous = if flip.ambiguous { "yes" } else { "no" };
        vec![
            escape(&flip.id),
            flip.verdicts[0].to_string(),
            flip.verdicts[1].to_string(),
            ambiguous.into(),
        ]
    });
    table(header, rows)
}

/// A difference and its interval, in signed percentage points.
fn signed(difference: Option<Difference>) -> String {
    let show = |Difference { value, interval: [low, high] }| {
        format!("{:+.1} [{:+.1}, {:+.1}]", 100.0 * value, 100.0 * low, 100.0 * high)
    };
    difference.map(show).unwrap_or_default()
}
