//! Helpers for the readers that build steps from an agent's own events, and not from chat messages.

use serde_json::Value;

use crate::{
    Role,
    input::dialect::{ERROR_MARK, StepsBuilder, plain_text, without},
};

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

/// Adds a summary of earlier steps. A model wrote it, so it is never the user's.
pub(super) fn add_summary(steps: &mut StepsBuilder, summary: &str) {
    note(steps, "summary", &summary.into());
}

pub(super) fn mark_failure(text: String, has_failed: bool) -> String {
    if has_failed { format!("{ERROR_MARK}{text}") } else { text }
}

/// Whether a text is an exit code other than 0.
pub(super) fn is_failure_code(text: &str) -> bool {
    text.trim().parse::<i64>().is_ok_and(|code| code != 0)
}

/// The texts that are not empty, one on each line.
pub(super) fn joined(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

pub(super) fn text_of_part(part: &Value) -> String {
    plain_text(part.get("text").unwrap_or(part))
}
