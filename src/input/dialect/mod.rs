//! Code that the formats share: parsing each provider's messages, and removing repeated history.
//!
//! Logs mix message dialects. A Langfuse trace may hold Anthropic blocks, and a chat file Responses
//! items. So one parser handles them all, and a format only locates its messages.

mod binary;
mod block;
mod corrections;
pub(super) mod exchange;
mod keys;
pub(super) mod message;
pub(super) mod python;
pub(super) mod request;
mod rewrite;
pub(super) mod spans;
mod steps;
pub(super) mod timeline;
mod unplaced;

use std::borrow::Cow;

use serde_json::{Map, Value};

pub(super) use self::{
    block::{CALL_ID_KEYS, call, is_call, plain_text, with_error},
    corrections::Corrections,
    keys::is_prose,
    steps::StepsBuilder,
};
use super::json::{self, text_of};
pub(super) use crate::transcript::ERROR_MARK;

pub(super) type Fields = Map<String, Value>;

/// The name of an agent, task or model is truncated to this, since many steps or records copy it.
pub(super) const NAME_BYTES: usize = 256;

/// The first of these keys that has a value, or else null.
pub(super) fn first<'a>(object: &'a Value, keys: &[&str]) -> &'a Value {
    // Most objects are small, and comparing their keys is faster than hashing.
    const MAX_SCANNED: usize = 8;
    let Value::Object(fields) = object else { return &Value::Null };
    let get = |&key: &&str| match fields.len() {
        ..=MAX_SCANNED => fields.iter().find(|(name, _)| *name == key).map(|(_, value)| value),
        _ => fields.get(key),
    };
    keys.iter().filter_map(get).find(|value| !value.is_null()).unwrap_or(&Value::Null)
}

/// An object without these keys, and without its null fields.
pub(super) fn without(object: &Value, keys: &[&[&str]]) -> Fields {
    let fields = object.as_object().into_iter().flatten();
    let is_listed = |key: &str| keys.iter().any(|keys| keys.contains(&key));
    let others = fields.filter(|(key, value)| !is_listed(key) && !value.is_null());
    others.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// A value's `type`, or else an empty text.
pub(super) fn type_of(value: &Value) -> &str {
    value["type"].as_str().unwrap_or_default()
}

/// The items of a list. Null has none, and any other value is its own only item.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        other => std::slice::from_ref(other),
    }
}

/// An id or a name as text. A blank one is `None`, and `7.0` becomes `7`.
pub(super) fn name_of(value: &Value) -> Option<String> {
    let whole = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0);
    let name = whole.map_or_else(|| text_of(value), |number| number.to_string());
    Some(name).filter(|name| !name.trim().is_empty())
}

pub(super) fn agent_name(value: &Value) -> Option<String> {
    name_of(value).map(|name| crate::text::head(&name, NAME_BYTES).into())
}

/// Parses a string that holds a JSON object or list, even a double-encoded one. Any other value is
/// returned unchanged.
pub(super) fn decoded(value: &Value) -> Cow<'_, Value> {
    let parse = |value: &Value| json::parse_embedded(value.as_str()?);
    let parsed = parse(value).map(|once| parse(&once).unwrap_or(once));
    parsed.filter(|v| v.is_object() || v.is_array()).map_or(Cow::Borrowed(value), Cow::Owned)
}

/// The strings in a value, at any depth.
pub(super) fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// The lines that are not blank, trimmed.
pub(super) fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// Adds a line to a text.
fn append(text: &mut String, line: &str) {
    if !text.is_empty() && !line.is_empty() {
        text.push('\n');
    }
    text.push_str(line);
}
