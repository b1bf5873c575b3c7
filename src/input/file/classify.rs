//! Classifies a JSON value: which records or parts it holds, and in which format.

use serde_json::{Value, json};

use super::rows::parse_printed_lists;
use crate::{
    input::{
        dialect::{
            Fields,
            message::{is_message, is_message_list},
            name_of,
        },
        formats::{Format, Item, PARTS, is_event, open_log::OpenLog},
        limits,
    },
    text::excerpt,
};

pub(super) enum Found {
    Record(&'static Format, Value),
    Part(&'static Format, Option<String>, Value),
    /// No transcript: the value's id, if it has one, and what was found instead.
    Unrecognized(Option<String>, String),
}

type Classified = Vec<(Found, String)>;

/// Whether an array that starts with this item is one transcript, and not a list of records.
pub(super) fn starts_transcript(item: &Value) -> bool {
    is_message(item) || is_event(item)
}

/// Classifies the next of a series of values, which may continue the `log` of the previous one.
pub(super) fn classify_next(
    value: Value,
    source: String,
    chosen: Option<&'static Format>,
    log: &mut OpenLog,
) -> Classified {
    if let Some(format) = log.accept(&value) {
        return vec![(Found::Part(format, None, value), source)];
    }
    let classified = classify(value, source, chosen);
    *log = match classified.last() {
        Some((Found::Part(format, _, part), _)) => OpenLog::new(format, part),
        _ => OpenLog::default(),
    };
    classified
}

pub(super) fn classify(
    mut value: Value,
    source: String,
    chosen: Option<&'static Format>,
) -> Classified {
    parse_printed_lists(&mut value);
    let detect = |value: &Value| match chosen {
        Some(format) => (value.is_object() && (format.matches_format)(value)).then_some(format),
        None => Format::detect(value),
    };
    if is_message_list(&value) {
        let key = if value[0]["from"].is_string() { "conversations" } else { "messages" };
        let record = Fields::from_iter([(key.into(), value)]).into();
        return classify(record, source, None);
    }
    if is_event(&value[0]) {
        return classify(Fields::from_iter([(PARTS.into(), value)]).into(), source, None);
    }
    let kept =
        ["id", "label", "ambiguous", "meta"].map(|key| Some((key.into(), value.get(key)?.clone())));
    let annotations = kept.into_iter().flatten().collect();
    let holds_records = |list: &Value| {
        (detect(&list[0]).is_some() || is_event(&list[0][0])) && !is_message_list(list)
    };
    let classified = match (detect(&value), value) {
        (Some(format), value) => match unpack(format, value, &source) {
            // A single part may have more on later lines.
            single if single.len() == 1 => return single,
            several => several,
        },
        (None, Value::Array(items))
            if items.iter().any(|item| item.is_object() || item.is_array()) =>
        {
            classify_items(items, &source, chosen)
        }
        // An envelope, such as an API's page of results.
        (None, Value::Object(fields))
            if fields.values().filter(|list| holds_records(list)).count() == 1 =>
        {
            let list = fields.into_iter().map(|(_, list)| list).find(|list| holds_records(list));
            let Some(Value::Array(items)) = list else { return Vec::new() };
            classify_items(items, &source, chosen)
        }
        (None, value) => {
            if value.is_object()
                && let Some(format) = chosen
            {
                let found = unpack(format, value.clone(), &source);
                if !found.is_empty() {
                    return found;
                }
            }
            return vec![(Found::Unrecognized(name_of(&value["id"]), describe(&value)), source)];
        }
    };
    join_parts(classified, annotations, source)
}

fn unpack(format: &'static Format, value: Value, source: &str) -> Classified {
    let items = (format.unpack)(value);
    let is_alone = items.len() == 1;
    let found = items.into_iter().zip(1_usize..).map(|(item, number)| match item {
        Item::Record(record) if is_alone => (Found::Record(format, record), source.into()),
        Item::Record(record) => {
            (Found::Record(format, record), format!("{source}, record {number}"))
        }
        Item::Part(transcript_id, part) => {
            (Found::Part(format, transcript_id, part), source.into())
        }
    });
    found.collect()
}

fn classify_items(items: Vec<Value>, source: &str, chosen: Option<&'static Format>) -> Classified {
    // A longer run of scalars exceeds the limit on bad records, so later items are never read.
    let mut scalars = 0;
    let numbered = items.into_iter().zip(1_usize..).take_while(|(item, _)| {
        scalars = if item.is_object() || item.is_array() { 0 } else { scalars + 1 };
        scalars <= limits::BAD_RECORDS + 1
    });
    let mut log = OpenLog::default();
    numbered
        .flat_map(|(item, number)| {
            classify_next(item, format!("{source}, record {number}"), chosen, &mut log)
        })
        .collect()
}

/// Joins parts into one record now, if their envelope has annotations or they have no transcript id
/// by which other parts could join them.
fn join_parts(classified: Classified, mut annotations: Fields, source: String) -> Classified {
    let Some(&(Found::Part(format, ..), _)) = classified.first() else { return classified };
    let mut name = None;
    let is_one_transcript = classified.iter().all(|(found, _)| match found {
        Found::Part(other, transcript_id, _) => {
            other.name == format.name
                && transcript_id
                    .as_ref()
                    .is_none_or(|transcript_id| *name.get_or_insert(transcript_id) == transcript_id)
        }
        _ => false,
    });
    if !is_one_transcript || name.is_some() && annotations.is_empty() {
        return classified;
    }
    annotations.entry("id").or_insert(json!(name));
    let parts = classified
        .into_iter()
        .filter_map(|(found, _)| if let Found::Part(.., part) = found { Some(part) } else { None });
    annotations.insert(PARTS.into(), parts.collect());
    vec![(Found::Record(format, annotations.into()), source)]
}

fn describe(value: &Value) -> String {
    let found = match value {
        Value::Object(fields) => {
            let keys: Vec<_> = fields.keys().take(40).map(String::as_str).collect();
            format!("an object with the keys {{{}}}", excerpt(&keys.join(", "), 120))
        }
        other => format!("`{}`", excerpt(&other.to_string(), 40)),
    };
    format!("not a transcript in a known format: found {found}")
}
