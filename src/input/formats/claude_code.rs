//! Claude Code's logs and its `stream-json` output: one wrapped message a line.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Corrections, Fields, Format, Item, PARTS, set_default, take_list};
use crate::{
    Role, Transcript,
    input::dialect::{
        StepsBuilder, first, items, message::is_message, name_of, plain_text, spans::timestamp,
    },
};

pub(super) const FORMAT: Format =
    Format { unpack, ..Format::new("claude-code", matches_format, take) };

fn matches_format(line: &Value) -> bool {
    let id_keys = ["sessionId", "session_id", "leafUuid", "parentUuid", "messageId", "agentId"];
    let has_id = !first(line, &id_keys).is_null() || line["type"] == "summary";
    line["type"].is_string() && (has_id || is_message(&line["message"]))
}

fn unpack(line: Value) -> Vec<Item> {
    vec![Item::Part(name_of(first(&line, &["sessionId", "session_id"])), line)]
}

/// Merges the lines of sub-agents, which come from their own files, by timestamp. Each agent's
/// lines keep their order, even if its clock went backwards.
fn sort_by_time(lines: Vec<Value>) -> Vec<Value> {
    let mut latest_times = HashMap::new();
    let mut lines: Vec<_> = (lines.into_iter().map(|line| {
        let agent = if line["isSidechain"] == true { name_of(&line["agentId"]) } else { None };
        let latest = latest_times.entry(agent).or_insert(None);
        *latest = timestamp(&line["timestamp"]).max(*latest);
        (*latest, line)
    }))
    .collect();
    if latest_times.values().all(Option::is_some) {
        lines.sort_by_key(|&(time, _)| time);
    }
    lines.into_iter().map(|(_, line)| line).collect()
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let lines = sort_by_time(take_list(fields, PARTS)?);
    let mut messages = lines.iter().filter(|line| is_message(&line["message"])).peekable();
    // A sub-agent's own file carries the id of the log that started it.
    if let Some(agent) = messages.peek().and_then(|line| name_of(&line["agentId"]))
        && messages.all(|line| line["isSidechain"] == true)
        && let Some(Value::String(id)) = fields.get_mut("id")
    {
        *id += &format!("/{agent}");
    }
    let mut steps = StepsBuilder::new(corrections);
    let mut tools = Vec::new();
    let mut seen = HashSet::new();
    let mut agents = HashMap::new();
    for outer in &lines {
        // Progress lines relay what a sub-agent says.
        let relayed = Some(&outer["data"]["message"]).filter(|line| is_message(&line["message"]));
        let line = relayed.unwrap_or(outer);
        // A resumed log repeats its earlier lines.
        if line["uuid"].is_string() && !seen.insert((&line["uuid"], &line["message"]["content"])) {
            continue;
        }
        let agent = [&outer["data"]["agentId"], &line["agentId"], &line["parent_tool_use_id"]];
        let agent = agent.into_iter().find_map(name_of);
        steps.agent = (relayed.is_some()
            || line["isSidechain"] == true
            || line["parent_tool_use_id"].is_string())
        .then(|| {
            let next = agents.len() + 1;
            format!("sub-agent {}", agents.entry(agent).or_insert(next))
        });
        let message = &line["message"];
        match line["type"].as_str().unwrap_or_default() {
            _ if message["role"].is_string() => {
                steps.message(message).map_err(|cause| format!("a message {cause}"))?;
            }
            "user" => steps.text_message(Role::User, &plain_text(message)),
            "assistant" => steps.text_message(Role::Agent, &plain_text(message)),
            "system" => {
                if steps.is_empty() {
                    tools.extend_from_slice(items(&line["tools"]));
                }
                steps.text_message(Role::System, &plain_text(&line["content"]));
            }
            "summary" => set_default(fields, "summary", line["summary"].clone()),
            "progress" | "result" | "stream_event" | "rate_limit_event" => {}
            // Only conversation lines have a uuid. The rest are metadata.
            _ if line["uuid"].is_string() => {
                steps.text_message(
                    Role::Tool,
                    &plain_text(first(line, &["attachment", "content", "message", "data"])),
                );
            }
            _ => {}
        }
        if message["model"] != "<synthetic>" {
            set_default(fields, "model", message["model"].clone());
        }
        for key in ["cwd", "gitBranch", "version", "timestamp"] {
            set_default(fields, key, line[key].clone());
        }
    }
    Ok(Transcript { tools, ..steps.finish() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn lines_become_one_transcript_for_each_log_with_its_sub_agents() {
        let line = |log, uuid, role, content| json!({"type": role, "sessionId": log, "uuid": uuid, "message": {"role": role, "content": content, "model": "m"}});
        let call = |id, name| json!([{"type": "tool_use", "id": id, "name": name, "input": {}}]);
        let lines = [
            json!({"type": "summary", "summary": "A title", "leafUuid": "4"}),
            line("a", "1", "user", json!("Go")),
            line("a", "1", "user", json!("Go")),
            json!({"type": "file-history-snapshot", "messageId": "1", "snapshot": {}}),
            line("a", "2", "assistant", call("t", "Task")),
            json!({"type": "progress", "sessionId": "a", "uuid": "p", "data": {"agentId": "x",
                "message": line("a", "3", "assistant", call("u", "Bash"))}}),
            line(
                "a",
                "4",
                "user",
                json!([{"type": "tool_result", "tool_use_id": "t", "content": "done"}]),
            ),
            line("b", "5", "user", json!("Other")),
        ];
        let [Ok(a), Ok(b)] = &entries(lines.map(|line| line.to_string()).join("\n"))[..] else {
            panic!()
        };
        assert_eq!(
            outline_of(a),
            ["user: Go", "agent: Task({})", "agent [sub-agent 1]: Bash({})", "tool 1: done"]
        );
        assert_eq!(
            json!([a.id, a.meta, b.id]),
            json!(["a", {"summary": "A title", "model": "m"}, "b"])
        );
    }
}
