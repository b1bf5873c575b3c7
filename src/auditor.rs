//! The resources that runs share: a model's client, an embedder, the cache and the prompts.

use std::{fmt, path::PathBuf, sync::Arc};

use crate::{
    Cache, Embedder, Model, Progress, Result, llm::Client, progress::LogWarnings, prompt::Templates,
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
    /// Receives progress, estimates and warnings. Without it, warnings are logged with `tracing`.
    pub progress: Option<Arc<dyn Progress>>,
}

/// What memories are built with and transcripts are judged with. Clones share everything.
///
/// It holds no run's state, so it can be used again after a run has stopped. That state is in a
/// [`RunContext`](crate::RunContext).
#[derive(Clone)]
pub struct Auditor {
    pub(crate) client: Option<Arc<Client>>,
    pub(crate) embedder: Option<Embedder>,
    pub(crate) cache: Option<Cache>,
    pub(crate) templates: Arc<Templates>,
    pub(crate) progress: Arc<dyn Progress>,
}

impl Auditor {
    /// Checks the settings. No request is made yet.
    ///
    /// # Errors
    ///
    /// A URL, a header or a template cannot be used.
    pub fn new(settings: Settings) -> Result<Self> {
        let Settings { model, embedder, cache, prompts, progress } = settings;
        let progress = progress.unwrap_or_else(|| Arc::new(LogWarnings));
        let client = model.map(|model| Client::new(model, Arc::clone(&progress))).transpose()?;
        Ok(Self {
            client: client.map(Arc::new),
            templates: Arc::new(Templates::load(prompts.as_deref())?),
            embedder,
            cache,
            progress,
        })
    }

    pub(crate) fn model(&self) -> Option<&Model> {
        self.client.as_ref().map(|client| &client.model)
    }
}

impl fmt::Debug for Auditor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.model().map(|model| &model.name);
        f.debug_struct("Auditor").field("model", &model).finish_non_exhaustive()
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.model.as_ref().map(|model| &model.name);
        f.debug_struct("Settings").field("model", &model).finish_non_exhaustive()
    }
}
