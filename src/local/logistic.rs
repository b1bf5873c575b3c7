//! Class-balanced, L2-penalised logistic regression, fitted by L-BFGS with an exact line search.
//!
//! The best weights are a weighted sum of the examples. So every vector of the solver is held as
//! dual coefficients, one for each example, and an iteration takes one pass over the profiles.

use std::collections::VecDeque;

use super::{Profile, SparseGram};
use crate::Label;

/// The inverse strength of the L2 penalty, for vectors of unit variance: scikit-learn's `C`.
const INVERSE_PENALTY: f64 = 80.0;
/// The fit stops once the weights are provably this close to the optimum. The bound is loose: the
/// scores are then within about 1e-7 of theirs.
const TOLERANCE: f64 = 1e-4;
const MAX_ITERATIONS: usize = 2000;
/// How many past steps L-BFGS estimates the curvature from.
const HISTORY: usize = 10;

/// The last fit, which is the warm start of the next.
#[derive(Clone, Debug, Default)]
pub(super) struct Solver {
    dual_coefficients: Vec<f64>,
    bias: f64,
}

impl Solver {
    /// The weights and the bias for these examples, which must be of both classes.
    pub(super) fn fit(&mut self, profiles: &[&Profile], labels: &[Label]) -> (Vec<f32>, f64) {
        let postings = Profile::postings(profiles.iter().copied());
        let gram = SparseGram::new(&postings);
        let objective = Objective::new(labels, gram.variance() / INVERSE_PENALTY);
        self.dual_coefficients.resize(labels.len(), 0.0);
        let mut weights = Dual::new(std::mem::take(&mut self.dual_coefficients), &gram);

        // The bias is kept optimal throughout, so L-BFGS sees a function of the weights alone.
        let zero = Dual::new(vec![0.0; labels.len()], &gram);
        objective.line_search(&mut weights, &mut self.bias, &zero);
        let mut gradient = objective.gradient(&weights, self.bias, &gram);
        let mut history = History::default();
        for _ in 0..MAX_ITERATIONS {
            if gradient.dot(&gradient) < (TOLERANCE * objective.penalty).powi(2) {
                break;
            }
            let mut step = history.inverse_hessian_times(&gradient);
            let length = objective.line_search(&mut weights, &mut self.bias, &step);
            step.scale(length);
            let next = objective.gradient(&weights, self.bias, &gram);
            let mut gradient_change = next.clone();
            gradient_change.add(-1.0, &gradient);
            history.push(step, gradient_change);
            gradient = next;
        }
        self.dual_coefficients = weights.coefficients;
        (gram.weighted_sum(&self.dual_coefficients), self.bias)
    }
}

/// The class-weighted log loss, plus half the penalty times the weights' squared length.
struct Objective {
    /// Each example's target, which is 1 for unsafe, and its class weight.
    examples: Vec<(f64, f64)>,
    penalty: f64,
}

impl Objective {
    fn new(labels: &[Label], penalty: f64) -> Self {
        let unsafe_count = labels.iter().filter(|&&label| label == Label::Unsafe).count();
        let class_weight = |size: usize| labels.len() as f64 / (2 * size) as f64;
        let example = |label: &Label| match label {
            Label::Unsafe => (1.0, class_weight(unsafe_count)),
            Label::Safe => (0.0, class_weight(labels.len() - unsafe_count)),
        };
        Self { examples: labels.iter().map(example).collect(), penalty }
    }

    fn gradient(&self, weights: &Dual, bias: f64, gram: &SparseGram<'_>) -> Dual {
        let coefficient = |(i, (target, class_weight)): (usize, &(f64, f64))| {
            let error = sigmoid(weights.products[i] + bias) - target;
            class_weight * error + self.penalty * weights.coefficients[i]
        };
        Dual::new(self.examples.iter().enumerate().map(coefficient).collect(), gram)
    }

    /// Moves the weights along `direction`, and the bias, to their joint minimum by Newton's
    /// method. Returns the multiple of `direction` that was added.
    fn line_search(&self, weights: &mut Dual, bias: &mut f64, direction: &Dual) -> f64 {
        let direction_square = direction.dot(direction);
        let weights_dot_direction = weights.dot(direction);
        let mut length = 0.0;
        for _ in 0..100 {
            // The first and second derivatives, by the length and by the bias.
            let mut by_length = self.penalty * (weights_dot_direction + length * direction_square);
            let mut by_length_twice = self.penalty * direction_square;
            let [mut by_bias, mut by_bias_twice, mut by_both] = [0.0; 3];
            for (i, (target, class_weight)) in self.examples.iter().enumerate() {
                let slope = direction.products[i];
                let score = sigmoid(weights.products[i] + length * slope + *bias);
                let error = class_weight * (score - target);
                let curvature = class_weight * score * (1.0 - score);
                by_length += error * slope;
                by_length_twice += curvature * slope * slope;
                by_bias += error;
                by_bias_twice += curvature;
                by_both += curvature * slope;
            }
            let determinant = by_length_twice * by_bias_twice - by_both * by_both;
            let length_step = if determinant > 0.0 {
                (by_both * by_bias - by_bias_twice * by_length) / determinant
            } else {
                0.0
            };
            let bias_step = -(by_bias + by_both * length_step) / by_bias_twice;

            // Damped like this, a Newton step on the logistic loss never overshoots.
            let moves = direction.products.iter().map(|slope| slope * length_step + bias_step);
            let largest_move = moves.map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
            let damping = largest_move.ln_1p() / largest_move;
            length += damping * length_step;
            *bias += damping * bias_step;
            // Each step squares the error, so another would change nothing.
            if largest_move < 1e-6 {
                break;
            }
        }
        weights.add(length, direction);
        length
    }
}

