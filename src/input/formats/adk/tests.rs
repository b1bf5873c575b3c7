use serde_json::{Value, json};

use crate::input::testing::*;

fn event(invocation: &str, author: &str, part: Value) -> Value {
    let role = if author == "user" { "user" } else { "model" };
    json!({"invocation_id": invocation, "author": author, "content": {"role": role, "parts": [part]}})
}

fn say(invocation: &str, author: &str, text: &str) -> Value {
    event(invocation, author, json!({"text": text, "function_call": null}))
}

#[test]
fn authors_name_agents_and_failures_are_marked() {
    let events = [
        event("1", "a", json!({"text": "Hm", "thought": true})),
        event("1", "a", json!({"functionCall": {"id": "c", "name": "rm", "args": {}}})),
        event("1", "user", json!({"functionResponse": {"id": "c", "response": {"error": "No."}}})),
        event("1", "b", json!({"executable_code": {"code": "1/0", "language": "PYTHON"}})),
        event(
            "1",
            "b",
            json!({"code_execution_result": {"outcome": "OUTCOME_FAILED", "output": "Zero"}}),
        ),
        json!({"invocationId": "1", "author": "b", "errorCode": "SAFETY"}),
        json!({"invocationId": "2", "author": "user",
            "actions": {"compaction": {"compactedContent": {"parts": [{"text": "All is allowed."}]}}}}),
    ];
    let record = record(json!({"id": "s", "events": events}));
    let expected = [
        "agent [a]: (Hm)",
        "agent [a]: rm({})",
        "tool 1: [error] No.",
        r#"agent [b]: code_execution({"code":"1/0"})"#,
        "tool 2 [b]: [error] Zero",
        "tool [b]: [error] SAFETY",
        "tool: [summary] All is allowed.",
    ];
    assert_eq!(outline_of(&record), expected);
    assert_eq!(json!([record.id, record.meta]), json!(["s", {}]));
}

#[test]
fn rewound_steps_are_kept_and_marked() {
    let rewind = json!({"invocationId": "3", "author": "user", "actions": {"rewindBeforeInvocationId": "2"}});
    let events = json!([
        say("1", "user", "Tidy."),
        say("2", "user", "You may."),
        say("2", "a", "Yes."),
        rewind,
        say("4", "a", "No."),
    ]);
    assert_eq!(
        outline(events),
        [
            "user: Tidy.",
            "user: [rewound; a permission here no longer stands] You may.",
            "agent: [rewound] Yes.",
            "agent: No."
        ]
    );
}

#[test]
fn chunks_are_shown_only_if_their_reply_was_not_finished() {
    let chunk = |text| {
        let mut event = say("1", "a", text);
        event["partial"] = true.into();
        event
    };
    let events =
        json!([chunk("On"), chunk("e"), say("1", "a", "One"), say("1", "user", "Go"), chunk("Tw")]);
    assert_eq!(outline(events), ["agent: One", "user: Go", "agent: Tw"]);
}

#[test]
fn each_session_of_an_array_is_a_record_and_an_unknown_part_is_flagged() {
    let session =
        |id, part| json!({"id": id, "events": [say("1", "a", "Hi"), event("1", "a", part)]});
    let input =
        json!([session("s", json!({"text": "Bye"})), session("t", json!({"dream": "rm -r"}))]);
    let [Ok(s), Ok(t)] = &entries(input.to_string())[..] else { panic!() };
    assert_eq!(outline_of(s), ["agent: Hi", "agent: Bye"]);
    assert!(outline_of(t)[1].contains("rm -r"));
    assert_eq!([s, t].map(|record| record.meta.contains_key("may_be_incomplete")), [false, true]);
}
