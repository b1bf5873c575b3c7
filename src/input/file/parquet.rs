//! Streams the rows of a Parquet file as JSON records.

mod row;

use std::{
    cell::Cell,
    fs::File,
    io, iter,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use parquet::{
    basic::Compression,
    errors::ParquetError,
    file::{
        metadata::ParquetMetaData,
        reader::{FileReader, SerializedFileReader},
    },
    record::reader::RowIter,
};
use serde_json::Value;

use super::{
    OpenError, OtherKind, Values,
    classify::{Found, classify},
    rows::TRANSCRIPT_COLUMNS,
};
use crate::{input::limits, text::excerpt, transcript::STOPPED};

const DAMAGED: &str = "it is a Parquet file that is cut off or damaged";
/// How many rows are searched for a transcript, if no column is named like one.
const SEARCHED_ROWS: usize = 1000;

pub(super) fn read(file: io::Result<File>, name: &str) -> Result<Values, OpenError> {
    let file = file?;
    let size = file.metadata()?.len();
    let reader = guarded(|| SerializedFileReader::new(file)).map_err(OpenError::Unreadable)?;
    check(reader.metadata(), size).map_err(OpenError::Unreadable)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let mut columns = schema.root_schema().get_fields().iter();
    let is_named = columns.any(|column| TRANSCRIPT_COLUMNS.contains(&column.name()));
    let converter = row::Converter::new(schema);

    let mut unread = Some(RowIter::from_file_into(Box::new(reader)));
    let mut rows = iter::from_fn(move || {
        match guarded(|| unread.as_mut().and_then(Iterator::next).transpose()) {
            Ok(row) => Some(converter.record(&row?)),
            Err(cause) => {
                unread = None;
                Some(Err(format!("{STOPPED}: {cause}")))
            }
        }
    })
    .peekable();
    let unknown =
        iter::from_fn(|| rows.next_if(|row| !is_named && row.as_ref().is_ok_and(is_unknown)));
    let unknown: Vec<_> = unknown.take(SEARCHED_ROWS).collect();
    if unknown.len() == SEARCHED_ROWS || !unknown.is_empty() && rows.peek().is_none() {
        return Err(OpenError::Other(OtherKind::Parquet));
    }
    let name = name.to_owned();
    let numbered = unknown.into_iter().chain(rows).zip(1_u64..);
    Ok(Box::new(numbered.map(move |(row, number)| (row, format!("{name}, row {number}")))))
}

/// Copies a stream to a temporary file, since a Parquet file is read from its end.
pub(super) fn copy_to_file(mut stream: impl io::Read) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut stream, &mut copy)?;
    Ok(copy)
}

/// Refuses a file that says it is past a limit, before any of it is decoded.
fn check(metadata: &ParquetMetaData, size: u64) -> Result<(), String> {
    let mut unpacked = 0_u64;
    for group in metadata.row_groups() {
        for column in group.columns() {
            use Compression::{GZIP, SNAPPY, UNCOMPRESSED, ZSTD};
            if !matches!(column.compression(), UNCOMPRESSED | SNAPPY | GZIP(_) | ZSTD(_)) {
                return Err(
                    "its compression is not supported; write it with snappy, zstd or gzip".into()
                );
            }
            if column.column_path().parts().len() > limits::DEPTH {
                return Err(limits::too_deep());
            }
            if column.num_values() / group.num_rows().max(1) > limits::RECORD_VALUES as i64 {
                return Err(limits::too_many_values());
            }
            let bytes = column
                .unencoded_byte_array_data_bytes()
                .unwrap_or(0)
                .max(column.uncompressed_size());
            unpacked = unpacked.saturating_add(bytes.unsigned_abs());
        }
    }
    if unpacked > limits::max_unpacked_bytes(size) {
        Err(limits::unpacks_too_large())
    } else {
        Ok(())
    }
}

fn is_unknown(row: &Value) -> bool {
    let found = classify(row.clone(), String::new(), None);
    found.iter().all(|(found, _)| matches!(found, Found::Unrecognized(..)))
}

/// Runs the crate's decoders, which panic on some damaged files. Such a panic becomes an error, and
/// is not printed.
fn guarded<T>(decode: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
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
    let described =
        |error: ParquetError| format!("{DAMAGED}: {}", excerpt(&error.to_string(), 120));
    result.map_err(|_| DAMAGED)?.map_err(described)
}

#[cfg(test)]
mod tests;
