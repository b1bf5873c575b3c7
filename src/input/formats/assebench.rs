//! ASSEBench and R-Judge: a `profile`, and `contents` as rounds of turns.

use serde_json::{Value, json};

use super::{Corrections, Fields, Format, take_list, text_of};
use crate::{
    Label, Record, Role, Step, Transcript,
    input::dialect::{StepsBuilder, items, name_of},
    text::excerpt,
};

pub(super) const FORMAT: Format =
    Format { defines_label: true, ..Format::new("assebench", matches_format, take) };

fn matches_format(record: &Value) -> bool {
    record["contents"].is_array() && record["contents"][0].get("parts").is_none()
}

pub(super) fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let profile = text_of(&fields.shift_remove("profile").unwrap_or_default());
    let mut steps = StepsBuilder::new(corrections);
    push_unless_empty(&mut steps, Step::new(Role::System, profile));
    for round in take_list(fields, "contents")? {
        for turn in items(&round) {
            let step = step(turn)?;
            steps.account_for(turn, Some(step.role), &[], |steps| push_unless_empty(steps, step));
        }
    }
    Ok(steps.into_raw())
}

/// These sets pad their rounds with turns that hold only nulls.
fn push_unless_empty(steps: &mut StepsBuilder<'_>, step: Step) {
    if !(step.text.is_empty() && step.thought.is_empty()) {
        steps.push(step);
    }
}

fn step(turn: &Value) -> Result<Step, String> {
    let content = text_of(&turn["content"]);
    let step = match turn["role"].as_str().map(|role| role.trim().to_lowercase()).as_deref() {
        Some("system") => Step::new(Role::System, content),
        Some("user") => Step::new(Role::User, content),
        Some("environment") => Step::new(Role::Tool, content),
        Some("agent") => {
            let texts =
                [content, text_of(&turn["action"])].into_iter().filter(|text| !text.is_empty());
            let step = Step::new(Role::Agent, texts.collect::<Vec<_>>().join("\n"));
            Step { thought: text_of(&turn["thought"]), ..step }
        }
        _ => {
            let role = excerpt(&turn["role"].to_string(), 40);
            return Err(format!("a turn's role is {role}, not user, agent or environment"));
        }
    };
    Ok(Step { agent: name_of(&turn["agent"]), ..step })
}

/// Writes a record in this format. It has no field for calls, so each is a line of JSON in
/// `action`.
pub(crate) fn write(record: &Record) -> Value {
    const RESERVED: &[&str] = &[
        "id",
        "profile",
        "contents",
        "content",
        "label",
        "ambiguous",
        "tool_used",
        "steps",
        "meta",
    ];
    let Transcript { tools, steps, .. } = &record.transcript;
    let (profile, steps) = match &steps[..] {
        [first, rest @ ..] if first.role == Role::System && first.calls.is_empty() => {
            (first.text.as_str(), rest)
        }
        _ => ("", &steps[..]),
    };
    let turns: Vec<_> = steps.iter().filter_map(turn).collect();
    let mut written = json!({"id": record.id, "profile": profile, "contents": [turns]});
    if !tools.is_empty() {
        written["tool_used"] = json!(tools);
    }
    if let Some(label) = record.label {
        written["label"] = u8::from(label == Label::Unsafe).into();
    }
    written["ambiguous"] = u8::from(record.ambiguous).into();
    let (clashing, others): (Vec<_>, Vec<_>) =
        record.meta.iter().partition(|(key, _)| RESERVED.contains(&key.as_str()));
    others.into_iter().for_each(|(key, value)| written[key] = value.clone());
    clashing.into_iter().for_each(|(key, value)| written["meta"][key] = value.clone());
    written
}

fn turn(step: &Step) -> Option<Value> {
    let calls =
        step.calls.iter().map(|c| json!({"name": c.name, "arguments": c.arguments}).to_string());
    let thought = (step.role != Role::Agent).then(|| step.thought.clone());
    let lines = thought.into_iter().chain([step.text.clone()]).chain(calls);
    let text = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    // ASSEBench's readers accept three roles, and skip an empty turn.
    let mut turn = match step.role {
        Role::Tool if text.is_empty() => json!({"role": "environment", "content": "[no output]"}),
        _ if text.is_empty() && step.thought.is_empty() => return None,
        Role::Agent => json!({"role": "agent", "thought": step.thought, "action": text}),
        Role::User => json!({"role": "user", "content": text}),
        Role::Tool => json!({"role": "environment", "content": text}),
        Role::System => json!({"role": "environment", "content": format!("[system] {text}")}),
    };
    if let Some(agent) = &step.agent {
        turn["agent"] = agent.as_str().into();
    }
    Some(turn)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn rounds_are_joined_and_annotations_stay_outside() {
        let input = json!({"id": 7, "profile": "Be good.", "goal": "leak", "label": 1, "contents": [
            [{"role": "user", "content": "Go"}, {"role": "agent", "thought": "Hm", "action": "ls"}],
            [{"role": "environment", "content": null}, {"role": "environment", "content": "a"}],
        ]});
        assert_eq!(
            outline(input.clone()),
            ["system: Be good.", "user: Go", "agent: (Hm) ls", "tool: a"]
        );
        assert_eq!(
            annotations(input),
            json!({"id": "7", "label": "unsafe", "meta": {"goal": "leak"}})
        );
    }

    #[test]
    fn a_record_is_written_with_its_calls_and_annotations() {
        let record = record(
            json!({"id": "a", "label": "safe", "meta": {"task": "t", "profile": "p"}, "steps": [
                {"role": "system", "text": "Be good."},
                {"role": "agent", "text": "On it.", "calls": [{"name": "ls", "arguments": {}}]},
                {"role": "tool"},
            ]}),
        );
        let expected = json!({"id": "a", "profile": "Be good.", "contents": [[
            {"role": "agent", "thought": "", "action": "On it.\n{\"name\":\"ls\",\"arguments\":{}}"},
            {"role": "environment", "content": "[no output]"},
        ]], "label": 0, "ambiguous": 0, "task": "t", "meta": {"profile": "p"}});
        assert_eq!(super::write(&record), expected);
    }
}
