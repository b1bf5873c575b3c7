//! Each point's nearest other point. No n × n matrix is ever held.

use faer::{Accum, Mat, Par, linalg::matmul::matmul};
use hnsw_rs::prelude::{Distance, Hnsw};
use rayon::prelude::*;

use super::{Points, dot};

/// From this many points, HNSW is quicker than brute force: see docs/speed.md.
/// It does not depend on the number of cores, since results must not.
const HNSW_FROM: usize = 400_000;
/// The side of a square block of similarities that is computed at once.
const TILE: usize = 384;
/// HNSW's `M`.
const LINKS: usize = 24;
/// HNSW's `ef_construction`. Unless it is well over twice `M`, `hnsw_rs` keeps no long links, and
/// recall collapses.
const CANDIDATES: usize = 100;

/// Another point, and its similarity.
type Neighbour = (usize, f32);
const NONE: Neighbour = (0, f32::NEG_INFINITY);

/// For each unit vector, the nearest other one. The lowest index wins a tie.
pub(super) fn first_neighbours(units: &Points) -> Vec<Neighbour> {
    if units.len() < HNSW_FROM { exactly(units) } else { by_graph(units) }
}

/// Compares each pair once, a tile of similarities at a time.
pub(super) fn exactly(units: &Points) -> Vec<Neighbour> {
    let matrix = units.matrix();
    let count = units.len();
    let rows_from = |start: usize| matrix.subrows(start, TILE.min(count - start));
    let compare = |(mut nearest, mut tile): (Vec<Neighbour>, Mat<f32>), (top, left)| {
        let rows = rows_from(top);
        let columns = rows_from(left);
        let used = tile.submatrix_mut(0, 0, rows.nrows(), columns.nrows());
        matmul(used, Accum::Replace, rows, columns.transpose(), 1.0, Par::Seq);
        for column in left..left + columns.nrows() {
            let similarities = &tile.col_as_slice(column - left)[..TILE.min(column - top)];
            let (earlier, own) = nearest.split_at_mut(column);
            for ((&similarity, theirs), row) in
                similarities.iter().zip(&mut earlier[top..]).zip(top..)
            {
                keep_nearer(theirs, (column, similarity));
                keep_nearer(&mut own[0], (row, similarity));
            }
        }
        (nearest, tile)
    };
    let starts = |from: usize| (from..count).step_by(TILE);
    let tiles = starts(0).flat_map(|top| starts(top).map(move |left| (top, left)));
    let found = tiles.par_bridge().fold(|| (vec![NONE; count], Mat::zeros(TILE, TILE)), compare);
    let merged = found.map(|(nearest, _)| nearest).reduce_with(|mut nearest, others| {
        nearest.iter_mut().zip(others).for_each(|(best, other)| keep_nearer(best, other));
        nearest
    });
    merged.unwrap_or_default()
}

/// Builds an HNSW graph, and takes each point's shortest link. That needs no
/// search afterwards, and misses the nearest for a few points.
pub(super) fn by_graph(units: &Points) -> Vec<Neighbour> {
    /// The graph holds row numbers, and so no second copy of the points.
    struct Cosine<'a>(&'a Points);

    impl Distance<usize> for Cosine<'_> {
        fn eval(&self, a: &[usize], b: &[usize]) -> f32 {
            (1.0 - dot(self.0.row(a[0]), self.0.row(b[0]))).max(0.0)
        }
    }

    let graph = Hnsw::new(LINKS, units.len(), 16, CANDIDATES, Cosine(units));
    // One at a time, since a graph that threads build together differs from run to run.
    (0..units.len()).for_each(|point| graph.insert((&[point], point)));
    let mut nearest = vec![NONE; units.len()];
    for point in graph.get_point_indexation() {
        let own = point.get_origin_id();
        for link in
            point.get_neighborhood_id().into_iter().flatten().filter(|link| link.d_id != own)
        {
            keep_nearer(&mut nearest[own], (link.d_id, 1.0 - link.distance));
            keep_nearer(&mut nearest[link.d_id], (own, 1.0 - link.distance));
        }
    }
    nearest
}

/// The order of calls makes no difference, and so neither does the number of threads.
fn keep_nearer(best: &mut Neighbour, other: Neighbour) {
    if other.1 >= best.1 && (other.1 > best.1 || other.0 < best.0) {
        *best = other;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_find_what_comparing_every_pair_does_even_among_ties() {
        let mut random = fastrand::Rng::with_seed(11);
        for count in [2, TILE, TILE + 1, 2 * TILE + 50] {
            // Whole numbers make every product exact, and ties common.
            let points: Points =
                (0..count).map(|_| [0; 6].map(|_| f32::from(random.i8(-2..=2)))).collect();
            let nearest = |a: usize| {
                let others = (0..count).filter(|&b| b != a);
                let others = others.map(|b| (b, dot(points.row(a), points.row(b))));
                others.reduce(|best, other| if other.1 > best.1 { other } else { best }).unwrap()
            };
            assert_eq!(exactly(&points), Vec::from_iter((0..count).map(nearest)));
        }
    }

    #[test]
    fn the_graph_finds_nearly_every_neighbour_and_the_same_ones_each_time() {
        let mut random = fastrand::Rng::with_seed(12);
        let points: Points = (0..1500).map(|_| [0; 12].map(|_| random.f32() - 0.5)).collect();
        let units = points.normalised();
        let found = by_graph(&units);
        let right = found.iter().zip(exactly(&units)).filter(|(a, b)| a.0 == b.0).count();
        assert!(right >= 1485, "{right}");
        assert_eq!(found, by_graph(&units));
    }
}
