//! Principal components, by an exact eigendecomposition.

use faer::{Accum, Mat, MatMut, Par, Side, linalg::matmul::matmul};
use rayon::prelude::*;

use super::Points;

const VARIANCE_TO_KEEP: f64 = 0.95;
/// How many points are held in double precision at once.
const BLOCK: usize = 1024;
/// How many columns of the scatter matrix a thread takes at once.
const STRIP: usize = 64;

/// The points along the fewest principal components that explain 95% of their variance.
pub(crate) fn principal_components(points: &Points) -> Points {
    // Points that do not vary have no components, and cluster as well without.
    decompose(points).map_or_else(|| points.clone(), |(projected, _)| projected)
}

/// The projected points, and the variance along each component.
pub(super) fn decompose(points: &Points) -> Option<(Points, Vec<f64>)> {
    let count = points.len();
    let dimension = points.dimension();
    let mut mean = vec![0.0; dimension];
    for point in points.rows() {
        mean.iter_mut().zip(point).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    mean.iter_mut().for_each(|sum| *sum /= count as f64);
    // A point is a column here, since faer is column-major.
    let centred = |start: usize, points_wanted: usize| {
        let mut block = Mat::zeros(dimension, points_wanted.min(count - start));
        for column in 0..block.ncols() {
            let values = points.row(start + column).iter().zip(&mean);
            for (centred, (&value, mean)) in block.col_as_slice_mut(column).iter_mut().zip(values) {
                *centred = f64::from(value) - mean;
            }
        }
        block
    };

    // The two Gram matrices have the same eigenvalues, so the smaller one is decomposed.
    let (projected, squares) = if count < dimension {
        let all = centred(0, count);
        let (axes, squares) = leading_eigenpairs(&(all.transpose() * &all))?;
        let scaled = |row| {
            (0..squares.len())
                .map(|k| (axes[(row, k)] * squares[k].sqrt()) as f32)
                .collect::<Vec<_>>()
        };
        ((0..count).map(scaled).collect(), squares)
    } else {
        let blocks = (0..count).step_by(BLOCK).map(|start| centred(start, BLOCK));
        let (axes, squares) = leading_eigenpairs(&scatter(blocks, dimension))?;
        let mut values = vec![0.0; count * squares.len()];
        values.par_chunks_mut(BLOCK * squares.len()).enumerate().for_each(|(block, values)| {
            let projected = axes.transpose() * centred(block * BLOCK, BLOCK);
            let projected = projected.col_iter().flat_map(|point| point.iter());
            values.iter_mut().zip(projected).for_each(|(value, &exact)| *value = exact as f32);
        });
        (Points::new(values, squares.len()), squares)
    };
    Some((projected, squares.iter().map(|square| square / (count - 1) as f64).collect()))
}

/// The lower triangle of the sum of each block times its transpose. Threads share out the columns
/// and not the blocks, so that the sums are taken in one order however many there are.
fn scatter(blocks: impl Iterator<Item = Mat<f64>>, dimension: usize) -> Mat<f64> {
    let mut sums = vec![0.0; dimension * dimension];
    for block in blocks {
        sums.par_chunks_mut(STRIP * dimension).enumerate().for_each(|(strip, sums)| {
            let first = strip * STRIP;
            let columns = sums.len() / dimension;
            let sums = MatMut::from_column_major_slice_mut(sums, dimension, columns);
            let below = block.get(first.., ..);
            let own = block.subrows(first, columns);
            matmul(sums.get_mut(first.., ..), Accum::Add, below, own.transpose(), 1.0, Par::Seq);
        });
    }
    Mat::from_fn(dimension, dimension, |row, column| sums[column * dimension + row])
}

/// The leading eigenvectors, as columns, and their eigenvalues.
fn leading_eigenpairs(gram: &Mat<f64>) -> Option<(Mat<f64>, Vec<f64>)> {
    let total: f64 = gram.diagonal().column_vector().iter().sum();
    if total < 1e-12 {
        return None;
    }
    let eigen = gram.self_adjoint_eigen(Side::Lower).ok()?;
    let mut explained = 0.0;
    let descending = eigen.S().column_vector().reverse_rows().iter().copied();
    let needed = |value: &f64| {
        let is_needed = explained <= VARIANCE_TO_KEEP * total;
        explained += value;
        is_needed
    };
    let values: Vec<_> = descending.take_while(needed).collect();
    Some((eigen.U().reverse_cols().subcols(0, values.len()).to_owned(), values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_tall_matrices_give_the_same_projection() {
        let mut random = fastrand::Rng::with_seed(6);
        let rows: Vec<Vec<f32>> =
            (0..20).map(|_| (1..=6).map(|k| random.f32() * (k * k) as f32).collect()).collect();
        let tall = principal_components(&rows.iter().collect());
        let wide =
            principal_components(&rows.iter().map(|r| [r, &[0.0; 30][..]].concat()).collect());

        assert!(tall.dimension() < 6 && wide.dimension() == tall.dimension());
        for (a, b) in tall.rows().flatten().zip(wide.rows().flatten()) {
            assert!((a.abs() - b.abs()).abs() < 1e-4, "{a} and {b}");
        }
    }
}
