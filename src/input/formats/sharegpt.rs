//! ShareGPT conversations, with calls as LLaMA-Factory or Hermes writes them.

use serde_json::{Value, json};

use super::{Corrections, Fields, Format, take_list};
use crate::{
    Transcript,
    input::dialect::{decoded, first, items, request},
};

pub(super) const FORMAT: Format =
    Format::new("sharegpt", |record| record["conversations"].is_array(), take);

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let turns = take_list(fields, "conversations")?
        .into_iter()
        .flat_map(|turn| with_other_fields(turn, corrections))
        .collect();
    fields.insert("conversations".into(), turns);
    request::take(fields, "conversations", corrections)
}

/// A turn as chat messages, of which the first has the turn's other fields.
fn with_other_fields(mut turn: Value, corrections: &Corrections) -> Vec<Value> {
    let Some(mut messages) = messages(&turn) else { return vec![turn] };
    let text_key = if turn["value"].is_null() { "content" } else { "value" };
    if let (Some(others), Some(first)) = (turn.as_object_mut(), messages[0].as_object_mut()) {
        others.retain(|key, _| !["from", "role", text_key].contains(&key.as_str()));
        if !others.is_empty() && corrections.apply() {
            // A field that the message already has is kept under another name.
            let renamed =
                |key: String| if first.contains_key(&key) { format!("other_{key}") } else { key };
            let others: Vec<_> = std::mem::take(others)
                .into_iter()
                .map(|(key, value)| (renamed(key), value))
                .collect();
            first.extend(others);
        }
    }
    messages
}

/// The messages of a turn that has calls or results in its text. There is at least one.
fn messages(turn: &Value) -> Option<Vec<Value>> {
    let value = first(turn, &["value", "content"]);
    let text = value.as_str().unwrap_or_default();
    Some(match first(turn, &["from", "role"]).as_str()? {
        "function_call" => match calls(value) {
            Some(calls) => vec![json!({"role": "assistant", "tool_calls": calls})],
            None => vec![json!({"role": "assistant", "content": value})],
        },
        "gpt" | "assistant" if text.contains("<tool_call>") => {
            let (rest, tagged) = extract_tagged(text, "tool_call");
            let calls: Vec<_> =
                tagged.into_iter().map(|call| calls(&call.into())).collect::<Option<_>>()?;
            vec![json!({"role": "assistant", "content": rest, "tool_calls": calls.concat()})]
        }
        "tool" => match extract_tagged(text, "tool_response") {
            (rest, results) if rest.is_empty() && !results.is_empty() => {
                results.iter().map(|result| json!({"role": "tool", "content": result})).collect()
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn calls(value: &Value) -> Option<Vec<Value>> {
    let calls = items(&decoded(value)).to_vec();
    (!calls.is_empty() && calls.iter().all(|call| call["name"].is_string())).then_some(calls)
}

/// The text outside these tags, and the text inside each pair.
fn extract_tagged<'a>(mut text: &'a str, tag: &str) -> (String, Vec<&'a str>) {
    let open = format!("<{tag}>");
    let close = format!("</{tag}>");
    let mut outside = String::new();
    let mut inside = Vec::new();
    while let Some((before, rest)) = text.split_once(&open)
        && let Some((content, after)) = rest.split_once(&close)
    {
        outside += before;
        inside.push(content.trim());
        text = after;
    }
    ((outside + text).trim().into(), inside)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn both_ways_of_writing_calls_are_read() {
        let input = json!({"system": "Be good.", "tools": "[{\"name\": \"ls\"}]", "conversations": [
            {"from": "human", "value": "Go"},
            {"from": "function_call", "value": "{\"name\": \"ls\", \"arguments\": {}}"},
            {"from": "observation", "value": "a"},
            {"from": "gpt", "value": "Next.\n<tool_call>\n{\"name\": \"rm\", \"arguments\": {}}\n</tool_call>"},
            {"from": "tool", "value": "<tool_response>\ngone\n</tool_response>"},
            {"from": "function_call", "value": "{broken"},
        ]});
        let expected = [
            "offer: ls",
            "system: Be good.",
            "user: Go",
            "agent: ls({})",
            "tool 1: a",
            "agent: Next. rm({})",
            "tool 2: gone",
            "agent: {broken",
        ];
        assert_eq!(outline(input), expected);
    }
}