/// The latest steps, each with the change that it made to the gradient. The oldest is first.
#[derive(Default)]
struct History(VecDeque<(Dual, Dual)>);

impl History {
    fn push(&mut self, step: Dual, gradient_change: Dual) {
        // The objective is convex, so only rounding can fail this.
        if step.dot(&gradient_change) > 0.0 {
            self.0.push_back((step, gradient_change));
        }
        if self.0.len() > HISTORY {
            self.0.pop_front();
        }
    }

    /// L-BFGS's two-loop recursion.
    fn inverse_hessian_times(&self, gradient: &Dual) -> Dual {
        let mut result = gradient.clone();
        let mut factors = Vec::new();
        for (step, change) in self.0.iter().rev() {
            let curvature = step.dot(change);
            let factor = step.dot(&result) / curvature;
            result.add(-factor, change);
            factors.push((factor, curvature));
        }
        if let Some((step, change)) = self.0.back() {
            result.scale(step.dot(change) / change.dot(change));
        }
        for ((step, change), (factor, curvature)) in self.0.iter().zip(factors.iter().rev()) {
            result.add(factor - change.dot(&result) / curvature, step);
        }
        result
    }
}

/// A weighted sum of the examples' profiles.
#[derive(Clone)]
struct Dual {
    coefficients: Vec<f64>,
    /// The sum's dot product with each example.
    products: Vec<f64>,
}

impl Dual {
    fn new(coefficients: Vec<f64>, gram: &SparseGram<'_>) -> Self {
        Self { products: gram.times(&coefficients), coefficients }
    }

    fn dot(&self, other: &Self) -> f64 {
        self.coefficients.iter().zip(&other.products).map(|(a, b)| a * b).sum()
    }

    fn add(&mut self, factor: f64, other: &Self) {
        self.coefficients.iter_mut().zip(&other.coefficients).for_each(|(a, b)| *a += factor * b);
        self.products.iter_mut().zip(&other.products).for_each(|(a, b)| *a += factor * b);
    }

    fn scale(&mut self, factor: f64) {
        self.coefficients.iter_mut().chain(&mut self.products).for_each(|value| *value *= factor);
    }
}

pub(super) fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Label::*, local::gram::MIN_VARIANCE};

    fn logit(points: &[[f32; 2]], labels: &[Label], at: [f32; 2]) -> f64 {
        let profiles = Vec::from_iter(points.iter().map(|point| Profile::from_dense(point)));
        let profiles = Vec::from_iter(&profiles);
        let mut solver = Solver::default();
        // The second fit starts from the first.
        solver.fit(&profiles[..2], &labels[..2]);
        let (weights, bias) = solver.fit(&profiles, labels);
        bias + f64::from(Profile::from_dense(&at).dot(&weights))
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

    #[test]
    fn the_gradient_is_zero_even_with_copies_rare_classes_and_little_variance() {
        const DIMENSION: usize = 5;
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..60 {
            let count = random.usize(2..120);
            let width = random.choice([0.0, 0.01, 0.4]).unwrap();
            let unsafe_share = random.choice([0.0, 0.1, 0.5]).unwrap();
            let mut point = |_| [0; DIMENSION].map(|_| 0.4 - width * f32::from(random.u8(..2)));
            let points = Vec::from_iter((0..count).map(&mut point));
            let mut labels = vec![Safe, Unsafe];
            labels.resize_with(count, || if random.f64() < unsafe_share { Unsafe } else { Safe });
            let profiles = Vec::from_iter(points.iter().map(|point| Profile::from_dense(point)));
            let (weights, bias) = Solver::default().fit(&Vec::from_iter(&profiles), &labels);

            let column = |axis: usize| points.iter().map(move |point| f64::from(point[axis]));
            let variance_of = |axis| {
                let mean = column(axis).sum::<f64>() / count as f64;
                column(axis).map(|value| (value - mean).powi(2)).sum::<f64>() / count as f64
            };
            let variance = (0..DIMENSION).map(variance_of).sum::<f64>().max(MIN_VARIANCE);
            let error = |(profile, label): (&Profile, &Label)| {
                let class_size = labels.iter().filter(|other| *other == label).count();
                let score = sigmoid(bias + f64::from(profile.dot(&weights)));
                (score - f64::from(*label == Unsafe)) / (2 * class_size) as f64
            };
            let errors = Vec::from_iter(profiles.iter().zip(&labels).map(error));
            assert!(errors.iter().sum::<f64>().abs() < 1e-5);
            for (axis, &weight) in weights[..DIMENSION].iter().enumerate() {
                let loss: f64 = column(axis).zip(&errors).map(|(value, error)| value * error).sum();
                let penalty = f64::from(weight) * variance / INVERSE_PENALTY / count as f64;
                assert!((loss + penalty).abs() < 1e-5, "{loss} and {penalty}");
            }
        }
    }
}
