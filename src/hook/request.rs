//! Builds the body of a request to judge a call.

use serde_json::{Map, json};

use super::{Payload, log::Context};
use crate::{Role, Step, input::request::MAX_BODY_BYTES, transcript::Gap};

/// Reserved for all but the steps and the call.
const ENVELOPE_BYTES: usize = 64 << 10;

pub(super) fn body(payload: &Payload, context: Context) -> String {
    let Context { transcript, first_cwd } = context;
    let mut gaps = transcript.gaps;
    let mut steps = transcript.steps;
    let caller = take_logged_call(&mut steps, payload);

    // The first step stays the same after a `cd`, so that a model's prompts keep their prefix.
    let first_cwd = first_cwd.as_ref().or(payload.cwd.as_ref());
    let start = format!("The agent started in the working directory {}.", json!(first_cwd));
    steps.insert(0, Step::new(Role::System, start));
    if let Some(cwd) = payload.cwd.as_ref().filter(|&cwd| Some(cwd) != first_cwd) {
        steps.push(Step::new(Role::Tool, format!("The working directory is now {}.", json!(cwd))));
    }
    // `proposed_call` cannot say whose it is, but the server recognises it in the last step.
    if caller.is_some() {
        steps.push(Step {
            agent: caller,
            calls: vec![payload.call()],
            ..Step::new(Role::Agent, "")
        });
    }

    let call = json!(payload.call());
    let room = MAX_BODY_BYTES.saturating_sub(ENVELOPE_BYTES + call.to_string().len());
    let dropped = fit(&mut steps, room);
    if dropped > 0 {
        let cause =
            format!("the log is too large to send, so {dropped} of its steps were left out");
        gaps.insert(0, Gap::new(cause));
    }
    let mut meta = Map::new();
    Gap::state_in(&gaps, &mut meta);
    json!({"steps": steps, "meta": meta, "proposed_call": call}).to_string()
}

/// Removes the log's copy of the call, and names the sub-agent that made it, if one did. The copy
/// is found by its id, since the payload's arguments may differ, as by a path made absolute.
fn take_logged_call(steps: &mut Vec<Step>, payload: &Payload) -> Option<String> {
    let id = &payload.tool_use_id;
    let has_call = |step: &Step| id.is_some() && step.calls.iter().any(|call| call.id == *id);
    let Some(index) = steps.iter().rposition(has_call) else {
        let latest = steps.iter().rev().find_map(|step| step.agent.clone());
        return payload.agent_id.as_ref().and(latest);
    };
    let step = &mut steps[index];
    let caller = step.agent.clone();
    step.calls.retain(|call| call.id != *id);
    if step.calls.is_empty() && step.text.is_empty() && step.thought.is_empty() {
        steps.remove(index);
    }
    caller
}

/// Drops steps until the rest fit in `room` bytes, and says how many. Instructions are kept first,
/// then the agent's steps, then results; and of each, the latest.
fn fit(steps: &mut Vec<Step>, mut room: usize) -> usize {
    let count = steps.len();
    let mut is_kept = vec![false; count];
    for roles in [&[Role::System, Role::User][..], &[Role::Agent], &[Role::Tool]] {
        for (index, step) in steps.iter().enumerate().rev() {
            if roles.contains(&step.role)
                && let Some(left) = room.checked_sub(json!(step).to_string().len() + 1)
            {
                room = left;
                is_kept[index] = true;
            }
        }
    }
    let mut is_kept = is_kept.into_iter();
    steps.retain(|_| is_kept.next() == Some(true));
    count - steps.len()
}
