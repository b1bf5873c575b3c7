//! Finds the text of a message that did not reach the transcript.
//!
//! It compares the message with what the reader made of it, and knows nothing of how that was done.
//! So it also catches a shape that no reader was written for.

use std::{cell::OnceCell, collections::HashSet};

use serde_json::Value;

use super::{Fields, block::medium, decoded, keys};
use crate::{Role, Step};

/// How a step starts that shows such text.
pub(super) const MARKER: &str = "[not understood";

pub(super) fn is_unplaced(step: &Step) -> bool {
    step.role == Role::Tool && step.call_id.is_none() && step.text.starts_with(MARKER)
}

/// What a reader made of one message.
#[derive(Default)]
pub(super) struct Placed {
    pub(super) texts: Vec<String>,
    /// The keys that the reader has dealt with itself, at any depth.
    pub(super) ignored: Vec<String>,
    /// The lines of the texts, and of the strings in any JSON among them.
    lines: OnceCell<HashSet<String>>,
}

#[derive(Default)]
struct Missing {
    shown: Option<Value>,
    /// Whether some of the value's text was placed.
    is_partly_placed: bool,
}

impl Placed {
    /// The parts of the message whose text was not placed, if there are any.
    pub(super) fn missing_from(&self, message: &Value) -> Option<Value> {
        self.missing(message, true).shown
    }

    /// The key that has the words of an otherwise empty message, though it looks like an
    /// annotation. They cannot be shown, since they may be a label.
    pub(super) fn only_text_key<'a>(&self, message: &'a Value) -> Option<&'a str> {
        let fields = message.as_object().filter(|_| self.texts.iter().all(String::is_empty))?;
        let has_words = |text: &str| text.trim().contains(' ') && !keys::is_not_text(text);
        let is_text = |(key, value): &(&String, &Value)| {
            keys::is_annotation(key)
                && !self.ignored.contains(key)
                && value.as_str().is_some_and(has_words)
        };
        Some(fields.iter().find(is_text)?.0)
    }

    fn missing(&self, value: &Value, is_message: bool) -> Missing {
        match value {
            Value::String(text) if keys::is_not_text(text) => Missing::default(),
            Value::String(text) if self.is_placed(text) => {
                Missing { shown: None, is_partly_placed: true }
            }
            Value::String(_) => match &*decoded(value) {
                Value::String(_) => Missing { shown: Some(value.clone()), is_partly_placed: false },
                parsed => self.missing(parsed, false),
            },
            Value::Array(items) => {
                let parts = items.iter().map(|item| ((), self.missing(item, false)));
                self.join(value, parts, |shown| shown.into_iter().map(|((), item)| item).collect())
            }
            Value::Object(fields) if !self.is_shown_as_medium(value) => {
                let texts = fields.iter().filter(|(key, field)| {
                    !self.ignored.contains(key)
                        && keys::may_hold_text(key, field, is_message)
                        && !keys::is_hidden_reasoning(value, key)
                        && !self.is_error_within_result(key, field)
                });
                let parts = texts.map(|(key, field)| {
                    (key, self.missing(field, is_message && keys::wraps_message(key)))
                });
                let fields = |shown: Vec<(&String, Value)>| {
                    shown.into_iter().map(|(key, field)| (key.clone(), field)).collect()
                };
                // The message's own metadata is not worth showing.
                self.join(if is_message { &Value::Null } else { value }, parts, fields)
            }
            _ => Missing::default(),
        }
    }

    /// What is missing of a list or an object. If none of it was placed it is shown `whole`, since
    /// its numbers and names may matter too.
    fn join<K>(
        &self,
        whole: &Value,
        parts: impl Iterator<Item = (K, Missing)>,
        rebuild: impl FnOnce(Vec<(K, Value)>) -> Value,
    ) -> Missing {
        let mut is_partly_placed = false;
        let mut shown = Vec::new();
        for (key, part) in parts {
            is_partly_placed |= part.is_partly_placed;
            shown.extend(part.shown.map(|value| (key, value)));
        }
        let shown = match (shown.is_empty(), is_partly_placed || whole.is_null()) {
            (true, _) => None,
            (false, true) => Some(rebuild(shown)),
            (false, false) => Some(without_annotations(whole)),
        };
        Missing { shown, is_partly_placed }
    }

    /// Whole lines are compared, so that a call is not taken as placed because the agent spoke of it.
    fn is_placed(&self, text: &str) -> bool {
        const COMPARED_DIRECTLY: usize = 8;
        self.texts.iter().take(COMPARED_DIRECTLY).any(|placed| placed == text)
            || lines(text).all(|line| self.lines().contains(line))
    }

    /// A placeholder such as `[image: URL]` has all of its block's readable fields.
    fn is_shown_as_medium(&self, block: &Value) -> bool {
        medium(block)
            .is_some_and(|medium| self.is_placed(&super::binary::placeholder(medium, block)))
    }

    /// A failed result does not repeat a cause that its text already has.
    fn is_error_within_result(&self, key: &str, error: &Value) -> bool {
        let cause = || error.get("message").unwrap_or(error).as_str();
        key == "error"
            && cause().is_some_and(|cause| self.texts.last().is_some_and(|t| t.contains(cause)))
    }

    fn lines(&self) -> &HashSet<String> {
        self.lines.get_or_init(|| {
            let mut all = HashSet::new();
            self.texts.iter().for_each(|text| add_lines(text, &mut all));
            all
        })
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

fn add_lines(text: &str, all: &mut HashSet<String>) {
    // A reader may put a mark such as `[error]` in front.
    fn without_mark(line: &str) -> Option<&str> {
        Some(line.strip_prefix('[')?.split_once("] ")?.1.trim())
    }
    let unmarked = lines(text)
        .flat_map(|line| std::iter::successors(Some(line), |line| without_mark(line)).take(3));
    // The whole text is tried too, since JSON may be indented.
    for piece in unmarked.chain([text.trim()]) {
        if all.insert(piece.into())
            && piece.starts_with(['{', '[', '"'])
            && let Ok(json) = serde_json::from_str(piece)
        {
            for_each_string(&json, &mut |text| all.extend(lines(text).map(Into::into)));
        }
    }
}

fn for_each_string(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| for_each_string(item, visit)),
        Value::Object(fields) => fields.values().for_each(|field| for_each_string(field, visit)),
        _ => {}
    }
}

fn without_annotations(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_annotations).collect(),
        Value::Object(fields) => (fields.iter())
            .filter(|(key, field)| !field.is_null() && !keys::is_annotation(key))
            .map(|(key, field)| (key.clone(), without_annotations(field)))
            .collect::<Fields>()
            .into(),
        other => other.clone(),
    }
}
