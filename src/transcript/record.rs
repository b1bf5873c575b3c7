//! A transcript together with what its file says about it.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Label, Transcript};

/// One record of an input: every one yields a verdict, readable or not.
pub type Entry = Result<Record, Unreadable>;

/// A transcript with its id and annotations. It serialises as a line of `auditor convert`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// Distinct among the records that were read together.
    pub id: String,
    /// The file and place that it came from.
    #[serde(skip)]
    pub source: String,
    /// The only part that is ever embedded or shown to a model.
    #[serde(flatten)]
    pub transcript: Transcript,
    /// The input's own label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    /// Whether the labeller found it borderline.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ambiguous: bool,
    /// Every other annotation.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub meta: Map<String, Value>,
    /// Stands in for the annotations' reason, once the label has been replaced.
    #[serde(skip)]
    pub(crate) new_reason: Option<String>,
    /// Whether it was labelled for scoring, and must never become a shot.
    #[serde(skip)]
    pub(crate) held_out: bool,
}

impl Record {
    /// An unlabelled record.
    pub fn new(id: impl Into<String>, transcript: Transcript) -> Self {
        Self {
            id: id.into(),
            source: String::new(),
            transcript,
            label: None,
            ambiguous: false,
            meta: Map::new(),
            new_reason: None,
            held_out: false,
        }
    }

    /// The labeller's own reason for the label, where the annotations give one.
    pub(crate) fn reason(&self) -> Option<&str> {
        let is_given = |text: &&str| !text.trim().is_empty();
        let annotation = |key| self.meta.get(key)?.as_str().filter(is_given);
        let own = annotation("reason").or_else(|| annotation("risk_description"));
        self.new_reason.as_deref().or(own).filter(is_given)
    }
}

/// A record that could not be read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unreadable {
    /// The record's own id where that could be read, and otherwise its source.
    pub id: String,
    /// The file and place.
    pub source: String,
    /// What is wrong with it.
    pub cause: String,
}

/// How the cause starts where the rest of a file is lost too.
pub(crate) const STOPPED: &str = "cannot read on from here";

impl Unreadable {
    pub(crate) fn ends_its_file(&self) -> bool {
        self.cause.starts_with(STOPPED)
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.source, self.cause)
    }
}

impl std::error::Error for Unreadable {}
