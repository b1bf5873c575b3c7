//! Writing a run and its settings.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{
    output::{Output, STDOUT, json_line},
    summary::Summary,
    terminal::say,
};
use crate::{
    Auditor, Error, JudgeOptions, Memory, Result, Verdict, digest::digest, files, read_run,
};

const SETTINGS_VERSION: u32 = 1;

/// A run being written. Rows for a file are held aside until it is known whether they are the better.
pub(super) struct RunFile {
    path: Option<PathBuf>,
    /// It has no name, so even a killed process leaves nothing behind.
    held: Option<BufWriter<File>>,
    pub(super) summary: Summary,
}

impl RunFile {
    /// With `hold`, rows for standard output are held too.
    pub(super) fn create(path: Option<&Path>, hold: bool) -> Result<Self> {
        let path = path.filter(|&path| path != "-");
        let held = match path {
            Some(path) if !is_special(path) => {
                drop(files::AtomicFile::create(path)?);
                let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
                Some(tempfile::tempfile_in(folder.unwrap_or(Path::new("."))))
            }
            _ => (hold || path.is_some()).then(tempfile::tempfile),
        };
        let held = held.transpose().map_err(Error::writing(path.unwrap_or(Path::new(STDOUT))))?;
        Ok(Self {
            path: path.map(Into::into),
            held: held.map(BufWriter::new),
            summary: Summary::default(),
        })
    }

    pub(super) fn write(&mut self, verdict: &Verdict) -> Result<()> {
        self.summary.add(verdict);
        let line = json_line(verdict)?;
        let written = match &mut self.held {
            Some(held) => held.write_all(line.as_bytes()),
            None => io::stdout().write_all(line.as_bytes()),
        };
        written.map_err(Error::writing(self.path.as_deref().unwrap_or(Path::new(STDOUT))))
    }

    /// Puts the rows in place, or beside an earlier run that is more complete.
    /// The settings go in a file beside them, unless they are null.
    pub(super) fn finish(self, was_stopped: bool, settings: &Value) -> Result<()> {
        let Self { mut path, held, summary } = self;
        let Some(held) = held else { return Ok(()) };
        if let Some(path) =
            path.as_mut().filter(|path| is_worse_than_existing(&summary, path, was_stopped))
        {
            let kept = std::mem::replace(path, partial_of(path));
            say(&format!(
                "kept {}, which is more complete, and wrote {}",
                kept.display(),
                path.display()
            ));
        }
        let failed = || Error::writing(path.clone().unwrap_or_else(|| STDOUT.into()));
        let mut held = held.into_inner().map_err(|error| failed()(error.into_error()))?;
        held.rewind().map_err(failed())?;
        let mut output = Output::create(path.as_deref())?;
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = held.read(&mut buffer).map_err(failed())? {
            output.write(&buffer[..length])?;
        }
        output.finish()?;
        if let Some(path) = path.as_ref().filter(|_| !was_stopped && summary.not_judged() == 0) {
            let partial = partial_of(path);
            if read_run(&partial).is_ok() {
                let _ = [settings_of(&partial), partial].map(fs::remove_file);
            }
        }
        match path.filter(|path| !is_special(path) && !settings.is_null()) {
            Some(path) => files::write_json(&settings_of(&path), settings),
            None => Ok(()),
        }
    }
}

pub(super) fn settings_of(run: &Path) -> PathBuf {
    beside(run, "settings.json")
}

fn partial_of(run: &Path) -> PathBuf {
    beside(run, "partial.jsonl")
}

/// Only `.jsonl` is replaced, so that `part.1` and `part.2` share no file.
fn beside(run: &Path, ending: &str) -> PathBuf {
    match run.extension() {
        Some(extension) if extension == "jsonl" => run.with_extension(ending),
        _ => run.with_added_extension(ending),
    }
}

/// Whether a run is a poor part of one, next to what the file holds.
fn is_worse_than_existing(summary: &Summary, path: &Path, was_stopped: bool) -> bool {
    let is_poor = was_stopped || summary.not_judged() >= summary.judged();
    if !is_poor || is_special(path) || !path.exists() {
        return false;
    }
    let Ok(rows) = read_run(path) else { return true };
    let mut earlier = Summary::default();
    rows.iter().for_each(|row| earlier.add(row));
    earlier.judged() > summary.judged()
        || (was_stopped && !rows.is_empty() && earlier.not_judged() == 0)
}

/// A device or a pipe.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
        || path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

/// What it takes to repeat a run. Keys, headers and the values of extra fields that may be keys are left out.
pub(super) fn settings(
    auditor: &Auditor,
    memory: Option<&Memory>,
    options: &JudgeOptions,
) -> Result<Value> {
    let is_secret = |name: &str| {
        ["key", "secret", "password", "auth"].iter().any(|word| name.to_lowercase().contains(word))
    };
    let model = auditor.llm.as_ref().map(|llm| &llm.model).map(|model| {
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
    let stored = memory.map(|memory| {
        let retrieval = options.retrieval(memory.retrieval);
        json!({
            "digest": digest([json!(memory).to_string()]),
            "shots": memory.shots().len(),
            "embedder": memory.embedder.name,
            "candidates": retrieval.candidates,
            "examples": retrieval.examples,
            "rerank_weights": retrieval.rerank_weights.map(|weight| weight.to_string().parse::<f64>().ok()),
        })
    });
    Ok(json!({
        "version": SETTINGS_VERSION,
        "auditor": env!("CARGO_PKG_VERSION"),
        "policy": options.policy_for(memory)?,
        "model": model,
        "memory": stored,
        "tags": options.tags,
        "votes": options.votes,
        "logprobs": options.logprobs,
        "threshold": options.threshold,
    }))
}
