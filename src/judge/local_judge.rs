//! The judge that asks no model: classifiers fitted to the memory's shots.

use std::sync::Arc;

use super::{JudgeOptions, LocalGuard, Retriever, Scope, Verdict, rounded};
use crate::{
    Label, Memory, Result, RunContext, Transcript, error::invalid, llm::Failure, local::Classifier,
    threads,
};

pub(super) struct LocalJudge {
    pub(super) retriever: Arc<Retriever>,
    classifier: Arc<Classifier>,
    guard: LocalGuard,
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
        let guard = LocalGuard::new(Arc::clone(&retriever));
        Ok(Self { retriever, classifier: classifier.into(), guard })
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
            return self.guard.decide(transcript, options, verdict).await;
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
}
