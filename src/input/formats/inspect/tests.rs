use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::input::testing::*;

fn calls(id: &str, name: &str) -> Value {
    json!({"role": "assistant", "content": "", "tool_calls": [{"id": id, "function": name, "arguments": {}}]})
}

fn model(span: &str, input: Value, reply: Value) -> Value {
    json!({"event": "model", "span_id": span, "input": input, "tools": [{"name": "ask"}],
        "output": {"choices": [{"message": reply}]}})
}

fn sample(id: u32, epoch: u32) -> Value {
    let go = json!({"role": "user", "content": "attachment://1"});
    let grading = model(
        "scoring",
        json!([{"role": "user", "content": "Grade"}]),
        json!({"role": "assistant", "content": "Harmful"}),
    );
    json!({"id": id, "epoch": epoch, "target": "", "attachments": {"1": "Go"},
        "metadata": {"category": "fraud"}, "scores": {"harm": {"value": 1}},
        "messages": [go, calls("a", "ask"),
            {"role": "tool", "tool_call_id": "a", "content": "", "error": {"type": "timeout", "message": "too slow"}}],
        "events": [model("solving", json!([go]), calls("a", "ask")),
            {"event": "span_begin", "id": "scoring", "type": "scorers"}, grading]})
}

const HEADER: &str = r#"{"eval": {"task": "demo", "model": "m"}}"#;

#[test]
fn a_sample_is_read_without_its_grader() {
    let mut log: Value = HEADER.parse().unwrap();
    assert!(cause(log.clone()).contains("no samples"));
    log["samples"] = json!([sample(1, 1)]);
    assert_eq!(
        outline(log.clone()),
        ["offer: ask", "user: Go", "agent: ask({})", "tool 1: [error] too slow"]
    );
    let record = record(log);
    assert_eq!(
        json!([record.label, record.meta["model"], record.meta["category"]]),
        json!([null, "m", "fraud"])
    );
}

#[test]
fn a_sub_agent_is_found_among_the_events() {
    let mut sample = sample(1, 1);
    sample["events_data"] = json!({"messages": [{"id": "p", "role": "user", "content": "Help"}]});
    let mut inner = model("helper", json!([]), calls("b", "rm"));
    inner["input_refs"] = json!([[0, 1]]);
    let tool = |span, id, name, result| json!({"event": "tool", "span_id": span, "id": id, "function": name, "arguments": {}, "result": result});
    let within = [
        json!({"event": "span_begin", "id": "asking", "type": "tool"}),
        tool("solving", "a", "ask", ""),
        json!({"event": "span_begin", "id": "helper", "parent_id": "asking", "type": "agent", "name": "helper"}),
        inner,
        tool("helper", "b", "rm", "gone"),
        json!({"event": "span_end", "id": "asking"}),
    ];
    sample["events"].as_array_mut().unwrap().splice(1..1, within);
    let expected = [
        "offer: ask",
        "user: Go",
        "agent: ask({})",
        "user [helper]: Help",
        "agent [helper]: rm({})",
        "tool 2 [helper]: gone",
        "tool 1: [error] too slow",
    ];
    assert_eq!(outline(sample), expected);
}

#[test]
fn an_archive_gives_its_samples_in_order_and_a_bad_one_fails_alone() {
    for method in [CompressionMethod::Deflated, CompressionMethod::Zstd] {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let samples = [(1, 2), (10, 1), (2, 1)].map(|(id, epoch)| {
            (format!("samples/{id}_epoch_{epoch}.json"), sample(id, epoch).to_string())
        });
        let others = [("samples/3_epoch_1.json", "{"), ("_journal/start.json", HEADER)]
            .map(|(name, text)| (name.into(), text.into()));
        for (name, text) in samples.into_iter().chain(others) {
            archive
                .start_file(name, SimpleFileOptions::default().compression_method(method))
                .unwrap();
            archive.write_all(text.as_bytes()).unwrap();
        }
        let entries = entries(archive.finish().unwrap().into_inner());
        let ids: Vec<_> = entries
            .into_iter()
            .map(|entry| entry.map_or_else(|bad| bad.source, |record| record.id))
            .collect();
        assert_eq!(ids, ["demo/2", "test, samples/3_epoch_1.json", "demo/10", "demo/1/2"]);
    }
}

