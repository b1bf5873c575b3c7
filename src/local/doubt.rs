//! How much the other examples speak against each one's label.

use faer::{Mat, linalg::solvers::DenseSolveCore};

use super::Gram;
use crate::{Label, local::Profile};

/// Labels are taken to be as noisy as they are informative, so that a few wrong ones do not
/// discredit their neighbours.
const NOISE: f64 = 1.0;

/// From 0, where the others predict the label, to 1, where they predict its opposite.
///
/// It is the leave-one-out error of kernel ridge regression, which has a closed form.
pub(crate) fn doubts(profiles: &[&Profile], labels: &[Label]) -> Vec<f64> {
    let (gram, count) = (Gram::of(profiles), labels.len());
    let spread = gram.spread();
    let covariance = |a, b| gram.at(a, b) / spread + 1.0 + NOISE * f64::from(a == b);
    let inverse = Mat::from_fn(count, count, covariance).partial_piv_lu().inverse();
    let sign = |i: usize| if labels[i] == Label::Unsafe { 1.0 } else { -1.0 };
    let doubt = |a: usize| {
        let error = (0..count).map(|b| inverse[(a, b)] * sign(b)).sum::<f64>() / inverse[(a, a)];
        (sign(a) * error / 2.0).clamp(0.0, 1.0)
    };
    (0..count).map(doubt).collect()
}
