//! Progress reports from long work.

use crate::Warning;

/// Receives progress, notes and warnings. Every method has a default.
pub trait Progress: Send + Sync {
    /// Something for the user to read, such as an estimate.
    fn note(&self, _message: &str) {}
    /// A fallback, a skipped file or the like. Unless it is overridden, it becomes a note.
    fn warn(&self, warning: &Warning) {
        self.note(&format!("warning: {warning}"));
    }
    /// A stage of `total` items has begun. It is 0 where the number is not known.
    fn begin(&self, _stage: &str, _total: usize) {}
    /// This many more items of the stage are done.
    fn advance(&self, _items: usize) {}
    /// The stage is over.
    fn end(&self) {}
}

impl Progress for () {}

/// What is used where the caller has set no [`Progress`].
pub(crate) struct LogWarnings;

impl Progress for LogWarnings {
    fn warn(&self, warning: &Warning) {
        tracing::warn!("{warning}");
    }
}
