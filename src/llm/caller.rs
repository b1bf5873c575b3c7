//! One run's calls to a model: the cache, batches, dry runs, and one retry of an unusable reply.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    hash::{Hash, Hasher},
    sync::{Arc, Mutex},
};

use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use super::{
    Answer, Client, ContextBudget, Failure, Model, Question, Spending, Stage, Unusable,
    batch::{Batch, Request},
    cached::CachedOutcome,
    client::RunState,
    completion::Reply,
    dialect,
    spending::expected_usage,
};
use crate::{Cache, Result, StopReason, digest::digest, stop::Stop, threads::lock};

/// The usual size of a shot's reasoning. A dry run needs it, since later prompts quote it.
const REASONING_BYTES: usize = 1000;
/// The same for a summary or a guideline.
const SUMMARY_BYTES: usize = 320;

pub(crate) struct Llm {
    client: Arc<Client>,
    cache: Option<Cache>,
    run: RunState,
    mode: Mode,
}

/// What happens to a question that the cache cannot answer.
pub(crate) enum Mode {
    /// It is sent to the endpoint.
    Online,
    /// It is collected for a batch file.
    Batch(Mutex<Batch>),
    /// It is counted and gets a placeholder reply. The set holds a hash of each one so far, since a
    /// real run would find repeats in the cache.
    DryRun(Mutex<HashSet<u64>>),
}

impl Llm {
    pub(crate) fn new(client: Arc<Client>, cache: Option<Cache>, stop: Stop, mode: Mode) -> Self {
        Self { client, cache, run: RunState { stop, spending: Default::default() }, mode }
    }

    pub(crate) fn model(&self) -> &Model {
        &self.client.model
    }

    pub(crate) fn spending(&self) -> BTreeMap<Stage, Spending> {
        self.run.spending.by_stage()
    }

    pub(crate) fn batch(&self) -> Option<&Mutex<Batch>> {
        match &self.mode {
            Mode::Batch(batch) => Some(batch),
            Mode::Online | Mode::DryRun(_) => None,
        }
    }

    /// Runs `attempt` with ever smaller budgets, until its prompts fit the model.
    ///
    /// What one transcript learns about the window is not shared with the next: prompts would then
    /// depend on timing, and a resumed run would miss the cache.
    pub(crate) async fn with_shrinking_budget<T, F>(
        &self,
        attempt: impl Fn(ContextBudget) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut budget = ContextBudget::of(self.model());
        loop {
            match attempt(budget).await {
                Err(Failure::TooLong(smaller)) if smaller != budget => budget = smaller,
                outcome => return outcome,
            }
        }
    }

    /// Answers from the cache or the endpoint. A reply that `parse` refuses is asked for again.
    pub(crate) async fn ask<T>(
        &self,
        question: &Question,
        budget: ContextBudget,
        parse: impl Fn(&str) -> Result<T, Unusable>,
    ) -> Result<Answer<T>, Failure> {
        if let Mode::DryRun(seen) = &self.mode {
            self.count_in_dry_run(question, seen);
            let value = parse(&placeholder_reply(question.stage))
                .map_err(|_| Failure::Failed("the dry run's reply is unusable".into()))?;
            return Ok(Answer { value, usage: None, score: None });
        }
        let key = self.key(question, budget);
        let _guard = self.client.locks.lock(&key).await;
        let interpret = |outcome| match outcome {
            CachedOutcome::Reply(Reply { text, usage, score, .. }) => {
                parse(&text).map(|value| Ok(Answer { value, usage, score }))
            }
            CachedOutcome::Blocked(cause) => Ok(Err(Failure::Blocked(cause))),
            CachedOutcome::Overflow(counts) => {
                Ok(Err(Failure::TooLong(budget.after(counts, question.bytes()))))
            }
        };

        // A batch's replies enter the cache unparsed, so the retry of one may be there too.
        let mut retry = RepairRetry::new(question);
        let mut next_key = Ok(key.clone());
        while let Ok(key) = &next_key
            && let Some(cached) = self.cached(key)
        {
            match interpret(self.checked(question, budget, key, cached).await?) {
                Ok(outcome) => {
                    let usage = outcome.as_ref().ok().and_then(|answer| answer.usage);
                    self.run.spending.record(question.stage, |spending| {
                        spending.cached += 1;
                        spending.cached_usage += usage.unwrap_or_default();
                    });
                    return outcome;
                }
                Err(unusable) => {
                    next_key = retry.after(unusable).map(|()| self.key(&retry.question, budget));
                }
            }
        }
        if let Some(batch) = self.batch() {
            let body = dialect::request(self.model(), &retry.question, budget.reply_cap());
            lock(batch).defer(Request { key: next_key?, body });
            return Err(Failure::Deferred);
        }

        let mut retry = RepairRetry::new(question);
        loop {
            // Boxed, or a caller's future is nested more deeply than rustc's recursion limit allows.
            let fetched = Box::pin(self.client.fetch(&self.run, &retry.question, budget)).await?;
            let fetched = self.checked(question, budget, &key, fetched).await?;
            match interpret(fetched.clone()) {
                Ok(outcome) => {
                    self.with_cache(|cache| fetched.save(cache, &key));
                    return outcome;
                }
                Err(unusable) => {
                    retry.after(unusable)?;
                    tracing::info!(stage = question.stage.name(), "retrying an unusable reply");
                }
            }
        }
    }

