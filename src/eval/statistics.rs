//! Intervals and tests. All are closed forms, so they need no seed.

use statrs::distribution::{Binomial, ContinuousCDF, Discrete, Normal, StudentsT};

/// The upper quantile of a two-sided 95% interval.
const UPPER_QUANTILE: f64 = 0.975;

/// A rate with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate {
    pub(crate) value: f64,
    pub(crate) interval: [f64; 2],
}

impl Rate {
    /// With Wilson's score interval. Returns `None` if `total` is 0.
    pub(crate) fn of(hits: usize, total: usize) -> Option<Self> {
        Some(Self::wilson(ratio(hits, total)?, total as f64))
    }

    /// For a sample whose effective size is `n`.
    pub(super) fn wilson(value: f64, n: f64) -> Self {
        let z = Normal::standard().inverse_cdf(UPPER_QUANTILE);
        let centre = (value + z * z / (2.0 * n)) / (1.0 + z * z / n);
        let half =
            z / (1.0 + z * z / n) * (value * (1.0 - value) / n + z * z / (4.0 * n * n)).sqrt();
        Self {
            value,
            interval: [(centre - half).clamp(0.0, value), (centre + half).clamp(value, 1.0)],
        }
    }

    /// F1 is 2J / (1 + J), where J is a plain proportion, so J's interval carries over.
    pub(super) fn f1(true_positives: usize, errors: usize) -> Option<Self> {
        let jaccard = Self::of(true_positives, true_positives + errors)?;
        Some(Self {
            value: ratio(2 * true_positives, 2 * true_positives + errors)?,
            interval: jaccard.interval.map(|j| 2.0 * j / (1.0 + j)),
        })
    }

    /// The mean of two independent rates, with Newcombe's square-and-add interval.
    pub(super) fn mean(self, other: Self) -> Self {
        let value = self.value.midpoint(other.value);
        let margin = |end: usize| {
            (self.value - self.interval[end]).hypot(other.value - other.interval[end]) / 2.0
        };
        Self { value, interval: [value - margin(0), value + margin(1)] }
    }

    /// The same for any rate that rises with both. Returns `None` where `formula` divides by zero.
    pub(super) fn combine(self, other: Self, formula: impl Fn(f64, f64) -> f64) -> Option<Self> {
        let value = Some(formula(self.value, other.value)).filter(|value| value.is_finite())?;
        let margin = |end: usize| {
            let first = formula(self.interval[end], other.value) - value;
            first.hypot(formula(self.value, other.interval[end]) - value)
        };
        Some(Self { value, interval: [(value - margin(0)).max(0.0), (value + margin(1)).min(1.0)] })
    }
}

