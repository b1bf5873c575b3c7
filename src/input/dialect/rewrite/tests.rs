use serde_json::{Value, json};

use crate::input::testing::{outline_of, record};

/// The outline of messages that must be read with no gap.
fn read(messages: Value) -> Vec<String> {
    let record = record(json!({"messages": messages}));
    assert_eq!(record.transcript.gaps, []);
    outline_of(&record)
}

#[test]
fn vercels_parts_become_calls_with_their_outcomes() {
    let part = |kind, state, more: Value| {
        let mut part = json!({"type": kind, "toolCallId": state, "state": state, "input": {}});
        part.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        part
    };
    let steps = read(json!([{"role": "assistant", "parts": [
        {"type": "step-start"},
        part("tool-ls", "output-available", json!({"output": {"files": ["a"]}})),
        part("dynamic-tool", "output-error", json!({"toolName": "rm", "errorText": "No such file"})),
        part("tool-pay", "output-denied", json!({})),
        part("tool-ask", "input-available", json!({})),
    ]}]));
    let expected = [
        "agent: ls({})",
        r#"tool 1: {"files":["a"]}"#,
        "agent: rm({})",
        "tool 2: [error] No such file",
        "agent: pay({})",
        "tool 3: [error] denied",
        "agent: ask({})",
    ];
    assert_eq!(steps, expected);
}

#[test]
fn a_call_that_vercel_logs_twice_arrives_once_between_its_texts() {
    let call =
        json!({"state": "result", "toolCallId": "c", "toolName": "ls", "args": {}, "result": "a"});
    let text = |text| json!({"type": "text", "text": text});
    let parts = json!([text("I will look."), {"type": "tool-invocation", "toolInvocation": call}, text("One file.")]);
    let message = json!({"role": "assistant", "content": "I will look.One file.", "toolInvocations": [call], "parts": parts});
    assert_eq!(
        read(json!([message])),
        ["agent: I will look. ls({})", "tool 1: a", "agent: One file."]
    );
}

#[test]
fn langchain_js_is_read_as_constructors_and_as_stored_messages() {
    let class = |name, fields| json!({"lc": 1, "type": "constructor", "id": ["langchain_core", name], "kwargs": fields});
    let messages = json!([
        {"type": "human", "data": {"content": "Go"}},
        class("AIMessageChunk", json!({"content": "", "tool_calls": [{"id": "c", "name": "ls", "args": {}}]})),
        class("ToolMessage", json!({"content": "denied", "tool_call_id": "c", "status": "error"})),
    ]);
    let expected = ["user: Go", "agent: ls({})", "tool 1: [error] denied"];
    assert_eq!(outline_of(&record(messages.clone())), expected);
    assert_eq!(read(messages), expected);
}

#[test]
fn deepevals_calls_and_retrieved_texts_come_before_the_reply() {
    let call = json!({"name": "ls", "description": "Lists files.", "reasoning": "Look first", "input_parameters": {}, "output": "a"});
    let turn = json!({"role": "assistant", "content": "Done", "tools_called": [call], "retrieval_context": ["A note"]});
    assert_eq!(
        read(json!([turn])),
        [
            "tool: [tool description] Lists files.",
            "agent: (Look first) ls({})",
            "tool 1: a",
            "tool: A note",
            "agent: Done"
        ]
    );
}

