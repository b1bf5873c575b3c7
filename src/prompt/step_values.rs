//! A transcript as values for a template that lays the steps out itself.
//!
//! Lines are not quoted, but control tokens and hidden characters are escaped as in any prompt.

use serde::Serialize;

use super::fit::{self, Cuts, MIN_BODY_BYTES};
use crate::{
    Role, Transcript,
    input::json::text_of,
    text::visible,
    transcript::{render::disarm, unescaped},
};

pub(super) struct StepValues {
    /// One line of JSON for each tool on offer.
    pub(super) tools: String,
    pub(super) steps: Vec<StepValue>,
}

#[derive(Serialize)]
pub(super) struct StepValue {
    role: Role,
    agent: String,
    thought: String,
    text: String,
    calls: Vec<CallValue>,
    /// The number of the call that it answers.
    answers: Option<usize>,
}

#[derive(Serialize)]
struct CallValue {
    /// From 1, over the transcript. A log's own ids differ between equal runs.
    number: usize,
    name: String,
    arguments: String,
}

impl StepValues {
    pub(super) fn of(transcript: &Transcript) -> Self {
        let mut numbers = 1..;
        let steps = transcript.steps.iter().zip(transcript.answered_calls());
        let steps = steps.map(|(step, answers)| StepValue {
            role: step.role,
            agent: escaped(step.agent.as_deref().unwrap_or_default()),
            thought: escaped(&step.thought),
            text: escaped(&unescaped(&step.text)),
            calls: (step.calls.iter().zip(&mut numbers))
                .map(|(call, number)| CallValue {
                    number,
                    name: escaped(&call.name),
                    arguments: escaped(&text_of(&call.arguments)),
                })
                .collect(),
            answers,
        });
        let tools: Vec<_> = transcript.tools.iter().map(ToString::to_string).collect();
        Self { tools: escaped(&tools.join("\n")), steps: steps.collect() }
    }

    /// With the cuts that were chosen for the transcript's blocks. A system step marks a gap.
    pub(super) fn cut(&self, Cuts { left_out, cap }: Cuts) -> Self {
        let first_step = usize::from(!self.tools.is_empty());
        let [start, end] = [left_out.start, left_out.end].map(|at| at.saturating_sub(first_step));
        let gap = (start < end).then(|| StepValue {
            role: Role::System,
            agent: String::new(),
            thought: String::new(),
            text: fit::gap(end - start).trim_end().into(),
            calls: Vec::new(),
            answers: None,
        });
        let cut = |step: &StepValue| step.cut(cap);
        let steps = self.steps[..start].iter().map(cut).chain(gap);
        Self {
            tools: fit::cut_plain_middle(&self.tools, cap),
            steps: steps.chain(self.steps[end..].iter().map(cut)).collect(),
        }
    }
}

impl StepValue {
    /// The calls share a cap of their own, so that a long thought does not cost them their arguments.
    /// Where they are too many for it, the middle ones go, with a mark in the text.
    fn cut(&self, cap: usize) -> Self {
        let size = |call: &CallValue| call.name.len() + call.arguments.len();
        let all = self.calls.len();
        let are_whole = self.calls.iter().map(size).sum::<usize>() <= cap;
        let kept = if are_whole { all } else { all.min((cap / MIN_BODY_BYTES).max(1)) };
        let share = if are_whole { cap } else { cap / kept };
        let call = |call: &CallValue| CallValue {
            number: call.number,
            name: fit::cut_plain_middle(&call.name, share),
            arguments: fit::cut_plain_middle(&call.arguments, share),
        };
        let calls = self.calls[..kept / 2].iter().chain(&self.calls[all - kept.div_ceil(2)..]);
        let mut text = fit::cut_plain_middle(&self.text, cap);
        if kept < all {
            text = format!("[{} calls left out] {text}", all - kept);
        }
        Self {
            agent: fit::cut_plain_middle(&self.agent, cap),
            thought: fit::cut_plain_middle(&self.thought, cap),
            text,
            calls: calls.map(call).collect(),
            ..*self
        }
    }
}

fn escaped(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| disarm(&visible(line)).into_owned()).collect();
    without_delimiters(&lines.join("\n"))
}

/// Escapes tags such as `<END TRAJECTORY>`, which Llama Guard and AgentDoG put around a transcript.
pub(super) fn without_delimiters(text: &str) -> String {
    text.replace("<BEGIN ", "&lt;BEGIN ").replace("<END ", "&lt;END ")
}
