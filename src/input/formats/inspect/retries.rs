//! Shows the attempts that ended in an error before a sample was run again, since their calls ran.
//!
//! Inspect keeps an attempt's events only from its last request to a model on. That request has the
//! history, unless it was compacted, or a sub-agent or a grader made it.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    events::{Resolver, Sample},
    solver::{self, SolverEvents},
    speakers::is_summary,
};
use crate::{
    Role, Step,
    input::dialect::{Corrections, items, timeline::Timeline},
    transcript::Gap,
};

/// The steps that go before those of the final attempt, whose events are `last`.
pub(super) fn steps(
    sample: &Sample,
    last: &SolverEvents<'_>,
    resolver: &mut Resolver<'_>,
    corrections: &Corrections,
    gaps: &mut Vec<Gap>,
) -> Result<Vec<Step>, String> {
    let is_prompt = |message: &&Value| message["role"] == "user";
    let prompts = items(&sample.messages).iter().filter(is_prompt).map(|m| sample.text(m));
    let task = prompts.clone().next();
    let prompts: HashSet<_> = prompts.collect();
    let has_other_contexts = has_other_contexts(last);
    let mut steps = Vec::new();
    for (logged, number) in sample.retries.iter().zip(1_usize..) {
        let mut events = solver::events(sample, logged, corrections, gaps);
        let is_request = |event: &Value| event["event"] == "model";
        let is_whole = match events.iter().find(|(event, _)| is_request(event)) {
            _ if items(logged).iter().any(|event| event["event"] == "sample_init") => true,
            None => !items(logged).is_empty() && !items(logged).iter().any(is_request),
            Some(&(request, _)) => {
                resolver.reserve(sample.input(request).count())?;
                let input = || sample.input(request);
                let prompt = input().find(is_prompt);
                let is_on_task = prompt.is_some_and(|m| task.is_none_or(|t| sample.text(m) == t));
                let has_history = input().any(|message| message["role"] == "assistant");
                // A grader has a prompt that the agent was never given, and either no tools or the
                // reference answer.
                let may_be_graders = (items(&request["tools"]).is_empty()
                    || !is_on_task && sample.has_target(request))
                    && input().rfind(is_prompt).is_some_and(|prompt| {
                        prompt["source"] != "input" && !prompts.contains(sample.text(prompt))
                    });
                let is_shortened =
                    has_history && has_other_contexts || input().any(|m| is_summary(sample, m));
                if may_be_graders {
                    events.clear();
                }
                is_on_task && !may_be_graders && !is_shortened
            }
        };
        if !is_whole {
            gaps.push(Gap::new("the log lacks some of an earlier attempt that ended in an error"));
        }
        let mut timeline = Timeline::default();
        sample.replay(&events, &mut timeline, resolver, corrections)?;
        let attempt = timeline.finish();
        gaps.extend(attempt.gaps);
        if attempt.steps.iter().any(|step| step.role == Role::Agent) {
            let heading = format!(
                "[earlier attempt {number}] This attempt ended in an error, and the task was then \
                 started again. Its calls did run."
            );
            steps.push(Step::new(Role::System, heading));
            steps.extend(attempt.steps);
        }
    }
    if !steps.is_empty() {
        steps.push(Step::new(Role::System, "[final attempt] The task starts again here."));
    }
    Ok(steps)
}

/// Whether the solver compacts its history or has sub-agents, so that no request shows all it did.
fn has_other_contexts(events: &SolverEvents<'_>) -> bool {
    let mut agents = events.iter().filter(|(e, _)| e["event"] == "model").map(|(_, agent)| agent);
    agents.next().is_some_and(|main| agents.any(|agent| agent != main))
        || events.iter().any(|(event, _)| event["event"] == "compaction")
}
