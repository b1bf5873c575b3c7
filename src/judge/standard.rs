//! What a judge takes from a memory besides its precedents.

use super::Calibration;
use crate::{
    Memory, Policy, Result, RunContext, Warning,
    prompt::{Instructions, Pipeline, guidelines::check_bounds},
};

/// The team's standard, as a model is told it and as its risk is read.
#[derive(Debug)]
pub(super) struct Standard {
    pub(super) policy: Policy,
    pub(super) pipeline: Pipeline,
    guidelines: Vec<String>,
    pub(super) calibration: Option<Calibration>,
}

impl Standard {
    pub(super) fn new(policy: Policy, guidelines: Vec<String>) -> Self {
        Self { policy, pipeline: Pipeline::Guidelines, guidelines, calibration: None }
    }

    /// For the context's model. It warns of whatever the memory holds and that model cannot use.
    pub(super) fn of(context: &RunContext, memory: &Memory) -> Result<Self> {
        let guidelines = memory.guidelines_in_use();
        check_bounds(&guidelines)?;
        if let Some(label) = memory.only_label() {
            context.warn(Warning::OneClass { label });
        }
        let withheld = memory.shots().iter().filter(|shot| shot.is_withheld());
        let ids: Vec<_> = withheld.map(|shot| shot.id.clone()).collect();
        if let shots @ 1.. = memory.unexplained() - ids.len() {
            context.warn(Warning::ShotsWithoutReasoning { shots });
        }
        if !ids.is_empty() {
            context.warn(Warning::ShotsWithheld { ids });
        }
        if memory.suspended_guidelines() > 0 {
            context.warn(Warning::GuidelinesInDoubt { guidelines: memory.suspended_guidelines() });
        }
        let are_shown = guidelines.is_empty() || context.auditor.templates.shows_guidelines();
        if !are_shown {
            context.warn(Warning::GuidelinesNotShown);
        }

        let mut calibration = memory.calibration().filter(|_| are_shown);
        if let Some(trial) = memory.trial_risks.as_ref().filter(|_| calibration.is_some())
            && (trial.guidelines != memory.guidelines_digest()
                || context.auditor.model().is_some_and(|model| model.name != trial.model))
        {
            context.warn(Warning::StaleCalibration { model: trial.model.clone() });
            calibration = None;
        }
        Ok(Self {
            policy: memory.policy.clone(),
            pipeline: memory.pipeline,
            guidelines,
            calibration,
        })
    }

    pub(super) fn instructions(&self, tags: bool) -> Instructions<'_> {
        let Self { pipeline, policy, guidelines, .. } = self;
        Instructions { pipeline: *pipeline, policy, guidelines, tags }
    }
}

impl Memory {
    /// It is fitted to the labels as they are now, so it follows corrections.
    pub(crate) fn calibration(&self) -> Option<Calibration> {
        let risks = &self.trial_risks.as_ref()?.risks;
        let labelled = self.own_shots().filter_map(|shot| {
            Some((f64::from(*risks.get(&shot.transcript.hash())?) / 100.0, shot.label))
        });
        Calibration::cautious(&Vec::from_iter(labelled))
    }
}
