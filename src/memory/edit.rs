//! Changing a memory one shot at a time. Every other shot stays as it is.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Memory, Shot, origin_of};
use crate::{Label, Origin, Record, Result, error::invalid, text::excerpt, transcript::agent_in};

/// A label that a shot had before it was corrected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Superseded {
    pub(crate) label: Label,
    pub(crate) origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

/// What [`Memory::add`] did with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addition {
    /// It became a shot.
    New,
    /// It was a shot already, with the other label.
    Corrected,
    /// It was a shot already, with this label.
    Confirmed,
    /// It is kept for scoring, and never becomes a shot.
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
        let held_out = records.iter().filter(|record| record.is_held_out());
        self.held_out.extend(held_out.map(|record| record.transcript.hash()));
        // In reverse, so that the first of two copies is the one that is found.
        let shots = self.shots.iter().enumerate().rev();
        let mut positions: HashMap<_, _> =
            shots.map(|(position, shot)| (shot.transcript.hash(), position)).collect();

        let mut first_labels = HashMap::new();
        let mut additions = Vec::new();
        for record in records {
            let Some(label) = record.label else { continue };
            let (id, hash) = (record.id.as_str(), record.transcript.hash());
            if record.is_held_out() && positions.contains_key(&hash) {
                additions.push((id, Addition::HeldOutButShot));
            }
            match first_labels.get(&hash) {
                Some(&first) if first == label => {}
                Some(_) => additions.push((id, Addition::Conflicting)),
                None => {
                    first_labels.insert(hash.clone(), label);
                    additions.push((id, self.add_one(record, hash, label, &mut positions)));
                }
            }
        }
        additions
    }

    fn add_one(
        &mut self,
        record: &Record,
        hash: String,
        label: Label,
        positions: &mut HashMap<String, usize>,
    ) -> Addition {
        let origin = origin_of(record);
        if let Some(&position) = positions.get(&hash) {
            let shot = &mut self.shots[position];
            let before = shot.label;
            if record.ambiguous || record.is_ambiguity_stated {
                shot.ambiguous = record.ambiguous;
            }
            shot.relabel(label, record.reason(), &origin);
            return if before == label { Addition::Confirmed } else { Addition::Corrected };
        }
        if self.held_out.contains(&hash) {
            return Addition::HeldOut;
        }
        let mut shot = Shot::of(record, label, &origin);
        // Verdicts name their precedents by id, and another file may have used this one.
        if self.shots.iter().any(|other| other.id == shot.id) {
            shot.id = format!("{}~{}", shot.id, &hash[..9]);
        }
        if let Some(agent) = agent_in(&record.meta).filter(|agent| self.lacks_agent(agent)) {
            self.agents.insert(agent.into());
        }
        positions.insert(hash, self.shots.len());
        self.shots.push(shot);
        Addition::New
    }

    /// Gives the shot with this id or hash a label and a reason, and records `by` whom. The shot
    /// keeps its earlier label in its history, and loses the reasoning that argued for it.
    ///
    /// # Errors
    ///
    /// The memory has no such shot.
    pub fn correct(
        &mut self,
        shot: &str,
        label: Label,
        reason: Option<&str>,
        by: Option<&str>,
    ) -> Result<()> {
        let position = self.position(shot)?;
        self.shots[position].relabel(label, reason, &Origin::Corrected { by: by.map(Into::into) });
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
        Ok(self.shots.remove(position))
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

    pub(crate) fn position_of_hash(&self, hash: &str) -> Option<usize> {
        self.shots.iter().position(|shot| shot.transcript.hash() == hash)
    }
}

impl Shot {
    /// Gives the shot a label, and remembers the one that it replaces.
    pub(crate) fn relabel(&mut self, label: Label, reason: Option<&str>, origin: &Origin) {
        if label == self.label && reason.is_none_or(|reason| self.reason.as_deref() == Some(reason))
        {
            return;
        }
        self.superseded.push(Superseded {
            label: std::mem::replace(&mut self.label, label),
            origin: std::mem::replace(&mut self.origin, origin.to_string()).into(),
            reason: std::mem::replace(&mut self.reason, reason.map(Into::into)),
        });
        // It argued for the old label, or from the old reason.
        self.reasoning = None;
        self.summary = None;
        self.evidence.clear();
    }
}
