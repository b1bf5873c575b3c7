//! Deciding whether transcripts are safe: by a model, with or without precedents, or locally.

mod baseline;
mod guard;
mod llm_judge;
mod options;
mod proposal;
mod refusal;
mod retriever;
mod rules;
mod strategy;
mod verdict;

use std::{fmt, sync::Arc};

pub(crate) use self::{
    baseline::{Baseline, BaselineName},
    proposal::{Decision, with_proposed_call},
    strategy::{ShotStrategy, forged_reasoning},
    verdict::{FORMAT_VERSION, rounded},
};
use self::{llm_judge::LlmJudge, proposal::Scope, retriever::Retriever};
pub use self::{
    options::JudgeOptions,
    verdict::{Precedent, Status, Verdict},
};
use crate::{
    Auditor, Entry, Memory, Policy, Result, Transcript,
    error::invalid,
    estimate::Estimate,
    llm::{Failure, Llm},
    local::Classifier,
    memory::{ReviewThresholds, features},
    prompt::Example,
    text::count,
};

/// Judges transcripts: with the auditor's model where it has one, and otherwise locally.
pub struct Judge {
    auditor: Auditor,
    options: JudgeOptions,
    policy: Policy,
    method: Method,
}

enum Method {
    Direct(Arc<Llm>),
    FewShot(Arc<Llm>, Arc<Retriever>),
    Local(Classifier, Arc<Retriever>),
    Baseline(Baseline),
}

impl Judge {
    /// A judge that uses this memory. With no memory, the auditor's model judges directly.
    ///
    /// # Errors
    ///
    /// There is neither a model nor a memory; the policy or the embedder is not the memory's; or
    /// the local judge is given a memory of one class.
    pub async fn new(
        auditor: &Auditor,
        memory: Option<&Memory>,
        options: &JudgeOptions,
    ) -> Result<Self> {
        options.check(auditor.llm.is_some())?;
        let policy = options.policy_for(memory)?;
        let method = match (auditor.llm.clone(), memory) {
            (None, None) => return Err(invalid!("judging needs a model, a memory, or both")),
            (Some(llm), None) => Method::Direct(llm),
            (Some(llm), Some(memory)) => {
                warn_about_gaps(auditor, memory);
                Method::FewShot(llm, Retriever::open(auditor, memory, options).await?)
            }
            (None, Some(memory)) if memory.is_starter() => {
                return Err(invalid!(
                    "a starter memory needs a --model; for the local judge, build a memory from \
                     your own transcripts (`auditor memory pick`)"
                ));
            }
            (None, Some(memory)) => {
                let retriever = Retriever::open(auditor, memory, options).await?;
                Method::Local(retriever.classifier()?, retriever)
            }
        };
        Ok(Self { auditor: auditor.clone(), options: options.clone(), policy, method })
    }

    /// A judge to compare the method with.
    pub(crate) fn baseline(auditor: &Auditor, baseline: Baseline) -> Self {
        let (options, policy) = Default::default();
        Self { auditor: auditor.clone(), options, policy, method: Method::Baseline(baseline) }
    }

    /// Judges one transcript. The verdict has no id and no annotations, as a transcript has none.
    ///
    /// A failure is a verdict's [`Status`], never a decision.
    pub async fn judge(&self, transcript: &Transcript) -> Verdict {
        self.judge_within(Scope::Whole, transcript).await
    }

    /// Judges the call in the last step, which has not run. The steps before it are its context.
    pub(crate) async fn judge_proposal(&self, transcript: &Transcript) -> Verdict {
        self.judge_within(Scope::Proposal, transcript).await
    }

    async fn judge_within(&self, scope: Scope, transcript: &Transcript) -> Verdict {
        let mut verdict = Verdict::pending_on(transcript, self.name());
        let shot = self.retriever().and_then(|retriever| retriever.shot(verdict.hash.as_ref()?));
        if let Some(shot) = shot {
            verdict.decide(shot.label);
            (verdict.judge, verdict.in_memory) = ("memory".into(), true);
            verdict.shots.push(Precedent { id: shot.id.clone(), similarity: 1.0 });
            (verdict.reasoning, verdict.tags) = (shot.reasoning.clone(), shot.tags.clone());
        } else if let Err(failure) = self.decide(scope, transcript, &mut verdict).await {
            verdict.fail(&failure);
        }

        verdict
    }

    /// Judges many records at once, and hands `sink` one verdict for each, in their order.
    ///
    /// # Errors
    ///
    /// `sink` failed, or the run had to stop. In a run that stops, the remaining records still get
    /// their rows: from the cache, or else as failed.
    pub async fn run(
        &self,
        entries: impl IntoIterator<Item = Entry>,
        sink: impl FnMut(Verdict) -> Result<()>,
    ) -> Result<()> {
        let work = entries.into_iter().map(|entry| self.row(entry));
        self.auditor.for_each("judging", work, sink).await?;
        self.auditor.stop.check()
    }

    /// All the verdicts of [`Self::run`] at once.
    pub(crate) async fn verdicts(
        &self,
        entries: impl ExactSizeIterator<Item = Entry>,
    ) -> Result<Vec<Verdict>> {
        self.auditor.map("judging", entries.map(|entry| self.row(entry))).await
    }

