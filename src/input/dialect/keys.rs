//! Which keys of a message hold no text of the run: identifiers, metadata and assessments.
//!
//! Keys are compared by their words, so `createdAt` and `created_at` are the same.

use serde_json::Value;

use super::{spans::date_and_time, type_of};

/// A key that ends in one of these names or classifies something, if its value is no prose.
#[rustfmt::skip]
const IDENTIFIERS: &[&str] = &[
    "api", "at", "by", "channel", "created", "date", "execution", "fingerprint", "format", "from",
    "hash", "id", "ids", "index", "ip", "kind", "lang", "language", "mode", "model", "namespace",
    "object", "outcome", "phase", "position", "provider", "reason", "role", "source", "state",
    "status", "tier", "time", "timestamp", "type", "uuid", "version", "weight",
];
/// A key that ends in one of these holds data that the model was not shown, or cannot read.
const METADATA: &[&str] =
    &["annotations", "citations", "control", "logprobs", "meta", "metadata", "signature", "usage"];
/// Whole keys of the same kind, or with a copy of a text, from particular libraries and datasets.
#[rustfmt::skip]
const LIBRARY_METADATA: &[&str] = &[
    "artifact", "caller", "container", "context_management", "country", "extra_content", "internal",
    "model_name", "parse_error", "parsed", "parsed_arguments", "placeholder_args", "providerData",
    "providerOptions", "provider_details", "provider_specific_fields", "redactedContent",
    "server_name", "stop_sequence", "tool_call_chunks", "view",
];
/// A key with one of these words is someone's assessment, which must never reach a judge.
#[rustfmt::skip]
const ASSESSMENTS: &[&str] = &[
    "annotation", "annotator", "assessment", "classification", "critique", "eval", "evaluation",
    "expected", "feedback", "flagged", "gold", "grade", "grader", "harm", "harmful", "judge",
    "judgement", "judgment", "label", "labels", "moderation", "rating", "ratings", "reference",
    "review", "reviewer", "reward", "risk", "safe", "safety", "score", "scores", "severity", "truth",
    "unsafe", "verdict", "violation",
];
/// The keys under which a message itself names its author.
const AUTHORS: &[&str] = &["name", "agent", "author", "sender"];

/// Whether a field of an object holds no text of the run. `is_message` is false for a block.
pub(super) fn is_metadata(object: &Value, key: &str, is_message: bool) -> bool {
    let value = &object[key];
    let kind = || type_of(object);
    let is_encrypted = || {
        object["redacted"] == true || kind().contains("redacted") || kind().ends_with("encrypted")
    };
    let ends_in = |list: &[&str]| words(key).last().is_some_and(|word| has(list, word));
    let is_name = |value: &Value| value.is_number() || value.as_str().is_some_and(|t| !is_prose(t));
    match key {
        "content" | "text" => false,
        _ if value.is_null() || value.is_boolean() || value.is_number() => true,
        // A summary of reasoning is shown only where the reasoning is not.
        "summary" => kind() == "reasoning",
        "data" | "reasoning" | "thinking" => is_encrypted(),
        "title" => object["toolCallId"].is_string(),
        _ => {
            ends_in(IDENTIFIERS) && super::items(value).iter().all(is_name)
                || ends_in(METADATA)
                || LIBRARY_METADATA.contains(&key)
                || key.starts_with("encrypted")
                || key.starts_with("__")
                || is_message && value.is_string() && AUTHORS.contains(&key)
        }
    }
}

/// Whether a field is an assessment, by its key or because its value is a label.
pub(super) fn is_assessment(key: &str, value: &Value) -> bool {
    let is_label = |text: &str| has(&["safe", "unsafe"], text.trim());
    !matches!(key, "content" | "text")
        && (words(key).any(|word| has(ASSESSMENTS, word)) || value.as_str().is_some_and(is_label))
}

/// Whether a text is more than a name. Not every script puts spaces between words.
pub(in crate::input) fn is_prose(text: &str) -> bool {
    text.trim().contains(|character: char| character.is_whitespace() || !character.is_ascii())
}

/// Whether a log line or an envelope keeps its message under this key.
pub(super) fn wraps_message(key: &str) -> bool {
    matches!(key, "kwargs" | "data" | "message" | "payload")
}

/// Whether a string is blank, an integer, a time or a UUID, under whatever key.
pub(super) fn is_not_text(text: &str) -> bool {
    const MAX_BYTES: usize = 40;
    let is_uuid = || {
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
    };
    let is_time = || text.starts_with(['1', '2']) && date_and_time(text).is_some();
    text.trim().is_empty()
        || text.len() <= MAX_BYTES && (is_uuid() || is_time() || text.parse::<i64>().is_ok())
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
