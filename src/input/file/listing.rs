//! Which files of a directory are read.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{Error, Result};

const ENDINGS: &[&str] = &["json", "jsonl", "ndjson", "eval", "traj", "csv", "tsv"];
/// What tools leave behind: copies of other files, or their own state.
const LEFTOVERS: &[&str] = &[".git", ".ipynb_checkpoints", "__MACOSX"];
const SUB_AGENTS: &str = "subagents";

#[derive(Debug)]
pub(in crate::input) struct Listed {
    pub(in crate::input) path: PathBuf,
    /// Whether it was found in a directory, and not named by the user.
    pub(in crate::input) was_found: bool,
    /// Files that hold more of its transcripts, and are read as if they followed it.
    pub(in crate::input) companions: Vec<PathBuf>,
}

pub(in crate::input) fn list(input: &Path, files: &mut Vec<Listed>) -> Result<()> {
    if input == "-" || !fs::metadata(input).map_err(Error::reading(input))?.is_dir() {
        files.push(Listed::new(input.into(), false)?);
        return Ok(());
    }
    for path in children(input)? {
        if !path.is_dir() {
            // A pipe would never end, but a broken link is worth a report.
            if has_known_ending(&path) && (path.is_file() || !path.exists()) {
                files.push(Listed::new(path, true)?);
            }
        } else if !path.is_symlink() && !holds_companions(&path) {
            list(&path, files)?;
        }
    }
    Ok(())
}

impl Listed {
    fn new(path: PathBuf, was_found: bool) -> Result<Self> {
        let folder = path.with_extension("");
        let mut companions = Vec::new();
        if is_lines(&path) && holds_companions(&folder) {
            let mut found = Vec::new();
            list(&folder.join(SUB_AGENTS), &mut found)?;
            companions
                .extend(found.into_iter().map(|file| file.path).filter(|path| is_lines(path)));
        }
        Ok(Self { path, was_found, companions })
    }
}

/// Beside its log `ID.jsonl`, Claude Code keeps a folder `ID` with the logs of the sub-agents.
fn holds_companions(folder: &Path) -> bool {
    folder.join(SUB_AGENTS).is_dir() && folder.with_added_extension("jsonl").is_file()
}

fn is_lines(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "jsonl")
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let children = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut children = children.map_err(Error::reading(folder))?;
    children.retain(|child| {
        let name = child.file_name().to_string_lossy().into_owned();
        !name.starts_with("._") && !LEFTOVERS.contains(&name.as_str())
    });
    children.sort_by_key(fs::DirEntry::file_name);
    Ok(children.iter().map(fs::DirEntry::path).collect())
}

fn has_known_ending(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz")
        .rsplit_once('.')
        .is_some_and(|(_, ending)| ENDINGS.contains(&ending))
}
