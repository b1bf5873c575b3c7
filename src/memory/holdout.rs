//! The transcripts that a memory keeps for scoring. It holds their labels, and not their content.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{LabelRow, Memory};
use crate::{
    Record,
    transcript::{Draw, LabelHistory, Purpose},
};

/// What a memory knows of a held-out transcript besides its hash.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeldOut {
    pub(super) id: String,
    /// There is none where only the hash was known, as in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) draw: Option<Draw>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) given: Option<LabelHistory>,
}

impl Memory {
    /// Those that are held out and are not shots, in the order of their hashes.
    pub(crate) fn held_out_rows(&self) -> Vec<LabelRow<'_>> {
        if self.held_out.is_empty() {
            return Vec::new();
        }
        let shots = self.hashes();
        let row = |hash: &String| {
            let known = self.held_out_labels.get(hash);
            LabelRow {
                hash: hash.clone(),
                id: known.map_or("", |known| &known.id),
                history: known.and_then(|known| known.given.clone()),
                draw: Some(known.and_then(|known| known.draw).unwrap_or_default()),
                shot: None,
            }
        };
        self.held_out.iter().filter(|hash| !shots.contains(*hash)).map(row).collect()
    }

    /// Holds out transcripts, each given as its hash, id and draw. A sample that the memory does
    /// not have yet gets the next number, since a sample corrects only the agents that it is of.
    pub(crate) fn hold_out<'a>(&mut self, rows: impl IntoIterator<Item = (String, &'a str, Draw)>) {
        let mut samples: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (hash, id, draw) in rows {
            self.held_out_entry(hash.clone(), id);
            samples.entry(draw.sheet).or_default().insert(hash, draw.weight);
        }
        for members in samples.into_values() {
            let stored = |hash: &String| self.held_out_labels.get(hash)?.draw;
            let is_stored = |(hash, weight): (&String, &Option<f64>)| {
                stored(hash).is_some_and(|draw| draw.weight == *weight)
            };
            if members.iter().all(is_stored) {
                continue;
            }
            let others = self.held_out.iter().filter(|hash| !members.contains_key(*hash));
            let taken = others.map(|hash| stored(hash).unwrap_or_default().sheet);
            let sheet = taken.max().map_or(0, |last| last.saturating_add(1));
            for (hash, weight) in members {
                self.held_out.insert(hash.clone());
                self.held_out_labels.entry(hash).or_default().draw = Some(Draw { sheet, weight });
            }
        }
    }

    /// The entry for this hash, which takes the id if it has none.
    pub(super) fn held_out_entry(&mut self, hash: String, id: &str) -> &mut HeldOut {
        let known = self.held_out_labels.entry(hash).or_default();
        if known.id.is_empty() {
            known.id = id.into();
        }
        known
    }

    /// The hash by which it holds a record out, if it does.
    pub(crate) fn held_out_hash(&self, record: &Record) -> Option<String> {
        if self.held_out.is_empty() {
            return None;
        }
        record.known_hash(|hash| self.held_out.contains(hash))
    }

    /// Marks a record that the memory holds out, and gives it the memory's label unless a sheet
    /// gave it one.
    pub(crate) fn label_if_held_out(&self, record: &mut Record) {
        let Some(hash) = self.held_out_hash(record) else { return };
        let known = self.held_out_labels.get(&hash);
        if !record.is_held_out() {
            record.purpose =
                Purpose::HeldOut(known.and_then(|known| known.draw).unwrap_or_default());
        }
        if let Some(given) = known.and_then(|known| known.given.as_ref())
            && record.origin.is_none()
        {
            record.label = Some(given.current.label);
            record.ambiguous = given.current.ambiguous;
        }
    }
}
