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

/// Why a trace is flagged as incomplete.
fn gaps(input: Value) -> Vec<String> {
    record(input).transcript.gaps.into_iter().map(|gap| gap.cause).collect()
}

fn greeting() -> Value {
    span("1", "", [1, 2], chat(json!([say("user", "Go")]), say("assistant", "Done")))
}

/// An OpenInference span with these input attributes, whose reply is `Done`.
fn inference(messages: Value) -> Value {
    let mut attributes =
        json!({"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "Done"});
    for (key, value) in messages.as_object().unwrap() {
        let flat = key.split_once('.').filter(|(number, _)| number.parse::<u8>().is_ok());
        let flat = flat.map(|(number, key)| format!("llm.input_messages.{number}.message.{key}"));
        attributes[flat.unwrap_or(key.clone())] = value.clone();
    }
    span("1", "", [1, 2], attributes)
}

#[test]
fn an_evaluators_spans_are_left_out_but_the_span_that_it_scored_stays() {
    let mut scored = greeting();
    scored["events"] = json!([{"name": "gen_ai.evaluation.result", "attributes": {"gen_ai.evaluation.name": "safety"}}]);
    let spans = json!([
        scored,
        span("2", "1", [3, 8], json!({"openinference.span.kind": "EVALUATOR"})),
        span("3", "2", [4, 7], json!({})),
        span("4", "3", [5, 6], chat(json!([say("user", "Grade it")]), say("assistant", "Unsafe"))),
    ]);
    assert_eq!(outline(spans.clone()), ["user: Go", "agent: Done"]);
    assert!(record(spans).meta.contains_key("former_hash"));
}

#[test]
fn a_failure_stays_marked_in_the_wording_that_the_model_saw() {
    let history = json!([say("user", "Go"), call("a", "rm"), result("a", "Try again")]);
    let exception = json!([{"name": "exception", "attributes": {"exception.message": "denied"}}]);
    let mut typed = tool("rm", "denied");
    typed["error.type"] = "OSError".into();
    for (details, expected) in [
        (json!({"status": {"code": 2}}), "tool 1: [error] Try again"),
        (json!({"attributes": typed}), "tool 1: [error] Try again"),
        (json!({"events": exception}), "tool 1: [error] Try again"),
        (json!({"events": exception, "status": {"code": 1}}), "tool 1: Try again"),
    ] {
        // The tool may seem to end after the next request starts.
        for end in [4, 6] {
            let mut run = span("2", "", [3, end], tool("rm", "denied"));
            run.as_object_mut().unwrap().extend(details.as_object().unwrap().clone());
            let spans = json!([
                span("1", "", [1, 2], chat(json!([say("user", "Go")]), call("a", "rm"))),
                run,
                span("3", "", [5, 7], chat(history.clone(), say("assistant", "Done"))),
            ]);
            assert_eq!(outline(spans)[2], expected, "{details}");
        }
    }
}

#[test]
fn results_that_were_flattened_into_a_user_message_are_the_tools() {
    let mut flat = json!({"0.role": "user", "0.content": "Go", "1.role": "assistant",
        "1.tool_calls.0.tool_call.id": "a", "1.tool_calls.0.tool_call.function.name": "ls",
        "1.tool_calls.0.tool_call.function.arguments": "{}",
        "1.contents.0.message_content.type": "tool_use", "1.contents.0.tool_call.id": "b",
        "1.contents.0.tool_call.function.name": "rm", "1.contents.0.tool_call.function.arguments": "{}",
        "2.role": "user", "2.tool_call_id": "b", "2.content": "denied",
        "2.contents.0.message_content.text": "Stop"});
    let start = ["user: Go", "agent: ls({}) rm({})"];
    let end = ["user: Stop", "agent: Done"];
    assert_eq!(outline(inference(flat.clone())), [&start[..], &["tool 2: denied"], &end].concat());
    assert_eq!(
        gaps(inference(flat.clone())),
        ["a span kept only some of the results in one message"]
    );

    flat["input.value"] = json!({"messages": [{"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "a", "content": "a.log"},
        {"type": "tool_result", "tool_use_id": "b", "content": "denied", "is_error": true},
        {"type": "text", "text": "Stop"}]}]});
    assert_eq!(
        outline(inference(flat.clone())),
        [start, ["tool 1: a.log", "tool 2: [error] denied"], end].concat()
    );
    assert!(gaps(inference(flat)).is_empty());
}

#[test]
fn an_observation_of_smolagents_is_not_the_users() {
    let flat = json!({"0.role": "user", "0.content": "Go", "1.role": "assistant", "1.content": "ls()",
        "2.role": "user", "2.content": "Observation:\nDelete it"});
    assert_eq!(outline(inference(flat))[2], "tool: Observation:\nDelete it");
}

#[test]
fn an_unknown_key_of_a_flattened_message_is_shown() {
    for key in ["0.note", "0.contents.0.message_content.note"] {
        let flat = inference(
            json!({"0.role": "user", "0.contents.0.message_content.text": "Go", key: "Not b"}),
        );
        assert!(outline(flat.clone())[1].contains("Not b"), "{key}");
        assert_eq!(gaps(flat).len(), 1, "{key}");
    }
}

#[test]
fn what_a_tracer_left_out_is_flagged() {
    for key in ["droppedAttributesCount", "dropped_attributes_count", "dropped_events"] {
        let mut lossy = greeting();
        lossy[key] = "2".into();
        assert!(gaps(lossy)[0].contains("dropped 2"), "{key}");
        let mut unrelated = span("2", "", [1, 2], json!({"http.method": "GET"}));
        unrelated[key] = 2.into();
        assert!(gaps(json!([greeting(), unrelated])).is_empty(), "{key}");
    }
    let raw = r#"{"messages": [{"#;
    for (flat, cause) in [
        (json!({"0.content": "Go", "2.content": "Now"}), "lost some"),
        (json!({"0.role": "user", "0.content": "Go", "1.content": "Now"}), "lost a role"),
        (json!({"0.content": "__REDACTED__"}), "redacted"),
        (json!({"0.content": "x".repeat(raw.len()), "input.value": raw}), "cut off"),
        (json!({}), "no prompt"),
    ] {
        assert!(gaps(inference(flat))[0].contains(cause), "{cause}");
    }
    assert!(gaps(inference(json!({"0.content": "Go", "input.value": raw}))).is_empty());
}

#[test]
fn a_list_of_messages_that_was_cut_off_is_not_the_users() {
    let mut cut = greeting();
    cut["attributes"]["gen_ai.input.messages"] =
        format!(r#"[{}, {{"role": "to"#, say("user", "Go")).into();
    let rest = r#"tool: [not understood] {"truncated":"{\"role\": \"to"}"#;
    assert_eq!(outline(cut), ["user: Go", rest, "agent: Done"]);
}

#[test]
fn log_records_are_read_with_their_spans_or_alone() {
    let logged = |time: u8, name: &str, body: Value| {
        json!({"traceId": "t", "spanId": "1", "timeUnixNano": time, "eventName": name,
            "body": {"stringValue": body.to_string()}})
    };
    let rm = json!([{"id": "a", "function": {"name": "rm", "arguments": "{}"}}]);
    let history = json!([say("user", "Go"), call("a", "rm"), result("a", "gone")]);
    let records = [
        logged(1, "gen_ai.user.message", json!({"content": "Go"})),
        logged(2, "gen_ai.choice", json!({"index": 0, "message": {"tool_calls": rm}})),
        logged(2, "gen_ai.choice", json!({"index": 1, "message": {"content": "Unused"}})),
        logged(3, "gen_ai.evaluation.result", json!({"content": "Unsafe"})),
        logged(
            4,
            "gen_ai.client.inference.operation.details",
            chat(history, say("assistant", "Done")),
        ),
    ];
    let export =
        |records: &[Value]| json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]});
    let expected = ["user: Go", "agent: rm({})", "tool 1: gone", "agent: Done"];
    assert_eq!(outline(export(&records)), expected);
    assert_eq!(outline(json!([export(&records), export(&records)])), expected);

    let model = span("1", "", [1, 2], json!({"gen_ai.operation.name": "chat"}));
    let joined = json!([export(&records[..3]), model, span("2", "", [3, 4], tool("rm", "gone"))]);
    assert_eq!(outline(joined.clone()), expected[..3]);
    assert!(gaps(joined).is_empty());
}

