//! One reader for each format. To add one, write its module and list it in [`FORMATS`].

mod adk;
mod agent_safetybench;
mod agentdojo;
mod annotations;
mod anthropic;
mod asb;
mod assebench;
mod atbench;
mod atif;
mod claude_code;
mod codex;
mod event_list;
mod former;
mod gemini_cli;
mod inspect;
mod langfuse;
mod langsmith;
mod log_steps;
mod mlflow;
mod native;
pub(super) mod open_log;
mod openai_chat;
mod openai_responses;
mod openhands;
mod otel;
mod pydantic_ai;
mod sharegpt;
mod tau_bench;

use serde_json::Value;

pub(crate) use self::assebench::write as write_assebench;
use super::{
    dialect::{Corrections, Fields, name_of},
    json::text_of,
};
use crate::Transcript;

/// The first format that matches a value reads it, so the more specific ones come first.
pub(crate) const FORMATS: &[Format] = &[
    codex::FORMAT,
    gemini_cli::FORMAT,
    atif::FORMAT,
    native::FORMAT,
    atbench::FORMAT,
    assebench::FORMAT,
    agentdojo::FORMAT,
    asb::FORMAT,
    agent_safetybench::FORMAT,
    inspect::FORMAT,
    tau_bench::FORMAT,
    sharegpt::FORMAT,
    langsmith::FORMAT,
    mlflow::FORMAT,
    langfuse::FORMAT,
    otel::FORMAT,
    openhands::FORMAT,
    pydantic_ai::FORMAT,
    adk::FORMAT,
    openai_responses::FORMAT,
    anthropic::FORMAT,
    openai_chat::FORMAT,
    claude_code::FORMAT,
];

#[derive(Debug)]
pub(crate) struct Format {
    /// The name by which a user selects it.
    pub(crate) name: &'static str,
    /// Whether a JSON object is of this format.
    pub(super) matches_format: fn(&Value) -> bool,
    /// The records or the parts that such an object holds.
    pub(super) unpack: fn(Value) -> Vec<Item>,
    /// Takes the transcript out of a record's fields, and may set its `id`, `label` and `model`.
    /// What is left are its annotations.
    take: Take,
    /// Whether the format defines `label`, so that an invalid one is an error.
    defines_label: bool,
    /// Whether release 0.1.0 had it. If not, that release may have taken its records for another's.
    is_in_first_release: bool,
}

type Take = fn(&mut Fields, &Corrections) -> Result<Transcript, String>;

pub(super) enum Item {
    Record(Value),
    /// A span or a line, and the id of the transcript that it is part of, where it says.
    /// The parts come back to the format as one record, under [`PARTS`].
    Part(Option<String>, Value),
}

pub(super) const PARTS: &str = "parts";

impl Format {
    const fn new(name: &'static str, matches_format: fn(&Value) -> bool, take: Take) -> Self {
        Self {
            name,
            matches_format,
            unpack: |value| vec![Item::Record(value)],
            take,
            defines_label: false,
            is_in_first_release: true,
        }
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name == name)
    }

    pub(super) fn detect(value: &Value) -> Option<&'static Self> {
        FORMATS.iter().find(|format| value.is_object() && (format.matches_format)(value))
    }
}

/// Whether a value is an event of a format whose log is a bare list of them.
pub(super) fn is_event(value: &Value) -> bool {
    openhands::is_event(value) || pydantic_ai::is_event(value) || adk::is_event(value)
}

/// Takes a list out of the fields. A missing or null one is empty.
fn take_list(fields: &mut Fields, key: &str) -> Result<Vec<Value>, String> {
    match fields.shift_remove(key) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Array(items)) => Ok(items),
        Some(_) => Err(format!("`{key}` is not a list")),
    }
}

/// Takes a field out of a value, if it is an object that has it.
fn take_field(value: &mut Value, key: &str) -> Value {
    value.as_object_mut().and_then(|fields| fields.shift_remove(key)).unwrap_or_default()
}

/// Takes the items of such a field, if it is a list.
fn take_items(value: &mut Value, key: &str) -> Vec<Value> {
    if let Value::Array(items) = take_field(value, key) { items } else { Vec::new() }
}

/// A field, or null.
fn field<'a>(fields: &'a Fields, key: &str) -> &'a Value {
    fields.get(key).unwrap_or(&Value::Null)
}

/// Sets a field if it is missing or null.
fn set_default(fields: &mut Fields, key: &str, value: impl Into<Value>) {
    let value = value.into();
    if field(fields, key).is_null() && !value.is_null() {
        fields.insert(key.into(), value);
    }
}

/// An id made of the parts that are given.
fn joined_id<'a>(parts: impl IntoIterator<Item = &'a Value>) -> String {
    parts.into_iter().filter_map(name_of).collect::<Vec<_>>().join("/")
}
