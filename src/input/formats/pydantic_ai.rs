//! Pydantic AI's message history, as `all_messages_json()` writes it.

use serde_json::Value;

use super::{
    Corrections, Fields, Format, Item,
    event_list::{attachment, holds_events, take_events},
    log_steps::{account_for_rest, add_summary, joined, mark_failure},
    set_default, text_of,
};
use crate::{
    Call, Role, Transcript,
    input::dialect::{StepsBuilder, decoded, first, items, name_of, spans::timestamp, without},
    transcript::Gap,
};

pub(super) const FORMAT: Format = Format {
    unpack,
    is_in_first_release: false,
    ..Format::new("pydantic-ai", matches_format, take)
};

/// The keys of a message that are never sent to a model.
const MESSAGE_METADATA: &[&str] = &[
    "canonical_system",
    "duration",
    "failed_attempts",
    "history_digest",
    "model_id",
    "model_name",
    "provider_name",
    "provider_url",
    "request_timestamp",
    "timestamp",
    "vendor_details",
    "workspace_ref",
];
/// The same, of a part.
const PART_METADATA: &[&str] = &[
    "answered_by",
    "compaction_survival",
    "dynamic_ref",
    "outcome",
    "provider_name",
    "rendering",
    "retry",
    "scope",
    "timestamp",
    "ui_visibility",
];

pub(super) fn is_event(message: &Value) -> bool {
    matches!(message["kind"].as_str(), Some("request" | "response")) && message["parts"].is_array()
}

fn matches_format(value: &Value) -> bool {
    is_event(value) || holds_events(value, is_event)
}

fn unpack(value: Value) -> Vec<Item> {
    let conversation = name_of(&value["conversation_id"]);
    vec![if is_event(&value) { Item::Part(conversation, value) } else { Item::Record(value) }]
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let (mut messages, gap) = take_events(fields, is_event)?;
    messages.iter_mut().for_each(replace_content_items);
    let mut steps = StepsBuilder::new(corrections);
    let mut instructions = &Value::Null;
    for (index, message) in messages.iter().enumerate() {
        if !is_event(message) {
            steps.unplaced(message, None);
            continue;
        }
        // Each part is accounted for on its own.
        account_for_rest(&mut steps, message, &[MESSAGE_METADATA, &["parts", "instructions"]]);
        if !message["instructions"].is_null() && message["instructions"] != *instructions {
            instructions = &message["instructions"];
            steps.text_message(Role::System, &text_of(instructions));
        }
        steps.end();
        let previous = &messages[index.saturating_sub(1)];
        let next = messages.get(index + 1).unwrap_or(&Value::Null);
        read_parts(&mut steps, message, starts_run(previous, message, next));
        set_default(fields, "id", message["conversation_id"].clone());
        set_default(fields, "model", message["model_name"].clone());
    }
    let mut transcript = steps.finish();
    transcript.gaps.extend(gap);
    Ok(transcript)
}

/// A request that was merged from two has no run id, but its response has.
fn starts_run(previous: &Value, message: &Value, next: &Value) -> bool {
    let run = if message["run_id"].is_null() { &next["run_id"] } else { &message["run_id"] };
    *run != previous["run_id"]
}

fn read_parts(steps: &mut StepsBuilder, message: &Value, starts_run: bool) {
    let speaker = (message["kind"] == "response").then_some(Role::Agent);
    let mut first_result = None;
    for part in items(&message["parts"]) {
        if part["part_kind"] == "user-prompt" {
            let role = first_result.map_or(Role::User, |r| prompt_role(steps, part, r, starts_run));
            steps.account_for(part, Some(role), &["timestamp"], |steps| {
                steps.text_message(role, &lines(&part["content"]));
            });
        } else {
            read_part(steps, part, speaker);
        }
        let is_final = part["tool_name"].as_str().is_some_and(|n| n.starts_with("final_result"));
        if part["part_kind"] == "tool-return" && !is_final && !has_failed(part) {
            first_result.get_or_insert(part);
        }
    }
}

