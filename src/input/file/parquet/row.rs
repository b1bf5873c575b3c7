//! Assembles a row from its columns' values and their definition and repetition levels.

use parquet::{
    basic::{ConvertedType, Repetition},
    schema::types::Type,
};
use serde_json::Value;

use crate::input::{
    dialect::{Fields, decoded, message::is_message, python},
    file::rows::TRANSCRIPT_COLUMNS,
    json::{self, text_of},
    limits,
};

/// The fields that lead to a leaf column, with the current index of each that repeats.
pub(super) struct Cursor(Vec<(String, Repetition, usize)>);

impl Cursor {
    pub(super) fn new(mut group: &Type, path: &[String]) -> Self {
        let fields = path.iter().map_while(|name| {
            group = group.get_fields().iter().find(|field| field.name() == name)?;
            Some((name.clone(), group.get_basic_info().repetition(), 0))
        });
        Self(fields.collect())
    }
}

/// A row, nested exactly as its schema is.
#[derive(Default)]
pub(super) struct RowBuilder {
    root: Value,
    bytes: usize,
    values: usize,
}

impl RowBuilder {
    /// Adds a leaf's value. `definition` counts the optional and repeated fields on its path that are
    /// present, and `repetition` says which repeated field starts a new item. It fails on levels
    /// that contradict the row so far.
    pub(super) fn insert(
        &mut self,
        cursor: &mut Cursor,
        definition: i16,
        repetition: i16,
        value: Value,
    ) -> Option<()> {
        self.values += 1;
        self.bytes += value.as_str().map_or(1, str::len);
        let mut place = &mut self.root;
        let mut optional_fields = 0;
        let mut repeated_fields = 0;
        for (name, kind, index) in &mut cursor.0 {
            if place.is_null() {
                *place = Fields::new().into();
            }
            optional_fields += i16::from(*kind != Repetition::REQUIRED);
            if optional_fields > definition {
                return Some(());
            }
            let fields = place.as_object_mut()?;
            if !fields.contains_key(name) {
                self.values += 1;
                self.bytes += name.len();
                let is_list = *kind == Repetition::REPEATED;
                fields.insert(
                    name.clone(),
                    if is_list { Value::Array(Vec::new()) } else { Value::Null },
                );
            }
            place = fields.get_mut(name)?;
            if *kind == Repetition::REPEATED {
                repeated_fields += 1;
                if repeated_fields >= repetition {
                    *index = if repeated_fields == repetition { *index + 1 } else { 0 };
                }
                let items = place.as_array_mut()?;
                if *index == items.len() {
                    items.push(Value::Null);
                }
                place = items.get_mut(*index)?;
            }
        }
        *place = value;
        Some(())
    }

    pub(super) fn size(&self) -> usize {
        self.bytes + self.values
    }

    pub(super) fn exceeded_limit(&self) -> Option<String> {
        (self.bytes > limits::RECORD_BYTES)
            .then(limits::too_large)
            .or_else(|| (self.values > limits::RECORD_VALUES).then(limits::too_many_values))
    }

    /// The row as a record. It has no null fields, since a struct has every key that any row has.
    pub(super) fn finish(self, schema: &Type) -> Result<Value, String> {
        if let Some(cause) = self.exceeded_limit() {
            return Err(cause);
        }
        let mut record = simplify(schema, self.root);
        // A message's content is text, even if it looks like JSON.
        if !is_message(&record) {
            for (column, cell) in record.as_object_mut().into_iter().flatten() {
                parse_cell(column, cell);
            }
        }
        if json::depth(&record) > limits::DEPTH { Err(limits::too_deep()) } else { Ok(record) }
    }
}

/// Removes the groups in which Parquet wraps lists and maps, and parses the fields of type JSON.
fn simplify(field: &Type, value: Value) -> Value {
    let kind = field.get_basic_info().converted_type();
    let mut fields = match value {
        Value::Array(items) => {
            return items.into_iter().map(|item| simplify(field, item)).collect();
        }
        Value::String(text) if kind == ConvertedType::JSON => {
            let scalar = || text.parse().ok().filter(|_| !text.trim().starts_with(['[', '{']));
            return json::parse_embedded(&text).or_else(scalar).unwrap_or_else(|| text.into());
        }
        Value::Object(fields) if field.is_group() => fields,
        value => return value,
    };
    for child in field.get_fields() {
        if let Some(value) = fields.get_mut(child.name()) {
            *value = simplify(child, value.take());
        }
    }
    let [repeated] = field.get_fields() else { return fields.into() };
    let names: Vec<_> = if repeated.is_group() {
        repeated.get_fields().iter().map(|child| child.name()).collect()
    } else {
        Vec::new()
    };
    let mut entries = || match fields.shift_remove(repeated.name()) {
        Some(Value::Array(entries)) => entries.into_iter(),
        _ => Vec::new().into_iter(),
    };
    let take = |entry: &mut Value, name| entry.get_mut(name).map(Value::take).unwrap_or_default();
    // Old writers repeat the element itself, under these names.
    let is_element = repeated.name() == "array" || repeated.name().ends_with("_tuple");
    match (kind, &names[..]) {
        (ConvertedType::LIST, &[element]) if !is_element => {
            entries().map(|mut entry| take(&mut entry, element)).collect()
        }
        (ConvertedType::LIST, _) => entries().collect(),
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, &[key, value]) => {
            entries().map(|mut e| (text_of(&take(&mut e, key)), take(&mut e, value))).collect()
        }
        _ => fields.into(),
    }
}

/// Parses the JSON in a string column, or in a column of lists of strings.
fn parse_cell(column: &str, cell: &mut Value) {
    let is_transcript = TRANSCRIPT_COLUMNS.contains(&column);
    match cell {
        Value::String(text) if is_transcript => {
            *cell = python::parse(text).unwrap_or_else(|| cell.take());
        }
        Value::String(_) => *cell = decoded(cell).into_owned(),
        Value::Array(items) => (items.iter_mut())
            .filter(|item| item.is_string())
            .for_each(|item| *item = decoded(item).into_owned()),
        _ => {}
    }
}
