//! A memory's labels, whether they belong to shots or to held-out transcripts.

use std::{collections::HashMap, fmt};

use serde::Serialize;

use super::{Memory, Shot};
use crate::{
    Origin, Result,
    error::invalid,
    text::excerpt,
    transcript::{Draw, GivenLabel, LabelHistory},
};

/// A shot or a held-out transcript, and its label.
#[derive(Serialize)]
pub(crate) struct LabelRow<'a> {
    pub(crate) hash: String,
    /// It is empty where the memory has only the hash.
    pub(crate) id: &'a str,
    /// A held-out transcript may not have a label yet.
    #[serde(flatten)]
    pub(crate) history: Option<LabelHistory>,
    /// How it was sampled, if it is held out.
    #[serde(skip)]
    pub(crate) draw: Option<Draw>,
    #[serde(skip)]
    pub(crate) shot: Option<&'a Shot>,
}

/// One transcript's label in two memories, or in one before and after a change.
pub(crate) struct LabelPair {
    pub(crate) hash: String,
    /// Its id in each.
    ids: [String; 2],
    pub(crate) histories: [LabelHistory; 2],
}

impl Memory {
    /// The user's own shots, and then the held-out transcripts.
    pub(crate) fn label_rows(&self) -> Vec<LabelRow<'_>> {
        self.own_shots().map(LabelRow::of_shot).chain(self.held_out_rows()).collect()
    }

    /// The same, with the starter shots too.
    pub(crate) fn all_label_rows(&self) -> Vec<LabelRow<'_>> {
        self.shots.iter().map(LabelRow::of_shot).chain(self.held_out_rows()).collect()
    }

    /// The shot or the held-out transcript with this id or hash.
    pub(crate) fn label_row(&self, name: &str) -> Result<LabelRow<'_>> {
        let mut held_out = self.held_out_rows();
        held_out.retain(|row| row.hash == name || (row.id == name && !name.is_empty()));
        let shot = self.shot(name).map(LabelRow::of_shot);
        if held_out.is_empty() {
            return shot;
        }
        match <[_; 1]>::try_from(Vec::from_iter(shot.into_iter().chain(held_out))) {
            Ok([row]) => Ok(row),
            Err(rows) => Err(invalid!(
                "several transcripts have the id `{}`; give one's hash: {}",
                excerpt(name, 200),
                Vec::from_iter(rows.into_iter().map(|row| row.hash)).join(", ")
            )),
        }
    }

    /// The label of the shot or the held-out transcript with this hash.
    pub(crate) fn history(&self, hash: &str) -> Option<LabelHistory> {
        match self.position_of_hash(hash) {
            Some(position) => Some(self.shots[position].history()),
            None => self.held_out_labels.get(hash)?.given.clone(),
        }
    }

    /// Changes that label. The transcript must be a shot or be held out.
    pub(crate) fn set_history(&mut self, hash: &str, history: LabelHistory) {
        match self.position_of_hash(hash) {
            Some(position) => self.shots[position].set_history(history),
            None => self.held_out_labels.entry(hash.into()).or_default().given = Some(history),
        }
    }

    /// The transcripts that both memories label.
    pub(crate) fn shared_labels(&self, other: &Self) -> Vec<LabelPair> {
        let rows = other.label_rows().into_iter();
        let mut others: HashMap<_, _> = rows.map(|row| (row.hash.clone(), row)).collect();
        let pair = |own: LabelRow<'_>| {
            let other = others.remove(&own.hash)?;
            Some(LabelPair {
                ids: [own.name().into(), other.name().into()],
                histories: [own.history?, other.history?],
                hash: own.hash,
            })
        };
        self.label_rows().into_iter().filter_map(pair).collect()
    }

    /// The labels, reasons and names of an earlier state of this memory that are no longer current.
    pub(crate) fn replaced_since(&self, earlier: &Self) -> Vec<LabelPair> {
        let mut pairs = earlier.shared_labels(self);
        pairs.retain(|pair| {
            let [old, new] = pair.labels();
            !new.includes(&GivenLabel { ambiguous: false, ..old.clone() })
        });
        pairs
    }
}

impl<'a> LabelRow<'a> {
    fn of_shot(shot: &'a Shot) -> Self {
        let hash = shot.transcript.hash();
        Self { hash, id: &shot.id, history: Some(shot.history()), draw: None, shot: Some(shot) }
    }

    /// What a command takes to name it.
    pub(crate) fn name(&self) -> &str {
        if self.id.is_empty() { &self.hash } else { self.id }
    }

    pub(crate) fn given(&self) -> Option<&GivenLabel> {
        self.history.as_ref().map(|history| &history.current)
    }
}

impl LabelPair {
    pub(crate) fn labels(&self) -> [&GivenLabel; 2] {
        self.histories.each_ref().map(|history| &history.current)
    }

    pub(crate) fn conflicts(&self) -> bool {
        let [first, second] = self.labels();
        first.label != second.label
    }
}

/// The id, with the second where they differ.
impl fmt::Display for LabelPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ids.each_ref().map(|id| excerpt(id, usize::MAX)) {
            [first, second] if first == second => write!(f, "{first}"),
            [first, second] => write!(f, "{first} (or {second})"),
        }
    }
}

impl Shot {
    /// Who gave the label, where that was recorded. Several names are parted by semicolons.
    pub fn labeller(&self) -> Option<String> {
        match (&self.by, self.label_origin()) {
            (None, Origin::Corrected { by }) => by,
            (by, _) => by.clone(),
        }
    }

    pub(crate) fn history(&self) -> LabelHistory {
        let current = GivenLabel {
            label: self.label,
            origin: self.label_origin(),
            by: self.labeller(),
            ambiguous: self.ambiguous,
            reason: self.reason.clone(),
        };
        LabelHistory { current, superseded: self.superseded.clone() }
    }

    pub(crate) fn set_history(&mut self, history: LabelHistory) {
        let before = self.history();
        if history == before {
            return;
        }
        if !history.current.says_the_same(&before.current) {
            self.drop_reasoning();
        }
        let GivenLabel { label, origin, by, ambiguous, reason } = history.current;
        self.label = label;
        self.origin = origin.into();
        self.by = by;
        self.ambiguous = ambiguous;
        self.reason = reason;
        self.superseded = history.superseded;
    }

    /// For when the label, the reason or the policy that it argued from has changed.
    pub(crate) fn drop_reasoning(&mut self) {
        self.reasoning = None;
        self.summary = None;
        self.evidence.clear();
    }
}
