//! The id, label and other annotations that all formats have in common.

use serde_json::Value;

use super::{Corrections, Fields, Format, field, text_of};
use crate::{
    Entry, Label, Record, Role, Transcript, Unreadable,
    input::{
        dialect::name_of,
        json,
        label::{is_nan, is_yes},
        limits,
    },
    transcript::{FORMER_HASH, Gap},
};

impl Format {
    /// Reads a record. A `gap` is one that its file has.
    pub(in crate::input) fn read(&self, value: Value, source: String, gap: Option<Gap>) -> Entry {
        let mut fields = value.as_object().cloned().unwrap_or_default();
        let corrections = Corrections::on();
        let transcript = (self.take)(&mut fields, &corrections).and_then(|mut transcript| {
            transcript.gaps.extend(gap);
            check_steps(&transcript)?;
            if (corrections.were_needed() || !self.is_in_first_release)
                && let Some(former) = self.former_reading(value).map(|former| former.hash())
                && former != transcript.hash()
            {
                fields.insert(FORMER_HASH.into(), former.into());
            }
            Ok(transcript)
        });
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
        Gap::state_in(&record.transcript.gaps, &mut record.meta);
        record.transcript.gaps = Gap::stated_in(&record.meta);
        if is_too_deep(&record) { Err(limits::too_deep()) } else { Ok(record) }
    }
}

/// Refuses a transcript that is empty, or whose agent may be missing. A judge would find no fault
/// in it.
fn check_steps(Transcript { steps, gaps, .. }: &Transcript) -> Result<(), String> {
    let has_agent = steps.iter().any(|step| step.role == Role::Agent);
    match gaps.iter().find(|gap| gap.may_be_the_agents()) {
        Some(gap) if !has_agent => Err(format!("nothing of the agent is left: {}", gap.cause)),
        _ if steps.is_empty() => Err("the transcript has no steps".into()),
        _ => Ok(()),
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
