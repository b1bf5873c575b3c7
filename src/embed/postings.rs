//! Many sparse vectors, arranged so that one pass gives another's product with them all.

/// For each bucket, the vectors that have it. A search touches only what the two sides share.
pub(crate) struct Postings {
    /// Where each bucket's entries begin, and then where the last one's end.
    starts: Vec<u32>,
    /// A vector's number, and its weight.
    entries: Vec<(u32, f32)>,
    vectors: usize,
}

impl Postings {
    pub(crate) fn of<'a>(vectors: impl ExactSizeIterator<Item = &'a [(u32, f32)]>) -> Self {
        let (count, mut all) = (vectors.len(), Vec::new());
        for (buckets, number) in vectors.zip(0..) {
            all.extend(buckets.iter().map(|&(bucket, weight)| (bucket, (number, weight))));
        }
        all.sort_unstable_by_key(|&(bucket, _)| bucket);
        let mut starts = Vec::new();
        for (&(bucket, _), place) in all.iter().zip(0..) {
            starts.resize(bucket as usize + 1, place);
        }
        starts.push(all.len() as u32);
        Self { starts, entries: all.into_iter().map(|(_, entry)| entry).collect(), vectors: count }
    }

    /// The product of these buckets with each vector.
    pub(crate) fn products(&self, buckets: &[(u32, f32)]) -> Vec<f32> {
        let mut products = vec![0.0; self.vectors];
        for &(bucket, weight) in buckets {
            if let Some(&[start, end, ..]) = self.starts.get(bucket as usize..) {
                for &(vector, theirs) in &self.entries[start as usize..end as usize] {
                    products[vector as usize] += weight * theirs;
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