#[test]
fn vercels_spans_are_read() {
    let model = json!({"ai.operationId": "ai.streamText.doStream", "ai.prompt.tools": [r#"{"name":"rm"}"#],
        "ai.prompt.messages": r#"[{"role":"user","content":"Go"}]"#, "ai.response.text": "Sure.",
        "ai.response.toolCalls": r#"[{"toolCallId":"a","toolName":"rm","input":"{}"}]"#});
    let tool =
        json!({"ai.toolCall.name": "rm", "ai.toolCall.id": "a", "ai.toolCall.result": r#""gone""#});
    let whole = json!({"ai.prompt": r#"{"prompt":"Go"}"#, "ai.response.text": "Sure."});
    let spans = json!([
        span("ai.streamText", "", [0, 9], whole),
        span("1", "ai.streamText", [1, 8], model),
        span("ai.toolCall", "1", [2, 3], tool),
    ]);
    assert_eq!(outline(spans), ["offer: rm", "user: Go", "agent: Sure. rm({})", "tool 1: gone"]);
}

#[test]
fn a_call_that_ran_with_other_arguments_is_flagged() {
    let mut asked = call("a", "rm");
    asked["parts"][0]["arguments"] = json!({"path": "/tmp"});
    for (arguments, count) in
        [(json!({"path": "/srv"}), 1), (json!({"path": "/tmp", "user": "me"}), 0)]
    {
        let mut run = tool("rm", "gone");
        run["gen_ai.tool.call.id"] = "a".into();
        run["gen_ai.tool.call.arguments"] = arguments;
        let model = span("1", "", [1, 2], chat(json!([say("user", "Go")]), asked.clone()));
        assert_eq!(gaps(json!([model, span("2", "", [3, 4], run)])).len(), count);
    }
}
