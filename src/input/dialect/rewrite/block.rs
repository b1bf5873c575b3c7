//! Rewrites a content block, a call or a Responses item.

use serde_json::{Value, json};

use super::with;
use crate::input::dialect::{
    block::{ARGUMENT_KEYS, CALL_ID_KEYS, NESTED_CALL_KEYS, is_call, is_result},
    decoded, first, plain_text, strings,
};

const NAME_KEYS: &[&str] = &["name", "toolName", "tool_name"];

/// A block that holds nothing becomes null.
pub(in crate::input::dialect) fn rewrite(block: &Value) -> Option<Value> {
    let Some(kind) = block["type"].as_str() else { return keyed(block) };
    match kind {
        "step-start" => Some(Value::Null),
        "text" if strings(block).len() == 1 && block["text"].is_null() => Some(Value::Null),
        "tool-invocation" => Some(finished_call(&block["toolInvocation"])),
        "tool-error" => Some(with(&with(block, "type", "tool_result"), "is_error", true)),
        "function" if block["function"].is_object() => Some(with(block, "type", "tool_call")),
        "mcp_approval_request" => Some(with(block, "type", "tool_call")),
        "function_call_result" => Some(with(block, "type", "function_call_output")),
        "reasoning_content" => Some(json!({"type": "thinking", "text": block[kind]["text"]})),
        "video_url" | "audio_url" | "document_url" => {
            Some(with(block, "type", kind.trim_end_matches("_url")))
        }
        // The Vercel AI SDK names a part after its tool.
        _ if block["toolCallId"].is_string() && block["state"].is_string() => {
            let name = block["toolName"].as_str().or(kind.strip_prefix("tool-"))?;
            Some(finished_call(&with(block, "name", name)))
        }
        // LangChain leaves the `input` of a streamed call empty.
        _ if is_call(kind)
            && block["partial_json"].as_str().is_some_and(|json| !json.is_empty()) =>
        {
            Some(with(block, "input", block["partial_json"].clone()))
        }
        _ if is_call(kind) => {
            let call = call(block);
            let has_failed = is_unmarked_failure(block) && block["error"].is_null();
            if has_failed {
                Some(with(call.as_ref().unwrap_or(block), "error", true))
            } else {
                call
            }
        }
        _ if is_result(kind) => result(block),
        _ => None,
    }
}

/// Bedrock and Gemini name a block's kind in its key.
fn keyed(block: &Value) -> Option<Value> {
    let fields = block.as_object()?;
    let is_signature = |key: &String| key.starts_with("thought") && key.ends_with("ignature");
    if !fields.is_empty() && fields.keys().all(is_signature) {
        return Some(Value::Null);
    }
    fields.iter().filter(|(_, inner)| inner.is_object()).find_map(|(key, inner)| {
        Some(match key.as_str() {
            "cachePoint" => Value::Null,
            "reasoningContent" if inner["reasoningText"].is_object() => {
                json!({"type": "thinking", "text": inner["reasoningText"]["text"]})
            }
            "reasoningContent" => json!({"type": "redacted_thinking"}),
            "citationsContent" => plain_text(&inner["content"]).into(),
            "guardContent" => inner["text"].get("text")?.clone(),
            "image" | "document" | "video" if inner["source"].is_object() => {
                with(inner, "type", key.as_str())
            }
            "fileData" | "file_data" => with(inner, "type", "file"),
            "executableCode" | "executable_code" => {
                json!({"type": "tool_call", "name": "code_execution", "arguments": inner})
            }
            "codeExecutionResult" | "code_execution_result" => {
                let has_failed = inner["outcome"].as_str().is_some_and(|o| o != "OUTCOME_OK");
                json!({"type": "tool_result", "content": inner["output"], "is_error": has_failed})
            }
            "functionResponse" | "function_response" if is_error(&inner["response"]["error"]) => {
                json!({key: with(inner, "is_error", true)})
            }
            _ => return None,
        })
    })
}

