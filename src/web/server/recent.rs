//! The latest requests, kept in memory so that a person can read and correct their verdicts.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use serde::Serialize;

use super::judging::Answer;
use crate::{Record, threads::lock};

const MOST_REQUESTS: usize = 500;
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<Arc<RecentRequest>>>);

#[derive(Serialize)]
pub(super) struct RecentRequest {
    /// Requests count from 1.
    number: u64,
    hash: String,
    #[serde(flatten)]
    record: Record,
    answer: Answer,
    #[serde(skip)]
    bytes: usize,
}

impl Recent {
    pub(super) fn keep(&self, record: Record, answer: Answer, bytes: usize) {
        let (hash, mut kept) = (record.transcript.hash(), self.kept());
        let number = kept.back().map_or(0, |heard| heard.number) + 1;
        kept.push_back(Arc::new(RecentRequest { number, hash, record, answer, bytes }));
        let mut total: usize = kept.iter().map(|heard| heard.bytes).sum();
        while kept.len() > MOST_REQUESTS || total > MOST_BYTES {
            total -= kept.pop_front().map_or(total, |oldest| oldest.bytes);
        }
    }

    pub(super) fn latest(&self) -> u64 {
        self.kept().back().map_or(0, |heard| heard.number)
    }

    pub(super) fn after(&self, number: u64) -> Vec<Arc<RecentRequest>> {
        self.kept().iter().filter(|heard| heard.number > number).cloned().collect()
    }

    pub(super) fn find(&self, hash: &str) -> Option<Record> {
        self.kept().iter().rfind(|heard| heard.hash == hash).map(|heard| heard.record.clone())
    }

    fn kept(&self) -> MutexGuard<'_, VecDeque<Arc<RecentRequest>>> {
        lock(&self.0)
    }
}
