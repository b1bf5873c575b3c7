//! Streams the records of one file.

mod archive;
mod classify;
mod group;
mod kind;
pub(super) mod listing;
mod parquet;
mod rows;
mod truncation;

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read},
    iter,
    path::Path,
    sync::Arc,
};

use serde_json::Value;

pub(super) use self::kind::OtherKind;
use self::{
    classify::Found,
    group::PartGrouper,
    kind::is_label_row,
    listing::{InputFile, Listed},
    truncation::TruncationCheck,
};
use super::{
    content::{self, Content, Stream},
    formats::{Format, open_log::OpenLog},
    json::Splitter,
    limits,
};
use crate::{Entry, Unreadable, Warning, transcript::STOPPED};

/// How many rows are checked to tell a label sheet from a file of transcripts.
const MAX_LABEL_ROWS: usize = 1000;

pub(super) type Entries = Box<dyn Iterator<Item = Entry> + Send>;

/// Receives the warnings that arise while a file is streamed.
pub(super) type WarningSink = Arc<dyn Fn(Warning) + Send + Sync>;

/// JSON values, each with the place that it came from.
type Values = Box<dyn Iterator<Item = (Result<Value, String>, String)> + Send>;

/// What a file holds.
pub(super) enum Opened {
    Records(Entries),
    Other(OtherKind),
}

pub(super) fn open_file(
    listed: Listed,
    format: Option<&'static Format>,
    warn: &WarningSink,
) -> Opened {
    let values = file_values(&listed.file, warn);
    let warn = Arc::clone(warn);
    let companions = listed.companions.into_iter().flat_map(move |file| {
        let cause = match file_values(&file, &warn) {
            Ok(values) => return values,
            Err(OpenError::Unreadable(cause)) => cause,
            Err(OpenError::Other(kind)) => kind.to_string(),
        };
        Box::new(iter::once((Err(cause), file.name())))
    });
    let values = values.map(|values| Box::new(values.chain(companions)) as Values);
    records(values, &listed.file.name(), format)
}

pub(super) fn open(
    reader: impl Read + Send + 'static,
    name: &str,
    format: Option<&'static Format>,
    warn: &WarningSink,
) -> Opened {
    records(values(reader, name, None, warn), name, format)
}

/// A file's values. If it was truncated after it was listed, the last is an error that says so.
fn file_values(input: &InputFile, warn: &WarningSink) -> Result<Values, OpenError> {
    let name = input.name();
    if let Some(bytes) = &input.bytes {
        return values(io::Cursor::new(Arc::clone(bytes)), &name, None, warn);
    }
    if input.path == Path::new("-") {
        return values(io::stdin(), &name, None, warn);
    }
    let file = File::open(&input.path)?;
    let Some(size) = input.size else { return values(file, &name, None, warn) };
    let check = TruncationCheck::new(file, size);
    match values(check.reader(), &name, Some(&input.path), warn) {
        Ok(values) => {
            let truncated = iter::once_with(move || Some((Err(check.error()?), name))).flatten();
            Ok(Box::new(values.chain(truncated)))
        }
        Err(refusal) => Err(check.error().map_or(refusal, OpenError::Unreadable)),
    }
}

/// With a `path`, the same bytes can be opened again.
fn values(
    reader: impl Read + Send + 'static,
    name: &str,
    path: Option<&Path>,
    warn: &WarningSink,
) -> Result<Values, OpenError> {
    match (content::open(Box::new(reader))?, path) {
        (Content::Zip { is_gzipped: false, .. }, Some(path)) => {
            archive::samples(File::open(path), name)
        }
        (Content::Zip { stream, .. }, _) => archive::samples(archive::spool_to_file(stream), name),
        (Content::Parquet { is_gzipped: false, .. }, Some(path)) => {
            parquet::read(File::open(path), name)
        }
        (Content::Parquet { stream, .. }, _) => parquet::read(parquet::copy_to_file(stream), name),
        (Content::Json(text), _) => Ok(json_values(text, name)),
        (Content::Text(text), _) => rows::read(text, name, warn),
    }
}

