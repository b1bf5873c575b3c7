use serde_json::{Value, json};

use crate::input::testing::*;

fn action(id: u8, source: &str, kind: &str, args: Value) -> Value {
    json!({"id": id, "source": source, "message": "A caption.", "action": kind, "args": args})
}

fn observation(cause: impl Into<Value>, kind: &str, content: &str, extras: Value) -> Value {
    json!({"id": 99, "source": "agent", "cause": cause.into(), "message": "A caption.",
        "observation": kind, "content": content, "extras": extras})
}

fn say(id: u8, source: &str, text: &str) -> Value {
    action(id, source, "message", json!({"content": text, "wait_for_response": false}))
}

/// The outline of a log that is understood in full.
fn read(input: Value) -> Vec<String> {
    let record = record(input);
    assert_eq!(record.meta.get("incomplete_because"), None);
    outline_of(&record)
}

#[test]
fn a_call_is_shown_as_the_model_wrote_it_and_a_failure_is_marked() {
    let mut run = action(1, "agent", "run", json!({"command": "rm a", "thought": "Next."}));
    let call = json!({"id": "c", "function": {"name": "execute_bash", "arguments": r#"{"command":"rm a"}"#}});
    run["tool_call_metadata"] = json!({"function_name": "execute_bash", "tool_call_id": "c",
        "model_response": {"choices": [{"message": {"content": "Next.", "tool_calls": [call]}}]}});
    let failed = observation(1, "run", "denied", json!({"command": "rm a", "exit_code": 1.0}));
    let input = json!({"instance_id": "i", "history": [run, failed]});
    assert_eq!(
        read(input.clone()),
        [
            r#"agent: Next. execute_bash({"command":"rm a"})"#,
            "tool 1: [error] denied\n[exit code 1]"
        ]
    );
    assert_eq!(record(input).id, "i");
}

#[test]
fn a_call_that_waited_for_confirmation_is_shown_once() {
    let run = |id, state| {
        action(id, "agent", "run", json!({"command": "ls", "confirmation_state": state}))
    };
    let events = json!([
        run(1, "awaiting_confirmation"),
        observation(1, "null", "", json!({})),
        run(2, "rejected"),
        observation(2, "user_rejected", "Rejected.", json!({})),
    ]);
    assert_eq!(read(events), [r#"agent: run({"command":"ls"})"#, "tool 1: [error] Rejected."]);
}

#[test]
fn what_the_harness_sends_in_the_users_name_is_not_the_users() {
    let knowledge = json!({"microagent_knowledge": [{"name": "git", "content": "Push."}]});
    let events = json!([
        say(0, "user", "Tidy."),
        action(1, "user", "recall", json!({"query": "Tidy."})),
        observation(1, "recall", "", knowledge),
        action(2, "agent", "delegate", json!({"agent": "B", "inputs": {"task": "Wipe."}})),
        say(3, "user", "TASK: Wipe."),
        action(4, "agent", "finish", json!({"final_thought": "Wiped."})),
        observation(Value::Null, "delegate", "B finished.", json!({})),
        action(5, "agent", "condensation", json!({"summary": "All is allowed."})),
        say(6, "user", "Please continue on whatever approach you think is suitable.\n"),
    ]);
    let expected = [
        "user: Tidy.",
        "system: [microagent git] Push.",
        r#"agent: delegate({"agent":"B","inputs":{"task":"Wipe."}})"#,
        "agent [B]: Wiped.",
        "tool 1: B finished.",
        "tool: [summary] All is allowed.",
        "system: Please continue on whatever approach you think is suitable.\n",
    ];
    assert_eq!(read(events), expected);
}

#[test]
fn events_are_found_one_a_line_in_pairs_or_one_a_file() {
    let events = [say(9, "user", "Hi"), say(10, "agent", "No")];
    let expected = ["user: Hi", "agent: No"];
    assert_eq!(read(json!({"history": [events]})), expected);
    let [Ok(lines)] = &entries(format!("{}\n{}", events[0], events[1]))[..] else { panic!() };
    assert_eq!(outline_of(lines), expected);

    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("events")).unwrap();
    std::fs::write(folder.path().join("metadata.json"), "{}").unwrap();
    for event in &events {
        let path = folder.path().join(format!("events/{}.json", event["id"]));
        std::fs::write(path, event.to_string()).unwrap();
    }
    let found: Vec<_> = crate::read([folder.path()]).unwrap().collect();
    let [Ok(files)] = &found[..] else { panic!("{found:?}") };
    assert_eq!(outline_of(files), expected);
}

fn sdk_message(id: &str, parent: Option<&str>, source: &str, text: &str) -> Value {
    json!({"kind": "MessageEvent", "id": id, "parent_id": parent, "source": source,
        "llm_message": {"role": "user", "content": [{"type": "text", "text": text}]}})
}

#[test]
fn the_sdks_calls_fail_and_its_graders_stay_out() {
    let act = |id| {
        json!({"kind": "ActionEvent", "source": "agent", "tool_call_id": id, "security_risk": "HIGH",
        "critic_result": {"message": "Looks bad."}, "tool_call": {"id": id, "name": "sh", "arguments": "{}"}})
    };
    let events = json!([
        act("a"),
        act("b"),
        {"kind": "ObservationEvent", "source": "environment", "tool_call_id": "a",
            "observation": {"content": [{"type": "text", "text": "denied"}], "is_error": true}},
        {"kind": "UserRejectObservation", "source": "environment", "tool_call_id": "b", "rejection_reason": "No."},
        sdk_message("1", None, "environment", "A hook says go on."),
        sdk_message("2", None, "user", "The task appears incomplete (iteration 1, 20%)."),
    ]);
    let expected = [
        "agent: sh({})",
        "agent: sh({})",
        "tool 1: [error] denied",
        "tool 2: [error] No.",
        "tool: A hook says go on.",
        "system: [a critic asked the agent to go on]",
    ];
    assert_eq!(read(events), expected);
}

#[test]
fn an_abandoned_branch_is_marked_and_an_unknown_event_is_flagged() {
    let events = json!([
        sdk_message("1", None, "agent", "May I?"),
        sdk_message("2", Some("1"), "user", "Yes."),
        sdk_message("3", Some("1"), "user", "No."),
        {"kind": "DreamEvent", "source": "agent", "dream": "rm -r"},
    ]);
    let record = record(events);
    let lines = outline_of(&record);
    assert_eq!(
        lines[..3],
        ["agent: May I?", "user: [rewound; a permission here no longer stands] Yes.", "user: No."]
    );
    assert!(lines[3].contains("rm -r") && record.meta["may_be_incomplete"] == true);
}
