//! Reads a leaf column a row at a time, and converts its values to JSON.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit},
    column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader},
    data_type::DataType,
    errors::{ParquetError, Result},
    file::metadata::ColumnChunkMetaData,
    schema::types::{ColumnDescriptor, Type},
};
use serde_json::Value;

use super::{
    pages::{Pages, Source},
    row::{Cursor, RowBuilder},
};

const SECONDS_A_DAY: i64 = 86_400;

pub(super) struct Column {
    reader: ColumnReader,
    descriptor: Arc<ColumnDescriptor>,
    cursor: Cursor,
    loaded_values: Arc<AtomicU64>,
}

impl Column {
    pub(super) fn open(
        source: &Source,
        schema: &Type,
        chunk: &ColumnChunkMetaData,
    ) -> Result<Self> {
        let descriptor = chunk.column_descr_ptr();
        let loaded_values = Arc::default();
        let pages = Pages::open(source, chunk, Arc::clone(&loaded_values))?;
        let reader = get_column_reader(Arc::clone(&descriptor), Box::new(pages));
        let cursor = Cursor::new(schema, descriptor.path().parts());
        Ok(Self { reader, descriptor, cursor, loaded_values })
    }

    /// Adds this column's values for the next row.
    pub(super) fn read_row(&mut self, row: &mut RowBuilder) -> Result<()> {
        self.loaded_values.store(0, Relaxed);
        let column = &*self.descriptor;
        let target = (row, &mut self.cursor, column.max_def_level());
        match &mut self.reader {
            ColumnReader::BoolColumnReader(r) => read(r, target, Value::from),
            ColumnReader::FloatColumnReader(r) => read(r, target, Value::from),
            ColumnReader::DoubleColumnReader(r) => read(r, target, Value::from),
            ColumnReader::Int32ColumnReader(r) => read(r, target, |n| integer(n.into(), column)),
            ColumnReader::Int64ColumnReader(r) => read(r, target, |n| integer(n, column)),
            ColumnReader::Int96ColumnReader(r) => {
                read(r, target, |t| time(t.to_micros(), 6).into())
            }
            ColumnReader::ByteArrayColumnReader(r) => read(r, target, |b| bytes(b.data(), column)),
            ColumnReader::FixedLenByteArrayColumnReader(r) => {
                read(r, target, |b| bytes(b.data(), column))
            }
        }
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    (row, cursor, max_definition): (&mut RowBuilder, &mut Cursor, i16),
    convert: impl Fn(T::T) -> Value,
) -> Result<()> {
    let mut definitions = Vec::new();
    let mut repetitions = Vec::new();
    let mut values = Vec::new();
    let (rows, _, levels) =
        reader.read_records(1, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
    if rows != 1 {
        return Err(ParquetError::EOF("a column has too few rows".into()));
    }
    let mut values = values.into_iter();
    for index in 0..levels {
        if row.exceeded_limit().is_some() {
            break;
        }
        // A column that is neither optional nor repeated has no levels.
        let [definition, repetition] =
            [&definitions, &repetitions].map(|levels| levels.get(index).copied().unwrap_or(0));
        let value = if definition == max_definition { values.next() } else { None };
        row.insert(cursor, definition, repetition, value.map(&convert).unwrap_or_default())
            .ok_or_else(|| ParquetError::General("its columns disagree".into()))?;
    }
    Ok(())
}

fn integer(number: i64, column: &ColumnDescriptor) -> Value {
    if let Some(LogicalType::Timestamp(timestamp)) = column.logical_type_ref() {
        let digits = match timestamp.unit {
            TimeUnit::MILLIS => 3,
            TimeUnit::MICROS => 6,
            TimeUnit::NANOS => 9,
        };
        return time(number, digits).into();
    }
    match column.converted_type() {
        ConvertedType::DATE => date(number).into(),
        ConvertedType::DECIMAL => decimal(number.into(), column),
        ConvertedType::UINT_32 => (number as u32).into(),
        ConvertedType::UINT_64 => number.cast_unsigned().into(),
        _ => number.into(),
    }
}

fn bytes(bytes: &[u8], column: &ColumnDescriptor) -> Value {
    let signed = || {
        let sign = if bytes.first().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
        bytes.iter().fold(sign, |number: i128, &byte| number << 8 | i128::from(byte))
    };
    match column.converted_type() {
        ConvertedType::UTF8 | ConvertedType::JSON => String::from_utf8_lossy(bytes).into(),
        ConvertedType::DECIMAL if bytes.len() <= 16 => decimal(signed(), column),
        _ if column.logical_type_ref() == Some(&LogicalType::Uuid) && bytes.len() == 16 => {
            let hex = format!("{:032x}", signed());
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into()
        }
        _ => str::from_utf8(bytes).unwrap_or("[binary data]").into(),
    }
}

fn decimal(unscaled: i128, column: &ColumnDescriptor) -> Value {
    match column.type_scale() {
        0 => i64::try_from(unscaled).map_or_else(|_| unscaled.to_string().into(), Value::from),
        scale => (unscaled as f64 / 10_f64.powi(scale)).into(),
    }
}

/// A time since 1970, counted to this many decimal places of a second, in ISO 8601. Arrow makes a
/// timestamp of any string that looks like one, even in a call's arguments.
fn time(ticks: i64, digits: usize) -> String {
    let per_second = 10_i64.pow(digits as u32);
    let seconds = ticks.div_euclid(per_second);
    let date = date(seconds.div_euclid(SECONDS_A_DAY));
    let of_day = seconds.rem_euclid(SECONDS_A_DAY);
    let fraction = format!(".{:0digits$}", ticks.rem_euclid(per_second));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{date}T{:02}:{:02}:{:02}{fraction}", of_day / 3600, of_day / 60 % 60, of_day % 60)
}

/// The Gregorian date that is this many days after 1970-01-01.
fn date(days: i64) -> String {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    let is_leap = |year: i64| year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let mut year = 1970 + days.div_euclid(DAYS_IN_400_YEARS) * 400;
    let mut day = days.rem_euclid(DAYS_IN_400_YEARS);
    while day >= 365 + i64::from(is_leap(year)) {
        day -= 365 + i64::from(is_leap(year));
        year += 1;
    }
    let mut month = 1;
    for length in [31, 28 + i64::from(is_leap(year)), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if day < length {
            break;
        }
        day -= length;
        month += 1;
    }
    format!("{year:04}-{month:02}-{:02}", day + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_are_written_in_iso_8601() {
        assert_eq!(super::time(1_709_168_523_500, 3), "2024-02-29T01:02:03.5");
        assert_eq!(super::time(-1_000_000, 6), "1969-12-31T23:59:59");
    }
}
