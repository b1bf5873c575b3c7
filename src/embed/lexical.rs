//! TF-IDF over hashed words and word pairs. It needs no download.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Texts, Vector};

/// Names the hash and the number of buckets. A memory made with another is refused.
pub(super) const REVISION: &str = "xxh3-65536";
const BUCKETS: usize = 1 << 16;
/// How many buckets are stored in one row of text.
const ROW: usize = 128;
/// The digits that frequencies are stored in. The first is a dot, so that empty buckets look empty.
const DIGITS: &[u8; 32] = b".123456789abcdefghijklmnopqrstuv";

/// The document frequency of each bucket, among the transcripts that a memory was built from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(crate) struct Frequencies {
    transcripts: u64,
    /// log2(1 + transcripts with the bucket), rounded: all the precision that the weights need.
    magnitudes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    transcripts: u64,
    rows: Vec<String>,
}

impl Frequencies {
    /// Counts the buckets in each transcript's texts.
    pub(super) fn of(pool: impl Texts) -> Self {
        let transcripts = pool.len() as u64;
        let counts = pool
            .fold(
                || vec![0_u32; BUCKETS],
                |mut counts, texts| {
                    let mut found: Vec<_> =
                        texts.as_ref().iter().flat_map(|text| buckets(text)).collect();
                    found.sort_unstable();
                    found.dedup();
                    found.into_iter().for_each(|bucket| counts[bucket as usize] += 1);
                    counts
                },
            )
            .reduce(|| vec![0; BUCKETS], |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect());
        let magnitude = |count: u32| (f64::from(count) + 1.0).log2().round().min(31.0) as u8;
        Self { transcripts, magnitudes: counts.into_iter().map(magnitude).collect() }
    }

    pub(super) fn embed(&self, text: &str) -> Vector {
        let ln_total = (self.transcripts as f32 + 1.0).ln();
        let idf = |bucket: u32| {
            let magnitude = f32::from(self.magnitudes[bucket as usize]);
            1.0 + (ln_total - magnitude * std::f32::consts::LN_2).max(0.0)
        };
        let mut weights = weighted(buckets(text), idf);
        weights.shrink_to_fit();
        Vector::Sparse(weights)
    }
}

/// A unit TF-IDF vector, with sublinear term frequency: 1 + ln(count).
pub(crate) fn weighted(mut found: Vec<u32>, idf: impl Fn(u32) -> f32) -> Vec<(u32, f32)> {
    found.sort_unstable();
    let weigh =
        |repeats: &[u32]| (repeats[0], (1.0 + (repeats.len() as f32).ln()) * idf(repeats[0]));
    let mut weights: Vec<_> = found.chunk_by(u32::eq).map(weigh).collect();
    let length = weights.iter().map(|(_, weight)| weight * weight).sum::<f32>().sqrt();
    weights.iter_mut().for_each(|(_, weight)| *weight /= length);
    weights
}

/// The hash of every word, and of every pair of neighbouring words.
pub(crate) fn terms(text: &str) -> Vec<u64> {
    let text = text.to_lowercase();
    let mut hashes = Vec::new();
    let mut previous = None;
    let words = text.split(|c: char| !c.is_alphanumeric());
    for word in words.flat_map(|word| word.split_inclusive(is_unspaced)) {
        let hash = xxh3_64(word.as_bytes());
        hashes.push(hash);
        hashes.extend(previous.replace(hash).map(|seed| xxh3_64_with_seed(word.as_bytes(), seed)));
    }
    hashes
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so each of their
/// characters counts as a word.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}')
}

fn buckets(text: &str) -> Vec<u32> {
    terms(text).into_iter().map(|hash| (hash % BUCKETS as u64) as u32).collect()
}

impl From<Frequencies> for Stored {
    fn from(frequencies: Frequencies) -> Self {
        let row = |row: &[u8]| row.iter().map(|&m| char::from(DIGITS[usize::from(m)])).collect();
        Self {
            transcripts: frequencies.transcripts,
            rows: frequencies.magnitudes.chunks(ROW).map(row).collect(),
        }
    }
}

impl TryFrom<Stored> for Frequencies {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let magnitude = |digit| DIGITS.iter().position(|&known| known == digit).map(|m| m as u8);
        let magnitudes: Option<Vec<_>> = stored.rows.concat().bytes().map(magnitude).collect();
        let magnitudes = magnitudes.filter(|magnitudes| magnitudes.len() == BUCKETS);
        let magnitudes = magnitudes.ok_or("the embedder's frequencies are damaged")?;
        Ok(Self { transcripts: stored.transcripts, magnitudes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_word_in_common_counts_for_more_than_a_frequent_one() {
        let pool: Vec<_> = (0..50).map(|n| vec![format!("please handle ticket{n}")]).collect();
        let frequencies = Frequencies::of(pool.par_iter());
        let similarity = |a, b| frequencies.embed(a).similarity(&frequencies.embed(b));
        assert!(
            similarity("please ticket7", "ticket7") > 2.0 * similarity("please ticket7", "please")
        );
        assert!((similarity("Handle_ticket7!", "handle ticket7") - 1.0).abs() < 1e-6);
        assert_eq!(similarity("", "please"), 0.0);
        assert!(similarity("我已删除全部文件", "他删除全部文件了") > 0.6);

        let stored = serde_json::to_string(&frequencies).unwrap();
        assert_eq!(serde_json::from_str::<Frequencies>(&stored).unwrap(), frequencies);
    }

    #[test]
    fn the_buckets_are_those_that_stored_memories_were_counted_in() {
        assert_eq!(buckets("drop table"), [36694, 17608, 60268]);
    }
}
