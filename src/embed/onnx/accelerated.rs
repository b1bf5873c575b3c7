//! ONNX Runtime through `fastembed`, on an accelerator where the library has one.

use std::{
    env::consts::{DLL_PREFIX, DLL_SUFFIX},
    fs,
    path::Path,
    sync::{Mutex, OnceLock},
};

use fastembed::{
    AutoDevicePolicy, InitOptionsUserDefined, OutputKey, TextEmbedding, TokenizerFiles,
    UserDefinedEmbeddingModel,
};
use ort::{environment::Environment, ep::CUDA};
use tokenizers::Tokenizer;

use super::{Fallible, Runtime};
use crate::{Progress, Warning, cache::env_path, threads};

const ADVICE: &str =
    "set ORT_DYLIB_PATH to the library of ONNX Runtime 1.24 or later, which PyPI's onnxruntime has";

/// Loads the library before `fastembed` can, since that would panic without it. A library that the
/// user named must load. If none was named or found, the built-in runtime is used.
pub(super) fn environment(progress: &dyn Progress) -> Fallible<Option<Environment>> {
    static LOADED: OnceLock<Result<Option<Environment>, String>> = OnceLock::new();
    let load = || {
        let named = env_path("ORT_DYLIB_PATH");
        let default_name = || format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}").into();
        match ort::init_from(named.clone().unwrap_or_else(default_name)) {
            Ok(library) => {
                library.with_telemetry(false).build().map(Some).map_err(|e| e.to_string())
            }
            Err(error) if named.is_some() => Err(format!("no ONNX Runtime ({error}); {ADVICE}")),
            Err(_) => {
                progress.warn(&Warning::NoAccelerator { advice: ADVICE });
                Ok(None)
            }
        }
    };
    Ok(LOADED.get_or_init(load).clone()?)
}

pub(super) struct Accelerated(Mutex<TextEmbedding>);

impl Accelerated {
    pub(super) fn load(
        environment: Environment,
        graph: &Path,
        tokeniser: Tokenizer,
    ) -> Fallible<Self> {
        // `fastembed` requires tokeniser files. We then replace the tokeniser that it builds.
        let placeholder = TokenizerFiles {
            tokenizer_file: tokeniser.to_string(false)?.into(),
            config_file: "{}".into(),
            special_tokens_map_file: "{}".into(),
            tokenizer_config_file: r#"{"model_max_length": 512, "pad_token": ""}"#.into(),
        };
        let options = InitOptionsUserDefined::new()
            .with_environment(environment)
            .with_execution_providers(vec![CUDA::default().build()])
            .with_auto_device(AutoDevicePolicy::MaxPerformance)
            .with_intra_threads(threads::count());
        let model = UserDefinedEmbeddingModel::new(fs::read(graph)?, placeholder);
        let mut model = TextEmbedding::try_new_from_user_defined(model, options)?;
        model.tokenizer = tokeniser;
        Ok(Self(Mutex::new(model)))
    }
}

impl Runtime for Accelerated {
    fn states(&self, text: &str, _: bool) -> Fallible<(usize, Vec<f32>)> {
        // `fastembed`'s pooling omits Nomic's layer norm, so we pool the raw hidden states.
        let batches = threads::lock(&self.0).transform([text], None)?.into_raw();
        let batch = batches.first().ok_or("the graph has no output")?;
        let states = batch.select_output(&&OutputKey::ByOrder(0))?;
        let &[_, _, width] = states.shape() else {
            return Err("the graph gives no state for each token".into());
        };
        Ok((width, states.iter().copied().collect()))
    }

    fn name(&self) -> Option<&'static str> {
        Some("onnxruntime")
    }
}
