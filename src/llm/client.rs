//! One model's endpoint and limits, which all the runs of an auditor share.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use super::{
    Connection, ContextBudget, Failure, Model, Question, Usage,
    adaptation::Adaptation,
    budget::seems_truncated,
    cached::CachedOutcome,
    completion::Reply,
    dialect,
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
    adaptations: Mutex<HashMap<String, Vec<Adaptation>>>,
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
        let prices = [model.price, model.tag_price].into_iter().flatten();
        let amounts = prices.flat_map(|price| [price.input, price.output]);
        // No cost is ever above a NaN, so it would turn the limit off.
        if amounts.chain(model.max_cost).any(|amount| amount.is_nan() || amount < 0.0) {
            return Err(invalid!("`Model::price` and `Model::max_cost` must be 0 or more"));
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
            Ok(reply) => {
                let prompt = format!("{}\n{}", question.system, question.user);
                let counted = reply.usage.unwrap_or_default().prompt_tokens;
                let is_unchecked = seems_truncated(&prompt, counted);
                Ok(CachedOutcome::Reply(Reply { is_unchecked, ..reply }))
            }
            Err(Fault { class: Class::Overflow(counts), .. }) => {
                Ok(CachedOutcome::Overflow(counts))
            }
            Err(fault) => match self.connection.give_up(&run.stop, fault) {
                Failure::Blocked(cause) => Ok(CachedOutcome::Blocked(cause)),
                failure => Err(failure),
            },
        }
    }

    /// Some servers drop what does not fit and answer anyway, which shows in their token count. It
    /// gives the overflow, or else the reply as checked.
    pub(super) async fn check_truncation(
        &self,
        run: &RunState,
        question: &Question,
        budget: ContextBudget,
        reply: Reply,
    ) -> Result<CachedOutcome, Failure> {
        let counted = reply.usage.unwrap_or_default().prompt_tokens;
        // Some gateways make their counts up, which a tiny prompt shows.
        let counts_tokens = self.counts_tokens.get_or_try_init(|| async {
            let user = "Reply in JSON.".into();
            let tiny = Question { system: String::new(), user, ..question.clone() };
            let tiny = &tiny;
            let ask =
                |cap| self.connection.with_retries(&run.stop, move || self.post(run, tiny, cap));
            let probe = match ask(16).await {
                Err(fault) if fault.class == Class::CutOff => ask(budget.reply_cap()).await?,
                probe => probe?,
            };
            let counts = Usage::of(&probe).is_some_and(|usage| usage.prompt_tokens < counted / 2);
            if counts {
                self.progress.warn(&Warning::PromptTruncated { tokens: counted });
            }
            Ok(counts)
        });
        let unchecked = |fault| match self.connection.give_up(&run.stop, fault) {
            Failure::Stopped => Failure::Stopped,
            failure => Failure::Failed(format!(
                "the server may have cut the prompt, and the request that checks this failed with {failure}"
            )),
        };
        Ok(if *counts_tokens.await.map_err(unchecked)? {
            CachedOutcome::Overflow(Overflow {
                window: usize::try_from(counted).ok(),
                prompt: None,
            })
        } else {
            CachedOutcome::Reply(Reply { is_unchecked: false, ..reply })
        })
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
            let known = self.adaptations_of(name);
            let body = adapted(dialect::request(&self.model, question, cap), &known);
            let mut outcome = self.send_metered(run, question, &body).await;
            if outcome.as_ref().is_err_and(|fault| fault.class == Class::Unroutable) {
                // One request searches, and the others wait for what it finds.
                let _guard = self.locks.lock(name).await;
                if self.adaptations_of(name) != known {
                    continue;
                }
                outcome = self.search_parameters(run, question, &body).await;
            }
            let fault = match outcome {
                Err(fault) if fault.class == Class::Refused => fault,
                outcome => return outcome,
            };
            match Adaptation::after_refusal(&body, &fault.message) {
                Some(adaptation) if !known.contains(&adaptation) => self.learn(name, adaptation),
                _ => return Err(fault),
            }
        }
    }

    /// Finds the least that a body must give up for a router to take it. Its refusals cost nothing.
    async fn search_parameters(
        &self,
        run: &RunState,
        question: &Question,
        body: &Map<String, Value>,
    ) -> Result<Value, Fault> {
        for changes in Adaptation::candidates(body) {
            run.stop.check().map_err(|_| Fault::stopped())?;
            let outcome = self.send_metered(run, question, &adapted(body.clone(), &changes)).await;
            match outcome.as_ref().map_err(|fault| fault.class) {
                Err(Class::Unroutable) => continue,
                // Only these show that the request reached a model.
                Ok(_) | Err(Class::Refused) => {
                    let name = question.model_name(&self.model);
                    changes.into_iter().for_each(|change| self.learn(name, change));
                }
                Err(_) => {}
            }
            return outcome;
        }
        let cause = "no upstream takes the request, even without its optional parameters";
        Err(Fault::new(Class::Fatal("check `Model::extra_fields`"), cause))
    }

    fn adaptations_of(&self, model: &str) -> Vec<Adaptation> {
        lock(&self.adaptations).get(model).cloned().unwrap_or_default()
    }

    fn learn(&self, model: &str, adaptation: Adaptation) {
        let mut adaptations = lock(&self.adaptations);
        let known = adaptations.entry(model.into()).or_default();
        if !known.contains(&adaptation) {
            known.push(adaptation);
            let change = adaptation.to_string();
            self.progress.warn(&Warning::ParameterRefused { model: model.into(), change });
        }
    }

    /// Sends one request within the model's limits, and records what it took.
    async fn send_metered(
        &self,
        run: &RunState,
        question: &Question,
        body: &Map<String, Value>,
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
        let completion = match self.connection.send(&run.stop, Route::Chat, &json!(body)).await {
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

fn adapted(mut body: Map<String, Value>, adaptations: &[Adaptation]) -> Map<String, Value> {
    adaptations.iter().for_each(|adaptation| adaptation.apply(&mut body));
    body
}
