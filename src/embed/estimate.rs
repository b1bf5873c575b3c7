//! How long embedding would take, for a dry run, which loads no model.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Embedder, Recipe, onnx::Preprocessing};
use crate::{
    text::{count, roughly},
    threads::{self, lock},
};

/// WordPiece, on a mix of prose and JSON.
const BYTES_PER_TOKEN: usize = 3;

/// The distinct texts that a dry run would have embedded. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Estimate(Arc<Mutex<(HashSet<u64>, Duration)>>);

/// A model's usual speed on one core.
#[derive(Clone, Copy, Debug)]
pub(super) struct Speed {
    per_token: Duration,
    max_tokens: usize,
}

impl Speed {
    /// A folder that is not Nomic is taken to be as quick as MiniLM with its original weights.
    pub(super) fn of(embedder: &Embedder, recipe: &Recipe) -> Option<Self> {
        let preprocessing = embedder.preprocessing()?;
        let microseconds = match embedder {
            _ if preprocessing == Preprocessing::NOMIC => 3000,
            Embedder::MiniLm => 300,
            _ => 400,
        };
        let max_tokens = recipe.max_tokens.unwrap_or(preprocessing.max_tokens);
        Some(Self { per_token: Duration::from_micros(microseconds), max_tokens })
    }
}

impl Estimate {
    pub(super) fn add(&self, speed: Speed, text: &str) {
        let (seen, time) = &mut *lock(&self.0);
        let seed = speed.per_token.subsec_micros().into();
        if !text.is_empty() && seen.insert(xxh3_64_with_seed(text.as_bytes(), seed)) {
            *time +=
                speed.per_token * text.len().div_ceil(BYTES_PER_TOKEN).min(speed.max_tokens) as u32;
        }
    }

    /// In words. There are none where no model would run on this machine.
    pub(crate) fn describe(&self) -> Option<String> {
        let (seen, time) = &*lock(&self.0);
        let (texts, cores) = (count(seen.len(), "text"), threads::count());
        let elapsed = roughly(time.div_f64(cores as f64).max(Duration::from_secs(1)));
        (!seen.is_empty())
            .then(|| format!("{texts}, in roughly {elapsed} on {}", count(cores, "core")))
    }
}
