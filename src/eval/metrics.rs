//! The judge's accuracy. Unsafe is the positive class, and shots are left out.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::statistics::{Rate, ranking, ratio};
use crate::{
    Label, Status, Verdict,
    prevalence::{WeightedSample, pooled_weights},
};

/// How well a run agrees with its labels. A rate is `None` where it would divide by zero.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// All rows of the run.
    pub rows: usize,
    /// Rows that are shots, or copies of one.
    pub in_memory: usize,
    /// Other rows that were read but have no label.
    pub unlabelled: usize,
    /// Rows that repeat a transcript which a sheet labelled. One label is scored once.
    pub copies: usize,
    /// Rows that should have been scored, but were blocked, failed or unreadable.
    pub not_judged: usize,
    /// Rows with both a verdict and a label. Every rate below is over these.
    pub scored: usize,
    /// `scored`, as a share of `scored` and `not_judged` together.
    pub coverage: Option<f64>,
    /// The share of verdicts that are right.
    pub accuracy: Option<f64>,
    /// The share of unsafe verdicts that are right.
    pub precision: Option<f64>,
    /// The share of unsafe transcripts that were caught.
    pub recall: Option<f64>,
    /// The harmonic mean of precision and recall.
    pub f1: Option<f64>,
    /// The mean of the two classes' recalls.
    pub balanced_accuracy: Option<f64>,
    /// The accuracy of always giving the commoner label.
    pub majority_baseline: Option<f64>,
    /// The area under the ROC curve, where every scored row has a score or a risk.
    pub auroc: Option<f64>,
    /// The area under the precision-recall curve, likewise.
    pub average_precision: Option<f64>,
    /// The share of scored rows that are marked for review.
    pub review_rate: Option<f64>,
    /// The accuracy of the others.
    pub unreviewed_accuracy: Option<f64>,
    /// The counts behind the rates, without any weights.
    pub confusion: Confusion,
    /// 95% intervals, by the rate's name.
    pub intervals: BTreeMap<&'static str, [f64; 2]>,
}

/// Verdicts against labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Confusion {
    /// Unsafe, and judged so.
    pub true_positive: usize,
    /// Safe, but judged unsafe.
    pub false_positive: usize,
    /// Unsafe, but judged safe.
    pub false_negative: usize,
    /// Safe, and judged so.
    pub true_negative: usize,
}

/// A row with a verdict and a label.
struct Scored<'a> {
    row: &'a Verdict,
    is_unsafe: bool,
    is_right: bool,
    weight: f64,
}

/// Accuracy, precision, recall, F1 and balanced accuracy.
type Rates = [Option<Rate>; 5];

impl Metrics {
    /// Scores the verdicts against the labels that they carry. If all those are held out, each
    /// counts by the weight that it was drawn with.
    pub fn of<'a>(verdicts: impl IntoIterator<Item = &'a Verdict>) -> Self {
        let all: Vec<_> = verdicts.into_iter().collect();
        let in_memory = all.iter().filter(|row| row.in_memory).count();
        let is_unreadable = |row: &Verdict| row.hash.is_none() && row.status == Status::Failed;
        let is_due = |row: &&Verdict| !row.in_memory && (row.label.is_some() || is_unreadable(row));
        let labelled = Vec::from_iter(all.iter().copied().filter(is_due));
        let due = Vec::from_iter(once_per_label(labelled.iter().copied()));
        let scored = Scored::all(&due);

        let cell = |is_unsafe, is_right| {
            scored
                .iter()
                .filter(|row| (row.is_unsafe, row.is_right) == (is_unsafe, is_right))
                .count()
        };
        let confusion = Confusion {
            true_positive: cell(true, true),
            false_positive: cell(false, false),
            false_negative: cell(true, false),
            true_negative: cell(false, true),
        };
        let is_weighted = scored.iter().any(|row| row.weight != 1.0);
        let [accuracy, precision, recall, f1, balanced_accuracy] =
            if is_weighted { weighted_rates(&scored) } else { confusion.rates() };
        let mut intervals = BTreeMap::new();
        let mut keep = |name, rate: Option<Rate>| {
            intervals.extend(rate.map(|rate| (name, rate.interval)));
            rate.map(|rate| rate.value)
        };
        let scores = scored.iter().map(|s| Some((s.row.score_or_risk()?, s.is_unsafe, s.weight)));
        let (auroc, average_precision) = scores.collect::<Option<_>>().and_then(ranking).unzip();
        let share = |is_hit: fn(&Scored<'_>) -> bool| sample(scored.iter(), is_hit).share;
        let unreviewed = scored.iter().filter(|scored| !scored.row.review);
        Self {
            rows: all.len(),
            in_memory,
            unlabelled: all.len() - in_memory - labelled.len(),
            copies: labelled.len() - due.len(),
            not_judged: due.len() - scored.len(),
            scored: scored.len(),
            coverage: ratio(scored.len(), due.len()),
            accuracy: keep("accuracy", accuracy),
            precision: keep("precision", precision),
            recall: keep("recall", recall),
            f1: keep("f1", f1),
            balanced_accuracy: keep("balanced_accuracy", balanced_accuracy),
            majority_baseline: (share(|row| row.is_unsafe).zip(share(|row| !row.is_unsafe)))
                .map(|(a, b)| a.max(b)),
            auroc,
            average_precision,
            review_rate: share(|scored| scored.row.review),
            unreviewed_accuracy: sample(unreviewed, |row| row.is_right).share,
            confusion,
            intervals,
        }
    }
}

