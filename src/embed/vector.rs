//! A text's embedding.

use std::cmp::Ordering;

use crate::cluster::{dot, normalise};

/// How many dimensions a sparse vector is projected to for clustering and export.
const PROJECTED: usize = 256;

/// A unit vector, or an empty one for a text that says nothing.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Vector {
    Dense(Vec<f32>),
    /// Buckets in order, with their weights.
    Sparse(Vec<(u32, f32)>),
}

impl Vector {
    pub(crate) const EMPTY: Self = Self::Dense(Vec::new());

    /// The first dimensions, at length 1.
    pub(super) fn cut(whole: &[f32], dimension: Option<usize>) -> Self {
        let mut values = whole[..whole.len().min(dimension.unwrap_or(usize::MAX))].to_vec();
        normalise(&mut values);
        Self::Dense(values)
    }

    pub(crate) fn similarity(&self, other: &Self) -> f32 {
        match (self, other) {
            (Self::Dense(a), Self::Dense(b)) if a.len() == b.len() => dot(a, b),
            (Self::Sparse(a), Self::Sparse(b)) => sparse_dot(a, b),
            _ => 0.0,
        }
    }

    /// A dense vector has none.
    pub(crate) fn buckets(&self) -> &[(u32, f32)] {
        match self {
            Self::Dense(_) => &[],
            Self::Sparse(buckets) => buckets,
        }
    }

    pub(crate) fn to_dense(&self) -> Vec<f32> {
        match self {
            Self::Dense(values) => values.clone(),
            Self::Sparse(buckets) => project(buckets),
        }
    }
}

/// A unit vector, in which each bucket is added, with a fixed sign, to a fixed dimension.
pub(crate) fn project(buckets: &[(u32, f32)]) -> Vec<f32> {
    let mut values = vec![0.0; PROJECTED];
    for &(bucket, weight) in buckets {
        // Buckets are hashes already, so their bits are as good as random.
        let (sign, dimension) = (bucket as usize / PROJECTED, bucket as usize % PROJECTED);
        values[dimension] += if sign % 2 == 0 { weight } else { -weight };
    }
    normalise(&mut values);
    values
}

pub(crate) fn sparse_dot(a: &[(u32, f32)], b: &[(u32, f32)]) -> f32 {
    let (mut i, mut j, mut sum) = (0, 0, 0.0);
    while let (Some(left), Some(right)) = (a.get(i), b.get(j)) {
        let order = left.0.cmp(&right.0);
        sum += if order == Ordering::Equal { left.1 * right.1 } else { 0.0 };
        i += usize::from(order != Ordering::Greater);
        j += usize::from(order != Ordering::Less);
    }
    sum
}
