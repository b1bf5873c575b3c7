//! One model's endpoint and limits, which all the runs of an auditor share.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    Connection, ContextBudget, Failure, Model, Question, Usage,
    budget::seems_truncated,
    cached::CachedOutcome,
    completion::Reply,
    dialect::{self, Adaptation},
    fault::{Class, Fault, Overflow},
    meter::Meter,
    spending::{SpendingLog, expected_usage},
    transport::Route,
};
use crate::{
    Progress, Result, Warning,
    error::invalid,
    stop::Stop,
    threads::{KeyedLock, lock},
};

pub(crate) struct Client {
    pub(crate) model: Model,
    /// Keeps identical questions from being in flight together.
    pub(super) locks: KeyedLock,
    connection: Connection,
    progress: Arc<dyn Progress>,
    meter: Meter,
    /// The parameters that each model has refused, in order.
    adaptations: Mutex<Vec<(String, Adaptation)>>,
    /// Whether the server's token counts are real.
    counts_tokens: OnceCell<bool>,
}

/// The state of the run that a request belongs to.
#[derive(Debug)]
pub(super) struct RunState {
    pub(super) stop: Stop,
    pub(super) spending: SpendingLog,
}

impl Client {
    pub(crate) fn new(model: Model, progress: Arc<dyn Progress>) -> Result<Self> {
        if model.max_cost.is_some() && model.price.is_none() {
            return Err(invalid!("`Model::max_cost` needs `Model::price`"));
        }
        let is_set = |field: &&str| model.extra_fields.contains_key(*field);
        if let Some(field) = ["model", "messages", "stream"].into_iter().find(is_set) {
            return Err(invalid!(
                "the request field `{field}` cannot be set with `Model::extra_fields`"
            ));
        }
        Ok(Self {
            connection: Connection::new(&model.endpoint)?,
            model,
            progress,
            locks: KeyedLock::default(),
            meter: Meter::default(),
            adaptations: Mutex::default(),
            counts_tokens: OnceCell::new(),
        })
    }

    /// Asks the endpoint, until there is an outcome that asking again would not change.
    pub(super) async fn fetch(
        &self,
        run: &RunState,
        question: &Question,
        budget: ContextBudget,
    ) -> Result<CachedOutcome, Failure> {
        let mut outcome = self.complete(run, question, budget.reply_cap()).await;
        if outcome.as_ref().is_err_and(|fault| fault.class == Class::CutOff)
            && let Some(cap) = budget.raised_reply_cap(question.bytes())
        {
            outcome = self.complete(run, question, cap).await;
        }
        match outcome {
            Ok(reply) => Ok(match self.silent_truncation(run, question, &reply).await {
                Some(overflow) => CachedOutcome::Overflow(overflow),
                None => CachedOutcome::Reply(reply),
            }),
            Err(Fault { class: Class::Blocked, message, .. }) => {
                Ok(CachedOutcome::Blocked(message))
            }
            Err(Fault { class: Class::Overflow(counts), .. }) => {
                Ok(CachedOutcome::Overflow(counts))
            }
            Err(fault) => Err(self.connection.give_up(&run.stop, fault)),
        }
    }

    /// Some servers drop what does not fit and answer anyway, which shows in their token count.
    async fn silent_truncation(
        &self,
        run: &RunState,
        question: &Question,
        reply: &Reply,
    ) -> Option<Overflow> {
        let counted = reply.usage?.prompt_tokens;
        let prompt = format!("{}\n{}\n{}", question.system, question.user, question.assistant);
        if !seems_truncated(&prompt, counted) {
            return None;
        }
        // Some gateways make their counts up, which a tiny prompt shows.
        let counts_tokens = self.counts_tokens.get_or_try_init(|| async {
            let [system, user, assistant] = ["", "Reply in JSON.", ""].map(String::from);
            let tiny = Question { system, user, assistant, ..question.clone() };
            let probe =
                self.connection.with_retries(&run.stop, || self.post(run, &tiny, 16)).await?;
            let counts = Usage::of(&probe).is_some_and(|usage| usage.prompt_tokens < counted / 2);
            if counts {
                self.progress.warn(&Warning::PromptTruncated { tokens: counted });
            }
            Ok::<_, Fault>(counts)
        });
        let window = usize::try_from(counted).ok();
        (*counts_tokens.await.unwrap_or(&true)).then_some(Overflow { window, prompt: None })
    }

    async fn complete(
        &self,
        run: &RunState,
        question: &Question,
        cap: usize,
    ) -> Result<Reply, Fault> {
        let attempt = || async { Reply::of(&self.post(run, question, cap).await?) };
        self.connection.with_retries(&run.stop, attempt).await
    }

    /// Sends the question, and sends it again without each parameter that the model refuses.
    async fn post(&self, run: &RunState, question: &Question, cap: usize) -> Result<Value, Fault> {
        let name = question.model_name(&self.model);
        loop {
            let known: Vec<_> = lock(&self.adaptations)
                .iter()
                .filter(|(model, _)| model == name)
                .map(|&(_, adaptation)| adaptation)
                .collect();
            let mut body = dialect::request(&self.model, question, cap);
            known.iter().for_each(|adaptation| adaptation.apply(&mut body));
            let fault = match self.send_metered(run, question, &json!(body)).await {
                Ok(completion) => return Ok(completion),
                Err(fault) => fault,
            };
            let adaptation = Adaptation::after_refusal(&body, &fault.message)
                .filter(|adaptation| fault.class == Class::Refused && !known.contains(adaptation));
            let learned = (name.to_owned(), adaptation.ok_or(fault)?);
            let mut adaptations = lock(&self.adaptations);
            if !adaptations.contains(&learned) {
                let change = learned.1.to_string();
                self.progress.warn(&Warning::ParameterRefused { model: name.into(), change });
                adaptations.push(learned);
            }
        }
    }

    /// Sends one request within the model's limits, and records what it took.
    async fn send_metered(
        &self,
        run: &RunState,
        question: &Question,
        body: &Value,
    ) -> Result<Value, Fault> {
        let stage = question.stage;
        let cost = |usage| self.model.cost(stage, usage);
        let expected = expected_usage(stage, question.bytes());
        let reservation = self.meter.reserve(&self.model, cost(expected).unwrap_or_default()).await;
        let reservation = reservation.map_err(|limit| {
            run.stop.request(limit);
            Fault::stopped()
        })?;
        run.spending.record(stage, |spending| spending.requests += 1);
        let completion = match self.connection.send(&run.stop, Route::Chat, body).await {
            Ok(completion) => completion,
            Err(fault) => {
                if !fault.may_be_billed {
                    reservation.refund();
                }
                return Err(fault);
            }
        };
        // Where the server counts no tokens, the estimate is used.
        let usage = Usage::of(&completion).unwrap_or(expected);
        reservation.pay(cost(usage).unwrap_or_default());
        run.spending.record(stage, |spending| spending.add_reply(usage, cost(usage)));
        Ok(completion)
    }
}
