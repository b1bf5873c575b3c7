//! What a run has spent on a model, or is expected to.

use std::{collections::BTreeMap, fmt, iter::Sum, sync::Mutex};

use super::{Stage, Usage, budget::TYPICAL_BYTES_PER_TOKEN};
use crate::{text::count, threads::lock};

/// Requests, tokens and money.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Spending {
    /// The requests that were sent, retries included.
    pub requests: u64,
    /// The replies that came from the cache, and cost nothing.
    pub cached: u64,
    /// The tokens of the requests that were sent.
    pub usage: Usage,
    /// What those tokens cost, where the model has a price.
    pub cost: Option<f64>,
    /// The tokens that the cached replies took when they were new.
    pub(crate) cached_usage: Usage,
}

impl Spending {
    pub(super) fn add_reply(&mut self, usage: Usage, cost: Option<f64>) {
        self.usage += usage;
        self.cost = self.cost.into_iter().chain(cost).reduce(|sum, cost| sum + cost);
    }

    /// The tokens and the money, in words.
    pub(crate) fn describe_usage(&self) -> String {
        let Usage { prompt_tokens, completion_tokens } = self.usage;
        let cost = self.cost.map(|cost| format!(", costing {cost:.4}")).unwrap_or_default();
        format!("{prompt_tokens} tokens in and {completion_tokens} out{cost}")
    }
}

impl Sum for Spending {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut total, part| {
            total.requests += part.requests;
            total.cached += part.cached;
            total.cached_usage += part.cached_usage;
            total.add_reply(part.usage, part.cost);
            total
        })
    }
}

impl fmt::Display for Spending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requests = count(self.requests as usize, "request");
        write!(f, "{requests}, {}; {} from the cache", self.describe_usage(), self.cached)
    }
}

/// One run's spending, by stage.
#[derive(Debug, Default)]
pub(super) struct SpendingLog(Mutex<BTreeMap<Stage, Spending>>);

impl SpendingLog {
    pub(super) fn record(&self, stage: Stage, change: impl FnOnce(&mut Spending)) {
        change(lock(&self.0).entry(stage).or_default());
    }

    pub(super) fn by_stage(&self) -> BTreeMap<Stage, Spending> {
        lock(&self.0).clone()
    }
}

/// The tokens that a call with a prompt of this size is likely to use.
pub(super) fn expected_usage(stage: Stage, prompt_bytes: usize) -> Usage {
    let completion_tokens = match stage {
        Stage::Tag | Stage::Guard => 40,
        Stage::Findings => 1000,
        Stage::Explain | Stage::Guidelines | Stage::Judge => 300,
    };
    Usage { prompt_tokens: (prompt_bytes / TYPICAL_BYTES_PER_TOKEN) as u64, completion_tokens }
}
