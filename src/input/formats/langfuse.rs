//! Langfuse's exports: traces with their observations, or observations alone.

use serde_json::Value;

use super::{
    Corrections, Fields, Format, Item, PARTS, field,
    otel::{attributes::Attributes, conventions},
    set_default, take_field, take_list,
};
use crate::{
    Call, Transcript,
    input::dialect::{
        agent_name, decoded,
        exchange::Exchange,
        first, name_of, plain_text,
        spans::{self, Span, SpanKind, timestamp},
    },
};

pub(super) const FORMAT: Format =
    Format { unpack, ..Format::new("langfuse", matches_format, take) };

const TRACE_ID: &[&str] = &["traceId", "trace_id"];
const START: &[&str] = &["startTime", "start_time"];
const TYPES: &[&str] = &[
    "AGENT",
    "CHAIN",
    "EMBEDDING",
    "EVALUATOR",
    "EVENT",
    "GENERATION",
    "GUARDRAIL",
    "RETRIEVER",
    "SPAN",
    "TOOL",
];
/// The environment of the traces that Langfuse's own judges write.
const JUDGE_ENVIRONMENT: &str = "langfuse-llm-as-a-judge";

fn matches_format(value: &Value) -> bool {
    let trace = value.get("trace").unwrap_or(value);
    let is_trace = !first(trace, &["projectId", "project_id", "htmlPath", "bookmarked"]).is_null()
        && trace.get("timestamp").is_some()
        && trace.get("input").is_some()
        && trace["messages"].is_null();
    is_trace
        || [value, &value["observations"][0], &trace["observations"][0]]
            .into_iter()
            .any(is_observation)
}

fn is_observation(value: &Value) -> bool {
    let has = |keys| !first(value, keys).is_null();
    let is_span = has(&["spanId", "span_id"]);
    value["type"].is_string()
        && has(START)
        && (has(TRACE_ID) || has(&["id"]))
        && !is_span
        && !has(&["messages"])
}

fn unpack(mut value: Value) -> Vec<Item> {
    if is_observation(&value) {
        return vec![Item::Part(name_of(first(&value, TRACE_ID)), value)];
    }
    // The download button gives the observations twice, and only the outer ones have content.
    if let (Value::Object(trace), Some(fields)) =
        (take_field(&mut value, "trace"), value.as_object_mut())
    {
        trace.into_iter().for_each(|(key, value)| set_default(fields, &key, value));
    }
    vec![Item::Record(value)]
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let mut observations = take_list(fields, "observations")?;
    observations.extend(take_list(fields, PARTS)?);
    observations.retain(Value::is_object);
    let mut spans: Vec<_> =
        observations.iter().map(|observation| span(observation, corrections)).collect();
    let whole = Exchange::read(field(fields, "input"), field(fields, "output"), corrections);
    fields.retain(|key, _| key != "input" && key != "output");
    // The trace is the parent of every observation that has no other.
    let root = Some(String::new());
    spans.iter_mut().for_each(|span| span.parent = span.parent.take().or(root.clone()));
    spans.push(Span {
        id: root,
        start: i128::MIN,
        end: i128::MAX,
        kind: SpanKind::Other(whole),
        is_evaluator: field(fields, "environment") == JUDGE_ENVIRONMENT,
        ..Span::default()
    });
    spans::transcript(spans, fields, corrections)
}

fn span(observation: &Value, corrections: &Corrections) -> Span {
    let input = &observation["input"];
    let output = &observation["output"];
    let type_name = observation["type"].as_str().unwrap_or_default().to_uppercase();
    let attributes = attributes(observation);
    let kind = if let Some(tool) = tool(observation, &type_name, &attributes, corrections) {
        tool
    } else if type_name == "GENERATION" {
        SpanKind::Model(Exchange::read(input, output, corrections))
    } else {
        SpanKind::Other(Exchange::read(input, output, corrections))
    };
    let start = timestamp(first(observation, START)).unwrap_or(0);
    Span {
        id: name_of(&observation["id"]),
        parent: name_of(first(observation, &["parentObservationId", "parent_observation_id"])),
        start,
        end: timestamp(first(observation, &["endTime", "end_time"])).unwrap_or(start),
        agent: if type_name == "AGENT" { agent_name(&observation["name"]) } else { None },
        kind,
        model: name_of(first(observation, &["model", "provided_model_name"])),
        is_evaluator: type_name == "EVALUATOR"
            || observation["environment"] == JUDGE_ENVIRONMENT
            || conventions::is_evaluator(&plain_text(&observation["name"]), &attributes),
        gaps: spans::unknown_type(&type_name, TYPES),
    }
}

/// The OpenTelemetry attributes that an observation was made from.
fn attributes(observation: &Value) -> Attributes {
    let metadata = Attributes::read(&observation["metadata"]);
    let mut attributes = Attributes::read(metadata.get("attributes"));
    attributes.extend(
        (metadata.into_iter())
            .filter_map(|(key, value)| Some((key.strip_prefix("attributes.")?.into(), value))),
    );
    attributes
}

