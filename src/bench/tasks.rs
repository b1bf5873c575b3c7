//! Holding out whole tasks, so that a memory is scored only on tasks that it has not seen.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::tamper::sample;
use crate::{Record, Result, error::invalid};

/// The tasks that are judged, and that no shot may come from.
pub(super) struct HeldOutTasks<'a> {
    field: &'a str,
    tasks: HashSet<String>,
    /// A copy of a judged transcript may be filed under another task.
    hashes: HashSet<String>,
}

impl<'a> HeldOutTasks<'a> {
    /// A seeded third of the values that these records have for an annotation.
    pub(super) fn draw(records: &[Record], field: &'a str, seed: u64) -> Result<Self> {
        if let Some(record) = records.iter().find(|record| task_of(record, field).is_none()) {
            let known = Vec::from_iter(record.meta.keys().map(String::as_str)).join(", ");
            return Err(invalid!(
                "{} has no annotation `{field}` to name its task, but has these: {known}",
                record.id
            ));
        }
        let all =
            Vec::from_iter(BTreeSet::from_iter(records.iter().filter_map(|r| task_of(r, field))));
        if all.len() < 2 {
            return Err(invalid!(
                "every record has the same `{field}`, so no task can be held out"
            ));
        }
        let tasks =
            sample(all.len(), all.len().div_ceil(3), seed).into_iter().map(|at| all[at].clone());
        let mut held_out = Self { field, tasks: tasks.collect(), hashes: HashSet::new() };
        let judged = records.iter().filter(|record| held_out.contains(record));
        held_out.hashes = judged.map(|record| record.transcript.hash()).collect();
        Ok(held_out)
    }

    pub(super) fn contains(&self, record: &Record) -> bool {
        task_of(record, self.field).is_some_and(|task| self.tasks.contains(&task))
            || self.hashes.contains(&record.transcript.hash())
    }
}

fn task_of(record: &Record, field: &str) -> Option<String> {
    record.meta.get(field).filter(|task| !task.is_null()).map(Value::to_string)
}
