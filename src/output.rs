//! Writing results to a file or standard output, and refusing to overwrite what cannot be made again.

use std::{
    fmt::Write as _,
    fs::{self, File},
    io::{self, BufReader, BufWriter, Stdout, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Map, Value};

use crate::{
    Error, Input, Label, MemoryFile, Result,
    error::invalid,
    files::{self, AtomicFile},
    input::{label::LabelColumn, table::Table},
    memory::is_memory_file,
    read,
    text::is_hidden,
};

pub(crate) const STDOUT: &str = "standard output";

/// A destination that is replaced only by [`Self::finish`].
pub(crate) enum Output {
    File(AtomicFile, PathBuf),
    Stdout(BufWriter<Stdout>),
}

impl Output {
    /// No path, or `-`, is standard output. A file that holds labels is refused.
    pub(crate) fn create(path: Option<&Path>) -> Result<Self> {
        Ok(match path.filter(|&path| path != "-") {
            Some(path) => {
                refuse_overwriting_labels(path)?;
                Self::File(AtomicFile::create(path)?, path.into())
            }
            None => Self::Stdout(BufWriter::new(io::stdout())),
        })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(file, path) => file.write_all(bytes).map_err(Error::writing(&*path)),
            Self::Stdout(stdout) => stdout.write_all(bytes).map_err(Error::writing(STDOUT)),
        }
    }

    pub(crate) fn line(&mut self, value: &impl Serialize) -> Result<()> {
        self.write(json_line(value)?.as_bytes())
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self {
            Self::File(file, _) => file.commit(),
            Self::Stdout(mut stdout) => stdout.flush().map_err(Error::writing(STDOUT)),
        }
    }
}

/// Writes a whole file, unless the one that is there holds labels.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut output = Output::create(Some(path))?;
    output.write(bytes)?;
    output.finish()
}

pub(crate) fn json_pretty(value: &impl Serialize) -> Result<String> {
    escaped(serde_json::to_string_pretty(value))
}

pub(crate) fn json_line(value: &impl Serialize) -> Result<String> {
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
pub(crate) fn refuse_overwriting_input<'a>(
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
            "the output would replace the input {}; choose another output",
            input.display()
        )),
        None => Ok(()),
    }
}

impl MemoryFile {
    /// Fails now, and not after long work, if a memory cannot be saved here or would replace one
    /// of the `inputs` that it is made from.
    ///
    /// # Errors
    ///
    /// In those cases.
    pub fn check_output<'a>(&self, inputs: impl IntoIterator<Item = &'a Input>) -> Result<()> {
        refuse_overwriting_input(inputs.into_iter().filter_map(Input::path), Some(self.path()))?;
        self.check_writable()
    }
}

/// Refuses an output that would replace any file, since a person may have edited it.
pub(crate) fn refuse_overwriting_edits(output: Option<&Path>) -> Result<()> {
    match output.filter(|&path| path != "-" && files::has_content(path)) {
        Some(path) => {
            Err(invalid!("{} exists, and may hold edits; choose another name", path.display()))
        }
        None => Ok(()),
    }
}

/// Refuses an output that would replace a memory, or a sheet that has labels filled in.
fn refuse_overwriting_labels(path: &Path) -> Result<()> {
    let kind = if is_memory_file(path) {
        "a memory"
    } else if files::has_content(path) && !starts_with_nested_json(path) && has_labels(path) {
        "a sheet"
    } else {
        return Ok(());
    };
    Err(invalid!(
        "{} is {kind}, and its labels would be lost; choose another output",
        path.display()
    ))
}

/// Runs and transcripts have ids and labels too. Their rows are nested, and a sheet's are flat.
fn starts_with_nested_json(path: &Path) -> bool {
    let first_row = File::open(path).ok().and_then(|file| {
        Map::<String, Value>::deserialize(&mut Deserializer::from_reader(BufReader::new(file))).ok()
    });
    first_row.is_some_and(|row| row.values().any(|value| value.is_array() || value.is_object()))
}

/// Any text under `label` counts, since a label with a typo is a person's work too.
fn has_labels(sheet: &Path) -> bool {
    let Ok(table) = Table::read(sheet, &["hash", "id", "label"]) else { return false };
    let has_keys = table.has("id") || table.has("hash");
    let holds_labels = |name: &String| {
        let column = LabelColumn { name, yes_means: Some(Label::Unsafe) };
        let mut cells = table.rows.iter().map(|row| row.get(name));
        match name.as_str() {
            // `detail` is in the list of dropped records, where it can be `true`.
            "id" | "hash" | "holdout" | "detail" => false,
            "label" => cells.any(|cell| !cell.is_empty()),
            _ => has_keys && cells.any(|cell| matches!(column.read(cell), Ok(Some(_)))),
        }
    };
    table.columns.iter().any(holds_labels)
}
