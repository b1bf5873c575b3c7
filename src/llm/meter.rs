//! Counts requests, tokens and money, and holds a run to its limits.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use serde::Serialize;
use tokio::sync::Notify;

use super::{Model, Price, Stage, Usage, budget::TYPICAL_BYTES_PER_TOKEN};
use crate::threads::lock;

/// What one stage has used in this process.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Spending {
    pub(crate) requests: u64,
    /// Replies that came from the cache, and cost nothing.
    pub(crate) cached: u64,
    /// What those took when they were first asked for.
    #[serde(skip)]
    pub(crate) cached_usage: Usage,
    #[serde(flatten)]
    pub(crate) usage: Usage,
    pub(crate) cost: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Meter {
    state: Mutex<State>,
    settled: Notify,
}

#[derive(Debug, Default)]
struct State {
    stages: BTreeMap<Stage, Spending>,
    in_flight: usize,
    /// Set aside for the requests in flight.
    held: f64,
    highest_cost: Option<f64>,
}

/// A request that has been let through. Money is held for it until it is dropped.
pub(super) struct Reservation<'a> {
    meter: &'a Meter,
    stage: Stage,
    price: Option<Price>,
    expected: Usage,
    held: f64,
}

/// The tokens that a call with a prompt of this size is likely to use.
pub(crate) fn expected_usage(stage: Stage, prompt_bytes: usize) -> Usage {
    let completion_tokens = if matches!(stage, Stage::Tag | Stage::Guard) { 40 } else { 300 };
    Usage { prompt_tokens: (prompt_bytes / TYPICAL_BYTES_PER_TOKEN) as u64, completion_tokens }
}

impl Meter {
    /// Lets a request through, or says which limit it would pass.
    pub(super) async fn admit(
        &self,
        model: &Model,
        stage: Stage,
        prompt_bytes: usize,
    ) -> Result<Reservation<'_>, String> {
        let (price, expected) = (model.price_for(stage), expected_usage(stage, prompt_bytes));
        let expected_cost = price.map_or(0.0, |price| price.of(expected));
        loop {
            let settled = self.settled.notified();
            {
                let mut state = self.state();
                let sent: u64 = state.stages.values().map(|stage| stage.requests).sum();
                if model.max_requests.is_some_and(|most| sent >= most) {
                    return Err(format!("reached --max-requests {sent}"));
                }
                let spent: f64 = state.stages.values().filter_map(|stage| stage.cost).sum();
                let held = expected_cost.max(state.highest_cost.unwrap_or_default());
                // Until one reply has shown what a request really costs, they go one at a time.
                let is_known = state.highest_cost.is_some() || state.in_flight == 0;
                match model.max_cost {
                    Some(most) if spent + held > most => {
                        return Err(format!("the next request could pass --max-cost {most}"));
                    }
                    Some(most) if spent + state.held + held > most && state.in_flight > 0 => {}
                    Some(_) if !is_known => {}
                    _ => {
                        state.stages.entry(stage).or_default().requests += 1;
                        state.in_flight += 1;
                        state.held += held;
                        return Ok(Reservation { meter: self, stage, price, expected, held });
                    }
                }
            }
            settled.await;
        }
    }

    pub(super) fn count_cached(&self, stage: Stage, usage: Option<Usage>) {
        let mut state = self.state();
        let spending = state.stages.entry(stage).or_default();
        spending.cached += 1;
        spending.cached_usage += usage.unwrap_or_default();
    }

    pub(super) fn spending(&self) -> BTreeMap<Stage, Spending> {
        self.state().stages.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Reservation<'_> {
    /// Records an answer. Where the server counted no tokens, the estimate stands in.
    pub(super) fn pay(self, usage: Option<Usage>) {
        let usage = usage.unwrap_or(self.expected);
        let cost = self.price.map(|price| price.of(usage));
        let mut state = self.meter.state();
        let spending = state.stages.entry(self.stage).or_default();
        spending.usage += usage;
        spending.cost = cost.map(|cost| cost + spending.cost.unwrap_or_default());
        state.highest_cost = cost.into_iter().chain(state.highest_cost).reduce(f64::max);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.meter.state();
        state.in_flight -= 1;
        state.held -= self.held;
        self.meter.settled.notify_waiters();
    }
}
