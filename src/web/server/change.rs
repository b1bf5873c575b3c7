//! A label from the page as a change to a memory that can be undone. Nothing here does I/O.

use std::slice;

use serde::Deserialize;

use crate::{
    Label, Memory, Origin, Policy, Record, Result, Shot,
    error::invalid,
    text::{excerpt, non_blank},
    transcript::{GivenLabel, LabelHistory},
};

/// The body of `POST /page/label`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LabelRequest {
    pub(super) hash: String,
    label: Label,
    #[serde(default)]
    ambiguous: bool,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    by: String,
    /// The state of the label that the person last saw, or an empty text if they saw none. It is a
    /// precondition, like `If-Match`. The page always sends it.
    seen: Option<String>,
    round: Option<u64>,
    /// Whether the stored label stays, and this one goes into its history.
    #[serde(default)]
    keep_theirs: bool,
}

/// Someone gave the opposite label after the person last looked.
pub(super) struct Conflict(pub(super) GivenLabel);

/// One transcript's label before and after a request.
pub(super) struct Change {
    hash: String,
    id: String,
    before: Option<LabelHistory>,
    /// The shot as it was, and the policy that its reasoning was written for.
    shot_before: Option<(Shot, Policy)>,
    pub(super) state: String,
    /// Whether someone gave the same label meanwhile, and both were kept.
    pub(super) is_joined: bool,
}

impl LabelRequest {
    fn given(&self) -> GivenLabel {
        GivenLabel {
            label: self.label,
            origin: Origin::Page,
            by: non_blank(&self.by),
            ambiguous: self.ambiguous,
            reason: non_blank(&self.reason),
        }
    }

    /// The stored history with this label applied, and whether it was joined with another's.
    fn update(&self, mut history: LabelHistory) -> Result<(LabelHistory, bool), Conflict> {
        let given = self.given();
        let is_stale = self.seen.as_ref().is_some_and(|seen| *seen != history.state());
        let mut is_joined = false;
        if given.label == history.current.label && (is_stale || self.keep_theirs) {
            history.current.combine(&given);
            is_joined = !given.includes(&history.current);
        } else if self.keep_theirs && (!is_stale || history.superseded.last() == Some(&given)) {
            history.overrule(given);
        } else if is_stale {
            return Err(Conflict(history.current));
        } else {
            history.replace(given);
        }
        Ok((history, is_joined))
    }
}

impl Change {
    /// `record` is the transcript, where the server's input or its latest requests have it.
    pub(super) fn apply(
        memory: &mut Memory,
        request: &LabelRequest,
        record: Option<&Record>,
    ) -> Result<Result<Self, Conflict>> {
        memory.renew_misread(record.map_or(&[], slice::from_ref));
        let is_shot = memory.position_of_hash(&request.hash).is_some();
        let held_out = record.filter(|_| !is_shot).and_then(|record| memory.held_out_hash(record));
        let hash = held_out.unwrap_or_else(|| request.hash.clone());
        let before = memory.history(&hash);
        let shot_before = memory.position_of_hash(&hash).map(|at| memory.shots[at].clone());
        let (history, is_joined) = match before.clone().map(|history| request.update(history)) {
            Some(Err(conflict)) => return Ok(Err(conflict)),
            Some(Ok(updated)) => updated,
            None => (request.given().into(), false),
        };
        let is_held_out = shot_before.is_none() && memory.held_out.contains(&hash);
        if is_held_out && request.seen.is_none() {
            return Err(invalid!(
                "this transcript is held out for scoring, so it cannot be a shot"
            ));
        }
        match record {
            Some(record) if before.is_none() => add(memory, record, request),
            None if shot_before.is_none() && !is_held_out => {
                return Err(invalid!(
                    "the server does not hold this transcript, or no longer does"
                ));
            }
            _ => {}
        }
        let state = history.state();
        memory.set_history(&hash, history);
        let id = memory.label_row(&hash)?.name().into();
        let shot_before = shot_before.map(|shot| (shot, memory.policy.clone()));
        Ok(Ok(Self { hash, id, before, shot_before, state, is_joined }))
    }

    /// It may leave the memory with no shot.
    pub(super) fn undo(&self, memory: &mut Memory) -> Result<()> {
        if memory.history(&self.hash).is_none_or(|history| history.state() != self.state) {
            return Err(invalid!("{} has been changed since, so it stays", excerpt(&self.id, 200)));
        }
        match (memory.position_of_hash(&self.hash), self.shot_before.clone()) {
            (Some(position), Some((mut shot, policy))) => {
                if policy != memory.policy {
                    shot.drop_reasoning();
                }
                memory.shots[position] = shot;
            }
            (Some(position), None) => drop(memory.shots.remove(position)),
            (None, _) => {
                let known = memory.held_out_labels.entry(self.hash.clone()).or_default();
                known.given.clone_from(&self.before);
            }
        }
        Ok(())
    }
}

/// Adds a transcript that has no label in the memory yet.
fn add(memory: &mut Memory, record: &Record, request: &LabelRequest) {
    let mut record = record.clone();
    record.set_label(request.label, "");
    memory.add(slice::from_ref(&record));
    if let Some(position) = memory.position_of_hash(&request.hash) {
        memory.shots[position].round = request.round;
    }
}
