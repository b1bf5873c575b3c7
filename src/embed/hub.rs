//! Downloads model files into the Hugging Face cache, in its layout, so that other tools share them.

use std::{env, fs, io::Write, path::PathBuf, time::Duration};

use reqwest::{Response, Url, redirect};

use super::{HubModel, onnx::Files};
use crate::{
    Error, Progress, Result,
    cache::{env_path, user_cache_directory},
    files::{self, AtomicFile},
    http,
};

const TOKENISER: &str = "tokenizer.json";

/// A model's tokeniser and ONNX graph, and the commit that they are from.
/// Without a commit, it uses the cached `main`, or else the hub's current one.
pub(super) async fn fetch(
    &HubModel { repository, graph, .. }: &HubModel,
    commit: Option<&str>,
    progress: &dyn Progress,
) -> Result<(Files, String)> {
    let root = cache_directory().join(format!("models--{}", repository.replace('/', "--")));
    let cached_main = fs::read_to_string(root.join("refs/main")).ok();
    let commit = match commit.or(cached_main.as_deref()) {
        Some(commit) => validate_commit(commit.trim())?,
        None => {
            // The commit header is on the hub's response, not on the redirect's target.
            let response = get(repository, "main", TOKENISER, redirect::Policy::none()).await?;
            let commit = response.headers().get("x-repo-commit").and_then(|c| c.to_str().ok());
            let commit = validate_commit(commit.unwrap_or_default())?;
            files::write(&root.join("refs/main"), commit.as_bytes())?;
            commit
        }
    };
    let folder = root.join("snapshots").join(&commit);
    for name in [TOKENISER, graph].into_iter().filter(|name| !folder.join(name).exists()) {
        let mut response = get(repository, &commit, name, redirect::Policy::default()).await?;
        let path = folder.join(name);
        let mut file = AtomicFile::create(&path)?;
        let kilobytes = response.content_length().unwrap_or_default() / 1000;
        progress.begin(&format!("downloading {repository}, kB"), kilobytes as usize);
        while let Some(chunk) =
            response.chunk().await.map_err(|e| download_error(repository, &http::root_cause(&e)))?
        {
            file.write_all(&chunk).map_err(Error::writing(&path))?;
            progress.advance(chunk.len() / 1000);
        }
        progress.end();
        file.commit()?;
    }
    Ok((Files { graph: folder.join(graph), tokeniser: folder.join(TOKENISER) }, commit))
}

async fn get(
    repository: &str,
    revision: &str,
    name: &str,
    redirects: redirect::Policy,
) -> Result<Response> {
    let is_on = |value: String| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
    if env::var("HF_HUB_OFFLINE").is_ok_and(is_on) {
        return Err(download_error(repository, "HF_HUB_OFFLINE is set"));
    }
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{repository}/resolve/{revision}/{name}", hub.trim_end_matches('/'));
    let url =
        Url::parse(&url).map_err(|_| download_error(repository, "HF_ENDPOINT is not a URL"))?;
    let client = http::client(&url, |client| {
        client.redirect(redirects).read_timeout(Duration::from_secs(120))
    })?;
    let response = client
        .get(url)
        .send()
        .await
        .map_err(|e| download_error(repository, &http::root_cause(&e)))?;
    if response.status().as_u16() >= 400 {
        return Err(download_error(repository, &format!("HTTP {}", response.status())));
    }
    Ok(response)
}

/// Validates a commit id, since it goes into a path and a URL and may be from an untrusted memory.
fn validate_commit(commit: &str) -> Result<String> {
    if commit.len() == 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(commit.into());
    }
    Err(Error::Download("the embedder's revision is not a commit id".into()))
}

fn download_error(repository: &str, cause: &str) -> Error {
    Error::Download(format!("cannot download {repository}: {cause}"))
}

fn cache_directory() -> PathBuf {
    let home = || env_path("HF_HOME").unwrap_or_else(|| user_cache_directory().join("huggingface"));
    env_path("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub"))
}
