//! Downloads model files into the Hugging Face cache, in its layout, so that other tools share them.

mod metadata;

use std::{env, fs, path::PathBuf};

use reqwest::{StatusCode, Url};

use self::metadata::{Metadata, commit_id};
use super::{HubModel, onnx::Files};
use crate::{
    Error, Progress, Result, Warning,
    cache::{env_path, user_cache_directory},
    download::{Download, Failure},
    error::invalid,
    files,
    text::non_blank,
};

const TOKENISER: &str = "tokenizer.json";

/// A model on the hub, and its folder in the cache.
pub(super) struct Repository<'a> {
    model: &'a HubModel,
    folder: PathBuf,
    token: Option<String>,
    progress: &'a dyn Progress,
}

impl<'a> Repository<'a> {
    pub(super) fn new(model: &'a HubModel, progress: &'a dyn Progress) -> Self {
        let name = format!("models--{}", model.repository.replace('/', "--"));
        let token = env::var("HF_TOKEN").ok().and_then(|token| non_blank(&token));
        let token = token.filter(|_| !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        Self { model, folder: cache_directory().join(name), token, progress }
    }

    /// Gives the model's files and their commit to `load`, and returns that commit too. Without one,
    /// it uses the cached `main`, or else the hub's current one. Cached files need no request.
    ///
    /// An [`Error::Download`] means that this machine cannot have the model, and an
    /// [`Error::Stopped`] that a later try may get it.
    pub(super) async fn load<T>(
        mut self,
        commit: Option<&str>,
        load: impl Fn(&Files, &str) -> Result<T>,
    ) -> Result<(T, String)> {
        let commit = match commit {
            // It goes into a path and a URL, and may be from an untrusted memory.
            Some(commit) => commit_id(commit).ok_or_else(|| {
                Error::Download("the embedder's revision is not a commit id".into())
            })?,
            None => self.main().await?,
        };
        let snapshot = self.snapshot(&commit);
        let files =
            Files { graph: snapshot.join(self.model.graph), tokeniser: snapshot.join(TOKENISER) };
        let damaged = |error| {
            invalid!(
                "{error}; if it is damaged, delete {} to download it again",
                snapshot.display()
            )
        };
        // Another program, or release 0.1.0, may have cached a file without checking it.
        let cached =
            (files.graph.exists() && files.tokeniser.exists()).then(|| load(&files, &commit));
        if let Some(Ok(loaded)) = cached {
            return Ok((loaded, commit));
        }
        match (Box::pin(self.update(&commit, cached.is_some())).await, cached) {
            (Ok(()), _) => Ok((load(&files, &commit).map_err(damaged)?, commit)),
            (Err(Error::Download(_)), Some(Err(error))) => Err(damaged(error)),
            (Err(error), _) => Err(error),
        }
    }

    /// Downloads each file that is missing from the cache, or differs from the hub's. With `is_damaged`,
    /// it also replaces those that cannot be compared.
    async fn update(&mut self, commit: &str, is_damaged: bool) -> Result<()> {
        let repository = self.model.repository;
        let snapshot = self.snapshot(commit);
        let mut needed = Vec::new();
        for name in [TOKENISER, self.model.graph] {
            let Metadata { expected, .. } = self.metadata(commit, name).await?;
            let path = snapshot.join(name);
            if is_damaged && expected.checksum.is_none() {
                fs::remove_file(&path).map_err(Error::writing(&path))?;
            }
            if !expected.is_met_by(&path).await {
                needed.push((name, expected));
            }
        }
        if needed.is_empty() {
            return Ok(());
        }
        let size =
            match needed.iter().map(|(_, file)| Some(file.bytes? as f64)).sum::<Option<f64>>() {
                Some(bytes @ ..1e6) => format!("{:.0} kB", bytes / 1e3),
                Some(bytes) => format!("{:.0} MB", bytes / 1e6),
                None => "size unknown".into(),
            };
        let folder = self.folder.display();
        self.progress.note(&format!("downloading {repository} at {commit} ({size}) to {folder}"));
        for (name, expected) in needed {
            if expected.checksum.is_none() {
                let file = format!("{repository}/{name}");
                self.progress.warn(&Warning::UnverifiedDownload { file });
            }
            let scratch = self.folder.join(".downloads").join(commit).join(name);
            let (download, path) = (self.download(commit, name)?, snapshot.join(name));
            download
                .save(&expected, &path, &scratch)
                .await
                .map_err(|failure| self.error(failure))?;
        }
        Ok(())
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    async fn main(&mut self) -> Result<String> {
        let reference = self.folder.join("refs/main");
        let cached = fs::read_to_string(&reference).unwrap_or_default();
        if let Some(commit) = commit_id(&cached) {
            return Ok(commit);
        }
        let commit = self.metadata("main", TOKENISER).await?.commit;
        let commit =
            commit.ok_or_else(|| self.unavailable("the server's answer names no commit"))?;
        files::write(&reference, commit.as_bytes())?;
        Ok(commit)
    }

    async fn metadata(&mut self, revision: &str, name: &str) -> Result<Metadata> {
        let mut answer = Metadata::fetch(self.download(revision, name)?).await;
        // The hub refuses an expired token even for a public model, which needs none.
        if matches!(answer, Err(Failure::Refused(StatusCode::UNAUTHORIZED)))
            && self.token.take().is_some()
        {
            self.progress.note("the hub refused HF_TOKEN; going on without it");
            answer = Metadata::fetch(self.download(revision, name)?).await;
        }
        answer.map_err(|failure| self.error(failure))
    }

    fn download(&self, revision: &str, name: &str) -> Result<Download<'a>> {
        if is_set("HF_HUB_OFFLINE") {
            return Err(self.unavailable("HF_HUB_OFFLINE is set"));
        }
        let hub = env::var("HF_ENDPOINT").ok().and_then(|hub| non_blank(&hub));
        let hub = hub.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
        let url = format!("{hub}/{}/resolve/{revision}/{name}", self.model.repository);
        let url = Url::parse(&url).map_err(|_| self.unavailable("HF_ENDPOINT is not a URL"))?;
        Ok(Download { url, token: self.token.clone(), progress: self.progress })
    }

    fn error(&self, failure: Failure) -> Error {
        match failure {
            Failure::Local(error) => error,
            Failure::Refused(_) | Failure::Unreachable(_) => self.unavailable(&failure.to_string()),
            Failure::Transient { .. } | Failure::Corrupt => Error::Stopped(format!(
                "cannot download {} now: {failure}; try again later, or name another `Settings::embedder`",
                self.model.repository
            )),
        }
    }

    fn unavailable(&self, cause: &str) -> Error {
        Error::Download(format!("cannot download {}: {cause}", self.model.repository))
    }
}

fn is_set(variable: &str) -> bool {
    env::var(variable)
        .is_ok_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

fn cache_directory() -> PathBuf {
    let home = || env_path("HF_HOME").unwrap_or_else(|| user_cache_directory().join("huggingface"));
    env_path("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub"))
}
