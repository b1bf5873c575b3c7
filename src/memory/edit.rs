//! Changing a memory one shot at a time. Every other shot stays as it is.

use std::collections::HashMap;

use serde::Serialize;

use super::{LabelRow, Memory, Shot};
use crate::{
    Label, Origin, Record, Result,
    error::invalid,
    text::{excerpt, non_blank},
    transcript::{GivenLabel, LabelHistory, agent_in},
};

/// What [`Memory::add`] did with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Addition {
    /// It became a shot.
    New,
    /// It was a shot already, with the other label.
    Corrected,
    /// It was a shot already, with this label.
    Confirmed,
    /// Its label is kept for scoring, and it never becomes a shot.
    HeldOut,
    /// An earlier record has the same content and the other label. That label is used.
    Conflicting,
    /// It is marked as held out, but is a shot and so cannot be scored. This is given in addition
    /// to what was done with its label.
    HeldOutButShot,
}

impl Memory {
    /// Makes each labelled record a shot, or corrects the shot that has its content. It gives each
    /// one's id and what was done with it, but for a copy that only repeats a label.
    pub fn add<'a>(&mut self, records: &'a [Record]) -> Vec<(&'a str, Addition)> {
        self.renew_misread(records);
        let held_out = records.iter().filter_map(|record| {
            let draw = record.draw()?;
            let hash = self.held_out_hash(record).unwrap_or_else(|| record.transcript.hash());
            Some((hash, record.id.as_str(), draw))
        });
        self.hold_out(Vec::from_iter(held_out));
        let mut positions = self.positions();
        let mut first_labels = HashMap::new();
        let mut additions = Vec::new();
        for record in records {
            let Some(given) = record.given_label() else { continue };
            let (id, hash) = (record.id.as_str(), record.transcript.hash());
            if record.is_held_out() && positions.contains_key(&hash) {
                additions.push((id, Addition::HeldOutButShot));
            }
            match first_labels.get(&hash) {
                Some(&first) if first == given.label => {}
                Some(_) => additions.push((id, Addition::Conflicting)),
                None => {
                    first_labels.insert(hash.clone(), given.label);
                    additions.push((id, self.add_one(record, hash, given, &mut positions)));
                }
            }
        }
        additions
    }

    fn add_one(
        &mut self,
        record: &Record,
        hash: String,
        given: GivenLabel,
        positions: &mut HashMap<String, usize>,
    ) -> Addition {
        if let Some(&position) = positions.get(&hash) {
            let shot = &mut self.shots[position];
            let is_same = shot.label == given.label;
            shot.set_history(updated(shot.history(), given, record));
            return if is_same { Addition::Confirmed } else { Addition::Corrected };
        }
        if let Some(hash) = self.held_out_hash(record) {
            let known = self.held_out_entry(hash, &record.id);
            known.given = Some(match known.given.take() {
                Some(history) => updated(history, given, record),
                None => given.into(),
            });
            return Addition::HeldOut;
        }
        if let Some(agent) = agent_in(&record.meta).filter(|agent| self.lacks_agent(agent)) {
            self.agents.insert(agent.into());
        }
        self.push_shot(Shot::new(record.id.clone(), record.transcript.clone(), given), &hash);
        positions.insert(hash, self.shots.len() - 1);
        Addition::New
    }

    pub(super) fn push_shot(&mut self, mut shot: Shot, hash: &str) {
        // Verdicts name their precedents by id, and another file may have used this one.
        if self.shots.iter().any(|other| other.id == shot.id) {
            shot.id = format!("{}~{}", shot.id, &hash[..9]);
        }
        self.shots.push(shot);
    }

    /// Gives the shot or the held-out transcript with this id or hash a label and a reason, and
    /// records `by` whom. It keeps its earlier label in its history, and loses the reasoning that
    /// argued for it.
    ///
    /// # Errors
    ///
    /// The memory has no such transcript.
    pub fn correct(
        &mut self,
        shot: &str,
        label: Label,
        reason: Option<&str>,
        by: Option<&str>,
    ) -> Result<()> {
        let by = by.and_then(non_blank);
        let origin = Origin::Corrected { by: by.clone() };
        let mut given =
            GivenLabel { label, origin, by, ambiguous: false, reason: reason.and_then(non_blank) };
        let row = self.label_row(shot)?;
        let history = match row.history {
            Some(mut history) => {
                given.ambiguous = history.current.ambiguous;
                if reason.is_none() && label == history.current.label {
                    given.reason.clone_from(&history.current.reason);
                }
                history.replace(given);
                history
            }
            None => given.into(),
        };
        let hash = row.hash;
        self.set_history(&hash, history);
        Ok(())
    }

    /// Removes the shot with this id or hash. The guidelines that cite it are then in doubt.
    ///
    /// # Errors
    ///
    /// The memory has no such shot, or no other.
    pub fn forget(&mut self, shot: &str) -> Result<Shot> {
        let position = self.position(shot)?;
        if self.shots.len() == 1 {
            return Err(invalid!("a memory needs at least one shot; delete the file instead"));
        }
        Ok(self.remove_shot(position))
    }

    /// [`Self::forget`], which also forgets a held-out transcript and its label.
    ///
    /// # Errors
    ///
    /// The memory has no such transcript, or it is the only shot.
    pub fn forget_any(&mut self, name: &str) -> Result<()> {
        let LabelRow { hash, shot, .. } = self.label_row(name)?;
        if shot.is_some() {
            return self.forget(name).map(drop);
        }
        self.held_out.remove(&hash);
        self.held_out_labels.remove(&hash);
        Ok(())
    }

    /// If it is held out too, its label stays for scoring.
    pub(super) fn remove_shot(&mut self, position: usize) -> Shot {
        let shot = self.shots.remove(position);
        let hash = shot.transcript.hash();
        if self.held_out.contains(&hash) {
            let known = self.held_out_labels.entry(hash).or_default();
            known.id.clone_from(&shot.id);
            known.given = Some(shot.history());
        }
        shot
    }

    /// The shot with this id or hash.
    pub(crate) fn shot(&self, name: &str) -> Result<&Shot> {
        Ok(&self.shots[self.position(name)?])
    }

    fn position(&self, name: &str) -> Result<usize> {
        let by_id = self.shots.iter().position(|shot| shot.id == name);
        by_id.or_else(|| self.position_of_hash(name)).ok_or_else(|| {
            invalid!(
                "the memory has no shot `{}`; `auditor memory show` lists them",
                excerpt(name, 80)
            )
        })
    }

    /// Each shot's position by its hash.
    pub(super) fn positions(&self) -> HashMap<String, usize> {
        // In reverse, so that the first of two copies is the one that is found.
        let shots = self.shots.iter().enumerate().rev();
        shots.map(|(position, shot)| (shot.transcript.hash(), position)).collect()
    }

    pub(crate) fn position_of_hash(&self, hash: &str) -> Option<usize> {
        self.shots.iter().position(|shot| shot.transcript.hash() == hash)
    }
}

/// A history after a record's label is added to it. What the record leaves out stays as it was.
fn updated(mut history: LabelHistory, mut new: GivenLabel, record: &Record) -> LabelHistory {
    let current = &mut history.current;
    new.ambiguous |= current.ambiguous && !record.is_ambiguity_stated;
    if record.exported_origin.as_ref() == Some(&current.origin) && record.by == current.by {
        // The row was exported from this label, so any difference is an edit by whoever adds it.
        let has_same_reason =
            current.says_the_same(&GivenLabel { label: current.label, ..new.clone() });
        if has_same_reason && new.label == current.label && new.ambiguous == current.ambiguous {
            return history;
        }
        new.by.clone_from(&record.labeller);
        new.origin = record.origin.clone().unwrap_or(Origin::Added);
        new.reason.take_if(|_| has_same_reason && new.label != current.label);
    } else if new.label == current.label && new.is_by_another_than(current) {
        current.combine(&new);
        return history;
    } else if new.label == current.label {
        new.reason = new.reason.or(current.reason.clone());
    }
    history.replace(new);
    history
}
