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

/// A run being written.
pub(super) struct RunWriter {
    destination: Destination,
    pub(super) summary: Summary,
}

enum Destination {
    Nowhere,
    Stdout,
    /// Rows wait on disk, until it is known whether they should replace what `path` holds. The
    /// buffer has no name, so a killed process leaves nothing behind.
    Buffered {
        path: PathBuf,
        buffer: BufWriter<File>,
    },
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
    /// It only counts the rows.
    pub(super) fn counting() -> Self {
        Self::to(Destination::Nowhere)
    }

    /// For `-`, rows go to standard output as they come.
    pub(super) fn create(path: &Path) -> Result<Self> {
        if path == "-" { Ok(Self::to(Destination::Stdout)) } else { Self::buffered(path) }
    }

    /// Nothing is written before [`Self::finish`], even to standard output.
    pub(super) fn buffered(path: &Path) -> Result<Self> {
        // An output that cannot be written should fail before the work, not after it.
        if !is_device(path) {
            Output::create(Some(path))?;
        }
        let folder = scratch_folder(path);
        let buffer = tempfile::tempfile_in(&folder).map_err(Error::writing(folder))?;
        Ok(Self::to(Destination::Buffered { path: path.into(), buffer: BufWriter::new(buffer) }))
    }

    fn to(destination: Destination) -> Self {
        Self { destination, summary: Summary::default() }
    }

    pub(super) fn write(&mut self, verdict: &Verdict) -> Result<()> {
        self.summary.add(verdict);
        match &mut self.destination {
            Destination::Nowhere => Ok(()),
            Destination::Stdout => {
                let line = json_line(verdict)?;
                io::stdout().write_all(line.as_bytes()).map_err(Error::writing(STDOUT))
            }
            Destination::Buffered { path, buffer } => {
                buffer.write_all(json_line(verdict)?.as_bytes()).map_err(cannot_write(path))
            }
        }
    }

    /// Puts the rows in place, or beside an earlier run that is more complete. The settings go in a
    /// file beside them, unless they are null.
    pub(super) fn finish(
        self,
        was_stopped: bool,
        mut settings: Value,
        progress: &dyn Progress,
    ) -> Result<Summary> {
        let Self { destination, summary } = self;
        let Destination::Buffered { mut path, buffer } = destination else { return Ok(summary) };
        if path == Path::new("-") || is_device(&path) {
            return copy(buffer, &path).map(|()| summary);
        }
        let partial = partial_path(&path);
        if is_worse_than_existing(&summary, &path, was_stopped) {
            let kept = std::mem::replace(&mut path, partial.clone());
            progress.warn(&Warning::KeptEarlierRun { kept, written: path.clone() });
        }
        copy(buffer, &path)?;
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

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    Error::writing(if path == "-" { Path::new(STDOUT) } else { path })
}

fn copy(buffer: BufWriter<File>, path: &Path) -> Result<()> {
    let failed = || cannot_write(path);
    let mut rows = buffer.into_inner().map_err(|error| failed()(error.into_error()))?;
    rows.rewind().map_err(failed())?;
    let mut rows = BufReader::with_capacity(1 << 16, rows);
    let mut output = Output::create(Some(path))?;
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
