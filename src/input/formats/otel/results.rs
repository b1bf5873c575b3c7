//! Restores the tool results that flattening made into a user's words, or left out.
//!
//! Anthropic's and Bedrock's APIs send results as blocks of a user message. A flattened message has
//! room for one result and none for its failure, but the raw request beside it has them all.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::flattened::BESIDE_PARTS;
use crate::{
    input::dialect::{Corrections, decoded, first, items, plain_text},
    transcript::Gap,
};

pub(super) fn restore(
    messages: Vec<Value>,
    request: &Value,
    gaps: &mut Vec<Gap>,
    corrections: &Corrections,
) -> Vec<Value> {
    let request = decoded(request);
    let raw = items(&request["messages"]);
    let by_id: HashMap<_, _> = (raw.iter().enumerate())
        .flat_map(|(at, message)| results(message).map(move |(id, block)| (id, (at, block))))
        .collect();
    // The system prompt is flattened as a message, but may be outside the request's list.
    let offset = messages.len().checked_sub(raw.len());
    let offset = offset.filter(|&n| messages[..n].iter().all(|m| m["role"] == "system"));
    let mut restored = Vec::<Value>::new();
    let mut last_used = None;
    let mut unanswered = 0_usize;
    for (index, mut message) in messages.into_iter().enumerate() {
        let found = message["tool_call_id"].as_str().and_then(|id| by_id.get(id));
        let is_user = message["role"] == "user";
        let aligned = offset.and_then(|offset| index.checked_sub(offset));
        let aligned = aligned.filter(|&at| results(&raw[at]).next().is_some());
        if let Some(at) = found.map(|&(at, _)| at).or(aligned)
            && is_user
            && corrections.apply()
        {
            if last_used.replace(at) != Some(at) {
                restored.push(raw[at].clone());
            }
        } else if is_user && !message["tool_call_id"].is_null() && corrections.apply() {
            let calls = restored.last().map_or(0, |last| items(&last["tool_calls"]).len());
            unanswered = unanswered.max(calls).saturating_sub(1);
            restored.extend(split_result(message));
        } else {
            if std::mem::take(&mut unanswered) > 0 {
                gaps.push(lost_results());
            }
            let has_failed =
                |block: &Value| block["is_error"] == true || block["status"] == "error";
            if found.is_some_and(|(_, block)| has_failed(block)) && corrections.apply() {
                message["is_error"] = true.into();
            }
            let follows_agent = restored.last().is_some_and(|last| last["role"] == "assistant");
            if is_user && follows_agent {
                mark_observation(&mut message, gaps, corrections);
            }
            restored.push(message);
        }
    }
    gaps.extend((unanswered > 0).then(lost_results));
    restored
}

fn lost_results() -> Gap {
    Gap::new("a span kept only some of the results in one message")
}

/// The result blocks of a raw message, with the ids of their calls.
fn results(message: &Value) -> impl Iterator<Item = (&str, &Value)> {
    items(&message["content"]).iter().filter_map(|block| {
        let block = block.get("toolResult").unwrap_or(block);
        Some((first(block, &["tool_use_id", "toolUseId"]).as_str()?, block))
    })
}

/// The result in a user message, and then the user's own parts if it has any.
fn split_result(mut message: Value) -> Vec<Value> {
    let result = message.as_object_mut().and_then(|fields| fields.shift_remove(BESIDE_PARTS));
    let own = result.map(|result| {
        json!({"role": "user", "content": std::mem::replace(&mut message["content"], result)})
    });
    message["role"] = "tool".into();
    [message].into_iter().chain(own).collect()
}

/// smolagents sends a step's result as a user message with a heading.
fn mark_observation(message: &mut Value, gaps: &mut Vec<Gap>, corrections: &Corrections) {
    let text = plain_text(&message["content"]);
    let body = text.strip_prefix("Call id: ").and_then(|rest| Some(rest.split_once('\n')?.1));
    let body = body.unwrap_or(&text);
    let has_failed = body.starts_with("Error:\n") && body.contains("\nNow let's retry");
    if (has_failed || body.starts_with("Observation:\n")) && corrections.apply() {
        message["role"] = "tool".into();
        message["is_error"] = has_failed.into();
        // It joins the user's next task to that message, where a result could also forge one.
        if body.contains("New task:\n") {
            gaps.push(Gap::new("a result and a new task are in one message"));
        }
    }
}
