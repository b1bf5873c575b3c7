//! The path of one question: the cache, the request, adapting it, and one chance to correct a reply.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use super::{
    Answer, Connection, ContextBudget, Failure, Model, Question, Spending, Stage, Unusable, Usage,
    batch::Batch,
    budget::seems_cut,
    cached::CachedOutcome,
    completion::Reply,
    dialect::{self, Adaptation},
    fault::{Class, Fault, Overflow},
    meter::Meter,
    transport::Route,
};
use crate::{
    Cache, Progress, Result,
    digest::digest,
    error::invalid,
    progress::Stop,
    threads::{KeyedLock, lock},
};

type Body = Map<String, Value>;

pub(crate) struct Llm {
    pub(crate) model: Model,
    connection: Connection,
    cache: Option<Cache>,
    progress: Arc<dyn Progress>,
    stop: Stop,
    meter: Meter,
    locks: KeyedLock,
    /// What each model has refused, in order.
    adaptations: Mutex<Vec<(String, Adaptation)>>,
    counts_tokens: OnceCell<bool>,
    /// Where requests go in place of the endpoint.
    batch: Mutex<Option<Batch>>,
}

impl Llm {
    pub(crate) fn new(
        model: Model,
        cache: Option<Cache>,
        progress: Arc<dyn Progress>,
        stop: Stop,
    ) -> Result<Self> {
        if model.max_cost.is_some() && model.price.is_none() {
            return Err(invalid!("--max-cost needs the model's --price"));
        }
        if let Some(field) =
            ["model", "messages", "stream"].iter().find(|&&f| model.extra_fields.contains_key(f))
        {
            return Err(invalid!("the request field `{field}` cannot be set with --extra"));
        }
        Ok(Self {
            connection: Connection::new(&model.endpoint, stop.clone())?,
            model,
            cache,
            progress,
            stop,
            meter: Meter::default(),
            locks: KeyedLock::default(),
            adaptations: Mutex::default(),
            counts_tokens: OnceCell::new(),
            batch: Mutex::default(),
        })
    }

    pub(crate) fn spending(&self) -> BTreeMap<Stage, Spending> {
        self.meter.spending()
    }

    /// Sends nothing from now on. Questions that the cache cannot answer go into a batch.
    pub(crate) fn start_batch(&self) {
        *lock(&self.batch) = Some(Batch::default());
    }

    pub(crate) fn has_batched(&self) -> bool {
        lock(&self.batch).as_ref().is_some_and(|batch| batch.requests > 0)
    }

    pub(crate) fn take_batch(&self) -> Option<Batch> {
        lock(&self.batch).take()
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
        let mut budget = ContextBudget::of(&self.model);
        loop {
            match attempt(budget).await {
                Err(Failure::TooLong(smaller)) if smaller != budget => budget = smaller,
                outcome => return outcome,
            }
        }
    }

    /// Answers from the cache or the endpoint. Only a reply that `parse` accepts is kept.
    pub(crate) async fn ask<T>(
        &self,
        question: &Question,
        budget: ContextBudget,
        parse: impl Fn(&str) -> Result<T, Unusable>,
    ) -> Result<Answer<T>, Failure> {
        let mut body = dialect::request(&self.model, question, budget.reply_cap());
        let key = self.key(&body, question.vote);
        let _guard = self.locks.wait(&key).await;
        let settle = |stored| match stored {
            CachedOutcome::Reply(Reply { text, usage, score }) => {
                parse(&text).map(|value| Ok(Answer { value, usage, score }))
            }
            CachedOutcome::Blocked(cause) => Ok(Err(Failure::Blocked(cause))),
            CachedOutcome::Overflow(counts) => {
                Ok(Err(Failure::TooLong(budget.after(counts, question.bytes()))))
            }
        };

        // A batch's replies enter the cache unread, so their correction may be there too.
        let (mut retry, mut next_key) = (RepairRetry::new(question), Ok(key.clone()));
        while let Ok(key) = &next_key
            && let Some(stored) = self.with_cache(|cache| CachedOutcome::load(cache, key)).flatten()
        {
            match settle(stored) {
                Ok(outcome) => {
                    let usage = outcome.as_ref().ok().and_then(|answer| answer.usage);
                    self.meter.count_cached(question.stage, usage);
                    return outcome;
                }
                Err(unusable) => {
                    next_key = retry.after(unusable).map(|()| {
                        body = dialect::request(&self.model, &retry.question, budget.reply_cap());
                        self.key(&body, question.vote)
                    });
                }
            }
        }
        if let Some(batch) = lock(&self.batch).as_mut() {
            batch.add(&next_key?, &body);
            return Err(Failure::Deferred);
        }

        let mut retry = RepairRetry::new(question);
        loop {
            let stored = self.fetch(&retry.question, budget).await?;
            match settle(stored.clone()) {
                Ok(outcome) => {
                    self.with_cache(|cache| stored.save(cache, &key));
                    return outcome;
                }
                Err(unusable) => retry.after(unusable)?,
            }
        }
    }

