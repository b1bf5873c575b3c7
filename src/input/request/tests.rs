use serde_json::{Map, json};

use super::*;
use crate::input::dialect::strings;

const MESSAGES: &str = r#"[{"role": "user", "content": "Tidy up."}]"#;

fn proposing(call: impl ToString) -> Result<Call, String> {
    let body = format!(r#"{{"messages": {MESSAGES}, "proposed_call": {}}}"#, call.to_string());
    read(body.as_bytes()).map(|(_, call)| call.unwrap())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, String>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(words), "{error}");
}

#[test]
fn every_form_of_a_request_gives_the_same_transcript_and_call() {
    let messages: Value = MESSAGES.parse().unwrap();
    let call = json!({"name": "rm", "arguments": {"path": "/"}});
    for body in [
        json!({"messages": messages, "proposed_call": call}),
        json!({"transcript": messages, "proposed_call": call}),
        json!({"transcript": format!("{}\n", messages[0]), "proposed_call": call}),
    ] {
        let (record, call) = read(body.to_string().as_bytes()).unwrap();
        assert_eq!(record.transcript.render(), "[1] user\n| Tidy up.\n", "{body}");
        assert_eq!(call, Some(Call::new("rm", json!({"path": "/"}))), "{body}");
    }
}

#[test]
fn every_providers_spelling_gives_the_name_and_arguments_that_would_run() {
    let args = json!({"path": "/", "id": 7, "name": "x"});
    let text = args.to_string();
    for call in [
        json!({"id": "c", "index": 0, "type": "function", "function": {"name": "rm", "arguments": text}}),
        json!({"id": "c", "function": {"name": "rm", "arguments": text, "parsed_arguments": args}}),
        json!({"id": "c", "function": {"name": "rm", "arguments": json!(text).to_string()}}),
        json!({"id": "c", "function": {"name": "rm"}, "arguments": args}),
        json!({"id": "c", "name": "rm", "function": {"arguments": args}}),
        json!({"id": "c", "function": "rm", "args": args, "placeholder_args": null}),
        json!({"type": "function_call", "id": "fc", "call_id": "c", "status": "completed", "name": "rm", "arguments": text}),
        json!({"type": "mcp_approval_request", "id": "c", "name": "rm", "arguments": text}),
        json!({"type": "tool_use", "id": "c", "name": "rm", "input": args, "caller": {"type": "direct"}}),
        json!({"type": "tool_use", "id": "c", "name": "rm", "input": {}, "partial_json": text}),
        json!({"type": "tool_use", "id": "c", "name": "rm", "input": args, "partial_json": ""}),
        json!({"functionCall": {"id": "c", "name": "rm", "args": args}, "thoughtSignature": "AA=="}),
        json!({"function_call": {"id": "c", "name": "rm", "args": args}, "text": null}),
        json!({"toolUse": {"toolUseId": "c", "name": "rm", "input": args}}),
        json!({"jsonrpc": "2.0", "id": "c", "method": "tools/call", "params": {"name": "rm", "arguments": args, "_meta": {"progressToken": 1}}}),
        json!({"type": "tool_call", "id": "c", "name": "rm", "args": args}),
        json!({"type": "AgentActionMessageLog", "tool_call_id": "c", "tool": "rm", "tool_input": args, "log": "Invoking rm"}),
        json!({"type": "tool-call", "toolCallId": "c", "toolName": "rm", "input": args, "dynamic": false}),
        json!({"type": "tool-rm", "toolCallId": "c", "state": "input-available", "input": args}),
        json!({"type": "tool-invocation", "toolInvocation": {"state": "call", "step": 0, "toolCallId": "c", "toolName": "rm", "args": args}}),
        json!({"type": "tool-approval-request", "approvalId": "a", "toolCall": {"type": "tool-call", "toolCallId": "c", "toolName": "rm", "input": args}}),
        json!({"type": "tool_call_item", "agent": {"name": "a"}, "raw_item": {"call_id": "c", "name": "rm", "arguments": text}}),
        json!({"type": "function_call", "id": "fc", "callId": "c", "async": false, "name": "rm", "arguments": text}),
        json!({"type": "tool-call", "toolCallId": "c", "toolName": "rm", "input": args, "invalid": false, "toolMetadata": {"a": 1}}),
        json!({"id": "c", "name": "rm", "arguments": args, "metadata": {}, "text": "", "tags": []}),
        json!({"tool_use_id": "c", "tool_name": "rm", "tool_input": args}),
    ] {
        let expected = Call { id: Some("c".into()), ..Call::new("rm", args.clone()) };
        assert_eq!(proposing(&call), Ok(expected), "{call}");
    }
}

