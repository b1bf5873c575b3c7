//! Updating the shots that release 0.1.0 misread.

use super::Memory;
use crate::Record;

impl Memory {
    /// Replaces each such shot's transcript with its record's. Its label stays, and a model's
    /// reasoning about the misread steps does not.
    pub(crate) fn renew_misread(&mut self, records: &[Record]) {
        let mut corrected = records.iter().filter_map(|r| Some((r, r.former_hash()?))).peekable();
        if corrected.peek().is_none() {
            return;
        }
        let mut positions = self.positions();
        for (record, former) in corrected {
            let hash = record.transcript.hash();
            if let Some(&position) = positions.get(former)
                && record.had_id(&self.shots[position].id)
                && !positions.contains_key(&hash)
            {
                let shot = &mut self.shots[position];
                shot.transcript = record.transcript.clone();
                shot.tags = None;
                shot.drop_reasoning();
                positions.remove(former);
                positions.insert(hash, position);
            }
        }
    }
}
