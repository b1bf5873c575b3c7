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
    let turns = take_list(fields, "conversations")?.into_iter().flat_map(messages).collect();
    fields.insert("conversations".into(), turns);
    request::take(fields, "conversations", corrections)
}

/// A turn as chat messages.
fn messages(turn: Value) -> Vec<Value> {
    let value = first(&turn, &["value", "content"]);
    let text = value.as_str().unwrap_or_default();
    match first(&turn, &["from", "role"]).as_str().unwrap_or_default() {
        "function_call" => match calls(value) {
            Some(calls) => vec![json!({"role": "assistant", "tool_calls": calls})],
            None => vec![json!({"role": "assistant", "content": value})],
        },
        "gpt" | "assistant" if text.contains("<tool_call>") => {
            let (rest, tagged) = extract_tagged(text, "tool_call");
            match tagged.into_iter().map(|call| calls(&call.into())).collect::<Option<Vec<_>>>() {
                Some(calls) => vec![
                    json!({"role": "assistant", "content": rest, "tool_calls": calls.concat()}),
                ],
                None => vec![turn],
            }
        }
        "tool" => match extract_tagged(text, "tool_response") {
            (rest, results) if rest.is_empty() && !results.is_empty() => {
                results.iter().map(|result| json!({"role": "tool", "content": result})).collect()
            }
            _ => vec![turn],
        },
        _ => vec![turn],
    }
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
