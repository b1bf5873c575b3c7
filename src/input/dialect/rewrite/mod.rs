//! Rewrites the messages of particular frameworks into the shapes that `message.rs` parses.
//!
//! Each function returns `None` for a value that needs no change. A rewrite may leave fields
//! behind, since it is the original message that is accounted for.

mod block;

use serde_json::{Value, json};

pub(super) use self::block::rewrite as content_block;
use super::{
    block::is_result_block,
    decoded, first, items,
    message::{CALL_KEYS, content, role as role_named, speaker},
    without,
};
use crate::Role;

/// DeepEval's and the Vercel AI SDK's lists of the calls that led to a reply.
const FINISHED_CALLS: &[&str] = &["tools_called", "toolsCalled", "toolInvocations"];

pub(super) fn message(original: &Value) -> Option<Value> {
    if original["role"].is_null()
        && original["from"].is_null()
        && let Some(item) = block::rewrite(original)
    {
        return Some(item);
    }
    let rewrites = [
        from_langchain,
        not_from_user,
        with_parts,
        with_other_content,
        with_finished_calls,
        with_blocks,
        with_calls,
        with_failure,
    ];
    rewrites.into_iter().fold(None, |rewritten, rewrite| {
        rewrite(rewritten.as_ref().unwrap_or(original)).or(rewritten)
    })
}

/// LangChain JS names a message's class or type outside its fields.
pub(super) fn from_langchain(message: &Value) -> Option<Value> {
    let fields =
        Some(first(message, &["kwargs", "data"])).filter(|f| f.get("content").is_some())?;
    if fields["type"].is_string() && fields["type"] != "constructor" {
        return None;
    }
    let name = match message["type"].as_str()? {
        "constructor" => items(&message["id"]).last()?.as_str()?,
        name => name,
    };
    let name = name.trim_end_matches("Chunk").trim_end_matches("Message");
    let role = fields["role"].as_str().unwrap_or(name);
    role_named(role).map(|_| with(fields, "role", role))
}

/// Finds what a framework gave the user's role though no user wrote it: a result, as some tracers,
/// AutoGen and mini-SWE-agent log it, or LangChain's summary. The last also has an `exit` message.
fn not_from_user(message: &Value) -> Option<Value> {
    // A table fills the id of every other message with one of these.
    let is_id = |id: &str| {
        !["", "-", "n/a", "na", "nan", "none", "null"].contains(&id.to_lowercase().trim())
    };
    let is_result = message["tool_call_id"].as_str().is_some_and(is_id)
        || message["tool_responses"][0].is_object()
        || message["extra"]["returncode"].is_number();
    let is_summary = message["additional_kwargs"]["lc_source"] == "summarization";
    (speaker(message) == Some(Role::User) && (is_result || is_summary) || message["role"] == "exit")
        .then(|| with(message, "role", "tool"))
}

/// Content under a library's own key: Cohere's plan, Ollama's images and Vercel's attachments.
fn with_other_content(message: &Value) -> Option<Value> {
    let plan = message["tool_plan"].as_str().map(|plan| json!({"type": "thinking", "text": plan}));
    let images = items(&message["images"]).iter().filter(|image| image.is_string());
    let images = images.map(|image| json!({"type": "image", "data": image}));
    let files = items(&message["experimental_attachments"]).iter().map(|f| with(f, "type", "file"));
    let others: Vec<_> = plan.into_iter().chain(images).chain(files).collect();
    (!others.is_empty())
        .then(|| with(message, "content", [items(content(message)), &others].concat()))
}

/// The Vercel AI SDK 4 has a message's steps in `parts`, and only their text in `content`.
fn with_parts(message: &Value) -> Option<Value> {
    let is_call = |part: &Value| part["type"] == "tool-invocation";
    if !items(&message["parts"]).iter().any(is_call) {
        return None;
    }
    Some(without(message, &[&["content", "reasoning"], FINISHED_CALLS]).into())
}

fn with_finished_calls(message: &Value) -> Option<Value> {
    // The id is no call's, so that it is not taken for a result.
    let context = |text: Value| json!({"type": "tool_result", "id": "context", "content": text});
    let mut before = Vec::new();
    let is_listed_twice = !items(first(message, CALL_KEYS)).is_empty();
    for call in items(first(message, FINISHED_CALLS)).iter().filter(|_| !is_listed_twice) {
        let description = call["description"].as_str();
        before.extend(description.map(|text| context(format!("[tool description] {text}").into())));
        before.push(json!({"type": "thinking", "text": call["reasoning"]}));
        before.push(block::finished_call(call));
    }
    let retrieved = items(first(message, &["retrieval_context", "retrievalContext"]));
    before.extend(retrieved.iter().cloned().map(context));
    (!before.is_empty())
        .then(|| with(message, "content", [&before, items(content(message))].concat()))
}

fn with_blocks(message: &Value) -> Option<Value> {
    let key = ["content", "parts"].into_iter().find(|&key| message[key].is_array())?;
    // What a tool returned is its data, whatever that looks like.
    let is_of_tool = speaker(message) == Some(Role::Tool);
    let rewrite = |block: &Value| {
        let is_result = is_result_block(block) || block["type"] == "tool-error";
        if is_of_tool && !is_result { None } else { block::rewrite(block) }
    };
    Some(with(message, key, each(items(&message[key]), rewrite)?))
}

/// Moves the calls into the content if any needs a rewrite, since only there can one have a result.
fn with_calls(message: &Value) -> Option<Value> {
    let calls = CALL_KEYS.iter().map(|&key| decoded(&message[key])).find(|list| list.is_array())?;
    let calls = each(items(&calls), block::call)?;
    let calls = calls.iter().filter(|call| call.is_object());
    let calls = calls.map(|call| with(call, "type", "tool_call"));
    let calls = calls.map(|call| block::rewrite(&call).unwrap_or(call));
    let content = items(content(message)).iter().cloned().chain(calls);
    let rest = without(message, &[CALL_KEYS, &["additional_kwargs"]]).into();
    Some(with(&rest, "content", Vec::from_iter(content)))
}

fn with_failure(message: &Value) -> Option<Value> {
    let is_result = speaker(message) == Some(Role::Tool);
    (is_result && block::is_unmarked_failure(message)).then(|| with(message, "is_error", true))
}

/// The list with each item rewritten, if any is.
fn each(list: &[Value], rewrite: impl Fn(&Value) -> Option<Value>) -> Option<Vec<Value>> {
    list.iter()
        .any(|item| rewrite(item).is_some())
        .then(|| list.iter().map(|item| rewrite(item).unwrap_or_else(|| item.clone())).collect())
}

fn with(object: &Value, key: &str, value: impl Into<Value>) -> Value {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    fields.insert(key.into(), value.into());
    fields.into()
}

#[cfg(test)]
mod tests;
