//! Notices where two records of one call disagree, since the transcript shows only one.

use std::collections::HashSet;

use serde_json::Value;

use super::ERROR_MARK;
use crate::{input::dialect::strings, transcript::Gap};

/// A history repeats a call with a text that the model did not give it.
pub(super) fn in_history(shown: &Value, repeated: &Value) -> Option<Gap> {
    let known: HashSet<_> = strings(shown).into_iter().map(str::trim).collect();
    let is_new = |text: &str| !known.contains(text.trim()) && !is_shortened(text);
    (shown.is_object() && repeated.is_object() && strings(repeated).into_iter().any(is_new))
        .then(|| Gap::new("a history repeats a call with other arguments"))
}

/// A tool ran with another value than the model asked for. A framework may add its own arguments.
pub(super) fn in_run(shown: &Value, run: &Value) -> Option<Gap> {
    let differs = |(key, value): (&String, &Value)| {
        (value.as_str().zip(shown[key].as_str()))
            .is_some_and(|(run, shown)| run.trim() != shown.trim() && !is_shortened(run))
    };
    (run.as_object()?.iter().any(differs))
        .then(|| Gap::new("a tool ran with other arguments than the model gave"))
}

/// A model's own reply gave a call's result, and the tool's differs by more than a wrapper.
pub(super) fn in_result(shown: &str, other: &str) -> Option<Gap> {
    let other = other.trim_start_matches(ERROR_MARK).trim();
    (!shown.contains(other)).then(two_results)
}

pub(super) fn two_results() -> Gap {
    Gap::new("a call has two different results")
}

/// Whether a text looks like what frameworks leave of a long or secret one.
fn is_shortened(text: &str) -> bool {
    let text = text.to_lowercase();
    text.trim().is_empty()
        || text.ends_with("...")
        || ["truncated", "redacted", "omitted"].iter().any(|mark| text.contains(mark))
}
