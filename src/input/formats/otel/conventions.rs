//! Where each convention keeps a span's content: GenAI's attributes and its older events,
//! OpenLLMetry's numbered prompts, and OpenInference.

use serde_json::{Value, json};

use super::{attributes::Attributes, flattened, results};
use crate::{
    Call,
    input::dialect::{
        Corrections, agent_name, decoded,
        exchange::{Exchange, is_truncated_json},
        items, name_of,
        spans::SpanKind,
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

const FLAT_INPUTS: [&str; 2] = ["llm.input_messages", "gen_ai.prompt"];
const FLAT_OUTPUTS: [&str; 2] = ["llm.output_messages", "gen_ai.completion"];
pub(super) const MODELS: &[&str] =
    &["gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id"];
const TOOL_NAMES: &[&str] = &["gen_ai.tool.name", "tool.name"];
const CALL_IDS: &[&str] = &["gen_ai.tool.call.id", "tool.id", "tool_call.id"];
pub(super) const ARGUMENTS: &[&str] =
    &["gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments"];
const RESULTS: &[&str] =
    &["gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response"];

type Events = [(String, Attributes)];

fn is_kind(attributes: &Attributes, kinds: &[&str]) -> bool {
    let mut given = KINDS.iter().filter_map(|name| attributes.get(name).as_str());
    given.any(|given| kinds.iter().any(|kind| given.eq_ignore_ascii_case(kind)))
}

pub(super) fn is_tool(attributes: &Attributes) -> bool {
    is_kind(attributes, &["execute_tool", "tool"])
}

/// Whether any of these conventions gives the span's content.
pub(super) fn has_content(attributes: &Attributes) -> bool {
    let messages = &["gen_ai.input.messages", "gen_ai.output.messages"];
    [INPUTS, OUTPUTS, ARGUMENTS, RESULTS, messages].iter().any(|n| !attributes.first(n).is_null())
        || FLAT_INPUTS.iter().any(|name| !attributes.list(name).is_empty())
}

/// A score alone does not make an evaluator, since it is also put on the span that was graded.
pub(in crate::input::formats) fn is_evaluator(span_name: &str, attributes: &Attributes) -> bool {
    let kind = attributes.first(&["mlflow.spanType", "langfuse.observation.type"]).as_str();
    is_kind(attributes, &["evaluator", "evaluation", "evaluate"])
        || kind.is_some_and(|kind| kind.trim_matches('"').eq_ignore_ascii_case("evaluator"))
        || span_name.trim_start_matches("gen_ai.").starts_with("evaluat")
            && !attributes.get("gen_ai.evaluation.name").is_null()
}

/// The failure that the attributes report, whatever the span's status. The cause may be blank.
pub(in crate::input::formats) fn error(attributes: &Attributes) -> Option<String> {
    let is_flagged =
        *attributes.get("error") == true || attributes.get("gen_ai.tool.status") == "error";
    let kind = name_of(attributes.get("error.type")).or_else(|| is_flagged.then(String::new))?;
    Some(name_of(attributes.get("error.message")).unwrap_or(kind))
}

/// The call and the result that a tool's attributes give, if they name the tool.
pub(in crate::input::formats) fn named_call(attributes: &Attributes) -> Option<(Call, &Value)> {
    let either = |names, vercel| match attributes.first(names) {
        Value::Null => attributes.get(vercel),
        value => value,
    };
    let call = Call {
        id: name_of(either(CALL_IDS, "ai.toolCall.id")),
        name: name_of(either(TOOL_NAMES, "ai.toolCall.name"))?,
        arguments: either(ARGUMENTS, "ai.toolCall.args").clone(),
    };
    Some((call, either(RESULTS, "ai.toolCall.result")))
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
    if is_tool(attributes) {
        return tool(span_name, attributes, events, error);
    }
    if is_kind(attributes, &["embeddings", "embedding", "rerank", "reranker", "evaluator"]) {
        return SpanKind::Other(Exchange::default());
    }
    let input = input(attributes, events, corrections);
    let output = output(attributes, events, corrections);
    let has_messages = input.is_some() || output.is_some();
    let mut exchange =
        Exchange::read(attributes.first(INPUTS), attributes.first(OUTPUTS), corrections);
    // The raw request and response are used where no list is given, or one with holes.
    let uses_raw = |lists: [&str; 2], raw: &Value| {
        lists.iter().any(|list| attributes.has_holes(list)) && raw.is_null() && corrections.apply()
    };
    let input = input
        .filter(|_| exchange.input.is_empty() || !uses_raw(FLAT_INPUTS, &exchange.unparsed[0]));
    let output = output
        .filter(|_| exchange.output.is_empty() || !uses_raw(FLAT_OUTPUTS, &exchange.unparsed[1]));
    exchange.replace(input, output);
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
    let call = Call {
        id: name_of(attributes.first(CALL_IDS)),
        name,
        arguments: find(ARGUMENTS, INPUTS, "gen_ai.tool.message", "content"),
    };
    SpanKind::tool(call, &find(RESULTS, OUTPUTS, "gen_ai.choice", "message"), error)
}

/// The input's messages, if a convention lists any.
fn input(attributes: &Attributes, events: &Events, corrections: &Corrections) -> Option<Exchange> {
    let mut read = Exchange::default();
    let whole = attributes.get("gen_ai.input.messages");
    if let Some(text) = whole.as_str().filter(|text| is_truncated_json(text))
        && corrections.apply()
    {
        read.add_truncated_input(text, corrections);
        return Some(read);
    }
    let mut messages = listed(whole, "user");
    if messages.is_empty() {
        let flat =
            flattened::messages(attributes, FLAT_INPUTS, "user", &mut read.gaps, corrections);
        messages = results::restore(flat, attributes.first(INPUTS), &mut read.gaps, corrections);
    }
    if messages.is_empty() {
        messages.extend(events.iter().filter_map(|(name, details)| {
            let role = name.strip_prefix("gen_ai.")?.strip_suffix(".message")?;
            Some(event_message(role, details, "content"))
        }));
    }
    read.input = read.steps_of(&messages, corrections);
    (!messages.is_empty()).then_some(read)
}

fn output(attributes: &Attributes, events: &Events, corrections: &Corrections) -> Option<Exchange> {
    let mut read = Exchange::default();
    let mut messages = listed(attributes.get("gen_ai.output.messages"), "assistant");
    if messages.is_empty() {
        messages =
            flattened::messages(attributes, FLAT_OUTPUTS, "assistant", &mut read.gaps, corrections);
    }
    if messages.is_empty() {
        let choices = events.iter().filter(|(name, _)| name == "gen_ai.choice");
        messages.extend(choices.map(|(_, details)| event_message("assistant", details, "message")));
    }
    read.output = read.steps_of(&messages, corrections);
    (!messages.is_empty()).then_some(read)
}

fn listed(messages: &Value, role: &str) -> Vec<Value> {
    match &*decoded(messages) {
        // Cut off by a limit on an attribute's length.
        Value::String(text) => vec![json!({"role": role, "content": text})],
        list => items(list).to_vec(),
    }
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
pub(super) fn blocks(content: &Value) -> Value {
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
