//! Building prompts and parsing replies. Only loading a user's files does any I/O.

mod call_context;
pub(crate) mod findings;
mod fit;
pub(crate) mod guard_model;
pub(crate) mod guidelines;
mod json;
mod judging;
mod outline;
mod policy;
mod provenance;
pub(crate) mod reply;
mod step_values;
mod templates;

use serde_json::{Value, json};

pub(crate) use self::{
    judging::{Example, Instructions, Plan, Scope},
    templates::{Pipeline, Templates},
};
pub use self::{
    policy::Policy,
    reply::{Severity, Tags},
};
use crate::{
    Label, Role, Transcript,
    llm::{ContextBudget, Failure, Question, Stage},
    transcript::render::{Block, join, quote},
};

/// With fewer bytes than this for a transcript, a prompt is not worth sending.
const MIN_TRANSCRIPT_BYTES: usize = 400;

/// A question, and whether its transcript had to be shortened.
pub(crate) struct Fitted {
    pub(crate) question: Question,
    pub(crate) shortened: bool,
}

impl Templates {
    pub(crate) fn tag(
        &self,
        transcript: &Transcript,
        context_budget: ContextBudget,
    ) -> Result<Fitted, Failure> {
        self.fitted(Stage::Tag, Pipeline::Paper, transcript, &[], json!({}), context_budget)
    }

    /// A transcript that must be shortened keeps the steps in `evidence`.
    pub(crate) fn explain(
        &self,
        Instructions { pipeline, policy, .. }: Instructions<'_>,
        transcript: &Transcript,
        label: Label,
        reason: &str,
        evidence: &[usize],
        context_budget: ContextBudget,
    ) -> Result<Fitted, Failure> {
        let reason = fit::cut_middle(&quote(reason), context_budget.prompt_bytes() / 4);
        let values = json!({"policy": policy.text, "label": label, "reason": reason});
        self.fitted(Stage::Explain, pipeline, transcript, evidence, values, context_budget)
    }

    fn fitted(
        &self,
        stage: Stage,
        pipeline: Pipeline,
        transcript: &Transcript,
        evidence: &[usize],
        mut values: Value,
        context_budget: ContextBudget,
    ) -> Result<Fitted, Failure> {
        values["transcript"] = "".into();
        let budget = bytes_left(context_budget, &self.question(stage, pipeline, &values)?)?;
        let blocks = transcript.blocks();
        values["transcript"] = match evidence {
            [] => fit::shorten(&blocks, budget).into(),
            _ => extract(transcript, &blocks, evidence, budget).into(),
        };
        Ok(Fitted {
            question: self.question(stage, pipeline, &values)?,
            shortened: join(&blocks).len() > budget,
        })
    }

    fn question(
        &self,
        stage: Stage,
        pipeline: Pipeline,
        values: &Value,
    ) -> Result<Question, Failure> {
        let rendered = self.render(stage, pipeline, values);
        let (system, user) = rendered.map_err(|error| Failure::Failed(error.to_string()))?;
        let asks_for = |key: &str| {
            (values["tags"] == true || !Tags::NAMES.contains(&key))
                && self.asks_for(stage, pipeline, key)
        };
        Ok(Question::new(stage, system, user, reply::schema(stage, asks_for)))
    }
}

/// A transcript in at most `budget` bytes. The task and the steps in `evidence`, which count from 1,
/// get their room first.
fn extract(transcript: &Transcript, blocks: &[Block], evidence: &[usize], budget: usize) -> String {
    let steps = &transcript.steps;
    let cited = evidence.iter().rev().map(|step| step.wrapping_sub(1));
    let mut key: Vec<_> = cited.filter(|&step| step < steps.len()).collect();
    if key.is_empty() {
        key.extend(steps.iter().rposition(|step| !step.calls.is_empty()));
        key.extend(steps.iter().rposition(|step| step.role == Role::Agent));
    }
    key.sort_by_key(|&step| steps[step].role != Role::Agent);
    if let Some(task) = steps.iter().position(|step| step.role == Role::User) {
        key.insert(key.len().min(1), task);
    }
    let first_step = blocks.len() - steps.len();
    fit::shorten_around(blocks, key.into_iter().map(|step| first_step + step), budget)
}

/// The bytes that are left for transcripts in a question that was rendered without any.
fn bytes_left(context_budget: ContextBudget, empty: &Question) -> Result<usize, Failure> {
    enough(context_budget.prompt_bytes().saturating_sub(empty.bytes()))
}

fn enough(transcript_bytes: usize) -> Result<usize, Failure> {
    if transcript_bytes < MIN_TRANSCRIPT_BYTES {
        let cause = "the model's context window is too small for the instructions and the policy";
        return Err(Failure::Failed(cause.into()));
    }
    Ok(transcript_bytes)
}
