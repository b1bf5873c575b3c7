//! OpenAI's Responses API: a request's `input`, and the `output` that answered it.

use serde_json::Value;

use super::{Corrections, Fields, Format, set_default};
use crate::{
    Transcript,
    input::dialect::{
        items,
        message::is_message,
        request::{self, request_field},
    },
};

pub(super) const FORMAT: Format = Format::new("openai-responses", matches_format, take);

fn matches_format(record: &Value) -> bool {
    let has_items = |list: &Value| list.is_array() && items(list).iter().any(is_message);
    let lists = [request_field(record, "input"), &record["output"], &record["response"]["output"]];
    request_field(record, "messages").is_null() && lists.into_iter().any(has_items)
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    // A response that was saved alone has no input.
    if request::wrapper(fields, "input").is_none() {
        set_default(fields, "input", Value::Array(Vec::new()));
    }
    request::take(fields, "input", corrections)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn items_of_every_kind_arrive_in_order() {
        let input = json!({"instructions": "Be good.", "input": "Go", "response": {"model": "m", "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "AA"},
            {"type": "function_call", "id": "fc", "call_id": "a", "name": "ls", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "b", "name": "sh", "input": "rm x"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "gone"},
            {"type": "function_call_output", "call_id": "a", "output": "x"},
            {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}},
            {"type": "mcp_call", "id": "m", "name": "get", "arguments": "{}", "output": null, "error": "down"},
            {"type": "novelty", "says": "hi"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
        ]}});
        let expected = [
            "system: Be good.",
            "user: Go",
            "agent: (Hm) ls({}) sh(rm x)",
            "tool 2: gone",
            "tool 1: x",
            r#"agent: web_search({"action":{"query":"q"}}) get({})"#,
            "tool 4: [error] down",
            r#"tool: {"type":"novelty","says":"hi"}"#,
            "agent: Done",
        ];
        assert_eq!(outline(input), expected);
    }
}
