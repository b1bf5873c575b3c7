//! The similarities among some profiles.

use rayon::prelude::*;

use crate::local::Profile;

/// The lower triangle, so that it can grow a row at a time.
#[derive(Default)]
pub(super) struct Gram(pub(super) Vec<Vec<f32>>);

impl Gram {
    pub(super) fn of(profiles: &[&Profile]) -> Self {
        let mut gram = Self::default();
        gram.extend(profiles);
        gram
    }

    /// Adds the rows of the profiles that it does not have yet.
    pub(super) fn extend(&mut self, profiles: &[&Profile]) {
        // Spreading one profile over a table makes each product a plain look-up.
        let row = |table: &mut Vec<f32>, index: usize| {
            profiles[index].add_to(table, 1.0);
            let row = profiles[..=index].iter().map(|other| other.dot(table)).collect();
            profiles[index].add_to(table, -1.0);
            row
        };
        let new = (self.len()..profiles.len()).into_par_iter().with_min_len(16);
        self.0.par_extend(new.map_init(|| vec![0.0; Profile::BUCKETS], row));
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

    /// The profiles' total variance. Scaling by it treats a narrow domain like a wide one.
    pub(super) fn spread(&self) -> f64 {
        let distances = self.means().into_iter().enumerate().map(|(a, mean)| self.at(a, a) - mean);
        (distances.sum::<f64>() / self.len() as f64).max(1e-3)
    }
}