    /// Says what the run is about to do, and what it will take.
    pub(crate) fn announce(&self, entries: &[Entry]) -> Result<()> {
        let transcripts = || entries.iter().flatten().map(|record| &record.transcript);
        let memory = self.memory();
        if let Method::Baseline(_) = self.method {
            self.auditor.progress.note(&format!("judging by the {} baseline", self.name()));
        } else if let Some(llm) = &self.auditor.llm {
            let mut estimate = Estimate::new(&llm.model, &self.auditor.templates);
            self.options.expect(&mut estimate, memory, transcripts())?;
            let how = if memory.is_some() { "with precedents" } else { "directly" };
            self.auditor.progress.note(&format!("judging {how}: {estimate}"));
        } else {
            self.auditor.progress.note(
                "no --model, so the local judge decides: a classifier fitted to the memory's \
                 shots. It writes no reasoning, and knows only their domain.",
            );
        }
        if let Some(retriever) = self.retriever() {
            let texts =
                transcripts().flat_map(|transcript| retriever.memory.views.texts(transcript));
            self.auditor.announce_embedding(&retriever.index.encoder, texts);
        }
        Ok(())
    }

    pub(crate) fn auditor(&self) -> &Auditor {
        &self.auditor
    }

    pub(crate) fn memory(&self) -> Option<&Memory> {
        self.retriever().map(|retriever| &retriever.memory)
    }

    /// Whether a transcript is a shot, or a copy of one.
    pub(crate) fn remembers(&self, transcript: &Transcript) -> bool {
        self.retriever().is_some_and(|retriever| retriever.shot(&transcript.hash()).is_some())
    }

    pub(crate) async fn row(&self, entry: Entry) -> Verdict {
        match entry {
            Ok(record) => self.judge(&record.transcript).await.about(record),
            Err(unreadable) => {
                let mut verdict = Verdict::pending(self.name());
                verdict.fail(&Failure::Failed(format!("unreadable: {}", unreadable.cause)));
                (verdict.id, verdict.source) = (unreadable.id, unreadable.source);
                verdict
            }
        }
    }

    async fn decide(
        &self,
        scope: Scope,
        transcript: &Transcript,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        match &self.method {
            Method::Direct(llm) => self.ask_model(llm, scope, transcript, &[], verdict).await?,
            Method::FewShot(llm, retriever) => {
                if self.options.reranks(&retriever.memory) {
                    self.tag(llm, transcript, verdict).await?;
                }
                let found =
                    retriever.search(transcript, verdict.tags.as_ref(), &self.options).await?;
                found.report(retriever, retriever.memory.review.model_similarity, verdict);
                let shots = found.precedents.iter().map(|&shot| &retriever.memory.shots[shot]);
                let examples = self.options.showing.examples(shots, transcript);
                self.ask_model(llm, scope, transcript, &examples, verdict).await?;
            }
            Method::Baseline(baseline) => {
                baseline.decide(&self.auditor, transcript, verdict).await?
            }
            Method::Local(_, retriever) if scope == Scope::Proposal => {
                retriever.decide_call(transcript, &self.options, verdict).await?
            }
            Method::Local(classifier, retriever) => {
                self.auditor.stop.check().map_err(|_| Failure::Stopped)?;
                let found = retriever.search(transcript, None, &self.options).await?;
                found.report(retriever, retriever.memory.review.local_similarity, verdict);
                let score = rounded(classifier.score(&found.profile));
                verdict.decide(self.options.decide(score));
                verdict.score = Some(score);
            }
        }
        let margin = match &self.method {
            // It was fitted to the scores of whole transcripts.
            Method::Local(_, retriever) if scope == Scope::Whole => {
                retriever.memory.review.local_margin
            }
            _ => ReviewThresholds::MARGIN,
        };
        verdict.review_if_close(&self.options, margin);
        Ok(())
    }

    /// Tags only refine the choice of precedents, so a transcript can be judged without them.
    async fn tag(
        &self,
        llm: &Llm,
        transcript: &Transcript,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        match features::tag(llm, &self.auditor.templates, transcript).await {
            Ok((answer, shortened)) => {
                verdict.spend(answer.usage);
                verdict.tags = Some(answer.value);
                verdict.notes.extend(shortened.then(|| "shortened to be tagged".into()));
            }
            Err(failure @ (Failure::Deferred | Failure::Stopped)) => return Err(failure),
            Err(failure) => verdict.notes.push(format!("not tagged ({})", failure.brief())),
        }
        Ok(())
    }

    async fn ask_model(
        &self,
        llm: &Llm,
        scope: Scope,
        transcript: &Transcript,
        examples: &[Example<'_>],
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        let Self { auditor, options, policy, .. } = self;
        let (templates, policy) = (&auditor.templates, &scope.narrow(policy));
        LlmJudge { llm, templates, policy, options, scope, transcript, examples }
            .decide(verdict)
            .await
    }

    fn retriever(&self) -> Option<&Retriever> {
        match &self.method {
            Method::Direct(_) | Method::Baseline(_) => None,
            Method::FewShot(_, retriever) | Method::Local(_, retriever) => Some(retriever),
        }
    }

    fn name(&self) -> &'static str {
        match &self.method {
            Method::Direct(_) | Method::FewShot(..) => "llm",
            Method::Local(..) => "local",
            Method::Baseline(baseline) => baseline.name(),
        }
    }
}

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Judge").field("name", &self.name()).finish_non_exhaustive()
    }
}

fn warn_about_gaps(auditor: &Auditor, memory: &Memory) {
    if let Some(label) = memory.only_label() {
        auditor
            .progress
            .note(&format!("warning: every shot is {label}, so the model sees only one class"));
    }
    if memory.unexplained() > 0 {
        auditor.progress.note(&format!(
            "{} will be shown with no reasoning but the labeller's own; `auditor memory explain` adds it",
            count(memory.unexplained(), "shot")
        ));
    }
}
