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
