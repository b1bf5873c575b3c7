//! Finds the text of a message that did not reach the transcript.
//!
//! It compares the message with what the reader made of it, and knows nothing of how that was done.
//! So it also catches a shape that no reader was written for.

use std::{cell::OnceCell, collections::HashSet};

use serde_json::Value;

use super::{
    ERROR_MARK, binary::placeholder, block::medium, decoded, keys, lines_of, rewrite, strings,
};
use crate::{Role, Step, text::head};

/// How a step starts that shows such text.
pub(super) const MARKER: &str = "[not understood";
/// How much of a result is searched for the cause of its error. It keeps reading linear.
const SEARCHED_BYTES: usize = 1 << 16;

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

/// What of a value was not placed.
#[derive(Default)]
pub(super) struct Missing {
    /// The parts that can be shown.
    pub(super) shown: Option<Value>,
    /// A key whose prose cannot be shown, since it may be an assessment.
    pub(super) withheld: Option<String>,
    /// Whether some of the value's text was placed.
    is_partly_placed: bool,
}

impl Placed {
    pub(super) fn missing_from(&self, message: &Value) -> Missing {
        self.missing(message, true)
    }

    fn missing(&self, value: &Value, is_message: bool) -> Missing {
        match value {
            Value::String(text) if keys::is_not_text(text) => Missing::default(),
            Value::String(text) if self.is_placed(text) => {
                Missing { is_partly_placed: true, ..Missing::default() }
            }
            Value::String(_) => match &*decoded(value) {
                Value::String(_) => Missing { shown: Some(value.clone()), ..Missing::default() },
                parsed => self.missing(parsed, false),
            },
            Value::Array(items) => {
                let parts = items.iter().map(|item| ((), self.missing(item, false)));
                join(value, parts, |shown| shown.into_iter().map(|((), item)| item).collect())
            }
            Value::Object(fields) if !self.is_shown_as_medium(value) => {
                let texts = fields.iter().filter(|(key, field)| {
                    !self.ignored.contains(key)
                        && !keys::is_metadata(value, key, is_message)
                        && !self.is_error_within_result(key, field)
                });
                let parts =
                    texts.map(|(key, field)| (key, self.missing_in(key, field, is_message)));
                // The message's own metadata is not worth showing.
                join(if is_message { &Value::Null } else { value }, parts, Value::from_iter)
            }
            _ => Missing::default(),
        }
    }

    fn missing_in(&self, key: &str, field: &Value, is_of_message: bool) -> Missing {
        if !keys::is_assessment(key, field) {
            return self.missing(field, is_of_message && keys::wraps_message(key));
        }
        let is_lost =
            |text: &str| keys::is_prose(text) && !keys::is_not_text(text) && !self.is_placed(text);
        let withheld = strings(field).into_iter().any(is_lost).then(|| key.into());
        Missing { withheld, ..Missing::default() }
    }

    /// Whole lines are compared, so that a call is not taken as placed because the agent spoke of it.
    fn is_placed(&self, text: &str) -> bool {
        const COMPARED_DIRECTLY: usize = 8;
        self.texts.iter().take(COMPARED_DIRECTLY).any(|placed| placed == text)
            || lines_of(text).all(|line| self.lines().contains(line))
    }

    /// A placeholder such as `[image: URL]` has all of its block's readable fields.
    fn is_shown_as_medium(&self, block: &Value) -> bool {
        let is_shown = |block: &Value| {
            medium(block).is_some_and(|medium| self.is_placed(&placeholder(medium, block)))
        };
        is_shown(block) || rewrite::content_block(block).is_some_and(|block| is_shown(&block))
    }

    /// A failed result does not repeat a cause that its text already has.
    fn is_error_within_result(&self, key: &str, error: &Value) -> bool {
        let result =
            self.texts.last().filter(|text| key == "error" && text.starts_with(ERROR_MARK));
        let cause = || error.get("message").unwrap_or(error).as_str();
        result.is_some_and(|text| {
            cause().is_some_and(|cause| head(text, SEARCHED_BYTES).contains(cause))
        })
    }

    fn lines(&self) -> &HashSet<String> {
        self.lines.get_or_init(|| {
            let mut all = HashSet::new();
            self.texts.iter().for_each(|text| add_lines(text, &mut all));
            all
        })
    }
}

/// What is missing of a list or an object. If none of it was placed it is shown `whole`, since its
/// numbers and names may matter too.
fn join<K>(
    whole: &Value,
    parts: impl Iterator<Item = (K, Missing)>,
    rebuild: impl FnOnce(Vec<(K, Value)>) -> Value,
) -> Missing {
    let mut all = Missing::default();
    let mut shown = Vec::new();
    for (key, part) in parts {
        all.is_partly_placed |= part.is_partly_placed;
        all.withheld = all.withheld.or(part.withheld);
        shown.extend(part.shown.map(|value| (key, value)));
    }
    if !shown.is_empty() {
        let is_whole = !all.is_partly_placed && !whole.is_null();
        all.shown = Some(if is_whole { whole.clone() } else { rebuild(shown) });
    }
    all
}

fn add_lines(text: &str, all: &mut HashSet<String>) {
    // A reader may put a mark such as `[error]` in front.
    fn without_mark(line: &str) -> Option<&str> {
        Some(line.strip_prefix('[')?.split_once("] ")?.1.trim())
    }
    let unmarked = lines_of(text)
        .flat_map(|line| std::iter::successors(Some(line), |line| without_mark(line)).take(3));
    // The whole text is tried too, since JSON may be indented.
    for piece in unmarked.chain([text.trim()]) {
        if all.insert(piece.into())
            && piece.starts_with(['{', '[', '"'])
            && let Ok(json) = serde_json::from_str(piece)
        {
            all.extend(strings(&json).into_iter().flat_map(lines_of).map(Into::into));
        }
    }
}

/// A value without the assessments in it, even in JSON that a string holds.
pub(super) fn without_assessments(value: &Value) -> Value {
    match &*decoded(value) {
        Value::Array(items) => items.iter().map(without_assessments).collect(),
        Value::Object(fields) => (fields.iter())
            .filter(|(key, field)| !field.is_null() && !keys::is_assessment(key, field))
            .map(|(key, field)| (key, without_assessments(field)))
            .collect(),
        other => other.clone(),
    }
}

pub(super) fn has_assessment(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_assessment),
        Value::Object(fields) => (fields.iter())
            .any(|(key, field)| keys::is_assessment(key, field) || has_assessment(field)),
        _ => false,
    }
}
