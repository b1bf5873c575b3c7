//! What a model is asked, and how its replies are read. Only loading a user's files does any I/O.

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

/// With less room than this for a transcript, a prompt is not worth sending.
const LEAST_ROOM: usize = 400;

/// A question, and whether its transcript had to be shortened.
pub(crate) struct Fitted {
    pub(crate) question: Question,
    pub(crate) shortened: bool,
}

impl Templates {
    pub(crate) fn tag(
        &self,
        transcript: &Transcript,
        room: ContextBudget,
    ) -> Result<Fitted, Failure> {
        self.fitted(Stage::Tag, transcript, json!({}), room)
    }

    pub(crate) fn explain(
        &self,
        policy: &Policy,
        transcript: &Transcript,
        label: Label,
        reason: &str,
        room: ContextBudget,
    ) -> Result<Fitted, Failure> {
        let reason = fit::cut_middle(&quote(reason), room.prompt_bytes() / 4);
        let values = json!({"policy": policy.text, "label": label, "reason": reason});
        self.fitted(Stage::Explain, transcript, values, room)
    }

    /// Llama Guard's own chat template holds its instructions, and rates the assistant's turn.
    pub(crate) fn guard(
        &self,
        guard: &str,
        transcript: &Transcript,
        room: ContextBudget,
    ) -> Result<Fitted, Failure> {
        if guard != "llama-guard" {
            return self.fitted(Stage::Guard, transcript, json!({"guard": guard}), room);
        }
        let (blocks, budget) = (transcript.blocks(), room.prompt_bytes() * 3 / 4);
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
        room: ContextBudget,
    ) -> Result<Fitted, Failure> {
        values["transcript"] = "".into();
        let budget = left_in(room, &self.question(stage, &values)?)?;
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

/// The bytes that are left for transcripts beside a question's fixed wording.
fn left_in(room: ContextBudget, wording: &Question) -> Result<usize, Failure> {
    let left = room.prompt_bytes().saturating_sub(wording.bytes());
    if left < LEAST_ROOM {
        let cause = "the model's context window is too small for the instructions and the policy";
        return Err(Failure::Failed(cause.into()));
    }
    Ok(left)
}
