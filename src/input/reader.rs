//! KeyedLock files, directories and standard input into records.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    io::Cursor,
    iter,
    path::Path,
    vec,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    file::{
        self, Entries, Opened,
        listing::{Listed, list},
    },
    formats::Format,
};
use crate::{Entry, Result};

/// Reads transcripts in any known format from files, directories, or `-` for standard input.
///
/// Records are read as they are asked for. A bad one is an [`Unreadable`](crate::Unreadable) item,
/// and the rest are still read.
///
/// # Errors
///
/// An input does not exist, or a directory cannot be listed.
pub fn read<P: AsRef<Path>>(inputs: impl IntoIterator<Item = P>) -> Result<Reader> {
    let mut files = Vec::new();
    for input in inputs {
        list(input.as_ref(), &mut files)?;
    }
    Ok(Reader::new(files, Box::new(iter::empty())))
}

/// The records of some inputs, in order. See [`read`].
pub struct Reader {
    files: vec::IntoIter<Listed>,
    current: Entries,
    format: Option<&'static Format>,
    note: fn(&str),
    ids: Ids,
}

impl Reader {
    fn new(files: Vec<Listed>, current: Entries) -> Self {
        Self { files: files.into_iter(), current, format: None, note: |_| {}, ids: Ids::default() }
    }

    /// The records of a file that is already in memory, such as a request's body. It is read as
    /// any other, under the same limits.
    pub(crate) fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::new(
            Vec::new(),
            match file::open(Cursor::new(bytes), name, None) {
                Opened::Records(entries) => entries,
                Opened::Other(kind) => file::failed(name, kind),
            },
        )
    }

    pub(crate) fn from_text(name: &str, text: &str) -> Self {
        Self::from_bytes(name, text.to_owned())
    }

    /// Reads the files in this format, where one is given, without detecting theirs.
    pub(crate) fn in_format(self, format: Option<&'static Format>) -> Self {
        Self { format, ..self }
    }

    /// Tells of each file of a directory that is passed over.
    pub(crate) fn noting(self, note: fn(&str)) -> Self {
        Self { note, ..self }
    }

    fn open(&self, file: Listed) -> Entries {
        let (path, was_found) = (&file.path, file.was_found);
        let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
        match file::open_file(file, &name, self.format) {
            Opened::Records(entries) => entries,
            Opened::Other(kind) if was_found => {
                (self.note)(&format!("skipped {name}: {kind}"));
                Box::new(iter::empty())
            }
            Opened::Other(kind) => file::failed(&name, kind),
        }
    }
}

impl Iterator for Reader {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        let mut entry = loop {
            if let Some(entry) = self.current.next() {
                break entry;
            }
            let file = self.files.next()?;
            self.current = self.open(file);
        };
        self.ids
            .make_distinct(entry.as_mut().map_or_else(|bad| &mut bad.id, |record| &mut record.id));
        Some(entry)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("files", &self.files).finish_non_exhaustive()
    }
}

/// The ids so far, as digests, since there may be millions. A collision costs a needless suffix.
#[derive(Default)]
struct Ids {
    taken: BTreeSet<u64>,
    last_suffix: BTreeMap<u64, usize>,
}

impl Ids {
    fn make_distinct(&mut self, id: &mut String) {
        let (length, first) = (id.len(), xxh3_64(id.as_bytes()));
        while !self.taken.insert(xxh3_64(id.as_bytes())) {
            let suffix = self.last_suffix.entry(first).or_insert(1);
            *suffix += 1;
            id.replace_range(length.., &format!("~{suffix}"));
        }
    }
}
