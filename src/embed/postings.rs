//! An inverted index of sparse vectors, which gives a query's dot product with them all.

/// For each bucket, a posting list of the vectors that have it. A query reads only its own buckets.
pub(crate) struct Postings {
    /// Where each bucket's entries begin, and then where the last one's end.
    starts: Vec<u32>,
    /// A vector's number, and its weight.
    entries: Vec<(u32, f32)>,
    vectors: usize,
}

impl Postings {
    /// Each vector's buckets must be in order. A counting sort needs no second copy of the entries.
    pub(crate) fn of<'a>(vectors: impl Iterator<Item = &'a [(u32, f32)]>) -> Self {
        let vectors = Vec::from_iter(vectors);
        let largest = vectors.iter().filter_map(|buckets| buckets.last()).map(|last| last.0).max();
        let mut starts = vec![0_u32; largest.map_or(0, |bucket| bucket as usize + 2)];
        for &buckets in &vectors {
            for &(bucket, _) in buckets {
                starts[bucket as usize] += 1;
            }
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        // Each start is now its bucket's end, and moves back as the bucket is filled.
        let mut entries = vec![(0, 0.0); total as usize];
        for (number, &buckets) in vectors.iter().enumerate().rev() {
            for &(bucket, weight) in buckets {
                let start = &mut starts[bucket as usize];
                *start -= 1;
                entries[*start as usize] = (number as u32, weight);
            }
        }
        Self { starts, entries, vectors: vectors.len() }
    }

    pub(crate) fn vector_count(&self) -> usize {
        self.vectors
    }

    /// The posting list of each bucket, from bucket 0 to the last that any vector has.
    pub(crate) fn lists(&self) -> impl Iterator<Item = &[(u32, f32)]> {
        self.starts.array_windows().map(|&[start, end]| &self.entries[start as usize..end as usize])
    }

    /// The dot product of these buckets with each vector.
    pub(crate) fn products(&self, buckets: &[(u32, f32)]) -> Vec<f32> {
        let mut products = vec![0.0; self.vectors];
        for &(bucket, weight) in buckets {
            if let Some(&[start, end, ..]) = self.starts.get(bucket as usize..) {
                for &(vector, stored) in &self.entries[start as usize..end as usize] {
                    products[vector as usize] += weight * stored;
                }
            }
        }
        products
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::embed::vector::sparse_dot;

    #[test]
    fn the_products_are_exactly_those_of_each_pair() {
        let mut random = fastrand::Rng::with_seed(13);
        let mut sparse = |buckets: u32| -> Vec<_> {
            (0..buckets).map(|bucket| (bucket, random.f32())).filter(|pair| pair.1 > 0.5).collect()
        };
        for count in 0..12 {
            let vectors: Vec<_> = (0..count).map(|n| sparse(n * 3)).collect();
            let (postings, other) = (Postings::of(vectors.iter().map(Vec::as_slice)), sparse(40));
            let expected: Vec<_> = vectors.iter().map(|each| sparse_dot(each, &other)).collect();
            assert_eq!(postings.products(&other), expected);
        }
    }
}
