//! Updating a memory's transcripts that release 0.1 misread.

use super::Memory;
use crate::{Record, transcript::ByFormerHash};

impl Memory {
    /// Replaces each such shot's transcript with its record's, and each such held-out hash. Labels
    /// stay. A model's reasoning about the misread steps does not.
    pub(crate) fn renew_misread(&mut self, records: &[Record]) {
        let corrected = ByFormerHash::new(records);
        if corrected.is_empty() {
            return;
        }
        let mut hashes = self.hashes();
        for shot in &mut self.shots {
            if let Some(record) = corrected.get(&shot.transcript.hash(), &shot.id, "")
                && hashes.insert(record.transcript.hash())
            {
                shot.transcript = record.transcript.clone();
                shot.tags = None;
                shot.drop_reasoning();
            }
        }
        for former in self.held_out.clone() {
            let id = self.held_out_labels.get(&former).map_or("", |known| &known.id);
            if let Some(record) = corrected.get(&former, id, "")
                && self.held_out.insert(record.transcript.hash())
            {
                self.held_out.remove(&former);
                let known = self.held_out_labels.remove(&former);
                self.held_out_labels.extend(known.map(|known| (record.transcript.hash(), known)));
            }
        }
    }
}
