//! Streams the rows of a Parquet file as JSON records.
//!
//! Rows are assembled here from the columns, since the `parquet` crate's record API has no limit on
//! a row's size, and panics on types that it does not know.

mod column;
mod pages;
mod row;

use std::{
    cell::Cell,
    fs::File,
    io, iter,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Once},
    thread,
};

use parquet::{
    errors::{ParquetError, Result},
    file::metadata::{ParquetMetaData, ParquetMetaDataReader},
};
use serde_json::Value;

use self::{column::Column, pages::Source, row::RowBuilder};
use super::{
    OpenError, OtherKind, Values,
    classify::{Found, classify},
    rows::TRANSCRIPT_COLUMNS,
};
use crate::{input::limits, text::excerpt, transcript::STOPPED};

/// How many rows are searched for a transcript, if no column is named like one.
const SEARCHED_ROWS: usize = 1000;
const MAX_COLUMNS: usize = 16_384;

pub(super) fn read(file: io::Result<File>, name: &str) -> Result<Values, OpenError> {
    let file = Arc::new(file?);
    let size = file.metadata()?.len();
    let metadata = read_metadata(&file).map(Arc::new).map_err(OpenError::Unreadable)?;
    let columns = metadata.file_metadata().schema().get_fields();
    let is_named = columns.iter().any(|column| TRANSCRIPT_COLUMNS.contains(&column.name()));
    let rows = || Rows::new(Arc::clone(&file), size, Arc::clone(&metadata)).into_values();
    let has_rows = metadata.file_metadata().num_rows() > 0;
    let mut searched = rows().take(if is_named { usize::MAX } else { SEARCHED_ROWS });
    if has_rows && searched.all(|row| row.is_ok_and(is_unknown)) {
        return Err(OpenError::Other(OtherKind::Parquet));
    }
    let name = name.to_owned();
    Ok(Box::new(
        rows().zip(1_u64..).map(move |(row, number)| (row, format!("{name}, row {number}"))),
    ))
}

/// Copies a stream to a temporary file, since a Parquet file is read from its end.
pub(super) fn copy_to_file(mut stream: impl io::Read) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut stream, &mut copy)?;
    Ok(copy)
}

fn is_unknown(row: Value) -> bool {
    classify(row, String::new(), None).iter().all(|(f, _)| matches!(f, Found::Unrecognized(..)))
}

/// The crate parses a schema recursively, so it gets a stack for one that is far too deep.
fn read_metadata(file: &File) -> Result<ParquetMetaData, String> {
    const STACK_BYTES: usize = 256 << 20;
    let read = || {
        let metadata = guarded(|| ParquetMetaDataReader::new().parse_and_finish(file))?;
        let columns = metadata.file_metadata().schema_descr().columns();
        if columns.len() > MAX_COLUMNS {
            return Err(format!("it has more than the limit of {MAX_COLUMNS} columns"));
        }
        let is_too_deep = columns.iter().any(|column| column.path().parts().len() > limits::DEPTH);
        if is_too_deep { Err(limits::too_deep()) } else { Ok(metadata) }
    };
    thread::scope(|scope| {
        let reader = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, read);
        reader.map_err(|cause| cause.to_string())?.join().unwrap_or_else(|_| Err(DAMAGED.into()))
    })
}

struct Rows {
    source: Source,
    metadata: Arc<ParquetMetaData>,
    next_group: usize,
    columns: Vec<Column>,
    rows_left_in_group: i64,
    /// How much more the rows may hold. A page can repeat a long value at no cost.
    remaining_bytes: u64,
}

impl Rows {
    fn new(file: Arc<File>, size: u64, metadata: Arc<ParquetMetaData>) -> Self {
        let remaining_bytes = limits::max_unpacked_bytes(size);
        Self {
            source: Source::new(file, remaining_bytes),
            metadata,
            next_group: 0,
            columns: Vec::new(),
            rows_left_in_group: 0,
            remaining_bytes,
        }
    }

    /// A row that exceeds a limit is one error. Damage ends the file.
    fn into_values(self) -> impl Iterator<Item = Result<Value, String>> + Send + use<> {
        let mut rows = Some(self);
        iter::from_fn(move || {
            let open = rows.as_mut()?;
            guarded(|| open.next_row()).unwrap_or_else(|cause| {
                rows = None;
                Some(Err(format!("{STOPPED}: {cause}")))
            })
        })
    }

    fn next_row(&mut self) -> Result<Option<Result<Value, String>>> {
        while self.rows_left_in_group <= 0 {
            let Some(group) = self.metadata.row_groups().get(self.next_group) else {
                return Ok(None);
            };
            let schema = group.schema_descr().root_schema();
            let columns =
                group.columns().iter().map(|chunk| Column::open(&self.source, schema, chunk));
            self.columns = columns.collect::<Result<_>>()?;
            self.rows_left_in_group = group.num_rows();
            self.next_group += 1;
        }
        self.rows_left_in_group -= 1;
        let mut row = RowBuilder::default();
        self.columns.iter_mut().try_for_each(|column| column.read_row(&mut row))?;
        let remaining = self.remaining_bytes.checked_sub(row.size() as u64);
        self.remaining_bytes = remaining.ok_or_else(|| refusal(limits::unpacks_too_large()))?;
        Ok(Some(row.finish(self.metadata.file_metadata().schema())))
    }
}

const DAMAGED: &str = "it is a Parquet file that is cut off or damaged";

/// An error that is not damage, and is reported in these words.
fn refusal(cause: String) -> ParquetError {
    ParquetError::NYI(cause)
}

/// Runs the crate's decoders, which panic on some damaged files. Such a panic becomes an error, and
/// is not printed.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T, String> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    result.map_err(|_| DAMAGED)?.map_err(|error| match error {
        ParquetError::NYI(cause) => cause,
        ParquetError::General(cause) | ParquetError::EOF(cause) => {
            format!("{DAMAGED}: {}", excerpt(&cause, 120))
        }
        error => format!("{DAMAGED}: {}", excerpt(&error.to_string(), 120)),
    })
}

#[cfg(test)]
mod tests;