    /// A batch sends nothing, so it cannot check a reply, and asks for another.
    fn cached(&self, key: &str) -> Option<CachedOutcome> {
        let cached = self.with_cache(|cache| CachedOutcome::load(cache, key))??;
        let is_unchecked = matches!(&cached, CachedOutcome::Reply(reply) if reply.is_unchecked);
        (!is_unchecked || self.batch().is_none()).then_some(cached)
    }

    /// Settles whether a reply's prompt was cut. It is cached first, in case that check fails.
    async fn checked(
        &self,
        question: &Question,
        budget: ContextBudget,
        key: &str,
        outcome: CachedOutcome,
    ) -> Result<CachedOutcome, Failure> {
        let CachedOutcome::Reply(reply @ Reply { is_unchecked: true, .. }) = &outcome else {
            return Ok(outcome);
        };
        self.with_cache(|cache| outcome.save(cache, key));
        let checked = self.client.check_truncation(&self.run, question, budget, reply.clone());
        let checked = Box::pin(checked).await?;
        self.with_cache(|cache| checked.save(cache, key));
        Ok(checked)
    }

    fn count_in_dry_run(&self, question: &Question, seen: &Mutex<HashSet<u64>>) {
        let Question { stage, system, user, model, vote, .. } = question;
        let mut hasher = Xxh3::new();
        (system, user, model, vote).hash(&mut hasher);
        if lock(seen).insert(hasher.finish()) {
            let usage = expected_usage(*stage, question.bytes());
            self.run.spending.record(*stage, |spending| {
                spending.requests += 1;
                spending.add_reply(usage, self.model().cost(*stage, usage));
            });
        }
    }

    /// The cache key, which is also a batch's `custom_id`.
    fn key(&self, question: &Question, budget: ContextBudget) -> String {
        let model = self.model();
        let body = dialect::for_cache_key(model, question, budget.reply_cap());
        let settings = json!([model.endpoint.public_url(), model.context_window, question.vote]);
        digest([settings.to_string(), json!(body).to_string()])
    }

    /// Without its cache a run would pay for replies and lose them, so a failure stops it.
    fn with_cache<T>(&self, work: impl FnOnce(&Cache) -> Result<T>) -> Option<T> {
        let stop = |error: crate::Error| {
            self.run.stop.request(StopReason::Cache { cause: error.to_string() })
        };
        work(self.cache.as_ref()?).map_err(stop).ok()
    }
}

/// A reply that the stage's parser accepts.
fn placeholder_reply(stage: Stage) -> String {
    let short = "x".repeat(SUMMARY_BYTES);
    match stage {
        Stage::Tag => {
            r#"{"application_scenario": "a", "risk_type": "b", "failure_mode": "c"}"#.into()
        }
        Stage::Explain => {
            json!({"reasoning": "x".repeat(REASONING_BYTES), "summary": short}).to_string()
        }
        Stage::Guidelines => {
            json!({"guidelines": vec![json!({"text": short, "shots": [1]}); 5]}).to_string()
        }
        Stage::Judge => r#"{"risk": 50, "verdict": "safe"}"#.into(),
        Stage::Guard => "safe".into(),
        Stage::Findings => {
            let kind = json!({"name": "a", "description": short, "cases": Vec::from_iter(1..=10)});
            json!({"kinds": vec![kind; 10]}).to_string()
        }
    }
}

/// A question, which may be asked once more with what was wrong with the first reply.
struct RepairRetry<'a> {
    question: Cow<'a, Question>,
}

impl<'a> RepairRetry<'a> {
    fn new(question: &'a Question) -> Self {
        Self { question: Cow::Borrowed(question) }
    }

    fn after(&mut self, unusable: Unusable) -> Result<(), Failure> {
        let Unusable::Malformed(problem) = unusable else {
            return Err(Failure::Blocked("the model refused".into()));
        };
        if let Cow::Owned(_) = self.question {
            return Err(Failure::Failed(format!("two replies were unusable: {problem}")));
        }
        let form = if self.question.schema.is_null() { "verdict" } else { "JSON object" };
        self.question.to_mut().user += &format!(
            "\n\nYour first reply could not be used: {problem}. Reply again with the {form} alone."
        );
        Ok(())
    }
}
