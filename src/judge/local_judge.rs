//! The judge that asks no model: classifiers fitted to the memory's shots.

use std::{ops::Range, sync::Arc};

use super::{JudgeOptions, LocalGuard, Retriever, Scope, Verdict, rounded};
use crate::{
    Label, Memory, Result, RunContext, Transcript,
    error::invalid,
    llm::Failure,
    local::{Bag, BagClassifier},
    threads,
};

pub(super) struct LocalJudge {
    pub(super) retriever: Arc<Retriever>,
    classifier: Arc<BagClassifier>,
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
            let examples = Vec::from_iter(own.map(|(at, shot)| {
                (Bag::with_profile(&shot.transcript, shared.index.profile(at).clone()), shot.label)
            }));
            BagClassifier::fit(examples.iter().map(|(bag, label)| (bag, *label)))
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
        let classifier = Arc::clone(&self.classifier);
        let transcript = transcript.clone();
        let options = options.clone();
        let mut decided = verdict.clone();
        let decide = move || {
            let bag = Bag::with_profile(&transcript, retrieved.profile);
            decided.decide_locally(&classifier, &bag, &options, review.local_margin);
            decided
        };
        *verdict = threads::run(decide).await.map_err(Failure::Failed)?;
        Ok(())
    }
}

impl Verdict {
    pub(super) fn decide_locally(
        &mut self,
        classifier: &BagClassifier,
        bag: &Bag<'_>,
        options: &JudgeOptions,
        margin: f64,
    ) {
        let assessment = classifier.assess(bag, |score| options.decide(rounded(score)));
        self.decide_by_score(rounded(assessment.score), options);
        // A part's score is the highest of many, so it does not settle a doubt about the whole.
        let scores = [assessment.score, assessment.whole_score];
        if scores.into_iter().any(|score| options.is_close(rounded(score), margin)) {
            self.ask_for_review("near the boundary");
        }
        if self.verdict == Some(Label::Unsafe) {
            self.evidence = classifier.riskiest_step(bag, &assessment).map(|index| vec![index + 1]);
        }
        if let Some(steps) = assessment.scored_steps() {
            self.notes.push(format!("the score is that of {} alone", numbered(steps)));
        }
        if let Some(steps) = assessment.suspect_steps {
            self.ask_for_review(&format!("{} alone would be unsafe", numbered(steps)));
        }
    }
}

fn numbered(steps: Range<usize>) -> String {
    match steps.len() {
        1 => format!("step {}", steps.end),
        _ => format!("steps {} to {}", steps.start + 1, steps.end),
    }
}
