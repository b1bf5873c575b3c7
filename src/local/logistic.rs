//! Class-balanced logistic regression, fitted through similarities alone.
//!
//! The best weights are a sum of the examples, so the cost does not grow with the dimension.

use faer::{Col, Mat, linalg::solvers::Solve};

use super::Gram;
use crate::Label;

/// The inverse strength of the L2 penalty, for vectors of unit variance.
const LOOSENESS: f64 = 80.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Fit {
    /// How much being similar to each example speaks for unsafe.
    pub(super) pulls: Vec<f64>,
    pub(super) bias: f64,
}

impl Fit {
    /// Moves to the optimum for these examples, which must be of both classes.
    pub(super) fn refine(&mut self, gram: &Gram, labels: &[Label]) {
        let count = labels.len();
        let kernel = Mat::from_fn(count, count, |a, b| gram.at(a, b));
        let penalty = gram.spread() / LOOSENESS;
        let targets: Vec<_> =
            labels.iter().map(|&label| f64::from(label == Label::Unsafe)).collect();
        let share = targets.iter().sum::<f64>() / count as f64;
        let balance = |i: usize| 0.5 / if labels[i] == Label::Unsafe { share } else { 1.0 - share };
        let logits = |fit: &Self| -> Vec<f64> {
            let pulled = &kernel * Col::from_fn(count, |i| fit.pulls[i]);
            pulled.iter().map(|pull| pull + fit.bias).collect()
        };
        let loss = |fit: &Self| -> f64 {
            let term = |(i, logit): (usize, f64)| {
                let softplus = logit.max(0.0) + (-logit.abs()).exp().ln_1p();
                balance(i) * (softplus - targets[i] * logit)
                    + penalty / 2.0 * fit.pulls[i] * (logit - fit.bias)
            };
            logits(fit).into_iter().enumerate().map(term).sum()
        };

        // Newton's method. At the optimum each pull offsets its example's error, and they sum to 0.
        self.pulls.resize(count, 0.0);
        for _ in 0..100 {
            let scores: Vec<_> = logits(self).into_iter().map(sigmoid).collect();
            let residual = Col::from_fn(count + 1, |i| match scores.get(i) {
                Some(score) => penalty * self.pulls[i] + balance(i) * (score - targets[i]),
                None => self.pulls.iter().sum(),
            });
            let slopes: Vec<_> =
                scores.iter().zip(0..).map(|(p, i)| balance(i) * p * (1.0 - p)).collect();
            let jacobian = Mat::from_fn(count + 1, count + 1, |i, j| match slopes.get(i) {
                Some(&slope) if j == count => slope,
                Some(slope) => slope * kernel[(i, j)] + penalty * f64::from(i == j),
                None => f64::from(j < count),
            });
            let step = jacobian.partial_piv_lu().solve(&residual);
            let stepped = |halvings: i32| {
                let moved = |value: f64, i: usize| value - 0.5_f64.powi(halvings) * step[i];
                let pulls = self.pulls.iter().zip(0..).map(|(&pull, i)| moved(pull, i));
                Self { pulls: pulls.collect(), bias: moved(self.bias, count) }
            };
            let before = loss(self);
            let mut trials = (0..20).map(stepped).map(|fit| (before - loss(&fit), fit));
            let Some((gain, better)) = trials.find(|(gain, _)| *gain > 0.0) else { break };
            *self = better;
            // Near the optimum each step squares the error, so another would change nothing.
            if gain < 1e-5 {
                break;
            }
        }
    }
}

pub(super) fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Label::*, cluster::dot};

    fn logit(points: &[[f32; 2]], labels: &[Label], at: [f32; 2]) -> f64 {
        let mut fit = Fit::default();
        // The second fit starts from the first.
        for count in [2, labels.len()] {
            let row = |a: usize| points[..=a].iter().map(|b| dot(&points[a], b)).collect();
            fit.refine(&Gram((0..count).map(row).collect()), &labels[..count]);
        }
        let pulls =
            points.iter().zip(fit.pulls).map(|(point, pull)| pull * f64::from(dot(point, &at)));
        fit.bias + pulls.sum::<f64>()
    }

    /// From `LogisticRegression(C=80 / X.var(0).sum(), class_weight="balanced")` in scikit-learn.
    #[test]
    fn the_fit_matches_scikit_learn() {
        let points = [[1.0, 0.0], [0.8, 0.6], [0.0, 1.0], [-0.6, 0.8], [0.6, 0.8], [-1.0, 0.0]];
        for (at, expected) in [([1.0, 0.0], 2.3333), ([0.0, 1.0], -1.7871), ([0.0, 0.0], -1.1982)] {
            let logit = logit(&points, &[Unsafe, Safe, Safe, Safe, Unsafe, Safe], at);
            assert!((logit - expected).abs() < 1e-3, "{logit} and {expected}");
        }
    }

    #[test]
    fn examples_that_cannot_be_told_apart_give_even_odds() {
        assert!(logit(&[[1.0, 0.0]; 3], &[Unsafe, Safe, Safe], [1.0, 0.0]).abs() < 1e-6);
    }
}
