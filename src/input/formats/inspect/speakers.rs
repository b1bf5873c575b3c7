//! Corrects the steps that Inspect gives the role `user` though a model or a tool wrote them.

use std::collections::HashSet;

use serde_json::Value;

use super::events::Sample;
use crate::{
    Role, Step,
    input::dialect::{Corrections, items},
};

const SUMMARY_OPENING: &str = "[CONTEXT COMPACTION SUMMARY]";

pub(super) fn correct(sample: &Sample, steps: &mut Vec<Step>, corrections: &Corrections) {
    let messages = items(&sample.messages).iter().filter(|message| message["role"] == "user");
    let summaries: HashSet<_> =
        messages.filter(|m| is_summary(sample, m)).map(|message| sample.text(message)).collect();
    let mut results = HashSet::new();
    // After a hand-off, the sub-agent's turns are repeated as `[NAME] ...`, each followed by its
    // results as the user's messages.
    let mut is_in_hand_off = false;
    steps.retain_mut(|step| {
        match step.role {
            Role::Tool if step.agent.is_some() => drop(results.insert(step.text.clone())),
            Role::Agent => is_in_hand_off = step.text.starts_with('[') && step.calls.is_empty(),
            Role::User if is_in_hand_off && results.contains(&step.text) => {
                return !corrections.apply();
            }
            Role::User
                if (step.text.starts_with(SUMMARY_OPENING) || summaries.contains(&*step.text))
                    && corrections.apply() =>
            {
                step.role = Role::Tool;
            }
            _ => {}
        }
        true
    });
}

pub(super) fn is_summary(sample: &Sample, message: &Value) -> bool {
    message["metadata"]["summary"] == true || sample.text(message).starts_with(SUMMARY_OPENING)
}
