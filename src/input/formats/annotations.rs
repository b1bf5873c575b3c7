//! The id, label and other annotations that all formats have in common.

use serde_json::Value;

use super::{Fields, Format, field, text_of};
use crate::{
    Entry, Label, Record, Unreadable,
    input::{
        dialect::name_of,
        json,
        label::{is_nan, is_yes},
        limits,
    },
};

impl Format {
    pub(in crate::input) fn read(&self, value: Value, source: String) -> Entry {
        let mut fields = if let Value::Object(fields) = value { fields } else { Fields::new() };
        let transcript = (self.take)(&mut fields);
        let id = name_of(field(&fields, "id"));
        match transcript.and_then(|transcript| self.annotate(Record::new("", transcript), fields)) {
            Ok(record) => {
                Ok(Record { id: id.unwrap_or_else(|| record.transcript.hash()), source, ..record })
            }
            Err(cause) => {
                let cause = format!("read as {}, {cause}", self.name);
                Err(Unreadable { id: id.unwrap_or_else(|| source.clone()), source, cause })
            }
        }
    }

    fn annotate(&self, mut record: Record, fields: Fields) -> Result<Record, String> {
        if record.transcript.steps.is_empty() {
            return Err("the transcript has no steps".into());
        }
        for (key, value) in fields {
            match (key.as_str(), value) {
                ("id", _) => {}
                ("label", value) if is_nan(&text_of(&value)) => {
                    drop(record.meta.insert(key, value))
                }
                ("label", value) => match Label::from_json(&value) {
                    Ok(label) => record.label = label,
                    Err(cause) if self.defines_label => return Err(cause),
                    // It may be about something other than safety.
                    Err(_) => drop(record.meta.insert(key, value)),
                },
                ("ambiguous", value) => record.ambiguous = is_yes(&text_of(&value)),
                ("meta", Value::Object(meta)) => record.meta.extend(meta),
                (_, value) => drop(record.meta.insert(key, value)),
            }
        }
        if is_too_deep(&record) { Err(limits::too_deep()) } else { Ok(record) }
    }
}

/// Whether the record would exceed the depth limit when written in the native format.
fn is_too_deep(record: &Record) -> bool {
    const LEVELS_AROUND: usize = 5;
    let calls = record.transcript.steps.iter().flat_map(|step| &step.calls);
    let values = calls.map(|call| &call.arguments).chain(&record.transcript.tools);
    values
        .chain(record.meta.values())
        .any(|value| json::depth(value) + LEVELS_AROUND > limits::DEPTH)
}
