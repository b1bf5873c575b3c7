//! Downloads model files into the Hugging Face cache, in its layout, so that other tools share them.

use std::{env, fs, io::Write, path::PathBuf, time::Duration};

use reqwest::{Response, Url, redirect};

use super::{Published, onnx::Files};
use crate::{
    Error, Progress, Result,
    cache::{env_path, user_cache_directory},
    files::{self, AtomicFile},
    http,
};

const TOKENISER: &str = "tokenizer.json";

/// A model's tokeniser and ONNX graph, and the commit that they are from.
/// With no commit named, it is the cached `main`, or else today's.
pub(super) async fn fetch(
    &Published { repository, graph, .. }: &Published,
    commit: Option<&str>,
    progress: &dyn Progress,
) -> Result<(Files, String)> {
    let root = cache_directory().join(format!("models--{}", repository.replace('/', "--")));
    let cached_main = fs::read_to_string(root.join("refs/main")).ok();
    let commit = match commit.or(cached_main.as_deref()) {
        Some(commit) => checked(commit.trim())?,
        None => {
            // The commit is named by the hub's own answer, not by the server that it redirects to.
            let response = get(repository, "main", TOKENISER, redirect::Policy::none()).await?;
            let commit = response.headers().get("x-repo-commit").and_then(|c| c.to_str().ok());
            let commit = checked(commit.unwrap_or_default())?;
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
            response.chunk().await.map_err(|e| failed(repository, &http::root_cause(&e)))?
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
        return Err(failed(repository, "HF_HUB_OFFLINE is set"));
    }
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{repository}/resolve/{revision}/{name}", hub.trim_end_matches('/'));
    let url = Url::parse(&url).map_err(|_| failed(repository, "HF_ENDPOINT is not a URL"))?;
    let client = http::client(&url, |client| {
        client.redirect(redirects).read_timeout(Duration::from_secs(120))
    })?;
    let response =
        client.get(url).send().await.map_err(|e| failed(repository, &http::root_cause(&e)))?;
    if response.status().as_u16() >= 400 {
        return Err(failed(repository, &format!("HTTP {}", response.status())));
    }
    Ok(response)
}

/// A commit becomes part of a path and a URL, and it may have come from someone else's memory.
fn checked(commit: &str) -> Result<String> {
    if commit.len() == 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(commit.into());
    }
    Err(Error::Download("the embedder's revision is not a commit id".into()))
}

fn failed(repository: &str, cause: &str) -> Error {
    Error::Download(format!("cannot download {repository}: {cause}"))
}

fn cache_directory() -> PathBuf {
    let home = || env_path("HF_HOME").unwrap_or_else(|| user_cache_directory().join("huggingface"));
    env_path("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub"))
}
