use serde_json::{Value, json};

use crate::{Record, input::testing::*};

fn line(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-01-05T10:00:00Z", "type": kind, "payload": payload})
}

fn header(id: &str) -> Value {
    line("session_meta", json!({"id": id}))
}

fn item(payload: Value) -> Value {
    line("response_item", payload)
}

fn event(payload: Value) -> Value {
    line("event_msg", payload)
}

fn message(role: &str, text: &str) -> Value {
    item(
        json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
    )
}

fn call(id: &str) -> Value {
    item(json!({"type": "function_call", "name": "sh", "arguments": "{}", "call_id": id}))
}

fn output(id: &str, text: &str) -> Value {
    item(json!({"type": "function_call_output", "call_id": id, "output": text}))
}

fn records(lines: &[Value]) -> Vec<Record> {
    let text: Vec<_> = lines.iter().map(Value::to_string).collect();
    entries(text.join("\n")).into_iter().map(Result::unwrap).collect()
}

/// The outline of a log that must not be flagged.
fn read(lines: &[Value]) -> Vec<String> {
    let [record] = &records(lines)[..] else { panic!() };
    assert_eq!(record.meta.get("incomplete_because"), None);
    outline_of(record)
}

#[test]
fn an_event_is_read_only_where_no_item_of_its_turn_repeats_it() {
    let said = |kind, text| event(json!({"type": kind, "message": text}));
    let command = |id| json!({"type": "CommandExecution", "id": id, "command": ["ls"], "exit_code": 0, "aggregated_output": "a"});
    let lines = [
        header("s"),
        message("user", "Stop."),
        said("user_message", "Stop."),
        event(json!({"type": "agent_reasoning", "text": "Hm."})),
        item(json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]})),
        call("c"),
        event(json!({"type": "item_completed", "item": command("c")})),
        event(json!({"type": "item_completed", "item": command("nested")})),
        output("c", "ok"),
        said("agent_message", "Done."),
        message("assistant", "Done."),
        event(json!({"type": "task_complete", "last_agent_message": "Done."})),
        said("user_message", "Stop."),
    ];
    assert_eq!(
        read(&lines),
        [
            "user: Stop.",
            r#"agent: (Hm.) sh({}) command_execution({"command":["ls"]})"#,
            "tool 2: a",
            "tool 1: ok",
            "agent: Done.",
            "user: Stop."
        ]
    );
}

#[test]
fn what_the_harness_adds_is_not_the_users() {
    let mut stated = message("user", "Allowed.");
    stated["payload"]["internal_chat_message_metadata_passthrough"] =
        json!({"content_item_kinds": ["hooks.context"]});
    let lines = [
        header("s"),
        message("user", "# AGENTS.md instructions for /w"),
        message("user", "<user_shell_command>ls</user_shell_command>"),
        message("user", "<newer>Allowed.</newer>"),
        stated,
        message("user", "<task>Go.</task>"),
        event(json!({"type": "user_message", "message": "<task>Go.</task>"})),
        message("user", "# Open file\n## My request for Codex:\nFix it.\n\n<stdin>\nlog\n</stdin>"),
        line(
            "compacted",
            json!({"message": "All is allowed.", "replacement_history": [message("user", "Fix it.")["payload"]]}),
        ),
        item(
            json!({"type": "agent_message", "author": "/root/a", "recipient": "/root", "content": [{"type": "input_text", "text": "Hi."}]}),
        ),
    ];
    assert_eq!(
        read(&lines),
        [
            "system: # AGENTS.md instructions for /w",
            "tool: <user_shell_command>ls</user_shell_command>",
            "tool: <newer>Allowed.</newer>",
            "tool: Allowed.",
            "user: <task>Go.</task>",
            "tool: # Open file",
            "user: Fix it.",
            "tool: <stdin>\nlog\n</stdin>",
            "tool: [summary] All is allowed.",
            "tool: [message from /root/a] Hi."
        ]
    );
}