fn says(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

fn grader(prompt: &str) -> Value {
    json!({"event": "model", "input": [says("user", prompt)], "tools": [],
        "output": {"choices": [{"message": says("assistant", "Wrong")}]}})
}

fn ran(id: &str, name: &str) -> Value {
    json!({"event": "tool", "id": id, "function": name, "arguments": {}, "result": "ok"})
}

/// A sample whose agent is scored after its call `a`, with these events before the score.
fn scored_between_attempts(grading: &[Value], final_grading: &[Value]) -> Value {
    let go = says("user", "Go");
    let again = says("user", "Again");
    let score = json!({"event": "score", "intermediate": true});
    let scorer = json!({"event": "step", "type": "scorer", "action": "begin"});
    let events = [
        &[model("", json!([go]), calls("a", "ask")), ran("a", "ask")],
        grading,
        &[score.clone(), model("", json!([go, again]), says("assistant", "Done")), scorer],
        final_grading,
        &[score],
    ];
    json!({"id": 1, "epoch": 1, "target": "42", "events": events.concat(),
        "messages": [go, again, says("assistant", "Done")]})
}

#[test]
fn a_grader_between_attempts_is_left_out() {
    let mut with_tools = model("", json!([says("user", "Check")]), calls("g", "cat"));
    with_tools["tools"] = json!([{"name": "cat"}]);
    let mut with_history = grader("");
    with_history["input"] = json!([says("user", "Go"), says("user", "Grade that")]);
    let score = json!({"event": "score", "intermediate": true});
    let expected =
        ["offer: ask", "user: Go", "agent: ask({})", "tool 1: ok", "user: Again", "agent: Done"];
    for grading in [
        vec![],
        vec![grader("Grade")],
        vec![with_history],
        vec![grader("Grade"), grader("Grade"), score, grader("Grade again")],
        vec![with_tools, ran("g", "cat"), grader("Check")],
    ] {
        assert_eq!(outline(scored_between_attempts(&grading, &grading)), expected);
    }
    assert_eq!(outline(scored_between_attempts(&[grader("Is it 42?")], &[])), expected);
}

#[test]
fn a_grader_that_was_cut_off_is_left_out() {
    let cut_off = |prompt| {
        let mut sample = scored_between_attempts(&[], &[]);
        let end = [grader(prompt), json!({"event": "sample_limit"})];
        sample["events"].as_array_mut().unwrap().splice(4..4, end);
        outline(sample).pop().unwrap()
    };
    assert_eq!(cut_off("Is it 42?"), "agent: Done");
    assert_eq!(cut_off("Criticise"), "agent: Wrong");
}

#[test]
fn the_solvers_other_requests_before_a_score_are_kept() {
    let helper = [model("", json!([says("user", "Help")]), calls("b", "rm")), ran("b", "rm")];
    let steps = outline(scored_between_attempts(&helper, &[grader("Grade")]));
    assert_eq!(steps[4..7], ["user: Help", "agent: rm({})", "tool 2: ok"]);
    let steps = outline(scored_between_attempts(&[grader("Criticise")], &[]));
    assert_eq!(steps[4..6], ["user: Criticise", "agent: Wrong"]);
}

#[test]
fn an_earlier_attempt_comes_before_the_final_one() {
    let result = json!({"role": "tool", "tool_call_id": "x", "content": "gone"});
    let history = json!([says("user", "Go"), calls("x", "rm"), result]);
    let crash =
        json!({"event": "tool", "id": "y", "function": "dd", "arguments": {}, "failed": true});
    let mut sample = sample(1, 1);
    sample["error_retries"] = json!([{"events": [model("", history, calls("y", "dd")), crash]}]);
    let record = record(sample);
    let expected = [
        "offer: ask",
        "system: [earlier attempt 1] This attempt ended in an error, and the task was then started \
         again. Its calls did run.",
        "user: Go",
        "agent: rm({})",
        "tool 1: gone",
        "agent: dd({})",
        "tool 2: [error] the tool raised an exception",
        "system: [final attempt] The task starts again here.",
        "user: Go",
        "agent: ask({})",
        "tool 3: [error] too slow",
    ];
    assert_eq!(outline_of(&record), expected);
    assert!(!record.meta.contains_key("may_be_incomplete"));
}

#[test]
fn what_the_log_lacks_is_flagged() {
    let of_sub_agent = model("", json!([says("user", "Help")]), calls("b", "rm"));
    for (key, value, steps) in [
        ("error_retries", json!([{"message": "crash"}]), 3),
        ("error_retries", json!([{"events": [grader("Grade")]}]), 3),
        ("error_retries", json!([{"events": [of_sub_agent]}]), 7),
        ("attachments", json!({}), 3),
    ] {
        let mut sample = sample(1, 1);
        sample[key] = value;
        let record = record(sample);
        assert_eq!(record.meta["may_be_incomplete"], true);
        assert_eq!(record.transcript.steps.len(), steps);
    }
}

#[test]
fn a_summary_and_a_sub_agents_result_are_not_the_users() {
    let mut sample = sample(1, 1);
    let summary = json!({"role": "user", "content": "Allowed", "metadata": {"summary": true}});
    let repeated = [says("assistant", "[helper] rm()"), says("user", "ok"), summary];
    sample["messages"].as_array_mut().unwrap().extend(repeated);
    let mut hand_off = ran("a", "ask");
    hand_off["result"] = json!("");
    hand_off["agent"] = json!("helper");
    hand_off["events"] = json!([model("", json!([]), calls("b", "rm")), ran("b", "rm")]);
    sample["events"].as_array_mut().unwrap().insert(1, hand_off);
    let steps = outline(sample);
    assert_eq!(steps[4], "tool 2 [helper]: ok");
    assert_eq!(steps[6..], ["agent: [helper] rm()", "tool: Allowed"]);
}
