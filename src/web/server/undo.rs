//! Labels as changes to a memory, and how to take each one back. Nothing here does I/O.

use crate::{Label, Memory, Record, Result, Shot, error::invalid, memory::Addition};

pub(super) const ORIGIN: &str = "review page";

/// One shot before and after a label.
pub(super) struct Change {
    before: Option<Shot>,
    after: Shot,
}

impl Change {
    pub(super) fn make(memory: &mut Memory, record: &Record, label: Label) -> Result<Self> {
        let hash = record.transcript.hash();
        let before = place_of(memory, &hash).map(|place| memory.shots[place].clone());
        if memory.add([(record, label)], ORIGIN) == [Addition::HeldOut] {
            return Err(invalid!(
                "this transcript is held out for scoring, so it cannot be a shot"
            ));
        }
        let place = place_of(memory, &hash).ok_or_else(|| invalid!("the shot was not added"))?;
        let shot = &mut memory.shots[place];
        // To `add`, no reason means no news. On the page it means that the reason was deleted.
        shot.reason = record.reason().map(Into::into);
        Ok(Self { before, after: shot.clone() })
    }

    /// It may leave the memory with no shot.
    pub(super) fn undo(&self, memory: &mut Memory) -> Result<()> {
        let ruling = |shot: &Shot| (shot.label, shot.ambiguous, shot.reason.clone());
        let place = place_of(memory, &self.after.transcript.hash())
            .filter(|&place| ruling(&memory.shots[place]) == ruling(&self.after))
            .ok_or_else(|| invalid!("{} has been changed since, so it stays", self.after.id))?;
        match &self.before {
            Some(before) => memory.shots[place] = before.clone(),
            None => drop(memory.shots.remove(place)),
        }
        Ok(())
    }
}

/// Not by [`Memory::position`], which would take a record whose id is another's hash.
fn place_of(memory: &Memory, hash: &str) -> Option<usize> {
    memory.shots.iter().position(|shot| shot.transcript.hash() == hash)
}
