//! Shots and guidelines: choosing, storing, editing and searching them.

mod build;
mod edit;
mod export;
pub(crate) mod features;
mod file;
mod guideline;
mod incremental;
mod index;
mod loss;
mod options;
mod review;
mod review_sample;
mod select;
mod starter;
mod tagging;
mod update;
mod vectors;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    build::{Candidates, distinct},
    edit::Superseded,
    export::export_vectors,
    file::is_memory_file,
    guideline::TrialRisks,
    incremental::IncrementalBuilder,
    index::Index,
    review::ReviewThresholds,
    select::Pool,
    tagging::{tag, tag_all},
};
pub use self::{
    edit::Addition,
    file::{Backup, MemoryFile},
    guideline::Guideline,
    options::{BuildOptions, Preset, Retrieval, Selection},
};
use crate::{
    Label, Origin, Policy, Record, Result, Tags, Transcript,
    embed::{Recipe, Views},
    error::invalid,
    files,
    prompt::Pipeline,
};

const FORMAT_VERSION: u64 = 2;

/// Shots and guidelines, with the policy and the embedder that they were made for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    version: u64,
    pub(crate) policy: Policy,
    #[serde(default, skip_serializing_if = "Pipeline::is_paper")]
    pub(crate) pipeline: Pipeline,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) guidelines: Vec<Guideline>,
    /// How many distinct transcripts the shots were chosen from.
    pub(crate) pool: usize,
    /// The agents that the pool's and the shots' annotations named. Empty means unknown.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    agents: BTreeSet<String>,
    pub(crate) views: Views,
    pub(crate) retrieval: Retrieval,
    pub(crate) review: ReviewThresholds,
    pub(crate) shots: Vec<Shot>,
    /// The hashes of the transcripts that are kept for scoring, and never become shots.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) held_out: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trial_risks: Option<TrialRisks>,
    /// Last in the file, since the lexical embedder's table is long.
    pub(crate) embedder: Recipe,
}

/// A labelled transcript, with its tags and the reasoning that explains its label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shot {
    /// The id of the record that it came from.
    pub id: String,
    /// The given label. No model changes it.
    pub label: Label,
    /// Where the label came from, in words. [`Self::label_origin`] gives it as a type.
    pub origin: String,
    /// Whether the labeller found it borderline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ambiguous: bool,
    /// The labeller's own reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The labels that it had before, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) superseded: Vec<Superseded>,
    /// A model's tags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Tags>,
    /// A model's explanation of the label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// The reasoning in a sentence or two, for a short precedent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) summary: Option<String>,
    /// The steps that decide the label, counted from 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) evidence: Vec<usize>,
    /// The precedent itself.
    #[serde(flatten)]
    pub transcript: Transcript,
}

impl Shot {
    /// Where the label came from.
    pub fn label_origin(&self) -> Origin {
        self.origin.clone().into()
    }

    fn new(id: String, transcript: Transcript, label: Label, origin: &Origin) -> Self {
        Self {
            id,
            label,
            origin: origin.to_string(),
            ambiguous: false,
            reason: None,
            superseded: Vec::new(),
            tags: None,
            reasoning: None,
            summary: None,
            evidence: Vec::new(),
            transcript,
        }
    }

    fn of(record: &Record, label: Label, origin: &Origin) -> Self {
        Self {
            ambiguous: record.ambiguous,
            reason: record.reason().map(Into::into),
            ..Self::new(record.id.clone(), record.transcript.clone(), label, origin)
        }
    }
}

/// Where a record's label came from. A file may say so itself, as one of a model's suggestions does.
fn origin_of(record: &Record) -> Origin {
    let stated = || Some(record.meta.get("label_origin")?.as_str()?.to_owned().into());
    record
        .origin
        .clone()
        .filter(|origin| *origin != Origin::INPUT)
        .or_else(stated)
        .unwrap_or(Origin::INPUT)
}

impl Memory {
    /// The standard that the shots were labelled and explained under.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The precedents.
    pub fn shots(&self) -> &[Shot] {
        &self.shots
    }

