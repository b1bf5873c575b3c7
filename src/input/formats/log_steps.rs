//! What the readers of Codex's and Gemini CLI's logs share.

use serde_json::Value;

use super::Fields;
use crate::{
    Role, Transcript,
    input::dialect::{StepsBuilder, plain_text},
};

const REWOUND: &str = "[rewound] ";

/// Says whether the steps that follow are of a turn that was taken back. Until [`finish`], the mark
/// is kept as the agent's name, so that no step joins a rewound turn to a live one.
pub(super) fn set_rewound(steps: &mut StepsBuilder, is_rewound: bool) {
    steps.agent = is_rewound.then(|| REWOUND.into());
}

/// The transcript. A rewound turn stays, since its calls ran, but a permission in it is void.
pub(super) fn finish(steps: StepsBuilder) -> Transcript {
    let mut transcript = steps.into_raw();
    for step in &mut transcript.steps {
        let is_rewound = step.agent.take_if(|name| name == REWOUND).is_some();
        if is_rewound && matches!(step.role, Role::User | Role::Agent) {
            step.text.insert_str(0, REWOUND);
        }
    }
    transcript
}

/// An object without these keys.
pub(super) fn without(object: &Value, keys: &[&[&str]]) -> Fields {
    let fields = object.as_object().into_iter().flatten();
    let is_listed = |key: &str| keys.iter().any(|keys| keys.contains(&key));
    let others = fields.filter(|(key, value)| !is_listed(key) && !value.is_null());
    others.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Shows and flags any text beside the keys that the caller has `read`. These logs repeat their
/// texts, so a line is not expected to add all that it holds.
pub(super) fn account_for_rest(steps: &mut StepsBuilder, object: &Value, read: &[&[&str]]) {
    let rest = if object.is_object() { without(object, read).into() } else { object.clone() };
    steps.account_for(&rest, None, &[], |_| ());
}

/// Adds a note of the harness, such as an error, as `[kind] text`.
pub(super) fn note(steps: &mut StepsBuilder, kind: &str, content: &Value) {
    let text = plain_text(content.get("message").unwrap_or(content));
    if !text.is_empty() {
        steps.text_message(Role::Tool, &format!("[{kind}] {text}"));
    }
}

pub(super) fn mark_failure(text: String, has_failed: bool) -> String {
    if has_failed { format!("[error] {text}") } else { text }
}

/// Whether a text is an exit code other than 0.
pub(super) fn is_failure_code(text: &str) -> bool {
    text.trim().parse::<i64>().is_ok_and(|code| code != 0)
}

/// The texts that are not empty, one on each line.
pub(super) fn joined(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

pub(super) fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

pub(super) fn type_of(value: &Value) -> &str {
    value["type"].as_str().unwrap_or_default()
}

pub(super) fn text_of_part(part: &Value) -> String {
    plain_text(part.get("text").unwrap_or(part))
}
