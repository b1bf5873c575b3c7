//! KeyedLock one file into records, holding no more of it than it must.

mod archive;
mod gather;
pub(super) mod listing;
mod rows;
mod sort;

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read},
    iter,
    path::Path,
};

use serde_json::Value;

use self::{gather::Gatherer, listing::Listed, sort::Found};
use super::{
    dialect::{Fields, message::is_message},
    encoding::{self, Content},
    formats::Format,
    json::Splitter,
    limits,
};
use crate::{Entry, Unreadable, transcript::STOPPED};

pub(super) type Entries = Box<dyn Iterator<Item = Entry> + Send>;

/// JSON values, each with the place that it came from.
type Values = Box<dyn Iterator<Item = (Result<Value, String>, String)> + Send>;

/// What a file turned out to be.
pub(super) enum Opened {
    Records(Entries),
    /// A kind of file that is at home beside transcripts, and what to say about it.
    Other(String),
}

pub(super) fn open_file(file: Listed, name: &str, format: Option<&'static Format>) -> Opened {
    let companions = file.companions.into_iter().flat_map(|path| {
        let name = path.display().to_string();
        file_values(&path, &name).unwrap_or_else(
            |(Refusal::Unreadable(cause) | Refusal::Other(cause))| {
                Box::new(iter::once((Err(cause), name)))
            },
        )
    });
    let values = file_values(&file.path, name);
    records(values.map(|values| Box::new(values.chain(companions)) as Values), name, format)
}

pub(super) fn open(
    reader: impl Read + Send + 'static,
    name: &str,
    format: Option<&'static Format>,
) -> Opened {
    records(values(reader, name, None), name, format)
}

fn file_values(path: &Path, name: &str) -> Result<Values, Refusal> {
    if path == "-" {
        return values(io::stdin(), name, None);
    }
    values(File::open(path)?, name, Some(path).filter(|path| path.is_file()))
}

/// With a `path`, the same bytes can be opened again.
fn values(
    reader: impl Read + Send + 'static,
    name: &str,
    path: Option<&Path>,
) -> Result<Values, Refusal> {
    match (encoding::open(Box::new(reader))?, path) {
        (Content::Zip { is_gzipped: false, .. }, Some(path)) => {
            archive::samples(File::open(path), name)
        }
        (Content::Zip { stream, .. }, _) => archive::samples(archive::copied(stream), name),
        (Content::Json(text), _) => Ok(json_values(text, name)),
        (Content::Text(start, text), _) => rows::read(&start, text, name),
    }
}

fn records(values: Result<Values, Refusal>, name: &str, format: Option<&'static Format>) -> Opened {
    let mut values = match values {
        Ok(values) => values.peekable(),
        Err(Refusal::Other(kind)) => return Opened::Other(kind),
        Err(Refusal::Unreadable(cause)) => return Opened::Records(failed(name, cause)),
    };
    if let Some(kind) = values.peek().and_then(|(first, _)| own_kind(first.as_ref().ok()?)) {
        return Opened::Other(kind.into());
    }
    // One such row may be a record that lacks its transcript, so the whole file must be of them.
    let is_label = |(value, _): &(Result<Value, _>, _)| value.as_ref().is_ok_and(is_label_row);
    let labels: Vec<_> = iter::from_fn(|| values.next_if(is_label)).take(MOST_LABEL_ROWS).collect();
    if !labels.is_empty() && values.peek().is_none_or(is_label) {
        return Opened::Other(LABEL_SHEET.into());
    }
    Opened::Records(Box::new(Records {
        values: Box::new(labels.into_iter().chain(values).fuse()),
        format,
        name: name.into(),
        found: VecDeque::new(),
        gatherer: Gatherer::default(),
        is_empty: true,
        bad_in_a_row: 0,
    }))
}

pub(super) fn failed(source: &str, cause: String) -> Entries {
    Box::new(iter::once(Err(unreadable(source.into(), cause))))
}

fn unreadable(source: String, cause: String) -> Unreadable {
    Unreadable { id: source.clone(), source, cause }
}

/// Why a file gives no values at all.
enum Refusal {
    Unreadable(String),
    Other(String),
}

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

fn json_values(text: encoding::Stream, name: &str) -> Values {
    let name = name.to_owned();
    Box::new(Splitter::new(text, is_message).map(move |piece| {
        let source = match piece.item {
            Some(number) => format!("{name}, record {number}"),
            None => format!("{name}:{}", piece.line),
        };
        (piece.value, source)
    }))
}

const LABEL_SHEET: &str = "it is a sheet of labels, which goes to --labels";
const MOST_LABEL_ROWS: usize = 1000;

fn is_label_row(value: &Value) -> bool {
    const KEYS: &[&str] = &["hash", "id", "label", "ambiguous", "reason", "holdout"];
    let has_no_other = |row: &Fields| row.keys().all(|key| KEYS.contains(&key.as_str()));
    value.get("label").is_some() && value.as_object().is_some_and(has_no_other)
}

/// Tells our other files by their first value.
fn own_kind(first: &Value) -> Option<&'static str> {
    let has = |keys: &[&str]| keys.iter().all(|&key| first.get(key).is_some());
    [
        (has(&["hash", "status", "verdict"]), "it is a run, which goes to `auditor eval`"),
        (has(&["shots", "policy", "embedder"]), "it is a memory, which goes to --memory"),
        (has(&["auditor", "version"]), "it holds the settings of a run"),
    ]
    .into_iter()
    .find_map(|(is_it, kind)| (is_it && Format::detect(first).is_none()).then_some(kind))
}

/// Whole records come as they are read. Those that come in parts follow, when the file has ended.
struct Records {
    values: Values,
    format: Option<&'static Format>,
    name: String,
    found: VecDeque<(Found, String)>,
    gatherer: Gatherer,
    is_empty: bool,
    bad_in_a_row: usize,
}

impl Iterator for Records {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        if self.bad_in_a_row > limits::BAD_RECORDS {
            (self.values, self.found, self.bad_in_a_row) =
                (Box::new(iter::empty()), VecDeque::new(), 0);
            self.gatherer.has_gaps = true;
            let cause = format!(
                "{STOPPED}: more than the limit of {} records in a row were bad",
                limits::BAD_RECORDS
            );
            return Some(Err(unreadable(self.name.clone(), cause)));
        }
        let entry = loop {
            match self.found.pop_front() {
                Some((Found::Record(format, value), source)) => {
                    break Some(format.read(value, source));
                }
                Some((Found::Part(format, of, part), source)) => {
                    self.bad_in_a_row = 0;
                    self.gatherer.add(format, of, &part, source)
                }
                Some((Found::Nothing(id, cause), source)) => {
                    break Some(Err(Unreadable {
                        id: id.unwrap_or_else(|| source.clone()),
                        source,
                        cause,
                    }));
                }
                None => match self.values.next() {
                    Some((Ok(value), source)) => {
                        self.found = sort::sort(value, source, self.format).into()
                    }
                    Some((Err(cause), source)) => {
                        self.gatherer.has_gaps = true;
                        break Some(Err(unreadable(source, cause)));
                    }
                    None => {
                        self.bad_in_a_row = 0;
                        break self.gatherer.next();
                    }
                },
            }
        };
        self.bad_in_a_row = if matches!(entry, Some(Err(_))) { self.bad_in_a_row + 1 } else { 0 };
        let is_empty = std::mem::take(&mut self.is_empty);
        entry.or_else(|| {
            is_empty.then(|| Err(unreadable(self.name.clone(), "it holds no record".into())))
        })
    }
}
