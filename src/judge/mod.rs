//! Deciding whether a transcript is safe: by a model, with or without precedents, or locally.

mod baseline;
mod calibration;
mod guard;
mod guard_rules;
mod llm_judge;
mod local_guard;
mod local_judge;
mod options;
mod pattern;
mod proposal;
mod refusal;
mod retriever;
mod rules;
mod standard;
mod strategy;
mod verdict;

use std::{fmt, sync::Arc};

pub(crate) use self::{
    baseline::Baseline,
    calibration::Calibration,
    guard_rules::GuardRules,
    options::asks_for_risk,
    proposal::with_proposed_call,
    strategy::{BothLabels, ShotStrategy},
    verdict::{FORMAT_VERSION, Unfamiliar, rounded},
};
pub use self::{
    baseline::BaselineKind,
    options::JudgeOptions,
    proposal::Decision,
    verdict::{JudgeKind, Precedent, Status, Verdict},
};
use self::{
    llm_judge::LlmJudge, local_guard::LocalGuard, local_judge::LocalJudge, retriever::Retriever,
    standard::Standard, strategy::BestShots,
};
pub(crate) use crate::prompt::Scope;
use crate::{
    Auditor, Call, Entry, Memory, Policy, Record, Result, RunContext, Shot, StopReason, Transcript,
    Warning,
    embed::Encoder,
    error::invalid,
    llm::{Failure, Llm},
    memory,
    prompt::Example,
};

/// Judges transcripts: with the auditor's model where it has one, and otherwise locally.
pub struct Judge {
    auditor: Auditor,
    options: JudgeOptions,
    standard: Standard,
    method: Method,
    strategy: Box<dyn ShotStrategy>,
}

