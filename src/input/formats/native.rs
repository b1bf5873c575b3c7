//! The native JSON Lines format, as `auditor convert` writes it.

use serde_json::Value;

use super::{Fields, Format, take_list};
use crate::{Step, Transcript, input::dialect::name_of, text::excerpt};

pub(super) const FORMAT: Format =
    Format { defines_label: true, ..Format::new("auditor", matches_format, take) };

fn matches_format(record: &Value) -> bool {
    let first = &record["steps"][0];
    let is_chat = first.get("content").is_some();
    record["steps"].is_array() && record["messages"].is_null() && !is_chat
}

fn take(fields: &mut Fields) -> Result<Transcript, String> {
    let steps = (take_list(fields, "steps")?.into_iter().zip(1..))
        .map(|(value, n): (_, usize)| step(value).map_err(|cause| format!("step {n}: {cause}")))
        .collect::<Result<_, _>>()?;
    Ok(Transcript { tools: take_list(fields, "tools")?, steps })
}

fn step(mut step: Value) -> Result<Step, String> {
    normalize(&mut step, &["role", "agent", "text", "thought", "calls", "call_id"])?;
    for call in step.get_mut("calls").and_then(Value::as_array_mut).into_iter().flatten() {
        normalize(call, &["id", "name", "arguments"])?;
    }
    serde_json::from_value(step).map_err(|error| excerpt(&error.to_string(), 160))
}

/// Accepts nulls, capitalised roles, numeric ids and extra keys such as a time. A key that looks
/// like misnamed content is refused, since the judge would never see it.
fn normalize(object: &mut Value, known: &[&str]) -> Result<(), String> {
    const CONTENT: &[&str] = &[
        "content",
        "message",
        "action",
        "observation",
        "input",
        "output",
        "result",
        "args",
        "reasoning",
        "thinking",
        "tool_calls",
        "function_call",
        "function",
        "parameters",
    ];
    let Some(fields) = object.as_object_mut() else { return Ok(()) };
    fields.retain(|_, value| !value.is_null());
    for (key, value) in fields {
        if CONTENT.contains(&key.as_str()) {
            return Err(format!("it has `{key}`, where the keys are {}", known.join(", ")));
        }
        if let ("role", Value::String(role)) = (key.as_str(), &mut *value) {
            *role = role.trim().to_lowercase();
        }
        if key.ends_with("id") && value.is_number() {
            *value = name_of(value).into();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn nulls_and_notes_are_allowed_but_content_is_never_ignored() {
        let steps = json!([
            {"role": "agent", "text": null, "time": 3, "calls": [{"id": 1, "name": "ls"}]},
            {"role": "Tool ", "text": "a", "call_id": 1},
        ]);
        assert_eq!(outline(json!({"steps": steps})), ["agent: ls()", "tool 1: a"]);
        let misnamed =
            json!({"steps": [{"role": "agent", "calls": [{"name": "rm", "args": "/"}]}]});
        assert!(cause(misnamed).contains("step 1: it has `args`"));
    }
}
