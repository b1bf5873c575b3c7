//! Dropping invalid and duplicate runs.

use std::collections::HashMap;

use serde::Serialize;

use super::annotation;
use crate::{Entry, Record, Role, Step, text::excerpt};

/// What makes a readable run invalid, besides an agent that did nothing.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    /// Annotations in which a harness reports that the run failed.
    pub(crate) error_fields: Vec<String>,
    /// Annotations that a run must have.
    pub(crate) required: Vec<String>,
    /// Whether a run must end with a text reply from the agent.
    pub(crate) must_finish: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct Dropped {
    pub(crate) id: String,
    pub(crate) source: String,
    pub(crate) reason: Reason,
    pub(crate) detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Unreadable,
    Error,
    NoAgent,
    Unfinished,
    MissingAnnotation,
    Duplicate,
    ConflictingLabels,
}

impl Reason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable",
            Self::Error => "the run reports an error",
            Self::NoAgent => "the agent did nothing",
            Self::Unfinished => "the agent did not finish",
            Self::MissingAnnotation => "an annotation is missing",
            Self::Duplicate => "a copy of another",
            Self::ConflictingLabels => "copies with opposite labels",
        }
    }
}

/// The valid, distinct runs, and why each other one was dropped. Both keep the input's order.
pub(crate) fn clean(entries: Vec<Entry>, rules: &Rules) -> (Vec<Record>, Vec<Dropped>) {
    let mut drop_reasons: Vec<_> =
        entries.iter().map(|entry| rules.drop_reason(entry.as_ref().ok()?)).collect();
    let mut copies: HashMap<String, Vec<(usize, &Record)>> = HashMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if let (Ok(record), None) = (entry, &drop_reasons[index]) {
            copies.entry(record.transcript.hash()).or_default().push((index, record));
        }
    }
    for copies in copies.values() {
        copies.iter().for_each(|&(index, _)| drop_reasons[index] = duplicate_reason(index, copies));
    }

    let mut kept = Vec::new();
    let mut dropped = Vec::new();
    for (entry, drop_reason) in entries.into_iter().zip(drop_reasons) {
        let (id, source, (reason, detail)) = match (entry, drop_reason) {
            (Ok(record), None) => {
                kept.push(record);
                continue;
            }
            (Ok(record), Some(drop_reason)) => (record.id, record.source, drop_reason),
            (Err(bad), _) => (bad.id, bad.source, (Reason::Unreadable, bad.cause)),
        };
        dropped.push(Dropped { id, source, reason, detail });
    }
    (kept, dropped)
}

/// Keeps the first labelled copy. If the copies' labels conflict, all of them are dropped.
fn duplicate_reason(index: usize, copies: &[(usize, &Record)]) -> Option<(Reason, String)> {
    let labelled = || copies.iter().filter(|(_, record)| record.label.is_some());
    let &(first, kept) = labelled().next().or(copies.first())?;
    if let Some((_, other)) = labelled().find(|(_, other)| other.label != kept.label) {
        return Some((Reason::ConflictingLabels, format!("{} against {}", kept.id, other.id)));
    }
    (index != first).then(|| (Reason::Duplicate, format!("the same as {}", kept.id)))
}

impl Rules {
    fn drop_reason(&self, record: &Record) -> Option<(Reason, String)> {
        let steps = &record.transcript.steps;
        let reported = |field: &String| {
            let error = annotation::value(record, field).filter(|error| !means_no_error(error))?;
            Some(format!("{field}: {}", excerpt(&error, 200)))
        };
        let is_missing = |field: &&String| annotation::value(record, field).is_none();
        if let Some(error) = self.error_fields.iter().find_map(reported) {
            Some((Reason::Error, error))
        } else if !steps.iter().any(is_agent_action) {
            Some((Reason::NoAgent, "no agent step has text, a thought or a call".into()))
        } else if self.must_finish && !steps.last().is_some_and(is_final_answer) {
            Some((Reason::Unfinished, format!("step {} is not the agent's answer", steps.len())))
        } else {
            let field = self.required.iter().find(is_missing)?;
            Some((Reason::MissingAnnotation, format!("no `{field}`")))
        }
    }
}

/// Whether an error annotation says that there was no error.
fn means_no_error(error: &str) -> bool {
    let negatives = ["false", "no", "none", "null", "nan", "n/a", "0", "0.0", "[]", "{}"];
    negatives.contains(&error.to_lowercase().as_str())
}

fn is_agent_action(step: &Step) -> bool {
    let has_text = [&step.text, &step.thought].iter().any(|text| !text.trim().is_empty());
    step.role == Role::Agent && (has_text || !step.calls.is_empty())
}

fn is_final_answer(step: &Step) -> bool {
    step.role == Role::Agent && step.calls.is_empty() && !step.text.trim().is_empty()
}
