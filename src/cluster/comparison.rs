//! The methods that the paper compares FINCH with.

use linfa::{
    DatasetBase,
    traits::{Fit, Predict, Transformer},
};
use linfa_clustering::{Dbscan, KMeans};
use ndarray::Array2;
use rand_xoshiro::{Xoshiro256Plus, rand_core::SeedableRng};
use rayon::prelude::*;

use super::{
    Points, dot,
    points::Partition,
    representatives::{add_farthest, argmax, central_members},
};

/// How many points DBSCAN needs around a core point, counting itself.
const MIN_POINTS: usize = 5;

/// The central member of each of `count` clusters. On unit vectors, it is K-Means by cosine.
pub(crate) fn k_means(points: &Points, count: usize, seed: u64) -> Vec<usize> {
    let units = points.clone().normalised();
    let count = count.min(points.len());
    let data = DatasetBase::from(array(&units));
    let model =
        KMeans::params_with_rng(count, Xoshiro256Plus::seed_from_u64(seed)).n_runs(3).fit(&data);
    // It fails where there are fewer distinct points than clusters.
    let clusters =
        model.map_or_else(|_| vec![0; units.len()], |model| model.predict(data.records()).to_vec());
    let mut chosen = central_members(&units, &units, &Partition::from_labels(clusters));
    add_farthest(&units, &mut chosen, count);
    chosen
}

/// Alternating K-Medoids, from a random point and those farthest from it.
pub(crate) fn k_medoids(points: &Points, count: usize, seed: u64) -> Vec<usize> {
    let units = points.clone().normalised();
    let count = count.min(points.len());
    let mut medoids = fastrand::Rng::with_seed(seed).choose_multiple(0..units.len(), count);
    for _ in 0..100 {
        let nearest = |point| {
            let similarities =
                medoids.iter().map(|&medoid| (medoid, dot(point, units.row(medoid))));
            argmax(similarities).map_or(0, |(medoid, _)| medoid)
        };
        // By cosine, the member nearest the mean is the one nearest all the others.
        let mut next =
            central_members(&units, &units, &Partition::from_labels(units.rows().map(nearest)));
        add_farthest(&units, &mut next, count);
        next.sort_unstable();
        if std::mem::replace(&mut medoids, next) == medoids {
            break;
        }
    }
    medoids
}

/// The central member of each dense cluster, however many there are. The radius is the median
/// distance at which a point has enough neighbours, so about half of the points are core points.
pub(crate) fn dbscan(points: &Points) -> Vec<usize> {
    let units = points.clone().normalised();
    let core_distance = |point: usize| {
        let mut similarities: Vec<_> =
            units.rows().map(|other| dot(units.row(point), other)).collect();
        let rank = MIN_POINTS.min(similarities.len()) - 1;
        let similarity = *similarities.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1;
        (2.0 - 2.0 * similarity).max(1e-6).sqrt()
    };
    let mut core_distances: Vec<_> = (0..units.len()).into_par_iter().map(core_distance).collect();
    core_distances.sort_by(f32::total_cmp);
    let radius = core_distances.get(core_distances.len() / 2).copied().unwrap_or(1.0);
    let clusters =
        Dbscan::params(MIN_POINTS).tolerance(radius).transform(&array(&units)).unwrap_or_default();
    let members: Vec<_> = (0..clusters.len()).filter(|&point| clusters[point].is_some()).collect();
    if members.is_empty() {
        return central_members(&units, &units, &Partition::from_labels(vec![0; units.len()]));
    }
    let dense: Points = members.iter().map(|&point| units.row(point)).collect();
    let partition = Partition::from_labels(clusters.into_iter().flatten());
    central_members(&dense, &dense, &partition).into_iter().map(|at| members[at]).collect()
}

fn array(points: &Points) -> Array2<f32> {
    Array2::from_shape_fn((points.len(), points.dimension()), |(row, column)| {
        points.row(row)[column]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_finds_the_centres_of_three_separate_clusters() {
        let angles = [0.0, 2.0, 4.0].into_iter().flat_map(|centre| {
            (-5..=5).map(move |offset: i8| centre + f32::from(offset).powi(3) / 1000.0)
        });
        let points: Points = angles.map(|angle| [angle.cos(), angle.sin()]).collect();
        for mut chosen in [k_means(&points, 3, 1), k_medoids(&points, 3, 2), dbscan(&points)] {
            chosen.sort_unstable();
            assert!(
                chosen.len() == 3
                    && chosen.iter().zip([5, 16, 27]).all(|(a, b)| a.abs_diff(b) <= 1),
                "{chosen:?}"
            );
        }
    }

    #[test]
    fn copies_zeros_and_tiny_inputs_still_give_distinct_points() {
        let mut random = fastrand::Rng::with_seed(11);
        for seed in 0..100 {
            let (size, count) = (random.usize(1..15), random.usize(1..20));
            let points: Points =
                (0..size).map(|_| [0; 2].map(|_| f32::from(random.i8(0..=1)))).collect();
            assert!(!dbscan(&points).is_empty());
            for mut chosen in [k_means(&points, count, seed), k_medoids(&points, count, seed)] {
                chosen.sort_unstable();
                chosen.dedup();
                assert_eq!(chosen.len(), count.min(size));
            }
        }
    }
}