/// Who wrote a user prompt that follows a result. A tool's files and extra content are sent that
/// way too.
fn prompt_role(steps: &mut StepsBuilder, prompt: &Value, result: &Value, starts_run: bool) -> Role {
    let times = timestamp(&prompt["timestamp"]).zip(timestamp(&result["timestamp"]));
    if times.is_some_and(|(prompt, result)| prompt < result) {
        // It was queued while the tool ran.
        return Role::User;
    }
    if starts_run {
        let cause = "a prompt that follows a deferred call may be the user's or the tool's";
        steps.gap(Gap { cause: cause.into(), speaker: Some(Role::User) });
        return Role::User;
    }
    Role::Tool
}

fn read_part(steps: &mut StepsBuilder, part: &Value, speaker: Option<Role>) {
    let content = &part["content"];
    let id = name_of(&part["tool_call_id"]);
    let name = part["tool_name"].as_str();
    let mut read = |ignored: &[&str], read: &dyn Fn(&mut StepsBuilder)| {
        steps.account_for(&without(part, &[PART_METADATA, ignored]).into(), speaker, &[], read);
    };
    match part["part_kind"].as_str().unwrap_or_default() {
        "system-prompt" => read(&[], &|steps| steps.text_message(Role::System, &lines(content))),
        "text" | "file" => read(&[], &|steps| steps.text(Role::Agent, &lines(content))),
        "thinking" => read(&[], &|steps| steps.thought(&lines(content))),
        "tool-call" | "builtin-tool-call" => read(&[], &|steps| {
            let arguments = decoded(&part["args"]).into_owned();
            let name = name.unwrap_or("tool").into();
            steps.call(Role::Agent, Call { id: id.clone(), name, arguments });
        }),
        "tool-return" | "builtin-tool-return" | "retry-prompt" | "retry-feedback" => {
            let text = mark_failure(text_of(content), has_failed(part));
            read(&["content"], &|steps| match name {
                Some(_) => steps.result(id.clone(), name, &text),
                // It rejects the agent's answer, and no call.
                None => steps.text_message(Role::Tool, &text),
            });
        }
        "compaction" => read(&[], &|steps| add_summary(steps, &lines(content))),
        "speech" => read(&["audio", "speaker", "timestamps"], &|steps| {
            let role = if part["speaker"] == "user" { Role::User } else { Role::Agent };
            steps.text_message(role, &lines(first(part, &["transcript", "audio"])));
        }),
        "instruction-delta" | "capability" => {
            let source = &part["source"];
            let is_operators =
                source.is_null() || *first(source, &["authority", "source_kind"]) == "operator";
            let is_instruction = is_operators && part["rendering"]["voice"] != "data";
            let role = if is_instruction { Role::System } else { Role::Tool };
            // The other fields are for the application's own code.
            steps.text_message(role, &lines(content));
        }
        // These record settings, or repeat the request's instructions.
        "instruction-baseline"
        | "tool-availability-delta"
        | "capability-load-delta"
        | "model-settings-delta" => {}
        _ => steps.unplaced(part, speaker),
    }
}

fn has_failed(part: &Value) -> bool {
    matches!(part["part_kind"].as_str(), Some("retry-prompt" | "retry-feedback"))
        || part["outcome"].as_str().is_some_and(|outcome| outcome != "success")
}

fn lines(content: &Value) -> String {
    joined(items(content).iter().map(text_of))
}

/// Replaces each file with its placeholder and each wrapped text with the text, at any depth, since
/// a tool may return them inside its data.
fn replace_content_items(value: &mut Value) {
    if let Some(text) = content_item(value) {
        *value = text.into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(replace_content_items),
        Value::Object(fields) => (fields.iter_mut())
            .filter(|(key, _)| *key != "args")
            .for_each(|(_, field)| replace_content_items(field)),
        _ => {}
    }
}

fn content_item(item: &Value) -> Option<String> {
    let has = |key| item.get(key).is_some();
    match item["kind"].as_str()? {
        "binary" if has("media_type") && has("data") => {
            Some(attachment(&item["media_type"], &Value::Null, &item["data"]))
        }
        "uploaded-file" if has("file_id") => {
            Some(attachment(&item["media_type"], &item["file_id"], &Value::Null))
        }
        kind @ ("image-url" | "audio-url" | "video-url" | "document-url") if has("url") => {
            Some(attachment(&kind.trim_end_matches("-url").into(), &item["url"], &Value::Null))
        }
        "text-content" | "structured-content" if has("content") => Some(text_of(&item["content"])),
        "cache-point" => Some(String::new()),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
