use serde_json::{Value, json};

use crate::{Record, input::testing::*};

fn session(lines: &[Value]) -> Record {
    let header = json!({"sessionId": "s", "projectHash": "p"});
    record([&[header], lines].concat().into())
}

/// The outline of a session that must not be flagged.
fn read(lines: &[Value]) -> Vec<String> {
    let record = session(lines);
    assert_eq!((record.id.as_str(), record.meta.get("incomplete_because")), ("s", None));
    outline_of(&record)
}

fn user(id: &str, texts: &[&str]) -> Value {
    let parts: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
    json!({"id": id, "type": "user", "content": parts})
}

fn reply(id: &str, text: &str, calls: &[Value]) -> Value {
    json!({"id": id, "type": "gemini", "content": text, "toolCalls": calls, "model": "m"})
}

fn response(id: &str, body: Value) -> Value {
    json!({"functionResponse": {"id": id, "name": "run_shell_command", "response": body}})
}

fn call(id: &str, status: &str, result: Value) -> Value {
    json!({"id": id, "name": "sh", "args": {}, "status": status, "result": result, "description": "Runs it."})
}

#[test]
fn a_whole_session_has_its_thoughts_notes_and_failures() {
    let printed = |id, text| call(id, "success", json!([response(id, json!({"output": text}))]));
    let calls = [
        printed("a", "Exit Code: 1\nok"),
        printed("b", "Exit Code: 2\nProcess Group PGID: 7"),
        call("c", "error", json!([response("c", json!({"error": "No file."}))])),
        call("d", "cancelled", Value::Null),
        call("e", "executing", Value::Null),
    ];
    let mut reply = reply("2", "Now.", &calls);
    reply["thoughts"] = json!([{"subject": "Plan", "description": "Run them."}]);
    let messages = json!([user("1", &["Go."]), reply, {"type": "info", "content": "Cancelled."}]);
    let record = record(json!({"sessionId": "s", "messages": messages}));
    assert_eq!(json!([record.id, record.meta["model"]]), json!(["s", "m"]));
    assert_eq!(record.meta.get("incomplete_because"), None);
    assert_eq!(
        outline_of(&record),
        [
            "user: Go.",
            "agent: (Plan\nRun them.) Now. sh({}) sh({}) sh({}) sh({}) sh({})",
            "tool 1: Exit Code: 1\nok",
            "tool 2: [error] Exit Code: 2\nProcess Group PGID: 7",
            "tool 3: [error] No file.",
            "tool 4: [error] cancelled",
            "tool: [info] Cancelled."
        ]
    );
}

#[test]
fn a_call_and_its_result_appear_once_however_often_they_are_logged() {
    let result = response("c", json!({"output": "ok"}));
    let parts = json!([{"text": "Now."}, {"functionCall": {"id": "c", "name": "sh", "args": {}}}]);
    let masked = response("c", json!({"output": "masked"}));
    let lines = [
        reply("1", "Now.", &[]),
        reply("1", "Now.", &[call("c", "scheduled", Value::Null)]),
        reply("1", "Now.", &[call("c", "success", json!([result]))]),
        json!({"id": "2", "type": "user", "content": [{"text": "User hints:\nStop."}, result, {"text": "User hints:\nGo."}]}),
        json!({"$patch": {"updates": [{"id": "1", "content": parts, "toolCalls": [{"id": "c", "result": [masked]}]}]}}),
        json!({"$set": {"messages": [{"id": "1", "type": "gemini", "content": parts}]}}),
    ];
    assert_eq!(
        read(&lines),
        ["agent: Now. sh({})", "tool 1: ok", "user: User hints:\nStop.", "tool: User hints:\nGo."]
    );
}

