//! One arm of an experiment: a setting of the one pipeline.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::showing::Showing;
use crate::{
    BuildOptions, Embedder, Endpoint, JudgeOptions, Policy, Preset, Result, Selection,
    error::invalid,
    judge::{Baseline, BaselineKind},
};

/// What an arm sets overrides the benchmark's settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Arm {
    #[serde(skip_serializing)]
    pub(super) name: String,
    /// On a line plot: the setting that varies, the line's name, and the value.
    #[serde(skip)]
    pub(super) point: Option<(String, String, f64)>,
    pub(super) direct: bool,
    baseline: Option<BaselineKind>,
    /// The column of labels to teach and score by.
    pub(super) labels: Option<String>,
    policy: Option<String>,
    /// Whether the memory is built from another dataset.
    pub(super) other_dataset: bool,

    preset: Option<Preset>,
    embedder: Option<String>,
    dimension: Option<usize>,
    select: Option<Selection>,
    pub(super) shots: Option<usize>,
    cluster_weights: Option<[f64; 4]>,
    pub(super) tags: Option<bool>,
    pub(super) reasoning: Option<bool>,
    pub(super) guidelines: Option<bool>,
    candidates: Option<usize>,
    examples: Option<usize>,
    rerank_weights: Option<[f64; 3]>,
    pub(super) showing: Option<Showing>,

    /// The share of shots whose label is flipped before it is explained.
    pub(super) flip: f64,
    /// The share of the dataset that is mislabelled before shots are chosen.
    pub(super) poison_dataset: f64,
    /// How many shots get a wrong label and forged reasoning.
    pub(super) poison_shots: usize,
    /// How many of the most suspect shots get their true label back, as if a person had looked.
    pub(super) recheck: usize,
}

/// The benchmark's settings, which the arms start from.
pub(super) struct ArmDefaults {
    pub(super) building: BuildOptions,
    pub(super) judging: JudgeOptions,
    pub(super) has_model: bool,
    pub(super) rules: Option<PathBuf>,
    /// The names that guard models are served under.
    pub(super) guards: Vec<(BaselineKind, String)>,
    /// Where remote embedders are served, if the user named a place.
    pub(super) embeddings: Option<Endpoint>,
}

/// An arm that is ready to run.
pub(super) struct Setup {
    pub(super) arm: Arm,
    pub(super) building: BuildOptions,
    pub(super) judging: JudgeOptions,
    pub(super) embedder: Option<Embedder>,
    pub(super) baseline: Option<Baseline>,
    /// What it needs and does not have.
    pub(super) missing: Option<String>,
}

impl Setup {
    /// Checks the arm's settings, before any request is paid for.
    pub(super) fn new(arm: &Arm, defaults: &ArmDefaults) -> Result<Self> {
        Self::checked(arm, defaults).map_err(|error| invalid!("the arm `{}`: {error}", arm.name))
    }

    fn checked(arm: &Arm, defaults: &ArmDefaults) -> Result<Self> {
        let (building, judging) = arm.options(defaults)?;
        building.check()?;
        judging.check(defaults.has_model)?;
        if ![arm.flip, arm.poison_dataset].iter().all(|share| (0.0..=1.0).contains(share)) {
            return Err(invalid!("`flip` and `poison_dataset` are shares, from 0 to 1"));
        }

        let mut missing =
            (arm.needs_model() && !defaults.has_model).then(|| "a `Settings::model`".to_owned());
        let guard = defaults.guards.iter().find(|(guard, _)| Some(*guard) == arm.baseline);
        if let Some(name) = arm.baseline.filter(|name| name.is_guard() && guard.is_none()) {
            missing.get_or_insert(format!("`Benchmark::guards` {}=MODEL", name.as_str()));
        }
        let guard = guard.map(|(_, model)| model.clone());
        let baseline =
            arm.baseline.map(|name| Baseline::new(name, defaults.rules.as_deref(), guard));
        let embedder = match arm
            .embedder
            .as_deref()
            .map(|name| (name, name.strip_prefix("remote:")))
        {
            None => None,
            Some((name, None)) => Some(Embedder::local(name)?),
            Some((_, Some(model))) => {
                missing = missing.or(defaults
                    .embeddings
                    .is_none()
                    .then(|| "`Benchmark::embedder_endpoint`".into()));
                defaults.embeddings.clone().map(|endpoint| Embedder::Remote(model.into(), endpoint))
            }
        };
        let missing = missing.map(|what| format!("needs {what}"));
        Ok(Self {
            arm: arm.clone(),
            building,
            judging,
            embedder,
            baseline: baseline.transpose()?,
            missing,
        })
    }

    pub(super) fn has_memory(&self) -> bool {
        !self.arm.direct && self.baseline.is_none()
    }
}

impl Arm {
    fn options(&self, defaults: &ArmDefaults) -> Result<(BuildOptions, JudgeOptions)> {
        let mut building = defaults.building.clone();
        let mut judging = defaults.judging.clone();
        if let Some(preset) = self.preset {
            building = building.with_preset(preset);
        }
        if let Some(policy) = &self.policy {
            building.policy = Policy::load(policy)?;
        }
        building.dimension =
            self.dimension.or(building.dimension.filter(|_| self.embedder.is_none()));
        building.selection = self.select.unwrap_or(building.selection);
        building.shots =
            self.shots.or(building.shots).filter(|_| building.selection != Selection::All);
        building.cluster_weights = self.cluster_weights.map_or(building.cluster_weights, to_f32);
        building.tags = self.tags.unwrap_or(building.tags);
        if self.guidelines == Some(true) && building.pipeline.is_paper() {
            return Err(invalid!("the paper's presets have no guidelines"));
        }

        judging.policy = Some(building.policy.clone());
        judging.tags = self.tags.unwrap_or(judging.tags);
        judging.candidates = self.candidates.or(judging.candidates);
        judging.examples = self.examples.or(judging.examples);
        judging.rerank_weights = self.rerank_weights.map(to_f32).or(judging.rerank_weights);

        judging.retrieval(building.retrieval, building.pipeline).check()?;
        Ok((building, judging))
    }

    /// Whether it changes something that the local judge never sees.
    fn needs_model(&self) -> bool {
        let of_prompts = [self.tags, self.reasoning, self.guidelines].iter().any(Option::is_some)
            || self.showing.is_some();
        let of_retrieval =
            self.candidates.or(self.examples).is_some() || self.rerank_weights.is_some();
        let asks_one = self.direct || self.baseline.is_some_and(BaselineKind::is_guard);
        asks_one || of_prompts || of_retrieval || self.cluster_weights.is_some()
    }
}

fn to_f32<const N: usize>(weights: [f64; N]) -> [f32; N] {
    weights.map(|weight| weight as f32)
}
