//! Holding a job's input on disk between the pass that checks it and the pass that judges it.

use std::{
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tempfile::SpooledTempFile;

use super::source::Item;
use crate::{
    Error, Label, Record, Result, Transcript, Unreadable,
    transcript::{Gap, Purpose},
};

/// A smaller spool stays in memory.
const MAX_BYTES_IN_MEMORY: usize = 1 << 20;

/// Items in an unnamed temporary file.
pub(super) struct Spool {
    file: BufWriter<SpooledTempFile>,
    folder: PathBuf,
    len: usize,
}

/// The parts of an item that its row needs.
#[derive(Serialize, Deserialize)]
struct Line {
    position: Option<usize>,
    id: String,
    source: String,
    content: Content,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Record(Transcript, Option<Label>, bool, Purpose, Map<String, Value>),
    Unreadable(String),
}

impl Spool {
    pub(super) fn new(folder: PathBuf) -> Self {
        let file = SpooledTempFile::new_in(MAX_BYTES_IN_MEMORY, &folder);
        Self { file: BufWriter::with_capacity(1 << 16, file), folder, len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn push(&mut self, item: Item) -> Result<()> {
        self.len += 1;
        let written =
            serde_json::to_writer(&mut self.file, &Line::from(item)).map_err(io::Error::from);
        written.and_then(|()| self.file.write_all(b"\n")).map_err(Error::writing(&self.folder))
    }

    /// Every item, from the first. Nothing may be pushed afterwards.
    pub(super) fn items(&mut self) -> Result<impl ExactSizeIterator<Item = Result<Item>>> {
        let Self { file, folder, len } = self;
        file.rewind().map_err(Error::writing(&*folder))?;
        let mut reader = BufReader::with_capacity(1 << 16, file.get_mut());
        let mut read = move || -> io::Result<Line> {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line)?;
            Ok(serde_json::from_slice(&line)?)
        };
        Ok((0..*len).map(move |_| read().map(Item::from).map_err(Error::reading(&*folder))))
    }
}

impl From<Item> for Line {
    fn from(Item { entry, position }: Item) -> Self {
        match entry {
            Ok(Record { id, source, transcript, label, ambiguous, purpose, meta, .. }) => Self {
                position,
                id,
                source,
                content: Content::Record(transcript, label, ambiguous, purpose, meta),
            },
            Err(Unreadable { id, source, cause }) => {
                Self { position, id, source, content: Content::Unreadable(cause) }
            }
        }
    }
}

impl From<Line> for Item {
    fn from(Line { position, id, source, content }: Line) -> Self {
        let entry = match content {
            Content::Record(mut transcript, label, ambiguous, purpose, meta) => {
                transcript.gaps = Gap::stated_in(&meta);
                Ok(Record {
                    source,
                    label,
                    ambiguous,
                    purpose,
                    meta,
                    ..Record::new(id, transcript)
                })
            }
            Content::Unreadable(cause) => Err(Unreadable { id, source, cause }),
        };
        Self { entry, position }
    }
}
