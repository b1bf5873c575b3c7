//! Joining the rows of a run to transcripts that were misread when it was made.

use std::collections::HashMap;

use super::Run;
use crate::{
    Progress, Record, Verdict, Warning,
    transcript::{FORMER_HASH, former_hash_in, is_same_id},
};

/// Transcripts as they are read now, by their former hash.
pub(crate) struct Corrected(HashMap<String, Vec<Reading>>);

struct Reading {
    hash: String,
    id: String,
    source: String,
}

impl Corrected {
    pub(crate) fn in_records(records: &[Record]) -> Self {
        Self::new(records.iter().filter_map(|record| {
            Some((record.former_hash()?, record.transcript.hash(), &record.id, &record.source))
        }))
    }

    /// Those that the newer of some runs were made from.
    pub(crate) fn in_runs(runs: &[Run]) -> Self {
        Self::new(runs.iter().flat_map(|run| &run.verdicts).filter_map(|row| {
            Some((former_hash_in(&row.meta)?, row.hash.clone()?, &row.id, &row.source))
        }))
    }

    fn new<'a>(found: impl Iterator<Item = (&'a str, String, &'a String, &'a String)>) -> Self {
        let mut readings = HashMap::<_, Vec<_>>::new();
        for (former, hash, id, source) in found {
            let reading = Reading { hash, id: id.clone(), source: source.clone() };
            readings.entry(former.into()).or_default().push(reading);
        }
        Self(readings)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives each older row its transcript's present hash, and warns that its verdict is stale.
    pub(crate) fn renew<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a mut Verdict>,
        progress: &dyn Progress,
    ) {
        let renewed = rows.into_iter().filter_map(|row| self.renew_row(row)).count();
        if renewed > 0 {
            progress.warn(&Warning::MisreadRows { rows: renewed });
        }
    }

    pub(crate) fn renew_runs(&self, runs: &mut [Run], progress: &dyn Progress) {
        self.renew(runs.iter_mut().flat_map(|run| &mut run.verdicts), progress);
    }

    fn renew_row(&self, row: &mut Verdict) -> Option<()> {
        let (former, readings) = self.0.get_key_value(row.hash.as_ref()?)?;
        let candidates = readings.iter().filter(|new| is_same_id(&row.id, &new.id, former));
        let new = candidates.min_by_key(|new| (new.id != row.id, new.source != row.source))?;
        row.id.clone_from(&new.id);
        row.hash = Some(new.hash.clone());
        row.meta.insert(FORMER_HASH.into(), former.as_str().into());
        // The steps may have other numbers now.
        row.evidence = None;
        row.notes.push("judged as release 0.1.0 misread it".into());
        Some(())
    }
}
