//! What must be known of a whole log before a line is read: what is repeated, and what rolled back.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    event::Voice,
    line::{Event, Line, call_id},
    speaker,
};
use crate::{
    Role,
    input::{
        dialect::{items, lines_of, type_of},
        formats::log_steps::text_of_part,
    },
};

#[derive(Default)]
pub(super) struct Index<'a> {
    /// For each line, how many turns ended before it.
    pub(super) turns: Vec<usize>,
    pub(super) is_rewound: Vec<bool>,
    /// The ids of the calls that an event reports as failed.
    pub(super) failed_calls: HashSet<String>,
    /// The lines of text of each turn's items.
    item_lines: HashSet<(usize, Voice, String)>,
    /// The ids of the items that are calls. A web search may have none, so its action is here too.
    item_calls: HashSet<String>,
    /// What the events say that the user sent.
    user_inputs: HashSet<String>,
    /// By line, the event that completes or last updates what is reported there.
    ends: HashMap<usize, &'a Event<'a>>,
    /// The lines that update or complete an earlier one.
    continuations: HashSet<usize>,
}

impl<'a> Index<'a> {
    pub(super) fn new(lines: &'a [Line<'a>], values: &[Value]) -> Self {
        let mut index = Self::default();
        let mut turn = 0;
        let mut running = HashMap::new();
        for (number, line) in lines.iter().enumerate() {
            index.turns.push(turn);
            match line {
                // A resumed stream numbers its items from 0 again.
                Line::Header(_) => running = HashMap::new(),
                Line::Item(item) => index.add_item(item, turn),
                Line::Event(event) => {
                    turn += usize::from(event.ends_turn());
                    index.add_event(event, number, &mut running);
                }
                Line::Other(..) => {}
            }
        }
        index.is_rewound = index.find_rewound(lines, values);
        index
    }

    /// Whether the items of a line's turn have this text.
    pub(super) fn has_text(&self, number: usize, voice: Voice, text: &str) -> bool {
        let turn = self.turns[number];
        lines_of(text).all(|line| self.item_lines.contains(&(turn, voice, line.into())))
    }

    pub(super) fn has_call(&self, event: &Event) -> bool {
        let action = event.body.get("action").map(Value::to_string);
        event.id().into_iter().chain(action).any(|key| self.item_calls.contains(&key))
    }

    /// Whether the user sent a text, if the log has events that say so.
    pub(super) fn is_user_input(&self, text: &str) -> Option<bool> {
        (!self.user_inputs.is_empty()).then(|| self.user_inputs.contains(text.trim()))
    }

    pub(super) fn is_continuation(&self, number: usize) -> bool {
        self.continuations.contains(&number)
    }

    pub(super) fn end_of(&self, number: usize) -> Option<&'a Event<'a>> {
        self.ends.get(&number).copied()
    }

    fn add_item(&mut self, item: &Value, turn: usize) {
        if type_of(item).ends_with("_call") {
            self.item_calls.extend(call_id(item));
            if item["type"] == "web_search_call" {
                self.item_calls.insert(item["action"].to_string());
            }
        }
        let voice = match item["role"].as_str() {
            Some("user") => Voice::User,
            Some("assistant") => Voice::Agent,
            _ if item["type"] == "reasoning" => Voice::Thought,
            _ => return,
        };
        let parts = items(&item["content"]).iter().chain(items(&item["summary"]));
        let mut texts: Vec<_> = parts.map(text_of_part).collect();
        // An event joins the parts with nothing between them.
        texts.push(texts.concat());
        let lines = texts.iter().flat_map(|text| lines_of(text));
        self.item_lines.extend(lines.map(|line| (turn, voice, line.into())));
    }

    /// `running` has the first and the latest line of each id that has not completed.
    fn add_event(
        &mut self,
        event: &'a Event<'a>,
        number: usize,
        running: &mut HashMap<String, (usize, usize)>,
    ) {
        if let Some((Voice::User, text)) = event.text() {
            self.user_inputs.insert(text.trim().into());
        }
        let Some(id) = event.id().filter(|_| event.has_phases()) else { return };
        if event.has_failed() {
            self.failed_calls.insert(id.clone());
        }
        let (first, previous) = running.remove(&id).unwrap_or((number, number));
        if first != number {
            self.continuations.insert(number);
            self.ends.extend([(first, event), (previous, event)]);
        }
        if !event.is_final {
            running.insert(id, (first, number));
        }
    }

    fn find_rewound(&self, lines: &[Line], values: &[Value]) -> Vec<bool> {
        let mut is_rewound = vec![false; lines.len()];
        let mut live = Vec::new();
        for (number, line) in lines.iter().enumerate() {
            match line {
                Line::Event(event) if event.kind == "thread_rolled_back" => {
                    let mut turns = event.body["num_turns"].as_u64().unwrap_or_default();
                    while turns > 0
                        && let Some(last) = live.pop()
                    {
                        is_rewound[last] = true;
                        turns -= u64::from(self.starts_turn(&lines[last]));
                    }
                }
                // A reverted session goes on in a new file, from a line of the old one.
                Line::Header(header) => {
                    let end = header["history_base"]["end_ordinal_exclusive"].as_u64();
                    let is_cut = |last: &mut usize| {
                        end.is_some() && values[*last]["ordinal"].as_u64() >= end
                    };
                    while let Some(last) = live.pop_if(is_cut) {
                        is_rewound[last] = true;
                    }
                }
                _ => live.push(number),
            }
        }
        is_rewound
    }

    /// Whether a line is a message of the user, by which a rollback counts its turns.
    fn starts_turn(&self, line: &Line) -> bool {
        match line {
            Line::Item(item) => {
                speaker::sections(item, self).iter().any(|(role, _)| *role == Role::User)
            }
            Line::Event(event) if self.item_lines.is_empty() => {
                event.is_final && event.kind == "user_message"
            }
            _ => false,
        }
    }
}
