//! An embedder that is loaded and ready, behind the cache.

mod load;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::future::try_join_all;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Estimate, Recipe, Vector,
    estimate::Speed,
    lexical::Frequencies,
    onnx::Onnx,
    remote::{INPUTS_PER_REQUEST, Remote},
};
use crate::{
    Cache, Progress, Result, StopReason,
    cache::Kind,
    digest::digest,
    llm::Failure,
    stop::Stop,
    threads::{self, KeyedLock},
};

/// What an encoder borrows from the run around it.
#[derive(Clone, Copy)]
pub(crate) struct Services<'a> {
    pub(crate) cache: Option<&'a Cache>,
    pub(crate) progress: &'a Arc<dyn Progress>,
    /// In a dry run, no embedder is downloaded, loaded or called, and texts are counted here.
    pub(crate) dry_run: Option<&'a Estimate>,
}

pub(crate) struct Encoder {
    pub(crate) recipe: Recipe,
    engine: Engine,
    /// Separates this embedder's cache entries from any other's.
    cache_prefix: String,
    cache: Option<Cache>,

    width: OnceLock<usize>,
    locks: KeyedLock,
    /// Each text that is waiting for a thread holds a clone, so a cancelled one stops counting.
    waiting: Arc<()>,
}

enum Engine {
    Lexical(Arc<Frequencies>),
    Onnx(Arc<Onnx>),
    Remote(Box<Remote>),
    /// Gives empty vectors.
    DryRun(Estimate, Option<Speed>),
}

impl Encoder {
    pub(crate) fn is_local_model(&self) -> bool {
        matches!(self.engine, Engine::Onnx(_))
    }

    /// Roughly how long embedding these texts on this machine will take.
    pub(crate) fn time_for(&self, texts: impl Iterator<Item = String>) -> Duration {
        let Engine::Onnx(onnx) = &self.engine else { return Duration::ZERO };
        let mut seen = HashSet::new();
        let new = texts
            .filter(|text| seen.insert(xxh3_64(text.as_bytes())) && self.cached(text).is_none());
        new.map(|text| onnx.time_for(&text)).sum::<Duration>() / threads::count() as u32
    }

    /// In a dry run, counts texts that a real one would embed.
    pub(crate) fn expect<T: IntoIterator<Item: AsRef<str>>>(&self, texts: impl FnOnce() -> T) {
        if let Engine::DryRun(estimate, Some(speed)) = &self.engine {
            texts().into_iter().for_each(|text| estimate.add(*speed, text.as_ref().trim()));
        }
    }

    /// One vector for each text.
    pub(crate) async fn embed(
        &self,
        stop: &Stop,
        texts: &[impl AsRef<str>],
    ) -> Result<Vec<Vector>, Failure> {
        let texts: Vec<&str> = texts.iter().map(|text| text.as_ref().trim()).collect();
        if let Engine::DryRun(..) = self.engine {
            self.expect(|| &texts);
            return Ok(vec![Vector::EMPTY; texts.len()]);
        }
        if let Engine::Lexical(frequencies) = &self.engine {
            let frequencies = Arc::clone(frequencies);
            let texts: Vec<_> = texts.into_iter().map(str::to_owned).collect();
            let embed = move || texts.iter().map(|text| frequencies.embed(text)).collect();
            return threads::run(embed).await.map_err(Failure::Failed);
        }
        let (mut known, mut new, mut held) =
            (HashMap::from([("", Vec::new())]), Vec::new(), Vec::new());
        // Locks are taken in the texts' order, so that two callers cannot deadlock.
        for text in BTreeSet::from_iter(texts.iter().copied().filter(|text| !text.is_empty())) {
            let guard = self.locks.lock(&self.key(text)).await;
            if let Some(vector) = self.cached(text) {
                known.insert(text, vector);
            } else {
                new.push(text);
                held.push(guard);
            }
        }
        let computed =
            try_join_all(new.chunks(INPUTS_PER_REQUEST).map(|chunk| self.compute(stop, chunk)));
        known.extend(new.iter().copied().zip(computed.await?.into_iter().flatten()));
        drop(held);

        let mut widths = known.values().map(Vec::len).filter(|&width| width > 0);
        if !widths.all(|width| width == *self.width.get_or_init(|| width)) {
            return Err(Failure::Failed(
                "the embedder's vectors have changed in length; clear the cached vectors".into(),
            ));
        }
        // The cache holds whole vectors, so that every dimension shares them.
        Ok(texts.iter().map(|text| Vector::cut(&known[text], self.recipe.dimension)).collect())
    }

    async fn compute(&self, stop: &Stop, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure> {
        stop.check().map_err(|_| Failure::Stopped)?;
        let vectors = match &self.engine {
            Engine::Remote(remote) => Box::pin(remote.embed(stop, texts)).await?,
            Engine::Onnx(onnx) => {
                try_join_all(texts.iter().map(|&text| {
                    let (onnx, text, stop) = (Arc::clone(onnx), text.to_owned(), stop.clone());
                    let waiting = Arc::clone(&self.waiting);
                    let embed = move || {
                        let is_last = Arc::strong_count(&waiting) == 2;
                        drop(waiting);
                        stop.check().map_err(|_| Failure::Stopped)?;
                        onnx.embed(&text, is_last)
                            .map_err(|e| Failure::Failed(format!("cannot embed: {e}")))
                    };
                    async { threads::run(embed).await.map_err(Failure::Failed)? }
                }))
                .await?
            }
            Engine::Lexical(_) | Engine::DryRun(..) => Vec::new(),
        };
        for (cache, (text, vector)) in self.cache.iter().cycle().zip(texts.iter().zip(&vectors)) {
            let bytes: Vec<u8> = vector.iter().flat_map(|value| value.to_le_bytes()).collect();
            if let Err(error) = cache.put(Kind::Vectors, &self.key(text), &bytes) {
                stop.request(StopReason::Cache { cause: error.to_string() });
            }
        }
        Ok(vectors)
    }

    fn cached(&self, text: &str) -> Option<Vec<f32>> {
        let bytes = self.cache.as_ref()?.get(&self.key(text)).ok()??;
        Some(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    fn key(&self, text: &str) -> String {
        digest([&self.cache_prefix, text.trim()])
    }
}
