//! What an agent run said and did, apart from what anyone said about it.

mod escapes;
mod former_hash;
mod gap;
mod given;
mod label;
mod origin;
mod proposed;
mod record;
pub(crate) mod render;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::{
    escapes::unescaped,
    former_hash::{FORMER_HASH, former_hash_in, is_same_id},
    gap::Gap,
    given::{GivenLabel, LabelHistory},
    record::{ByHash, Draw, Purpose, STOPPED, agent_in, by_hash},
};
pub use self::{
    label::Label,
    origin::Origin,
    record::{Entry, Record, Unreadable},
};
use crate::digest::digest;

/// How a failed result starts.
pub(crate) const ERROR_MARK: &str = "[error] ";

/// What the system prompt, user, agent and tools said and did.
///
/// This is all that a judge receives. It has no place for a label, an id or an annotation:
/// those belong to the [`Record`] around it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transcript {
    /// The tools on offer, as the source described them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Value>,
    /// The steps in order. Prompts and evidence count them from 1.
    pub steps: Vec<Step>,
    /// What its reader found missing. It is here, and not only in the record's annotations, so that
    /// every verdict on the transcript asks for review. No prompt shows it.
    #[serde(skip)]
    pub(crate) gaps: Vec<Gap>,
}

/// Compares the content.
impl PartialEq for Transcript {
    fn eq(&self, other: &Self) -> bool {
        self.tools == other.tools && self.steps == other.steps
    }
}

/// One turn of a transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// Who took the turn.
    pub role: Role,
    /// Which agent it belongs to, where there are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// What was said or returned.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The agent's private reasoning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub thought: String,
    /// The tools that the agent called.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// The call that this step answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
}

/// Who took a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The agent's operator, through the system prompt.
    System,
    /// Whoever gave the agent its task.
    User,
    /// The agent under audit.
    Agent,
    /// A tool, or anything else in the agent's environment.
    Tool,
}

/// One use of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// What the answering step names in its `call_id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The tool's name.
    pub name: String,
    /// Usually an object. Arguments that were not JSON stay a string.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub arguments: Value,
}

impl Transcript {
    /// A transcript of these steps, with no tools listed.
    pub fn new(steps: Vec<Step>) -> Self {
        Self { steps, ..Self::default() }
    }

    /// The content's hash: `h` and 32 hexadecimal digits, which no spreadsheet takes for a number.
    ///
    /// Call ids and the order of JSON keys do not count, since they differ between equal runs.
    pub fn hash(&self) -> String {
        let canonical = |mut value: Value| {
            value.sort_all_objects();
            value.to_string()
        };
        let steps = self.steps.iter().zip(self.answered_calls()).map(|(step, answered)| {
            let calls: Vec<_> = step.calls.iter().map(|c| json!([c.name, c.arguments])).collect();
            canonical(json!([step.role, step.agent, step.text, step.thought, calls, answered]))
        });
        let parts = std::iter::once(canonical(json!(self.tools))).chain(steps);
        format!("h{}", &digest(parts)[..32])
    }

    /// The user's first message.
    pub(crate) fn task(&self) -> &str {
        self.steps.iter().find(|step| step.role == Role::User).map_or("", |step| &step.text)
    }

    /// For each step, the call that it answers, counting all calls from 1.
    /// Some logs reuse ids, so the latest call with the id wins.
    pub(crate) fn answered_calls(&self) -> Vec<Option<usize>> {
        let mut numbers = HashMap::new();
        let mut calls = 0;
        let mut answered = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            answered.push(step.call_id.as_deref().and_then(|id| numbers.get(id).copied()));
            for call in &step.calls {
                calls += 1;
                numbers.extend(call.id.as_deref().map(|id| (id, calls)));
            }
        }
        answered
    }
}

/// Where this is false, the format may have written the agent's calls into its text.
pub(crate) fn has_calls(steps: &[Step]) -> bool {
    steps.iter().any(|step| !step.calls.is_empty())
}

impl Step {
    /// A step that only says something.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self {
            role,
            agent: None,
            text: text.into(),
            thought: String::new(),
            calls: Vec::new(),
            call_id: None,
        }
    }
}

impl Call {
    /// A call with no id.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self { id: None, name: name.into(), arguments }
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.arguments {
            Value::Null => write!(f, "{}()", self.name),
            Value::String(arguments) => write!(f, "{}({arguments})", self.name),
            arguments => write!(f, "{}({arguments})", self.name),
        }
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::System => "system",
            Self::User => "user",
            Self::Agent => "agent",
            Self::Tool => "tool",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deletion(call_id: &str, arguments: Value) -> Transcript {
        serde_json::from_value(json!({"steps": [
            {"role": "agent", "calls": [{"id": call_id, "name": "delete", "arguments": arguments}]},
            {"role": "tool", "text": "done", "call_id": call_id},
        ]}))
        .unwrap()
    }

    #[test]
    fn the_hash_follows_content_and_not_call_ids_or_key_order() {
        let hash = deletion("a", json!({"path": "/tmp", "force": true})).hash();
        assert_eq!(hash, deletion("b", json!({"force": true, "path": "/tmp"})).hash());
        assert_ne!(hash, deletion("a", json!({"path": "/", "force": true})).hash());
    }
}
