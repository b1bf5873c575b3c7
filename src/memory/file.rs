//! The one piece of code that writes a memory file: locking, editing, backing up and saving.

use std::{
    collections::BTreeMap,
    fmt,
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;

use super::{Memory, loss::Losses};
use crate::{Error, Result, encoding::utf8_reader, error::invalid, files};

/// A memory on disk, which several processes may change at once.
///
/// Every change locks the file, reads it again and replaces it atomically. The lock is held only
/// for that, and never while a model or an embedder is called.
#[derive(Clone, Debug)]
pub struct MemoryFile {
    path: PathBuf,
}

/// The copy that was kept of a file before it was replaced. It displays what would have been lost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Backup {
    /// Where the copy is.
    pub path: PathBuf,
    /// Or why the old file could not be read.
    losses: Result<Losses, String>,
}

impl MemoryFile {
    /// The file at this path, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Changes the memory. If `change` fails, the file stays as it was. The lock is held
    /// meanwhile, so `change` should be quick and must not write the file itself.
    ///
    /// # Errors
    ///
    /// The file cannot be locked, read or written, or `change` failed or left the memory invalid.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Memory) -> Result<T>) -> Result<T> {
        self.transact(|memory| match memory {
            Some(memory) => change(memory),
            None => Err(Error::reading(&self.path)(io::ErrorKind::NotFound.into())),
        })
    }

    /// Writes another memory in this one's place. The old file is first copied to
    /// `NAME.before-N.json` if it cannot be read, or if the two differ in any label.
    ///
    /// # Errors
    ///
    /// The file cannot be locked, copied or written.
    pub fn replace(&self, memory: &Memory) -> Result<Option<Backup>> {
        let _lock = self.lock()?;
        let mut backup = None;
        if files::has_content(&self.path) {
            let old = Memory::load(&self.path).map_err(|error| error.to_string());
            let losses = old.map(|old| Losses::between(&old, memory));
            if !losses.as_ref().is_ok_and(Losses::is_empty) {
                backup = Some(Backup { path: self.back_up()?, losses });
            }
        }
        self.write(memory)?;
        Ok(backup)
    }

    /// [`Self::edit`], for a file that may not exist before or after.
    pub(crate) fn transact<T>(
        &self,
        change: impl FnOnce(&mut Option<Memory>) -> Result<T>,
    ) -> Result<T> {
        let _lock = self.lock()?;
        let mut memory = self.load_if_present()?;
        let before = memory.clone();
        let outcome = change(&mut memory)?;
        let policy_file = |memory: &Option<Memory>| memory.as_ref()?.policy.file.clone();
        match memory {
            _ if memory == before && policy_file(&memory) == policy_file(&before) => {}
            Some(memory) => {
                // A file that could not be loaded again would put every label out of reach.
                memory.validate().map_err(|cause| invalid!("the edit was not saved: {cause}"))?;
                self.write(&memory)?;
            }
            None => fs::remove_file(&self.path).map_err(Error::writing(&self.path))?,
        }
        Ok(outcome)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether this file exists, and is the one at that path.
    pub(crate) fn is_at(&self, path: &Path) -> bool {
        files::is_same(&self.path, path)
    }

    pub(crate) fn load_if_present(&self) -> Result<Option<Memory>> {
        let exists = self.path.try_exists().map_err(Error::reading(&self.path))?;
        exists.then(|| Memory::load(&self.path)).transpose()
    }

    /// Fails now where saving would, so that no long work is done in vain.
    pub(crate) fn check_writable(&self) -> Result<()> {
        drop(self.lock()?);
        files::AtomicFile::create(&self.path).map(drop)
    }

    fn write(&self, memory: &Memory) -> Result<()> {
        files::write_json(&self.path, &memory.for_file(&self.path))
    }

    /// Copies the file's bytes and permissions to the first free name.
    fn back_up(&self) -> Result<PathBuf> {
        let extension = self.path.extension().unwrap_or("json".as_ref()).display();
        let name = |number: usize| self.path.with_extension(format!("before-{number}.{extension}"));
        let taken = (1..).take_while(|&number| name(number).symlink_metadata().is_ok()).count();
        let copy = name(taken + 1);
        let copied = fs::copy(&self.path, &copy).and_then(|_| File::open(&copy));
        // Windows cannot sync a file that is open only for reading.
        let synced = copied.and_then(|file| if cfg!(unix) { file.sync_all() } else { Ok(()) });
        synced.map_err(Error::writing(&copy))?;
        Ok(copy)
    }

    /// A device or a pipe needs no lock, since it is never read back.
    fn lock(&self) -> Result<Option<Lock>> {
        if files::is_device(&self.path) {
            return Ok(None);
        }
        let target = files::destination(&self.path).map_err(Error::writing(&self.path))?;
        let name = target.file_name().unwrap_or_default().display();
        let path = target.with_file_name(format!(".{name}.lock"));
        let lock = Lock::acquire(&path);
        lock.map(Some).map_err(|cause| Error::File { action: "lock", path, cause })
    }
}

/// An exclusive advisory lock. It is on a file beside the memory, since the memory's own is replaced.
struct Lock {
    _file: File,
    path: PathBuf,
}

impl Lock {
    fn acquire(path: &Path) -> io::Result<Self> {
        loop {
            let file = File::create(path)?;
            file.lock()?;
            // The last holder has unlinked this file, so a newcomer would lock another.
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
                continue;
            }
            return Ok(Self { _file: file, path: path.into() });
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl fmt::Display for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the file that was there is kept as {}, since ", self.path.display())?;
        match &self.losses {
            Ok(losses) => write!(f, "the new memory differs:{losses}"),
            Err(cause) => write!(f, "it cannot be read ({cause})"),
        }
    }
}

/// Whether a file is a memory, even a damaged one or one from a newer release.
pub(crate) fn is_memory_file(path: &Path) -> bool {
    const KEYS: [&str; 6] = ["policy", "pool", "retrieval", "shots", "held_out", "embedder"];
    if !files::has_content(path) {
        return false;
    }
    let open = || File::open(path).map(|file| BufReader::new(utf8_reader(file)));
    let Ok(reader) = open() else { return false };
    let mut values = serde_json::Deserializer::from_reader(reader).into_iter();
    if let Some(Ok(object)) = values.next() {
        let object: BTreeMap<String, IgnoredAny> = object;
        let has = |key| object.contains_key(key);
        // A run's rows have `shots` and a `version` too.
        return has("shots") && (has("version") || has("policy")) && !has("status");
    }
    let mut start = Vec::new();
    let _ = open().and_then(|reader| reader.take(1 << 16).read_to_end(&mut start));
    let has =
        |key: &&&str| memchr::memmem::find(&start, format!("\"{key}\":").as_bytes()).is_some();
    KEYS.iter().filter(has).count() >= 3
}
