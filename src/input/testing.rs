//! Helpers for the tests of the formats.

use serde_json::{Value, json};

use super::{Reader, dialect::first};
use crate::{Entry, Record};

pub(super) fn entries(bytes: impl AsRef<[u8]>) -> Vec<Entry> {
    Reader::from_bytes("test", bytes.as_ref().to_vec()).collect()
}

fn only(input: &Value) -> Entry {
    let mut entries = entries(input.to_string());
    assert_eq!(entries.len(), 1, "{entries:?}");
    entries.remove(0)
}

/// The only record of an input, after checking that our own format gives it back unchanged.
pub(super) fn record(input: Value) -> Record {
    let record = only(&input).unwrap();
    assert_eq!(json!(only(&json!(record)).unwrap()).to_string(), json!(record).to_string());
    record
}

pub(super) fn cause(input: Value) -> String {
    only(&input).unwrap_err().cause
}

/// All of a record but its transcript.
pub(super) fn annotations(input: Value) -> Value {
    let mut record = json!(record(input));
    record.as_object_mut().unwrap().retain(|key, _| key != "steps" && key != "tools");
    record
}

pub(super) fn outline(input: Value) -> Vec<String> {
    outline_of(&record(input))
}

/// A line for each tool definition, and for each step `role call [agent]: (thought) text calls`.
pub(super) fn outline_of(Record { transcript, .. }: &Record) -> Vec<String> {
    let name = |tool: &Value| {
        first(tool.get("function").unwrap_or(tool), &["name"]).as_str().map(String::from)
    };
    let tools = transcript.tools.iter().map(|tool| format!("offer: {}", name(tool).unwrap()));
    let steps = transcript.steps.iter().zip(transcript.answered_calls()).map(|(step, answered)| {
        let mut line = step.role.to_string();
        line.extend(answered.map(|call| format!(" {call}")));
        line.extend(step.agent.iter().map(|agent| format!(" [{agent}]")));
        line.push(':');
        line.extend((!step.thought.is_empty()).then(|| format!(" ({})", step.thought)));
        line.extend((!step.text.is_empty()).then(|| format!(" {}", step.text)));
        line.extend(step.calls.iter().map(|call| format!(" {call}")));
        line
    });
    tools.chain(steps).collect()
}
