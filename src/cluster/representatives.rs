//! From FINCH's hierarchy to one point for each cluster.

use super::{
    Points, dot, finch::finch, neighbours::first_neighbours, normalise, points::Partition,
};

/// Similarities this close are a tie, which the first point wins on every processor.
const TIE_TOLERANCE: f32 = 1e-5;

/// How many representatives to pick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Count {
    /// As many as the level nearest a tenth of the points has clusters, merged down to a limit.
    Natural {
        at_most: usize,
    },
    Exactly(usize),
}

impl Count {
    /// The number for a method that has no hierarchy.
    pub(crate) fn among(self, points: usize) -> usize {
        match self {
            Self::Natural { at_most } => points.div_ceil(10).min(at_most),
            Self::Exactly(count) => count.min(points),
        }
    }
}

/// The indices of the chosen points, in order.
pub(crate) fn representatives(points: &Points, count: Count) -> Vec<usize> {
    let levels = finch(points);
    let wanted = match count {
        Count::Exactly(wanted) => wanted.min(points.len()),
        Count::Natural { at_most } => (levels.iter().map(|level| level.clusters))
            .min_by_key(|clusters| (10 * clusters).abs_diff(points.len()))
            .map_or(0, |clusters| clusters.min(at_most)),
    };
    if wanted == 0 {
        return Vec::new();
    }
    let level = levels.iter().rfind(|level| level.clusters >= wanted).unwrap_or(&levels[0]);
    let units = points.clone().normalised();
    let mut chosen = central_members(points, &units, &merge_down(points, level, wanted));
    add_farthest(&units, &mut chosen, wanted);
    chosen.sort_unstable();
    chosen
}

/// At most so many clusters, each as its central member and all its members.
pub(crate) fn groups(points: &Points, at_most: usize) -> Vec<(usize, Vec<usize>)> {
    let levels = finch(points);
    let level = levels.iter().rfind(|level| level.clusters >= at_most).unwrap_or(&levels[0]);
    let partition = merge_down(points, level, at_most);
    let central = central_members(points, &points.clone().normalised(), &partition);
    let mut groups: Vec<_> = central.into_iter().map(|point| (point, Vec::new())).collect();
    partition
        .cluster_of
        .iter()
        .zip(0..)
        .for_each(|(&cluster, point)| groups[cluster].1.push(point));
    groups
}

/// Agglomerative clustering: merges the two closest clusters until no more than `wanted` remain.
fn merge_down(points: &Points, level: &Partition, wanted: usize) -> Partition {
    let sums = points.sums(level);
    let units = sums.clone().normalised();
    let mut nearest = first_neighbours(&units);
    let owned = |points: &Points| points.rows().map(<[f32]>::to_vec).collect::<Vec<_>>();
    let mut sums = owned(&sums);
    let mut units = owned(&units);
    let mut remaining: Vec<_> = (0..level.clusters).collect();
    let mut merged_into = remaining.clone();

    while remaining.len() > wanted {
        let Some((first, _)) =
            argmax(remaining.iter().map(|&cluster| (cluster, nearest[cluster].1)))
        else {
            break;
        };
        let second = nearest[first].0;
        remaining.retain(|&cluster| cluster != second);
        merged_into.iter_mut().filter(|into| **into == second).for_each(|into| *into = first);
        sums[first] = sums[first].iter().zip(&sums[second]).map(|(a, b)| a + b).collect();
        units[first] = sums[first].clone();
        normalise(&mut units[first]);
        // The closest pair is always found from whichever of the two changed last.
        for &cluster in &remaining {
            if cluster == first || [first, second].contains(&nearest[cluster].0) {
                let others = remaining.iter().filter(|&&other| other != cluster);
                let similarities =
                    others.map(|&other| (other, dot(&units[cluster], &units[other])));
                nearest[cluster] = argmax(similarities).unwrap_or_default();
            }
        }
    }
    Partition::from_labels(level.cluster_of.iter().map(|&cluster| merged_into[cluster]))
}

/// The member of each cluster that is nearest its mean.
pub(super) fn central_members(
    points: &Points,
    units: &Points,
    partition: &Partition,
) -> Vec<usize> {
    let means = points.sums(partition).normalised();
    let mut central = vec![(0, f32::NEG_INFINITY); partition.clusters];
    for (point, &cluster) in partition.cluster_of.iter().enumerate() {
        let similarity = dot(units.row(point), means.row(cluster));
        if similarity > central[cluster].1 + TIE_TOLERANCE {
            central[cluster] = (point, similarity);
        }
    }
    central.into_iter().map(|(point, _)| point).collect()
}

/// Farthest-first traversal: adds the point farthest from those chosen, until there are `wanted`.
pub(super) fn add_farthest(units: &Points, chosen: &mut Vec<usize>, wanted: usize) {
    let mut max_similarity = vec![f32::NEG_INFINITY; units.len()];
    let mut counted = 0;
    while chosen.len() < wanted {
        for &point in &chosen[counted..] {
            for (max_similarity, other) in max_similarity.iter_mut().zip(units.rows()) {
                *max_similarity = max_similarity.max(dot(units.row(point), other));
            }
            max_similarity[point] = f32::INFINITY;
        }
        counted = chosen.len();
        let Some((farthest, _)) = argmax(max_similarity.iter().map(|c| -c).enumerate()) else {
            return;
        };
        chosen.push(farthest);
    }
}

/// The first of the items with the highest value.
pub(super) fn argmax(items: impl Iterator<Item = (usize, f32)>) -> Option<(usize, f32)> {
    items.reduce(|best, item| if item.1 > best.1 { item } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_degrees(angles: &[f32]) -> Points {
        angles.iter().map(|angle| [angle.to_radians().cos(), angle.to_radians().sin()]).collect()
    }

    #[test]
    fn clusters_are_merged_or_topped_up_to_the_count() {
        let points = at_degrees(&[0.0, 2.0, 5.0, 30.0, 32.0, 35.0, 170.0, 172.0, 181.0]);
        let pick = |wanted| representatives(&points, Count::Exactly(wanted));
        assert_eq!(pick(3), [1, 4, 7]);
        assert_eq!(pick(2), [2, 7]);
        assert_eq!(pick(4), [1, 4, 7, 8]);
    }

    #[test]
    fn any_count_is_met_with_distinct_points_even_among_copies_and_zeros() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let count = random.usize(..40);
            let points: Points =
                (0..count).map(|_| [0; 3].map(|_| f32::from(random.i8(-1..=1)))).collect();
            let wanted = random.usize(1..50);
            let mut chosen = representatives(&points, Count::Exactly(wanted));
            chosen.dedup();
            assert_eq!(chosen.len(), wanted.min(count));
        }
    }

    #[test]
    fn merging_agrees_with_searching_every_pair_afresh() {
        let mut random = fastrand::Rng::with_seed(8);
        let points: Points = (0..60).map(|_| [0; 5].map(|_| random.f32() - 0.5)).collect();
        let singletons = Partition::from_labels(0..60);
        let mut stepwise = singletons.clone();
        for wanted in (1..60).rev() {
            stepwise = merge_down(&points, &stepwise, wanted);
            assert_eq!(merge_down(&points, &singletons, wanted), stepwise);
        }
    }
}