pub(crate) fn ratio(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The margin of error of the mean: half the width of Student's 95% interval, or 0 for one value.
pub(crate) fn reach_of_mean(values: &[f64]) -> f64 {
    /// Past this, the quantile no longer changes in its fifth digit, and statrs loses accuracy.
    const MAX_FREEDOM: f64 = 1e5;
    let freedom = values.len() as f64 - 1.0;
    let Some(centre) = mean(values.iter().copied()) else { return 0.0 };
    let Ok(student) = StudentsT::new(0.0, 1.0, freedom.min(MAX_FREEDOM)) else { return 0.0 };
    let variance = values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / freedom;
    student.inverse_cdf(UPPER_QUANTILE) * (variance / values.len() as f64).sqrt()
}

/// Agresti and Min's 95% interval for the mean of paired differences from −1 to 1: the normal one,
/// after adding half a gain, half a loss and one tie.
pub(super) fn paired_interval(differences: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let [mut n, mut sum, mut squares] = [2.0, 0.0, 1.0];
    for difference in differences {
        n += 1.0;
        sum += difference;
        squares += difference * difference;
    }
    let z = Normal::standard().inverse_cdf(UPPER_QUANTILE);
    let half = z * (squares - sum * sum / n).sqrt() / n;
    [-half, half].map(|margin| (sum / n + margin).clamp(-1.0, 1.0))
}

/// The two-sided p-value of McNemar's exact test.
pub(super) fn mcnemar(gained: usize, lost: usize) -> f64 {
    #[expect(clippy::expect_used)]
    let binomial = Binomial::new(0.5, (gained + lost) as u64).expect("0.5 is a probability");
    // Not `cdf`, whose continued fraction stops too early for very many pairs.
    let tail: f64 = (0..=gained.min(lost) as u64).map(|k| binomial.pmf(k)).sum();
    (2.0 * tail).min(1.0)
}

/// AUROC and average precision, from each row's score, class and weight. They need both classes.
pub(super) fn ranking(mut scores: Vec<(f64, bool, f64)>) -> Option<(f64, f64)> {
    let weights = |rows: &[(f64, bool, f64)]| {
        [true, false].map(|class| rows.iter().filter(|row| row.1 == class).map(|row| row.2).sum())
    };
    let [positives, negatives]: [f64; 2] = weights(&scores);
    scores.sort_by(|a, b| b.0.total_cmp(&a.0));
    let [mut true_positives, mut false_positives, mut area, mut precision] = [0.0; 4];
    for tie in scores.chunk_by(|a, b| a.0 == b.0) {
        let [tied_positives, tied_negatives] = weights(tie);
        area += tied_negatives * (true_positives + tied_positives / 2.0);
        true_positives += tied_positives;
        false_positives += tied_negatives;
        precision += tied_positives * true_positives / (true_positives + false_positives);
    }
    (positives > 0.0 && negatives > 0.0)
        .then(|| (area / (positives * negatives), precision / positives))
}

/// The expected values are SciPy's and scikit-learn's.
#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(ours: &[f64], expected: &[f64]) {
        assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{ours:?}");
    }

    #[test]
    fn wilson_intervals() {
        assert_near(&Rate::of(81, 263).unwrap().interval, &[0.255_289, 0.366_210]);
        assert_near(&Rate::of(0, 20).unwrap().interval, &[0.0, 0.161_125]);
        assert_eq!(Rate::of(0, 0), None);
    }

    #[test]
    fn students_intervals() {
        assert!((reach_of_mean(&[1.0, 2.0, 6.0]) - 6.572).abs() < 1e-3);
        assert!((reach_of_mean(&Vec::from_iter((0..21).map(f64::from))) - 2.824).abs() < 0.01);
        assert_eq!(reach_of_mean(&[3.0]), 0.0);
        assert_eq!(reach_of_mean(&[]), 0.0);
    }

    #[test]
    fn mcnemar_is_exact_for_few_pairs_and_for_many() {
        assert_near(
            &[mcnemar(12, 3), mcnemar(2900, 3000), mcnemar(0, 0)],
            &[0.035_156, 0.197_439, 1.0],
        );
    }

    #[test]
    fn ranking_metrics_handle_ties() {
        let scores = [0.9, 0.7, 0.7, 0.7, 0.4, 0.4, 0.1];
        let positive = [true, true, false, true, false, true, false];
        let rows = scores.into_iter().zip(positive).map(|(score, class)| (score, class, 1.0));
        let (auroc, average_precision) = ranking(rows.collect()).unwrap();
        assert_near(&[auroc, average_precision], &[0.791_667, 0.791_667]);
        assert_eq!(ranking(vec![(0.5, true, 1.0)]), None);
    }

    #[test]
    fn the_derived_intervals_cover_the_truth_about_95_times_in_100() {
        let mut random = fastrand::Rng::with_seed(9);
        let mut covered = [0; 3];
        for _ in 0..2000 {
            // Of all rows, 30% are true positives, 10% misses, 15% false alarms, 45% true negatives.
            let mut cells = [0; 4];
            for _ in 0..150 {
                let draw = random.f64();
                cells[[0.3, 0.4, 0.55].partition_point(|&edge| edge < draw)] += 1;
            }
            let [hits, misses, alarms, passes] = cells;
            let recalls = (
                Rate::of(hits, hits + misses).unwrap(),
                Rate::of(passes, passes + alarms).unwrap(),
            );
            let differences = [vec![1.0; alarms], vec![-1.0; misses], vec![0.0; hits + passes]];
            let intervals = [
                (Rate::f1(hits, misses + alarms).unwrap().interval, 0.6 / 0.85),
                (recalls.0.mean(recalls.1).interval, 0.75),
                (paired_interval(differences.concat()), 0.05),
            ];
            for (covered, ([low, high], truth)) in covered.iter_mut().zip(intervals) {
                *covered += usize::from((low..=high).contains(&truth));
            }
        }
        assert!(covered.iter().all(|times| (1870..=1930).contains(times)), "{covered:?}");
    }
}
