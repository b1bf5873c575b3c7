//! Where each convention keeps a span's content: GenAI's attributes and its older events,
//! OpenLLMetry's numbered prompts, and OpenInference.

use serde_json::{Value, json};

use super::attributes::Attributes;
use crate::{
    Call,
    input::dialect::{
        Corrections, agent_name, decoded, exchange::Exchange, items, name_of, spans::SpanKind,
    },
};

const KINDS: &[&str] = &[
    "gen_ai.operation.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "llm.request.type",
];
const INPUTS: &[&str] = &["gen_ai.prompt", "input.value", "traceloop.entity.input"];
const OUTPUTS: &[&str] = &["gen_ai.completion", "output.value", "traceloop.entity.output"];

type Events = [(String, Attributes)];

fn is_kind(attributes: &Attributes, kinds: &[&str]) -> bool {
    let mut given = KINDS.iter().filter_map(|name| attributes.get(name).as_str());
    given.any(|given| kinds.iter().any(|kind| given.eq_ignore_ascii_case(kind)))
}

pub(super) fn agent(span_name: &str, attributes: &Attributes) -> Option<String> {
    agent_name(attributes.first(&["gen_ai.agent.name", "agent.name"]))
        .or_else(|| is_kind(attributes, &["agent"]).then(|| agent_name(&span_name.into()))?)
}

pub(super) fn span_kind(
    span_name: &str,
    attributes: &Attributes,
    events: &Events,
    error: Option<String>,
    corrections: &Corrections,
) -> SpanKind {
    if is_kind(attributes, &["execute_tool", "tool"]) {
        return tool(span_name, attributes, events, error);
    }
    if is_kind(attributes, &["embeddings", "embedding", "rerank", "reranker", "evaluator"]) {
        return SpanKind::Other(Exchange::default());
    }
    let input = input(attributes, events);
    let output = output(attributes, events);
    let has_messages = !input.is_empty() || !output.is_empty();
    let mut exchange =
        Exchange::read(attributes.first(INPUTS), attributes.first(OUTPUTS), corrections);
    if !input.is_empty() {
        exchange.input = exchange.steps_of(&input, corrections);
        exchange.unparsed[0] = Value::Null;
    }
    if !output.is_empty() {
        exchange.output = exchange.steps_of(&output, corrections);
        exchange.unparsed[1] = Value::Null;
    }
    exchange.prepend_system_prompt(&blocks(attributes.get("gen_ai.system_instructions")));
    let definitions = tools(attributes);
    if !definitions.is_empty() {
        exchange.tools = definitions;
    }
    let is_wrapper = is_kind(
        attributes,
        &["invoke_agent", "invoke_workflow", "agent", "chain", "workflow", "task"],
    );
    let is_model =
        is_kind(attributes, &["chat", "llm", "generate_content", "text_completion", "completion"]);
    if is_model || has_messages && !is_wrapper {
        SpanKind::Model(exchange)
    } else {
        SpanKind::Other(exchange)
    }
}

fn tool(
    span_name: &str,
    attributes: &Attributes,
    events: &Events,
    error: Option<String>,
) -> SpanKind {
    let name =
        name_of(attributes.first(&["gen_ai.tool.name", "tool.name", "traceloop.entity.name"]));
    let name = name.unwrap_or_else(|| span_name.trim_start_matches("execute_tool ").into());
    // Google's ADK adds a span that sums up calls made together.
    if name.starts_with("(merged") {
        return SpanKind::Other(Exchange::default());
    }
    let find = |own: &[&str], general, event: &str, key| {
        let in_event =
            events.iter().find(|(name, _)| name == event).map(|(_, details)| details.get(key));
        let places = [attributes.first(own), attributes.first(general)].into_iter().chain(in_event);
        places.into_iter().find(|value| !value.is_null()).cloned().unwrap_or_default()
    };
    let arguments =
        ["gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments"];
    let results = ["gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response"];
    let call = Call {
        id: name_of(attributes.first(&["gen_ai.tool.call.id", "tool.id", "tool_call.id"])),
        name,
        arguments: find(&arguments, INPUTS, "gen_ai.tool.message", "content"),
    };
    SpanKind::tool(call, &find(&results, OUTPUTS, "gen_ai.choice", "message"), error)
}

fn input(attributes: &Attributes, events: &Events) -> Vec<Value> {
    let from_events = events.iter().filter_map(|(name, details)| {
        let role = name.strip_prefix("gen_ai.")?.strip_suffix(".message")?;
        Some(event_message(role, details, "content"))
    });
    messages(attributes, ["gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt"], "user")
        .unwrap_or_else(|| from_events.collect())
}

