//! Rebuilds the messages that OpenInference and OpenLLMetry flatten into numbered attributes.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{attributes::Attributes, conventions::blocks};
use crate::{
    input::dialect::{Corrections, Fields, decoded, items},
    transcript::Gap,
};

/// Where a rebuilt message keeps a plain content that it has as well as parts.
pub(super) const BESIDE_PARTS: &str = "message.content";

/// The keys of a message that are read here or hold no text of the run, without their numbers.
const KNOWN_KEYS: &[&str] = &[
    "content",
    "content_filter_results",
    "contents.message_content.image",
    "contents.message_content.text",
    "contents.message_content.type",
    "contents.tool_call",
    "finish_reason",
    "function_call.arguments",
    "function_call.name",
    "function_call_arguments_json",
    "function_call_name",
    "name",
    "parts",
    "role",
    "tool_call_id",
    "tool_calls.arguments",
    "tool_calls.function.arguments",
    "tool_calls.function.name",
    "tool_calls.id",
    "tool_calls.name",
    "tool_calls.tool_call.function.arguments",
    "tool_calls.tool_call.function.name",
    "tool_calls.tool_call.id",
];

/// The messages under OpenInference's name, or else under OpenLLMetry's. Those that state no role
/// get the given one.
pub(super) fn messages(
    attributes: &Attributes,
    [inference, numbered]: [&str; 2],
    role: &str,
    gaps: &mut Vec<Gap>,
    corrections: &Corrections,
) -> Vec<Value> {
    let mut list = attributes.list(inference);
    let is_inference = !list.is_empty();
    if !is_inference {
        list = attributes.list(numbered);
    }
    let name = if is_inference { inference } else { numbered };
    if attributes.has_holes(name) {
        gaps.push(Gap::new(format!("a span lost some of `{name}`")));
    }
    let has_role = |message: &Attributes| !message.first(&["message.role", "role"]).is_null();
    if role == "user" && list.iter().any(has_role) && !list.iter().all(has_role) {
        gaps.push(Gap::new(format!("a span lost a role in `{name}`")));
    }
    let read = |flat: &Attributes| {
        let mut message = if is_inference {
            inference_message(flat, role, corrections)
        } else {
            numbered_message(flat, role)
        };
        // The parser of messages reads these, or reports them.
        let mut others = Fields::new();
        flat.iter().for_each(|(key, value)| add_unknown(key, value, &mut others));
        if let Some(fields) = message.as_object_mut()
            && !others.is_empty()
            && corrections.apply()
        {
            // OpenLLMetry's name for the prompt of a text completion.
            if let Some(prompt) = others.shift_remove("user") {
                fields.insert("text".into(), prompt);
            }
            for (key, value) in others {
                fields.entry(key).or_insert(value);
            }
        }
        message
    };
    list.iter().map(read).collect()
}

/// Collects the fields at or below a path that are not known.
fn add_unknown(path: &str, value: &Value, unknown: &mut Fields) {
    let path = path.strip_prefix("message.").unwrap_or(path);
    let names: Vec<_> = path.split('.').filter(|name| name.parse::<u64>().is_err()).collect();
    let names = names.join(".");
    let is_below = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    if value.is_null() || KNOWN_KEYS.iter().any(|known| is_below(&names, known)) {
        return;
    }
    let holds_known = path == "message" || KNOWN_KEYS.iter().any(|known| is_below(known, &names));
    match &*decoded(value) {
        Value::Object(fields) if holds_known => {
            fields.iter().for_each(|(key, v)| add_unknown(&format!("{path}.{key}"), v, unknown));
        }
        Value::Array(list) if holds_known => {
            list.iter()
                .zip(0_usize..)
                .for_each(|(v, n)| add_unknown(&format!("{path}.{n}"), v, unknown));
        }
        _ => drop(unknown.insert(path.into(), value.clone())),
    }
}

fn inference_message(message: &Attributes, role: &str, corrections: &Corrections) -> Value {
    let mut calls: Vec<_> = message.list("message.tool_calls").iter().map(inference_call).collect();
    let listed: HashSet<_> = calls.iter().map(call_key).collect();
    let mut content = Vec::new();
    for part in message.list("message.contents") {
        let kind = part.get("message_content.type").as_str().unwrap_or("text");
        let call = inference_call(&part);
        match part.get("message_content.text") {
            Value::Null if kind == "image" => {
                content.push(
                    json!({"type": kind, "url": part.get("message_content.image.image.url")}),
                );
            }
            Value::Null if call["name"].is_string() && corrections.apply() => {
                calls.extend(Some(call).filter(|call| !listed.contains(&call_key(call))));
            }
            // Encrypted reasoning, or an empty text.
            Value::Null if matches!(kind, "reasoning" | "text") && corrections.apply() => {}
            Value::Null => content.push(part.into_value()),
            text => content.push(json!({"type": kind, "text": text})),
        }
    }
    let mut plain = message.get("message.content");
    if content.is_empty() {
        content.extend(items(plain).iter().cloned());
        plain = &Value::Null;
    }
    let [name, arguments] =
        ["name", "arguments_json"].map(|key| message.get(&format!("message.function_call_{key}")));
    let mut rebuilt = json!({
        "role": message.get("message.role").as_str().unwrap_or(role),
        "content": content,
        "tool_calls": calls,
        "function_call": name.is_string().then(|| json!({"name": name, "arguments": arguments})),
        "tool_call_id": message.get("message.tool_call_id"),
    });
    if !plain.is_null() {
        rebuilt[BESIDE_PARTS] = plain.clone();
    }
    rebuilt
}

fn inference_call(call: &Attributes) -> Value {
    let [id, name, arguments] = ["id", "function.name", "function.arguments"]
        .map(|key| call.get(&format!("tool_call.{key}")));
    json!({"id": id, "name": name, "arguments": arguments})
}

fn call_key(call: &Value) -> String {
    call.get("id").filter(|id| !id.is_null()).unwrap_or(call).to_string()
}

fn numbered_message(message: &Attributes, role: &str) -> Value {
    let calls = message.list("tool_calls").into_iter().map(|call| {
        let [name, arguments] =
            ["name", "arguments"].map(|key| call.first(&[key, &format!("function.{key}")]));
        json!({"id": call.get("id"), "name": name, "arguments": arguments})
    });
    let [name, arguments] =
        ["name", "arguments"].map(|key| message.get(&format!("function_call.{key}")));
    json!({
        "role": message.get("role").as_str().unwrap_or(role),
        "content": blocks(message.first(&["content", "parts"])),
        "tool_calls": calls.collect::<Vec<_>>(),
        "function_call": name.is_string().then(|| json!({"name": name, "arguments": arguments})),
        "tool_call_id": message.get("tool_call_id"),
    })
}
