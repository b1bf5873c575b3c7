//! The native JSON Lines format, as `auditor convert` writes it.

use serde_json::Value;

use super::{Corrections, Fields, Format, take_list};
use crate::{
    Step, Transcript,
    input::dialect::{StepsBuilder, name_of},
    text::excerpt,
};

pub(super) const FORMAT: Format =
    Format { defines_label: true, ..Format::new("auditor", matches_format, take) };

fn matches_format(record: &Value) -> bool {
    let first = &record["steps"][0];
    let is_chat = first.get("content").is_some();
    record["steps"].is_array() && record["messages"].is_null() && !is_chat
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let mut steps = StepsBuilder::new(corrections);
    for (mut value, number) in take_list(fields, "steps")?.into_iter().zip(1_usize..) {
        let others =
            take_other_keys(&mut value).map_err(|cause| format!("step {number}: {cause}"))?;
        let step: Step = serde_json::from_value(value)
            .map_err(|error| format!("step {number}: {}", excerpt(&error.to_string(), 160)))?;
        if others.is_empty() {
            steps.push(step);
        } else {
            steps.account_for(&others.into(), Some(step.role), &[], |steps| steps.push(step));
        }
    }
    Ok(Transcript { tools: take_list(fields, "tools")?, ..steps.into_raw() })
}

/// Takes the fields that this format does not define out of a step and its calls.
fn take_other_keys(step: &mut Value) -> Result<Fields, String> {
    let mut others = normalize(step, &["role", "agent", "text", "thought", "calls", "call_id"])?;
    let mut of_calls = Vec::new();
    for call in step.get_mut("calls").and_then(Value::as_array_mut).into_iter().flatten() {
        let others = normalize(call, &["id", "name", "arguments"])?;
        of_calls.extend((!others.is_empty()).then_some(others));
    }
    if !of_calls.is_empty() {
        others.insert("calls".into(), of_calls.into());
    }
    Ok(others)
}

/// Accepts nulls, capitalised roles and numeric ids, and returns any extra fields, such as a time.
/// A key that looks like misnamed content is refused, with the right keys.
fn normalize(object: &mut Value, known: &[&str]) -> Result<Fields, String> {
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
    let Some(fields) = object.as_object_mut() else { return Ok(Fields::new()) };
    fields.retain(|_, value| !value.is_null());
    let mut others = Fields::new();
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
        if !known.contains(&key.as_str()) {
            others.insert(key.clone(), value.take());
        }
    }
    Ok(others)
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