fn output(attributes: &Attributes, events: &Events) -> Vec<Value> {
    let choices = events.iter().filter(|(name, _)| name == "gen_ai.choice");
    messages(
        attributes,
        ["gen_ai.output.messages", "llm.output_messages", "gen_ai.completion"],
        "assistant",
    )
    .unwrap_or_else(|| {
        choices.map(|(_, details)| event_message("assistant", details, "message")).collect()
    })
}

/// The messages under whichever convention's name has any.
fn messages(
    attributes: &Attributes,
    [gen_ai, inference, numbered]: [&str; 3],
    role: &str,
) -> Option<Vec<Value>> {
    let whole = match &*decoded(attributes.get(gen_ai)) {
        // Cut off by a limit on an attribute's length.
        Value::String(text) => vec![json!({"role": role, "content": text})],
        list => items(list).to_vec(),
    };
    let inference = attributes.list(inference).into_iter().map(|m| inference_message(&m, role));
    let numbered = attributes.list(numbered).into_iter().map(|m| numbered_message(&m, role));
    [whole, inference.collect(), numbered.collect()].into_iter().find(|list| !list.is_empty())
}

fn inference_message(message: &Attributes, role: &str) -> Value {
    let parts = message.list("message.contents").into_iter().map(|part| {
        let kind = part.get("message_content.type").as_str().unwrap_or("text");
        match part.get("message_content.text") {
            Value::Null if kind == "image" => {
                json!({"type": kind, "url": part.get("message_content.image.image.url")})
            }
            Value::Null => part.into_value(),
            text => json!({"type": kind, "text": text}),
        }
    });
    let mut content: Vec<_> = parts.collect();
    if content.is_empty() {
        content.extend(items(message.get("message.content")).iter().cloned());
    }
    let calls = message.list("message.tool_calls").into_iter().map(|call| {
        let [id, name, arguments] = ["id", "function.name", "function.arguments"]
            .map(|key| call.get(&format!("tool_call.{key}")));
        json!({"id": id, "name": name, "arguments": arguments})
    });
    let [name, arguments] =
        ["name", "arguments_json"].map(|key| message.get(&format!("message.function_call_{key}")));
    json!({
        "role": message.get("message.role").as_str().unwrap_or(role),
        "content": content,
        "tool_calls": calls.collect::<Vec<_>>(),
        "function_call": name.is_string().then(|| json!({"name": name, "arguments": arguments})),
        "tool_call_id": message.get("message.tool_call_id"),
    })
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

fn event_message(role: &str, details: &Attributes, key: &str) -> Value {
    let body = decoded(details.first(&["gen_ai.event.content", "body"])).into_owned();
    let content = decoded(body.get(key).unwrap_or(details.first(&[key, "content"]))).into_owned();
    let holder = [&content, &body]
        .into_iter()
        .find(|value| !value["content"].is_null() || value["tool_calls"].is_array());
    let mut message = holder.cloned().unwrap_or_else(|| {
        json!({"content": blocks(details.first(&[key, "content"])), "tool_calls": details.get("tool_calls")})
    });
    message["role"] = role.into();
    if role == "tool" {
        message["tool_call_id"] = body.get("id").unwrap_or(details.get("id")).clone();
    }
    message
}

/// Parses a JSON list of content blocks, since an attribute cannot hold objects. Other JSON stays
/// text.
fn blocks(content: &Value) -> Value {
    let parsed = decoded(content);
    let is_block = |block: &Value| {
        ["type", "text", "toolUse", "toolResult"].iter().any(|&key| block.get(key).is_some())
    };
    if is_block(&parsed[0]) { parsed.into_owned() } else { content.clone() }
}

fn tools(attributes: &Attributes) -> Vec<Value> {
    let defined = items(&decoded(attributes.get("gen_ai.tool.definitions"))).to_vec();
    let schemas = attributes
        .list("llm.tools")
        .into_iter()
        .map(|tool| decoded(tool.get("tool.json_schema")).into_owned());
    let functions = attributes.list("llm.request.functions").into_iter().map(|function| {
        function.into_iter().map(|(key, value)| (key, decoded(&value).into_owned())).collect()
    });
    [defined, schemas.collect(), functions.collect()]
        .into_iter()
        .find(|list| !list.is_empty())
        .unwrap_or_default()
}
