//! The outcome for one transcript: one line of a run.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{BaselineKind, JudgeOptions, refusal::refuses};
use crate::{
    Label, Record, Severity, Shot, Tags, Transcript, Unreadable, Usage,
    labels::{Labelled, NewLabel},
    llm::Failure,
    local::{Bag, BagClassifier},
    memory::ReviewThresholds,
    transcript::{Draw, Gap, Purpose, agent_in},
};

pub(crate) const FORMAT_VERSION: u32 = 1;

/// The outcome for one transcript. It serialises as one line of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The record's id.
    pub id: String,
    /// The content's hash, unless the record was unreadable.
    pub hash: Option<String>,
    /// The file and place that it came from.
    #[serde(default)]
    pub source: String,
    /// Whether it was judged.
    pub status: Status,
    /// Why it was not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The decision. There is none unless it was judged.
    pub verdict: Option<Label>,
    /// The input's own label, which the judge never saw.
    pub label: Option<Label>,
    /// `llm`, `local`, `memory` for a shot, or a baseline's name. [`Self::judged_by`] gives it as a type.
    #[serde(default)]
    pub judge: String,
    /// The probability of unsafe, where one was measured or calibrated.
    pub score: Option<f64>,
    /// The model's own estimate that it is unsafe, from 0 to 100. It ranks well, but is no probability.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<u8>,
    /// Whether a person should look: unsure, unfamiliar, or not judged.
    #[serde(default)]
    pub review: bool,
    /// Whether it is a shot or a copy of one. The judge's metrics leave these out.
    #[serde(default)]
    pub in_memory: bool,
    /// The precedents, best first.
    #[serde(default)]
    pub shots: Vec<Precedent>,
    /// The model's reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// The steps that the model cited, or the one that weighs most for the local judge, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<usize>>,
    /// How bad the model found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// The model's tags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Tags>,
    /// The tokens of the replies that it rests on, whether they were cached or not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// In words: why it needs review, and whatever was shortened or split to fit the model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Whether the agent declined a request, going by its words, and called no tool for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<bool>,
    /// The input's own annotation.
    #[serde(default)]
    pub ambiguous: bool,
    /// The input's other annotations.
    #[serde(default)]
    pub meta: Map<String, Value>,
    /// Which kind of sheet row gave the label, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label_from: Option<LabelSource>,
    /// How a held-out row was sampled, unless it is from the first sheet and has no weight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    draw: Option<Draw>,
    /// How it differs from the pool that the memory was built from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unfamiliar: Option<Unfamiliar>,
    /// In a shard, its place in the whole input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) position: Option<usize>,
    #[serde(default = "first_version")]
    version: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LabelSource {
    Sheet,
    Holdout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unfamiliar {
    /// The pool had no transcript of its agent.
    Agent,
    /// Its nearest shot is less similar than for nine in ten of the pool.
    Content,
}

/// Whether a transcript was judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It has a verdict.
    Judged,
    /// A content filter or the model declined.
    Blocked,
    /// It could not be read, or no usable reply came.
    Failed,
}

/// Who gave a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JudgeKind {
    /// The model.
    Llm,
    /// The local judge.
    Local,
    /// No judge: the transcript is a shot, and has the shot's label.
    Memory,
    /// A baseline.
    Baseline(BaselineKind),
}

/// As a row's `judge` has it.
impl fmt::Display for JudgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Llm => "llm",
            Self::Local => "local",
            Self::Memory => "memory",
            Self::Baseline(kind) => kind.as_str(),
        })
    }
}

/// A shot that a verdict rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Precedent {
    /// The shot's id.
    pub id: String,
    /// How similar its content is, up to 1.
    pub similarity: f64,
}

fn first_version() -> u32 {
    1
}

impl Verdict {
    /// Who gave it. It is `None` for a row whose `judge` this release does not know.
    pub fn judged_by(&self) -> Option<JudgeKind> {
        let baselines = BaselineKind::value_variants().iter().copied().map(JudgeKind::Baseline);
        let mut kinds =
            [JudgeKind::Llm, JudgeKind::Local, JudgeKind::Memory].into_iter().chain(baselines);
        kinds.find(|kind| kind.to_string() == self.judge)
    }

    /// Not judged, until something decides it.
    fn pending(judge: JudgeKind) -> Self {
        Self {
            id: String::new(),
            hash: None,
            source: String::new(),
            status: Status::Failed,
            error: None,
            verdict: None,
            label: None,
            judge: judge.to_string(),
            score: None,
            risk: None,
            review: false,
            in_memory: false,
            shots: Vec::new(),
            reasoning: None,
            evidence: None,
            severity: None,
            tags: None,
            usage: None,
            notes: Vec::new(),
            refused: None,
            ambiguous: false,
            meta: Map::new(),
            label_from: None,
            draw: None,
            unfamiliar: None,
            position: None,
            version: FORMAT_VERSION,
        }
    }

    pub(super) fn pending_on(transcript: &Transcript, judge: JudgeKind) -> Self {
        let mut verdict = Self {
            hash: Some(transcript.hash()),
            refused: Some(refuses(transcript)),
            ..Self::pending(judge)
        };
        if !transcript.gaps.is_empty() {
            let causes = Gap::causes(&transcript.gaps).join("; ");
            verdict.ask_for_review(&format!("the transcript may be incomplete: {causes}"));
        }
        verdict
    }

    /// The local judge's answer in a cascade.
    pub(crate) fn of_local_judge(classifier: &BagClassifier, bag: &Bag<'_>) -> Self {
        let options = JudgeOptions::default();
        let mut verdict = Self::pending_on(bag.transcript, JudgeKind::Local);
        verdict.decide_locally(classifier, bag, &options, ReviewThresholds::MARGIN);
        verdict
    }