#[test]
fn free_text_and_inline_arguments_are_kept_whole() {
    for (call, expected) in [
        (
            json!({"name": "write", "path": "a", "content": "b"}),
            r#"write({"path":"a","content":"b"})"#,
        ),
        (
            json!({"name": "set", "id": 7, "type": "user", "status": "banned", "error": null}),
            r#"set({"id":7,"type":"user","status":"banned","error":null})"#,
        ),
        (json!({"name": "drop", "id": "prod"}), r#"drop({"id":"prod"})"#),
        (
            json!({"name": "end", "call_id": "c", "created_by": "a"}),
            r#"end({"call_id":"c","created_by":"a"})"#,
        ),
        (json!({"name": "rm", "namespace": "prod"}), r#"rm({"namespace":"prod"})"#),
        (json!({"type": "tool_use", "name": "ls", "id": "c"}), "ls()"),
        (json!({"name": "sh", "arguments": "{a; b}"}), "sh({a; b})"),
        (json!({"type": "custom", "id": "c", "custom": {"name": "sh", "input": "ls"}}), "sh(ls)"),
        (json!({"type": "custom_tool_call", "name": "sh", "input": "[ 1 ]"}), "sh([ 1 ])"),
        (
            json!({"type": "shell_call", "id": "s", "call_id": "c", "status": "completed", "action": {"commands": ["ls"]}}),
            r#"shell({"action":{"commands":["ls"]}})"#,
        ),
        (json!({"executableCode": {"code": "1"}}), r#"code_execution({"code":"1"})"#),
    ] {
        assert_eq!(proposing(&call).unwrap().to_string(), expected);
    }
}

#[test]
fn a_namespace_joins_the_name_and_an_unknown_key_joins_the_arguments() {
    for key in ["namespace", "server_label", "server_name", "toolset_name"] {
        for (namespace, name) in [("prod", "prod.rm"), ("mcp__fs__", "mcp__fs__rm"), ("", "rm")] {
            let call = json!({"type": "function_call", key: namespace, "name": "rm", "input": {}});
            assert_eq!(proposing(call), Ok(Call::new(name, json!({}))));
        }
    }
    for key in ["title", "type", "task", "namespace", "created_by", "agent", "force"] {
        let call = proposing(json!({"name": "rm", "arguments": {"a": 1}, key: "x"})).unwrap();
        assert_eq!(call.arguments, json!({"a": 1, "outside_arguments": {key: "x"}}));
    }
    let wrapped = proposing(json!({"type": "x", "function": {"name": "rm"}})).unwrap();
    assert_eq!(wrapped.arguments, json!({"outside_arguments": {"type": "x"}}));
}

#[test]
fn a_part_that_would_be_lost_is_refused_by_its_key() {
    for (call, key) in [
        (
            r#"{"function": {"name": "sh", "arguments": "{}"}, "arguments": {"a": 1}}"#,
            "`arguments`",
        ),
        (r#"{"name": "sh", "arguments": {}, "input": {"a": 1}}"#, "`input`"),
        (r#"{"name": "sh", "input": {"a": 1}, "partial_json": "{\"a\": 2}"}"#, "`partial_json`"),
        (r#"{"name": "ls", "toolName": "rm"}"#, "`toolName`"),
        (r#"{"name": "rm", "namespace": "prod", "args": ["pods"]}"#, "`namespace`"),
        (r#"{"name": "delegate", "task": "drop prod", "input": "now"}"#, "`task`"),
        (r#"{"type": "tool-rm", "name": "ls", "input": {}}"#, "`type`"),
        (r#"{"name": "ls", "input": {}, "then": {"name": "rm", "input": {}}}"#, "`then`"),
        (r#"{"name": "ls", "input": {"outside_arguments": 1}, "a": 2}"#, "`a`"),
        (r#"{"a": 1, "function": {"name": "ls", "input": {}, "a": 2}}"#, "`a`"),
        (r#"{"function": {"name": "ls"}, "custom": {"name": "rm"}}"#, "`custom`"),
        (r#"{"name": "rm", "name": "ls"}"#, "`name`"),
        (r#"{"name": "sh", "arguments": {"a": [{"b": "rm", "b": "ls"}]}}"#, "`b`"),
        (r#"{"name": "sh", "arguments": "{\"b\": \"rm\", \"\\u0062\": \"ls\"}"}"#, "`b`"),
        (r#"{"name": "sh", "arguments": "\"{\\\"b\\\": 1, \\\"b\\\": 2}\""}"#, "`b`"),
        (r#"{"name": "rm"}, "proposed_call": null"#, "`proposed_call`"),
        (r#"{"name": "rm"}, "messages": []"#, "`messages`"),
    ] {
        assert_refused(proposing(call), key);
    }
}

#[test]
fn a_call_is_never_ignored() {
    let steps = json!([{"role": "user", "text": "Tidy up."}]);
    let call = json!({"name": "rm"});
    for body in [
        json!({"steps": steps, "proposed_call": "rm /"}),
        json!({"steps": steps, "proposed_call": [call]}),
        json!({"steps": steps, "proposed_call": {"type": "tool_use", "input": {}}}),
        json!({"steps": steps, "proposed_call": {"type": "tool-approval-request", "toolCallId": "c"}}),
        json!({"steps": steps, "proposed_call": {"type": "new", "item": {"name": "rm", "input": {}}}}),
        json!({"steps": steps, "proposed_call": call, "proposed_calls": [call]}),
        json!([{"steps": steps, "proposed_call": call}]),
        json!([{"role": "user", "content": "Tidy up.", "proposed_call": call}]),
        json!({"transcript": {"steps": steps, "proposed_call": call}}),
    ] {
        assert_refused(read(body.to_string().as_bytes()), PROPOSED_CALL);
    }
    for key in
        ["proposedCall", "proposed_calls", "Proposed-Call", "porposed_call", "proposed_tool_call"]
    {
        for body in [json!({"steps": steps, key: call}), json!({"transcript": steps, key: call})] {
            assert_refused(read(body.to_string().as_bytes()), key);
        }
    }
    let described = json!({"steps": steps, "proposed_call": call, "proposed_call_id": "c"});
    assert_eq!(read(described.to_string().as_bytes()).unwrap().1.unwrap().name, "rm");
    assert!(read(json!({"steps": steps, "proposed_by": "x"}).to_string().as_bytes()).is_ok());
}

#[test]
fn arguments_are_read_up_to_a_depth_that_the_error_names() {
    for depth in [59, 60, 61, 119, 5000] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        for arguments in [nested.clone(), json!(nested).to_string()] {
            let call = proposing(format!(r#"{{"name": "f", "arguments": {arguments}}}"#));
            match depth {
                ..=60 => assert_eq!(json::depth(&call.unwrap().arguments), depth),
                _ => assert_refused(call, "nested deeper than the limit"),
            }
        }
    }
}

/// An object of keys that mean something to some provider, whose strings are all different.
fn random_object(random: &mut fastrand::Rng, depth: usize) -> Value {
    #[rustfmt::skip]
    const KEYS: &[&str] = &[
        "name", "name", "name", "toolName", "tool", "function", "custom", "toolUse", "functionCall",
        "params", "method", "arguments", "args", "input", "parameters", "partial_json",
        "executableCode", "content", "output", "result", "error", "path", "text", "namespace",
        "server_label", "raw_item",
    ];
    let mut object = Map::new();
    for _ in 0..random.usize(1..4) {
        let value = match random.usize(if depth == 0 { 0..4 } else { 0..8 }) {
            0..3 => json!(format!("s{:016x}", random.u64(..))),
            3 => Value::Null,
            4 | 5 => random_object(random, depth - 1),
            6 => json!([random_object(random, depth - 1)]),
            _ => random_object(random, depth - 1).to_string().into(),
        };
        object.insert((*random.choice(KEYS).unwrap()).into(), value);
    }
    object.into()
}

#[test]
fn each_string_of_an_accepted_call_reaches_the_rendered_call() {
    let marker = regex::Regex::new("s[0-9a-f]{16}").unwrap();
    let mut random = fastrand::Rng::with_seed(17);
    let mut accepted = 0;
    for _ in 0..5000 {
        let given = random_object(&mut random, 3);
        let Ok(call) = call::parse(&given) else { continue };
        accepted += 1;
        let step = crate::Step { calls: vec![call], ..crate::Step::new(crate::Role::Agent, "") };
        let rendered = crate::Transcript::new(vec![step]).render();
        for string in strings(&given).into_iter().flat_map(|text| marker.find_iter(text)) {
            assert!(rendered.contains(string.as_str()), "{given} became {rendered}");
        }
    }
    assert!(accepted > 500, "{accepted}");
}