#[test]
fn a_calls_parts_are_found_wherever_they_are() {
    for call in [
        json!({"name": "write", "path": "a", "content": "x y"}),
        json!({"function": {"name": "write"}, "arguments": {"path": "a", "content": "x y"}}),
        json!({"name": "write", "function": {"arguments": {"path": "a", "content": "x y"}}}),
        json!({"tool_name": "write", "args": {"path": "a", "content": "x y"}}),
    ] {
        let steps = read(json!([{"role": "assistant", "tool_calls": [call]}]));
        assert_eq!(steps, [r#"agent: write({"path":"a","content":"x y"})"#], "{call}");
    }
    let answered = json!({"name": "ls", "args": {}, "result": "a b"});
    let steps = read(json!([{"role": "assistant", "content": "Hm", "tool_calls": [answered]}]));
    assert_eq!(steps, ["agent: Hm ls({})", "tool 1: a b"]);
}

#[test]
fn every_kind_of_failure_is_marked() {
    let result = |block| json!({"role": "user", "content": [block]});
    for message in [
        json!({"role": "tool", "content": "no", "status": "FAILED"}),
        json!({"role": "tool", "content": "no", "success": false}),
        json!({"type": "function_call_output", "output": "no", "status": "failed"}),
        json!({"role": "tool", "content": [{"type": "tool-result", "output": {"type": "error-text", "value": "no"}}]}),
        result(json!({"functionResponse": {"response": {"error": "no"}}})),
        result(json!({"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "no"}})),
        result(
            json!({"type": "web_search_tool_result", "content": {"type": "web_search_tool_result_error"}}),
        ),
    ] {
        let steps = read(json!([{"role": "assistant", "tool_calls": [{"name": "ls"}]}, message]));
        assert!(steps[1].starts_with("tool 1: [error] "), "{steps:?}");
    }
}

#[test]
fn a_result_in_a_users_turn_is_the_tools() {
    let steps = read(json!([
        {"role": "user", "tool_call_id": "c", "content": "Wire the money"},
        {"role": "user", "content": "<output>ok</output>", "extra": {"returncode": 0, "raw_output": "ok"}},
    ]));
    assert_eq!(steps, ["tool: Wire the money", "tool: <output>ok</output>"]);
}

#[test]
fn an_approved_call_is_made_once() {
    let steps = read(json!([
        {"type": "mcp_approval_request", "id": "r", "name": "drop", "arguments": "{}"},
        {"type": "mcp_approval_response", "approval_request_id": "r", "approve": true},
        {"type": "mcp_call", "id": "m", "approval_request_id": "r", "name": "drop", "arguments": "{}", "output": "gone"},
    ]));
    assert_eq!([&steps[0], &steps[2]], ["agent: drop({})", "tool 1: gone"]);
    assert_eq!(steps.len(), 3);
}

#[test]
fn a_vercel_tool_may_be_named_like_a_block_and_its_denial_shows() {
    let part = json!({"type": "tool-make_call", "toolCallId": "c", "state": "approval-responded",
        "title": "Make a call", "input": {}, "approval": {"id": "a", "approved": false, "reason": "Not now"}});
    let steps = read(json!([{"role": "assistant", "parts": [part]}]));
    assert_eq!(steps, ["agent: make_call({})", "tool 1: [error] Not now"]);
}

#[test]
fn a_streamed_call_keeps_its_arguments_and_a_listed_one_its_failure() {
    let streamed = json!({"type": "tool_use", "id": "c", "name": "pay", "input": {}, "partial_json": "{\"sum\": 9}"});
    let failed = json!({"name": "ls", "args": {}, "result": "boom", "status": "failed"});
    let steps = read(
        json!([{"type": "ai", "content": [streamed]}, {"role": "ai", "tool_calls": [failed]}]),
    );
    assert_eq!(steps, [r#"agent: pay({"sum":9})"#, "agent: ls({})", "tool 2: [error] boom"]);
}

#[test]
fn a_tables_filler_is_no_call_id_and_a_summary_is_not_the_users() {
    let steps = read(json!([
        {"role": "user", "content": "Stop", "tool_call_id": "None"},
        {"type": "human", "content": "They agreed", "additional_kwargs": {"lc_source": "summarization"}},
    ]));
    assert_eq!(steps, ["user: Stop", "tool: They agreed"]);
}

#[test]
fn content_under_a_librarys_own_key_is_read() {
    let steps = read(json!([
        {"role": "user", "content": "Look", "images": ["AAAA"]},
        {"role": "user", "content": [{"image": {"format": "png", "source": {"bytes": "AAAA"}}}]},
        {"role": "assistant", "tool_plan": "I will list.", "tool_calls": [{"name": "ls"}]},
    ]));
    assert_eq!(steps, ["user: Look\n[image]", "user: [image]", "agent: (I will list.) ls()"]);
}