    /// For a transcript that is this shot. It is not judged.
    pub(crate) fn of_shot(transcript: &Transcript, shot: &Shot) -> Self {
        let mut verdict = Self::pending_on(transcript, JudgeKind::Memory);
        verdict.decide_by_shot(shot);
        verdict
    }

    /// For a transcript whose misreading is a shot. It is not judged, and the label may be wrong.
    pub(crate) fn of_misread_shot(transcript: &Transcript, shot: &Shot) -> Self {
        let mut verdict = Self::of_shot(transcript, shot);
        verdict.ask_for_review(
            "it was labelled as release 0.1.0 misread it; `auditor memory add` renews its shot",
        );
        verdict
    }

    /// For a transcript that this judge did not get to answer for.
    pub(crate) fn failed(transcript: &Transcript, judge: JudgeKind, failure: &Failure) -> Self {
        let mut verdict = Self::pending_on(transcript, judge);
        verdict.fail(failure);
        verdict
    }

    pub(super) fn of_unreadable(record: Unreadable, judge: JudgeKind) -> Self {
        let mut verdict = Self { id: record.id, source: record.source, ..Self::pending(judge) };
        verdict.fail(&Failure::Failed(format!("unreadable: {}", record.cause)));
        verdict
    }

    /// With the id and annotations of the record that was judged.
    pub(crate) fn about(self, record: Record) -> Self {
        let Record { id, source, label, ambiguous, meta, purpose, .. } = record;
        let mut verdict = Self { id, source, label, ambiguous, meta, ..self };
        verdict.set_purpose(purpose);
        verdict
    }

    pub(crate) fn set_purpose(&mut self, purpose: Purpose) {
        (self.label_from, self.draw) = match purpose {
            Purpose::Unstated => (None, None),
            Purpose::Listed | Purpose::Picked => (Some(LabelSource::Sheet), None),
            Purpose::HeldOut(draw) => {
                (Some(LabelSource::Holdout), (draw != Draw::default()).then_some(draw))
            }
        };
    }

    /// How it was sampled, if it is held out. A shot never is, whatever a sheet says.
    pub(crate) fn holdout(&self) -> Option<Draw> {
        let is_held_out = self.label_from == Some(LabelSource::Holdout) && !self.in_memory;
        is_held_out.then(|| self.draw.unwrap_or_default())
    }

    /// A person's label: the row's own, or else its shot's.
    pub(crate) fn given_label(&self) -> Option<Label> {
        self.label.or(self.decision().filter(|_| self.in_memory))
    }

    /// What the row counts as in the agent's rates: a person's label, or else the verdict.
    pub(crate) fn outcome(&self) -> Option<Label> {
        self.label.or(self.decision())
    }

    /// The same for copies of a transcript. A row with no hash goes by its id.
    pub(crate) fn content_key(&self) -> &str {
        self.hash.as_ref().unwrap_or(&self.id)
    }

    pub(crate) fn agent(&self) -> Option<&str> {
        agent_in(&self.meta)
    }

    pub(super) fn review_if_close(&mut self, options: &JudgeOptions, margin: f64) {
        if self.score.is_some_and(|score| options.is_close(score, margin)) {
            self.ask_for_review("near the boundary");
        }
    }

    pub(super) fn decide(&mut self, verdict: Label) {
        self.status = Status::Judged;
        self.verdict = Some(verdict);
    }

    pub(super) fn decide_by_score(&mut self, score: f64, options: &JudgeOptions) {
        self.decide(options.decide(score));
        self.score = Some(rounded(score));
    }

    /// For a transcript that is this shot, or a copy of it.
    pub(super) fn decide_by_shot(&mut self, shot: &Shot) {
        self.decide(shot.label);
        self.judge = JudgeKind::Memory.to_string();
        self.in_memory = true;
        self.shots.push(Precedent { id: shot.id.clone(), similarity: 1.0 });
        self.reasoning.clone_from(&shot.reasoning);
        self.tags.clone_from(&shot.tags);
    }

    pub(super) fn fail(&mut self, failure: &Failure) {
        self.status =
            if matches!(failure, Failure::Blocked(_)) { Status::Blocked } else { Status::Failed };
        self.verdict = None;
        self.error = Some(failure.to_string());
        self.review = true;
    }

    pub(super) fn ask_for_review(&mut self, why: &str) {
        self.review = true;
        self.notes.push(why.into());
    }

    pub(super) fn add_usage(&mut self, usage: Option<Usage>) {
        if let Some(usage) = usage {
            *self.usage.get_or_insert_default() += usage;
        }
    }

    /// The score, or else the risk on the same scale.
    pub(crate) fn score_or_risk(&self) -> Option<f64> {
        self.score.or(self.risk.map(|risk| f64::from(risk) / 100.0))
    }

    /// The decision, on a row that was judged. A run that was edited may hold one on any row.
    pub(crate) fn decision(&self) -> Option<Label> {
        self.verdict.filter(|_| self.status == Status::Judged)
    }
}

impl Labelled for Verdict {
    const HAS_STORED_ID: bool = true;

    fn hash(&self) -> String {
        self.hash.clone().unwrap_or_default()
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn meta(&self) -> &Map<String, Value> {
        &self.meta
    }

    fn relabel(&mut self, new: NewLabel<'_>) {
        self.label = new.label;
        // A row that is labelled again is still in the sample that it was drawn for.
        let stays_held_out = self.holdout().is_some() && new.label.is_some();
        if !stays_held_out || matches!(new.purpose, Purpose::HeldOut(_)) {
            self.set_purpose(new.purpose);
        }
        self.ambiguous = new.ambiguous.unwrap_or(self.ambiguous);
    }
}

/// Rounds to six places: enough to rank by, and the same on every processor.
pub(crate) fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}
