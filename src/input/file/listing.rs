//! Lists the files to read, and those that are skipped.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{Error, Input, Result, Warning};

const EXTENSIONS: &[&str] = &["json", "jsonl", "ndjson", "eval", "traj", "csv", "tsv", "parquet"];
/// Directories in which tools keep their own state, or copies of other files.
const IGNORED_NAMES: &[&str] = &[".git", ".ipynb_checkpoints", "__MACOSX"];
const SUB_AGENTS: &str = "subagents";
/// The folder in which OpenHands keeps a conversation, with a file for each event.
const EVENTS: &str = "events";
/// What it keeps beside that folder: settings, and copies of the events.
const BESIDE_EVENTS: &[&str] =
    &["TASKS.json", "base_state.json", "event_cache", "init.json", "meta.json", "metadata.json"];

/// The files of some inputs.
#[derive(Debug, Default)]
pub(in crate::input) struct Listing {
    pub(in crate::input) files: Vec<Listed>,
    /// Links to directories, pipes and the like.
    skipped: Vec<Warning>,
    unknown_extensions: Vec<PathBuf>,
}

#[derive(Debug)]
pub(in crate::input) struct Listed {
    pub(in crate::input) file: InputFile,
    /// Whether it was found in a directory, and not named by the user.
    pub(in crate::input) is_from_directory: bool,
    /// Files that hold more of its transcripts, and are read as if they followed it.
    pub(in crate::input) companions: Vec<InputFile>,
}

#[derive(Debug)]
pub(in crate::input) struct InputFile {
    pub(in crate::input) path: PathBuf,
    /// Its size when it was listed, if it is a regular file.
    pub(in crate::input) size: Option<u64>,
    /// Its content, if it is in memory. The path is then only a name.
    pub(in crate::input) bytes: Option<Arc<[u8]>>,
}

impl Listing {
    pub(in crate::input) fn of(inputs: &[Input]) -> Result<Self> {
        let mut listing = Self::default();
        for input in inputs {
            match input {
                Input::Path(path) => listing.add(path)?,
                Input::Bytes { name, bytes } => listing.files.push(Listed {
                    file: InputFile {
                        path: name.into(),
                        size: None,
                        bytes: Some(Arc::clone(bytes)),
                    },
                    is_from_directory: false,
                    companions: Vec::new(),
                }),
            }
        }
        Ok(listing)
    }

    /// Adds a file, `-`, or the files of a directory.
    pub(in crate::input) fn add(&mut self, input: &Path) -> Result<()> {
        if input != "-" && fs::metadata(input).map_err(Error::reading(input))?.is_dir() {
            return self.add_directory(input, false);
        }
        self.files.push(Listed::new(input.into(), false)?);
        Ok(())
    }

    /// The files to read, and the warnings about those that will not be opened.
    pub(in crate::input) fn finish(self) -> (Vec<Listed>, Vec<Warning>) {
        let mut warnings = self.skipped;
        if !self.unknown_extensions.is_empty() {
            warnings.push(Warning::UnknownExtensions { paths: self.unknown_extensions });
        }
        (self.files, warnings)
    }

    /// Hidden files, and those in hidden directories, are read too, but skipped without a warning.
    fn add_directory(&mut self, directory: &Path, is_hidden: bool) -> Result<()> {
        if let Some(mut events) = event_files(directory).map(Vec::into_iter)
            && let Some(file) = events.next()
        {
            self.files.push(Listed { file, is_from_directory: true, companions: events.collect() });
            return Ok(());
        }
        let has_events = event_files(&directory.join(EVENTS)).is_some();
        for path in children(directory)? {
            let name = path.file_name().unwrap_or_default();
            if has_events && BESIDE_EVENTS.iter().any(|beside| name == *beside) {
                continue;
            }
            let is_hidden = is_hidden || name.as_encoded_bytes().starts_with(b".");
            if path.is_dir() {
                if holds_companions(&path) {
                    continue;
                }
                if !path.is_symlink() {
                    self.add_directory(&path, is_hidden)?;
                } else if !is_hidden {
                    self.skip(path, "it is a link to a directory");
                }
            } else if !has_known_extension(&path) {
                if !is_hidden {
                    self.unknown_extensions.push(path);
                }
            } else if path.is_file() || !path.exists() {
                // A broken link is listed, so that it is reported as unreadable.
                self.files.push(Listed::new(path, true)?);
            } else if !is_hidden {
                // A pipe might never end.
                self.skip(path, "it is not a regular file");
            }
        }
        Ok(())
    }

    fn skip(&mut self, path: PathBuf, reason: &str) {
        self.skipped.push(Warning::SkippedFile { path, reason: reason.into() });
    }
}

impl Listed {
    fn new(path: PathBuf, is_from_directory: bool) -> Result<Self> {
        let folder = path.with_extension("");
        let mut sub_agents = Listing::default();
        if is_jsonl(&path) && holds_companions(&folder) {
            sub_agents.add(&folder.join(SUB_AGENTS))?;
        }
        let companions = sub_agents.files.into_iter().map(|listed| listed.file);
        let companions = companions.filter(|file| is_jsonl(&file.path)).collect();
        Ok(Self { file: InputFile::new(path), is_from_directory, companions })
    }
}

impl InputFile {
    fn new(path: PathBuf) -> Self {
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file);
        Self { size: metadata.map(|metadata| metadata.len()), path, bytes: None }
    }

    /// Its name in messages and in a record's source.
    pub(in crate::input) fn name(&self) -> String {
        if self.path == Path::new("-") { "stdin".into() } else { self.path.display().to_string() }
    }
}

/// Beside its log `ID.jsonl`, Claude Code keeps a folder `ID` with the logs of the sub-agents.
fn holds_companions(folder: &Path) -> bool {
    folder.join(SUB_AGENTS).is_dir() && folder.with_added_extension("jsonl").is_file()
}

/// The files of an OpenHands conversation in order, if the folder has nothing else. They are named
/// `7.json` or `event-00007-ID.json`.
fn event_files(folder: &Path) -> Option<Vec<InputFile>> {
    if !folder.ends_with(EVENTS) {
        return None;
    }
    let mut events = Vec::new();
    for path in children(folder).ok()? {
        let name = path.file_name()?.to_str()?;
        if !name.starts_with('.') {
            let stem = name.strip_suffix(".json").filter(|_| path.is_file())?;
            let number = stem.strip_prefix("event-").map_or(Some(stem), |s| s.split('-').next())?;
            events.push((number.parse::<u64>().ok()?, path));
        }
    }
    events.sort();
    (!events.is_empty()).then(|| events.into_iter().map(|(_, path)| InputFile::new(path)).collect())
}

fn is_jsonl(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let children = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut children = children.map_err(Error::reading(folder))?;
    children.retain(|child| {
        let name = child.file_name().to_string_lossy().into_owned();
        !name.starts_with("._") && !IGNORED_NAMES.contains(&name.as_str())
    });
    children.sort_by_key(fs::DirEntry::file_name);
    Ok(children.iter().map(fs::DirEntry::path).collect())
}

fn has_known_extension(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz")
        .rsplit_once('.')
        .is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
}
