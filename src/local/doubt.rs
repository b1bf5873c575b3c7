//! Finding labels that the other examples contradict.

use faer::{Col, Mat, linalg::solvers::DenseSolveCore};
use rayon::prelude::*;

use super::{Gram, Profile, SparseGram};
use crate::{
    Label,
    cluster::{Points, groups},
};

/// The ridge penalty. Labels are taken to be as noisy as they are informative, so that a few wrong
/// ones do not raise the doubts of their neighbours.
const NOISE: f64 = 1.0;
/// The largest kernel matrix that is inverted, since that takes cubic time.
const MAX_BLOCK: usize = 1000;
/// How many examples a cluster has on average, where there are too many for one block.
const CLUSTER_SIZE: usize = 150;
/// Conjugate gradients stop at this root mean square residual.
const TOLERANCE: f64 = 1e-6;
const MAX_ITERATIONS: usize = 1000;

/// From 0, where the others predict the label, to 1, where they predict its opposite.
///
/// It is the leave-one-out error of kernel ridge regression: an example's dual coefficient, divided
/// by its diagonal entry in the inverse of the kernel matrix. Past [`MAX_BLOCK`] examples, that
/// entry is computed within a cluster of similar examples, which can only overstate a doubt.
pub(crate) fn doubts(profiles: &[&Profile], labels: &[Label]) -> Vec<f64> {
    let signs = Col::from_fn(labels.len(), |i| if labels[i] == Label::Unsafe { 1.0 } else { -1.0 });
    let (coefficients, diagonal) = if profiles.len() <= MAX_BLOCK {
        solve_directly(profiles, &signs)
    } else {
        solve_in_blocks(profiles, &signs)
    };
    let doubt = |i: usize| (signs[i] * coefficients[i] / diagonal[i] / 2.0).clamp(0.0, 1.0);
    (0..labels.len()).map(doubt).collect()
}

/// For each example, the most similar one that has the other label.
pub(crate) fn nearest_opposites(profiles: &[&Profile], labels: &[Label]) -> Vec<Option<usize>> {
    let [safe_class, unsafe_class] = [Label::Safe, Label::Unsafe].map(|label| {
        let members = Vec::from_iter((0..labels.len()).filter(|&i| labels[i] == label));
        (Profile::postings(members.iter().map(|&i| profiles[i])), members)
    });
    let nearest = |(profile, &label): (&&Profile, &Label)| {
        let (postings, members) = if label == Label::Safe { &unsafe_class } else { &safe_class };
        let similarities = members.iter().zip(postings.products(&profile.buckets));
        similarities.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(&member, _)| member)
    };
    profiles.par_iter().zip(labels).map(nearest).collect()
}

/// The dual coefficients, and the diagonal of the kernel matrix's inverse.
fn solve_directly(profiles: &[&Profile], signs: &Col<f64>) -> (Col<f64>, Col<f64>) {
    let gram = Gram::of(profiles);
    let inverse = inverse_kernel(&gram, gram.variance());
    (&inverse * signs, inverse.diagonal().column_vector().to_owned())
}

/// The same coefficients, and a lower bound on each entry of that diagonal.
fn solve_in_blocks(profiles: &[&Profile], signs: &Col<f64>) -> (Col<f64>, Col<f64>) {
    let postings = Profile::postings(profiles.iter().copied());
    let gram = SparseGram::new(&postings);
    let variance = gram.variance();
    let kernel_times = |vector: &Col<f64>| {
        let products = gram.times(&Vec::from_iter(vector.iter().copied()));
        let sum = vector.sum();
        Col::from_fn(products.len(), |i| products[i] / variance + sum + NOISE * vector[i])
    };
    let mut diagonal = Col::zeros(profiles.len());
    for block in blocks(profiles) {
        let members = Vec::from_iter(block.iter().map(|&i| profiles[i]));
        let inverse = inverse_kernel(&Gram::of(&members), variance);
        for (position, &i) in block.iter().enumerate() {
            diagonal[i] = inverse[(position, position)];
        }
    }
    (conjugate_gradients(kernel_times, signs), diagonal)
}

