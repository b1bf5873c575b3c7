//! A span's attributes, however they were encoded.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::input::dialect::{Fields, decoded, items};

#[derive(Default)]
pub(in crate::input::formats) struct Attributes(Fields);

impl Attributes {
    /// From an object, or from a list of keys and values.
    pub(in crate::input::formats) fn read(attributes: &Value) -> Self {
        match &*decoded(attributes) {
            Value::Object(fields) => Self(fields.clone()),
            pairs => Self(from_pairs(pairs)),
        }
    }

    /// A dotted name may be one key, or a path through nested objects.
    pub(in crate::input::formats) fn get(&self, name: &str) -> &Value {
        let nested = || {
            let (outer, rest) = name
                .match_indices('.')
                .find_map(|(at, _)| Some((self.0.get(&name[..at])?, &name[at + 1..])))?;
            outer.get(rest).or_else(|| rest.split('.').try_fold(outer, |value, key| value.get(key)))
        };
        self.0.get(name).or_else(nested).unwrap_or(&Value::Null)
    }

    pub(in crate::input::formats) fn first(&self, names: &[&str]) -> &Value {
        names
            .iter()
            .map(|name| self.get(name))
            .find(|value| !value.is_null())
            .unwrap_or(&Value::Null)
    }

    /// The items of a list that was flattened into `name.0.key`, or kept whole.
    pub(in crate::input::formats) fn list(&self, name: &str) -> Vec<Self> {
        let numbered = self.numbered(name);
        if numbered.is_empty() {
            return decoded(self.get(name))
                .as_array()
                .into_iter()
                .flatten()
                .map(Self::read)
                .collect();
        }
        numbered.into_values().collect()
    }

    /// Whether a flattened list skips a number. Some tracers keep 0 for a system prompt.
    pub(super) fn has_holes(&self, name: &str) -> bool {
        let numbered = self.numbered(name);
        let start = u64::from(!numbered.contains_key(&0));
        numbered.into_keys().zip(start..).any(|(number, expected)| number != expected)
    }

    fn numbered(&self, name: &str) -> BTreeMap<u64, Self> {
        let mut numbered = BTreeMap::<u64, Self>::new();
        for (key, value) in &self.0 {
            let rest =
                key.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')?.split_once('.'));
            if let Some((Ok(number), key)) = rest.map(|(number, key)| (number.parse(), key)) {
                numbered.entry(number).or_default().0.insert(key.into(), value.clone());
            }
        }
        numbered
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter()
    }

    pub(super) fn into_value(self) -> Value {
        self.0.into()
    }
}

impl Extend<(String, Value)> for Attributes {
    fn extend<I: IntoIterator<Item = (String, Value)>>(&mut self, more: I) {
        self.0.extend(more);
    }
}

impl IntoIterator for Attributes {
    type Item = (String, Value);
    type IntoIter = serde_json::map::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

fn from_pairs(pairs: &Value) -> Fields {
    let pair =
        |pair: &Value| Some((pair["key"].as_str()?.to_owned(), unwrap_any_value(&pair["value"])));
    items(pairs).iter().filter_map(pair).collect()
}

/// Unwraps an OTLP `AnyValue`, an object whose key names the value's type.
pub(super) fn unwrap_any_value(value: &Value) -> Value {
    let Value::Object(wrapper) = value else { return value.clone() };
    let Some((kind, inner)) = wrapper.iter().find(|(_, inner)| !inner.is_null()) else {
        return Value::Null;
    };
    match kind.as_str() {
        "arrayValue" | "array_value" => {
            items(&inner["values"]).iter().map(unwrap_any_value).collect()
        }
        "kvlistValue" | "kvlist_value" => from_pairs(&inner["values"]).into(),
        "bytesValue" | "bytes_value" => "[binary]".into(),
        "intValue" | "int_value" => decoded_number(inner),
        _ if kind.ends_with("alue") => inner.clone(),
        _ => value.clone(),
    }
}

/// Protocol Buffers write a 64-bit integer as text.
fn decoded_number(value: &Value) -> Value {
    value
        .as_str()
        .and_then(|text| text.parse::<i64>().ok())
        .map_or_else(|| value.clone(), Value::from)
}
