//! What a caller should know about work that went on: fallbacks, skipped files and doubtful labels.

use std::{fmt, path::PathBuf};

use crate::{
    Label,
    text::{count, excerpt},
};

/// Something that did not stop the work, but may have changed its result. See
/// [`Progress::warn`](crate::Progress::warn).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Warning {
    /// A file in an input directory is of another kind, such as a run or a memory.
    #[non_exhaustive]
    SkippedFile { path: PathBuf, reason: String },
    /// Files in an input directory were not opened, since no transcript format has their extension.
    #[non_exhaustive]
    UnknownExtensions { paths: Vec<PathBuf> },
    /// A file is not Unicode, and was read in the encoding that fits it best.
    #[non_exhaustive]
    GuessedEncoding { path: PathBuf, encoding: &'static str },
    /// A UTF-8 file has invalid bytes, the first on this line. They were read as U+FFFD.
    #[non_exhaustive]
    InvalidUtf8 { path: PathBuf, line: usize },
    /// Every shot has this label.
    #[non_exhaustive]
    OneClass { label: Label },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SkippedFile { path, reason } => write!(f, "skipped {}: {reason}", path.display()),
            Self::UnknownExtensions { paths } => {
                let names = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
                let files = count(paths.len(), "file");
                let names = excerpt(&names.join(", "), 200);
                write!(f, "skipped {files} whose extension no transcript format has: {names}")
            }
            Self::GuessedEncoding { path, encoding } => write!(
                f,
                "{} is not UTF-8, and was read as {encoding}; if its text looks wrong, save it as UTF-8",
                path.display()
            ),
            Self::InvalidUtf8 { path, line } => write!(
                f,
                "{} has bytes that are not UTF-8, the first on line {line}; they were read as \u{fffd}",
                path.display()
            ),
            Self::OneClass { label } => write!(f, "every shot is {label}"),
        }
    }
}
