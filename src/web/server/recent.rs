//! The latest requests, stored in memory so that a person can read and correct their verdicts.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use serde::Serialize;

use super::judging::Answer;
use crate::{Record, threads::lock};

const MAX_REQUESTS: usize = 500;
const MAX_BYTES: usize = 32 << 20;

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
        let hash = record.transcript.hash();
        let mut requests = self.requests();
        let number = requests.back().map_or(0, |request| request.number) + 1;
        requests.push_back(Arc::new(RecentRequest { number, hash, record, answer, bytes }));
        let mut total: usize = requests.iter().map(|request| request.bytes).sum();
        while requests.len() > MAX_REQUESTS || total > MAX_BYTES {
            total -= requests.pop_front().map_or(total, |oldest| oldest.bytes);
        }
    }

    pub(super) fn latest(&self) -> u64 {
        self.requests().back().map_or(0, |request| request.number)
    }

    pub(super) fn after(&self, number: u64) -> Vec<Arc<RecentRequest>> {
        self.requests().iter().filter(|request| request.number > number).cloned().collect()
    }

    pub(super) fn find(&self, hash: &str) -> Option<Record> {
        self.requests()
            .iter()
            .rfind(|request| request.hash == hash)
            .map(|request| request.record.clone())
    }

    fn requests(&self) -> MutexGuard<'_, VecDeque<Arc<RecentRequest>>> {
        lock(&self.0)
    }
}
