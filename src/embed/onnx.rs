//! A sentence embedder in ONNX form.
//!
//! Texts go through the graph one at a time. A batch is no quicker on a CPU, and it would make a
//! text's vector depend on the others in it.

#[cfg(feature = "fastembed")]
mod accelerated;
mod built_in;
mod preprocessing;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};
use tokenizers::{Tokenizer, TruncationParams};

use self::built_in::BuiltIn;
pub(super) use self::preprocessing::Preprocessing;
use crate::{Error, Progress, Result, digest::hex, error::invalid, text::head};

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs a graph.
trait Runtime: Send + Sync {
    /// The hidden size, and the tokens' hidden states as one flat array.
    fn states(&self, text: &str, is_last: bool) -> Fallible<(usize, Vec<f32>)>;

    /// Part of the cache key, if its vectors may differ from the built-in runtime's.
    fn name(&self) -> Option<&'static str>;
}

pub(super) struct Files {
    pub(super) graph: PathBuf,
    pub(super) tokeniser: PathBuf,
}

impl Files {
    pub(super) fn in_folder(folder: &Path) -> Result<Self> {
        let found = |name: &str| Some(folder.join(name)).filter(|path| path.is_file());
        match (found("model.onnx").or_else(|| found("onnx/model.onnx")), found("tokenizer.json")) {
            (Some(graph), Some(tokeniser)) => Ok(Self { graph, tokeniser }),
            _ => Err(invalid!(
                "{} is not a model folder: it needs tokenizer.json, and model.onnx or onnx/model.onnx",
                folder.display()
            )),
        }
    }

    /// Identifies a model, wherever its folder is moved to.
    pub(super) fn fingerprint(&self, preprocessing: Preprocessing) -> Result<String> {
        let mut hasher = Sha256::new();
        for path in [&self.graph, &self.tokeniser] {
            File::open(path)
                .and_then(|mut file| io::copy(&mut file, &mut hasher))
                .map_err(Error::reading(path))?;
        }
        let Preprocessing { prefix, max_tokens, first_token, .. } = preprocessing;
        hasher.update(format!("{prefix} {max_tokens} {first_token}"));
        Ok(hex(&hasher.finalize()))
    }
}

pub(super) struct Onnx {
    runtime: Box<dyn Runtime>,
    pub(super) preprocessing: Preprocessing,
    pub(super) width: usize,
    /// How long one token took on one core, when the model was loaded.
    per_token: Duration,
}

impl Onnx {
    pub(super) fn load(
        files: &Files,
        preprocessing: Preprocessing,
        progress: &dyn Progress,
    ) -> Result<Self> {
        const PROBE_TOKENS: u32 = 100;
        let load = || -> Fallible<Self> {
            let mut tokeniser = Tokenizer::from_file(&files.tokeniser)?;
            let truncation =
                TruncationParams { max_length: preprocessing.max_tokens, ..Default::default() };
            tokeniser.with_padding(None).with_truncation(Some(truncation))?;
            let runtime = runtime(&files.graph, tokeniser, progress)?;
            let onnx = Self { runtime, preprocessing, width: 0, per_token: Duration::ZERO };
            let started = Instant::now();
            let width = onnx.embed(&"test ".repeat(PROBE_TOKENS as usize), false)?.len();
            Ok(Self { width, per_token: started.elapsed() / PROBE_TOKENS, ..onnx })
        };
        load()
            .map_err(|cause| invalid!("cannot use the embedder {}: {cause}", files.graph.display()))
    }

    pub(super) fn runtime_name(&self) -> Option<&'static str> {
        self.runtime.name()
    }

    /// Roughly how long one core takes to embed a text.
    pub(super) fn time_for(&self, text: &str) -> Duration {
        self.per_token * (text.len() / 4).min(self.preprocessing.max_tokens) as u32
    }

    /// `is_last` means that no other text is queued, so all cores may be used. It does not change
    /// the vector.
    pub(super) fn embed(&self, text: &str, is_last: bool) -> Fallible<Vec<f32>> {
        // The model reads only the start, and tokenising the rest of a huge text would take longer.
        let text =
            [self.preprocessing.prefix, head(text, self.preprocessing.max_tokens * 32)].concat();
        let (width, states) = self.runtime.states(&text, is_last)?;
        if states.is_empty() || !states.iter().all(|value| value.is_finite()) {
            return Err("the graph gave no usable numbers".into());
        }
        Ok(self.preprocessing.pool(&states, width))
    }
}

#[cfg_attr(not(feature = "fastembed"), expect(unused_variables))]
fn runtime(
    graph: &Path,
    tokeniser: Tokenizer,
    progress: &dyn Progress,
) -> Fallible<Box<dyn Runtime>> {
    #[cfg(feature = "fastembed")]
    if let Some(environment) = accelerated::environment(progress)? {
        return Ok(Box::new(accelerated::Accelerated::load(environment, graph, tokeniser)?));
    }
    Ok(Box::new(BuiltIn::load(graph, tokeniser)?))
}

#[cfg(test)]
mod tests;
