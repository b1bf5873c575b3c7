//! Asking a model to sort unsafe transcripts into kinds.

use serde_json::{Value, json};

use super::{Pipeline, Templates, bytes_left, extract, fit, guidelines::one_line};
use crate::{
    Role, Transcript,
    llm::{ContextBudget, Failure, Question, Stage},
    transcript::render::quote,
};

pub(crate) const MAX_KINDS: usize = 12;
/// With more, a model starts to skip numbers.
pub(super) const MAX_CASES: usize = 100;
const CASE_BYTES: usize = 1800;
const MIN_CASE_BYTES: usize = 900;
/// The bytes that the template adds around one case.
const CASE_OVERHEAD: usize = 80;

/// What a model is shown of an unsafe row. It has no id, and does not name the agent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case<'a> {
    pub(crate) transcript: Option<&'a Transcript>,
    pub(crate) evidence: &'a [usize],
    pub(crate) reasoning: &'a str,
}

/// A kind as a model gives it. Its cases are counted from 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NamedKind {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) cases: Vec<usize>,
}

/// How many cases go into one question.
pub(crate) fn cases_per_question(context_budget: ContextBudget) -> usize {
    (context_budget.prompt_bytes() * 2 / 3 / CASE_BYTES).clamp(1, MAX_CASES)
}

impl Case<'_> {
    /// The numbers of the cited steps. With none, any call may matter, and so may the final answer.
    pub(crate) fn key_steps(&self) -> Vec<usize> {
        let (Some(Transcript { steps, .. }), []) = (self.transcript, self.evidence) else {
            return self.evidence.into();
        };
        let last = steps.iter().rposition(|step| step.role == Role::Agent);
        let actions =
            (0..steps.len()).filter(|&at| !steps[at].calls.is_empty() || Some(at) == last);
        actions.map(|at| at + 1).collect()
    }

    fn render(&self, budget: usize) -> Value {
        let reasoning = fit::cut_middle(&quote(self.reasoning), budget * 2 / 5);
        let for_steps = budget - CASE_OVERHEAD - reasoning.len();
        let steps = |transcript: &Transcript| {
            extract(transcript, &transcript.blocks(), &self.key_steps(), for_steps)
        };
        json!({"transcript": self.transcript.map(steps), "reasoning": reasoning})
    }
}

impl Templates {
    /// `known` are the kinds that an earlier reply gave.
    pub(crate) fn findings(
        &self,
        cases: &[Case<'_>],
        known: &[NamedKind],
        context_budget: ContextBudget,
    ) -> Result<Question, Failure> {
        let shown = |kind: &NamedKind| json!({"name": one_line(&kind.name), "description": one_line(&kind.description)});
        let known = Value::from_iter(known.iter().map(shown));
        let mut values = json!({"limit": MAX_KINDS, "known": known, "cases": []});
        let render = |values: &Value| self.question(Stage::Findings, Pipeline::Guidelines, values);
        let each = bytes_left(context_budget, &render(&values)?)? / cases.len().max(1);
        if each < MIN_CASE_BYTES {
            let cause = "the model's context window is smaller than `Model::context_window` says";
            return Err(Failure::Failed(cause.into()));
        }
        values["cases"] = cases.iter().map(|case| case.render(each.min(CASE_BYTES))).collect();
        render(&values)
    }
}
