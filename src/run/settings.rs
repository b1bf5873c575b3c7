//! `RUN.settings.json`: what it takes to repeat a run, and to tell that it is whole.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{Auditor, JudgeOptions, Memory, Result, digest::digest, embed::Recipe, files};

const FORMAT_VERSION: u32 = 1;
/// The key that says how many rows were written.
pub(super) const ROWS: &str = "rows";

/// The settings of a run. `memory` comes with the embedder that searched it. API keys,
/// headers and extra fields that may hold a key are left out.
pub(crate) fn describe(
    auditor: &Auditor,
    memory: Option<(&Memory, &Recipe)>,
    options: &JudgeOptions,
) -> Result<Value> {
    let is_secret = |name: &str| {
        ["key", "secret", "password", "auth"].iter().any(|word| name.to_lowercase().contains(word))
    };
    let model = auditor.model().map(|model| {
        let mut extra = model.extra_fields.clone();
        extra.retain(|name, _| !is_secret(name));
        json!({
            "name": model.name,
            "tag_model": model.tag_model,
            "base_url": model.endpoint.public_url(),
            "context_window": model.context_window,
            "max_tokens": model.max_tokens,
            "extra": extra,
            "prompts": auditor.templates.digest,
        })
    });
    let stored = memory.map(|(memory, embedder)| {
        let retrieval = options.retrieval(memory.retrieval, memory.pipeline);
        json!({
            "digest": memory_digest(memory),
            "shots": memory.shots().len(),
            "embedder": embedder.name,
            "embedder_revision": embedder.revision,
            "candidates": retrieval.candidates,
            "examples": retrieval.examples,
            "rerank_weights": retrieval.rerank_weights.map(|weight| weight.to_string().parse::<f64>().ok()),
        })
    });
    Ok(json!({
        "version": FORMAT_VERSION,
        "auditor": env!("CARGO_PKG_VERSION"),
        "policy": options.policy_for(memory.map(|(memory, _)| memory))?,
        "model": model,
        "memory": stored,
        "tags": options.tags,
        "votes": options.votes,
        "logprobs": options.logprobs,
        "threshold": options.threshold,
    }))
}

/// Of all that the judge uses, so labelling a holdout leaves it as it was.
pub(super) fn memory_digest(memory: &Memory) -> String {
    digest_without(memory, &["held_out", "held_out_labels"])
}

/// Whether a run's settings name this memory. In older runs, the digest covers the held-out hashes.
pub(super) fn is_digest_of(memory: &Memory, digest: &str) -> bool {
    digest == memory_digest(memory) || digest == digest_without(memory, &[])
}

fn digest_without(memory: &Memory, keys: &[&str]) -> String {
    let mut json = json!(memory);
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
    digest([json.to_string()])
}

/// The settings beside a run. They are null where the file is not JSON.
pub(super) fn read(run: &Path) -> Result<Value> {
    Ok(serde_json::from_str(&files::read_text(&path_for(run))?).unwrap_or_default())
}

pub(super) fn path_for(run: &Path) -> PathBuf {
    sibling(run, "settings.json")
}

/// Only `.jsonl` is replaced, so that `part.1` and `part.2` share no file.
pub(super) fn sibling(run: &Path, extension: &str) -> PathBuf {
    match run.extension() {
        Some(own) if own == "jsonl" => run.with_extension(extension),
        _ => run.with_added_extension(extension),
    }
}
