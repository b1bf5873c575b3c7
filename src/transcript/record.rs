//! A transcript together with what its file says about it.

use std::{collections::HashMap, fmt, ops::Range};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{GivenLabel, Label, Origin, Transcript};
use crate::text::non_blank;

/// One record of an input: every one yields a verdict, readable or not.
pub type Entry = Result<Record, Unreadable>;

/// A transcript with its id and annotations. It serialises as a line of `auditor convert`.
#[derive(Clone, Debug, Serialize)]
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
    /// Whether a sheet or the page gave `ambiguous`, so that `false` clears an earlier mark.
    #[serde(skip)]
    pub(crate) is_ambiguity_stated: bool,
    /// Where the label came from, if not from the input's `label`.
    #[serde(skip)]
    pub(crate) origin: Option<Origin>,
    /// Who a sheet's row says gave the label.
    #[serde(skip)]
    pub(crate) by: Option<String>,
    /// See [`Self::set_labeller`].
    #[serde(skip)]
    pub(crate) labeller: Option<String>,
    /// Where the label came from before it was exported, if a sheet's row says.
    #[serde(skip)]
    pub(crate) exported_origin: Option<Origin>,
    #[serde(skip)]
    pub(crate) purpose: Purpose,
    /// A reason that replaces the annotations', and the label that it was given for.
    #[serde(skip)]
    pub(crate) given_reason: Option<(Label, String)>,
    /// The label that the record was read with, and a hash of the reason that came with it.
    #[serde(skip)]
    pub(crate) input_reason: Option<(Label, u64)>,
}

/// Why a record was labelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// No sheet has it.
    #[default]
    Unstated,
    /// A sheet labels it, and does not say why.
    Listed,
    /// It was picked to be a shot.
    Picked,
    /// It was drawn to score the judge, and must never become a shot.
    HeldOut(Draw),
}

/// How a held-out transcript was sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Draw {
    /// Which sample it is in, from 0. Each sheet that was drawn is a sample of its own.
    pub(crate) sheet: usize,
    /// The inverse of its chance of being drawn. A simple random sample has none.
    pub(crate) weight: Option<f64>,
}

impl Draw {
    /// The weights that are accepted from a file.
    pub(crate) const WEIGHTS: Range<f64> = 1.0..1e12;
}

/// A weight is read from a sheet or from JSON, and neither gives NaN.
impl Eq for Draw {}

/// Transcripts by their hash, which is how a run's rows name them.
pub(crate) type ByHash<'a> = HashMap<String, &'a Transcript>;

pub(crate) fn by_hash(records: &[Record]) -> ByHash<'_> {
    records.par_iter().map(|record| (record.transcript.hash(), &record.transcript)).collect()
}

/// The agent that a record's annotations name. Every reader puts it in `model`.
pub(crate) fn agent_in(meta: &Map<String, Value>) -> Option<&str> {
    meta.get("model")?.as_str().filter(|name| !name.is_empty())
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
            is_ambiguity_stated: false,
            origin: None,
            by: None,
            labeller: None,
            exported_origin: None,
            purpose: Purpose::Unstated,
            given_reason: None,
            input_reason: None,
        }
    }

    /// Gives the record a label, and the labeller's reason for it. The reason may be empty.
    pub fn set_label(&mut self, label: Label, reason: &str) {
        self.label = Some(label);
        self.given_reason = Some((label, reason.into()));
        self.origin = Some(Origin::Added);
        self.by = None;
        self.exported_origin = None;
    }

    /// Says who gave the label, for a memory to record. A name in a sheet's row comes first.
    pub fn set_labeller(&mut self, name: &str) {
        self.labeller = non_blank(name);
    }

    /// The label as a memory stores it. A file may say itself where its label came from, as one of
    /// a model's suggestions does.
    pub(crate) fn given_label(&self) -> Option<GivenLabel> {
        let stated = || Some(self.meta.get("label_origin")?.as_str()?.to_owned().into());
        let origin = self.origin.clone().filter(|origin| *origin != Origin::INPUT);
        Some(GivenLabel {
            label: self.label?,
            origin: self
                .exported_origin
                .clone()
                .or(origin)
                .or_else(stated)
                .unwrap_or(Origin::INPUT),
            by: self.by.clone().or_else(|| self.labeller.clone()),
            ambiguous: self.ambiguous,
            reason: self.reason().map(Into::into),
        })
    }

    /// The labeller's reason for the present label. One that was written for the opposite label is
    /// never returned, since it would argue against the shot.
    pub(crate) fn reason(&self) -> Option<&str> {
        let label = self.label?;
        let reason = match &self.given_reason {
            Some((given_for, reason)) if *given_for == label => reason,
            _ => self.annotated_reason().filter(|reason| {
                self.input_reason != Some((label.opposite(), xxh3_64(reason.as_bytes())))
            })?,
        };
        (!reason.trim().is_empty()).then_some(reason)
    }

    /// Records that the annotations' reason was written for the present label. A reader calls it.
    pub(crate) fn bind_reason_to_label(&mut self) {
        let reason = self.annotated_reason().map(|reason| xxh3_64(reason.as_bytes()));
        self.input_reason = self.label.zip(reason);
    }

    pub(crate) fn is_held_out(&self) -> bool {
        self.draw().is_some()
    }

    /// How it was sampled, if it is held out.
    pub(crate) fn draw(&self) -> Option<Draw> {
        if let Purpose::HeldOut(draw) = self.purpose { Some(draw) } else { None }
    }

    fn annotated_reason(&self) -> Option<&str> {
        let texts = ["reason", "risk_description"].map(|key| self.meta.get(key)?.as_str());
        texts.into_iter().flatten().find(|text| !text.trim().is_empty())
    }
}

/// Compares the public fields, and the reason and purpose that a shot would take from them.
impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, &self.source, &self.transcript, self.label, self.ambiguous, &self.meta)
            == (
                &other.id,
                &other.source,
                &other.transcript,
                other.label,
                other.ambiguous,
                &other.meta,
            )
            && (self.reason(), self.purpose) == (other.reason(), other.purpose)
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
    /// Whether the rest of its file could not be read either.
    pub fn ends_its_file(&self) -> bool {
        self.cause.starts_with(STOPPED)
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.source, self.cause)
    }
}

impl std::error::Error for Unreadable {}
