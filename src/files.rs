//! Reading text files, and atomic writes.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use atomic_write_file::AtomicWriteFile;
use serde::Serialize;

use crate::{Error, Result, encoding};

/// A file that replaces its destination only when it is committed. On Linux it has no name until
/// then, so a killed process leaves nothing behind.
pub(crate) struct AtomicFile {
    writer: Writer,
    path: PathBuf,
}

enum Writer {
    Atomic(BufWriter<AtomicWriteFile>),
    /// A device or a pipe, which cannot be replaced.
    Direct(BufWriter<File>),
}

impl AtomicFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let writer = Writer::open(path).map_err(Error::writing(path))?;
        Ok(Self { writer, path: path.into() })
    }

    pub(crate) fn commit(self) -> Result<()> {
        let outcome = match self.writer {
            Writer::Atomic(writer) => {
                writer.into_inner().map_err(io::Error::from).and_then(AtomicWriteFile::commit)
            }
            Writer::Direct(mut writer) => writer.flush(),
        };
        outcome.map_err(Error::writing(self.path))
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.writer {
            Writer::Atomic(writer) => writer,
            Writer::Direct(writer) => writer,
        }
    }
}

impl Writer {
    fn open(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(Self::Direct(BufWriter::new(File::create(path)?)));
        }
        Ok(Self::Atomic(BufWriter::new(AtomicWriteFile::open(destination(path)?)?)))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

/// The absolute path that a write replaces, with its folder created. For a symbolic link it is the
/// target, so that the link is kept.
pub(crate) fn destination(path: &Path) -> io::Result<PathBuf> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

/// Whether a path is a device or a pipe.
pub(crate) fn is_device(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
        || path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

/// Whether a path is a regular file that is not empty.
pub(crate) fn has_content(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

/// Whether both paths lead to one file, which exists.
pub(crate) fn is_same(first: &Path, second: &Path) -> bool {
    fs::canonicalize(first)
        .is_ok_and(|first| fs::canonicalize(second).is_ok_and(|second| first == second))
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(bytes).map_err(Error::writing(path))?;
    file.commit()
}

/// Writes indented JSON with a final newline, so that it reads and diffs well.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from);
    write(path, (text.map_err(Error::writing(path))? + "\n").as_bytes())
}

/// Reads a whole text file: UTF-8, or UTF-16 where a byte-order mark says so. These are settings
/// and prompts, so an encoding that would have to be guessed is an error.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(Error::reading(path))?;
    match encoding::decode(&bytes, path) {
        (text, None) => Ok(text.into_owned()),
        (_, Some(_)) => {
            let cause =
                io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 or UTF-16 text");
            Err(Error::reading(path)(cause))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("memory.json");
        write(&path, b"old").unwrap();

        let mut file = AtomicFile::create(&path).unwrap();
        file.write_all(b"half of the n").unwrap();
        file.flush().unwrap();
        drop(file);

        assert_eq!(read_text(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn byte_order_marks_are_honoured_and_removed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.md");
        let decode = |bytes: &[u8]| write(&path, bytes).and_then(|()| read_text(&path));
        assert_eq!(decode(b"\xEF\xBB\xBFok").unwrap(), "ok");
        assert_eq!(decode(b"\xFF\xFEo\0k\0").unwrap(), "ok");
        assert!(decode(b"\xC3(").is_err());
    }
}
