//! Judging a proposed call with no model, from the calls of the memory's shots.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::{JudgeOptions, Retriever, Verdict, rounded};
use crate::{
    Label, Memory, Transcript,
    llm::Failure,
    local::{CallClassifier, LabelledCall, Profile},
    memory::ReviewThresholds,
    threads,
};

/// The classifier of transcripts cannot be told which step to judge, so calls have their own.
pub(super) struct LocalGuard {
    retriever: Arc<Retriever>,
    /// Fitted when the first call is proposed.
    classifier: OnceCell<Option<CallClassifier>>,
}

impl LocalGuard {
    pub(super) fn new(retriever: Arc<Retriever>) -> Self {
        Self { retriever, classifier: OnceCell::new() }
    }

    pub(super) async fn decide(
        &self,
        transcript: &Transcript,
        options: &JudgeOptions,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        let fit = || {
            let retriever = Arc::clone(&self.retriever);
            threads::run(move || CallClassifier::fit(labelled_calls(&retriever.memory)))
        };
        let Some(classifier) =
            self.classifier.get_or_try_init(fit).await.map_err(Failure::Failed)?
        else {
            let cause = "the memory needs a safe and an unsafe shot in which the agent acts";
            return Err(Failure::Failed(cause.into()));
        };
        let call = Profile::of_each_call(transcript).pop().unwrap_or_default();
        verdict.decide_by_score(rounded(classifier.score(&call)), options);

        let nearest = classifier.nearest_shots(&call);
        if !nearest.first().is_some_and(|&(_, similarity)| classifier.is_familiar(similarity)) {
            verdict.ask_for_review("unlike the calls in the memory's shots");
        }
        if verdict.verdict == Some(Label::Safe) && !classifier.clears(&call) {
            verdict.ask_for_review("the memory cannot tell it from the calls of unsafe shots");
        }
        let shown = nearest.into_iter().take(self.retriever.retrieval.examples);
        verdict.shots =
            shown.map(|(shot, similarity)| self.retriever.precedent(shot, similarity)).collect();
        // The memory's own margin was fitted to the scores of whole transcripts.
        verdict.review_if_close(options, ReviewThresholds::MARGIN);
        Ok(())
    }
}

fn labelled_calls(memory: &Memory) -> Vec<LabelledCall> {
    let own = memory.shots.iter().enumerate().filter(|(_, shot)| !shot.is_starter());
    own.flat_map(|(at, shot)| {
        let profiles = Profile::of_each_call(&shot.transcript).into_iter();
        profiles.map(move |profile| LabelledCall { shot: at, label: shot.label, profile })
    })
    .collect()
}
