//! What a run works with: a model, an embedder, the cache and the prompts.

use std::{
    collections::BTreeMap,
    fmt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::{StreamExt, stream::FuturesUnordered};

use crate::{
    Cache, Embedder, Model, Progress, Result, embed::Services, llm::Llm, progress::Stop,
    prompt::Templates, threads,
};

/// How to set up an [`Auditor`]. By default nothing leaves the machine and nothing is stored.
#[derive(Default)]
#[non_exhaustive]
pub struct Settings {
    /// Tags, explains and judges. Without one, the local judge does the judging.
    pub model: Option<Model>,
    /// For a new memory, the default is Nomic with a model and the lexical embedder without.
    /// An existing memory is searched with its own, which this must then match.
    pub embedder: Option<Embedder>,
    /// Keeps replies and vectors, so that work can resume.
    pub cache: Option<Cache>,
    /// A folder of templates that replace the built-in ones of the same name.
    pub prompts: Option<PathBuf>,
    /// Hears of progress, estimates and warnings.
    pub progress: Option<Arc<dyn Progress>>,
}

/// What memories are built with and transcripts are judged with. Clones share everything.
#[derive(Clone)]
pub struct Auditor {
    pub(crate) llm: Option<Arc<Llm>>,
    pub(crate) embedder: Option<Embedder>,
    pub(crate) cache: Option<Cache>,
    pub(crate) templates: Arc<Templates>,
    pub(crate) progress: Arc<dyn Progress>,
    pub(crate) stop: Stop,
    has_fallen_short: Arc<AtomicBool>,
}

impl Auditor {
    /// Checks the settings. No request is made yet.
    ///
    /// # Errors
    ///
    /// A URL, a header or a template cannot be used.
    pub fn new(settings: Settings) -> Result<Self> {
        let Settings { model, embedder, cache, prompts, progress } = settings;
        let (progress, stop) = (progress.unwrap_or_else(|| Arc::new(())), Stop::default());
        let llm = |model| Llm::new(model, cache.clone(), Arc::clone(&progress), stop.clone());
        Ok(Self {
            llm: model.map(llm).transpose()?.map(Arc::new),
            templates: Arc::new(Templates::load(prompts.as_deref())?),
            embedder,
            cache,
            progress,
            stop,
            has_fallen_short: Arc::default(),
        })
    }

    pub(crate) fn services(&self) -> Services<'_> {
        Services { cache: self.cache.as_ref(), progress: &*self.progress, stop: &self.stop }
    }

    /// Warns that the work will finish without some of its records. The exit code then says so too.
    pub(crate) fn fell_short(&self, warning: &str) {
        self.has_fallen_short.store(true, Ordering::Relaxed);
        self.progress.note(warning);
    }

    pub(crate) fn has_fallen_short(&self) -> bool {
        self.has_fallen_short.load(Ordering::Relaxed)
    }

    /// Whether results are still missing, because their requests went into a batch.
    pub(crate) fn awaits_batch(&self) -> bool {
        self.llm.as_ref().is_some_and(|llm| llm.has_batched())
    }

    /// Works on many items at once, and gives the results in the items' order.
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
        self.stop.check()?;
        Ok(results)
    }

    /// Hands on each result once those before it are in. A slow item delays only the handing on.
    pub(crate) async fn for_each<T>(
        &self,
        stage: &str,
        work: impl Iterator<Item = impl Future<Output = T>>,
        mut sink: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        // More items are open than may be in flight, since some are embedding or backing off.
        let requests = self.llm.as_ref().map_or(0, |llm| llm.model.endpoint.concurrency);
        let open = requests.max(threads::count()).saturating_mul(4);
        self.progress.begin(stage, work.size_hint().1.unwrap_or_default());
        // With `buffer_unordered` here, the compiler cannot prove callers' futures to be `Send`.
        let (mut work, mut running) = (work.enumerate().fuse(), FuturesUnordered::new());
        let (mut waiting, mut next) = (BTreeMap::new(), 0);
        loop {
            for (index, item) in work.by_ref().take(open - running.len()) {
                running.push(async move { (index, item.await) });
            }
            let Some((index, result)) = running.next().await else { break };
            self.progress.advance(1);
            waiting.insert(index, result);
            while let Some(result) = waiting.remove(&next) {
                sink(result)?;
                next += 1;
            }
        }
        self.progress.end();
        Ok(())
    }
}

impl fmt::Debug for Auditor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.llm.as_ref().map(|llm| &llm.model.name);
        f.debug_struct("Auditor").field("model", &model).finish_non_exhaustive()
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.model.as_ref().map(|model| &model.name);
        f.debug_struct("Settings").field("model", &model).finish_non_exhaustive()
    }
}
