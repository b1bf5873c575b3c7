//! Gemini CLI's sessions, as one JSON object or as JSON Lines, and its `stream-json` output.

mod history;
mod message;
mod speaker;
mod stream;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::{Corrections, Fields, Format, Item, PARTS, field, set_default, take_list};
use crate::{
    Transcript,
    input::dialect::{StepsBuilder, first, items, name_of, type_of},
    transcript::Gap,
};

pub(super) const FORMAT: Format = Format {
    unpack,
    is_in_first_release: false,
    ..Format::new("gemini-cli", matches_format, take)
};

fn matches_format(value: &Value) -> bool {
    let is_reply = |message: &Value| type_of(message) == "gemini";
    let messages = items(&value["messages"]);
    is_header(value) && messages.iter().all(|message| message["role"].is_null())
        || is_reply(value)
        || messages.iter().any(is_reply)
}

fn is_header(line: &Value) -> bool {
    match type_of(line) {
        "init" => line["session_id"].is_string() && line["model"].is_string(),
        "" => line["sessionId"].is_string() && line["projectHash"].is_string(),
        _ => false,
    }
}

/// The session that a header starts, or that a whole record holds.
pub(super) fn id(line: &Value) -> Option<String> {
    let is_start = is_header(line) || line["messages"].is_array();
    is_start.then(|| name_of(first(line, &["sessionId", "session_id"])).unwrap_or_default())
}

fn unpack(value: Value) -> Vec<Item> {
    let is_whole = value["messages"].is_array();
    vec![if is_whole { Item::Record(value) } else { Item::Part(id(&value), value) }]
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let mut steps = StepsBuilder::new(corrections);
    let is_whole = !fields.contains_key(PARTS);
    let lines = take_list(fields, if is_whole { "messages" } else { PARTS })?;
    if !is_whole && !lines.first().is_some_and(is_header) {
        steps.gap(Gap::new("the start of the session is missing"));
    }
    set_default(fields, "id", field(fields, "sessionId").clone());
    for line in &lines {
        set_default(fields, "model", line["model"].clone());
        for key in ["startTime", "kind", "summary"].into_iter().filter(|_| line["type"].is_null()) {
            set_default(fields, key, line.get("$set").unwrap_or(line)[key].clone());
        }
    }
    if lines.first().is_some_and(|line| type_of(line) == "init") {
        stream::read(&lines, &mut steps);
    } else {
        message::read(&history::replay(&lines), &mut steps);
    }
    Ok(steps.finish())
}
