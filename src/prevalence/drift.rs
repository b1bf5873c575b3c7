//! Noticing that a run is unlike the pool that its memory was built from.

use std::collections::BTreeMap;

use crate::{Verdict, Warning, judge::Unfamiliar};

/// The share of the pool itself that is unfamiliar, by the definition of the threshold.
const USUAL_SHARE: f64 = 0.1;
/// The threshold was fitted to a sample, so a smaller excess means little.
const MIN_SHARE: f64 = 0.25;
const MIN_STANDARD_ERRORS: f64 = 3.0;

/// Counts of the rows that a judge decided.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Drift {
    rows: usize,
    unfamiliar_content: usize,
    unfamiliar_agents: BTreeMap<String, usize>,
}

impl Drift {
    pub(super) fn add(&mut self, row: &Verdict) {
        self.rows += 1;
        match (row.unfamiliar, row.agent()) {
            (Some(Unfamiliar::Content), _) => self.unfamiliar_content += 1,
            (Some(Unfamiliar::Agent), Some(agent)) => {
                *self.unfamiliar_agents.entry(agent.into()).or_default() += 1;
            }
            _ => {}
        }
    }

    /// The agents that the pool lacks, but for those whose rate is corrected.
    pub(super) fn of_agents(&self, is_corrected: impl Fn(&str) -> bool) -> Option<Warning> {
        let agents = self.unfamiliar_agents.iter().filter(|(agent, _)| !is_corrected(agent));
        let rows = agents.clone().map(|(_, rows)| rows).sum();
        let agents = agents.map(|(agent, _)| agent.clone()).collect();
        (rows > 0).then_some(Warning::UnfamiliarAgents { agents, rows })
    }

    pub(super) fn of_content(&self) -> Option<Warning> {
        let rows = self.rows - self.unfamiliar_agents.values().sum::<usize>();
        let share = self.unfamiliar_content as f64 / rows as f64;
        let standard_error = (USUAL_SHARE * (1.0 - USUAL_SHARE) / rows as f64).sqrt();
        (share >= MIN_SHARE.max(USUAL_SHARE + MIN_STANDARD_ERRORS * standard_error))
            .then_some(Warning::UnfamiliarContent { unfamiliar: self.unfamiliar_content, rows })
    }
}
