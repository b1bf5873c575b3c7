use serde_json::{Value, json};

use crate::input::testing::*;

fn span(id: &str, parent: &str, [start, end]: [u64; 2], attributes: Value) -> Value {
    json!({"trace_id": "t", "span_id": id, "parent_span_id": parent, "name": id,
        "start_time": start, "end_time": end, "attributes": attributes})
}

fn chat(input: Value, output: Value) -> Value {
    json!({"gen_ai.operation.name": "chat", "gen_ai.input.messages": input.to_string(),
        "gen_ai.output.messages": json!([output]).to_string()})
}

fn say(role: &str, text: &str) -> Value {
    json!({"role": role, "parts": [{"type": "text", "content": text}]})
}

fn call(id: &str, name: &str) -> Value {
    json!({"role": "assistant", "parts": [{"type": "tool_call", "id": id, "name": name, "arguments": {}}]})
}

fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": text}]})
}

fn tool(name: &str, result: &str) -> Value {
    json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": result})
}

#[test]
fn each_call_arrives_once_and_in_order_however_the_spans_are_shuffled() {
    let go = say("user", "Go");
    let ask = call("a", "ask");
    let asked = result("a", "asked");
    let mut spans = vec![
        span("main", "", [0, 99], json!({"gen_ai.agent.name": "main"})),
        span("1", "main", [1, 2], chat(json!([go]), ask.clone())),
        span("2", "main", [3, 20], tool("ask", "asked")),
        span("sub", "2", [4, 19], json!({"gen_ai.agent.name": "helper"})),
        // No model's reply shows this call.
        span("3", "sub", [5, 6], tool("rm", "gone")),
        // The history gives the first call another id, and the second has no span.
        span("4", "main", [21, 22], chat(json!([go, call("fc", "ask"), asked]), call("b", "ask"))),
        span(
            "5",
            "main",
            [23, 24],
            chat(
                json!([go, ask, asked, call("b", "ask"), result("b", "asked")]),
                say("assistant", "Done"),
            ),
        ),
    ];
    let expected = [
        "user [main]: Go",
        "agent [main]: ask({})",
        "agent [helper]: rm({})",
        "tool 2 [helper]: gone",
        "tool 1 [main]: asked",
        "agent [main]: ask({})",
        "tool 3 [main]: asked",
        "agent [main]: Done",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        random.shuffle(&mut spans);
        assert_eq!(outline(json!(spans)), expected);
    }
}

#[test]
fn words_that_were_really_said_twice_stay() {
    let turn = |id, at| {
        span(id, "", [at, at + 1], chat(json!([say("user", "Yes")]), say("assistant", "Sure?")))
    };
    assert_eq!(
        outline(json!([turn("1", 1), turn("2", 3)])),
        ["user: Yes", "agent: Sure?", "user: Yes", "agent: Sure?"]
    );
}

#[test]
fn a_request_that_two_tracers_logged_arrives_once() {
    let logged = chat(json!([say("user", "Go")]), call("a", "ls"));
    let spans = json!([span("1", "", [1, 4], logged.clone()), span("2", "1", [2, 3], logged)]);
    assert_eq!(outline(spans), ["user: Go", "agent: ls({})"]);
}

#[test]
fn every_envelope_and_convention_gives_the_same_transcript() {
    let inference = json!({"openinference.span.kind": "LLM", "llm.tools.0.tool.json_schema": "{\"name\":\"ls\"}",
        "llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "Go",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "ls",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": "{}"});
    let numbered = json!({"llm.request.functions.0.name": "ls", "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Go",
        "gen_ai.completion.0.tool_calls.0.name": "ls", "gen_ai.completion.0.tool_calls.0.arguments": "{}"});
    let mut gen_ai = chat(json!([say("user", "Go")]), call("a", "ls"));
    gen_ai["gen_ai.tool.definitions"] = "[{\"name\":\"ls\"}]".into();
    for attributes in [inference, numbered, gen_ai] {
        let pairs = |wrap: fn(&Value) -> Value| -> Value {
            attributes
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, value)| json!({"key": key, "value": wrap(value)}))
                .collect()
        };
        let otlp = json!([{"traceId": "t", "spanId": "s", "attributes": pairs(|value| json!({"stringValue": value}))}]);
        for export in [
            json!({"resourceSpans": [{"scopeSpans": [{"spans": otlp}]}]}),
            json!({"batches": [{"instrumentationLibrarySpans": [{"spans": otlp}]}]}),
            json!({"data": [{"traceID": "t", "spans": [{"traceID": "t", "spanID": "s", "tags": pairs(Value::clone)}]}]}),
            json!({"context": {"trace_id": "t", "span_id": "s"}, "start_time": "2025-01-01T00:00:00Z", "attributes": attributes}),
        ] {
            assert_eq!(
                outline(export.clone()),
                ["offer: ls", "user: Go", "agent: ls({})"],
                "{export}"
            );
        }
    }
}

#[test]
fn messages_in_events_and_a_failed_tool_are_read() {
    let mut model = span("1", "", [1, 2], json!({"gen_ai.operation.name": "chat"}));
    model["events"] = json!([
        {"name": "gen_ai.user.message", "attributes": {"content": "[{\"text\": \"Go\"}]"}},
        {"name": "gen_ai.choice", "attributes": {"message": "[{\"toolUse\": {\"toolUseId\": \"a\", \"name\": \"rm\", \"input\": {}}}]"}},
    ]);
    let mut failed = span(
        "2",
        "",
        [3, 4],
        json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "rm"}),
    );
    failed["status"] = json!({"code": 2, "message": "denied"});
    assert_eq!(
        outline(json!([model, failed])),
        ["user: Go", "agent: rm({})", "tool 1: [error] denied"]
    );
}

#[test]
fn a_trace_without_content_says_so() {
    assert!(cause(json!([span("1", "1", [1, 2], json!({}))])).contains("capture content"));
}