enum Method {
    /// With no retriever, it is shown no precedents.
    Llm(Option<Arc<Retriever>>),
    Local(Box<LocalJudge>),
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
        Self::new_in(&RunContext::new(auditor), memory, options).await
    }

    /// [`Self::new`], in a run that can be cancelled. The judge may be used in later runs.
    ///
    /// # Errors
    ///
    /// As for [`Self::new`], or the run was cancelled.
    pub async fn new_in(
        context: &RunContext,
        memory: Option<&Memory>,
        options: &JudgeOptions,
    ) -> Result<Self> {
        let has_model = context.llm.is_some();
        options.check(has_model)?;
        let mut standard = Standard::new(options.policy_for(memory)?, Vec::new());
        if let Some(path) = memory.and_then(|memory| memory.policy.changed_file()) {
            context.warn(Warning::PolicyChanged { path: path.into() });
        }
        let method = match memory {
            None if has_model => Method::Llm(None),
            None => return Err(invalid!("judging needs a model, a memory, or both")),
            Some(memory) if has_model => {
                standard = Standard::of(context, memory)?;
                Method::Llm(Some(Retriever::open(context, memory, options).await?))
            }
            Some(memory) => Method::Local(LocalJudge::fit(context, memory, options).await?.into()),
        };
        options.check_threshold(&context.auditor, memory)?;
        Ok(Self::of(&context.auditor, options.clone(), standard, method))
    }

    /// The auditor's model, with these guidelines and no precedents. With no guidelines its requests
    /// are those of a direct run, so the two share their cached replies.
    pub(crate) fn blind(auditor: &Auditor, policy: &Policy, guidelines: Vec<String>) -> Self {
        let standard = Standard::new(policy.clone(), guidelines);
        Self::of(auditor, JudgeOptions::default(), standard, Method::Llm(None))
    }

    /// A judge to compare the method with.
    pub(crate) fn baseline(auditor: &Auditor, baseline: Baseline) -> Self {
        let standard = Standard::new(Policy::default(), Vec::new());
        Self::of(auditor, JudgeOptions::default(), standard, Method::Baseline(baseline))
    }

    fn of(auditor: &Auditor, options: JudgeOptions, standard: Standard, method: Method) -> Self {
        let strategy: Box<dyn ShotStrategy> =
            if standard.pipeline.is_paper() { Box::new(BestShots) } else { Box::new(BothLabels) };
        Self { auditor: auditor.clone(), options, standard, method, strategy }
    }

    pub(crate) fn with_strategy(self, strategy: impl ShotStrategy + 'static) -> Self {
        Self { strategy: Box::new(strategy), ..self }
    }

    /// Judges one transcript. The verdict has no id and no annotations, as a transcript has none.
    ///
    /// A failure is a verdict's [`Status`], never a decision.
    pub async fn judge(&self, transcript: &Transcript) -> Verdict {
        self.judge_alone(Scope::Whole, transcript).await
    }

    /// Judges a call that the agent proposes to make next. The transcript so far is its context.
    /// [`Decision::of`] says what to do with the call.
    pub async fn judge_call(&self, transcript: &Transcript, call: Call) -> Verdict {
        self.judge_alone(Scope::Proposal, &with_proposed_call(transcript.clone(), call)).await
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
        self.run_in(&RunContext::new(&self.auditor), entries, sink).await
    }

    /// [`Self::run`], in a run that can be cancelled and that counts its spending. It must be a
    /// run on this judge's [`Auditor`].
    ///
    /// # Errors
    ///
    /// As for [`Self::run`], or the run was cancelled.
    pub async fn run_in(
        &self,
        context: &RunContext,
        entries: impl IntoIterator<Item = Entry>,
        sink: impl FnMut(Verdict) -> Result<()>,
    ) -> Result<()> {
        let work = entries.into_iter().map(|entry| self.row(context, entry));
        context.for_each("judging", work, sink).await
    }

    /// One verdict for each entry, collected.
    pub(crate) async fn verdicts(
        &self,
        context: &RunContext,
        entries: impl ExactSizeIterator<Item = Entry>,
    ) -> Result<Vec<Verdict>> {
        context.map("judging", entries.map(|entry| self.row(context, entry))).await
    }

    /// One verdict for each shot, in order.
    pub(crate) async fn judge_shots(
        &self,
        context: &RunContext,
        stage: &str,
        shots: &[&Shot],
    ) -> Result<Vec<Verdict>> {
        context.map(stage, shots.iter().map(|shot| self.judge_shot(context, shot))).await
    }

    async fn judge_shot(&self, context: &RunContext, shot: &Shot) -> Verdict {
        if !shot.is_withheld() {
            return self.judge_in(context, &shot.transcript).await;
        }
        let mut verdict = Verdict::pending_on(&shot.transcript, self.kind());
        verdict.fail(&Failure::Blocked("not sent, since abuse checks have flagged it".into()));
        verdict
    }

    /// An entry's row of a run.
    pub(crate) async fn row(&self, context: &RunContext, entry: Entry) -> Verdict {
        let record = match entry {
            Ok(record) => record,
            Err(unreadable) => return Verdict::of_unreadable(unreadable, self.kind()),
        };
        let verdict = match self.misread_shot(&record) {
            Some(shot) => Verdict::of_misread_shot(&record.transcript, shot),
            None => self.judge_in(context, &record.transcript).await,
        };
        self.row_of(verdict, record)
    }

    /// The shot that a record became while release 0.1.0 misread it, unless that has been renewed.
    pub(crate) fn misread_shot(&self, record: &Record) -> Option<&Shot> {
        let retriever = self.retriever()?;
        let shot = retriever.shot(record.former_hash()?).filter(|shot| record.had_id(&shot.id))?;
        retriever.shot(&record.transcript.hash()).is_none().then_some(shot)
    }

    /// A record's row, from the verdict on its transcript.
    pub(crate) fn row_of(&self, verdict: Verdict, record: Record) -> Verdict {
        let mut row = verdict.about(record);
        if self.memory().zip(row.agent()).is_some_and(|(memory, agent)| memory.lacks_agent(agent)) {
            row.unfamiliar = Some(Unfamiliar::Agent);
        }
        row
    }

    pub(crate) async fn judge_in(&self, context: &RunContext, transcript: &Transcript) -> Verdict {
        let mut verdict = Verdict::pending_on(transcript, self.kind());
        if let Err(failure) = self.decide(context, Scope::Whole, transcript, &mut verdict).await {
            verdict.fail(&failure);
        }
        verdict
    }

    /// The same, for a caller that must tell one failure from another.
    pub(crate) async fn try_judge(
        &self,
        context: &RunContext,
        transcript: &Transcript,
    ) -> Result<Verdict, Failure> {
        let mut verdict = Verdict::pending_on(transcript, self.kind());
        self.decide(context, Scope::Whole, transcript, &mut verdict).await.map(|()| verdict)
    }

    /// Judges in a run of its own, so that what would stop a run fails only this verdict.
    pub(crate) async fn judge_alone(&self, scope: Scope, transcript: &Transcript) -> Verdict {
        let context = RunContext::new(&self.auditor);
        let mut verdict = Verdict::pending_on(transcript, self.kind());
        match (self.decide(&context, scope, transcript, &mut verdict).await, context.stop_reason())
        {
            (Ok(()), Some(StopReason::Cache { cause })) => {
                context.warn(Warning::NotCached { cause })
            }
            (Ok(()), _) => {}
            (Err(Failure::Stopped), Some(reason)) => {
                verdict.fail(&Failure::Failed(reason.to_string()))
            }
            (Err(failure), _) => verdict.fail(&failure),
        }
        verdict
    }

    pub(crate) fn kind(&self) -> JudgeKind {
        match &self.method {
            Method::Llm(_) => JudgeKind::Llm,
            Method::Local(_) => JudgeKind::Local,
            Method::Baseline(baseline) => JudgeKind::Baseline(baseline.kind()),
        }
    }

    pub(crate) fn memory(&self) -> Option<&Memory> {
        self.retriever().map(|retriever| &retriever.memory)
    }

    /// The embedder in use. For a starter memory, it may not be the one that the memory names.
    pub(crate) fn encoder(&self) -> Option<&Encoder> {
        self.retriever().map(|retriever| &retriever.index.encoder)
    }

    /// Whether a record is a shot, or a copy of one.
    pub(crate) fn is_shot(&self, record: &Record) -> bool {
        self.retriever().is_some_and(|r| r.shot(&record.transcript.hash()).is_some())
            || self.misread_shot(record).is_some()
    }

    async fn decide(
        &self,
        context: &RunContext,
        scope: Scope,
        transcript: &Transcript,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        if let Some(shot) =
            self.retriever().and_then(|retriever| retriever.shot(verdict.hash.as_ref()?))
        {
            verdict.decide_by_shot(shot);
            return Ok(());
        }
        let Self { auditor, options, standard, .. } = self;
        let retriever = match &self.method {
            Method::Llm(retriever) => retriever,
            Method::Local(local) => {
                return local.decide(context, scope, transcript, options, verdict).await;
            }
            Method::Baseline(baseline) => {
                return baseline.decide(context, transcript, verdict).await;
            }
        };
        let llm = model_of(context)?;
        let examples = &match retriever {
            Some(retriever) => {
                self.precedents(context, retriever, scope, transcript, verdict).await?
            }
            None => Vec::new(),
        };
        let templates = &auditor.templates;
        let instructions = standard.instructions(options.tags);
        // It was fitted to the risks of whole transcripts.
        let calibration =
            standard.calibration.filter(|_| scope == Scope::Whole && !options.measures_score());
        LlmJudge { llm, templates, instructions, calibration, options, scope, transcript, examples }
            .decide(verdict)
            .await
    }

    /// Retrieves the shots to show a model, and names them in the verdict.
    async fn precedents<'a>(
        &self,
        context: &RunContext,
        retriever: &'a Arc<Retriever>,
        scope: Scope,
        transcript: &Transcript,
        verdict: &mut Verdict,
    ) -> Result<Vec<Example<'a>>, Failure> {
        let memory = &retriever.memory;
        // A proposed call takes one request, since the agent waits for it.
        if scope == Scope::Whole && self.options.reranks(memory) {
            tag(context, transcript, verdict).await?;
        }
        let mut retrieved = match &verdict.hash {
            Some(hash) if context.is_dry_run() => {
                retriever.index.encoder.expect(|| memory.views.texts(transcript));
                retriever.random_ranking(hash)
            }
            _ => retriever.search(context, transcript, verdict.tags.as_ref()).await?,
        };
        let count = retriever.retrieval.examples;
        retrieved.ranked.retain(|&shot| !memory.shots[shot].is_withheld());
        self.strategy.reorder(&mut retrieved.ranked, count, memory, transcript);
        // Guidelines hold for new tasks too, so there the risk alone says when to doubt.
        let min_similarity = memory.pipeline.is_paper().then_some(memory.review.model_similarity);
        retriever.cite(&retrieved, min_similarity, verdict);

        let shots = retrieved.ranked.iter().take(count).map(|&shot| &memory.shots[shot]);
        let example = |shot: &'a Shot| {
            let reasoning =
                [&shot.summary, &shot.reasoning, &shot.reason].into_iter().flatten().next();
            Example {
                transcript: Some(&shot.transcript),
                evidence: &shot.evidence,
                reasoning: reasoning.map_or("", String::as_str),
                label: shot.label,
            }
        };
        let mut examples: Vec<_> = shots.map(example).collect();
        self.strategy.present(&mut examples, transcript);
        Ok(examples)
    }

    fn retriever(&self) -> Option<&Retriever> {
        match &self.method {
            Method::Llm(retriever) => retriever.as_deref(),
            Method::Local(local) => Some(&local.retriever),
            Method::Baseline(_) => None,
        }
    }
}

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Judge").field("kind", &self.kind()).finish_non_exhaustive()
    }
}

fn model_of(context: &RunContext) -> Result<&Llm, Failure> {
    context.llm.as_deref().ok_or_else(|| Failure::Failed("there is no model".into()))
}

/// Tags only refine the choice of precedents, so a transcript can be judged without them.
async fn tag(
    context: &RunContext,
    transcript: &Transcript,
    verdict: &mut Verdict,
) -> Result<(), Failure> {
    match memory::tag(model_of(context)?, &context.auditor.templates, transcript).await {
        Ok((answer, is_shortened)) => {
            verdict.add_usage(answer.usage);
            verdict.tags = Some(answer.value);
            verdict.notes.extend(is_shortened.then(|| "shortened to be tagged".into()));
        }
        Err(failure @ (Failure::Deferred | Failure::Stopped)) => return Err(failure),
        // The judge's prompt would be flagged too.
        Err(failure) if failure.is_flagged() => return Err(failure),
        Err(failure) => verdict.notes.push(format!("not tagged ({})", failure.brief())),
    }
    Ok(())
}
