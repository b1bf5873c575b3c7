//! Where transcripts or a sheet are read from.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Transcripts or a sheet to read. Any path converts into one.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// A file, a directory, or `-` for standard input.
    Path(PathBuf),
    /// The content of a file. See [`Self::bytes`].
    #[non_exhaustive]
    Bytes {
        /// What messages and a record's source call it.
        name: String,
        /// Its format is detected, as a file's is.
        bytes: Arc<[u8]>,
    },
}

impl Input {
    /// Content that is already in memory. It is read as a file would be, under the same limits.
    pub fn bytes(name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self::Bytes { name: name.into(), bytes: bytes.into() }
    }

    pub(crate) fn path(&self) -> Option<&PathBuf> {
        match self {
            Self::Path(path) => Some(path),
            Self::Bytes { .. } => None,
        }
    }

    /// Its name without any folder, for results that are shared.
    pub(crate) fn short_name(&self) -> String {
        let file_name = self.path().map(Path::new).and_then(Path::file_name);
        file_name.map_or_else(|| self.to_string(), |name| name.display().to_string())
    }
}

impl<P: Into<PathBuf>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::Path(path.into())
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Bytes { name, .. } => name.fmt(f),
        }
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Input").field(&self.to_string()).finish()
    }
}
