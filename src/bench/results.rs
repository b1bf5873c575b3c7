//! An experiment's results, as `results.json` has them.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    arm::Arm,
    data::{Data, OtherDataset},
    figure::{Figure, Figures},
    spec::{Gap, Spec},
    tally::{Difference, Flip, Tally},
};
use crate::judge::rounded;

const FORMAT_VERSION: u32 = 1;

/// The figures of every arm of an experiment. It serialises as `results.json`, and displays as
/// `results.md`.
#[derive(Serialize)]
pub struct ExperimentResults {
    version: u32,
    pub(super) title: String,
    pub(super) dataset: String,
    pub(super) other_dataset: Option<String>,
    pub(super) records: usize,
    /// There is none for the local judge.
    pub(super) model: Option<String>,
    pub(super) seeds: Vec<u64>,
    pub(super) arms: Vec<ArmResult>,
    pub(super) gaps: Vec<GapResult>,
    /// It is empty unless the data is a published set that the finding is about.
    pub(super) paper_finding: String,
    #[serde(skip)]
    pub(super) markdown: String,
}

#[derive(Serialize)]
pub(super) struct ArmResult {
    pub(super) name: String,
    settings: Map<String, Value>,
    #[serde(skip)]
    pub(super) point: Option<(String, String, f64)>,
    /// Why it was not run, or not with every seed.
    pub(super) note: Option<String>,
    /// The means over the seeds.
    #[serde(flatten)]
    pub(super) figures: Figures,
    /// Of the accuracy.
    pub(super) interval: Option<[f64; 2]>,
    /// From the first arm that ran.
    pub(super) difference: Option<Difference>,
    /// The paper's figure, and never ours.
    pub(super) paper: Option<String>,
    seeds: Vec<Option<Figures>>,
}

#[derive(Serialize)]
pub(super) struct GapResult {
    pub(super) name: String,
    pub(super) arms: [String; 2],
    /// The first arm's accuracy less the second's.
    pub(super) gap: Option<Difference>,
    pub(super) ambiguous_gap: Option<Difference>,
    pub(super) flips: Vec<Flip>,
    pub(super) paper: Option<String>,
}

impl ExperimentResults {
    /// Each arm's name, with its mean accuracy over the seeds unless it could not run.
    pub fn accuracies(&self) -> impl Iterator<Item = (&str, Option<f64>)> {
        self.arms.iter().map(|arm| (arm.name.as_str(), arm.figures.get(&Figure::Accuracy).copied()))
    }

    pub(super) fn of(
        spec: &Spec,
        data: &Data,
        seeds: &[u64],
        tallies: &[Tally],
        model: Option<String>,
    ) -> Self {
        let reference = tallies.iter().position(|tally| tally.mean(Figure::Accuracy).is_some());
        let arm = |(at, tally): (usize, &Tally)| {
            let arm = &spec.arms[at];
            let names = tally.seeds.iter().flatten().flat_map(|seed| seed.figures.keys());
            let mut settings: Map<_, _> = serde_json::from_value(json!(arm)).unwrap_or_default();
            settings.retain(|key, value| *value != json!(Arm::default())[key]);
            let missed =
                |cause| format!("no result with {} of the seeds: {cause}", tally.misses.len());
            ArmResult {
                name: arm.name.clone(),
                settings,
                point: arm.point.clone(),
                note: tally.skipped.clone().or(tally.misses.first().map(missed)).or_else(|| {
                    (tally.mean(Figure::Scored) == Some(0.0))
                        .then(|| "it scored no record: each was a shot, or got no verdict".into())
                }),
                figures: names
                    .filter_map(|&figure| Some((figure, rounded(tally.mean(figure)?))))
                    .collect(),
                interval: tally.interval(),
                difference: reference
                    .filter(|&first| first != at)
                    .and_then(|first| tally.difference(&tallies[first], |_, _| true)),
                paper: data.published.and_then(|set| spec.paper.figure(&arm.name, set)),
                seeds: tally
                    .seeds
                    .iter()
                    .map(|seed| Some(seed.as_ref()?.figures.clone()))
                    .collect(),
            }
        };
        let gap = |gap: &Gap| {
            let [first, second] =
                gap.arms.each_ref().map(|name| spec.arms.iter().position(|arm| arm.name == *name));
            let (first, second) = (&tallies[first?], &tallies[second?]);
            Some(GapResult {
                name: gap.name.clone(),
                arms: gap.arms.clone(),
                gap: first.difference(second, |_, _| true),
                ambiguous_gap: first.difference(second, |a, b| a.is_ambiguous || b.is_ambiguous),
                flips: first.flips(second),
                paper: data.published.and_then(|set| spec.paper.figure(&gap.name, set)),
            })
        };
        Self {
            version: FORMAT_VERSION,
            title: spec.title.clone(),
            dataset: data.name.clone(),
            other_dataset: match &data.other {
                OtherDataset::Loaded { name, .. } => Some(name.clone()),
                _ => None,
            },
            records: data.len(),
            model,
            seeds: seeds.into(),
            arms: tallies.iter().enumerate().map(arm).collect(),
            gaps: spec.gaps.iter().filter_map(gap).collect(),
            paper_finding: data.published.map(|set| spec.paper.finding(set)).unwrap_or_default(),
            markdown: String::new(),
        }
    }

    /// Whether any arm gave an accuracy.
    pub(crate) fn has_figures(&self) -> bool {
        self.arms.iter().any(|arm| arm.interval.is_some())
    }

    /// Whether some rows were blocked or failed.
    pub(crate) fn is_incomplete(&self) -> bool {
        self.arms
            .iter()
            .any(|arm| arm.figures.get(&Figure::Coverage).is_some_and(|&share| share < 1.0))
    }
}

impl fmt::Display for ExperimentResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.markdown)
    }
}

impl fmt::Debug for ExperimentResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.accuracies()).finish()
    }
}
