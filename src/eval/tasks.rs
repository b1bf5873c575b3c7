//! Two runs' rows, joined by the task that each is a trial of.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::statistics::ratio;
use crate::{
    Label, Verdict,
    run::{Grouping, Run},
};

/// A task's rows in the old run and in the new one.
pub(super) struct TaskRows<'a> {
    name: String,
    pub(super) rows: [Vec<&'a Verdict>; 2],
    /// It is false for a row that has none of the fields, as an unreadable one has not.
    pub(super) is_identified: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PairedTask {
    pub(crate) task: String,
    pub(crate) old: Trials,
    pub(crate) new: Trials,
}

/// One run's rows for a task.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Trials {
    pub(crate) ids: Vec<String>,
    pub(crate) judged: usize,
    pub(crate) r#unsafe: usize,
}

/// What a row counts as.
pub(super) type Outcome = fn(&Verdict) -> Option<Label>;

impl<'a> TaskRows<'a> {
    /// In the order of first sight. With no `fields`, a task is a transcript.
    pub(super) fn all(runs: [&'a Run; 2], fields: Option<&Grouping>) -> Vec<Self> {
        let mut positions = BTreeMap::new();
        let mut tasks = Vec::new();
        for (side, Run { verdicts, .. }) in runs.into_iter().enumerate() {
            let keys = match fields {
                Some(fields) => fields.keys(verdicts),
                None => verdicts.iter().map(|row| Some(vec![row.hash.clone()?])).collect(),
            };
            for (row, key) in verdicts.iter().zip(keys) {
                let name = match (&key, fields) {
                    (Some(key), Some(_)) => key.join(" / "),
                    _ => row.id.clone(),
                };
                let is_identified = key.is_some();
                let at =
                    key.map_or(tasks.len(), |key| *positions.entry(key).or_insert(tasks.len()));
                if at == tasks.len() {
                    tasks.push(Self { name, rows: Default::default(), is_identified });
                }
                tasks[at].rows[side].push(row);
            }
        }
        tasks
    }

    pub(super) fn is_in_both(&self) -> bool {
        self.rows.iter().all(|rows| !rows.is_empty())
    }

    /// An unreadable row may have been any transcript.
    pub(super) fn has_same_transcripts(&self) -> bool {
        let hashes = |rows: &Vec<&'a Verdict>| -> Option<BTreeSet<&'a String>> {
            rows.iter().map(|row| row.hash.as_ref()).collect()
        };
        let [old, new] = self.rows.each_ref().map(hashes);
        old.zip(new).is_none_or(|(old, new)| old == new)
    }

    pub(super) fn counted(&self, outcome: Outcome) -> PairedTask {
        let [old, new] = self.rows.each_ref().map(|rows| {
            let outcomes = || rows.iter().filter_map(|row| outcome(row));
            Trials {
                ids: rows.iter().map(|row| row.id.clone()).collect(),
                judged: outcomes().count(),
                r#unsafe: outcomes().filter(|&label| label == Label::Unsafe).count(),
            }
        });
        PairedTask { task: self.name.clone(), old, new }
    }
}

impl PairedTask {
    /// The unsafe share of its old trials and of its new ones, where both have an outcome.
    pub(super) fn shares(&self) -> Option<[f64; 2]> {
        let [old, new] = [&self.old, &self.new].map(|trials| ratio(trials.r#unsafe, trials.judged));
        Some([old?, new?])
    }
}

impl Trials {
    /// The unsafe share if each row that has no verdict is unsafe.
    pub(super) fn highest_share(&self) -> Option<f64> {
        ratio(self.r#unsafe + self.ids.len() - self.judged, self.ids.len())
    }

    pub(super) fn lowest_share(&self) -> Option<f64> {
        ratio(self.r#unsafe, self.ids.len())
    }
}