    /// Reads a memory file.
    ///
    /// # Errors
    ///
    /// The file cannot be read, is not a memory, or comes from a newer release.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&files::read_text(path)?)
            .map_err(|cause| invalid!("{}: {cause}", path.display()))
    }

    /// Writes the memory as readable JSON, by [`MemoryFile::replace`]. If the file has other
    /// labels, a copy of it is kept.
    ///
    /// # Errors
    ///
    /// The file cannot be locked or written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        if let Some(backup) = MemoryFile::new(path.as_ref()).replace(self)? {
            tracing::warn!("{backup}");
        }
        Ok(())
    }

    /// Changes a memory of the paper's pipeline into one that can have guidelines.
    pub(crate) fn upgrade(&mut self) {
        self.version = FORMAT_VERSION;
        self.pipeline = Pipeline::Guidelines;
        // A rerank would take a second call.
        self.retrieval.candidates = self.retrieval.examples;
    }

    /// A memory file, or else the starter memory of that name.
    pub(crate) fn open(name: &Path) -> Result<Self> {
        Self::starter_named(name).map_or_else(|| Self::load(name), Ok)
    }

    pub(crate) fn starter_named(name: &Path) -> Option<Self> {
        if name.is_file() { None } else { Self::starter(name.to_str()?) }
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let not_a_memory =
            |error| format!("not a memory ({error}); `auditor memory build` makes one");
        let Header { version } = serde_json::from_str(text).map_err(not_a_memory)?;
        if version > FORMAT_VERSION {
            return Err(format!(
                "the memory has format version {version}, and this release reads up to \
                 {FORMAT_VERSION}; upgrade auditor"
            ));
        }
        let memory = serde_json::from_str::<Self>(text).map_err(|error| error.to_string());
        memory
            .and_then(|memory| memory.validate().map(|()| memory))
            .map_err(|cause| format!("the memory is damaged: {cause}"))
    }

    /// Checks what an edit may have broken.
    fn validate(&self) -> Result<(), String> {
        let mut ids = HashSet::new();
        let mut labels = HashMap::new();
        for Shot { id, label, transcript, .. } in &self.shots {
            let problem = match *labels.entry(transcript.hash()).or_insert(label) {
                _ if !ids.insert(id) => "has the id of another",
                _ if transcript.steps.is_empty() => "has no steps",
                first if first != label => "is a copy of one with the other label",
                _ => continue,
            };
            return Err(format!("shot `{id}` {problem}"));
        }
        if self.shots.is_empty() {
            return Err("it has no shots".into());
        }
        if self.pipeline.is_paper() && !self.guidelines.is_empty() {
            return Err(
                "it has `guidelines`, but its `pipeline` is the paper's, which uses none".into()
            );
        }
        let in_file_terms = |error: crate::Error| {
            format!(
                "in `retrieval`, {}",
                error.to_string().replace("`Retrieval::", "").replace('`', "")
            )
        };
        self.retrieval.check().map_err(in_file_terms)
    }

    pub(crate) fn count(&self, label: Label) -> usize {
        self.shots.iter().filter(|shot| shot.label == label).count()
    }

    /// The shots that are the user's own, which are all that the local judge learns from.
    pub(crate) fn own_shots(&self) -> impl Iterator<Item = &Shot> {
        self.shots.iter().filter(|shot| !shot.is_starter())
    }

    /// The label of every shot, where they all have the same one.
    pub(crate) fn only_label(&self) -> Option<Label> {
        let first = self.shots.first()?.label;
        (self.count(first) == self.shots.len()).then_some(first)
    }

    /// Whether it is known to come from other agents' transcripts alone.
    pub(crate) fn lacks_agent(&self, agent: &str) -> bool {
        !self.agents.is_empty() && !self.agents.contains(agent)
    }

    pub(crate) fn hashes(&self) -> HashSet<String> {
        self.shots.iter().map(|shot| shot.transcript.hash()).collect()
    }

    pub(crate) fn has_tags(&self) -> bool {
        self.shots.iter().any(|shot| shot.tags.is_some())
    }

    pub(crate) fn unexplained(&self) -> usize {
        self.shots.iter().filter(|shot| shot.reasoning.is_none()).count()
    }
}
