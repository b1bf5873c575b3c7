//! The features of some shots, with inverted indexes for similarity search.

use super::features::Features;
use crate::{
    embed::{Postings, Vector, Views},
    local::Profile,
};

pub(super) struct ShotVectors {
    pub(super) shots: Vec<Features>,
    pub(super) views: Views,
    by_view: Vec<Postings>,
    by_profile: Postings,
}

impl ShotVectors {
    pub(super) fn new(shots: Vec<Features>, views: Views) -> Self {
        let of_view =
            |view: usize| Postings::of(shots.iter().map(|shot| shot.content[view].buckets()));
        Self {
            by_view: (0..views.weights().len()).map(of_view).collect(),
            by_profile: Profile::postings(shots.iter().map(|shot| &shot.profile)),
            shots,
            views,
        }
    }

    /// The similarity of each shot's content to these features.
    pub(super) fn similarities(&self, features: &Features) -> Vec<f32> {
        let mut sums = vec![0.0; self.shots.len()];
        for (view, &(_, weight)) in self.views.weights().iter().enumerate() {
            let products = match &features.content[view] {
                Vector::Sparse(buckets) => self.by_view[view].products(buckets),
                dense => {
                    self.shots.iter().map(|shot| shot.content[view].similarity(dense)).collect()
                }
            };
            sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += weight * product);
        }
        let share = self.views.profile_share();
        let profile = &features.profile;
        if share == 0.0 {
            return sums;
        }
        let products = self.by_profile.products(&profile.buckets);
        for ((sum, product), shot) in sums.iter_mut().zip(products).zip(&self.shots) {
            *sum = (1.0 - share) * *sum + share * profile.as_cosine(product, &shot.profile);
        }
        sums
    }
}
