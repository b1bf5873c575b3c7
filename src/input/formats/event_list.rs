//! Shared by the formats whose log is a list of events: bare, under any key, or one a line.

use std::mem;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde_json::Value;

use super::Fields;
use crate::{
    input::dialect::{decoded, message::is_message_list},
    transcript::Gap,
};

type IsEvent = fn(&Value) -> bool;

/// Whether a record holds a list of events. One that also holds chat messages is read as a chat.
pub(super) fn holds_events(record: &Value, is_event: IsEvent) -> bool {
    let values = || record.as_object().into_iter().flat_map(Fields::values);
    values().any(|list| is_event_list(list, is_event)) && !values().any(is_message_list)
}

/// A list may be kept as its JSON text. Only the first item of that is parsed.
fn is_event_list(list: &Value, is_event: IsEvent) -> bool {
    match list.as_str().and_then(|text| text.trim_start().strip_prefix('[')) {
        Some(text) => {
            let first = serde_json::Deserializer::from_str(text).into_iter().next();
            first.is_some_and(|event| event.is_ok_and(|event| is_event(&event)))
        }
        None => is_event(&list[0]),
    }
}

/// Takes a record's longest list of events. The gap is for another list that is not part of it.
pub(super) fn take_events(
    fields: &mut Fields,
    is_event: IsEvent,
) -> Result<(Vec<Value>, Option<Gap>), String> {
    let mut lists = Vec::new();
    for (key, value) in mem::take(fields) {
        if !is_event_list(&value, is_event) {
            fields.insert(key, value);
        } else if let Value::Array(events) = decoded(&value).into_owned() {
            lists.push(events);
        } else {
            return Err(format!("`{key}` is not a whole list"));
        }
    }
    lists.sort_by_key(Vec::len);
    let events = lists.pop().ok_or("it has no list of events")?;
    let has_more = lists.iter().any(|list| !events.starts_with(list) && !events.ends_with(list));
    Ok((events, has_more.then(|| Gap::new("only the longest of its lists of events was read"))))
}

/// A placeholder for a file. A text file's base64 `data` is decoded, since the model read it.
pub(super) fn attachment(media_type: &Value, name: &Value, data: &Value) -> String {
    let media_type = media_type.as_str().unwrap_or_default();
    let medium = media_type.split('/').next().filter(|m| ["image", "audio", "video"].contains(m));
    let medium = medium.unwrap_or("file");
    let placeholder = match name.as_str().filter(|name| !name.starts_with("data:")) {
        Some(name) => format!("[{medium}: {name}]"),
        None => format!("[{medium}]"),
    };
    let is_text = media_type.starts_with("text/") || media_type.ends_with("json");
    let Some(data) = data.as_str().filter(|_| is_text) else { return placeholder };
    // Pydantic writes the URL-safe alphabet.
    let standard = data.trim_end_matches('=').replace('-', "+").replace('_', "/");
    let bytes = STANDARD_NO_PAD.decode(standard).unwrap_or_else(|_| data.into());
    format!("{placeholder} {}", String::from_utf8_lossy(&bytes))
}
