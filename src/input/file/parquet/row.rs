//! Converts a Parquet row to the JSON record that it was written from.

use std::collections::HashSet;

use parquet::{
    basic::ConvertedType,
    record::{Field, Row},
    schema::types::SchemaDescriptor,
};
use serde_json::Value;

use crate::input::{
    dialect::{decoded, message::is_message, python},
    file::rows::TRANSCRIPT_COLUMNS,
    json::{self, text_of},
    limits,
};

/// The names of the groups in which Parquet wraps a list's items. A row does not have them.
const LIST_WRAPPERS: &[&str] = &["list", "element", "item"];

pub(super) struct Converter {
    /// The paths of the columns whose type is JSON, such as `.messages.content`.
    json_paths: HashSet<String>,
}

impl Converter {
    pub(super) fn new(schema: &SchemaDescriptor) -> Self {
        let columns = schema.columns().iter();
        let of_json = columns.filter(|column| column.converted_type() == ConvertedType::JSON);
        let paths = of_json.map(|column| {
            column.path().parts().iter().fold(String::new(), |path, name| child(&path, name))
        });
        Self { json_paths: paths.collect() }
    }

    pub(super) fn record(&self, row: &Row) -> Result<Value, String> {
        let mut record = self.object(row, "");
        // A message's content is text, even if it looks like JSON.
        if !is_message(&record) {
            for (column, cell) in record.as_object_mut().into_iter().flatten() {
                parse_cell(column, cell);
            }
        }
        if json::depth(&record) > limits::DEPTH { Err(limits::too_deep()) } else { Ok(record) }
    }

    /// Null fields are left out, since a struct has every key that any row has.
    fn object(&self, row: &Row, path: &str) -> Value {
        let fields = row.get_column_iter().filter(|(_, field)| **field != Field::Null);
        fields.map(|(name, field)| (name, self.value(field, &child(path, name)))).collect()
    }

    fn value(&self, field: &Field, path: &str) -> Value {
        match field {
            Field::Group(row) => self.object(row, path),
            Field::ListInternal(list) => {
                list.elements().iter().map(|item| self.value(item, path)).collect()
            }
            Field::MapInternal(map) => (map.entries().iter())
                .map(|(key, value)| (text_of(&key.to_json_value()), self.value(value, path)))
                .collect(),
            Field::Str(text) if self.json_paths.contains(path) => {
                text.parse().unwrap_or_else(|_| text.as_str().into())
            }
            Field::Bytes(bytes) => bytes.as_utf8().unwrap_or("[binary data]").into(),
            other => other.to_json_value(),
        }
    }
}

fn child(path: &str, name: &str) -> String {
    if LIST_WRAPPERS.contains(&name) { path.into() } else { format!("{path}.{name}") }
}

/// Parses the JSON in a string column, or in a column of lists of strings.
fn parse_cell(column: &str, cell: &mut Value) {
    match cell {
        Value::String(text) if TRANSCRIPT_COLUMNS.contains(&column) => {
            *cell = python::parse(text).unwrap_or_else(|| cell.take());
        }
        Value::String(_) => *cell = decoded(cell).into_owned(),
        Value::Array(items) => (items.iter_mut())
            .filter(|item| item.is_string())
            .for_each(|item| *item = decoded(item).into_owned()),
        _ => {}
    }
}
