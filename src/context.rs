//! One run's state: its cancellation, its spending, and whether it is a batch or a dry run.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, MutexGuard},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};

use crate::{
    Auditor, Error, Progress, Result, Spending, StopReason, Warning,
    embed::{Estimate, Services},
    llm::{
        Llm, Mode,
        batch::{Batch, holding_requests},
    },
    stop::Stop,
    text::{count, roughly},
    threads::{self, lock},
};

/// A guess that suits hosted models. It is stated wherever it is used.
const SECONDS_PER_CALL: u64 = 5;

/// One run of work on an [`Auditor`]: a build, a job or an experiment. Clones share its state, so
/// another task can cancel it.
///
/// Once it has stopped, it stays stopped. Make a new one to go on from the cache.
#[derive(Clone)]
pub struct RunContext {
    pub(crate) auditor: Auditor,
    pub(crate) llm: Option<Arc<Llm>>,
    pub(crate) stop: Stop,
    /// Only a dry run has one.
    embedding: Option<Estimate>,
}

impl RunContext {
    /// A run that has not stopped and has spent nothing.
    pub fn new(auditor: &Auditor) -> Self {
        Self::with_mode(auditor.clone(), Stop::default(), Mode::Online)
    }

    /// Starts no more work. Requests in flight are paid for, so they finish and are cached. The
    /// work then returns [`Error::Stopped`].
    pub fn cancel(&self) {
        self.stop.request(StopReason::Cancelled);
    }

    /// [`Self::cancel`], without waiting for the requests in flight. Their replies are lost.
    pub fn abort(&self) {
        self.cancel();
        self.stop.abort();
    }