fn records(
    values: Result<Values, OpenError>,
    name: &str,
    format: Option<&'static Format>,
) -> Opened {
    let mut values = match values {
        Ok(values) => values.peekable(),
        Err(OpenError::Other(kind)) => return Opened::Other(kind),
        Err(OpenError::Unreadable(cause)) => return Opened::Records(failed(name, cause)),
    };
    if let Some(kind) =
        values.peek().and_then(|(first, _)| OtherKind::of_first_value(first.as_ref().ok()?))
    {
        return Opened::Other(kind);
    }
    // One such row may be a record that lacks its transcript, so the whole file must be of them.
    let is_label = |(value, _): &(Result<Value, _>, _)| value.as_ref().is_ok_and(is_label_row);
    let labels: Vec<_> = iter::from_fn(|| values.next_if(is_label)).take(MAX_LABEL_ROWS).collect();
    if !labels.is_empty() && values.peek().is_none_or(is_label) {
        return Opened::Other(OtherKind::Sheet);
    }
    Opened::Records(Box::new(Records {
        values: Box::new(labels.into_iter().chain(values).fuse()),
        format,
        name: name.into(),
        found: VecDeque::new(),
        grouper: PartGrouper::default(),
        log: OpenLog::default(),
        is_empty: true,
        consecutive_errors: 0,
    }))
}

pub(super) fn failed(source: &str, cause: String) -> Entries {
    Box::new(iter::once(Err(unreadable(source.into(), cause))))
}

fn unreadable(source: String, cause: String) -> Unreadable {
    Unreadable { id: source.clone(), source, cause }
}

/// Why a file has no values to read.
enum OpenError {
    Unreadable(String),
    Other(OtherKind),
}

impl From<io::Error> for OpenError {
    fn from(cause: io::Error) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

fn json_values(text: Stream, name: &str) -> Values {
    let name = name.to_owned();
    Box::new(Splitter::new(text, classify::starts_transcript).map(move |parsed| {
        let source = match parsed.item {
            Some(number) => format!("{name}, record {number}"),
            None => format!("{name}:{}", parsed.line),
        };
        (parsed.value, source)
    }))
}

/// Yields whole records as they are read. Records made of parts follow at the end of the file.
struct Records {
    values: Values,
    format: Option<&'static Format>,
    name: String,
    found: VecDeque<(Found, String)>,
    grouper: PartGrouper,
    log: OpenLog,
    is_empty: bool,
    consecutive_errors: usize,
}

impl Iterator for Records {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        if self.consecutive_errors > limits::BAD_RECORDS {
            self.values = Box::new(iter::empty());
            self.found = VecDeque::new();
            self.consecutive_errors = 0;
            self.grouper.has_gaps = true;
            let cause = format!(
                "{STOPPED}: more than the limit of {} records in a row were bad",
                limits::BAD_RECORDS
            );
            return Some(Err(unreadable(self.name.clone(), cause)));
        }
        let entry = loop {
            match self.found.pop_front() {
                Some((Found::Record(format, value), source)) => {
                    break Some(format.read(value, source, None));
                }
                Some((Found::Part(format, transcript_id, part), source)) => {
                    self.consecutive_errors = 0;
                    self.grouper.add(format, transcript_id, &part, source)
                }
                Some((Found::Unrecognized(id, cause), source)) => {
                    self.grouper.has_gaps = true;
                    break Some(Err(Unreadable {
                        id: id.unwrap_or_else(|| source.clone()),
                        source,
                        cause,
                    }));
                }
                None => match self.values.next() {
                    Some((Ok(value), source)) => {
                        self.found =
                            classify::classify_next(value, source, self.format, &mut self.log)
                                .into()
                    }
                    Some((Err(cause), source)) => {
                        self.grouper.has_gaps = true;
                        break Some(Err(unreadable(source, cause)));
                    }
                    None => {
                        self.consecutive_errors = 0;
                        break self.grouper.next();
                    }
                },
            }
        };
        self.consecutive_errors =
            if matches!(entry, Some(Err(_))) { self.consecutive_errors + 1 } else { 0 };
        let is_empty = std::mem::take(&mut self.is_empty);
        entry.or_else(|| {
            is_empty.then(|| Err(unreadable(self.name.clone(), "it holds no record".into())))
        })
    }
}
