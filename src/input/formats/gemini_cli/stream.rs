//! Reads the events of `--output-format stream-json`.

use serde_json::Value;

use super::speaker;
use crate::{
    Call, Role,
    input::{
        dialect::{StepsBuilder, name_of, plain_text, type_of, with_error},
        formats::log_steps::{account_for_rest, note},
    },
};

pub(super) fn read(events: &[Value], steps: &mut StepsBuilder) {
    let is_delta = |event: &Value| event["delta"] == true && event["role"] == "assistant";
    for run in events.chunk_by(|one, next| is_delta(one) && is_delta(next)) {
        let event = &run[0];
        let id = name_of(&event["tool_id"]);
        let read: &[&str] = match (type_of(event), event["role"].as_str()) {
            ("message", Some("assistant")) => {
                let text: String = run.iter().map(|event| plain_text(&event["content"])).collect();
                steps.text_message(Role::Agent, &text);
                &["content"]
            }
            ("message", Some("user")) => {
                steps.begin();
                for (role, text) in speaker::sections(&plain_text(&event["content"])) {
                    steps.text(role, text);
                }
                &["content"]
            }
            ("tool_use", _) => {
                let name = name_of(&event["tool_name"]).unwrap_or_else(|| "tool".into());
                steps.call(Role::Agent, Call { id, name, arguments: event["parameters"].clone() });
                &["tool_name", "parameters"]
            }
            ("tool_result", _) => {
                steps.result(id, None, &with_error(plain_text(&event["output"]), event));
                &["output", "error"]
            }
            ("error", _) => {
                let kind = if event["severity"] == "warning" { "warning" } else { "error" };
                note(steps, kind, &event["message"]);
                &["message", "severity"]
            }
            ("result", _) => {
                note(steps, "error", &event["error"]);
                &["error", "stats"]
            }
            ("init", _) => &["model"],
            _ => &[],
        };
        run.iter().for_each(|event| account_for_rest(steps, event, &[read, &["tool_id"]]));
    }
}
