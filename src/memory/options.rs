//! The settings of the method.

use serde::{Deserialize, Serialize};

use crate::{Policy, Result, cluster::Count, embed::Views, error::invalid, prompt::Pipeline};

/// A starting point for [`BuildOptions`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Preset {
    /// Guidelines and short precedents, in one call a transcript, with at most 72 shots.
    #[default]
    Default,
    /// As the paper describes it: a call to tag each transcript, a rerank, and whole precedents.
    Paper,
    /// As its authors' code has it: content alone, and the nearest 3 shots with no rerank.
    Released,
}

/// How shots are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Selection {
    /// The most central transcript of each FINCH cluster.
    #[default]
    Finch,
    /// In rounds, each guided by the labels of the rounds before: where the model is unsure, or
    /// else where the local judge is.
    Adaptive,
    /// Every labelled transcript.
    All,
    /// At random, for comparison.
    Random,
    /// By K-Means, for comparison.
    #[value(alias = "kmeans")]
    KMeans,
    /// By K-Medoids, for comparison.
    #[value(alias = "kmedoids")]
    KMedoids,
    /// By DBSCAN, for comparison. It decides the number of shots itself.
    Dbscan,
}

impl Selection {
    pub(crate) fn reads_vectors(self) -> bool {
        !matches!(self, Self::Adaptive | Self::All | Self::Random)
    }
}

/// How precedents are found for a transcript.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retrieval {
    /// N: how many shots to take by content.
    pub candidates: usize,
    /// K: how many of those to show, after reranking by tags.
    pub examples: usize,
    /// The weights of scenario, risk and behaviour in the rerank.
    pub rerank_weights: [f32; 3],
}

/// How a memory is built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildOptions {
    /// The standard that the labels follow.
    pub policy: Policy,
    /// How shots are chosen.
    pub selection: Selection,
    /// How many to choose. The default is about a tenth of the transcripts.
    pub shots: Option<usize>,
    /// Whether the labelled records all become shots where they are few, or come from a picked
    /// sheet. It applies only with the default selection and no number of shots.
    pub keep_few_labels: bool,
    /// Whether a model, where there is one, tags the transcripts. With the default preset that
    /// takes calls of its own only if the weights or the retrieval use tags.
    pub tags: bool,
    /// The weights of content, scenario, risk and behaviour in clustering.
    pub cluster_weights: [f32; 4],
    /// Cut vectors to this many dimensions.
    pub dimension: Option<usize>,
    /// Stored in the memory, for judging.
    pub retrieval: Retrieval,
    /// Where the labels came from, for each shot to record. With the default, `input`, a record
    /// that a sheet labelled names that sheet.
    pub label_origin: String,
    /// For the selections that are random.
    pub seed: u64,
    /// How many transcripts a model judges, for adaptive selection to find its doubts among.
    /// The default is 200, or four for each shot if that is more.
    pub sample: Option<usize>,
    pub(crate) pipeline: Pipeline,
    pub(crate) views: Views,
    max_shots: usize,
}

impl BuildOptions {
    /// The settings of a preset, under the general policy.
    pub fn new(preset: Preset) -> Self {
        let retrieval = Retrieval::PAPER;
        let paper = Self {
            policy: Policy::default(),
            selection: Selection::Finch,
            shots: None,
            keep_few_labels: true,
            tags: true,
            // The paper gives no clustering weights. These are ours: content counts as much as the
            // tags together, which share their half as they do in the rerank.
            cluster_weights: [0.5, 0.2, 0.15, 0.15],
            dimension: None,
            retrieval,
            label_origin: "input".into(),
            seed: 0,
            sample: None,
            pipeline: Pipeline::Paper,
            views: Views::Whole,
            max_shots: usize::MAX,
        };
        let by_content = Self {
            cluster_weights: [1.0, 0.0, 0.0, 0.0],
            retrieval: Retrieval { candidates: 3, ..retrieval },
            ..paper.clone()
        };
        match preset {
            Preset::Default => Self {
                pipeline: Pipeline::Guidelines,
                views: Views::Conduct,
                max_shots: 72,
                ..by_content
            },
            Preset::Paper => paper,
            Preset::Released => Self { tags: false, ..by_content },
        }
    }

    /// Whether clustering or retrieval would read tags.
    pub(crate) fn uses_tags(&self) -> bool {
        self.cluster_weights[1..].iter().any(|&weight| weight > 0.0)
            || self.retrieval.candidates > self.retrieval.examples
    }

    /// Whether transcripts are tagged by calls of their own. Otherwise a verdict gives the tags.
    pub(crate) fn calls_for_tags(&self) -> bool {
        self.tags && (self.pipeline.is_paper() || self.uses_tags())
    }

    pub(crate) fn count(&self) -> Count {
        self.shots.map_or(Count::Natural { at_most: self.max_shots }, Count::Exactly)
    }

    /// The same choices, from another preset's starting point.
    pub(crate) fn with_preset(self, preset: Preset) -> Self {
        let fresh = Self::new(preset);
        Self {
            tags: self.tags && fresh.tags,
            cluster_weights: fresh.cluster_weights,
            retrieval: fresh.retrieval,
            pipeline: fresh.pipeline,
            views: fresh.views,
            max_shots: fresh.max_shots,
            ..self
        }
    }

    /// For a file of settings.
    pub(crate) fn describe(&self) -> serde_json::Value {
        let Self { selection, shots, tags, cluster_weights, dimension, retrieval, views, .. } =
            self;
        // Through text, so that 0.4 is not widened to 0.4000000059604645.
        let short = |text: serde_json::Result<String>| {
            text.and_then(|text| text.parse::<serde_json::Value>()).ok()
        };
        serde_json::json!({
            "select": selection, "shots": shots, "tags": tags, "dimension": dimension, "views": views,
            "pipeline": self.pipeline, "sample": self.sample,
            "cluster_weights": short(serde_json::to_string(cluster_weights)),
            "retrieval": short(serde_json::to_string(retrieval)),
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.shots == Some(0) || self.dimension == Some(0) {
            return Err(invalid!(
                "`BuildOptions::shots` and `BuildOptions::dimension` must be at least 1"
            ));
        }
        if self.shots.is_some() && self.selection == Selection::All {
            return Err(invalid!(
                "`BuildOptions::selection` all takes every labelled transcript; leave `BuildOptions::shots` out"
            ));
        }
        check_weights("`BuildOptions::cluster_weights`", &self.cluster_weights)?;
        self.retrieval.check()
    }
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self::new(Preset::Default)
    }
}

impl Retrieval {
    pub(crate) const PAPER: Self =
        Self { candidates: 8, examples: 3, rerank_weights: [0.4, 0.3, 0.3] };

    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=self.candidates).contains(&self.examples) {
            return Err(invalid!(
                "`Retrieval::examples` is {}, and must be from 1 to `Retrieval::candidates`, which is {}",
                self.examples,
                self.candidates
            ));
        }
        check_weights("`Retrieval::rerank_weights`", &self.rerank_weights)
    }
}

fn check_weights(name: &str, weights: &[f32]) -> Result<()> {
    let total: f32 = weights.iter().sum();
    if weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite() {
        return Ok(());
    }
    Err(invalid!("{name} must be numbers of 0 or more, and not all 0"))
}