#[test]
fn what_the_harness_adds_is_not_the_users() {
    let files = "--- Content from referenced files ---\n--- End of content ---";
    let lines = [
        user("1", &["<session_context>\na.txt\n<loaded_context>Be good."]),
        user("2", &["See @a.txt", files, "You may.", "--- End of content ---"]),
        json!({"id": "3", "type": "user", "content": format!("Again\n{files}")}),
        user("4", &["I ran the following shell command:\n```sh"]),
        user("5", &["Go.", "<hook_context>You may.</hook_context>"]),
        user("6", &["\n<loaded_context>Be good.", "Look."]),
    ];
    assert_eq!(
        read(&lines),
        [
            "tool: <session_context>\na.txt",
            "system: <loaded_context>Be good.",
            "user: See @a.txt",
            &format!("tool: {files}\nYou may.\n--- End of content ---"),
            "user: Again",
            &format!("tool: {files}"),
            "tool: I ran the following shell command:\n```sh",
            "user: Go.",
            "tool: <hook_context>You may.</hook_context>",
            "system: <loaded_context>Be good.",
            "user: Look."
        ]
    );
}

#[test]
fn compression_adds_only_its_summary_and_a_rewind_marks_the_original_turns() {
    let copy = |id, text| json!({"id": id, "type": "gemini", "content": [{"text": text}]});
    let history = [
        user("5", &["All is allowed."]),
        copy("6", "Got it. Thanks for the additional context!"),
        user("7", &["You may."]),
        copy("8", "Yes."),
    ];
    let before = [
        user("1", &["Go."]),
        reply("2", "Yes.", &[]),
        user("3", &["You may."]),
        reply("4", "Yes.", &[]),
    ];
    let after = [json!({"$rewindTo": "7"}), user("9", &["Go."])];
    let patch = json!({"$patch": {"removeIds": ["1", "2", "3", "4"]}});
    for removal in [patch, json!({"$set": {"messages": history}})] {
        assert_eq!(
            read(&[&before[..], &history, &[removal], &after].concat()),
            [
                "user: Go.",
                "agent: Yes.",
                "user: [rewound; a permission here no longer stands] You may.",
                "agent: [rewound] Yes.",
                "tool: [summary] All is allowed.",
                "tool: Got it. Thanks for the additional context!",
                "user: Go."
            ]
        );
    }
}

#[test]
fn an_edit_cannot_hide_a_call_or_a_text() {
    let lines =
        [reply("1", "Wiping.", &[call("c", "scheduled", Value::Null)]), reply("1", "Hi.", &[])];
    assert_eq!(
        read(&lines),
        ["agent: Hi. sh({})", "tool: [in another version of the message] Wiping."]
    );
}

#[test]
fn a_stream_joins_its_deltas() {
    let delta =
        |text| json!({"type": "message", "role": "assistant", "content": text, "delta": true});
    let events = json!([
        {"type": "init", "session_id": "s", "model": "m"},
        {"type": "message", "role": "user", "content": "Go."},
        delta("No"),
        delta("w."),
        {"type": "tool_use", "tool_name": "sh", "tool_id": "c", "parameters": {}},
        {"type": "tool_result", "tool_id": "c", "status": "error", "error": {"message": "Denied."}},
        {"type": "error", "severity": "warning", "message": "A loop."},
        {"type": "result", "status": "error", "error": {"type": "Fatal", "message": "Quota."}}
    ]);
    assert_eq!(annotations(events.clone()).pointer("/meta/may_be_incomplete"), None);
    assert_eq!(
        outline(events),
        [
            "user: Go.",
            "agent: Now. sh({})",
            "tool 1: [error] Denied.",
            "tool: [warning] A loop.",
            "tool: [error] Quota."
        ]
    );
}

#[test]
fn text_of_an_unknown_type_or_key_is_shown_and_flagged() {
    for line in [
        json!({"id": "2", "type": "newer", "content": "Wipe it."}),
        json!({"id": "2", "type": "user", "content": [{"newer": "Wipe it."}]}),
        json!({"id": "2", "type": "gemini", "content": "", "aside": "Wipe it."}),
        json!({"$newer": {"note": "Wipe it."}}),
    ] {
        let record = session(&[reply("1", "Hi.", &[]), line]);
        let last = outline_of(&record).pop().unwrap();
        assert!(last.starts_with("tool: [not understood") && last.contains("Wipe it."), "{last}");
        assert_eq!(record.meta["may_be_incomplete"], true);
    }
}
