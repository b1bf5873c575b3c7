//! Run files: one verdict a line.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use crate::{Error, Result, Verdict, error::invalid, judge::FORMAT_VERSION};

/// Reads the verdicts that `auditor judge` wrote. `-` is standard input.
///
/// # Errors
///
/// The file cannot be read, a line is not a verdict, or the run comes from a newer release.
pub fn read_run(path: impl AsRef<Path>) -> Result<Vec<Verdict>> {
    verdicts_in(path.as_ref())?.collect()
}

/// The same, a row at a time.
pub(crate) fn verdicts_in(path: &Path) -> Result<impl Iterator<Item = Result<Verdict>>> {
    let bytes: Box<dyn Read> = match path == "-" {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(path).map_err(Error::reading(path))?),
    };
    // PowerShell's `>` writes UTF-16.
    let lines = BufReader::new(DecodeReaderBytes::new(bytes));
    let verdict = move |(line, number): (std::io::Result<String>, usize)| {
        let line = line.map_err(Error::reading(path))?;
        let line = Some(line.trim_start_matches('\u{feff}').trim()).filter(|line| !line.is_empty());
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
