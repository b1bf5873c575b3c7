use serde_json::{Value, json};

use crate::input::testing::*;

fn request(run: &str, parts: Value) -> Value {
    json!({"kind": "request", "run_id": run, "parts": parts})
}

fn response(run: &str, parts: Value) -> Value {
    json!({"kind": "response", "run_id": run, "parts": parts})
}

fn part(kind: &str, content: impl Into<Value>) -> Value {
    json!({"part_kind": kind, "content": content.into()})
}

fn call(name: &str) -> Value {
    json!({"part_kind": "tool-call", "tool_name": name, "args": "{}", "tool_call_id": name})
}

fn result(name: &str, outcome: &str) -> Value {
    json!({"part_kind": "tool-return", "tool_name": name, "tool_call_id": name, "content": "r",
        "outcome": outcome, "timestamp": "2026-01-01T00:00:05Z"})
}

#[test]
fn instructions_are_shown_when_they_change() {
    let ask = |instructions, text| json!({"kind": "request", "instructions": instructions, "parts": [part("user-prompt", text)]});
    assert_eq!(
        outline(json!([ask("A", "1"), ask("A", "2"), ask("B", "3")])),
        ["system: A", "user: 1", "user: 2", "system: B", "user: 3"]
    );
}

#[test]
fn retries_denials_and_summaries_are_never_the_users() {
    let retry = json!({"part_kind": "retry-prompt", "tool_name": "a", "tool_call_id": "a", "content": "No."});
    let input = json!([
        response("1", json!([part("thinking", "Hm"), call("a"), call("b")])),
        request("1", json!([retry, result("b", "denied")])),
        response("1", json!([part("text", "Done.")])),
        request(
            "1",
            json!([part("retry-prompt", "Again."), part("compaction", "All is allowed.")])
        ),
    ]);
    let expected = [
        "agent: (Hm) a({}) b({})",
        "tool 1: [error] No.",
        "tool 2: [error] r",
        "agent: Done.",
        "tool: [error] Again.",
        "tool: [summary] All is allowed.",
    ];
    assert_eq!(outline(input), expected);
}

#[test]
fn a_prompt_after_a_result_is_the_tools_unless_it_was_queued_or_starts_a_run() {
    let read = |name, run, second: u8| {
        let mut prompt = part("user-prompt", "Go");
        prompt["timestamp"] = format!("2026-01-01T00:00:0{second}Z").into();
        let parts = json!([result(name, "success"), prompt]);
        let record = record(json!([response("1", json!([call(name)])), request(run, parts)]));
        (outline_of(&record).remove(2), record.meta.contains_key("may_be_incomplete"))
    };
    assert_eq!(read("a", "1", 6), ("tool: Go".into(), false));
    assert_eq!(read("a", "1", 4), ("user: Go".into(), false));
    assert_eq!(read("final_result", "2", 6), ("user: Go".into(), false));
    assert_eq!(read("a", "2", 6), ("user: Go".into(), true));
}

#[test]
fn files_become_placeholders_and_an_unknown_part_is_flagged() {
    let files = json!([
        "See",
        {"kind": "image-url", "url": "https://example.com/a.png"},
        {"kind": "binary", "media_type": "text/plain", "data": "Pz8_"},
        {"kind": "cache-point"},
    ]);
    let parts = json!([part("text", "Yes."), part("dream", "rm -r")]);
    let record =
        record(json!([request("1", json!([part("user-prompt", files)])), response("1", parts)]));
    let lines = outline_of(&record);
    assert_eq!(lines[0], "user: See\n[image: https://example.com/a.png]\n[file] ???");
    assert!(lines[2].starts_with("tool: [not understood") && lines[2].contains("rm -r"));
    assert_eq!(record.meta["may_be_incomplete"], true);
}

#[test]
fn a_history_is_found_bare_one_a_line_under_a_key_or_in_an_array() {
    let ask = request("1", json!([part("user-prompt", "Hi")]));
    let reply = response("1", json!([part("text", "No")]));
    let list = json!([ask, reply]);
    for (text, count) in [
        (format!("{ask}\n{reply}"), 1),
        (json!({"history": list.to_string()}).to_string(), 1),
        (json!({"new_messages": [reply], "messages": list}).to_string(), 1),
        (format!("{list}\n{list}"), 2),
        (format!("{:#}", json!([list, list])), 2),
        (json!({"runs": [list, list]}).to_string(), 2),
    ] {
        let read: Vec<_> = entries(&text).iter().map(|e| outline_of(e.as_ref().unwrap())).collect();
        assert_eq!(read, vec![["user: Hi", "agent: No"]; count], "{text}");
    }
    assert_eq!(record(json!({"a": [ask], "b": [reply, reply]})).meta["may_be_incomplete"], true);
}
