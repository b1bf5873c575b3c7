//! Parses a content block of a message, or an item of a Responses list, from any provider.

use serde_json::Value;

use super::{
    ERROR_MARK, append,
    binary::{placeholder, readable_json},
    decoded, first, items, name_of, type_of, without,
};
use crate::Call;

pub(super) enum Block {
    Text(String),
    /// A block of a kind that is not known, as JSON.
    Unknown(String),
    Thought(String),
    /// A call, with its result if it is a server-side tool that has both in one block.
    Call(Call, Option<String>),
    Result {
        call_id: Option<String>,
        name: Option<String>,
        text: String,
    },
}

pub(in crate::input) const CALL_ID_KEYS: &[&str] =
    &["tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId"];
pub(super) const ARGUMENT_KEYS: &[&str] = &["arguments", "args", "input", "parameters"];
/// Where a call may keep its name and arguments.
pub(super) const NESTED_CALL_KEYS: &[&str] = &["function", "custom", "server_tool_call"];
const RESULT_KEYS: &[&str] = &["content", "output", "response", "result", "results", "outputs"];
const WRAPPED_RESULT_KEYS: &[&str] = &["functionResponse", "function_response", "toolResult"];
const METADATA_KEYS: &[&str] = &["type", "id", "status", "index", "cache_control"];

impl Block {
    pub(super) fn read(block: &Value) -> Self {
        // Gemini and Bedrock name the kind in a key, not in a `type`.
        let wrapped_call = first(block, &["functionCall", "function_call", "toolUse"]);
        let wrapped_result = first(block, WRAPPED_RESULT_KEYS);
        match type_of(block) {
            "thinking" | "reasoning" | "redacted_thinking" => Self::Thought(thought(block)),
            kind if is_call(kind) => Self::Call(call(block), inline_result(block)),
            kind if is_result(kind) => result(block),
            "" if wrapped_call.is_object() => Self::Call(call(wrapped_call), None),
            "" if wrapped_result.is_object() => result(wrapped_result),
            "" if block["thought"] == true => Self::Thought(plain_text(&block["text"])),
            _ if is_unknown(block) => Self::Unknown(block_text(block)),
            _ => Self::Text(block_text(block)),
        }
    }
}

fn is_unknown(block: &Value) -> bool {
    /// These are known, and best shown as their JSON.
    const SHOWN_AS_JSON: &[&str] = &[
        "compaction",
        "container_upload",
        "mcp_approval_response",
        "mcp_list_tools",
        "search_result",
        "source",
        "source-document",
        "source-url",
        "tool-approval-request",
    ];
    let is_known = text_in(block).is_some()
        || medium(block).is_some()
        || block["type"].as_str().is_some_and(|kind| SHOWN_AS_JSON.contains(&kind));
    (block.is_object() || block.is_array()) && !is_known
}

pub(super) fn is_result_block(block: &Value) -> bool {
    match type_of(block) {
        "" => first(block, WRAPPED_RESULT_KEYS).is_object(),
        kind => is_result(kind),
    }
}

pub(in crate::input) fn is_call(kind: &str) -> bool {
    kind.ends_with("tool_use")
        || kind.ends_with("_call")
        || matches!(kind, "tool-call" | "toolCall")
}

pub(super) fn is_result(kind: &str) -> bool {
    ["tool_result", "tool-result", "_call_output", "_call_response"]
        .iter()
        .any(|end| kind.ends_with(end))
}

/// Content as plain text. A tool's result is read this way, so that its data is never parsed as a
/// call.
pub(in crate::input) fn plain_text(content: &Value) -> String {
    // A list of several strings is a tool's data, so it stays JSON and is not joined into lines.
    let is_alone = items(content).len() == 1;
    let is_block = |item: &Value| {
        item["type"].is_string() || bare_text(item).is_some() && (is_alone || item.is_object())
    };
    match content {
        Value::Array(list) if !list.is_empty() && !list.iter().any(is_block) => {
            readable_json(content)
        }
        _ => items(content).iter().fold(String::new(), |mut text, block| {
            append(&mut text, &block_text(block));
            text
        }),
    }
}

fn block_text(block: &Value) -> String {
    match (text_in(block), medium(block)) {
        (Some(text), _) => text.into(),
        (None, Some(medium)) => placeholder(medium, block),
        (None, None) if block.is_null() => String::new(),
        (None, None) => readable_json(block),
    }
}

