//! Splitting a run among machines.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::Entry;

/// One of several parts of an input. A transcript's part follows from its content alone, so copies
/// stay together, and a machine's cache stays useful when the input grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// From 1.
    pub(super) number: u32,
    pub(super) count: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(i, n)| Some((i.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            // Schedulers count from 0 or from 1, and either range then covers every part.
            Some((0, count @ 1..)) => Ok(Self { number: count, count }),
            Some((number @ 1.., count)) if number <= count => Ok(Self { number, count }),
            _ => Err("expected I/N, such as 3/8"),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

/// What a shard's settings say about it, so that a merge can tell what belongs together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    #[serde(flatten)]
    pub(super) shard: Shard,
    /// How many records the whole input has.
    pub(super) records: usize,
    /// A digest of their ids and contents, in order.
    pub(super) input: String,
    /// Whether it had to stop, and gave the rest of its records failed rows.
    pub(super) stopped: bool,
}

/// Keeps one shard of a stream of entries, and digests all of them.
pub(super) struct ShardFilter {
    shard: Shard,
    records: usize,
    input: Xxh3,
}

impl ShardFilter {
    pub(super) fn new(shard: Shard) -> Self {
        Self { shard, records: 0, input: Xxh3::new() }
    }

    /// The next entry's position in the whole input, if it belongs to this shard.
    pub(super) fn position_if_kept(&mut self, entry: &Entry) -> Option<usize> {
        // An unreadable record's id may be a path, which differs from machine to machine.
        let (id, key) = match entry {
            Ok(record) => (record.id.as_str(), record.transcript.hash()),
            Err(_) => ("", self.records.to_string()),
        };
        self.input.update(format!("{id}\n{key}\n").as_bytes());
        let is_kept = xxh3_64(key.as_bytes()) % u64::from(self.shard.count) + 1
            == u64::from(self.shard.number);
        self.records += 1;
        is_kept.then_some(self.records - 1)
    }

    pub(super) fn manifest(&self, stopped: bool) -> Manifest {
        Manifest {
            stopped,
            shard: self.shard,
            records: self.records,
            input: format!("{:032x}", self.input.digest128()),
        }
    }
}
