//! Results, to a file or to standard output.

use std::{
    fmt::Write as _,
    fs,
    io::{self, BufWriter, Stdout, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{
    Error, Result,
    error::invalid,
    files::AtomicFile,
    read,
    text::{is_hidden, visible},
};

pub(super) const STDOUT: &str = "standard output";

pub(super) enum Output {
    File(AtomicFile, PathBuf),
    Stdout(BufWriter<Stdout>),
}

impl Output {
    /// No path, or `-`, is standard output.
    pub(super) fn create(path: Option<&Path>) -> Result<Self> {
        Ok(match path.filter(|&path| path != "-") {
            Some(path) => Self::File(AtomicFile::create(path)?, path.into()),
            None => Self::Stdout(BufWriter::new(io::stdout())),
        })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(file, path) => file.write_all(bytes).map_err(Error::writing(&*path)),
            Self::Stdout(stdout) => stdout.write_all(bytes).map_err(Error::writing(STDOUT)),
        }
    }

    pub(super) fn line(&mut self, value: &impl Serialize) -> Result<()> {
        self.write(json_line(value)?.as_bytes())
    }

    pub(super) fn finish(self) -> Result<()> {
        match self {
            Self::File(file, _) => file.commit(),
            Self::Stdout(mut stdout) => stdout.flush().map_err(Error::writing(STDOUT)),
        }
    }
}

/// Prints text for a person to read.
pub(super) fn print(text: &str) -> Result<()> {
    io::stdout().write_all(visible(text).as_bytes()).map_err(Error::writing(STDOUT))
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(&escaped(serde_json::to_string_pretty(value))?)
}

pub(super) fn json_line(value: &impl Serialize) -> Result<String> {
    escaped(serde_json::to_string(value))
}

/// JSON allows raw characters that terminals obey and that some readers take for line breaks.
fn escaped(json: serde_json::Result<String>) -> Result<String> {
    let json = json.map_err(|error| invalid!("cannot write JSON: {error}"))?;
    if json.bytes().all(|byte| byte < 0x7f) {
        return Ok(json + "\n");
    }
    let mut safe = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if is_hidden(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(safe, "\\u{unit:04x}");
            }
        } else {
            safe.push(character);
        }
    }
    Ok(safe + "\n")
}

/// Refuses an output that would replace a file which the command reads.
pub(super) fn refuse_overwriting_input<'a>(
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    output: Option<&Path>,
) -> Result<()> {
    let Some(output) = output.and_then(|path| fs::canonicalize(path).ok()) else { return Ok(()) };
    // A run or a memory may lie among the transcripts of a directory, and be replaced.
    let holds_transcripts =
        || read([&output]).is_ok_and(|reader| reader.take(100).any(|entry| entry.is_ok()));
    let is_output = |input: &&PathBuf| match fs::canonicalize(input) {
        Ok(folder) if folder.is_dir() => {
            output.is_file() && output.starts_with(folder) && holds_transcripts()
        }
        Ok(file) => file.is_file() && file == output,
        Err(_) => false,
    };
    match inputs.into_iter().find(is_output) {
        Some(input) => Err(invalid!(
            "the output would replace the input {}; choose another -o",
            input.display()
        )),
        None => Ok(()),
    }
}

/// Refuses an output that would replace a file which a person may have edited.
pub(super) fn refuse_overwriting_edits(output: Option<&Path>) -> Result<()> {
    let is_written = |path: &&Path| path.metadata().is_ok_and(|m| m.is_file() && m.len() > 0);
    match output.filter(|&path| path != "-").filter(is_written) {
        Some(path) => {
            Err(invalid!("{} exists, and may hold edits; choose another name", path.display()))
        }
        None => Ok(()),
    }
}