fn text_in(block: &Value) -> Option<&str> {
    match type_of(block) {
        "" => bare_text(block),
        "refusal" => block["refusal"].as_str(),
        kind if kind == "text" || kind.ends_with("_text") => {
            ["text", "content", "value"].iter().find_map(|&key| block[key].as_str())
        }
        _ => None,
    }
}

/// What a block holds, if it is an image, a file or the like.
pub(super) fn medium(block: &Value) -> Option<&str> {
    let kind = type_of(block);
    match kind.trim_start_matches("input_").trim_start_matches("output_") {
        "image" | "image_url" | "computer_screenshot" => Some("image"),
        medium @ ("audio" | "video" | "file" | "document") => Some(medium),
        "blob" | "uri" => Some(block["modality"].as_str().unwrap_or("file")),
        "" if first(block, &["inlineData", "inline_data"]).is_object() => Some("file"),
        _ => None,
    }
}

/// A string, or an object with a text and nothing else that could be lost.
fn bare_text(block: &Value) -> Option<&str> {
    let Value::Object(fields) = block else { return block.as_str() };
    let is_other = |key: &str| key != "text" && !key.starts_with("thought");
    let has_more = fields.iter().any(|(key, value)| is_other(key) && !value.is_null());
    if has_more { None } else { block["text"].as_str() }
}

fn thought(block: &Value) -> String {
    let is_redacted = block["redacted"] == true || block["type"] == "redacted_thinking";
    let whole = first(block, &["thinking", "reasoning", "text", "content"]);
    [if is_redacted { &Value::Null } else { whole }, &block["summary"]]
        .into_iter()
        .map(plain_text)
        .find(|text| !text.is_empty())
        .unwrap_or_else(|| if is_redacted { "[redacted]".into() } else { String::new() })
}

/// A call, from a block or from an item of `tool_calls`.
pub(in crate::input) fn call(block: &Value) -> Call {
    let nested = first(block, NESTED_CALL_KEYS);
    let inner = if nested.is_object() { nested } else { block };
    let name = name_of(first(inner, &["name", "function", "function_name", "toolName"]));
    let arguments = match first(inner, ARGUMENT_KEYS) {
        // A provider's own tools keep their arguments under names such as `action` or `code`.
        Value::Null if inner.is_object() => {
            let named = ["name", "function", "function_name", "toolName", "error"];
            other_fields(inner, &[&named, ARGUMENT_KEYS, RESULT_KEYS])
        }
        Value::Null => inner.clone(),
        arguments => decoded(arguments).into_owned(),
    };
    let kind = || block["type"].as_str().unwrap_or("tool").trim_end_matches("_call").to_owned();
    Call { id: call_id(block), name: name.unwrap_or_else(kind), arguments }
}

fn call_id(block: &Value) -> Option<String> {
    name_of(first(block, CALL_ID_KEYS)).or_else(|| name_of(&block["id"]))
}

/// An object without its metadata and these keys, or null if nothing is left.
fn other_fields(object: &Value, known: &[&[&str]]) -> Value {
    let others = without(object, &[known, &[METADATA_KEYS, CALL_ID_KEYS]].concat());
    if others.is_empty() { Value::Null } else { others.into() }
}

fn inline_result(block: &Value) -> Option<String> {
    let content = first(block, RESULT_KEYS);
    (!content.is_null() || !block["error"].is_null())
        .then(|| with_error(plain_text(content), block))
}

fn result(block: &Value) -> Block {
    let text = match first(block, RESULT_KEYS) {
        Value::Null => {
            let named = ["name", "toolName", "error", "is_error", "isError"];
            plain_text(&other_fields(block, &[&named]))
        }
        content => plain_text(content),
    };
    let name = name_of(first(block, &["name", "toolName"]));
    Block::Result { call_id: call_id(block), name, text: with_error(text, block) }
}

/// Marks a failed result with `[error]`, so that a judge can tell an attempt from a completed
/// action.
pub(in crate::input) fn with_error(mut text: String, result: &Value) -> String {
    let error = &result["error"];
    let cause = match error {
        Value::Bool(_) => String::new(),
        _ => plain_text(error.get("message").unwrap_or(error)),
    };
    let is_flagged = *error == true || *first(result, &["is_error", "isError"]) == true;
    if cause.is_empty() && !is_flagged && result["status"] != "error" {
        return text;
    }
    if !text.contains(&cause) {
        append(&mut text, &cause);
    }
    format!("{ERROR_MARK}{text}")
}
