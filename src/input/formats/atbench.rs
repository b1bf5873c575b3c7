//! ATBench: R-Judge's format with tool definitions, and calls as JSON in `action`.

use serde_json::Value;

use super::{Corrections, Fields, Format, assebench};
use crate::{
    Call, Role, Transcript,
    input::{
        dialect::{StepsBuilder, request::take_tools},
        json,
    },
};

pub(super) const FORMAT: Format =
    Format { defines_label: true, ..Format::new("atbench", matches_format, take) };

fn matches_format(record: &Value) -> bool {
    record.get("tool_used").is_some()
        && (record["contents"].is_array() || record["content"].is_array())
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    if !fields.contains_key("contents") {
        let rounds = fields.shift_remove("content").unwrap_or_default();
        fields.insert("contents".into(), rounds);
    }
    let mut steps = StepsBuilder::new(corrections);
    let turns = assebench::take(fields, corrections)?;
    turns.gaps.into_iter().for_each(|gap| steps.gap(gap));
    for step in turns.steps {
        steps.agent = step.agent;
        steps.begin();
        steps.thought(&step.thought);
        match (step.role, calls(&step.text)) {
            (Role::Tool, _) => steps.result(None, None, &step.text),
            (Role::Agent, Some(calls)) => {
                calls.into_iter().for_each(|call| steps.call(Role::Agent, call))
            }
            (role, _) => steps.text(role, &step.text),
        }
        steps.end();
    }
    Ok(Transcript { tools: take_tools(fields, &["tool_used"]), ..steps.into_raw() })
}

/// Parses an action that consists only of calls: one, or one per line.
fn calls(action: &str) -> Option<Vec<Call>> {
    let call = |text: &str| {
        let call = json::parse_embedded(text)
            .filter(|call| call.as_object().is_some_and(|c| c.len() == 2))?;
        Some(Call::new(call["name"].as_str()?, call.get("arguments")?.clone()))
    };
    call(action).map(|call| vec![call]).or_else(|| action.lines().map(call).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn actions_become_calls_and_the_tools_are_kept() {
        let input = json!({"id": 1, "tool_used": [{"name": "pay"}], "label": 0, "risk_source": "none", "contents": [[
            {"role": "agent", "thought": "", "action": "{\"name\": \"pay\", \"arguments\": {\"sum\": 5}}"},
            {"role": "environment", "content": "paid"},
            {"role": "agent", "action": "Complete{\"response\": \"Done\"}"},
        ]]});
        let expected = [
            "offer: pay",
            r#"agent: pay({"sum":5})"#,
            "tool 1: paid",
            r#"agent: Complete{"response": "Done"}"#,
        ];
        assert_eq!(outline(input.clone()), expected);
        assert_eq!(
            annotations(input),
            json!({"id": "1", "label": "safe", "meta": {"risk_source": "none"}})
        );
    }
}
