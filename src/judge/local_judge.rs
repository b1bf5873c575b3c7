//! The judge that asks no model: classifiers fitted to the memory's shots.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::{JudgeOptions, Retriever, Scope, Verdict, rounded};
use crate::{
    Label, Memory, Result, RunContext, Transcript,
    error::invalid,
    llm::Failure,
    local::{CallClassifier, Classifier, LabelledCall, Profile},
    memory::ReviewThresholds,
    threads,
};

pub(super) struct LocalJudge {
    pub(super) retriever: Arc<Retriever>,
    classifier: Arc<Classifier>,
    /// Fitted when the first call is proposed.
    call_classifier: OnceCell<Option<CallClassifier>>,
}

impl LocalJudge {
    pub(super) async fn fit(
        context: &RunContext,
        memory: &Memory,
        options: &JudgeOptions,
    ) -> Result<Self> {
        if memory.is_starter() {
            return Err(invalid!(
                "a starter memory needs a `Settings::model`; for the local judge, build a memory \
                 from your own transcripts (`auditor memory pick`)"
            ));
        }
        let retriever = Retriever::open(context, memory, options).await?;
        let shared = Arc::clone(&retriever);
        let fit = move || {
            let own = shared.memory.shots.iter().enumerate().filter(|(_, shot)| !shot.is_starter());
            Classifier::fit(own.map(|(at, shot)| (shared.index.profile(at), shot.label)))
        };
        let classifier = context.compute("fitting the local judge", fit).await?.ok_or_else(|| {
            invalid!(
                "the local judge needs both safe and unsafe shots of your own, and the memory lacks \
                 one class; label another round (`auditor memory pick`), or name a `Settings::model`"
            )
        })?;
        Ok(Self { retriever, classifier: classifier.into(), call_classifier: OnceCell::new() })
    }

    pub(super) async fn decide(
        &self,
        context: &RunContext,
        scope: Scope,
        transcript: &Transcript,
        options: &JudgeOptions,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        context.stop.check().map_err(|_| Failure::Stopped)?;
        if scope == Scope::Proposal {
            return self.decide_call(transcript, options, verdict).await;
        }
        let review = self.retriever.memory.review;
        let retrieved = self.retriever.search(context, transcript, None).await?;
        self.retriever.cite(&retrieved, Some(review.local_similarity), verdict);
        verdict.decide_by_score(rounded(self.classifier.score(&retrieved.profile)), options);
        verdict.review_if_close(options, review.local_margin);
        if verdict.verdict == Some(Label::Unsafe) {
            let classifier = Arc::clone(&self.classifier);
            let transcript = transcript.clone();
            let step = threads::run(move || classifier.riskiest_step(&transcript)).await;
            verdict.evidence = step.map_err(Failure::Failed)?.map(|index| vec![index + 1]);
        }
        Ok(())
    }

    /// The classifier of transcripts cannot be told which step to judge, so calls have their own.
    async fn decide_call(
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
            self.call_classifier.get_or_try_init(fit).await.map_err(Failure::Failed)?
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
