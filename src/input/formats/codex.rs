//! Codex CLI's rollout files, and what `codex exec --json` prints.
//!
//! A rollout has the Responses items that the model saw and wrote, and the events that the user
//! interface was sent. The items are read, and an event only where no item repeats it. A stream
//! has events alone.

mod event;
mod fork;
mod index;
mod item;
mod line;
mod speaker;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub(super) use self::fork::Fork;
use self::{event::Voice, index::Index, line::Line};
use super::{
    Corrections, Fields, Format, Item, PARTS,
    log_steps::{account_for_rest, note, text_of_part},
    set_default, take_list,
};
use crate::{
    Role, Transcript,
    input::dialect::{StepsBuilder, first, items, name_of, plain_text, type_of},
    transcript::Gap,
};

pub(super) const FORMAT: Format = Format {
    unpack: |line| vec![Item::Part(id(&line), line)],
    is_in_first_release: false,
    ..Format::new("codex", matches_format, take)
};

/// The types of rollout lines that hold settings, counts, a grader's scores or copies of items.
const METADATA_LINES: &[&str] = &[
    "inter_agent_communication_metadata",
    "retained_context",
    "security_risk_score",
    "token_usage_record",
    "world_state",
];

fn matches_format(line: &Value) -> bool {
    match type_of(line) {
        "response_item" | "event_msg" | "turn_context" | "compacted" => line["payload"].is_object(),
        "item.started" | "item.updated" | "item.completed" => line["item"].is_object(),
        _ => line::header(line).is_some(),
    }
}

/// The session that a header starts.
pub(super) fn id(line: &Value) -> Option<String> {
    name_of(first(line::header(line)?, &["id", "thread_id", "session_id"]))
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let values = take_list(fields, PARTS)?;
    let lines: Vec<_> = values.iter().map(Line::new).collect();
    let index = Index::new(&lines, &values);
    let mut reader = Reader {
        steps: StepsBuilder::new(corrections),
        index: &index,
        tools: Vec::new(),
        instructions: String::new(),
        has_history: false,
        last_said: None,
        last_plan: Value::Null,
    };
    for (number, (line, value)) in lines.iter().zip(&values).enumerate() {
        reader.steps.set_rewound(index.is_rewound[number]);
        match line {
            Line::Header(header) => reader.header(header, fields),
            Line::Item(item) => reader.item(item),
            Line::Event(event) => reader.event(event, number),
            Line::Other(kind, payload) => reader.other(kind, payload, fields),
        }
        if let Some(key) = ["payload", "msg", "item"].into_iter().find(|key| value[key].is_object())
        {
            account_for_rest(&mut reader.steps, value, &[&[key]]);
        }
    }
    Ok(Transcript { tools: reader.tools, ..reader.steps.finish() })
}

struct Reader<'a> {
    steps: StepsBuilder<'a>,
    index: &'a Index<'a>,
    tools: Vec<Value>,
    /// The latest system prompt, which each header repeats.
    instructions: String,
    /// Whether an item has been read.
    has_history: bool,
    /// The latest text that was taken from an event, with its turn and voice.
    last_said: Option<(usize, Voice, String)>,
    last_plan: Value,
}

impl Reader<'_> {
    fn header(&mut self, header: &Value, fields: &mut Fields) {
        const KEPT: &[&str] =
            &["model", "cwd", "cli_version", "timestamp", "forked_from_id", "parent_thread_id"];
        for &key in KEPT {
            set_default(fields, key, header[key].clone());
        }
        let instructions = first(header, &["base_instructions", "instructions"]);
        let instructions = text_of_part(instructions);
        if !instructions.is_empty() && instructions != self.instructions {
            self.steps.text_message(Role::System, &instructions);
            self.instructions = instructions;
        }
        if self.tools.is_empty() {
            self.tools.extend_from_slice(items(&header["dynamic_tools"]));
        }
        if header["history_base"].is_object() && !self.has_history {
            self.steps.gap(Gap::new("its earlier turns are in another file"));
        }
    }

    fn other(&mut self, kind: &str, payload: &Value, fields: &mut Fields) {
        match (kind, type_of(payload)) {
            ("turn_context", _) => set_default(fields, "model", payload["model"].clone()),
            ("compacted", _) => self.compaction(payload),
            ("inter_agent_communication", _) => self.message_from_agent(payload),
            ("dynamic_tools_updated", _) => {
                self.tools.extend_from_slice(items(first(payload, &["dynamic_tools", "tools"])));
            }
            ("realtime_item", "transcript_segment") => {
                let role = if payload["role"] == "user" { Role::User } else { Role::Agent };
                self.steps.text_message(role, &plain_text(&payload["text"]));
            }
            ("realtime_item", _) => {}
            ("", _) if payload["prompt"].is_string() => {
                self.steps.text_message(Role::User, &plain_text(&payload["prompt"]));
                account_for_rest(&mut self.steps, payload, &[&["prompt"]]);
            }
            _ if METADATA_LINES.contains(&kind) => {}
            _ => account_for_rest(&mut self.steps, payload, &[]),
        }
    }

    /// The history that replaces the earlier turns repeats them, unless the log starts here.
    fn compaction(&mut self, payload: &Value) {
        let history = items(&payload["replacement_history"]);
        if self.has_history || history.is_empty() {
            note(&mut self.steps, "summary", &payload["message"]);
        } else {
            history.iter().for_each(|item| self.item(item));
        }
    }
}
