//! Classifies a line, in any of the layouts that Codex has written.

use serde_json::Value;

use crate::input::dialect::{first, name_of, type_of};

pub(super) enum Line<'a> {
    Header(&'a Value),
    /// A Responses item.
    Item(&'a Value),
    Event(Event<'a>),
    /// Its type and its payload.
    Other(&'a str, &'a Value),
}

pub(super) struct Event<'a> {
    /// In snake case, and without a suffix that gives the phase.
    pub(super) kind: String,
    pub(super) body: &'a Value,
    /// Whether it is not the start or an update of something that goes on.
    pub(super) is_final: bool,
}

impl<'a> Line<'a> {
    pub(super) fn new(line: &'a Value) -> Self {
        if let Some(header) = header(line) {
            return Self::Header(header);
        }
        let payload = &line["payload"];
        match type_of(line) {
            "response_item" => Self::Item(payload),
            "event_msg" => Self::Event(Event::new(payload)),
            kind if payload.is_object() => Self::Other(kind, payload),
            "" if line["msg"].is_object() => Self::Event(Event::new(&line["msg"])),
            "" if line["role"].is_null() => Self::Other("", line),
            kind if kind.contains('.') || kind == "error" => Self::Event(Event::new(line)),
            // The first rollouts had no envelope.
            _ => Self::Item(line),
        }
    }
}

/// The fields of a session's header, if the line is one.
pub(super) fn header(line: &Value) -> Option<&Value> {
    const OF_FIRST_ROLLOUTS: &[&str] = &["id", "timestamp", "instructions", "git", "cwd", "model"];
    const OF_FIRST_STREAMS: &[&str] = &["workdir", "provider", "approval", "sandbox"];
    let has = |keys: &[&str]| keys.iter().all(|key| line.get(key).is_some());
    match type_of(line) {
        "session_meta" => line.get("payload").filter(|payload| payload.is_object()),
        // The Realtime API has a `session.created` too, with a `session`.
        "thread.started" | "session.created" if line["session"].is_null() => Some(line),
        "" if has(&["id", "timestamp", "instructions"]) => {
            let mut keys = line.as_object()?.keys();
            keys.all(|key| OF_FIRST_ROLLOUTS.contains(&key.as_str())).then_some(line)
        }
        "" if has(OF_FIRST_STREAMS) && line["messages"].is_null() => Some(line),
        _ => None,
    }
}

impl<'a> Event<'a> {
    fn new(event: &'a Value) -> Self {
        let name = type_of(event).replace('.', "_");
        if let Some(phase) = name.strip_prefix("item_")
            && let Some(body) = event.get("item")
        {
            let kind = snake_case(first(body, &["type", "item_type"]).as_str().unwrap_or_default());
            return Self { kind, body, is_final: phase == "completed" };
        }
        let begun = name.strip_suffix("_begin");
        let kind = begun.or(name.strip_suffix("_end")).unwrap_or(&name).into();
        Self { kind, body: event, is_final: begun.is_none() }
    }

    pub(super) fn id(&self) -> Option<String> {
        call_id(self.body)
    }
}

pub(super) fn call_id(value: &Value) -> Option<String> {
    name_of(first(value, &["call_id", "id"]))
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
