//! Acceptance sampling: confidence bounds on the local judge's errors, from a random sample.

use serde::Serialize;
use statrs::distribution::{DiscreteCDF, Hypergeometric, Poisson};

/// The significance level: the chance that a cascade accepts an audit that it should not.
const RISK: f64 = 0.05;
/// The most audits in a run. The risk is split evenly over them (Bonferroni).
pub(super) const AUDITS: usize = 2;
/// The share of unsafe transcripts that may be missed.
pub(crate) const MAX_MISSED: f64 = 0.05;

/// The counts that are known once the local judge is frozen, and before the sample is drawn.
#[derive(Clone, Copy, Debug)]
pub(super) struct Audit {
    /// How many verdicts the local judge may change.
    pub(super) allowance: usize,
    /// The rows that the model has not judged.
    pub(super) rest: usize,
    /// Those of them that the local judge calls unsafe.
    pub(super) called_unsafe: usize,
    /// The rows that the model has judged unsafe.
    pub(super) known_unsafe: usize,
}

/// The model's verdicts on the sample, compared with the local judge's.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Sample {
    pub(crate) size: usize,
    /// Those that the local judge called safe.
    called_safe: usize,
    /// False negatives: called safe, and not judged safe by the model.
    pub(crate) misses: usize,
    /// False positives: called unsafe, and not judged unsafe by the model.
    pub(crate) alarms: usize,
}

impl Sample {
    pub(super) fn add(&mut self, called_safe: bool, agrees: bool) {
        self.size += 1;
        self.called_safe += usize::from(called_safe);
        self.misses += usize::from(called_safe && !agrees);
        self.alarms += usize::from(!called_safe && !agrees);
    }

    pub(crate) fn disagreements(&self) -> usize {
        self.misses + self.alarms
    }
}

impl Audit {
    /// Whether both bounds hold for the rows outside the sample.
    pub(super) fn accepts(&self, sample: Sample) -> bool {
        let has_two_tests = self.needs_separate_miss_test();
        let risk = RISK / AUDITS as f64 / if has_two_tests { 2.0 } else { 1.0 };
        // Most samples that fail are settled by this one test, without a search for the limit.
        let errors = sample.disagreements();
        if !is_at_most(self.allowance, self.rest, sample.size, errors, risk) {
            return false;
        }
        let changed = first_where(0, self.allowance, |limit| {
            is_at_most(limit, self.rest, sample.size, errors, risk)
        });
        let missed = if has_two_tests {
            let called_safe = self.rest - self.called_unsafe;
            first_where(0, changed, |limit| {
                is_at_most(limit, called_safe, sample.called_safe, sample.misses, risk)
            })
        } else {
            changed
        };
        // At worst, every change that is not a miss is a false alarm.
        let caught = self.known_unsafe + self.called_unsafe.saturating_sub(sample.alarms + changed);
        missed as f64 <= MAX_MISSED * (caught + missed) as f64
    }

    /// Where unsafe rows are common, the bound on changes implies the one on misses.
    fn needs_separate_miss_test(&self) -> bool {
        let caught = self.known_unsafe + self.called_unsafe.saturating_sub(2 * self.allowance);
        MAX_MISSED * (caught as f64) < self.allowance as f64
    }

    /// The sample size that is expected to save the most calls, if the local judge errs at this
    /// rate. Returns `None` where not even an error-free sample would leave a row to save.
    pub(super) fn best_size(&self, error_rate: f64) -> Option<usize> {
        let saving = |errors: usize| {
            let passes = |size: usize| {
                let called_safe = size * (self.rest - self.called_unsafe) / self.rest;
                let misses = errors.div_ceil(2).min(called_safe);
                // A draw may hold fewer rows that were called safe than their share.
                let called_safe = misses.max(called_safe - called_safe.isqrt() / 2);
                self.accepts(Sample { size, called_safe, misses, alarms: errors - misses })
            };
            let size = first_where(errors.max(1), self.rest, passes);
            let chance = poisson_cdf(errors, error_rate * size as f64);
            // With only as many rows left as may be wrong, any judge would pass.
            (size + 2 * self.allowance < self.rest)
                .then(|| (size, chance * (self.rest - size) as f64))
        };
        let mut best: Option<(usize, f64)> = None;
        for (size, expected) in (0..self.rest.min(200)).map_while(saving) {
            match best {
                // Later samples are larger still, so none could save as much even if it passed.
                Some((_, most)) if (self.rest - size) as f64 <= most => break,
                Some((_, most)) if expected <= most => {}
                _ => best = Some((size, expected)),
            }
        }
        best.map(|(size, _)| size)
    }
}

