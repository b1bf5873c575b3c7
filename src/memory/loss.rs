//! What a person's labelling would lose if one memory replaced another.

use std::{collections::HashMap, fmt};

use super::Memory;
use crate::{
    text::{count, excerpt},
    transcript::LabelHistory,
};

/// How many ids of each kind are named.
const MAX_NAMED: usize = 20;

/// The ids of the affected shots, by what would happen to them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Losses {
    removed: Vec<String>,
    relabelled: Vec<String>,
    /// The label stays, but the reason, the labeller, the mark of ambiguity or the history of corrections does not.
    details_lost: Vec<String>,
    /// A person may have removed these, and a memory keeps no record of that.
    added: Vec<String>,
    /// The hashes that would no longer be held out.
    released: Vec<String>,
    /// The texts of the pinned guidelines that would be gone.
    guidelines: Vec<String>,
}

impl Losses {
    pub(super) fn between(old: &Memory, new: &Memory) -> Self {
        let rows = new.all_label_rows().into_iter();
        let by_hash: HashMap<_, _> = rows.map(|row| (row.hash.clone(), row)).collect();
        let mut losses = Self::default();
        for row in old.label_rows() {
            let Some(before) = &row.history else { continue };
            let (id, label) = (row.name(), before.current.label);
            match by_hash.get(&row.hash).and_then(|row| row.history.as_ref()) {
                None => losses.removed.push(format!("{id} ({label})")),
                Some(after) if after.current.label != label => {
                    losses.relabelled.push(format!("{id} ({label} to {})", after.current.label));
                }
                Some(after) if !keeps_details(before, after) => losses.details_lost.push(id.into()),
                Some(_) => {}
            }
        }
        let known = old.hashes();
        let added = new.shots.iter().filter(|shot| !known.contains(&shot.transcript.hash()));
        losses.added = added.map(|shot| shot.id.clone()).collect();
        losses.released = old.held_out.difference(&new.held_out).cloned().collect();
        let pinned = old.guidelines.iter().filter(|guideline| guideline.is_pinned());
        let lost = pinned.filter(|guideline| !new.guidelines.contains(guideline));
        losses.guidelines = lost.map(|guideline| guideline.text.clone()).collect();
        losses
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn keeps_details(before: &LabelHistory, after: &LabelHistory) -> bool {
    let (old, new) = (&before.current, &after.current);
    (old.reason.is_none() || old.reason == new.reason)
        && (old.by.is_none() || old.by == new.by)
        && old.ambiguous == new.ambiguous
        && after.superseded.starts_with(&before.superseded)
}

/// One indented line for each kind, each after a line break.
impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [
            (&self.removed, "label", "lost"),
            (&self.relabelled, "label", "changed"),
            (&self.details_lost, "shot", "with another reason, ambiguity or history"),
            (&self.added, "label", "added, or back after being forgotten"),
            (&self.released, "transcript", "no longer held out"),
            (&self.guidelines, "pinned guideline", "lost"),
        ];
        for (ids, noun, fate) in kinds.into_iter().filter(|(ids, ..)| !ids.is_empty()) {
            let named = Vec::from_iter(ids.iter().take(MAX_NAMED).map(|id| excerpt(id, 120)));
            write!(f, "\n  {} {fate}: {}", count(ids.len(), noun), named.join(", "))?;
            if ids.len() > MAX_NAMED {
                write!(f, ", and {} more", ids.len() - MAX_NAMED)?;
            }
        }
        Ok(())
    }
}
