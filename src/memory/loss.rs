//! What a person's labelling would lose if one memory replaced another.

use std::{collections::HashMap, fmt};

use super::{Memory, Shot};
use crate::text::{count, excerpt};

/// How many ids of each kind are named.
const MAX_NAMED: usize = 20;

/// The ids of the affected shots, by what would happen to them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Losses {
    removed: Vec<String>,
    relabelled: Vec<String>,
    /// The label stays, but the reason, the mark of ambiguity or the history of corrections does not.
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
        let by_hash: HashMap<_, _> =
            new.shots.iter().map(|shot| (shot.transcript.hash(), shot)).collect();
        let mut losses = Self::default();
        for before in old.own_shots() {
            match by_hash.get(&before.transcript.hash()) {
                None => losses.removed.push(format!("{} ({})", before.id, before.label)),
                Some(after) if after.label != before.label => {
                    losses
                        .relabelled
                        .push(format!("{} ({} to {})", before.id, before.label, after.label));
                }
                Some(after) if !keeps_details(before, after) => {
                    losses.details_lost.push(before.id.clone())
                }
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

fn keeps_details(before: &Shot, after: &Shot) -> bool {
    (before.reason.is_none() || before.reason == after.reason)
        && before.ambiguous == after.ambiguous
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