/// A call that is logged together with its outcome, if it has one yet.
pub(super) fn finished_call(call: &Value) -> Value {
    let is_denied = call["state"] == "output-denied" || call["approval"]["approved"] == false;
    let error = match first(call, &["errorText"]) {
        Value::Null if is_denied => {
            call["approval"].get("reason").cloned().unwrap_or("denied".into())
        }
        Value::Null => (call["state"] == "output-error").into(),
        text => text.clone(),
    };
    let arguments =
        first(call, &["args", "input", "input_parameters", "inputParameters", "rawInput"]);
    json!({
        "type": "tool_call",
        "id": call["toolCallId"],
        "name": first(call, NAME_KEYS),
        "arguments": arguments,
        "output": first(call, &["result", "output"]),
        "error": is_error(&error).then_some(error),
    })
}

/// A call whose name, arguments or result is not where `block::call` looks.
pub(super) fn call(call: &Value) -> Option<Value> {
    let nested = first(call, NESTED_CALL_KEYS);
    if nested.is_object() {
        let is_outside = |keys| first(nested, keys).is_null() && !first(call, keys).is_null();
        let key = NESTED_CALL_KEYS.iter().find(|&&key| call[key].is_object())?;
        return if is_outside(&["name"][..]) {
            Some(with(call, key, with(nested, "name", call["name"].clone())))
        } else if is_outside(ARGUMENT_KEYS) {
            Some(with(call, key, with(nested, "arguments", first(call, ARGUMENT_KEYS).clone())))
        } else {
            with_result(call)
        };
    }
    let name = first(call, NAME_KEYS);
    let arguments = first(call, ARGUMENT_KEYS);
    if name.is_string()
        && arguments.is_null()
        && !first(call, &["content", "output"]).is_null()
        && !is_built_in(call)
    {
        let outer = [&["type", "id", "result"], NAME_KEYS, CALL_ID_KEYS].concat();
        let id = first(call, &[CALL_ID_KEYS, &["id"]].concat());
        // An argument that is null stays.
        let mut arguments = call.as_object()?.clone();
        arguments.retain(|key, _| !outer.contains(&key.as_str()));
        return Some(
            json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments, "result": call["result"]}),
        );
    }
    if call["name"].is_null() && call["tool_name"].is_string() {
        return Some(with(call, "name", name.clone()));
    }
    if decoded(arguments).is_object() { with_result(call) } else { None }
}

/// Whether a provider runs the tool, and so puts its result in the call.
fn is_built_in(call: &Value) -> bool {
    let own = ["function", "function_call", "tool_call", "tool_use", "tool-call", "toolCall"];
    call["type"].as_str().is_some_and(|kind| !own.contains(&kind))
}

/// An item of `tool_calls` that has its result. A block with one is read as it is.
fn with_result(call: &Value) -> Option<Value> {
    let is_block = call["type"].as_str().is_some_and(is_call);
    let has_result = !first(call, &["result", "output", "response"]).is_null();
    (has_result && !is_block).then(|| call.clone())
}

fn result(block: &Value) -> Option<Value> {
    let output = &block["output"];
    let failed = match output["type"].as_str() {
        Some("error-text" | "error-json") => with(block, "output", output["value"].clone()),
        Some("execution-denied") => block.clone(),
        _ if is_unmarked_failure(block) => block.clone(),
        _ => return None,
    };
    Some(with(&failed, "is_error", true))
}

/// Whether a result says that it failed, in a way that `with_error` does not know.
pub(super) fn is_unmarked_failure(result: &Value) -> bool {
    const FAILED: &[&str] =
        &["error", "failed", "failure", "denied", "rejected", "cancelled", "canceled", "timeout"];
    let status = result["status"].as_str().filter(|&status| status != "error");
    status.is_some_and(|status| FAILED.iter().any(|failed| status.eq_ignore_ascii_case(failed)))
        || result["success"] == false
        || result["content"]["type"].as_str().is_some_and(|kind| kind.ends_with("_result_error"))
}

fn is_error(error: &Value) -> bool {
    !error.is_null() && *error != false && *error != ""
}
