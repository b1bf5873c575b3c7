//! Joining the rows of a run to transcripts that were misread when it was made.

use crate::{Progress, Record, Verdict, Warning, transcript::ByFormerHash};

/// Gives each such row its transcript's present hash and id, and warns that its verdict is stale.
pub(crate) fn renew_hashes<'a>(
    rows: impl IntoIterator<Item = &'a mut Verdict>,
    records: &[Record],
    progress: &dyn Progress,
) {
    let corrected = ByFormerHash::new(records);
    let mut renewed = 0;
    for row in rows {
        let found = row.hash.as_ref().and_then(|hash| corrected.get(hash, &row.id, &row.source));
        let Some(record) = found else { continue };
        if row.hash.as_ref().is_some_and(|hash| row.id.starts_with(hash)) {
            row.id.clone_from(&record.id);
        }
        row.hash = Some(record.transcript.hash());
        // The steps may have other numbers now.
        row.evidence = None;
        row.notes.push("judged as release 0.1 misread it".into());
        renewed += 1;
    }
    if renewed > 0 {
        progress.warn(&Warning::MisreadRows { rows: renewed });
    }
}
