//! The Gram matrix of some profiles: the dot product of each pair.

use rayon::prelude::*;

use super::Profile;
use crate::embed::Postings;

/// A floor on the profiles' total variance, which is used as a divisor.
pub(super) const MIN_VARIANCE: f64 = 1e-3;

/// The matrix, stored as its lower triangle. Time and memory are quadratic in the profiles.
pub(super) struct Gram(Vec<Vec<f32>>);

impl Gram {
    pub(super) fn of(profiles: &[&Profile]) -> Self {
        // Scattering one profile into a dense table makes each dot product a series of look-ups.
        let row = |table: &mut Vec<f32>, index: usize| {
            profiles[index].add_to(table, 1.0);
            let row = profiles[..=index].iter().map(|other| other.dot(table)).collect();
            profiles[index].add_to(table, -1.0);
            row
        };
        let rows = (0..profiles.len()).into_par_iter().with_min_len(16);
        Self(rows.map_init(|| vec![0.0; Profile::BUCKETS], row).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn at(&self, a: usize, b: usize) -> f64 {
        self.0[a.max(b)][a.min(b)].into()
    }

    /// Each profile's mean similarity to them all.
    pub(super) fn means(&self) -> Vec<f64> {
        let all = || 0..self.len();
        all().map(|a| all().map(|b| self.at(a, b)).sum::<f64>() / self.len() as f64).collect()
    }

    /// The profiles' total variance. Dividing by it makes results independent of their scale.
    pub(super) fn variance(&self) -> f64 {
        let distances = self.means().into_iter().enumerate().map(|(a, mean)| self.at(a, a) - mean);
        (distances.sum::<f64>() / self.len() as f64).max(MIN_VARIANCE)
    }
}

/// The matrix as an operator, which is never stored. Time and memory are linear in the profiles.
pub(super) struct SparseGram<'a> {
    postings: &'a Postings,
    /// The posting lists of the buckets that several profiles have.
    shared: Vec<&'a [(u32, f32)]>,
    /// What the other buckets add to the diagonal.
    unshared: Vec<f64>,
}

impl<'a> SparseGram<'a> {
    pub(super) fn new(postings: &'a Postings) -> Self {
        let mut shared = Vec::new();
        let mut unshared = vec![0.0; postings.vector_count()];
        for list in postings.lists() {
            match *list {
                [] => {}
                [(profile, weight)] => unshared[profile as usize] += f64::from(weight).powi(2),
                _ => shared.push(list),
            }
        }
        Self { postings, shared, unshared }
    }

    /// The matrix times a vector.
    pub(super) fn times(&self, vector: &[f64]) -> Vec<f64> {
        /// Fixed, so that the sums are taken in one order at any thread count.
        const LISTS_PER_TASK: usize = 8192;
        let partial_product = |lists: &[&[(u32, f32)]]| {
            let mut product = vec![0.0; vector.len()];
            for &list in lists {
                let sum = list_dot(list, vector);
                for &(profile, weight) in list {
                    product[profile as usize] += sum * f64::from(weight);
                }
            }
            product
        };
        let parts: Vec<_> = self.shared.par_chunks(LISTS_PER_TASK).map(partial_product).collect();
        let mut product = Vec::from_iter(self.unshared.iter().zip(vector).map(|(a, b)| a * b));
        for part in parts {
            product.iter_mut().zip(part).for_each(|(sum, term)| *sum += term);
        }
        product
    }

    /// The sum of the profiles, each times its coefficient, as [`Profile::BUCKETS`] weights.
    pub(super) fn weighted_sum(&self, coefficients: &[f64]) -> Vec<f32> {
        let mut weights = vec![0.0; Profile::BUCKETS];
        for (weight, list) in weights.iter_mut().zip(self.postings.lists()) {
            *weight = list_dot(list, coefficients) as f32;
        }
        weights
    }

    /// The same as [`Gram::variance`].
    pub(super) fn variance(&self) -> f64 {
        let count = self.unshared.len() as f64;
        let shared = self.shared.iter().copied().flatten();
        let squares = shared.map(|&(_, weight)| f64::from(weight).powi(2));
        let trace: f64 = squares.chain(self.unshared.iter().copied()).sum();
        let total: f64 = self.times(&vec![1.0; self.unshared.len()]).iter().sum();
        ((trace - total / count) / count).max(MIN_VARIANCE)
    }
}

fn list_dot(list: &[(u32, f32)], vector: &[f64]) -> f64 {
    let mut sum = 0.0;
    for &(profile, weight) in list {
        sum += f64::from(weight) * vector[profile as usize];
    }
    sum
}
