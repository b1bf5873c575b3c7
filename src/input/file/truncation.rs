//! Detects a file that shrinks after it was listed, as a log does when it is rotated.

use std::{
    fs::File,
    io::{self, Read},
    sync::{Arc, OnceLock},
};

use crate::transcript::STOPPED;

/// Compares where a regular file ends with the size that it had when it was listed.
///
/// A short file is not reported as a read error, so that the records it still has are read.
pub(super) struct TruncationCheck {
    file: File,
    listed_size: u64,
    /// The offset at which the file was first seen to end.
    end: OnceLock<u64>,
}

impl TruncationCheck {
    pub(super) fn new(file: File, listed_size: u64) -> Arc<Self> {
        let check = Self { file, listed_size, end: OnceLock::new() };
        // A rotated log may grow past its old size again before it has been read.
        if let Some(size) = check.current_size().filter(|&size| size < listed_size) {
            check.end.get_or_init(|| size);
        }
        Arc::new(check)
    }

    pub(super) fn reader(self: &Arc<Self>) -> impl Read + Send + use<> {
        CountingReader { check: Arc::clone(self), offset: 0 }
    }

    /// The cause to report, if the file shrank. Call it when reading has finished.
    pub(super) fn error(&self) -> Option<String> {
        // An archive is not read to its end through `reader`.
        let end = self.end.get().copied().or_else(|| self.current_size())?;
        let listed = self.listed_size;
        (end < listed).then(|| {
            format!(
                "{STOPPED}: the file shrank while it was being read; it had {listed} bytes, and \
                 ended after {end}"
            )
        })
    }

    fn current_size(&self) -> Option<u64> {
        self.file.metadata().ok().map(|metadata| metadata.len())
    }
}

struct CountingReader {
    check: Arc<TruncationCheck>,
    offset: u64,
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (&self.check.file).read(buffer)?;
        self.offset += length as u64;
        if length == 0 && !buffer.is_empty() {
            self.check.end.get_or_init(|| self.offset);
        }
        Ok(length)
    }
}
