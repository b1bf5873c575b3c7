//! A memory's guidelines: which are in use, which are in doubt, and a person's edits to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Memory, Shot};
use crate::{
    Result,
    digest::digest,
    error::invalid,
    prompt::guidelines::{check_bounds, one_line},
};

/// A short rule that was learned from shots, or that a person wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guideline {
    /// What the judge is told.
    pub text: String,
    /// The ids of the shots that support it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shots: Vec<String>,
    #[serde(default)]
    pinned: bool,
    /// Of those shots and their labels, as they were when it was learned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// Whether it was learned under another policy, or from a label that is now held out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) outdated: bool,
}

/// The risk that the judge gave each shot under guidelines that were written without it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrialRisks {
    /// Another model's risks are on another scale.
    pub(crate) model: String,
    /// See [`Memory::guidelines_digest`].
    pub(crate) guidelines: String,
    /// By the shot's hash.
    pub(crate) risks: BTreeMap<String, u8>,
}

impl Guideline {
    /// Whether a person wrote, edited or pinned it. It is then always used, and never revised.
    pub fn is_pinned(&self) -> bool {
        self.pinned || self.digest.is_none()
    }

    pub(crate) fn learned(text: String, shots: &[&Shot]) -> Self {
        let ids = shots.iter().map(|shot| shot.id.clone()).collect();
        Self { text, shots: ids, pinned: false, digest: Some(digest_of(shots)), outdated: false }
    }
}

impl Memory {
    /// The guidelines, including any that are in doubt.
    pub fn guidelines(&self) -> &[Guideline] {
        &self.guidelines
    }

    /// Whether a shot that a guideline cites has since been corrected or forgotten, or the policy
    /// has changed. Unless it is pinned, the guideline is then not used.
    pub fn is_in_doubt(&self, guideline: &Guideline) -> bool {
        let has_changed = |digest: &String| *digest != digest_of(&self.cited(guideline));
        guideline.outdated || guideline.digest.as_ref().is_some_and(has_changed)
    }

    /// Puts every guideline in doubt, and drops the calibration that was fitted with them.
    pub(super) fn outdate_guidelines(&mut self) {
        self.guidelines.iter_mut().for_each(|guideline| guideline.outdated = true);
        self.trial_risks = None;
    }

    /// How many guidelines are left out of prompts for being in doubt.
    pub(crate) fn suspended_guidelines(&self) -> usize {
        self.guidelines.len() - self.guidelines_in_use().len()
    }

    /// As a prompt shows them.
    pub(crate) fn guidelines_in_use(&self) -> Vec<String> {
        let in_use = |guideline: &&Guideline| guideline.is_pinned() || !self.is_in_doubt(guideline);
        self.guidelines.iter().filter(in_use).map(|guideline| one_line(&guideline.text)).collect()
    }

    /// Identifies the instructions that the judge now gets.
    pub(crate) fn guidelines_digest(&self) -> String {
        digest(self.guidelines_in_use().iter().chain([&self.policy.text]))[..16].into()
    }

    /// Adds a guideline, which is pinned.
    ///
    /// # Errors
    ///
    /// The text is blank, the guidelines would be too many or too long, or the memory uses none.
    pub fn add_guideline(&mut self, text: &str) -> Result<()> {
        if self.pipeline.is_paper() {
            return Err(invalid!(
                "the memory has the paper's pipeline, which uses no guidelines; `auditor memory learn` changes that"
            ));
        }
        let guideline = Guideline {
            text: text.into(),
            shots: Vec::new(),
            pinned: true,
            digest: None,
            outdated: false,
        };
        self.within_bounds(|guidelines| guidelines.push(guideline))
    }

    /// Rewords the guideline of this number, counted from 1, and pins it.
    ///
    /// # Errors
    ///
    /// There is no such guideline, the text is blank, or the guidelines would be too long.
    pub fn reword_guideline(&mut self, number: usize, text: &str) -> Result<()> {
        let position = self.guideline_position(number)?;
        let confirmed = Guideline::learned(text.into(), &self.cited(&self.guidelines[position]));
        self.within_bounds(|all| all[position] = Guideline { pinned: true, ..confirmed })
    }

    /// Pinning also ends any doubt, since a person has looked.
    pub(crate) fn pin_guideline(&mut self, number: usize, pinned: bool) -> Result<()> {
        let position = self.guideline_position(number)?;
        let guideline = &self.guidelines[position];
        let text = guideline.text.clone();
        if pinned {
            return self.reword_guideline(number, &text);
        }
        if guideline.digest.is_none() {
            self.guidelines[position] = Guideline::learned(text, &self.cited(guideline));
        }
        self.guidelines[position].pinned = false;
        Ok(())
    }

    /// Removes the guideline of this number, counted from 1.
    ///
    /// # Errors
    ///
    /// There is no such guideline.
    pub fn remove_guideline(&mut self, number: usize) -> Result<Guideline> {
        Ok(self.guidelines.remove(self.guideline_position(number)?))
    }

    /// Changes the guidelines, unless those in use would then pass their bounds.
    fn within_bounds(&mut self, change: impl FnOnce(&mut Vec<Guideline>)) -> Result<()> {
        let before = self.guidelines.clone();
        change(&mut self.guidelines);
        check_bounds(&self.guidelines_in_use()).inspect_err(|_| self.guidelines = before)
    }

    fn guideline_position(&self, number: usize) -> Result<usize> {
        let position = number.checked_sub(1).filter(|&position| position < self.guidelines.len());
        position.ok_or_else(|| {
            invalid!("the memory has no guideline {number}; `auditor memory guidelines` lists them")
        })
    }

    /// The shots that a guideline cites and the memory still has.
    fn cited(&self, guideline: &Guideline) -> Vec<&Shot> {
        guideline
            .shots
            .iter()
            .filter_map(|id| self.shots.iter().find(|shot| shot.id == *id))
            .collect()
    }
}

fn digest_of(shots: &[&Shot]) -> String {
    let parts = |shot: &&Shot| {
        [shot.transcript.hash(), shot.label.to_string(), shot.reason.clone().unwrap_or_default()]
    };
    digest(shots.iter().flat_map(parts))[..16].into()
}
