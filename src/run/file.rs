//! Writing a run and its settings.

use std::{
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Summary, read::verdicts_in, settings};
use crate::{
    Error, Progress, Result, Verdict, Warning,
    files::{self, is_device},
    output::{self, Output, STDOUT, json_line, json_pretty},
};

/// A run being written. Rows for a file are buffered on disk, until it is known whether they should
/// replace what the file holds.
pub(super) struct RunWriter {
    /// `None` is standard output.
    path: Option<PathBuf>,
    /// It has no name, so a killed process leaves nothing behind.
    buffer: Option<BufWriter<File>>,
    pub(super) summary: Summary,
}

/// Writes verdicts that are in memory as a run. Null settings are not written.
pub(crate) fn write_run(
    path: &Path,
    verdicts: &[Verdict],
    settings: Value,
    progress: &dyn Progress,
) -> Result<()> {
    let mut run = RunWriter::buffered(path)?;
    verdicts.iter().try_for_each(|verdict| run.write(verdict))?;
    run.finish(false, settings, progress).map(drop)
}

impl RunWriter {
    /// For `-`, rows go to standard output as they come.
    pub(super) fn create(path: &Path) -> Result<Self> {
        if path == "-" {
            return Ok(Self { path: None, buffer: None, summary: Summary::default() });
        }
        Self::buffered(path)
    }

    /// Nothing is written before [`Self::finish`], even to standard output.
    pub(super) fn buffered(path: &Path) -> Result<Self> {
        // An output that cannot be written should fail before the work, not after it.
        if !is_device(path) {
            Output::create(Some(path))?;
        }
        let folder = scratch_folder(path);
        let buffer = tempfile::tempfile_in(&folder).map_err(Error::writing(folder))?;
        let path = (path != "-").then(|| path.into());
        Ok(Self { path, buffer: Some(BufWriter::new(buffer)), summary: Summary::default() })
    }

    pub(super) fn write(&mut self, verdict: &Verdict) -> Result<()> {
        self.summary.add(verdict);
        let line = json_line(verdict)?;
        let written = match &mut self.buffer {
            Some(buffer) => buffer.write_all(line.as_bytes()),
            None => io::stdout().write_all(line.as_bytes()),
        };
        written.map_err(Error::writing(self.path.as_deref().unwrap_or(Path::new(STDOUT))))
    }

    /// Puts the rows in place, or beside an earlier run that is more complete. The settings go in a
    /// file beside them, unless they are null.
    pub(super) fn finish(
        self,
        was_stopped: bool,
        mut settings: Value,
        progress: &dyn Progress,
    ) -> Result<Summary> {
        let Self { path, buffer, summary } = self;
        let Some(buffer) = buffer else { return Ok(summary) };
        let Some(mut path) = path.clone().filter(|path| !is_device(path)) else {
            return copy(buffer, path.as_deref()).map(|()| summary);
        };
        let partial = partial_path(&path);
        if is_worse_than_existing(&summary, &path, was_stopped) {
            let kept = std::mem::replace(&mut path, partial.clone());
            progress.warn(&Warning::KeptEarlierRun { kept, written: path.clone() });
        }
        copy(buffer, Some(&path))?;
        if !settings.is_null() {
            settings[settings::ROWS] = summary.rows().into();
            output::write(&settings::path_for(&path), json_pretty(&settings)?.as_bytes())?;
        }
        if !was_stopped
            && summary.not_judged() == 0
            && path != partial
            && summarise(&partial).is_ok()
        {
            let _ = [settings::path_for(&partial), partial].map(fs::remove_file);
        }
        Ok(summary)
    }
}

/// Where a run's temporary files go. Its own folder is preferred, since the system's may be in RAM.
pub(super) fn scratch_folder(output: &Path) -> PathBuf {
    match output.parent() {
        Some(folder) if output != "-" && !is_device(output) => Path::new(".").join(folder),
        _ => env::temp_dir(),
    }
}

fn copy(buffer: BufWriter<File>, path: Option<&Path>) -> Result<()> {
    let failed = || Error::writing(path.unwrap_or(Path::new(STDOUT)));
    let mut rows = buffer.into_inner().map_err(|error| failed()(error.into_error()))?;
    rows.rewind().map_err(failed())?;
    let mut rows = BufReader::with_capacity(1 << 16, rows);
    let mut output = Output::create(path)?;
    while let chunk @ [_, ..] = rows.fill_buf().map_err(failed())? {
        output.write(chunk)?;
        let length = chunk.len();
        rows.consume(length);
    }
    output.finish()
}

fn partial_path(run: &Path) -> PathBuf {
    settings::sibling(run, "partial.jsonl")
}

/// Whether a run stopped or mostly failed, and the file holds something better.
fn is_worse_than_existing(summary: &Summary, path: &Path, was_stopped: bool) -> bool {
    let is_poor = was_stopped || summary.not_judged() >= summary.judged();
    if !is_poor || !files::has_content(path) {
        return false;
    }
    let Ok(earlier) = summarise(path) else { return true };
    earlier.judged() > summary.judged()
        || (was_stopped && earlier.rows() > 0 && earlier.not_judged() == 0)
}

fn summarise(run: &Path) -> Result<Summary> {
    let mut summary = Summary::default();
    for verdict in verdicts_in(run)? {
        summary.add(&verdict?);
    }
    Ok(summary)
}
