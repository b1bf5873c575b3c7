//! The arguments that several functions share, and the library's values for them.

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf, sync::Arc, time::Duration};

use agent_auditor::{
    self as library, Auditor, BuildOptions, Cache, Endpoint, Error, Input, Memory, Policy, Price,
    Progress, Result, Settings,
};
use pyo3::{prelude::*, pybacked::PyBackedBytes};
use serde::de::DeserializeOwned;

use crate::{
    events::Events,
    task::{Session, json},
};

/// A path, or a name and JSON Lines.
#[derive(FromPyObject)]
pub(crate) enum Source {
    Path(PathBuf),
    Bytes(String, PyBackedBytes),
}

impl From<Source> for Input {
    fn from(source: Source) -> Self {
        match source {
            Source::Path(path) => path.into(),
            Source::Bytes(name, bytes) => Self::bytes(name, &*bytes),
        }
    }
}

pub(crate) fn inputs_of(sources: Vec<Source>) -> Vec<Input> {
    sources.into_iter().map(Into::into).collect()
}

/// A run file, or a name and a JSON array of rows.
#[derive(FromPyObject)]
pub(crate) enum Run {
    Path(PathBuf),
    Rows(String, String),
}

impl Run {
    pub(crate) fn load(self, progress: &dyn Progress) -> Result<library::Run> {
        match self {
            Self::Path(path) => library::Run::read(path, progress),
            Self::Rows(name, rows) => match serde_json::from_str(&rows) {
                Ok(verdicts) => Ok(library::Run::new(name, verdicts)),
                Err(error) => Err(Error::Invalid(format!("`{name}` is not a run's rows: {error}"))),
            },
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Labels {
    sheets: Vec<Source>,
    column: Option<String>,
    yes_means: Option<String>,
}

impl Labels {
    pub(crate) fn load(self) -> Result<library::Labels> {
        let mut labels = library::Labels::from_sheets(self.sheets);
        labels.column = self.column;
        labels.yes_means = self.yes_means.map(|word| named("yes_means", &word)).transpose()?;
        Ok(labels)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Model {
    name: String,
    base_url: Option<String>,
    api_key: Option<String>,
    headers: BTreeMap<String, String>,
    concurrency: Option<NonZeroUsize>,
    timeout: Option<f64>,
    retries: Option<u32>,
    context_window: Option<NonZeroUsize>,
    max_tokens: Option<NonZeroUsize>,
    /// A JSON object.
    extra: String,
    price: Option<[f64; 2]>,
    max_cost: Option<f64>,
    max_requests: Option<u64>,
    prompts: Option<PathBuf>,
    cache: bool,
}

impl Model {
    fn load(self) -> Result<library::Model> {
        let mut endpoint = Endpoint::from_env();
        endpoint.base_url = self.base_url.unwrap_or(endpoint.base_url);
        endpoint.api_key = self.api_key.or(endpoint.api_key);
        endpoint.headers = self.headers.into_iter().collect();
        endpoint.concurrency = self.concurrency.map_or(endpoint.concurrency, NonZeroUsize::get);
        endpoint.retries = self.retries.unwrap_or(endpoint.retries);
        if let Some(seconds) = self.timeout {
            // The library refuses a time-out of 0.
            endpoint.timeout = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        }
        let mut model = library::Model::new(self.name, endpoint);
        model.context_window = self.context_window.map_or(model.context_window, NonZeroUsize::get);
        model.max_tokens = self.max_tokens.map(NonZeroUsize::get);
        model.extra_fields = json(serde_json::from_str(&self.extra))?;
        model.price = self.price.map(|[input, output]| Price::per_million(input, output));
        model.max_cost = self.max_cost;
        model.max_requests = self.max_requests;
        Ok(model)
    }
}

/// The model and the embedder.
#[derive(Default, FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Setup {
    model: Option<Model>,
    /// A built-in one, or a folder.
    embedder: Option<String>,
    remote_embedder: Option<Model>,
}

impl Setup {
    pub(crate) fn has_model(&self) -> bool {
        self.model.is_some()
    }

    pub(crate) fn open(self, memory: Option<&Memory>) -> Result<Session> {
        self.open_with(|settings| settings.needs_cache(memory))
    }

    pub(crate) fn open_with(self, needs_cache: impl FnOnce(&Settings) -> bool) -> Result<Session> {
        let may_cache = self.model.iter().chain(&self.remote_embedder).all(|model| model.cache);
        let events = Arc::new(Events::default());
        let mut settings = Settings::default();
        settings.progress = Some(events.clone());
        settings.prompts = self.model.as_ref().and_then(|model| model.prompts.clone());
        settings.model = self.model.map(Model::load).transpose()?;
        settings.embedder = match self.remote_embedder.map(Model::load).transpose()? {
            Some(model) => Some(library::Embedder::Remote(model.name, model.endpoint)),
            None => self.embedder.as_deref().map(library::Embedder::local).transpose()?,
        };
        settings.cache = Some(if may_cache && needs_cache(&settings) {
            Cache::open(Cache::default_directory())?
        } else {
            Cache::temporary()?
        });
        Ok(Session { auditor: Auditor::new(settings)?, events })
    }
}

/// How shots are chosen.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Selection {
    pub(crate) policy: Option<String>,
    shots: Option<NonZeroUsize>,
    select: Option<String>,
    seed: u64,
}

impl Selection {
    pub(crate) fn apply(&self, options: &mut BuildOptions) -> Result<()> {
        options.policy = self.policy()?.unwrap_or_default();
        options.shots = self.shots.map(NonZeroUsize::get);
        options.seed = self.seed;
        if let Some(select) = &self.select {
            options.selection = named("select", select)?;
            options.keep_few_labels = false;
        }
        Ok(())
    }

    pub(crate) fn policy(&self) -> Result<Option<Policy>> {
        self.policy.as_deref().map(Policy::load).transpose()
    }
}

/// The variant of an enum that a word names.
pub(crate) fn named<T: DeserializeOwned>(argument: &str, word: &str) -> Result<T> {
    serde_json::from_value(word.into())
        .map_err(|error| Error::Invalid(format!("`{argument}`: {error}")))
}
