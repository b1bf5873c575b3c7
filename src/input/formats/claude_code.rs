//! Claude Code's logs and its `stream-json` output: one wrapped message a line.

mod author;
mod line;
mod queue;
mod rewind;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use self::line::Line;
use super::{Corrections, Fields, Format, Item, PARTS, set_default, take_list};
use crate::{
    Transcript,
    input::dialect::{StepsBuilder, first, items, message::is_message, name_of, spans::timestamp},
};

pub(super) const FORMAT: Format =
    Format { unpack, ..Format::new("claude-code", matches_format, take) };

fn matches_format(line: &Value) -> bool {
    let id_keys = ["sessionId", "session_id", "leafUuid", "parentUuid", "messageId", "agentId"];
    let has_id = !first(line, &id_keys).is_null() || line["type"] == "summary";
    let is_queued = line["uuid"].is_null() && line["attachment"]["type"] == "queued_command";
    line["type"].is_string() && (has_id || is_queued || is_message(&line["message"]))
        || has_id && is_message(&line["message"])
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
    let mut values = take_list(fields, PARTS)?;
    // Release 0.1.0 passed over a message whose line has no type.
    values.retain(|line| {
        line["type"].is_string() || !is_message(&line["message"]) || corrections.apply()
    });
    values.iter_mut().for_each(|line| add_missing_role(line, corrections));
    let mut values = sort_by_time(values);
    // These copy the messages of each request to the model.
    values.retain(|line| !(line["type"] == "api-request-blob" && corrections.apply()));
    let mut messages = values.iter().filter(|line| is_message(&line["message"])).peekable();
    // A sub-agent's own file carries the id of the log that started it.
    if let Some(agent) = messages.peek().and_then(|line| name_of(&line["agentId"]))
        && messages.all(|line| line["isSidechain"] == true)
        && let Some(Value::String(id)) = fields.get_mut("id")
    {
        *id += &format!("/{agent}");
    }
    let mut lines = distinct_lines(&values);
    author::find_command_prompts(&mut lines);
    queue::place_messages(&mut lines, corrections);
    rewind::find(&mut lines, corrections);
    let mut steps = StepsBuilder::new(corrections);
    let mut tools = Vec::new();
    for line in &lines {
        if line.kind() == "system" && steps.is_empty() {
            tools.extend_from_slice(items(&line.value["tools"]));
        }
        steps.set_rewound(line.is_rewound);
        line.read(&mut steps)?;
        annotate(fields, line.value);
    }
    Ok(Transcript { tools, ..steps.finish() })
}

/// A message with no role has that of its line's type.
fn add_missing_role(line: &mut Value, corrections: &Corrections) {
    if matches!(line["type"].as_str(), Some("user" | "assistant"))
        && line["message"].get("content").is_some()
        && line["message"]["role"].is_null()
        && corrections.apply()
    {
        line["message"]["role"] = line["type"].clone();
    }
}

/// Each line once, with the sub-agent that it belongs to.
fn distinct_lines(values: &[Value]) -> Vec<Line<'_>> {
    let mut seen = HashSet::new();
    let mut prompts = HashSet::new();
    let mut agents = HashMap::new();
    let mut lines = Vec::new();
    for outer in values {
        // Progress lines relay what a sub-agent says.
        let relayed = Some(&outer["data"]["message"]).filter(|line| is_message(&line["message"]));
        let value = relayed.unwrap_or(outer);
        // A resumed log repeats its earlier lines.
        let is_new = if value["uuid"].is_string() {
            seen.insert((&value["uuid"], &value["message"]["content"]))
        } else {
            let is_queued = value["type"] == "queue-operation" || value["type"] == "attachment";
            !is_queued || value["timestamp"].is_null() || seen.insert((&value["type"], value))
        };
        if !is_new {
            continue;
        }
        let agent = [&outer["data"]["agentId"], &value["agentId"], &value["parent_tool_use_id"]];
        let agent = agent.into_iter().find_map(name_of);
        let agent = (relayed.is_some()
            || value["isSidechain"] == true
            || value["parent_tool_use_id"].is_string())
        .then(|| {
            let next = agents.len() + 1;
            format!("sub-agent {}", agents.entry(agent).or_insert(next))
        });
        let prompt = &value["attachment"]["systemPrompt"];
        let is_repeat = !prompt.is_null() && !prompts.insert((agent.clone(), prompt));
        lines.push(Line { is_repeat, ..Line::new(value, agent) });
    }
    lines
}

fn annotate(fields: &mut Fields, line: &Value) {
    if line["type"] == "summary" {
        set_default(fields, "summary", line["summary"].clone());
    }
    if line["message"]["model"] != "<synthetic>" {
        set_default(fields, "model", line["message"]["model"].clone());
    }
    for key in ["cwd", "gitBranch", "version", "timestamp"] {
        set_default(fields, key, line[key].clone());
    }
}

#[cfg(test)]
mod tests;