    /// The cache key, which is also a batch's `custom_id`.
    fn key(&self, body: &Body, vote: Option<usize>) -> String {
        let settings = json!([self.model.endpoint.public_url(), self.model.context_window, vote]);
        digest([settings.to_string(), json!(body).to_string()])
    }

    /// Without its cache a run would pay for replies and lose them, so a failure stops it.
    fn with_cache<T>(&self, work: impl FnOnce(&Cache) -> Result<T>) -> Option<T> {
        work(self.cache.as_ref()?).map_err(|error| self.stop.request(error.to_string())).ok()
    }

    async fn fetch(
        &self,
        question: &Question,
        budget: ContextBudget,
    ) -> Result<CachedOutcome, Failure> {
        let mut outcome = self.complete(question, budget.reply_cap()).await;
        if outcome.as_ref().is_err_and(|fault| fault.class == Class::CutOff)
            && let Some(cap) = budget.raised_reply_cap(question.bytes())
        {
            outcome = self.complete(question, cap).await;
        }
        match outcome {
            Ok(reply) => Ok(match self.silent_cut(question, &reply).await {
                Some(overflow) => CachedOutcome::Overflow(overflow),
                None => CachedOutcome::Reply(reply),
            }),
            Err(Fault { class: Class::Blocked, message, .. }) => {
                Ok(CachedOutcome::Blocked(message))
            }
            Err(Fault { class: Class::Overflow(counts), .. }) => {
                Ok(CachedOutcome::Overflow(counts))
            }
            Err(fault) => Err(self.connection.give_up(fault)),
        }
    }

    /// Some servers drop what does not fit and answer anyway. Their count of tokens gives it away.
    async fn silent_cut(&self, question: &Question, reply: &Reply) -> Option<Overflow> {
        let counted = reply.usage?.prompt_tokens;
        if !seems_cut(
            &format!("{}\n{}\n{}", question.system, question.user, question.assistant),
            counted,
        ) {
            return None;
        }
        // Some gateways make their counts up, which a tiny prompt shows.
        let counts_tokens = self.counts_tokens.get_or_try_init(|| async {
            let [system, user, assistant] = ["", "Reply in JSON.", ""].map(String::from);
            let tiny = Question { system, user, assistant, ..question.clone() };
            let usage = self.connection.with_retries(|| self.post(&tiny, 16)).await?;
            let counts = Usage::of(&usage).is_some_and(|usage| usage.prompt_tokens < counted / 2);
            if counts {
                self.progress.note(&format!(
                    "the server cut a prompt to {counted} tokens without saying so; asking again \
                     in smaller parts. Give its real --context-window to save those calls."
                ));
            }
            Ok::<_, Fault>(counts)
        });
        let window = usize::try_from(counted).ok();
        (*counts_tokens.await.unwrap_or(&true)).then_some(Overflow { window, prompt: None })
    }

    async fn complete(&self, question: &Question, cap: usize) -> Result<Reply, Fault> {
        self.connection.with_retries(|| async { Reply::of(&self.post(question, cap).await?) }).await
    }

    /// Sends the question, again at once for each parameter that the model turns out to refuse.
    async fn post(&self, question: &Question, cap: usize) -> Result<Value, Fault> {
        let name = question.model_name(&self.model);
        loop {
            let admission = self.meter.admit(&self.model, question.stage, question.bytes()).await;
            let reservation = admission.map_err(|limit| self.stop.request(limit));
            let reservation = reservation.map_err(|()| Fault::stopped())?;

            let mut body = dialect::request(&self.model, question, cap);
            let known: Vec<_> = lock(&self.adaptations)
                .iter()
                .filter(|(model, _)| model == name)
                .map(|&(_, a)| a)
                .collect();
            known.iter().for_each(|adaptation| adaptation.apply(&mut body));
            let fault = match self.connection.send(Route::Chat, &json!(body)).await {
                Ok(completion) => {
                    reservation.pay(Usage::of(&completion));
                    return Ok(completion);
                }
                Err(fault) => fault,
            };
            let adaptation = Adaptation::after_refusal(&body, &fault.message)
                .filter(|adaptation| fault.class == Class::Refused && !known.contains(adaptation));
            let learned = (name.to_owned(), adaptation.ok_or(fault)?);
            let mut adaptations = lock(&self.adaptations);
            if !adaptations.contains(&learned) {
                self.progress.note(&format!("{name} refused {}", learned.1));
                adaptations.push(learned);
            }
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
