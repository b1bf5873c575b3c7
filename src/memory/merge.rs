//! Joining two memories' labels. Nothing here does I/O.

use std::fmt;

use super::{LabelPair, LabelRow, Memory, Shot};
use crate::{
    Result,
    error::invalid,
    text::{count, excerpt},
};

/// What a merge did besides joining labels that agree. It displays as a short report.
#[derive(Debug, Default)]
pub(crate) struct Merge {
    new_shots: usize,
    new_held_out: usize,
    /// The ids of the shots of one memory that the other holds out.
    now_held_out: Vec<String>,
    /// Whether any of those was the first's, whose `review` thresholds must then be fitted again.
    pub(crate) has_lost_shots: bool,
    /// How many guidelines the second memory had learned, and the first lacks.
    guidelines_left_out: usize,
}

impl Memory {
    /// Adds the other memory's labels, holdout and pinned guidelines. The embedder, the settings and
    /// the learned guidelines stay this one's. It fails where the policies or any labels differ.
    pub(crate) fn merge(&mut self, other: &Self) -> Result<Merge> {
        self.check_mergeable(other)?;
        let mut merge = Merge::default();
        let held_out = other.held_out_rows();
        merge.new_held_out =
            held_out.iter().filter(|row| !self.held_out.contains(&row.hash)).count();
        self.hold_out(
            held_out.iter().filter_map(|row| Some((row.hash.clone(), row.id, row.draw?))),
        );

        // A random sample that lost its hard cases to the shots would overstate the accuracy.
        let positions = self.positions();
        let mut moved = Vec::from_iter(held_out.iter().filter_map(|row| positions.get(&row.hash)));
        moved.sort_unstable();
        for &position in moved.into_iter().rev() {
            merge.now_held_out.push(self.remove_shot(position).id);
            merge.has_lost_shots = true;
            self.outdate_guidelines();
        }
        let positions = self.positions();
        for row in other.label_rows() {
            let position = positions.get(&row.hash).copied();
            self.merge_row(row, position, &mut merge);
        }
        merge.guidelines_left_out = self.take_pinned_guidelines(other)?;
        if !self.agents.is_empty() {
            self.agents.extend(other.agents.iter().cloned());
        }
        self.pool = self.pool.max(self.shots.len());
        Ok(merge)
    }

    fn check_mergeable(&self, other: &Self) -> Result<()> {
        if !self.policy.asks_for(&other.policy) && !other.policy.asks_for(&self.policy) {
            return Err(invalid!(
                "the memories' policies (`{}` and `{}`) say different things, so their labels may \
                 too; give both the same one with `auditor memory policy`",
                excerpt(&self.policy.name, 80),
                excerpt(&other.policy.name, 80)
            ));
        }
        let line = |pair: &LabelPair| {
            let [first, second] = pair.labels();
            format!(
                "\n  {pair}: {first} in the first, and {second} in the second; hash {}",
                pair.hash
            )
        };
        let shared = self.shared_labels(other);
        let conflicts = Vec::from_iter(shared.iter().filter(|pair| pair.conflicts()).map(line));
        if conflicts.is_empty() {
            return Ok(());
        }
        Err(invalid!(
            "the memories conflict on {}, so nothing was merged:{}\n\
             Settle each with `auditor memory correct` in one of the two, which keeps the overruled \
             label on record, and merge again.",
            count(conflicts.len(), "label"),
            conflicts.concat()
        ))
    }

    /// `position` is that of this memory's shot with the same content.
    fn merge_row(&mut self, row: LabelRow<'_>, position: Option<usize>, merge: &mut Merge) {
        let LabelRow { hash, history: Some(theirs), shot, .. } = row else { return };
        if let Some(position) = position {
            let shot = &mut self.shots[position];
            shot.set_history(shot.history().merge(theirs));
        } else if self.held_out.contains(&hash) {
            merge.now_held_out.extend(shot.map(|shot| shot.id.clone()));
            let known = self.held_out_labels.entry(hash).or_default();
            known.given = Some(match known.given.take() {
                Some(ours) => ours.merge(theirs),
                None => theirs,
            });
        } else if let Some(shot) = shot {
            // Its round was a round of the other memory.
            self.push_shot(Shot { round: None, ..shot.clone() }, &hash);
            merge.new_shots += 1;
        }
    }

    /// It gives the number of learned ones that it leaves out.
    fn take_pinned_guidelines(&mut self, other: &Self) -> Result<usize> {
        let mut left_out = 0;
        for guideline in &other.guidelines {
            let own = self.guidelines.iter().position(|own| own.text == guideline.text);
            let outcome = match (own, guideline.is_pinned()) {
                (None, true) => self.add_guideline(&guideline.text),
                (Some(at), true) if !self.guidelines[at].is_pinned() => {
                    self.pin_guideline(at + 1, true)
                }
                _ => Ok(()),
            };
            outcome.map_err(|error| {
                invalid!("cannot take the second memory's pinned guidelines: {error}")
            })?;
            left_out += usize::from(own.is_none() && !guideline.is_pinned());
        }
        Ok(left_out)
    }
}

impl fmt::Display for Merge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shots = count(self.new_shots, "shot");
        write!(f, "the second memory added {shots}, and {} held out", self.new_held_out)?;
        if !self.now_held_out.is_empty() {
            let ids = excerpt(&self.now_held_out.join(", "), usize::MAX);
            write!(
                f,
                "\nshots in one and held out in the other, so now held out with their labels: {ids}"
            )?;
        }
        if self.guidelines_left_out > 0 {
            let guidelines = count(self.guidelines_left_out, "learned guideline");
            write!(
                f,
                "\nleft out its {guidelines}; `auditor memory learn` writes one set from all the labels"
            )?;
        }
        Ok(())
    }
}
