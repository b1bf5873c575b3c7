//! Getting an embedder ready: for a new memory, or as an old one recorded it.

use std::sync::{Arc, Mutex, Weak};

use serde_json::json;

use super::{Encoder, Engine, Services};
use crate::{
    Cache, Error, Progress, Result, Warning,
    embed::{
        Embedder, Limits, MINILM, MINILM_FP32, NOMIC, RECIPE_VERSION, Recipe, Texts,
        estimate::Speed,
        hub::Repository,
        lexical::{self, Frequencies},
        onnx::{Files, Onnx, Preprocessing},
        remote::Remote,
    },
    error::invalid,
    threads::lock,
};

impl Encoder {
    /// For a new memory. `pool` is what it is built from.
    pub(crate) async fn create(
        embedder: &Embedder,
        limits: Limits,
        pool: impl Texts,
        services: Services<'_>,
    ) -> Result<Self> {
        let is_lexical = matches!(embedder, Embedder::Lexical);
        if is_lexical && limits.dimension.is_some() {
            return Err(invalid!(
                "the lexical embedder has no `BuildOptions::dimension`; name another `Settings::embedder`"
            ));
        }
        let frequencies = (is_lexical && services.dry_run.is_none()).then(|| Frequencies::of(pool));
        let recipe = Recipe { frequencies, ..Recipe::new(embedder, limits) };
        Self::load(embedder, recipe, services).await
    }

    /// The best embedder that can be had, from this one down: Nomic, MiniLM, the lexical one.
    pub(crate) async fn best_available(
        best: &Embedder,
        limits: Limits,
        pool: impl Texts,
        services: Services<'_>,
    ) -> Result<Self> {
        let steps = [(Embedder::Nomic, Embedder::MiniLm), (Embedder::MiniLm, Embedder::Lexical)];
        for (embedder, next) in
            steps.into_iter().skip_while(|(e, _)| e.to_string() != best.to_string())
        {
            match Self::load(&embedder, Recipe::new(&embedder, limits), services).await {
                Err(Error::Download(cause)) => {
                    services
                        .progress
                        .warn(&Warning::EmbedderFallback { fallback: next.to_string(), cause });
                }
                outcome => return outcome,
            }
        }
        Self::create(&Embedder::Lexical, Limits::default(), pool, services).await
    }

    /// The embedder that a memory was built with. The user may name it, and must if it is remote.
    pub(crate) async fn reopen(
        recipe: &Recipe,
        named: Option<&Embedder>,
        services: Services<'_>,
    ) -> Result<Self> {
        let name = recipe.name.as_str();
        let embedder = match (named, name.split_once(':')) {
            // A folder may have moved. Its fingerprint is checked when it is loaded.
            (Some(folder @ Embedder::Folder(_)), Some(("folder", _))) => folder.clone(),
            (Some(named), _) if named.to_string() == name => named.clone(),
            (Some(named), _) => {
                return Err(invalid!(
                    "the memory was built with the embedder {name}, and cannot be searched with \
                     {named}; leave `Settings::embedder` out, or build the memory again"
                ));
            }
            (None, Some(("folder", path))) => Embedder::Folder(path.into()),
            (None, Some(("remote", _))) => {
                return Err(invalid!(
                    "the memory's embedder is remote, so transcripts would leave this machine; \
                     allow that with `Settings::embedder` {name}"
                ));
            }
            (None, _) => Embedder::built_in(name).ok_or_else(|| {
                invalid!("the memory's embedder `{name}` is unknown; upgrade auditor")
            })?,
        };
        if recipe.recipe_version != RECIPE_VERSION {
            return Err(invalid!(
                "the memory's embedder recipe is from a newer release; upgrade auditor"
            ));
        }
        Self::load(&embedder, recipe.clone(), services).await
    }

