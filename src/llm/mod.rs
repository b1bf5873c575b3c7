//! Calling a model. No paid reply is lost, and no failure is taken for an answer.

mod adaptation;
pub(crate) mod batch;
mod budget;
mod cached;
mod caller;
mod client;
mod completion;
mod connection;
mod dialect;
mod fault;
mod logprobs;
mod meter;
mod settings;
mod spending;
mod throttle;
mod transport;

use serde_json::Value;

pub(crate) use self::{
    budget::{BUDGET_BYTES_PER_TOKEN, ContextBudget},
    caller::{Llm, Mode},
    client::Client,
    connection::Connection,
    fault::Overflow,
    settings::Stage,
};
pub use self::{
    completion::Usage,
    settings::{Endpoint, Model, Price},
    spending::Spending,
};

/// A rendered prompt. What is the same for every transcript is in `system`, for prefix caches.
#[derive(Clone, Debug)]
pub(crate) struct Question {
    pub(crate) stage: Stage,
    pub(crate) system: String,
    pub(crate) user: String,
    /// Another model at the same endpoint, to ask in place of the run's.
    pub(crate) model: Option<String>,
    /// The JSON schema of the reply. It is null where the reply is plain text.
    pub(crate) schema: Value,
    /// Which of several sampled replies this is.
    pub(crate) vote: Option<usize>,
    pub(crate) logprobs: bool,
}

impl Question {
    pub(crate) fn new(stage: Stage, system: String, user: String, schema: Value) -> Self {
        Self { stage, system, user, model: None, schema, vote: None, logprobs: false }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.system.len() + self.user.len()
    }

    fn model_name<'a>(&'a self, model: &'a Model) -> &'a str {
        self.model.as_deref().unwrap_or(model.name_for(self.stage))
    }
}

/// A reply that was understood.
#[derive(Clone, Debug)]
pub(crate) struct Answer<T> {
    pub(crate) value: T,
    pub(crate) usage: Option<Usage>,
    /// The probability of an unsafe verdict, where the server gave log-probabilities.
    pub(crate) score: Option<f64>,
}

/// Why a reply was not understood.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unusable {
    /// The model declined, in its own words.
    Refusal,
    /// What is wrong, worded so that it can be told to the model.
    Malformed(String),
}

/// Why a question has no answer. Messages give our words, and after a colon the server's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Blocked(String),
    #[error("{0}")]
    Failed(String),
    /// The prompt should be written again, to fit this smaller budget.
    #[error("the prompt does not fit the model's context window")]
    TooLong(ContextBudget),
    #[error("waiting for a batch's results")]
    Deferred,
    #[error("the run stopped first")]
    Stopped,
}

impl Failure {
    pub(crate) fn brief(&self) -> String {
        brief(&self.to_string()).into()
    }

    /// Whether it is a block that can cost the account its access.
    pub(crate) fn is_flagged(&self) -> bool {
        matches!(self, Self::Blocked(cause) if brief(cause).ends_with(fault::FLAGGED))
    }
}

/// A failure's message without the server's words, which may quote a transcript. It is safe to log.
pub(crate) fn brief(message: &str) -> &str {
    message.split(':').next().unwrap_or_default()
}
