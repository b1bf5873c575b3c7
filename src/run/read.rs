//! Reading run files, which have one verdict a line.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use serde_json::Value;

use super::settings;
use crate::{
    Error, Labels, Memory, Progress, Result, Verdict, Warning, encoding::utf8_reader,
    error::invalid, judge::FORMAT_VERSION, prevalence::Tally,
};

/// Reads the verdicts that `auditor judge` wrote. `-` is standard input.
///
/// # Errors
///
/// The file cannot be read, a line is not a verdict, the run comes from a newer release, or it has
/// fewer rows than the settings file beside it records.
pub fn read_run(path: impl AsRef<Path>) -> Result<Vec<Verdict>> {
    let path = path.as_ref();
    let verdicts: Vec<_> = verdicts_in(path)?.collect::<Result<_>>()?;
    match missing_rows(path, &settings::read(path).unwrap_or_default(), verdicts.len()) {
        Some(warning) => {
            Err(invalid!("{warning}; if rows were removed on purpose, delete that file"))
        }
        None => Ok(verdicts),
    }
}

/// A run to score or compare.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// What results call it.
    pub name: String,
    /// Its rows.
    pub verdicts: Vec<Verdict>,
    /// How many rows were written, and are no longer in the file.
    pub(crate) missing: usize,
    /// The digest of the memory that it was judged with, where its settings give one.
    memory: Option<String>,
}

impl Run {
    /// A run of these rows.
    pub fn new(name: impl Into<String>, verdicts: Vec<Verdict>) -> Self {
        Self { name: name.into(), verdicts, missing: 0, memory: None }
    }

    /// Reads a run file. It warns where rows are repeated or missing, and missing ones then count
    /// as not judged.
    ///
    /// # Errors
    ///
    /// The file cannot be read, a line is not a verdict, or the run comes from a newer release.
    pub fn read(path: impl AsRef<Path>, progress: &dyn Progress) -> Result<Self> {
        let path = path.as_ref();
        let mut run =
            Self::new(path.display().to_string(), verdicts_in(path)?.collect::<Result<_>>()?);
        let settings = settings::read(path).unwrap_or_default();
        run.memory = settings["memory"]["digest"].as_str().map(Into::into);
        let distinct: HashSet<_> = run.verdicts.iter().map(|row| (&row.hash, &row.id)).collect();
        if let rows @ 1.. = run.verdicts.len() - distinct.len() {
            progress.warn(&Warning::RepeatedRows { run: path.into(), rows });
        }
        if let Some(warning @ Warning::MissingRows { found, written, .. }) =
            missing_rows(path, &settings, run.verdicts.len())
        {
            progress.warn(&warning);
            run.missing = written - found;
        }
        Ok(run)
    }

    /// Replaces the runs' labels, and warns where held-out ones are no longer used.
    pub(crate) fn relabel(
        runs: &mut [Self],
        labels: &Labels,
        progress: &dyn Progress,
    ) -> Result<()> {
        let held_out = |runs: &[Self]| -> HashSet<_> {
            let rows = runs.iter().flat_map(|run| &run.verdicts);
            let rows = rows.filter(|row| row.holdout().is_some() && row.label.is_some());
            rows.map(|row| row.hash.clone()).collect()
        };
        let before = held_out(runs);
        labels.apply_to(runs.iter_mut().flat_map(|run| &mut run.verdicts), progress)?;
        if let labels @ 1.. = before.difference(&held_out(runs)).count() {
            progress.warn(&Warning::HoldoutReplaced { labels });
        }
        Ok(())
    }

    /// Whether it is known to have been judged with another memory, or another state of this one.
    pub(crate) fn had_other_memory_than(&self, memory: &Memory) -> bool {
        if let Some(digest) = &self.memory {
            return !settings::is_digest_of(memory, digest);
        }
        let labels: HashMap<_, _> =
            memory.shots().iter().map(|shot| (shot.transcript.hash(), shot.label)).collect();
        let mut shots = self.verdicts.iter().filter(|row| row.in_memory);
        shots.any(|row| row.hash.as_ref().and_then(|hash| labels.get(hash)) != row.verdict.as_ref())
    }

    /// Asks for fresh labels where the run is unlike its memory's pool.
    pub(crate) fn warn_if_unfamiliar(&self, progress: &dyn Progress) {
        Tally::of(&self.verdicts).warnings().iter().for_each(|warning| progress.warn(warning));
    }
}

/// A file that is cut at a line's end looks whole, so its rows are counted against its settings.
fn missing_rows(run: &Path, settings: &Value, found: usize) -> Option<Warning> {
    let written = settings[settings::ROWS].as_u64()?.try_into().ok()?;
    (found < written).then(|| Warning::MissingRows { run: run.into(), found, written })
}

/// The rows of a run, read one at a time.
pub(super) fn verdicts_in(path: &Path) -> Result<impl Iterator<Item = Result<Verdict>>> {
    let bytes: Box<dyn Read> = match path == "-" {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(path).map_err(Error::reading(path))?),
    };
    // PowerShell's `>` writes UTF-16.
    let lines = BufReader::new(utf8_reader(bytes));
    let verdict = move |(line, number): (std::io::Result<String>, usize)| {
        let line = line.map_err(Error::reading(path))?;
        let line = Some(line.trim()).filter(|line| !line.is_empty());
        line.map(parse)
            .transpose()
            .map_err(|cause| invalid!("{}:{number}: {cause}", path.display()))
    };
    Ok(lines.lines().zip(1..).map(verdict).filter_map(Result::transpose))
}

fn parse(line: &str) -> Result<Verdict, String> {
    let not_a_verdict = |error| format!("not a verdict ({error}); `auditor judge` writes runs");
    let row: Value = serde_json::from_str(line).map_err(not_a_verdict)?;
    if let Some(version) = row["version"].as_u64().filter(|&v| v > u64::from(FORMAT_VERSION)) {
        return Err(format!(
            "the run has format version {version}, and this release reads up to {FORMAT_VERSION}; \
             upgrade auditor"
        ));
    }
    serde_json::from_value(row).map_err(not_a_verdict)
}
