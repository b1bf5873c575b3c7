//! Langfuse's exports: traces with their observations, or observations alone.

use serde_json::Value;

use super::{Corrections, Fields, Format, Item, PARTS, field, set_default, take_field, take_list};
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
    set_default(
        fields,
        "model",
        observations.iter().find_map(|o| name_of(first(o, &["model", "provided_model_name"]))),
    );
    let mut spans: Vec<_> =
        observations.iter().map(|observation| span(observation, corrections)).collect();
    let whole = Exchange::read(field(fields, "input"), field(fields, "output"), corrections);
    fields.retain(|key, _| key != "input" && key != "output");
    // The trace is the parent of every observation that has no other.
    let root = Some(String::new());
    spans.iter_mut().for_each(|span| span.parent = span.parent.take().or(root.clone()));
    spans.push(Span {
        id: root,
        parent: None,
        start: i128::MIN,
        end: i128::MAX,
        agent: None,
        kind: SpanKind::Other(whole),
    });
    spans::transcript(spans, corrections)
}

fn span(observation: &Value, corrections: &Corrections) -> Span {
    let input = &observation["input"];
    let output = &observation["output"];
    let type_name = observation["type"].as_str().unwrap_or_default().to_uppercase();
    let name = name_of(&observation["name"]);
    // Older handlers type a tool as a plain span, which then returns a tool's message.
    let is_tool =
        type_name == "TOOL" || type_name == "SPAN" && decoded(output)["tool_call_id"].is_string();
    let kind = if is_tool {
        let cause = || plain_text(first(observation, &["statusMessage", "status_message"]));
        let call = Call::new(name.as_deref().unwrap_or("tool"), input.clone());
        SpanKind::tool(call, output, (observation["level"] == "ERROR").then(cause))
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
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
}
