//! Places each queued message once, where the agent got it.
//!
//! A message is logged when it enters the queue (`enqueue`), when it leaves (`remove` or `dequeue`,
//! often without its text), and when it is delivered (an attachment or a user line). Any of these
//! may be missing, and the last two come in either order.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Value, json};

use super::{author, line::Line};
use crate::input::dialect::{Corrections, items, spans::timestamp};

/// How many waiting messages are searched. It keeps reading linear in any input.
const MAX_SEARCHED: usize = 256;

#[derive(Default)]
struct Queue<'a> {
    waiting: VecDeque<Message>,
    /// The lines that took a message off the queue since the agent last replied.
    exits: Vec<usize>,
    /// The texts that were delivered in that time, each with the type of its line.
    delivered: HashMap<String, &'a str>,
    /// The ids of the messages that attachments have delivered.
    delivered_ids: HashSet<&'a str>,
}

struct Message {
    line: usize,
    text: String,
    is_delivered: bool,
}

pub(super) fn place_messages(lines: &mut [Line<'_>], corrections: &Corrections) {
    let mut queue = Queue::default();
    let mut last_reply = 0;
    for index in 0..lines.len() {
        let line = &lines[index];
        let value = line.value;
        match (line.kind(), value["operation"].as_str()) {
            _ if line.agent.is_some() => {}
            ("queue-operation", Some("enqueue")) => {
                let text = text_of(&value["content"]);
                queue.waiting.push_back(Message { line: index, text, is_delivered: false });
            }
            // The user took the messages back to edit them.
            ("queue-operation", Some("popAll")) => queue.waiting.clear(),
            ("queue-operation", _) => queue.exits.push(index),
            ("assistant", _) => {
                last_reply = index;
                // Queue operations are written at once, so an earlier reply may follow them.
                let exit = queue.exits.last().map(|&exit| &lines[exit].value["timestamp"]);
                let times = timestamp(&value["timestamp"]).zip(exit.and_then(timestamp));
                if times.is_none_or(|(reply, exit)| reply >= exit) {
                    queue.place_exits(lines, corrections);
                }
            }
            _ => lines[index].is_repeat |= queue.deliver(line),
        }
    }
    queue.place_exits(lines, corrections);
    for Message { line, text, is_delivered } in queue.waiting {
        let may_have_arrived = !is_delivered && !text.is_empty() && line < last_reply;
        if may_have_arrived
            && author::is_all_users(&lines[line], &json!(text))
            && corrections.apply()
        {
            lines[line].queued = Some(format!("[queued; the agent may not have got it] {text}"));
        }
    }
}

impl<'a> Queue<'a> {
    /// Notes the message that a line delivers, if any, and returns whether it is a repeat.
    fn deliver(&mut self, line: &Line<'a>) -> bool {
        let Some(text) = line.prompt().map(text_of) else { return false };
        if line.value["uuid"].as_str().is_some_and(|id| self.delivered_ids.contains(id)) {
            self.delivered.insert(text, line.kind());
            return true;
        }
        self.delivered_ids.extend(line.value["attachment"]["source_uuid"].as_str());
        if let Some(position) = self.find(|message| !message.is_delivered && message.text == text) {
            self.waiting[position].is_delivered = true;
        } else if self.delivered.get(&text).is_some_and(|&kind| kind != line.kind()) {
            return !text.is_empty();
        }
        self.delivered.insert(text, line.kind());
        false
    }

    /// Shows each message that left the queue for the agent, unless another line delivers it.
    fn place_exits(&mut self, lines: &mut [Line<'_>], corrections: &Corrections) {
        let delivered = std::mem::take(&mut self.delivered);
        for index in std::mem::take(&mut self.exits) {
            let exit = lines[index].value;
            let text = text_of(&exit["content"]);
            let position = if text.is_empty() {
                self.find(|message| message.is_delivered).or(Some(0))
            } else {
                self.find(|message| message.text == text)
            };
            let message = position.and_then(|position| self.waiting.remove(position));
            let Message { text, is_delivered, .. } = message.unwrap_or_else(|| Message {
                line: index,
                is_delivered: delivered.contains_key(&text),
                text,
            });
            let is_only_trace = match exit["operation"].as_str() {
                // Its user line may be worded otherwise, as a slash command's is.
                Some("dequeue") => delivered.is_empty(),
                Some("popOne") => false,
                _ => exit["reason"].as_str().is_none_or(|reason| reason.starts_with("absorbed")),
            };
            if is_only_trace && !is_delivered && !text.is_empty() && corrections.apply() {
                lines[index].queued = Some(text);
            }
        }
    }

    fn find(&self, is_match: impl Fn(&Message) -> bool) -> Option<usize> {
        self.waiting.iter().take(MAX_SEARCHED).position(is_match)
    }
}

/// The text of a message without its images, which not every line has.
fn text_of(content: &Value) -> String {
    let texts = items(content).iter().filter_map(|block| block.as_str().or(block["text"].as_str()));
    texts.collect::<Vec<_>>().join("\n").trim().into()
}
