//! Turning text into vectors.

mod encoder;
mod estimate;
mod hub;
pub(crate) mod lexical;
mod onnx;
mod postings;
mod remote;
pub(crate) mod vector;
pub(crate) mod views;

use std::{fmt, path::PathBuf};

use rayon::iter::IndexedParallelIterator;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    encoder::{Encoder, Services},
    estimate::Estimate,
    postings::Postings,
    vector::Vector,
    views::Views,
};
use self::{lexical::Frequencies, onnx::Preprocessing};
use crate::{Endpoint, Result, error::invalid};

/// What turns text into vectors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Embedder {
    /// Nomic Embed v1.5 at 512 dimensions, as in the paper. It is downloaded once.
    Nomic,
    /// all-MiniLM-L6-v2 with 8-bit weights: smaller and much quicker. It is downloaded once.
    MiniLm,
    /// The same with its original weights, which suit an accelerator better.
    MiniLmFp32,
    /// Weighted words and word pairs. It needs no download.
    Lexical,
    /// A folder with `tokenizer.json` and an ONNX graph.
    Folder(PathBuf),
    /// A named model at an embeddings endpoint. Transcripts are sent there.
    Remote(String, Endpoint),
}

impl Embedder {
    /// A built-in embedder by its name, or a model folder.
    ///
    /// # Errors
    ///
    /// It is neither.
    pub fn local(name: &str) -> Result<Self> {
        let folder =
            || std::fs::canonicalize(name.trim_start_matches("folder:")).ok().map(Self::Folder);
        Self::built_in(name).or_else(folder).ok_or_else(|| {
            invalid!(
                "the embedder `{name}` is not a folder, nor nomic, minilm, minilm-fp32, lexical or `Embedder::Remote`"
            )
        })
    }

    pub(crate) fn built_in(name: &str) -> Option<Self> {
        [Self::Nomic, Self::MiniLm, Self::MiniLmFp32, Self::Lexical]
            .into_iter()
            .find(|known| known.to_string() == name)
    }

    /// There is none unless it is a model that runs on this machine.
    fn preprocessing(&self) -> Option<Preprocessing> {
        match self {
            Self::Nomic => Some(NOMIC.preprocessing),
            Self::MiniLm | Self::MiniLmFp32 => Some(MINILM.preprocessing),
            Self::Folder(folder) => Some(Preprocessing::of_folder(folder)),
            Self::Lexical | Self::Remote(..) => None,
        }
    }
}

impl fmt::Display for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nomic => write!(f, "nomic"),
            Self::MiniLm => write!(f, "minilm"),
            Self::MiniLmFp32 => write!(f, "minilm-fp32"),
            Self::Lexical => write!(f, "lexical"),
            Self::Folder(path) => write!(f, "folder:{}", path.display()),
            Self::Remote(model, _) => write!(f, "remote:{model}"),
        }
    }
}

/// The texts of each transcript in a pool, computed lazily.
pub(crate) trait Texts: IndexedParallelIterator<Item: AsRef<[String]>> {}

impl<T: IndexedParallelIterator<Item: AsRef<[String]>>> Texts for T {}

/// Every setting that affects a text's vector. A memory stores it, and queries must use the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    /// An [`Embedder`], as it displays. It never holds a URL.
    pub(crate) name: String,
    /// A commit, a folder's fingerprint, or the lexical hash. `None` for a remote embedder.
    pub(crate) revision: Option<String>,
    /// The version of our own preprocessing of texts and vectors.
    pub(crate) recipe_version: u32,
    pub(crate) dimension: Option<usize>,
    /// Where it reads less of a text than the model could.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_tokens: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    frequencies: Option<Frequencies>,
}

/// How much an embedder for a new memory reads and gives.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) dimension: Option<usize>,
    /// Whether Nomic reads only the start of each text, so that a run need not wait for it.
    pub(crate) is_brief: bool,
}

impl Recipe {
    pub(crate) fn minilm() -> Self {
        Self {
            revision: MINILM.commit.map(Into::into),
            ..Self::new(&Embedder::MiniLm, Limits::default())
        }
    }

    /// Loading the embedder fills in the rest.
    fn new(embedder: &Embedder, Limits { dimension, is_brief }: Limits) -> Self {
        let is_nomic = embedder.preprocessing() == Some(Preprocessing::NOMIC);
        Self {
            name: embedder.to_string(),
            revision: None,
            recipe_version: RECIPE_VERSION,
            dimension,
            max_tokens: (is_brief && is_nomic).then_some(BRIEF_TOKENS),
            frequencies: None,
        }
    }
}

const RECIPE_VERSION: u32 = 1;
/// Nomic takes about 3 ms a token, so three views of this length take under a second.
const BRIEF_TOKENS: usize = 96;

/// A model on the Hugging Face hub.
struct HubModel {
    repository: &'static str,
    /// Without one, a new memory takes `main` and records its commit.
    commit: Option<&'static str>,
    graph: &'static str,
    preprocessing: Preprocessing,
}

const NOMIC: HubModel = HubModel {
    repository: "nomic-ai/nomic-embed-text-v1.5",
    commit: None,
    graph: "onnx/model.onnx",
    preprocessing: Preprocessing::NOMIC,
};
const MINILM: HubModel = HubModel {
    repository: "Xenova/all-MiniLM-L6-v2",
    commit: Some("751bff37182d3f1213fa05d7196b954e230abad9"),
    // Its weights use only 7 bits, so sums do not saturate on processors without VNNI.
    graph: "onnx/model_quantized.onnx",
    preprocessing: Preprocessing::MINILM,
};
const MINILM_FP32: HubModel = HubModel { graph: "onnx/model.onnx", ..MINILM };