    /// Why the run was told to stop, if it was.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop.reason()
    }

    /// What the run has spent on its model so far.
    pub fn spending(&self) -> Spending {
        self.llm.iter().flat_map(|llm| llm.spending().into_values()).sum()
    }

    /// A run that collects its requests for a batch file, and sends none.
    pub(crate) fn for_batch(auditor: &Auditor) -> Self {
        Self::with_mode(auditor.clone(), Stop::default(), Mode::Batch(Default::default()))
    }

    /// A run that goes through the same code as this one, but sends and embeds nothing. Its
    /// spending is the estimate, and its results are placeholders. It stops when this one does.
    pub(crate) fn dry_run(&self) -> Self {
        Self::with_mode(self.auditor.clone(), self.stop.clone(), Mode::DryRun(Default::default()))
    }

    /// A silent dry run, to estimate work that is about to be done in this context. There is none
    /// where that work costs nothing.
    pub(crate) fn for_estimate(&self) -> Option<Self> {
        (self.llm.is_some() && !self.is_dry_run()).then(|| self.dry_run().silenced())
    }

    /// The same run, reporting nothing.
    pub(crate) fn silenced(mut self) -> Self {
        self.auditor.progress = Arc::new(());
        self
    }

    fn with_mode(auditor: Auditor, stop: Stop, mode: Mode) -> Self {
        let embedding = matches!(mode, Mode::DryRun(_)).then(Estimate::default);
        let llm = |client| Arc::new(Llm::new(client, auditor.cache.clone(), stop.clone(), mode));
        Self { llm: auditor.client.clone().map(llm), auditor, stop, embedding }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.embedding.is_some()
    }

    /// What a dry run would have embedded on this machine, in words.
    pub(crate) fn describe_embedding(&self) -> Option<String> {
        self.embedding.as_ref()?.describe()
    }

    /// A dry run's spending in words, with the time that it would take.
    pub(crate) fn describe_estimate(&self) -> String {
        let total = self.spending();
        let concurrency = self.auditor.model().map_or(1, |model| model.endpoint.concurrency.max(1));
        let seconds = total.requests.div_ceil(concurrency as u64) * SECONDS_PER_CALL;
        format!(
            "about {}, {}; {} if a call takes {SECONDS_PER_CALL} s. Cached replies are free.",
            count(total.requests as usize, "call"),
            total.describe_usage(),
            roughly(Duration::from_secs(seconds)),
        )
    }

    pub(crate) fn progress(&self) -> &dyn Progress {
        &*self.auditor.progress
    }

    /// A dry run's notes and warnings would describe placeholders, so they are dropped.
    pub(crate) fn note(&self, message: &str) {
        if !self.is_dry_run() {
            self.progress().note(message);
        }
    }

    pub(crate) fn warn(&self, warning: Warning) {
        if !self.is_dry_run() {
            self.progress().warn(&warning);
        }
    }

    pub(crate) fn services(&self) -> Services<'_> {
        Services {
            cache: self.auditor.cache.as_ref(),
            progress: &self.auditor.progress,
            dry_run: self.embedding.as_ref(),
        }
    }

    /// Waits for work that does not watch for a stop, such as a download, until one is requested.
    pub(crate) async fn cancellable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.stop.error() => Err(error),
            outcome = work => outcome,
        }
    }

    /// Runs one long computation on the thread pool. A stop ends the wait, not the computation.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        stage: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.progress().begin(stage, 0);
        let crashed = |cause| Error::Stopped(format!("{stage}: {cause}"));
        let outcome = self.cancellable(async { threads::run(work).await.map_err(crashed) }).await;
        self.progress().end();
        outcome
    }

    /// [`Self::for_each`], with the results collected.
    pub(crate) async fn map<T>(
        &self,
        stage: &str,
        work: impl ExactSizeIterator<Item = impl Future<Output = T>>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::with_capacity(work.len());
        let keep = |result| {
            results.push(result);
            Ok(())
        };
        self.for_each(stage, work, keep).await?;
        Ok(results)
    }

    /// Runs the items concurrently, and gives `sink` their results in order. A slow item delays
    /// only that delivery.
    ///
    /// Every item runs, even after a stop, so that each has a result. The error comes at the end,
    /// as does [`Error::AwaitingBatch`] where an item's request went into a batch.
    pub(crate) async fn for_each<T>(
        &self,
        stage: &str,
        work: impl Iterator<Item = impl Future<Output = T>>,
        mut sink: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        // More items run than requests may be in flight, since some are embedding or backing off.
        let requests = self.auditor.model().map_or(0, |model| model.endpoint.concurrency);
        let limit = requests.max(threads::count()).saturating_mul(4);
        let deferred_before = self.deferred();
        self.progress().begin(stage, work.size_hint().1.unwrap_or_default());
        // With `buffer_unordered` here, the compiler cannot prove callers' futures to be `Send`.
        let mut running = FuturesUnordered::new();
        let mut work = work.enumerate().fuse();
        let mut finished = BTreeMap::new();
        let mut next = 0;
        loop {
            for (index, item) in work.by_ref().take(limit - running.len()) {
                running.push(holding_requests(item).map(move |result| (index, result)));
            }
            let Some((index, result)) = running.next().await else { break };
            self.progress().advance(1);
            finished.insert(index, result);
            while let Some((result, requests)) = finished.remove(&next) {
                if let Some(mut batch) = self.batch() {
                    batch.extend(requests);
                }
                sink(result).inspect_err(|_| self.progress().end())?;
                next += 1;
            }
        }
        self.progress().end();
        self.stop.check()?;
        if self.deferred() > deferred_before { Err(Error::AwaitingBatch) } else { Ok(()) }
    }

    /// The requests so far, where this run collects them for a batch file.
    pub(crate) fn batch(&self) -> Option<MutexGuard<'_, Batch>> {
        self.llm.as_ref()?.batch().map(lock)
    }

    /// How many questions have gone into the batch.
    fn deferred(&self) -> usize {
        self.batch().map_or(0, |batch| batch.deferred)
    }
}

impl fmt::Debug for RunContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunContext")
            .field("stop_reason", &self.stop_reason())
            .finish_non_exhaustive()
    }
}
