//! OpenHands' event streams: its actions and observations, and the events of its Software Agent SDK.

mod actions;
mod sdk;

use serde_json::Value;

use super::{
    Corrections, Fields, Format, Item,
    event_list::{holds_events, take_events},
    field, set_default, text_of,
};
use crate::{
    Transcript,
    input::dialect::{first, items, name_of, without},
};

pub(super) const FORMAT: Format =
    Format { unpack, is_in_first_release: false, ..Format::new("openhands", matches_format, take) };

pub(super) fn is_event(event: &Value) -> bool {
    actions::is_event(event) || sdk::is_event(event)
}

fn matches_format(value: &Value) -> bool {
    is_event(value) || holds_events(value, is_event) || is_event(&value["history"][0][0])
}

fn unpack(value: Value) -> Vec<Item> {
    let conversation = name_of(first(&value, &["conversation_id", "session_id"]));
    vec![if is_event(&value) { Item::Part(conversation, value) } else { Item::Record(value) }]
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    // Early evaluation outputs pair each action with its observation.
    if let Some(history) = fields.get_mut("history").filter(|history| history[0].is_array()) {
        *history = items(history).iter().flat_map(items).cloned().collect();
    }
    let (events, gap) = take_events(fields, is_event)?;
    for key in ["instance_id", "conversation_id"] {
        set_default(fields, "id", field(fields, key).clone());
    }
    set_default(fields, "model", field(fields, "metadata")["llm_config"]["model"].clone());
    let read = if events.first().is_some_and(sdk::is_event) { sdk::read } else { actions::read };
    let mut transcript = read(&events, corrections);
    transcript.gaps.extend(gap);
    Ok(transcript)
}

/// The fields of an observation that repeat its call or its text, or that the model is not shown.
const OBSERVATION_METADATA: &[&str] = &[
    "_diff_cache",
    "active_page_index",
    "arguments",
    "axtree_object",
    "code",
    "command",
    "command_id",
    "diff",
    "dom_object",
    "error_id",
    "exit_code",
    "extra_element_properties",
    "focused_element_bid",
    "full_output_save_dir",
    "goal_image_urls",
    "image_urls",
    "impl_source",
    "interpreter_details",
    "last_browser_action",
    "metadata",
    "name",
    "new_content",
    "old_content",
    "open_pages_urls",
    "path",
    "screenshot",
    "screenshot_data",
    "screenshot_path",
    "set_of_marks",
    "task_list",
    "trigger_by_action",
];

/// An observation's text with its exit code, followed by any `details` that may say more.
fn result_text(content: &str, details: &Value) -> String {
    const MAX_SEARCHED_FIELDS: usize = 32;
    let metadata = &details["metadata"];
    let mut text = text_of(&metadata["prefix"]) + content + &text_of(&metadata["suffix"]);
    if let Some(code) = failure_code(details).filter(|_| name_of(&metadata["suffix"]).is_none()) {
        text += &format!("\n[exit code {code}]");
    }
    let mut others = fields_without(details, OBSERVATION_METADATA);
    let is_searched = others.len() <= MAX_SEARCHED_FIELDS;
    others.retain(|_, value| match value {
        Value::String(value) => !(is_searched && content.contains(value.as_str())),
        value => !value.is_boolean() || content.is_empty() && *value == true,
    });
    if !others.is_empty() {
        text += &format!("\n{}", Value::from(others));
    }
    text.trim_start_matches('\n').into()
}

/// The exit code of a command that failed. One that is still running has -1.
fn failure_code(details: &Value) -> Option<i64> {
    let code = name_of(&details["exit_code"]).or(name_of(&details["metadata"]["exit_code"]))?;
    code.parse().ok().filter(|code| !matches!(code, 0 | -1))
}

/// An object's fields, without these keys and those that are null or empty.
fn fields_without(object: &Value, keys: &[&str]) -> Fields {
    let is_empty = |value: &Value| {
        items(value).is_empty() || value == "" || value.as_object().is_some_and(Fields::is_empty)
    };
    let mut fields = without(object, &[keys]);
    fields.retain(|_, value| !is_empty(value));
    fields
}

#[cfg(test)]
mod tests;
