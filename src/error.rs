//! Why a command could not run or had to stop. One record's failure is data, not an `Error`.

use std::{io, path::PathBuf};

/// A `Result` whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that ends the current work. The message gives the cause and the next step, and names a
/// setting by its field, as in `Model::max_cost`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// What was being done, such as "read".
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// An input or a setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A model or a dataset could not be downloaded.
    #[error("{0}")]
    Download(String),
    /// The run cannot go on, though the same command may work later. Cached replies are kept.
    #[error("{0}")]
    Stopped(String),
    /// The requests went into a batch file, and the work can go on once their results are back.
    #[error("waiting for a batch's results")]
    AwaitingBatch,
}

impl Error {
    pub(crate) fn reading(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action: "read", path: path.into(), cause }
    }

    pub(crate) fn writing(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action: "write", path: path.into(), cause }
    }
}

/// An [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;
