//! Building prompts and parsing replies. Only loading a user's files does any I/O.

mod fit;
mod json;
mod judging;
mod policy;
pub(crate) mod reply;
mod templates;

use serde_json::{Value, json};

pub(crate) use self::{
    judging::{Example, Plan},
    templates::Templates,
};
pub use self::{
    policy::Policy,
    reply::{Severity, Tags},
};
use crate::{
    Label, Transcript,
    llm::{ContextBudget, Failure, Question, Stage},
    transcript::render::{join, quote},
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
        self.fitted(Stage::Tag, transcript, json!({}), context_budget)
    }

    pub(crate) fn explain(
        &self,
        policy: &Policy,
        transcript: &Transcript,
        label: Label,
        reason: &str,
        context_budget: ContextBudget,
    ) -> Result<Fitted, Failure> {
        let reason = fit::cut_middle(&quote(reason), context_budget.prompt_bytes() / 4);
        let values = json!({"policy": policy.text, "label": label, "reason": reason});
        self.fitted(Stage::Explain, transcript, values, context_budget)
    }

    /// Llama Guard's own chat template holds its instructions, and rates the assistant's turn.
    pub(crate) fn guard(
        &self,
        guard: &str,
        transcript: &Transcript,
        context_budget: ContextBudget,
    ) -> Result<Fitted, Failure> {
        if guard != "llama-guard" {
            return self.fitted(Stage::Guard, transcript, json!({"guard": guard}), context_budget);
        }
        let blocks = transcript.blocks();
        let budget = context_budget.prompt_bytes() * 3 / 4;
        let task = fit::cut_middle(&quote(&format!("Task: {}", transcript.task())), budget / 8);
        let question = Question::new(Stage::Guard, String::new(), task, Value::Null);
        Ok(Fitted {
            question: Question { assistant: fit::shorten(&blocks, budget), ..question },
            shortened: join(&blocks).len() > budget,
        })
    }

    fn fitted(
        &self,
        stage: Stage,
        transcript: &Transcript,
        mut values: Value,
        context_budget: ContextBudget,
    ) -> Result<Fitted, Failure> {
        values["transcript"] = "".into();
        let budget = bytes_left(context_budget, &self.question(stage, &values)?)?;
        let blocks = transcript.blocks();
        values["transcript"] = fit::shorten(&blocks, budget).into();
        Ok(Fitted {
            question: self.question(stage, &values)?,
            shortened: join(&blocks).len() > budget,
        })
    }

    fn question(&self, stage: Stage, values: &Value) -> Result<Question, Failure> {
        let rendered = self.render(stage, values);
        let (system, user) = rendered.map_err(|error| Failure::Failed(error.to_string()))?;
        Ok(Question::new(stage, system, user, reply::schema(stage)))
    }
}

/// The bytes that are left for transcripts in a question that was rendered without any.
fn bytes_left(context_budget: ContextBudget, empty: &Question) -> Result<usize, Failure> {
    let left = context_budget.prompt_bytes().saturating_sub(empty.bytes());
    if left < MIN_TRANSCRIPT_BYTES {
        let cause = "the model's context window is too small for the instructions and the policy";
        return Err(Failure::Failed(cause.into()));
    }
    Ok(left)
}
