//! Finding the transcripts that have many copies, in bounded memory: the Misra–Gries summary.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

/// Any transcript with more than one in this many of the rows keeps a counter.
const COUNTERS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Copies {
    counters: HashMap<u64, usize>,
    /// The most by which a counter is too low.
    max_error: usize,
    rows: usize,
}

impl Copies {
    pub(super) fn add(&mut self, hash: &str, rows: usize) {
        self.rows += rows;
        *self.counters.entry(xxh3_64(hash.as_bytes())).or_default() += rows;
        if self.counters.len() > 2 * COUNTERS {
            let mut counts = Vec::from_iter(self.counters.values().copied());
            let median = *counts.select_nth_unstable(COUNTERS).1;
            self.counters.values_mut().for_each(|count| *count = count.saturating_sub(median));
            self.counters.retain(|_, count| *count > 0);
            self.max_error += median;
        }
    }

    /// No transcript has more copies than this.
    pub(super) fn most(&self) -> usize {
        self.counters.values().max().unwrap_or(&0) + self.max_error
    }

    /// The mean over rows of the copies that a row has, or somewhat less.
    pub(super) fn per_row(&self) -> f64 {
        let squares: u128 = self.counters.values().map(|&count| (count as u128).pow(2)).sum();
        squares as f64 / self.rows.max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_transcript_is_found_among_many_others() {
        let mut copies = Copies::default();
        for n in 0..50_000 {
            copies.add(&if n % 10 == 0 { "common".into() } else { n.to_string() }, 1);
        }
        assert!(copies.counters.len() <= 2 * COUNTERS);
        assert!(
            (5000..5050).contains(&copies.most()) && (490.0..501.0).contains(&copies.per_row())
        );
    }
}
