//! How long work reports on itself, and how it is asked to stop.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::sync::watch;

use crate::{Error, Result, Warning};

/// Hears how long work is going. Every method has a default.
pub trait Progress: Send + Sync {
    /// Something for the user to read, such as an estimate.
    fn note(&self, _message: &str) {}
    /// A fallback, a skipped file or the like. Unless it is overridden, it becomes a note.
    fn warn(&self, warning: &Warning) {
        self.note(&format!("warning: {warning}"));
    }
    /// A stage of `total` items has begun. It is 0 where the number is not known.
    fn begin(&self, _stage: &str, _total: usize) {}
    /// So many more items of the stage are done.
    fn advance(&self, _items: usize) {}
    /// The stage is over.
    fn end(&self) {}
}

impl Progress for () {}

/// Why a run must stop, once anything has decided that it must. The first reason stands.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop {
    reason: Arc<watch::Sender<Option<String>>>,
    abandoned: Arc<watch::Sender<bool>>,
    is_waived: Arc<AtomicBool>,
    last_waived: Arc<watch::Sender<Option<String>>>,
}

impl Stop {
    /// Starts no new work. Requests in flight are paid for, so they may finish.
    pub(crate) fn request(&self, reason: impl Into<String>) {
        if self.is_waived.load(Relaxed) {
            self.last_waived.send_replace(Some(reason.into()));
        } else {
            self.reason.send_modify(|first| _ = first.get_or_insert(reason.into()));
        }
    }

    /// For a server, which must outlast its endpoint's bad hour: from now on, what would have
    /// stopped a run fails only the work that met it.
    pub(crate) fn waive(&self) {
        self.is_waived.store(true, Relaxed);
    }

    /// The latest reason that would have stopped a run.
    pub(crate) fn last_waived(&self) -> Option<String> {
        self.last_waived.borrow().clone()
    }

    /// Stops waiting for the requests in flight too.
    pub(crate) fn abandon(&self) {
        self.abandoned.send_replace(true);
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.reason.borrow().clone().map_or(Ok(()), |reason| Err(Error::Stopped(reason)))
    }

    pub(crate) async fn requested(&self) {
        let _ = self.reason.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) async fn abandoned(&self) {
        let _ = self.abandoned.subscribe().wait_for(|abandoned| *abandoned).await;
    }
}