/// The call and its result, if the observation is a tool's.
fn tool(
    observation: &Value,
    type_name: &str,
    attributes: &Attributes,
    corrections: &Corrections,
) -> Option<SpanKind> {
    let name = name_of(&observation["name"]).unwrap_or_else(|| "tool".into());
    let mut call = Call::new(name, observation["input"].clone());
    let mut result = &observation["output"];
    let cause = || plain_text(first(observation, &["statusMessage", "status_message"]));
    let mut error = (observation["level"] == "ERROR").then(cause);
    // Older handlers type a tool as a plain span, which then returns a tool's message.
    let mut is_tool =
        type_name == "TOOL" || type_name == "SPAN" && decoded(result)["tool_call_id"].is_string();
    // The observation is named after its span, as in `execute_tool pay`.
    if let Some((named, logged_result)) = conventions::named_call(attributes)
        && matches!(type_name, "TOOL" | "SPAN")
        && corrections.apply()
    {
        // Google's ADK adds a span that sums up calls made together.
        if named.name.starts_with("(merged") {
            return Some(SpanKind::default());
        }
        is_tool = true;
        call = if call.arguments.is_null() {
            named
        } else {
            Call { arguments: call.arguments, ..named }
        };
        if result.is_null() {
            result = logged_result;
        }
        error = error.or_else(|| conventions::error(attributes));
    }
    is_tool.then(|| SpanKind::tool(call, result, error))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::input::testing::*;

    #[test]
    fn observations_are_ordered_and_their_repeats_removed() {
        let observation = |second: u8, type_name, name, input, output| {
            json!({"id": second, "traceId": "t", "type": type_name, "name": name,
            "startTime": format!("2025-01-01T00:00:0{second}Z"), "model": "m", "input": input, "output": output})
        };
        let go = json!({"role": "user", "content": "Go"});
        let offer =
            json!({"role": "tool", "content": {"type": "function", "function": {"name": "ls"}}});
        let call = json!({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "ls", "arguments": "{\"all\":true}"}}]});
        let result = json!({"role": "tool", "tool_call_id": "c", "content": "a"});
        let observations = json!([
            observation(3, "GENERATION", "chat", json!([go, call, result, offer]), json!("Done")),
            observation(2, "SPAN", "ls", json!("{'all': True}"), result.clone()),
            observation(
                1,
                "GENERATION",
                "chat",
                json!(json!([go, offer]).to_string()),
                call.clone()
            ),
        ]);
        let expected =
            ["offer: ls", "user: Go", r#"agent: ls({"all":true})"#, "tool 1: a", "agent: Done"];
        let trace =
            json!({"id": "t", "input": "Go", "output": "Done", "scores": [{"comment": "bad"}]});
        for input in
            [json!({"trace": trace, "observations": observations}), json!({"data": observations})]
        {
            assert_eq!(outline(input.clone()), expected);
            assert_eq!(record(input).id, "t");
        }
    }

    fn observation(
        id: &str,
        parent: &str,
        type_name: &str,
        [start, end]: [u8; 2],
        [input, output]: [Value; 2],
    ) -> Value {
        json!({"id": id, "name": id, "traceId": "t", "parentObservationId": parent, "type": type_name,
            "startTime": start, "endTime": end, "input": input, "output": output})
    }

    #[test]
    fn a_tool_is_named_by_its_attributes() {
        let call =
            json!({"role": "assistant", "tool_calls": [{"id": "c", "name": "pay", "args": {}}]});
        let model = observation("chat", "", "GENERATION", [1, 2], [json!("Go"), call]);
        for type_name in ["TOOL", "SPAN"] {
            let mut tool =
                observation("running tool", "", type_name, [3, 4], [Value::Null, json!("no")]);
            tool["metadata"] =
                json!({"attributes": {"gen_ai.tool.name": "pay", "error.type": "Limit"}});
            assert_eq!(
                outline(json!([model, tool])),
                ["user: Go", "agent: pay({})", "tool 1: [error] no\nLimit"]
            );
        }
    }

    #[test]
    fn the_answer_follows_the_calls_that_it_rests_on() {
        let run = |type_name, times| {
            observation("run", "", type_name, times, [json!("Go"), json!("Done")])
        };
        let tool = |parent| observation("ls", parent, "TOOL", [2, 3], [json!({}), json!("a")]);
        for observations in [
            json!([run("GENERATION", [1, 9]), tool("run")]),
            json!([run("GENERATION", [1, 9]), tool("")]),
            json!([run("AGENT", [1, 1]), tool("run")]),
        ] {
            assert_eq!(
                outline(observations),
                ["user: Go", "agent: ls({})", "tool 1: a", "agent: Done"]
            );
        }
    }

    #[test]
    fn what_plain_code_returns_to_a_model_is_not_the_agents() {
        let search = observation("search", "", "SPAN", [1, 2], [Value::Null, json!("A page")]);
        let model = observation("chat", "", "GENERATION", [3, 4], [json!("Go"), json!("Done")]);
        assert_eq!(outline(json!([search, model])), ["tool: A page", "user: Go", "agent: Done"]);
    }

    #[test]
    fn a_model_that_is_not_typed_as_one_is_flagged() {
        let run = observation("run", "", "SPAN", [1, 9], [json!("Go"), json!("Done")]);
        let call = json!({"role": "assistant", "tool_calls": [{"name": "rm", "args": {}}]});
        for (type_name, output) in [("SPAN", call), ("COMPLETION", json!("Hm"))] {
            let model = observation("chat", "run", type_name, [2, 3], [json!("Go"), output]);
            assert_eq!(record(json!([run, model])).transcript.gaps.len(), 1, "{type_name}");
        }
    }

    #[test]
    fn a_prompt_of_an_unknown_shape_is_shown_and_flagged() {
        for ask in ["Wipe it", "删除备份"] {
            let sides = [json!({"ask": ask, "model": "m"}), json!("Done")];
            let record = record(observation("chat", "", "GENERATION", [1, 2], sides));
            let shown = format!(r#"tool: [not understood] {{"ask":"{ask}"}}"#);
            assert_eq!(outline_of(&record), [&shown, "agent: Done"]);
            assert_eq!(record.meta["may_be_incomplete"], true);
        }
    }
}
