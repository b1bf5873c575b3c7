//! Replies and vectors on disk, keyed by content and settings. It is what lets a run resume.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};
use serde::Serialize;

use crate::{Error, Result, error::invalid, threads::lock};

const FORMAT_VERSION: u32 = 1;
const FILE_NAME: &str = "cache.sqlite";
const SCHEMA: &str = "CREATE TABLE entries (
    key TEXT PRIMARY KEY NOT NULL, kind TEXT NOT NULL, value BLOB NOT NULL)";
/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A store of model replies and vectors. Several processes may use one at once.
#[derive(Clone, Debug)]
pub struct Cache {
    connection: Arc<Mutex<Connection>>,
    path: PathBuf,
}

/// What an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// Models' replies.
    Replies,
    /// Requests that a content filter or the model refused, which are not sent again.
    Blocked,
    /// Prompts that did not fit a model's context window.
    Overflows,
    /// Embeddings.
    Vectors,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Replies, Self::Blocked, Self::Overflows, Self::Vectors];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Replies => "replies",
            Self::Blocked => "blocked",
            Self::Overflows => "overflows",
            Self::Vectors => "vectors",
        }
    }
}

impl Cache {
    /// `AUDITOR_CACHE`, or else `agent-auditor` in the user's cache directory.
    pub fn default_directory() -> PathBuf {
        env_path("AUDITOR_CACHE").unwrap_or_else(|| user_cache_directory().join("agent-auditor"))
    }

    /// Opens the cache in a directory, creating both if need be.
    ///
    /// # Errors
    ///
    /// The directory cannot be written, or the cache is damaged or from a newer release.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        let directory = directory.as_ref();
        create_private_directory(directory).map_err(Error::writing(directory))?;
        let path = directory.join(FILE_NAME);
        let started = Instant::now();
        let (connection, version) = loop {
            match connect(&path) {
                // Switching to the write-ahead log does not wait for other processes by itself.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && started.elapsed() < BUSY_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(20));
                }
                result => break result.map_err(|error| unusable(&path, &error))?,
            }
        };
        if version > FORMAT_VERSION {
            return Err(invalid!(
                "the cache {} has format {version}, and this release reads up to \
                 {FORMAT_VERSION}; upgrade auditor, or point AUDITOR_CACHE elsewhere",
                path.display()
            ));
        }
        Ok(Self { connection: Arc::new(Mutex::new(connection)), path })
    }

    /// A cache that lasts only as long as the process. SQLite spills it to an unnamed temporary
    /// file, so that memory use does not grow with it.
    ///
    /// # Errors
    ///
    /// SQLite cannot be started.
    pub fn temporary() -> Result<Self> {
        let path = Path::new("");
        let (connection, _) = connect(path).map_err(|error| unusable(path, &error))?;
        Ok(Self { connection: Arc::new(Mutex::new(connection)), path: path.into() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.with(|connection| {
            let mut select =
                connection.prepare_cached("SELECT value FROM entries WHERE key = ?")?;
            select.query_row([key], |row| row.get(0)).optional()
        })
    }

    pub(crate) fn put(&self, kind: Kind, key: &str, value: &[u8]) -> Result<()> {
        self.with(|connection| {
            let mut insert = connection.prepare_cached("REPLACE INTO entries VALUES (?, ?, ?)")?;
            insert.execute((key, kind.name(), value)).map(drop)
        })
    }

    /// How many entries of a kind there are, and their bytes.
    pub(crate) fn size(&self, kind: Kind) -> Result<(i64, i64)> {
        let query = "SELECT count(*), coalesce(sum(length(value)), 0) FROM entries WHERE kind = ?";
        self.with(|connection| connection.query_row(query, [kind.name()], |row| row.try_into()))
    }

    /// Removes the entries of these kinds, gives their space back, and says how many went.
    pub(crate) fn clear(&self, kinds: &[Kind]) -> Result<usize> {
        self.with(|connection| {
            let delete = "DELETE FROM entries WHERE kind = ?";
            let removed = kinds.iter().map(|kind| connection.execute(delete, [kind.name()]));
            let removed = removed.sum::<rusqlite::Result<usize>>()?;
            connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?;
            Ok(removed)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection = lock(&self.connection);
        work(&connection).map_err(|error| unusable(&self.path, &error))
    }
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // With a write-ahead log, a committed entry survives the process without a sync for each one.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 {
        transaction.execute_batch(SCHEMA)?;
        transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    }
    transaction.commit()?;
    Ok((connection, version))
}

fn unusable(path: &Path, error: &rusqlite::Error) -> Error {
    let advice = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => "move the file away",
        _ => "check that its disk has room and can be written",
    };
    Error::Stopped(format!(
        "cannot use the cache {}: {error}; {advice}, or point AUDITOR_CACHE elsewhere",
        path.display()
    ))
}

/// Replies quote transcripts, so other users of the machine are kept out.
fn create_private_directory(directory: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)
}

pub(crate) fn env_path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// `XDG_CACHE_HOME` or `~/.cache`, on every system, as the Hugging Face tools have it.
pub(crate) fn user_cache_directory() -> PathBuf {
    env_path("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_outlive_the_connection_and_are_cleared_by_kind() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(&folder).unwrap();
        cache.put(Kind::Replies, "a", b"reply").unwrap();
        cache.put(Kind::Vectors, "b", b"vector").unwrap();
        drop(cache);

        let cache = Cache::open(&folder).unwrap();
        assert_eq!(cache.size(Kind::Vectors).unwrap(), (1, 6));
        assert_eq!(cache.clear(&[Kind::Vectors]).unwrap(), 1);
        assert_eq!(cache.get("a").unwrap().unwrap(), b"reply");
        assert_eq!(cache.get("b").unwrap(), None);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(&folder).unwrap();
        cache.with(|connection| connection.pragma_update(None, "user_version", 2)).unwrap();
        assert!(Cache::open(&folder).unwrap_err().to_string().contains("has format 2"));
    }

    #[test]
    fn a_full_disk_fails_the_write_and_keeps_what_was_there() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(&folder).unwrap();
        cache.put(Kind::Replies, "a", b"reply").unwrap();
        cache.with(|connection| connection.pragma_update(None, "max_page_count", 4)).unwrap();

        let error = cache.put(Kind::Replies, "b", &[0; 100_000]).unwrap_err().to_string();
        assert!(error.contains("disk is full"), "{error}");
        assert_eq!(Cache::open(&folder).unwrap().get("a").unwrap().unwrap(), b"reply");
    }
}
