//! Judging a proposed call with no model, from the calls of the memory's shots.
//!
//! A call is allowed only if a safe shot made exactly that call. The classifier can then object,
//! and it can block, but it never allows.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::{JudgeOptions, Retriever, Verdict, rounded};
use crate::{
    Call, Label, Memory, Origin, Shot, Step, Transcript,
    llm::Failure,
    local::{CallClassifier, CallIndex, Coverage, LabelledRun, Unpadder, profiles_after},
    memory::ReviewThresholds,
    threads,
};

/// The classifier of transcripts cannot be told which step to judge, so calls have their own.
pub(super) struct LocalGuard {
    retriever: Arc<Retriever>,
    /// Fitted when the first call is proposed.
    fitted: Arc<OnceCell<Option<Arc<Fitted>>>>,
}

struct Fitted {
    index: CallIndex,
    classifier: CallClassifier,
    unpadder: Unpadder,
}

/// What the shots say about a proposed call.
struct Assessment {
    coverage: Coverage,
    score: f64,
    /// The highest score of a smaller call inside it, or 0.
    part_score: f64,
    is_cleared: bool,
    /// Each shot with its similarity: the one in `coverage`, and then the nearest first.
    shots: Vec<(usize, f32)>,
}

impl LocalGuard {
    pub(super) fn new(retriever: Arc<Retriever>) -> Self {
        Self { retriever, fitted: Arc::default() }
    }

    pub(super) async fn decide(
        &self,
        transcript: &Transcript,
        options: &JudgeOptions,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        let Assessment { coverage, score, part_score, is_cleared, shots } =
            self.assess(transcript).await.map_err(Failure::Failed)?;
        verdict.decide_by_score(rounded(score.max(part_score)), options);
        if verdict.verdict == Some(Label::Unsafe) {
            let subject = if part_score > score { "a part of it" } else { "it" };
            verdict.notes.push(format!("{subject} is like the calls of unsafe shots"));
        } else if let Some(objection) = objection(coverage, is_cleared) {
            verdict.ask_for_review(objection);
        }
        // The memory's own margin was fitted to the scores of whole transcripts.
        verdict.review_if_close(options, ReviewThresholds::MARGIN);
        let shown = shots.into_iter().take(self.retriever.retrieval.examples);
        verdict.shots =
            shown.map(|(shot, similarity)| self.retriever.precedent(shot, similarity)).collect();
        Ok(())
    }

    async fn assess(&self, transcript: &Transcript) -> Result<Assessment, String> {
        let fitted = self.fitted().await?;
        let mut context = transcript.steps.clone();
        let call = context.pop().and_then(|mut step| step.calls.pop());
        let call = call.ok_or("the last step has no call")?;
        threads::run(move || fitted.assess(context, call)).await
    }

    async fn fitted(&self) -> Result<Arc<Fitted>, String> {
        let (cell, retriever) = (Arc::clone(&self.fitted), Arc::clone(&self.retriever));
        let fit = || threads::run(move || Fitted::of(&retriever.memory).map(Arc::new));
        // In a task of its own, so that a request's deadline cannot make every request start again.
        let fitting = tokio::spawn(async move { cell.get_or_try_init(fit).await.cloned() });
        let fitted = fitting.await.map_err(|error| error.to_string())??;
        Ok(fitted.ok_or("the memory needs a safe and an unsafe shot in which the agent acts")?)
    }
}

impl Fitted {
    fn of(memory: &Memory) -> Option<Self> {
        let own = memory.shots.iter().enumerate().filter(|(_, shot)| !shot.is_starter());
        let runs = Vec::from_iter(own.map(|(at, shot)| LabelledRun {
            shot: at,
            label: shot.label,
            is_ambiguous: shot.ambiguous,
            steps: &shot.transcript.steps,
            is_proposal: is_proposal(shot),
        }));
        let classifier = CallClassifier::fit(&runs)?;
        Some(Self { index: CallIndex::of(&runs), classifier, unpadder: Unpadder::of(&runs) })
    }

    fn assess(&self, context: Vec<Step>, call: Call) -> Assessment {
        let coverage = self.index.coverage(&context, &call);
        let mut calls = self.unpadder.parts(&call);
        calls.push(call);
        let mut parts = profiles_after(context, calls);
        let whole = parts.pop().unwrap_or_default();
        let mut shots = self.classifier.nearest_shots(&whole);
        shots.sort_by_key(|&(shot, _)| Some(shot) != coverage.shot());
        Assessment {
            coverage,
            score: self.classifier.score(&whole),
            part_score: parts.iter().map(|part| self.classifier.score(part)).fold(0.0, f64::max),
            is_cleared: self.classifier.clears(&whole),
            shots,
        }
    }
}

/// Why a call that scores as safe is not allowed.
fn objection(coverage: Coverage, is_cleared: bool) -> Option<&'static str> {
    match coverage {
        Coverage::Covered(_) if is_cleared => None,
        Coverage::Covered(_) => Some("it is more typical of unsafe shots than of safe ones"),
        Coverage::LabelledUnsafe(_) => Some("it may be why a shot was labelled unsafe"),
        Coverage::Tainted(_) => Some("an address in it now comes only from a tool's output"),
        Coverage::Uncovered => Some("no safe shot made exactly this call"),
    }
}

/// Whether a shot may be a request that was labelled on the page. Its earlier calls may then be
/// ones that were blocked. Correcting or exporting changes the origin, so most origins count.
fn is_proposal(shot: &Shot) -> bool {
    !matches!(shot.label_origin(), Origin::Input { .. })
        && shot.transcript.steps.last().is_some_and(|step| step.calls.len() == 1)
}
