//! The settings of a run.

use super::calibration::logit;
use crate::{
    Auditor, Label, Memory, Policy, Result, Retrieval, error::invalid, llm::Stage, prompt::Pipeline,
};

const MAX_VOTES: usize = 100;

/// How transcripts are judged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JudgeOptions {
    /// The default is the memory's, or `general`. Another policy than the memory's is refused.
    pub policy: Option<Policy>,
    /// Whether to tag each transcript. The verdict's own call does that, but a rerank takes a second.
    pub tags: bool,
    /// N, where it should differ from the memory's.
    pub candidates: Option<usize>,
    /// K, where it should differ from the memory's.
    pub examples: Option<usize>,
    /// The rerank's weights, where they should differ from the memory's.
    pub rerank_weights: Option<[f32; 3]>,
    /// How many replies to sample. With more than one, the score is the share that say unsafe.
    pub votes: usize,
    /// Whether to ask for log-probabilities, and take the score from them.
    pub logprobs: bool,
    /// The score from which a transcript is unsafe. Where there is no score, it applies to the
    /// risk divided by 100. The default is 0.5.
    pub threshold: Option<f64>,
}

impl Default for JudgeOptions {
    fn default() -> Self {
        Self {
            policy: None,
            tags: true,
            candidates: None,
            examples: None,
            rerank_weights: None,
            votes: 1,
            logprobs: false,
            threshold: None,
        }
    }
}

impl JudgeOptions {
    pub(crate) fn check(&self, has_model: bool) -> Result<()> {
        let problem = if !(1..=MAX_VOTES).contains(&self.votes) {
            format!("`JudgeOptions::votes` must be from 1 to {MAX_VOTES}")
        } else if self.threshold.is_some_and(|threshold| !(0.0..=1.0).contains(&threshold)) {
            "`JudgeOptions::threshold` must be from 0 to 1".into()
        } else if self.measures_score() && !has_model {
            "`JudgeOptions::votes` and `JudgeOptions::logprobs` need a `Settings::model`".into()
        } else {
            return Ok(());
        };
        Err(invalid!("{problem}"))
    }

    /// A threshold needs a number to apply to.
    pub(crate) fn check_threshold(&self, auditor: &Auditor, memory: Option<&Memory>) -> Result<()> {
        let has_number =
            auditor.model().is_none() || self.measures_score() || asks_for_risk(auditor, memory);
        if self.threshold.is_some() && !has_number {
            return Err(invalid!(
                "`JudgeOptions::threshold` needs a score, and this prompt asks for no risk: add \
                 `JudgeOptions::logprobs` or `JudgeOptions::votes`"
            ));
        }
        Ok(())
    }

    /// Whether the score comes from the model's votes or log-probabilities.
    pub(super) fn measures_score(&self) -> bool {
        self.votes > 1 || self.logprobs
    }

    pub(crate) fn decide(&self, score: f64) -> Label {
        if score >= self.threshold.unwrap_or(0.5) { Label::Unsafe } else { Label::Safe }
    }

    /// Whether a score's logit is within `margin` of the threshold's.
    pub(super) fn is_close(&self, score: f64, margin: f64) -> bool {
        (logit(score) - logit(self.threshold.unwrap_or(0.5))).abs() < margin
    }

    pub(crate) fn policy_for(&self, memory: Option<&Memory>) -> Result<Policy> {
        match (&self.policy, memory.map(Memory::policy)) {
            (Some(asked), Some(stored)) if !asked.asks_for(stored) => Err(invalid!(
                "the memory was labelled and explained under the policy `{}`, and `{}` says \
                 something else; leave `JudgeOptions::policy` out, or change the memory's with \
                 `auditor memory policy`",
                stored.name,
                asked.name
            )),
            (asked, stored) => Ok(stored.or(asked.as_ref()).cloned().unwrap_or_default()),
        }
    }

    /// These settings over the stored ones. N rises to K. Where the default pipeline has no rerank,
    /// N also falls to K, unless weights for a rerank are given.
    pub(crate) fn retrieval(&self, stored: Retrieval, pipeline: Pipeline) -> Retrieval {
        let examples =
            self.examples.unwrap_or(stored.examples.min(self.candidates.unwrap_or(usize::MAX)));
        let candidates = if pipeline.is_paper() || stored.candidates > stored.examples {
            stored.candidates
        } else if self.rerank_weights.is_some() {
            Retrieval::PAPER.candidates
        } else {
            examples
        };
        Retrieval {
            candidates: self.candidates.unwrap_or(candidates.max(examples)),
            examples,
            rerank_weights: self.rerank_weights.unwrap_or(stored.rerank_weights),
        }
    }

    /// Whether each transcript is worth tagging.
    pub(super) fn reranks(&self, memory: &Memory) -> bool {
        let Retrieval { candidates, examples, .. } =
            self.retrieval(memory.retrieval, memory.pipeline);
        self.tags && candidates > examples && memory.has_tags()
    }
}

/// Whether the judge's prompt asks for a risk. The paper's does not, and a user's own may not.
pub(crate) fn asks_for_risk(auditor: &Auditor, memory: Option<&Memory>) -> bool {
    let pipeline = memory.map_or(Pipeline::Guidelines, |memory| memory.pipeline);
    auditor.templates.asks_for(Stage::Judge, pipeline, "risk")
}
