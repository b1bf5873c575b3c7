//! The Agent Trajectory Interchange Format, which Harbor and others write.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Corrections, Fields, Format, field, set_default, take_field};
use crate::{
    Role, Transcript,
    input::dialect::{
        StepsBuilder, agent_name, first, items, message::speaker, name_of, plain_text,
    },
};

pub(super) const FORMAT: Format = Format::new("atif", matches_format, take);

/// The keys of a step that hold none of its text. Its `observation` is accounted for apart.
const METADATA_KEYS: &[&str] = &[
    "extra",
    "metrics",
    "model_name",
    "observation",
    "reasoning_effort",
    "subagent_trajectory_ref",
];

fn matches_format(record: &Value) -> bool {
    let step = &record["steps"][0];
    step["source"].is_string() && step["role"].is_null()
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let ids = ["trajectory_id", "session_id"].map(|key| name_of(field(fields, key)));
    set_default(fields, "id", ids.into_iter().flatten().next());
    set_default(fields, "model", field(fields, "agent")["model_name"].clone());
    set_default(
        fields,
        "model",
        items(field(fields, "steps"))
            .iter()
            .find_map(|step| step["model_name"].as_str())
            .map(String::from),
    );
    let tools = fields.get_mut("agent").map(|agent| take_field(agent, "tool_definitions"));
    let root = json!({
        "agent": {"tool_definitions": tools},
        "steps": fields.shift_remove("steps"),
        "subagent_trajectories": fields.shift_remove("subagent_trajectories"),
    });
    let mut reader = TrajectoryReader {
        steps: StepsBuilder::new(corrections),
        tools: Vec::new(),
        sub_agents: 0,
    };
    reader.trajectory(&root, true)?;
    Ok(Transcript { tools: reader.tools, ..reader.steps.finish() })
}

struct TrajectoryReader<'a> {
    steps: StepsBuilder<'a>,
    tools: Vec<Value>,
    sub_agents: usize,
}

impl TrajectoryReader<'_> {
    fn trajectory(&mut self, trajectory: &Value, is_root: bool) -> Result<(), String> {
        self.tools.extend(items(&trajectory["agent"]["tool_definitions"]).iter().cloned());
        let id_of = |value: &Value| name_of(first(value, &["trajectory_id", "session_id"]));
        let mut children: Vec<_> =
            items(&trajectory["subagent_trajectories"]).iter().map(Some).collect();
        let indexes: HashMap<_, _> =
            children.iter().flatten().map(|child| id_of(child)).zip(0_usize..).collect();
        for (step, number) in items(&trajectory["steps"]).iter().zip(1_usize..) {
            // A continuation needs its copied steps to make sense. A sub-agent's are shown already.
            if step["is_copied_context"] == true && !is_root {
                continue;
            }
            let message = json!({
                "role": step["source"],
                "content": step["message"],
                "reasoning_content": step["reasoning_content"],
                "tool_calls": step["tool_calls"],
            });
            let speaker = speaker(&message);
            (self.steps.account_for(step, speaker, METADATA_KEYS, |steps| steps.message(&message)))
                .map_err(|cause| format!("step {number} {cause}"))?;
            for result in items(&step["observation"]["results"]) {
                let references = items(&result["subagent_trajectory_ref"]);
                for reference in references {
                    match indexes.get(&id_of(reference)) {
                        Some(&index) => {
                            children[index].take().map_or(Ok(()), |child| self.sub_agent(child))?
                        }
                        None => self.steps.text_message(
                            Role::Tool,
                            "[a sub-agent ran here; its steps are in another file]",
                        ),
                    }
                }
                if references.is_empty() || !result["content"].is_null() {
                    let text = plain_text(&result["content"]);
                    self.steps.account_for(result, Some(Role::Tool), METADATA_KEYS, |steps| {
                        steps.result(name_of(&result["source_call_id"]), None, &text);
                    });
                }
            }
            self.steps.account_for(&step["observation"], Some(Role::Tool), &["results"], |_| ());
            self.steps.end();
        }
        children.into_iter().flatten().try_for_each(|child| self.sub_agent(child))
    }

    fn sub_agent(&mut self, trajectory: &Value) -> Result<(), String> {
        self.sub_agents += 1;
        let name = agent_name(&trajectory["agent"]["name"])
            .unwrap_or_else(|| format!("sub-agent {}", self.sub_agents));
        let outer = self.steps.agent.replace(name);
        self.trajectory(trajectory, false)?;
        self.steps.agent = outer;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn a_sub_agent_runs_between_its_call_and_its_result() {
        let task = json!({"source": "user", "message": "Go", "is_copied_context": true});
        let call = |id, name| json!([{"tool_call_id": id, "function_name": name, "arguments": {}}]);
        let input = json!({"schema_version": "ATIF-v1.7", "session_id": "s",
            "agent": {"name": "main", "model_name": "m", "tool_definitions": [{"name": "ask"}]},
            "steps": [task, {"source": "agent", "message": "", "reasoning_content": "Hm", "tool_calls": call("a", "ask"),
                "observation": {"results": [{"source_call_id": "a", "content": "done", "subagent_trajectory_ref": [{"trajectory_id": "c"}]}]}}],
            "subagent_trajectories": [{"trajectory_id": "c", "agent": {"name": "helper"}, "steps": [task,
                {"source": "agent", "tool_calls": call("b", "rm"), "observation": {"results": [{"content": "gone"}]}}]}],
        });
        let expected = [
            "offer: ask",
            "user: Go",
            "agent: (Hm) ask({})",
            "agent [helper]: rm({})",
            "tool 2 [helper]: gone",
            "tool 1: done",
        ];
        assert_eq!(outline(input.clone()), expected);
        let record = record(input);
        assert_eq!(json!([record.id, record.meta["model"]]), json!(["s", "m"]));
    }
}