/// The kernel is the scaled similarity, plus 1 for an intercept, plus noise on the diagonal.
fn inverse_kernel(gram: &Gram, variance: f64) -> Mat<f64> {
    let kernel = |a, b| gram.at(a, b) / variance + 1.0 + NOISE * f64::from(a == b);
    Mat::from_fn(gram.len(), gram.len(), kernel).partial_piv_lu().inverse()
}

/// Splits the examples into blocks of similar ones, with at most [`MAX_BLOCK`] in each.
fn blocks(profiles: &[&Profile]) -> Vec<Vec<usize>> {
    let points: Points = profiles.iter().map(|profile| profile.to_dense()).collect();
    let mut blocks = Vec::new();
    for (_, members) in groups(&points, profiles.len().div_ceil(CLUSTER_SIZE)) {
        let size = members.len().div_ceil(members.len().div_ceil(MAX_BLOCK));
        blocks.extend(members.chunks(size).map(Vec::from));
    }
    blocks
}

/// Solves a positive definite system, given a function that multiplies by its matrix.
fn conjugate_gradients(times: impl Fn(&Col<f64>) -> Col<f64>, targets: &Col<f64>) -> Col<f64> {
    let mut solution = Col::zeros(targets.nrows());
    let mut residual = targets.clone();
    let mut direction = targets.clone();
    for _ in 0..MAX_ITERATIONS {
        let square = residual.squared_norm_l2();
        if square <= TOLERANCE.powi(2) * targets.nrows() as f64 {
            break;
        }
        let product = times(&direction);
        let step = square / (direction.transpose() * &product);
        solution += step * &direction;
        residual -= step * product;
        direction = &residual + residual.squared_norm_l2() / square * direction;
    }
    solution
}

#[cfg(test)]
mod tests {
    use faer::linalg::solvers::Solve;

    use super::*;

    #[test]
    fn a_doubt_is_half_the_error_of_a_fit_that_left_the_example_out() {
        let mut random = fastrand::Rng::with_seed(15);
        let profile = |_| Profile::from_dense(&[0; 8].map(|_| random.f32() / 3.0));
        let profiles = Vec::from_iter((0..20).map(profile));
        let profiles = Vec::from_iter(&profiles);
        let labels = [Label::Safe, Label::Unsafe].repeat(10);
        let sign = |i: usize| [-1.0, 1.0][i % 2];
        let gram = Gram::of(&profiles);
        let kernel = |a, b| gram.at(a, b) / gram.variance() + 1.0 + NOISE * f64::from(a == b);

        for (left_out, doubt) in doubts(&profiles, &labels).into_iter().enumerate() {
            let other = |i: usize| i + usize::from(i >= left_out);
            let others = Mat::from_fn(19, 19, |a, b| kernel(other(a), other(b)));
            let coefficients = others.partial_piv_lu().solve(Col::from_fn(19, |i| sign(other(i))));
            let predicted: f64 =
                (0..19).map(|i| coefficients[i] * kernel(left_out, other(i))).sum();
            let expected = ((1.0 - sign(left_out) * predicted) / 2.0).clamp(0.0, 1.0);
            assert!((doubt - expected).abs() < 1e-5, "{doubt} and {expected}");
        }
    }

    #[test]
    fn blocks_give_the_same_coefficients_and_a_diagonal_that_is_a_little_lower() {
        let mut random = fastrand::Rng::with_seed(16);
        let profile = |_| Profile::from_dense(&[0; 8].map(|_| random.f32() / 3.0));
        let profiles = Vec::from_iter((0..CLUSTER_SIZE + 50).map(profile));
        let profiles = Vec::from_iter(&profiles);
        let signs = Col::from_fn(profiles.len(), |_| if random.bool() { 1.0 } else { -1.0 });
        assert!(blocks(&profiles).len() > 1);

        let (exact_coefficients, exact_diagonal) = solve_directly(&profiles, &signs);
        let (coefficients, diagonal) = solve_in_blocks(&profiles, &signs);
        assert!((coefficients - exact_coefficients).norm_max() < 1e-4);
        for (bound, exact) in diagonal.iter().zip(exact_diagonal.iter()) {
            assert!((0.6 * exact..exact + 1e-5).contains(bound), "{bound} and {exact}");
        }
    }
}
