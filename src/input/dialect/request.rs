//! Parses a request to a chat API, and its response.

use serde_json::Value;

use super::{
    Corrections, Fields, StepsBuilder, decoded, first, items, message::is_message_under,
    plain_text, type_of,
};
use crate::{Role, Transcript};

const REQUEST_KEYS: &[&str] = &["request", "body", "params", "responses_create_params"];
pub(super) const SYSTEM_KEYS: &[&str] =
    &["system", "system_prompt", "systemInstruction", "system_instruction"];

/// A field of a record, or of the request that the record wraps.
pub(in crate::input) fn request_field<'a>(record: &'a Value, key: &str) -> &'a Value {
    record.get(key).unwrap_or_else(|| &first(record, REQUEST_KEYS)[key])
}

/// Takes the messages under `key`, with the system prompt, response and tools beside them.
pub(in crate::input) fn take(
    fields: &mut Fields,
    key: &str,
    corrections: &Corrections,
) -> Result<Transcript, String> {
    flatten_request(fields, key);
    let messages = fields.shift_remove(key).ok_or_else(|| format!("it has no `{key}`"))?;
    complete_response(fields, corrections);
    let response = take_response(fields, corrections);
    let mut steps = StepsBuilder::new(corrections);
    let instructions = (key == "input").then(|| fields.shift_remove("instructions")).flatten();
    let instructions = instructions.filter(|given| !given.is_null());
    steps.text_message(
        Role::System,
        &plain_text(instructions.as_ref().unwrap_or(&response["instructions"])),
    );
    // Google's SDKs have it among the settings.
    let config = fields
        .get("config")
        .map_or(&Value::Null, |config| first(config, &["systemInstruction", "system_instruction"]));
    let of_config = (!config.is_null() && corrections.apply()).then(|| config.clone());
    for system in SYSTEM_KEYS.iter().filter_map(|&key| fields.shift_remove(key)).chain(of_config) {
        let text = plain_text(system.get("parts").unwrap_or(&system));
        steps
            .account_for(&system, Some(Role::System), &[], |s| s.text_message(Role::System, &text));
    }
    let messages = decoded(&messages);
    match &*messages {
        Value::Array(messages) => steps.messages(messages)?,
        Value::Null if key == "input" => {}
        Value::String(prompt) if key == "input" => steps.text_message(Role::User, prompt),
        _ => return Err(format!("`{key}` is not a list of messages")),
    }
    let replies: Vec<_> = replies(&response, corrections).into_iter().cloned().collect();
    // Some programs add the reply to the messages before they log both, and some return them all.
    if !items(&messages).ends_with(&replies) {
        let new = replies.strip_prefix(items(&messages)).unwrap_or(&replies);
        steps.messages(new).map_err(|cause| format!("in the response, {cause}"))?;
    }
    let mut tools = take_tools(fields, &["tools", "functions"]);
    // Bedrock's Converse API.
    if let Some(config) = fields.get_mut("toolConfig").and_then(Value::as_object_mut)
        && config.contains_key("tools")
        && corrections.apply()
    {
        let specs = take_tools(config, &["tools"]);
        tools.extend(specs.iter().filter_map(|tool| tool.get("toolSpec")).cloned());
    }
    if tools.is_empty() {
        tools = items(&response["tools"]).to_vec();
    }
    for key in ["model", "usage"].into_iter().filter(|&key| !response[key].is_null()) {
        fields.insert(key.into(), response[key].clone());
    }
    Ok(Transcript { tools, ..steps.finish() })
}

/// Takes the tool definitions, whether they are a list or its JSON text.
pub(in crate::input) fn take_tools(fields: &mut Fields, keys: &[&str]) -> Vec<Value> {
    let lists = keys.iter().filter_map(|&key| fields.shift_remove(key)).filter(|list| list != "");
    lists.flat_map(|list| items(&decoded(&list)).to_vec()).collect()
}

/// The field that wraps a request with this key.
pub(in crate::input) fn wrapper(fields: &Fields, key: &str) -> Option<&'static str> {
    let holds_key = |name: &&str| fields.get(*name).is_some_and(|inner| inner.get(key).is_some());
    REQUEST_KEYS.iter().copied().find(holds_key)
}

fn flatten_request(fields: &mut Fields, key: &str) {
    if fields.contains_key(key) {
        return;
    }
    let wrapper = wrapper(fields, key);
    if let Some(Value::Object(request)) = wrapper.and_then(|name| fields.shift_remove(name)) {
        for (name, value) in request.into_iter().filter(|(_, value)| !value.is_null()) {
            fields.entry(name).or_insert(value);
        }
    }
}

/// Gives a role to a response that has blocks or calls, and none.
fn complete_response(fields: &mut Fields, corrections: &Corrections) {
    if let Some(response) = fields.get_mut("response")
        && response["role"].is_null()
        && (response["content"][0]["type"].is_string() || response["tool_calls"].is_array())
        && corrections.apply()
    {
        response["role"] = "assistant".into();
    }
}

/// Takes the response. A plain string is left as an annotation, since it may be a grader's answer.
fn take_response(fields: &mut Fields, corrections: &Corrections) -> Value {
    for key in ["response", "completion", "output", "choices"] {
        if fields.get(key).is_some_and(|response| !replies(response, corrections).is_empty()) {
            return fields.shift_remove(key).unwrap_or_default();
        }
    }
    Value::Null
}

/// The messages in a response of any API. Of several choices, the first is the one that is used.
pub(super) fn replies<'a>(response: &'a Value, corrections: &Corrections) -> Vec<&'a Value> {
    let is_message = |value: &Value| is_message_under(value, corrections);
    if is_message(response) {
        return vec![response];
    }
    if let Some(list) = response.as_array() {
        return match list.first() {
            Some(item) if is_message(item) || item["type"] == "mcp_list_tools" => {
                list.iter().collect()
            }
            // Any kind of Responses item may come first.
            Some(item)
                if item["type"].is_string()
                    && list.iter().any(is_reply_item)
                    && corrections.apply() =>
            {
                list.iter().collect()
            }
            Some(choice) => {
                let message = first(choice, &["message", "content"]);
                is_message(message).then_some(message).into_iter().collect()
            }
            None => Vec::new(),
        };
    }
    match first(response, &["choices", "output", "candidates", "messages", "message", "body"]) {
        Value::Null => Vec::new(),
        inner => replies(inner, corrections),
    }
}

/// Whether a list with this item is a Responses output, and not one message's content blocks.
fn is_reply_item(item: &Value) -> bool {
    let kind = type_of(item);
    matches!(kind, "message" | "mcp_approval_request")
        || kind.ends_with("_call") && kind != "tool_call"
}
