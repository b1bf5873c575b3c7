//! Inter-rater reliability by Krippendorff's alpha, and a rater's accuracy against known labels.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::statistics::{Rate, ratio};
use crate::{Label, Memory, text::count, transcript::LabelHistory};

/// The level of measurement, which defines the distance between two values.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    /// They are the same or not.
    Nominal,
    /// They are as far apart as there are ratings between them.
    Ordinal,
    /// They are as far apart as their numbers.
    Interval,
}

/// Krippendorff's alpha, from the values that each unit was given. A missing rating is just absent.
///
/// Returns `None` where no unit was rated twice, or where those ratings are all the same.
pub(crate) fn alpha(units: &[Vec<u8>], level: Level) -> Option<f64> {
    let pairable = || units.iter().filter(|values| values.len() > 1);
    let totals = value_counts(pairable().flatten());
    let distance = |low: u8, high: u8| match level {
        Level::Nominal => 1.0,
        Level::Interval => f64::from(high - low).powi(2),
        Level::Ordinal => {
            let spanned: f64 = totals.range(low..=high).map(|(_, times)| times).sum();
            (spanned - totals[&low].midpoint(totals[&high])).powi(2)
        }
    };
    // The mean distance from a value to the others, summed over the values and halved.
    let disagreement = |counts: &BTreeMap<u8, f64>| {
        let pairs =
            counts.iter().flat_map(|high| counts.range(..high.0).map(move |low| (low, high)));
        let sum: f64 = pairs.map(|((&low, m), (&high, n))| m * n * distance(low, high)).sum();
        sum / (counts.values().sum::<f64>() - 1.0)
    };
    let observed: f64 = pairable().map(|values| disagreement(&value_counts(values))).sum();
    (totals.len() > 1).then(|| 1.0 - observed / disagreement(&totals))
}

fn value_counts<'a>(values: impl IntoIterator<Item = &'a u8>) -> BTreeMap<u8, f64> {
    let mut counts = BTreeMap::new();
    values.into_iter().for_each(|&value| *counts.entry(value).or_default() += 1.0);
    counts
}

/// How far two memories agree on the transcripts that both label. It displays as a sentence.
pub(crate) struct LabellerAgreement {
    pairs: Vec<[Label; 2]>,
    /// The labels that one named labeller gave in both, which are no second opinion.
    copies: usize,
}

impl LabellerAgreement {
    pub(crate) fn between(first: &Memory, second: &Memory) -> Self {
        let shared = first.shared_labels(second);
        // A conflict that was settled for the merge was still a disagreement.
        let opinions = shared.iter().map(|pair| match pair.conflicts() {
            true => pair.labels(),
            false => pair.histories.each_ref().map(LabelHistory::before_corrections),
        });
        let (copies, pairs): (Vec<_>, Vec<_>) =
            opinions.partition(|[a, b]| a.label == b.label && a.shares_a_labeller_with(b));
        let pairs = pairs.into_iter().map(|pair| pair.map(|given| given.label)).collect();
        Self { pairs, copies: copies.len() }
    }
}

impl fmt::Display for LabellerAgreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agreed = self.pairs.iter().filter(|[first, second]| first == second).count();
        match Rate::of(agreed, self.pairs.len()) {
            None => {
                write!(f, "no transcript was labelled twice, so there is no agreement to give")?
            }
            Some(Rate { value, interval: [low, high] }) => write!(
                f,
                "agreement: {agreed} of {} that both label, or {:.0}% (95% interval {:.0} to {:.0})",
                count(self.pairs.len(), "transcript"),
                100.0 * value,
                100.0 * low,
                100.0 * high
            )?,
        }
        let values = |pair: &[Label; 2]| pair.map(|label| u8::from(label == Label::Unsafe)).into();
        if let Some(alpha) = alpha(&Vec::from_iter(self.pairs.iter().map(values)), Level::Nominal) {
            write!(f, "; Krippendorff's alpha {alpha:.2}")?;
        }
        if self.copies > 0 {
            write!(
                f,
                "\nthat leaves out {} which the same labeller gave in both",
                count(self.copies, "label")
            )?;
        }
        Ok(())
    }
}

/// One rater against the known labels. A rate is `None` where it would divide by zero.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Accuracy {
    /// Items with both a known label and an answer.
    pub(crate) scored: usize,
    /// `scored`, as a share of the items with a known label.
    pub(crate) coverage: Option<f64>,
    pub(crate) accuracy: Option<f64>,
    /// The accuracy's 95% interval.
    pub(crate) interval: Option<[f64; 2]>,
    /// Of the unsafe items.
    pub(crate) recall: Option<f64>,
}

impl Accuracy {
    /// From each known label, and the answer if one was given.
    pub(crate) fn of(items: &[(Label, Option<Label>)]) -> Self {
        let rate = |is_counted: fn(Label) -> bool| {
            let scored =
                items.iter().filter(|(known, given)| is_counted(*known) && given.is_some());
            let right = scored.clone().filter(|(known, given)| Some(*known) == *given);
            Rate::of(right.count(), scored.count())
        };
        let scored = items.iter().filter(|(_, given)| given.is_some()).count();
        let accuracy = rate(|_| true);
        Self {
            scored,
            coverage: ratio(scored, items.len()),
            accuracy: accuracy.map(|rate| rate.value),
            interval: accuracy.map(|rate| rate.interval),
            recall: rate(|known| known == Label::Unsafe).map(|rate| rate.value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Level::*, *};

    /// One line for each rater, with a dot for a missing rating.
    fn units(raters: &[&str]) -> Vec<Vec<u8>> {
        let values = |unit: usize| {
            raters.iter().filter_map(|rater| rater[unit..=unit].parse().ok()).collect()
        };
        (0..raters[0].len()).map(values).collect()
    }

    /// The data are from Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011). The
    /// six places are those of the Python package `krippendorff`.
    #[test]
    fn the_published_example_with_missing_ratings_is_reproduced() {
        let units = units(&["123321412...", "1233224125.3", ".3332342251.", "12332441251."]);
        for (level, expected) in [(Nominal, 0.743_421), (Ordinal, 0.815_388), (Interval, 0.849_107)]
        {
            let ours = alpha(&units, level).unwrap();
            assert!((ours - expected).abs() < 1e-6, "{level:?}: {ours}");
        }
    }

    #[test]
    fn alpha_is_one_in_agreement_negative_in_disagreement_and_absent_without_variation() {
        assert_eq!(alpha(&units(&["125", "125"]), Ordinal), Some(1.0));
        assert_eq!(alpha(&units(&["01", "10"]), Nominal), Some(-0.5));
        assert_eq!(alpha(&units(&["331", "33."]), Interval), None);
        assert_eq!(alpha(&units(&["1.", ".2"]), Nominal), None);
    }

    #[test]
    fn raters_who_guess_score_about_zero() {
        let mut random = fastrand::Rng::with_seed(3);
        let units: Vec<Vec<_>> =
            (0..3000).map(|_| (0..random.u8(..5)).map(|_| random.u8(1..=5)).collect()).collect();
        for level in [Nominal, Ordinal, Interval] {
            assert!(alpha(&units, level).unwrap().abs() < 0.04, "{level:?}");
        }
    }
}