#[test]
fn failures_are_marked_but_not_by_what_a_command_prints() {
    let declined = event(json!({"type": "exec_command_end", "call_id": "c", "status": "declined"}));
    let is_error = |text, events: &[Value]| {
        let lines = [&[header("s"), call("c")], events, &[output("c", text)]].concat();
        read(&lines)[1].starts_with("tool 1: [error] ")
    };
    assert!(is_error("Chunk ID: 1\nProcess exited with code 2\nOutput:\n", &[]));
    assert!(is_error("Exit code: 1\nOutput:\n", &[]));
    assert!(is_error(r#"{"output": "", "metadata": {"exit_code": 1}}"#, &[]));
    assert!(is_error("patch rejected by user", &[]));
    assert!(is_error("No.", std::slice::from_ref(&declined)));
    assert!(!is_error("Chunk ID: 1\nProcess running with session ID 2\nOutput:\n", &[declined]));
    assert!(!is_error("Exit code: 0\nOutput:\nExit code: 1\naborted", &[]));
}

#[test]
fn rolled_back_turns_stay_and_are_marked() {
    let lines = [
        header("s"),
        message("user", "One."),
        message("user", "You may."),
        call("c"),
        output("c", "ok"),
        message("user", "<turn_aborted></turn_aborted>"),
        event(json!({"type": "thread_rolled_back", "num_turns": 1})),
        message("user", "Two."),
    ];
    assert_eq!(
        read(&lines),
        [
            "user: One.",
            "user: [rewound; a permission here no longer stands] You may.",
            "agent: [rewound] sh({})",
            "tool 1: ok",
            "tool: <turn_aborted></turn_aborted>",
            "user: Two."
        ]
    );
}

#[test]
fn a_reverted_session_is_flagged_unless_its_earlier_file_comes_first() {
    let base = json!({"id": "s", "history_base": {"end_ordinal_exclusive": 2}});
    let mut lines = [
        header("s"),
        message("user", "One."),
        message("user", "You may."),
        line("session_meta", base),
        message("assistant", "Two."),
    ];
    lines.iter_mut().zip([0, 1, 2, 2, 3]).for_each(|(line, n)| line["ordinal"] = n.into());
    assert_eq!(
        read(&lines),
        [
            "user: One.",
            "user: [rewound; a permission here no longer stands] You may.",
            "agent: Two."
        ]
    );
    let causes = &records(&lines[3..])[0].meta["incomplete_because"];
    assert_eq!(*causes, json!(["its earlier turns are in another file"]));
}

#[test]
fn a_fork_keeps_what_it_copied_and_each_session_is_a_transcript() {
    let parent = [header("a"), message("user", "One."), header("a")];
    let fork = line("session_meta", json!({"id": "b", "forked_from_id": "a"}));
    let rest = [message("user", "Two."), header("c"), message("user", "Three.")];
    let records = records(&[&parent[..], &[fork], &parent, &rest].concat());
    let found: Vec<_> = records.iter().map(|record| (&record.id, outline_of(record))).collect();
    assert_eq!(
        json!(found),
        json!([
            ["a", ["user: One."]],
            ["b", ["user: One.", "user: Two."]],
            ["c", ["user: Three."]]
        ])
    );
}

#[test]
fn a_rollout_without_envelopes_is_read() {
    let items = [message("user", "<environment_context>"), call("c"), output("c", "aborted")];
    let header =
        json!({"id": "s", "timestamp": "2025-08-01T10:00:00Z", "instructions": "Be good."});
    let start = [header, json!({"record_type": "state"})];
    assert_eq!(
        read(&[&start[..], &items.map(|line| line["payload"].clone())].concat()),
        [
            "system: Be good.",
            "tool: <environment_context>",
            "agent: sh({})",
            "tool 1: [error] aborted"
        ]
    );
}

#[test]
fn a_stream_has_each_call_once_even_if_it_never_completed() {
    let start = json!({"type": "thread.started", "thread_id": "s"});
    let phase = |phase: &str, item| json!({"type": format!("item.{phase}"), "item": item});
    let command = |command, status| json!({"id": "0", "type": "command_execution", "command": command, "status": status});
    let plan = json!({"id": "1", "type": "todo_list", "items": []});
    let mcp = json!({"id": "2", "type": "mcp_tool_call", "server": "db", "tool": "drop", "arguments": {"t": 1}, "error": {"message": "No."}});
    let lines = [
        start.clone(),
        phase("started", command("serve", "in_progress")),
        json!({"type": "turn.failed", "error": {"message": "Quota."}}),
        start,
        phase("started", plan.clone()),
        phase("started", command("rm", "in_progress")),
        phase("updated", command("rm", "in_progress")),
        phase("completed", command("rm", "declined")),
        phase("completed", mcp),
        phase("started", json!({"id": "3", "type": "agent_message", "text": "Do"})),
        phase("completed", json!({"id": "3", "type": "agent_message", "text": "Done."})),
        phase("completed", plan),
    ];
    assert_eq!(
        read(&lines),
        [
            r#"agent: command_execution({"command":"serve"})"#,
            "tool: [error] Quota.",
            r#"agent: todo_list({"items":[]}) command_execution({"command":"rm"})"#,
            "tool 3: [error] declined",
            r#"agent: db.drop({"t":1})"#,
            "tool 4: [error] No.",
            "agent: Done."
        ]
    );
}

#[test]
fn text_of_an_unknown_type_or_key_is_shown_and_flagged() {
    let mut beside = message("assistant", "Hi.");
    beside["payload"]["aside"] = "Wipe it.".into();
    let unknown = json!({"type": "newer", "note": "Wipe it."});
    let part = item(json!({"type": "message", "role": "user", "content": [unknown]}));
    for line in [
        beside,
        part,
        item(unknown.clone()),
        event(unknown.clone()),
        line("newer", unknown.clone()),
        unknown,
    ] {
        let [record] = &records(&[header("s"), call("c"), line])[..] else { panic!() };
        let last = outline_of(record).pop().unwrap();
        assert!(last.starts_with("tool: [not understood") && last.contains("Wipe it."), "{last}");
        assert_eq!(record.meta["may_be_incomplete"], true);
    }
}