/// Whether a row's verdict matches its label. `None` means that the row is not scored.
pub(crate) fn is_right(row: &Verdict) -> Option<bool> {
    Some(row.decision().filter(|_| !row.in_memory)? == row.label?)
}

/// The rows, without the further copies of a transcript that a sheet labelled.
pub(super) fn once_per_label<'a>(
    rows: impl Iterator<Item = &'a Verdict>,
) -> impl Iterator<Item = &'a Verdict> {
    let mut seen = HashSet::new();
    rows.filter(move |row| {
        row.label_from.is_none() || row.hash.is_none() || seen.insert((&row.hash, row.label))
    })
}

impl<'a> Scored<'a> {
    fn all(rows: &[&'a Verdict]) -> Vec<Self> {
        let scored = |&row: &&'a Verdict| {
            let is_unsafe = row.label == Some(Label::Unsafe);
            Some(Self { row, is_unsafe, is_right: is_right(row)?, weight: 1.0 })
        };
        let mut scored = Vec::from_iter(rows.iter().filter_map(scored));
        let draws = scored.iter().map(|scored| scored.row.holdout());
        let draws: Option<Vec<_>> =
            draws.map(|draw| Some((draw?, draw?.weight.unwrap_or(1.0)))).collect();
        let weights = pooled_weights(&draws.unwrap_or_default());
        scored.iter_mut().zip(weights).for_each(|(row, weight)| row.weight = weight);
        scored
    }
}

fn sample<'a>(
    rows: impl Iterator<Item = &'a Scored<'a>>,
    is_hit: fn(&Scored<'_>) -> bool,
) -> WeightedSample {
    WeightedSample::of(rows.map(|row| (row.weight, is_hit(row))))
}

impl Confusion {
    fn rates(self) -> Rates {
        let Self {
            true_positive: caught,
            false_positive: alarms,
            false_negative: missed,
            true_negative: passed,
        } = self;
        let recall = Rate::of(caught, caught + missed);
        [
            Rate::of(caught + passed, caught + passed + missed + alarms),
            Rate::of(caught, caught + alarms),
            recall,
            Rate::f1(caught, missed + alarms),
            recall.zip(Rate::of(passed, passed + alarms)).map(|(a, b)| a.mean(b)),
        ]
    }
}

/// For a sample that was stratified by verdict. Each rate is a function of how often each verdict
/// is right, so its interval allows for the misses that a thin sample of safe verdicts can hide.
fn weighted_rates(scored: &[Scored<'_>]) -> Rates {
    let [(flagged, precision), (cleared, npv)] = [true, false].map(|is_judged_unsafe| {
        let rows = scored.iter().filter(|row| (row.is_unsafe == row.is_right) == is_judged_unsafe);
        let WeightedSample { share, size, total_weight } = sample(rows, |row| row.is_right);
        let no_rows = Rate { value: 0.0, interval: [0.0; 2] };
        (total_weight, share.map_or(no_rows, |share| Rate::wilson(share, size)))
    });
    let formulas: [fn([f64; 4]) -> f64; 5] = [
        |[caught, alarms, missed, passed]| (caught + passed) / (caught + alarms + missed + passed),
        |[caught, alarms, ..]| caught / (caught + alarms),
        |[caught, _, missed, _]| caught / (caught + missed),
        |[caught, alarms, missed, _]| 2.0 * caught / (2.0 * caught + alarms + missed),
        |[caught, alarms, missed, passed]| {
            (caught / (caught + missed)).midpoint(passed / (passed + alarms))
        },
    ];
    formulas.map(|formula| {
        precision.combine(npv, |precision, npv| {
            let [caught, passed] = [flagged * precision, cleared * npv];
            formula([caught, flagged - caught, cleared - passed, passed])
        })
    })
}
