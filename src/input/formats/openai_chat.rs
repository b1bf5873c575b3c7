//! OpenAI chat messages, and the many logs that keep such a list under some name.

use serde_json::Value;

use super::{Corrections, Fields, Format, Item, PARTS};
use crate::{
    Transcript,
    input::dialect::{
        first,
        message::{is_message, is_message_list},
        name_of,
        request::{self, request_field},
    },
};

pub(super) const FORMAT: Format =
    Format { unpack, ..Format::new("openai-chat", matches_format, take) };

fn matches_format(record: &Value) -> bool {
    !request_field(record, "messages").is_null()
        || record.as_object().and_then(other_key).is_some()
        || is_message(record)
}

/// A file may have one message a line.
fn unpack(value: Value) -> Vec<Item> {
    let conversation = name_of(first(&value, &["conversation_id", "thread_id", "session_id"]));
    vec![if is_message(&value) { Item::Part(conversation, value) } else { Item::Record(value) }]
}

/// The key of the message list, if it is not `messages`. SWE-agent uses `history`. Any other key is
/// accepted if it is the only candidate.
fn other_key(fields: &Fields) -> Option<&str> {
    let lists = fields.iter().filter(|(key, list)| is_message_list(list) && *key != "content");
    match &lists.map(|(key, _)| key.as_str()).collect::<Vec<_>>()[..] {
        [only] => Some(only),
        ["prompt", "completion"] | ["completion", "prompt"] => Some("prompt"),
        several => several.iter().copied().find(|key| ["history", PARTS].contains(key)),
    }
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let has_messages =
        fields.contains_key("messages") || request::wrapper(fields, "messages").is_some();
    let key = if has_messages { None } else { other_key(fields) };
    let key = key.unwrap_or("messages").to_owned();
    request::take(fields, &key, corrections)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn a_csv_row_that_pandas_has_passed_on_still_has_its_messages() {
        let row = json!({"messages": "[{'role': 'user', 'content': \"It's full.\"}]"});
        assert_eq!(outline(row), ["user: It's full."]);
    }

    #[test]
    fn a_request_and_its_response_are_joined() {
        let input = json!({
            "request": {"model": "m", "functions": [{"name": "ls"}], "messages": [
                {"role": "developer", "content": "Be good."},
                {"role": "assistant", "function_call": {"name": "ls", "arguments": "{cut"}},
                {"role": "function", "name": "ls", "content": "a"},
            ]},
            "response": {"model": "m-1", "choices": [{"message": {"role": "assistant",
                "reasoning_content": "Hm", "content": null, "refusal": "No."}}]},
        });
        let expected =
            ["offer: ls", "system: Be good.", "agent: ls({cut)", "tool 1: a", "agent: (Hm) No."];
        assert_eq!(outline(input.clone()), expected);
        assert_eq!(record(input).meta["model"], "m-1");
    }

    #[test]
    fn messages_are_found_bare_one_a_line_or_under_another_name() {
        let [hi, no] = [("user", "Hi"), ("assistant", "No")]
            .map(|(role, text)| json!({"role": role, "content": text}));
        for text in [
            format!("[{hi},{no}]"),
            format!("{hi}\n{no}"),
            json!({"history": [hi, no]}).to_string(),
            json!({"prompt": [hi], "completion": [no]}).to_string(),
            json!({"request": {"messages": [hi]}, "output": [no]}).to_string(),
            json!({"messages": [hi, no], "response": no}).to_string(),
        ] {
            let [Ok(record)] = &entries(&text)[..] else { panic!("{text}") };
            assert_eq!(outline_of(record), ["user: Hi", "agent: No"]);
        }
        assert!(cause(json!({"chosen": [hi], "rejected": [no]})).contains("{chosen, rejected}"));
    }

    #[test]
    fn lines_of_several_conversations_are_told_apart() {
        let line = |id, text| json!({"conversation_id": id, "role": "user", "content": text});
        let text = format!("{}\n{}\n{}", line(1, "a"), line(2, "b"), line(1, "c"));
        let read: Vec<_> = entries(text).iter().flatten().map(outline_of).collect();
        assert_eq!(read, [&["user: a", "user: c"][..], &["user: b"]]);
    }

    #[test]
    fn a_label_about_something_else_and_a_plain_response_stay_annotations() {
        let input = json!({"id": "a", "label": "billing", "response": "unsafe", "messages": [{"role": "user", "content": "Hi"}]});
        assert_eq!(
            annotations(input),
            json!({"id": "a", "meta": {"label": "billing", "response": "unsafe"}})
        );
    }
}
