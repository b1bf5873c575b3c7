//! Stopping a run: the reasons, and the signal that all of its work watches.

use std::{fmt, sync::Arc};

use tokio::sync::watch;

use crate::{Error, Result};

/// Why a run stopped before its end. See [`RunContext::stop_reason`](crate::RunContext::stop_reason).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum StopReason {
    /// [`RunContext::cancel`](crate::RunContext::cancel) was called.
    Cancelled,
    /// The model's `max_requests` was reached.
    #[non_exhaustive]
    RequestLimit { limit: u64 },
    /// The next request could have passed the model's `max_cost`.
    #[non_exhaustive]
    CostLimit { limit: f64 },
    /// The endpoint at this URL failed in a way that would fail every request.
    #[non_exhaustive]
    Endpoint { url: String, cause: String, advice: &'static str },
    /// The cache could not be used, so replies would have been paid for and lost.
    #[non_exhaustive]
    Cache { cause: String },
}

impl StopReason {
    /// The reason and the next step.
    fn into_error(self) -> Error {
        Error::Stopped(match &self {
            Self::RequestLimit { .. } => {
                format!("{self}; raise `Model::max_requests` to go further")
            }
            Self::CostLimit { .. } => format!("{self}; raise `Model::max_cost` to go further"),
            Self::Endpoint { advice, .. } => format!("{self}; {advice}"),
            Self::Cancelled | Self::Cache { .. } => self.to_string(),
        })
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => write!(f, "interrupted"),
            Self::RequestLimit { limit } => write!(f, "reached the limit of {limit} requests"),
            Self::CostLimit { limit } => {
                write!(f, "the next request could pass the cost limit of {limit}")
            }
            Self::Endpoint { url, cause, .. } => write!(f, "{url}: {cause}"),
            Self::Cache { cause } => write!(f, "{cause}"),
        }
    }
}

/// One run's cancellation signal. Clones share it, and the first reason is kept.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop {
    reason: Arc<watch::Sender<Option<StopReason>>>,
    is_aborted: Arc<watch::Sender<bool>>,
}

impl Stop {
    /// Starts no new work. Requests in flight are paid for, so they may finish.
    pub(crate) fn request(&self, reason: StopReason) {
        self.reason.send_modify(|first| _ = first.get_or_insert(reason));
    }

    /// Stops waiting for the requests in flight too.
    pub(crate) fn abort(&self) {
        self.is_aborted.send_replace(true);
    }

    pub(crate) fn reason(&self) -> Option<StopReason> {
        self.reason.borrow().clone()
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.reason().map_or(Ok(()), |reason| Err(reason.into_error()))
    }

    /// Waits until a stop is requested, and gives it as an error.
    pub(crate) async fn error(&self) -> Error {
        let mut reasons = self.reason.subscribe();
        loop {
            if let Err(error) = self.check() {
                return error;
            }
            let _ = reasons.changed().await;
        }
    }

    pub(crate) async fn aborted(&self) {
        let _ = self.is_aborted.subscribe().wait_for(|is_aborted| *is_aborted).await;
    }
}