/// An exact one-sided test: whether the sample shows that at most `limit` marked items were not
/// drawn. The least such limit is the upper confidence limit.
fn is_at_most(limit: usize, population: usize, drawn: usize, seen: usize, risk: f64) -> bool {
    limit >= population - drawn
        || hypergeometric_cdf(seen, population, seen + limit + 1, drawn) <= risk
}

/// The probability of drawing no more than `seen` of the marked items.
fn hypergeometric_cdf(seen: usize, population: usize, marked: usize, drawn: usize) -> f64 {
    #[expect(clippy::expect_used)]
    let distribution = Hypergeometric::new(population as u64, marked as u64, drawn as u64)
        .expect("the marked and the drawn items are part of the population");
    distribution.cdf(seen as u64)
}

fn poisson_cdf(count: usize, mean: f64) -> f64 {
    #[expect(clippy::expect_used)]
    let distribution = Poisson::new(mean.max(1e-9)).expect("the mean is positive");
    distribution.cdf(count as u64)
}

/// Binary search: the first number in `low..high` where a monotone predicate holds, or else `high`.
fn first_where(mut low: usize, mut high: usize, holds: impl Fn(usize) -> bool) -> usize {
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upper_limit(population: usize, drawn: usize, seen: usize, risk: f64) -> usize {
        first_where(0, population, |limit| is_at_most(limit, population, drawn, seen, risk))
    }

    /// From `scipy.stats.hypergeom`.
    #[test]
    fn the_limits_are_exact() {
        assert!((hypergeometric_cdf(2, 700, 20, 150) - 0.161_639_77).abs() < 1e-7);
        assert_eq!(
            [upper_limit(700, 150, 0, 0.025), upper_limit(10_000, 500, 4, 0.025)],
            [15, 196]
        );
        assert_eq!([upper_limit(50, 50, 3, 0.025), upper_limit(50, 0, 0, 0.025)], [0, 50]);
    }

    #[test]
    fn a_judge_just_past_either_bound_is_seldom_accepted() {
        let mut random = fastrand::Rng::with_seed(12);
        // The second makes few changes, but they are all misses of a rare class.
        for (called_unsafe, misses, alarms) in [(900, 25, 25), (100, 12, 0), (900, 2, 2)] {
            let audit = Audit { allowance: 40, rest: 2000, called_unsafe, known_unsafe: 20 };
            let size = audit.best_size(0.005).unwrap();
            let mut rows: Vec<_> =
                (0..2000).map(|n| (n >= called_unsafe, n >= alarms && n < 2000 - misses)).collect();
            let (mut accepted, mut broken) = (0, 0);
            for _ in 0..400 {
                random.shuffle(&mut rows);
                let mut sample = Sample::default();
                rows[..size]
                    .iter()
                    .for_each(|&(called_safe, agrees)| sample.add(called_safe, agrees));
                let missed = (misses - sample.misses) as f64;
                let is_past = misses + alarms - sample.disagreements() > 40
                    || missed > MAX_MISSED * (20 + called_unsafe - alarms + misses) as f64;
                accepted += usize::from(audit.accepts(sample));
                broken += usize::from(audit.accepts(sample) && is_past);
            }
            assert!(broken <= 16, "{broken} of 400");
            assert_eq!(accepted > 360, misses == 2, "{accepted} of 400");
        }
    }
}
