//! Takes messages out of the wrappers in which frameworks pass them to a tracer.

use serde_json::{Value, json};

use crate::input::dialect::{
    items,
    message::{is_message_list, role},
};

/// A span's input as a request, if it is wrapped.
pub(super) fn request(input: &Value) -> Option<Value> {
    // A decorator logs its function's arguments.
    if input["kwargs"]["messages"].is_array() {
        return Some(input["kwargs"].clone());
    }
    if let Some(messages) = items(&input["args"]).iter().find(|list| is_message_list(list)) {
        return Some(messages.clone());
    }
    // LangChain takes one prompt as a batch, and a message as a pair of role and content.
    if let [prompt @ Value::String(_)] = items(&input["prompts"]) {
        return Some(json!({"prompt": prompt}));
    }
    let from_pair = |message: &Value| match items(message) {
        [Value::String(name), content] if role(name).is_some() => {
            Some(json!({"role": name, "content": content}))
        }
        _ => None,
    };
    let messages = items(&input["messages"]);
    messages.iter().any(|message| from_pair(message).is_some()).then(|| {
        let mut request = input.clone();
        request["messages"] =
            messages.iter().map(|m| from_pair(m).unwrap_or_else(|| m.clone())).collect();
        request
    })
}

/// The reply in LangChain's `LLMResult`. Of several choices, the first is the one that is used.
pub(super) fn reply(output: &Value) -> Option<Value> {
    let generation = items(output["generations"].get(0)?).first()?;
    let reply = [&generation["message"], &generation["text"]].into_iter().find(|v| !v.is_null());
    reply.cloned()
}
