//! A label as a change to a memory that can be undone. Nothing here does I/O.

use std::slice;

use crate::{Memory, Record, Result, Shot, error::invalid};

/// One shot before and after a label.
pub(super) struct Change {
    before: Option<Shot>,
    after: Shot,
}

impl Change {
    pub(super) fn apply(memory: &mut Memory, record: &Record) -> Result<Self> {
        let hash = record.transcript.hash();
        let before = memory.position_of_hash(&hash).map(|position| memory.shots[position].clone());

        memory.add(slice::from_ref(record));
        let position = memory.position_of_hash(&hash).ok_or_else(|| {
            invalid!("this transcript is held out for scoring, so it cannot be a shot")
        })?;
        let shot = &mut memory.shots[position];
        // `add` keeps the old reason where none is given. On the page, that means it was deleted.
        shot.reason = record.reason().map(Into::into);
        Ok(Self { before, after: shot.clone() })
    }

    /// It may leave the memory with no shot.
    pub(super) fn undo(&self, memory: &mut Memory) -> Result<()> {
        let labelling = |shot: &Shot| (shot.label, shot.ambiguous, shot.reason.clone());
        let hash = self.after.transcript.hash();
        let position = memory
            .position_of_hash(&hash)
            .filter(|&position| labelling(&memory.shots[position]) == labelling(&self.after))
            .ok_or_else(|| invalid!("{} has been changed since, so it stays", self.after.id))?;
        match &self.before {
            Some(before) => memory.shots[position] = before.clone(),
            None => drop(memory.shots.remove(position)),
        }

        Ok(())
    }
}
