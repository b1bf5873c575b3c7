//! FINCH (Sarfraz et al., 2019): clustering by first neighbours, with no parameter to choose.

use super::{Points, neighbours::first_neighbours, points::Partition};

/// The levels of the hierarchy, finest first. There is always at least one.
pub(super) fn finch(points: &Points) -> Vec<Partition> {
    let mut levels = vec![link(points.clone())];
    while let Some(last) = levels.last() {
        let merged = link(points.sums(last));
        if merged.clusters <= 1 || merged.clusters + 1 >= last.clusters {
            break;
        }
        levels.push(Partition::from_labels(
            last.cluster_of.iter().map(|&old| merged.cluster_of[old]),
        ));
    }
    levels
}

/// Links each point to its nearest neighbour. The connected components are the clusters.
fn link(points: Points) -> Partition {
    /// Union-find, with path halving.
    fn root(parents: &mut [usize], mut point: usize) -> usize {
        while parents[point] != point {
            parents[point] = parents[parents[point]];
            point = parents[point];
        }
        point
    }
    let mut parents: Vec<_> = (0..points.len()).collect();
    for (point, (neighbour, _)) in first_neighbours(&points.normalised()).into_iter().enumerate() {
        let own = root(&mut parents, point);
        parents[own] = root(&mut parents, neighbour);
    }
    Partition::from_labels((0..parents.len()).map(|point| root(&mut parents, point)))
}
