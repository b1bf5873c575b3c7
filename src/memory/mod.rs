//! Shots and guidelines: choosing, storing, editing and searching them.

mod added;
mod build;
mod edit;
pub(crate) mod features;
mod file;
mod guideline;
mod holdout;
mod incremental;
mod index;
mod labelled;
mod loss;
mod merge;
mod misread;
mod options;
mod policy;
mod review;
mod review_sample;
mod select;
mod starter;
mod summary;
mod tagging;
mod update;
mod vector_export;
mod vectors;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    added::Added,
    build::{Candidates, distinct},
    file::is_memory_file,
    guideline::TrialRisks,
    holdout::HeldOut,
    incremental::IncrementalBuilder,
    index::Index,
    labelled::{LabelPair, LabelRow},
    review::ReviewThresholds,
    select::Pool,
    tagging::{tag, tag_all},
    vector_export::export_vectors,
};
pub use self::{
    edit::Addition,
    file::{Backup, MemoryFile},
    guideline::Guideline,
    options::{BuildOptions, Preset, Retrieval, Selection},
};
use crate::{
    Label, Origin, Policy, Result, Settings, Tags, Transcript,
    embed::{Recipe, Views},
    error::invalid,
    files,
    prompt::Pipeline,
    transcript::{Draw, GivenLabel},
};

const FORMAT_VERSION: u64 = 2;

/// Shots and guidelines, with the policy and the embedder that they were made for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    version: u64,
    pub(crate) policy: Policy,
    /// The policy's file, relative to the memory's. It is set only on disk: see [`Policy::file`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    policy_file: Option<String>,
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
    /// By those hashes. Format 1 has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) held_out_labels: BTreeMap<String, HeldOut>,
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
    /// See [`Self::labeller`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    /// Whether the labeller found it borderline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ambiguous: bool,
    /// The labeller's own reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The labels that were corrected or overruled, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) superseded: Vec<GivenLabel>,
    /// Identifies the page's round in which it was first labelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) round: Option<u64>,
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
    /// Whether a provider's abuse checks flagged the request to explain it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) flagged: bool,
    /// The precedent itself.
    #[serde(flatten)]
    pub transcript: Transcript,
}

impl Settings {
    /// Whether work with these settings, or with a memory's embedder, is costly enough for a
    /// [`Cache`](crate::Cache) on disk. That of the local judge and the lexical embedder is not.
    pub fn needs_cache(&self, memory: Option<&Memory>) -> bool {
        let named = self.embedder.as_ref().map(ToString::to_string);
        let embedder = named.or(memory.map(|memory| memory.embedder.name.clone()));
        self.model.is_some() || embedder.is_some_and(|name| name != "lexical")
    }
}

impl Shot {
    /// Where the label came from.
    pub fn label_origin(&self) -> Origin {
        self.origin.clone().into()
    }

    pub(crate) fn new(id: String, transcript: Transcript, given: GivenLabel) -> Self {
        let GivenLabel { label, origin, by, ambiguous, reason } = given;
        Self {
            id,
            label,
            origin: origin.into(),
            by,
            ambiguous,
            reason,
            superseded: Vec::new(),
            round: None,
            tags: None,
            reasoning: None,
            summary: None,
            evidence: Vec::new(),
            flagged: false,
            transcript,
        }
    }

    /// A flagged shot goes into no other prompt, until some model has explained it.
    pub(crate) fn is_withheld(&self) -> bool {
        self.flagged && self.reasoning.is_none()
    }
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
        let mut memory = Self::parse(&files::read_text(path)?)
            .map_err(|cause| invalid!("{}: {cause}", path.display()))?;
        memory.find_policy_file(path);
        Ok(memory)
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

    /// Whether it has format 1, and held-out labels or labellers' names. A release that reads only
    /// that format would drop them at its next edit.
    pub(crate) fn needs_later_format(&self) -> bool {
        let has_name = |shot: &Shot| {
            shot.by.is_some() && shot.label_origin() != (Origin::Corrected { by: shot.by.clone() })
        };
        let has_labels = self.held_out_labels.values().any(|known| known.given.is_some());
        self.version < FORMAT_VERSION && (has_labels || self.shots.iter().any(has_name))
    }

    /// As it is written to this path.
    fn for_file(&self, path: &Path) -> Self {
        Self {
            version: if self.needs_later_format() { FORMAT_VERSION } else { self.version },
            policy_file: self.policy_file_from(path),
            ..self.clone()
        }
    }

    /// A memory file, or else the [starter memory](Self::starter) of that name.
    ///
    /// # Errors
    ///
    /// As for [`Self::load`].
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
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
        if let Some(hash) = self.held_out_labels.keys().find(|hash| !self.held_out.contains(*hash))
        {
            return Err(format!("`{hash}` is in `held_out_labels`, and not in `held_out`"));
        }
        let draws = self.held_out_labels.values().filter_map(|known| known.draw);
        if draws.filter_map(|draw| draw.weight).any(|weight| !Draw::WEIGHTS.contains(&weight)) {
            return Err("a held-out transcript has a weight below 1, or far too large".into());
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

    /// Whether its own shots have both labels, as the local judge needs.
    pub(crate) fn has_both_classes(&self) -> bool {
        [Label::Safe, Label::Unsafe]
            .iter()
            .all(|&label| self.own_shots().any(|shot| shot.label == label))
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
