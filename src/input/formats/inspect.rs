//! Inspect's logs, in JSON or from an `.eval` archive. A score is not a label, since each scorer
//! has its own meaning.

mod events;
mod retries;
mod solver;
mod speakers;

use serde_json::Value;

use self::events::Sample;
use super::{
    Corrections, Fields, Format, Item, field, joined_id, set_default, take_field, take_items,
};
use crate::{
    Transcript,
    input::dialect::{NAME_BYTES, name_of},
    text::head,
};

pub(super) const FORMAT: Format = Format { unpack, ..Format::new("inspect", matches_format, take) };

fn matches_format(value: &Value) -> bool {
    let is_sample =
        value["epoch"].is_number() && value["messages"].is_array() && value.get("target").is_some();
    is_sample || value["eval"]["task"].is_string()
}

/// Each sample, with the log's task and model.
fn unpack(mut log: Value) -> Vec<Item> {
    let mut samples = take_items(&mut log, "samples");
    for sample in samples.iter_mut().filter_map(Value::as_object_mut) {
        for key in ["task", "model"] {
            let name = log["eval"][key].as_str().map(|name| head(name, NAME_BYTES));
            set_default(sample, key, name);
        }
    }
    if samples.is_empty() {
        samples.push(log);
    }
    samples.into_iter().map(Item::Record).collect()
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    if fields.contains_key("eval") {
        return Err("the log holds no samples; run the evaluation with sample logging on".into());
    }
    set_default(fields, "sample_id", field(fields, "id").clone());
    let later_epoch = Some(field(fields, "epoch"))
        .filter(|epoch| name_of(epoch).is_some_and(|epoch| epoch != "1"));
    let id = joined_id([field(fields, "task"), field(fields, "id")].into_iter().chain(later_epoch));
    fields.insert("id".into(), id.into());
    let target = field(fields, "target").clone();
    let retries = fields.get_mut("error_retries").and_then(Value::as_array_mut);
    let retries = retries.into_iter().flatten().map(|retry| take_field(retry, "events")).collect();
    let mut take = |key| fields.shift_remove(key).unwrap_or_default();
    let mut older = take("transcript");
    let mut pools = take("events_data");
    let either = |newer: Value, older: Value| if newer.is_null() { older } else { newer };
    let sample = Sample {
        messages: take("messages"),
        events: either(take("events"), take_field(&mut older, "events")),
        attachments: either(take("attachments"), take_field(&mut older, "content")),
        pool: either(take("message_pool"), take_field(&mut pools, "messages")),
        target,
        retries,
    };
    // These repeat the transcript.
    for key in ["input", "output", "call_pool", "timelines"] {
        take(key);
    }
    // Flattened into `meta`, so that a user can group or label by its keys.
    if let Value::Object(mut metadata) = take("metadata") {
        metadata.retain(|key, _| !fields.contains_key(key));
        fields.insert("meta".into(), metadata.into());
    }
    sample.transcript(corrections)
}

#[cfg(test)]
mod tests;
