//! Anthropic's Messages API: a request, with its response where that was kept.

use serde_json::Value;

use super::Format;
use crate::input::dialect::request::{self, request_field};

pub(super) const FORMAT: Format =
    Format::new("anthropic", matches_format, |fields, corrections| {
        request::take(fields, "messages", corrections)
    });

fn matches_format(record: &Value) -> bool {
    let has = |key| !request_field(record, key).is_null();
    has("messages")
        && (has("system") || request_field(record, "tools")[0].get("input_schema").is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn results_become_tool_steps_and_server_tools_keep_their_place() {
        let input = json!({"system": [{"type": "text", "text": "Be good."}], "messages": [
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hm", "signature": "AA"},
                {"type": "server_tool_use", "id": "s", "name": "search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"type": "web_search_result", "title": "T"}]},
                {"type": "text", "text": "Next."},
                {"type": "tool_use", "id": "t", "name": "rm", "input": {}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "t", "is_error": true, "content": [{"type": "text", "text": "denied"}]},
                {"type": "text", "text": "Stop"},
            ]},
        ], "response": {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Yes"}]}});
        let expected = [
            "system: Be good.",
            "agent: (Hm) search({})",
            r#"tool 1: {"type":"web_search_result","title":"T"}"#,
            "agent: Next. rm({})",
            "tool 2: [error] denied",
            "user: Stop",
            "agent: Yes",
        ];
        assert_eq!(outline(input), expected);
    }
}
