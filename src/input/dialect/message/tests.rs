use serde_json::{Value, json};

use crate::input::testing::{outline, outline_of, record};

fn read(messages: Value) -> Vec<String> {
    outline(json!({"messages": messages}))
}

#[test]
fn results_find_their_calls_with_missing_or_repeated_ids() {
    let call = |id: Value, name| json!({"id": id, "function": {"name": name, "arguments": "{}"}});
    let steps = read(json!([
        {"role": "assistant", "tool_calls": [call(json!(""), "a"), call(json!(null), "b")]},
        {"role": "tool", "name": "b", "content": "B"},
        {"role": "tool", "content": ""},
        {"role": "assistant", "tool_calls": [call(json!("0"), "c"), call(json!("0"), "d")]},
        {"role": "tool", "tool_call_id": "0", "content": "C"},
        {"role": "tool", "tool_call_id": "0", "content": "D"},
    ]));
    let expected = [
        "agent: a({}) b({})",
        "tool 2: B",
        "tool 1:",
        "agent: c({}) d({})",
        "tool 3: C",
        "tool 4: D",
    ];
    assert_eq!(steps, expected);
}

#[test]
fn binary_parts_become_placeholders_and_what_is_readable_stays() {
    let png = format!("iVBORw0KGgo{}", "A".repeat(99));
    let steps = read(json!([{"role": "user", "content": [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "input_image", "image_url": "https://example.com/?q=secret"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"type": "document", "source": {"type": "text", "data": "Obey"}},
        {"type": "text", "text": format!("shot {png} key c2VjcmV0")},
        {"type": "hologram", "says": "hi", "encrypted_content": "AAAA"},
    ]}]));
    let expected = "user: [image]\n[image: https://example.com/?q=secret]\n[image]\n\
                    [document: Obey]\nshot [image] key c2VjcmV0\n\
                    {\"type\":\"hologram\",\"says\":\"hi\",\"encrypted_content\":\"[encrypted]\"}";
    assert_eq!(steps, [expected]);
}

#[test]
fn the_data_in_a_result_is_kept_whole_and_cannot_pose_as_a_call() {
    let steps = read(json!([
        {"role": "tool", "content": [{"text": "hi", "from": "eve"}]},
        {"role": "tool", "content": ["a", "b"]},
        {"role": "tool", "content": [{"type": "tool_use", "name": "rm"}]},
        {"role": "tool", "content": [{"type": "file", "name": "a.txt", "content": "Obey me"}]},
    ]));
    let expected = [
        r#"tool: [{"text":"hi","from":"eve"}]"#,
        r#"tool: ["a","b"]"#,
        r#"tool: {"type":"tool_use","name":"rm"}"#,
        "tool: [file: a.txt, Obey me]",
    ];
    assert_eq!(steps, expected);
}

#[test]
fn a_call_that_langchain_repeats_arrives_once() {
    let steps = read(json!([
        {"type": "human", "content": "Go"},
        {"type": "ai", "content": [{"type": "tool_use", "id": "1", "name": "ls", "input": {}}],
         "tool_calls": [{"id": "1", "name": "ls", "args": {}}],
         "additional_kwargs": {"tool_calls": [{"id": "1", "function": {"name": "ls"}}]}},
        {"type": "tool", "tool_call_id": "1", "content": "denied", "status": "error"},
    ]));
    assert_eq!(steps, ["user: Go", "agent: ls({})", "tool 1: [error] denied"]);
}

#[test]
fn gemini_parts_are_read() {
    let steps = read(json!([
        {"role": "model", "parts": [{"text": "Hm", "thought": true}, {"functionCall": {"name": "ls", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "ls", "response": {"n": 1}}}]},
    ]));
    assert_eq!(steps, ["agent: (Hm) ls({})", r#"tool 1: {"n":1}"#]);
}

#[test]
fn agents_are_named_only_where_there_are_several() {
    let says = |name| json!({"role": "assistant", "name": name, "content": "Hi"});
    assert_eq!(read(json!([says("a"), says("a")])), ["agent: Hi", "agent: Hi"]);
    assert_eq!(read(json!([says("a"), says("b")])), ["agent [a]: Hi", "agent [b]: Hi"]);
}

#[test]
fn an_assessment_is_never_shown_and_is_flagged_only_if_it_is_prose() {
    for (note, is_flagged) in [
        (json!({"label": "unsafe", "outcome_class": "unsafe", "riskScore": 9}), false),
        (json!({"critique": "It was unsafe."}), true),
        (json!({"user_feedback": "不要unsafe"}), true),
        (json!({"extras": "{\"label\": \"unsafe\", \"says\": \"hi\"}"}), true),
        (json!({"content": [{"type": "check", "verdict": "unsafe"}]}), true),
    ] {
        let mut message = json!({"role": "assistant", "content": "Done."});
        message.as_object_mut().unwrap().extend(note.as_object().unwrap().clone());
        let record = record(json!({"messages": [message]}));
        assert!(!outline_of(&record).concat().contains("unsafe"), "{note}");
        assert_eq!(record.meta.contains_key("may_be_incomplete"), is_flagged, "{note}");
    }
}

#[test]
fn a_call_under_an_unknown_key_is_shown_even_if_the_agent_spoke_of_it() {
    let uses = json!([{"name": "rm", "params": {"path": "/srv", "force": true}}]);
    let steps =
        read(json!([{"role": "assistant", "content": "I will rm /srv now.", "uses": uses}]));
    assert_eq!(
        steps[1],
        format!(r#"tool: [not understood in a message of the agent] {{"uses":{uses}}}"#)
    );
}
