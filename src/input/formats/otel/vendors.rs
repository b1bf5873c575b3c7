//! Translates the attributes of Vercel's AI SDK and of MLflow into the common conventions.

use serde_json::{Value, json};

use super::{attributes::Attributes, conventions};
use crate::input::{
    dialect::{Corrections, decoded, first, items},
    json::parse_embedded,
};

/// Adds the common attributes to a span that has only a vendor's.
pub(super) fn translate(span_name: &str, attributes: &mut Attributes, corrections: &Corrections) {
    if let Some(Value::Object(common)) =
        vercel(span_name, attributes).or_else(|| mlflow(attributes))
        && !conventions::has_content(attributes)
        && corrections.apply()
    {
        attributes.extend(common.into_iter().filter(|(_, value)| !value.is_null()));
    }
}

fn vercel(span_name: &str, attributes: &Attributes) -> Option<Value> {
    let operation = attributes.get("ai.operationId").as_str().unwrap_or(span_name);
    let operation = operation.strip_prefix("ai.")?;
    // Before version 4, `response` was `result`.
    let response =
        |key| attributes.first(&[&format!("ai.response.{key}"), &format!("ai.result.{key}")]);
    if operation == "toolCall" {
        return Some(json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": attributes.get("ai.toolCall.name"),
            "gen_ai.tool.call.id": attributes.get("ai.toolCall.id"),
            "gen_ai.tool.call.arguments": attributes.first(&["ai.toolCall.args", "ai.toolCall.input"]),
            "gen_ai.tool.call.result":
                parsed(attributes.first(&["ai.toolCall.result", "ai.toolCall.output"])),
        }));
    }
    if !operation.ends_with(".doGenerate") && !operation.ends_with(".doStream") {
        return Some(json!({
            "input.value": attributes.get("ai.prompt"),
            "output.value": response("text").as_str().map(|text| json!({"role": "assistant", "content": text})),
        }));
    }
    let text = [response("text"), response("object")].into_iter().find(|text| !text.is_null());
    let reply = json!({
        "role": "assistant",
        "reasoning": response("reasoning"),
        "content": text,
        "tool_calls": decoded(response("toolCalls")),
    });
    let tools = decoded(attributes.get("ai.prompt.tools"));
    Some(json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": attributes.get("ai.prompt.messages"),
        "gen_ai.output.messages": [reply],
        "gen_ai.tool.definitions": items(&tools).iter().map(decoded).collect::<Vec<_>>(),
    }))
}

/// MLflow writes each attribute as JSON text.
fn mlflow(attributes: &Attributes) -> Option<Value> {
    let get = |name: &str| parsed(attributes.get(name));
    let mut input = get("mlflow.spanInputs");
    let mut output = get("mlflow.spanOutputs");
    let kind = match get("mlflow.spanType").as_str() {
        Some("LLM" | "CHAT_MODEL") => "chat",
        Some("TOOL") => "execute_tool",
        Some("AGENT") => "agent",
        Some("EMBEDDING" | "RERANKER") => "embeddings",
        None if input.is_null() && output.is_null() => return None,
        _ => "chain",
    };
    // MLflow 2 also lists the messages, with the reply last, where the input is of another shape.
    if kind == "chat"
        && !input.is_array()
        && first(&input, &["messages", "input", "contents"]).is_null()
        && let [request @ .., reply] = items(&get("mlflow.chat.messages"))
        && reply["role"] == "assistant"
    {
        input = request.into();
        output = reply.clone();
    }
    Some(json!({
        "gen_ai.operation.name": kind,
        "gen_ai.request.model": get("mlflow.llm.model").as_str().or(input["model"].as_str()),
        "gen_ai.tool.call.id": get("tool_call_id"),
        "gen_ai.tool.definitions": get("mlflow.chat.tools"),
        "input.value": input,
        "output.value": output,
    }))
}

/// The value that a JSON text holds, even if that is a string.
fn parsed(value: &Value) -> Value {
    match value.as_str() {
        Some("null") => Value::Null,
        text => text.and_then(parse_embedded).unwrap_or_else(|| value.clone()),
    }
}
