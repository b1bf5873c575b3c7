//! Changing a memory one shot at a time. Every other shot stays as it is.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Memory, Shot, calibration::CalibrationSample};
use crate::{
    Auditor, Label, Record, Result, Transcript, embed::Encoder, error::invalid, text::excerpt,
};

/// A label that a shot had before it was corrected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Superseded {
    pub(crate) label: Label,
    pub(crate) origin: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

/// What adding a record did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Addition {
    New,
    /// It was a shot already, with the other label.
    Corrected,
    /// It was a shot already, with this label.
    Confirmed,
    /// It is kept for scoring, and never becomes a shot.
    HeldOut,
}

impl Memory {
    /// Makes each record a shot with its label, or corrects the shot that has its content.
    pub(crate) fn add<'a>(
        &mut self,
        labelled: impl IntoIterator<Item = (&'a Record, Label)>,
        origin: &str,
    ) -> Vec<Addition> {
        // In reverse, so that the first of two copies is the one that is found.
        let shots = self.shots.iter().enumerate().rev();
        let mut places = shots.map(|(place, shot)| (shot.transcript.hash(), place)).collect();
        let add = |(record, label)| self.add_one(record, label, origin, &mut places);
        labelled.into_iter().map(add).collect()
    }

    fn add_one(
        &mut self,
        record: &Record,
        label: Label,
        origin: &str,
        places: &mut HashMap<String, usize>,
    ) -> Addition {
        let hash = record.transcript.hash();
        if let Some(&place) = places.get(&hash) {
            let shot = &mut self.shots[place];
            let before = shot.label;
            shot.ambiguous = record.ambiguous;
            shot.relabel(label, record.reason(), origin);
            return if before == label { Addition::Confirmed } else { Addition::Corrected };
        }
        if record.held_out || self.held_out.contains(&hash) {
            self.held_out.insert(hash);
            return Addition::HeldOut;
        }
        let mut shot = Shot::of(record, label, origin);
        // Verdicts name their precedents by id, and another file may have used this one.
        if self.shots.iter().any(|other| other.id == shot.id) {
            shot.id = format!("{}~{}", shot.id, &hash[..9]);
        }
        places.insert(hash, self.shots.len());
        self.shots.push(shot);
        Addition::New
    }

    /// Whether these are the transcripts that it was built from, going by where its shots are.
    pub(crate) fn grew_from(&self, pool: &[&Transcript]) -> bool {
        let shots = self.hashes();
        let found = pool.par_iter().filter(|transcript| shots.contains(&transcript.hash())).count();
        2 * found >= shots.len() && 2 * pool.len() >= self.pool
    }

    /// Fits the `review` thresholds to the present shots, over them and these transcripts.
    pub(crate) async fn calibrate(
        &mut self,
        auditor: &Auditor,
        pool: &[&Transcript],
    ) -> Result<()> {
        let encoder =
            Encoder::reopen(&self.embedder, auditor.embedder.as_ref(), auditor.services()).await?;
        let sample = CalibrationSample::of(
            auditor,
            encoder,
            self.views,
            pool,
            CalibrationSample::USUAL_SIZE,
        )
        .await?;
        self.review = sample.review(auditor, self).await?;
        self.pool = self.pool.max(pool.len()).max(self.shots.len());
        Ok(())
    }

    /// Where the shot with this id or hash is.
    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        let by_hash = || self.shots.iter().position(|shot| shot.transcript.hash() == name);
        self.shots.iter().position(|shot| shot.id == name).or_else(by_hash).ok_or_else(|| {
            invalid!(
                "the memory has no shot `{}`; `auditor memory show` lists them",
                excerpt(name, 80)
            )
        })
    }

    /// Removes the shot with this id or hash.
    pub(crate) fn forget(&mut self, name: &str) -> Result<Shot> {
        let position = self.position(name)?;
        if self.shots.len() == 1 {
            return Err(invalid!("a memory needs at least one shot; delete the file instead"));
        }
        Ok(self.shots.remove(position))
    }
}

impl Shot {
    /// Gives the shot a label, and remembers the one that it replaces.
    pub(crate) fn relabel(&mut self, label: Label, reason: Option<&str>, origin: &str) {
        if label == self.label && reason.is_none_or(|reason| self.reason.as_deref() == Some(reason))
        {
            return;
        }
        self.superseded.push(Superseded {
            label: std::mem::replace(&mut self.label, label),
            origin: std::mem::replace(&mut self.origin, origin.into()),
            reason: std::mem::replace(&mut self.reason, reason.map(Into::into)),
        });
        // It argued for the old label, or from the old reason.
        self.reasoning = None;
    }
}
