//! Replays the lines of a session, which rewrite, copy and take back its messages.
//!
//! Gemini CLI replays them to what the model will see next. Here nothing is removed, since a
//! judge needs all that happened.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::input::dialect::{items, type_of};

pub(super) struct Entry<'a> {
    /// A message, or a line that is not understood.
    pub(super) message: &'a Value,
    /// Its other versions, which seldom add anything.
    pub(super) revisions: Vec<&'a Value>,
    pub(super) is_rewound: bool,
    /// Whether it is a revision of an earlier entry, under a new id.
    is_copy: bool,
}

#[derive(Default)]
struct History<'a> {
    entries: Vec<Entry<'a>>,
    by_id: HashMap<&'a str, usize>,
    /// The entries that are not rewound.
    live: Vec<usize>,
    /// How many entries there were when the model's history was last replaced.
    synced: usize,
    /// The ids in the model's history.
    current: HashSet<&'a str>,
}

pub(super) fn replay(lines: &[Value]) -> Vec<Entry<'_>> {
    let mut history = History::default();
    for line in lines {
        if let Some(id) = line["$rewindTo"].as_str() {
            history.rewind_to(id);
        } else if let Some(patch) = line.get("$patch") {
            let updates = items(&patch["updates"]).iter();
            updates.chain(patch.get("id").and(Some(patch))).for_each(|u| history.revise(u));
            history.remove(items(&patch["removeIds"]).iter().filter_map(Value::as_str).collect());
        } else if let Some(fields) = line.get("$set") {
            fields["messages"].as_array().inspect(|messages| history.replace(messages));
        } else if !super::is_header(line) {
            history.write(line);
        }
    }
    history.entries.into_iter().filter(|entry| !entry.is_copy).collect()
}

impl<'a> History<'a> {
    fn position(&self, message: &Value) -> Option<usize> {
        self.by_id.get(message["id"].as_str()?).copied()
    }

    fn push(&mut self, message: &'a Value) {
        let position = self.entries.len();
        self.by_id.extend(message["id"].as_str().map(|id| (id, position)));
        self.current.extend(message["id"].as_str());
        self.live.push(position);
        self.entries.push(Entry {
            message,
            revisions: Vec::new(),
            is_rewound: false,
            is_copy: false,
        });
    }

    /// A message is written again as its calls progress.
    fn write(&mut self, message: &'a Value) {
        match self.position(message).map(|position| &mut self.entries[position]) {
            Some(entry) if !entry.is_rewound && entry.message["type"] == message["type"] => {
                let earlier = std::mem::replace(&mut entry.message, message);
                if !text(message).starts_with(&text(earlier))
                    || items(&earlier["toolCalls"]).len() > items(&message["toolCalls"]).len()
                {
                    entry.revisions.push(earlier);
                }
            }
            _ => self.push(message),
        }
    }

    /// A later edit shortens or restates a message, so the first version stays.
    fn revise(&mut self, revision: &'a Value) {
        match self.position(revision) {
            Some(position) => self.entries[position].revisions.push(revision),
            None => self.push(revision),
        }
    }

    /// An unknown id takes everything back, as it does in Gemini CLI.
    fn rewind_to(&mut self, id: &str) {
        let start = self.by_id.get(id).copied().unwrap_or_default();
        while let Some(position) = self.live.pop_if(|position| *position >= start) {
            self.entries[position].is_rewound = true;
        }
    }

    fn replace(&mut self, messages: &'a [Value]) {
        messages.iter().for_each(|message| self.revise(message));
        let kept: HashSet<_> = messages.iter().filter_map(|m| m["id"].as_str()).collect();
        let removed = self.current.difference(&kept).copied().collect();
        self.current = kept;
        self.remove(removed);
    }

    /// Compression removes the whole history, after it wrote what it keeps again under new ids.
    fn remove(&mut self, ids: Vec<&'a str>) {
        ids.iter().for_each(|id| _ = self.current.remove(id));
        let mut removed: Vec<_> = ids.iter().filter_map(|id| self.by_id.get(id).copied()).collect();
        removed.sort_unstable();
        removed.dedup();
        let Some(&last) = removed.last() else { return };
        let added = self.synced.max(last + 1)..self.entries.len();
        self.synced = self.entries.len();
        // A real reply names its model, so then these are turns that happened.
        let mut messages = self.entries[added.clone()].iter().map(|entry| entry.message);
        let is_real =
            |message: &Value| !message["model"].is_null() || message["content"].is_string();
        if messages.any(|message| type_of(message) == "gemini" && is_real(message)) {
            return;
        }
        let key = |message: &'a Value| (type_of(message), text(message));
        let mut originals: HashMap<_, Vec<_>> = HashMap::new();
        for position in removed.into_iter().filter(|&position| !self.entries[position].is_rewound) {
            originals.entry(key(self.entries[position].message)).or_default().push(position);
        }
        for position in added.rev() {
            let copy = self.entries[position].message;
            if let Some(original) = originals.get_mut(&key(copy)).and_then(Vec::pop) {
                self.entries[position].is_copy = true;
                self.entries[original].revisions.push(copy);
                self.by_id.extend(copy["id"].as_str().map(|id| (id, original)));
            }
        }
    }
}

/// What a message says, without its thoughts, calls and results.
pub(super) fn text(message: &Value) -> String {
    texts(message).collect::<String>().trim().into()
}

pub(super) fn texts(message: &Value) -> impl Iterator<Item = &str> {
    let parts = items(&message["content"]).iter().filter(|part| part["thought"] != true);
    parts.filter_map(|part| part.get("text").unwrap_or(part).as_str())
}