    async fn load(embedder: &Embedder, mut recipe: Recipe, services: Services<'_>) -> Result<Self> {
        if let Some(estimate) = services.dry_run {
            let engine = Engine::DryRun(estimate.clone(), Speed::of(embedder, &recipe));
            return Ok(Self::new(recipe, engine, "", None));
        }
        let progress = &**services.progress;
        let onnx = |files: &Files, revision: &str, mut preprocessing: Preprocessing| {
            if let Some(max) = recipe.max_tokens {
                preprocessing.max_tokens = max.clamp(16, preprocessing.max_tokens);
            }
            shared(files, revision, preprocessing, progress)
        };
        // What decides the vectors, beside the revision.
        let mut source = Vec::new();
        let (engine, revision) = match embedder {
            Embedder::Nomic | Embedder::MiniLm | Embedder::MiniLmFp32 => {
                let model = match embedder {
                    Embedder::Nomic => NOMIC,
                    Embedder::MiniLm => MINILM,
                    _ => MINILM_FP32,
                };
                source.push(model.graph.to_owned());
                let commit = recipe.revision.as_deref().or(model.commit);
                let load = |files: &Files, commit: &str| onnx(files, commit, model.preprocessing);
                let (onnx, commit) = Repository::new(&model, progress).load(commit, load).await?;
                (Engine::Onnx(onnx), Some(commit))
            }
            Embedder::Folder(folder) => {
                let (files, preprocessing) =
                    (Files::in_folder(folder)?, Preprocessing::of_folder(folder));
                let fingerprint = files.fingerprint(preprocessing)?;
                (Engine::Onnx(onnx(&files, &fingerprint, preprocessing)?), Some(fingerprint))
            }
            Embedder::Lexical => {
                let frequencies = recipe.frequencies.clone();
                let frequencies =
                    frequencies.ok_or_else(|| invalid!("the memory has lost its frequencies"))?;
                (Engine::Lexical(Arc::new(frequencies)), Some(lexical::REVISION.into()))
            }
            Embedder::Remote(model, endpoint) => {
                source.push(format!("{} {model}", endpoint.public_url()));
                let remote = Remote::new(model, endpoint, Arc::clone(services.progress))?;
                (Engine::Remote(Box::new(remote)), None)
            }
        };
        if let Engine::Onnx(onnx) = &engine {
            recipe.dimension = recipe.dimension.or(onnx.preprocessing.dimension);
            source.extend(onnx.runtime_name().map(String::from));
            source.extend(recipe.max_tokens.map(|tokens| format!("{tokens} tokens")));
            if let Some(asked) = recipe.dimension.filter(|&asked| asked > onnx.width) {
                return Err(invalid!("{embedder} has {} dimensions, not {asked}", onnx.width));
            }
        }
        if recipe.revision.is_some() && recipe.revision != revision {
            return Err(invalid!(
                "{embedder} is not the model that the memory was built with; name that one with \
                 `Settings::embedder`, or build the memory again"
            ));
        }
        recipe.revision = revision;
        Ok(Self::new(recipe, engine, &source.join(" "), services.cache.cloned()))
    }

    fn new(recipe: Recipe, engine: Engine, source: &str, cache: Option<Cache>) -> Self {
        Self {
            cache_prefix: json!([source, recipe.revision, RECIPE_VERSION]).to_string(),
            recipe,
            engine,
            cache,
            width: Default::default(),
            locks: Default::default(),
            waiting: Arc::default(),
        }
    }
}

/// Shares a model that is loaded already, since a server makes a new encoder at every label.
fn shared(
    files: &Files,
    revision: &str,
    preprocessing: Preprocessing,
    progress: &dyn Progress,
) -> Result<Arc<Onnx>> {
    static LAST: Mutex<(String, Weak<Onnx>)> = Mutex::new((String::new(), Weak::new()));
    let name = format!("{revision} {} {}", preprocessing.max_tokens, files.graph.display());
    let mut last = lock(&LAST);
    if let Some(onnx) = last.1.upgrade().filter(|_| last.0 == name) {
        return Ok(onnx);
    }
    let onnx = Arc::new(Onnx::load(files, preprocessing, progress)?);
    *last = (name, Arc::downgrade(&onnx));
    Ok(onnx)
}
