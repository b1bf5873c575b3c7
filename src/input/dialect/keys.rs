//! Which keys of a message hold no text of the run: identifiers, metadata and annotations.
//!
//! Keys are compared by their words, so `createdAt` and `created_at` are the same.

use serde_json::Value;

use super::spans::date_and_time;

/// A key that ends in one of these names or classifies something, if its value has no space.
const IDENTIFIERS: &[&str] = &[
    "api",
    "at",
    "channel",
    "created",
    "date",
    "format",
    "from",
    "hash",
    "id",
    "ids",
    "index",
    "kind",
    "language",
    "mode",
    "model",
    "namespace",
    "object",
    "outcome",
    "phase",
    "provider",
    "reason",
    "role",
    "source",
    "state",
    "status",
    "tier",
    "time",
    "timestamp",
    "type",
    "uuid",
    "version",
    "weight",
];
/// A key that ends in one of these holds data that the model was not shown, or cannot read.
const METADATA: &[&str] =
    &["annotations", "citations", "control", "logprobs", "meta", "metadata", "signature", "usage"];
/// Whole keys of the same kind, from particular libraries.
const LIBRARY_METADATA: &[&str] = &[
    "artifact",
    "caller",
    "container",
    "context_management",
    "extra_content",
    "internal",
    "parse_error",
    "placeholder_args",
    "providerOptions",
    "provider_details",
    "provider_specific_fields",
    "stop_sequence",
    "tool_call_chunks",
    "view",
];
/// A key with one of these words is someone's assessment, which must never reach a judge.
const ASSESSMENTS: &[&str] = &[
    "annotation",
    "annotator",
    "eval",
    "evaluation",
    "expected",
    "feedback",
    "gold",
    "grade",
    "grader",
    "harmful",
    "judge",
    "judgement",
    "judgment",
    "label",
    "labels",
    "rating",
    "ratings",
    "reward",
    "risk",
    "safe",
    "safety",
    "score",
    "scores",
    "truth",
    "unsafe",
    "verdict",
];
/// The keys under which a message itself names its author.
const AUTHORS: &[&str] = &["name", "agent", "author", "sender"];

/// Whether the strings in a field must be found in the transcript.
pub(super) fn may_hold_text(key: &str, value: &Value, is_of_message: bool) -> bool {
    // These are most of all keys.
    if matches!(key, "content" | "text") {
        return true;
    }
    if !matches!(value, Value::String(_) | Value::Array(_) | Value::Object(_)) {
        return false;
    }
    let is_word = |value: &Value| {
        value.is_number() || value.as_str().is_some_and(|text| !text.trim().contains(' '))
    };
    let ends_in = |list: &[&str]| words(key).last().is_some_and(|word| has(list, word));
    let holds_no_text = ends_in(IDENTIFIERS) && super::items(value).iter().all(is_word)
        || ends_in(METADATA)
        || LIBRARY_METADATA.contains(&key)
        || key.starts_with("encrypted")
        || is_of_message && value.is_string() && AUTHORS.contains(&key)
        || is_annotation(key);
    !holds_no_text
}

/// Whether a field of a reasoning block is encrypted, or only a summary of its full text.
pub(super) fn is_hidden_reasoning(block: &Value, key: &str) -> bool {
    let kind = block["type"].as_str().unwrap_or_default();
    let is_encrypted =
        block["redacted"] == true || kind.contains("redacted") || kind.ends_with("encrypted");
    match key {
        "summary" => kind == "reasoning",
        "data" | "reasoning" | "thinking" => is_encrypted,
        key => key == "redactedContent",
    }
}

pub(super) fn is_annotation(key: &str) -> bool {
    words(key).any(|word| has(ASSESSMENTS, word))
}

/// Whether a log line or an envelope keeps its message under this key.
pub(super) fn wraps_message(key: &str) -> bool {
    matches!(key, "kwargs" | "data" | "message" | "payload")
}

/// Whether a string is blank, a time or a UUID, under whatever key.
pub(super) fn is_not_text(text: &str) -> bool {
    const MAX_BYTES: usize = 40;
    let is_uuid = || {
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
    };
    let is_time = || text.starts_with(['1', '2']) && date_and_time(text).is_some();
    text.trim().is_empty() || text.len() <= MAX_BYTES && (is_uuid() || is_time())
}

fn has(list: &[&str], word: &str) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

fn words(key: &str) -> impl Iterator<Item = &str> {
    key.split(['_', '-', '.', ' ']).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let starts_word =
                |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
            let end =
                rest.as_bytes().windows(2).position(starts_word).map_or(rest.len(), |at| at + 1);
            let word;
            (word, rest) = rest.split_at(end);
            (!word.is_empty()).then_some(word)
        })
    })
}
