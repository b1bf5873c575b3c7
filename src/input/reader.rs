//! Reads files, directories and standard input as records.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    io::Cursor,
    iter, mem,
    path::Path,
    sync::Arc,
    vec,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    file::{
        self, Entries, Opened, WarningSink,
        listing::{Listed, Listing},
    },
    formats::Format,
};
use crate::{
    Entry, Input, Progress, Record, Result, Warning, progress::LogWarnings, transcript::Gap,
};

/// Reads transcripts in any known format from files, directories, or `-` for standard input.
///
/// Records are read as they are asked for. A bad one is an [`Unreadable`](crate::Unreadable) item,
/// and the rest are still read. A file that shrinks after this call ends with such an item too.
/// [`Reader::reporting_to`] tells the caller of skipped files.
///
/// # Errors
///
/// An input does not exist, or a directory cannot be listed.
pub fn read<P: AsRef<Path>>(inputs: impl IntoIterator<Item = P>) -> Result<Reader> {
    Reader::open(&Vec::from_iter(inputs.into_iter().map(|path| path.as_ref().into())))
}

/// The records of some inputs, in order. See [`read`].
pub struct Reader {
    files: vec::IntoIter<Listed>,
    /// Reported when reading starts, by which time the caller has set `progress`.
    listing_warnings: Vec<Warning>,
    current: Entries,
    format: Option<&'static Format>,
    progress: Arc<dyn Progress>,
    ids: Ids,
}

impl Reader {
    /// [`read`], for inputs that may be in memory.
    ///
    /// # Errors
    ///
    /// An input does not exist, or a directory cannot be listed.
    pub fn open(inputs: &[Input]) -> Result<Self> {
        Listing::of(inputs).map(Self::new)
    }

    /// Sends warnings to [`Progress::warn`] as the records are read: about each skipped file, the
    /// files whose extension is unknown, each CSV file that is not valid UTF-8, and each record that
    /// may be incomplete.
    ///
    /// Call it before the first record is read. Without it, warnings are logged with `tracing`.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use agent_auditor::{Progress, Warning, read};
    ///
    /// struct Stderr;
    ///
    /// impl Progress for Stderr {
    ///     fn warn(&self, warning: &Warning) {
    ///         eprintln!("{warning}");
    ///     }
    /// }
    ///
    /// let reader = read(["benchmarks/sample.jsonl"])?.reporting_to(Arc::new(Stderr));
    /// assert_eq!(reader.count(), 96);
    /// # Ok::<(), agent_auditor::Error>(())
    /// ```
    #[must_use]
    pub fn reporting_to(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress, ..self }
    }

    fn new(listing: Listing) -> Self {
        let (files, listing_warnings) = listing.finish();
        Self {
            files: files.into_iter(),
            listing_warnings,
            current: Box::new(iter::empty()),
            format: None,
            progress: Arc::new(LogWarnings),
            ids: Ids::default(),
        }
    }

    /// The records of a file that is already in memory, such as a request's body. It is read as
    /// any other, under the same limits.
    pub(crate) fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        let reader = Self::new(Listing::default());
        let current = match file::open(Cursor::new(bytes), name, None, &reader.warning_sink()) {
            Opened::Records(entries) => entries,
            Opened::Other(kind) => file::failed(name, kind.to_string()),
        };
        Self { current, ..reader }
    }

    pub(crate) fn from_text(name: &str, text: &str) -> Self {
        Self::from_bytes(name, text.to_owned())
    }

    /// Reads the files in this format, where one is given, without detecting theirs.
    pub(crate) fn in_format(self, format: Option<&'static Format>) -> Self {
        Self { format, ..self }
    }

    fn warning_sink(&self) -> WarningSink {
        let progress = Arc::clone(&self.progress);
        Arc::new(move |warning| progress.warn(&warning))
    }

    fn warn_of_gaps(&self, Record { source, transcript, .. }: &Record) {
        if !transcript.gaps.is_empty() {
            let causes = Gap::causes(&transcript.gaps).into_iter().map(Into::into).collect();
            self.progress.warn(&Warning::MayBeIncomplete { source: source.clone(), causes });
        }
    }

    fn open_file(&self, listed: Listed) -> Entries {
        let path = listed.file.path.clone();
        let name = listed.file.name();
        let is_from_directory = listed.is_from_directory;
        match file::open_file(listed, self.format, &self.warning_sink()) {
            Opened::Records(entries) => entries,
            Opened::Other(kind) if is_from_directory => {
                self.progress.warn(&Warning::SkippedFile { path, reason: kind.to_string() });
                Box::new(iter::empty())
            }
            Opened::Other(kind) => {
                if let Some(hint) = kind.hint() {
                    self.progress.note(&format!("{name} holds no transcripts; {hint}"));
                }
                file::failed(&name, kind.to_string())
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        for warning in mem::take(&mut self.listing_warnings) {
            self.progress.warn(&warning);
        }
        let mut entry = loop {
            if let Some(entry) = self.current.next() {
                break entry;
            }
            let file = self.files.next()?;
            self.current = self.open_file(file);
        };
        match &mut entry {
            Ok(record) => {
                self.warn_of_gaps(record);
                record.bind_reason_to_label();
                self.ids.make_distinct(&mut record.id);
            }
            Err(unreadable) => self.ids.make_distinct(&mut unreadable.id),
        }
        Some(entry)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = Vec::from_iter(self.files.as_slice().iter().map(|listed| listed.file.name()));
        f.debug_struct("Reader").field("files", &files).finish_non_exhaustive()
    }
}

/// The ids seen so far, as hashes, since there may be millions. A collision only adds a needless
/// suffix.
#[derive(Default)]
struct Ids {
    taken: BTreeSet<u64>,
    last_suffix: BTreeMap<u64, usize>,
}

impl Ids {
    fn make_distinct(&mut self, id: &mut String) {
        let length = id.len();
        let first = xxh3_64(id.as_bytes());
        while !self.taken.insert(xxh3_64(id.as_bytes())) {
            let suffix = self.last_suffix.entry(first).or_insert(1);
            *suffix += 1;
            id.replace_range(length.., &format!("~{suffix}"));
        }
    }
}
