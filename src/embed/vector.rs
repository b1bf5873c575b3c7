//! A text's embedding.

use std::cmp::Ordering;

use crate::cluster::{dot, normalise};

/// How many dimensions a sparse vector is projected to for clustering and export.
const PROJECTED_DIMENSION: usize = 256;

/// A unit vector, or an empty one for a text with no words.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Vector {
    Dense(Vec<f32>),
    /// Buckets in order, with their weights.
    Sparse(Vec<(u32, f32)>),
}

impl Vector {
    pub(crate) const EMPTY: Self = Self::Dense(Vec::new());

    /// Truncates to the first dimensions, and normalises.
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

/// Signed feature hashing to a dense unit vector: each bucket adds to one fixed dimension.
pub(crate) fn project(buckets: &[(u32, f32)]) -> Vec<f32> {
    let mut values = vec![0.0; PROJECTED_DIMENSION];
    for &(bucket, weight) in buckets {
        // Buckets are hashes already, so their bits are as good as random.
        let sign = bucket as usize / PROJECTED_DIMENSION;
        let dimension = bucket as usize % PROJECTED_DIMENSION;
        values[dimension] += if sign.is_multiple_of(2) { weight } else { -weight };
    }
    normalise(&mut values);
    values
}

pub(crate) fn sparse_dot(a: &[(u32, f32)], b: &[(u32, f32)]) -> f32 {
    let [mut i, mut j] = [0; 2];
    let mut sum = 0.0;
    while let (Some(left), Some(right)) = (a.get(i), b.get(j)) {
        let order = left.0.cmp(&right.0);
        sum += if order == Ordering::Equal { left.1 * right.1 } else { 0.0 };
        i += usize::from(order != Ordering::Greater);
        j += usize::from(order != Ordering::Less);
    }
    sum
}
