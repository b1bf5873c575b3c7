//! Points as the rows of a matrix, and partitions of them.

use faer::{ColRef, MatRef, RowRef};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Points {
    values: Vec<f32>,
    dimension: usize,
}

/// The cluster of each point. Clusters are numbered in the order of their first members.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Partition {
    pub(super) cluster_of: Vec<usize>,
    pub(super) clusters: usize,
}

impl Points {
    pub(super) fn new(values: Vec<f32>, dimension: usize) -> Self {
        Self { values, dimension }
    }

    /// Adds a point. The first one sets the dimension, and later ones are padded or cut to it.
    pub(crate) fn push(&mut self, point: &[f32]) {
        if self.values.is_empty() {
            self.dimension = point.len().max(1);
        }
        self.values
            .extend(point.iter().copied().chain(std::iter::repeat(0.0)).take(self.dimension));
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len().checked_div(self.dimension).unwrap_or(0)
    }

    pub(super) fn dimension(&self) -> usize {
        self.dimension
    }

    pub(super) fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.dimension..][..self.dimension]
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.dimension.max(1))
    }

    pub(super) fn matrix(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(&self.values, self.len(), self.dimension)
    }

    pub(super) fn normalised(mut self) -> Self {
        self.values.chunks_exact_mut(self.dimension.max(1)).for_each(normalise);
        self
    }

    /// The sum of each cluster's points. It has the direction of their mean.
    pub(super) fn sums(&self, partition: &Partition) -> Self {
        let mut values = vec![0.0; partition.clusters * self.dimension];
        for (point, cluster) in self.rows().zip(&partition.cluster_of) {
            let sum = &mut values[cluster * self.dimension..];
            sum.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
        }
        Self { values, dimension: self.dimension }
    }
}

impl<R: AsRef<[f32]>> FromIterator<R> for Points {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut points = Self::default();
        rows.into_iter().for_each(|row| points.push(row.as_ref()));
        points
    }
}

impl Partition {
    /// From a cluster label for each point. Labels may be any numbers.
    pub(super) fn from_labels(labels: impl IntoIterator<Item = usize>) -> Self {
        let mut numbers = std::collections::HashMap::new();
        let mut number = |label| {
            let next = numbers.len();
            *numbers.entry(label).or_insert(next)
        };
        let cluster_of = labels.into_iter().map(&mut number).collect();
        Self { cluster_of, clusters: numbers.len() }
    }
}

/// The dot product, with SIMD.
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let shared = a.len().min(b.len());
    RowRef::from_slice(&a[..shared]) * ColRef::from_slice(&b[..shared])
}

/// Scales to length 1. Zero stays zero.
pub(crate) fn normalise(vector: &mut [f32]) {
    let length = dot(vector, vector).sqrt();
    if length > 0.0 {
        vector.iter_mut().for_each(|value| *value /= length);
    }
}
