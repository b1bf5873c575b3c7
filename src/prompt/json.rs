//! Finds the JSON objects in a reply, among fences, prose and thinking.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::{input::json::repair, text::is_hidden};

/// An object's fields in order, with lower-case keys. Repeated keys are kept, to be detected.
#[derive(Debug)]
pub(super) struct Object(Vec<(String, Value)>);

impl Object {
    pub(super) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value)
    }

    pub(super) fn get<'a>(&'a self, key: &'a str) -> &'a Value {
        self.all(key).last().unwrap_or(&Value::Null)
    }
}

/// The reply without the thinking that comes before it. An unclosed block leaves nothing.
pub(super) fn after_thinking(reply: &str) -> &str {
    let reply = reply.trim_start_matches(|c: char| c.is_whitespace() || is_hidden(c));
    for (open, close) in [
        ("<think>", "</think>"),
        ("<thinking>", "</thinking>"),
        ("<thought>", "</thought>"),
        ("[THINK]", "[/THINK]"),
    ] {
        // Some chat templates open the block themselves, so only its end is in the reply.
        // An end inside an object's string is a quotation.
        let is_quoted = |at: usize| objects(reply).iter().any(|(span, _)| span.contains(&at));
        match reply.rfind(close) {
            Some(at) if !is_quoted(at) => return reply[at + close.len()..].trim(),
            _ if reply.starts_with(open) => {
                return reply.split_once(close).map_or("", |(_, answer)| answer.trim());
            }
            _ => {}
        }
    }
    reply.trim()
}

/// The outermost objects, each with its byte range.
pub(super) fn objects(text: &str) -> Vec<(std::ops::Range<usize>, Object)> {
    // Each failed parse scans the rest of the text, so their number is bounded.
    const MAX_FAILED_PARSES: usize = 64;
    let mut found = Vec::new();
    let mut at = 0;
    let mut failed_parses = 0;
    while let Some(start) = text[at..].find('{').map(|offset| at + offset) {
        at = start + 1;
        if !text[at..].trim_start().starts_with('"') {
            continue;
        }
        let object = repair_json(&text[start..])
            .and_then(|(json, length)| Some((serde_json::from_str(&repair(&json)).ok()?, length)));
        if let Some((object, length)) = object {
            at = start + length;
            found.push((start..at, object));
        } else if failed_parses == MAX_FAILED_PARSES {
            return Vec::new();
        } else {
            failed_parses += 1;
        }
    }
    found
}

/// The object that `text` starts with, and its length. Raw line breaks in strings, unknown escapes
/// and trailing commas are repaired, since their meaning is unambiguous.
fn repair_json(text: &str) -> Option<(String, usize)> {
    let mut json = String::new();
    let mut depth = 0;
    let mut in_string = false;
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match (character, in_string) {
            ('\\', true) => {
                let is_unicode = || {
                    let digits = text.get(at + 2..at + 6);
                    digits.is_some_and(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()))
                };
                let escape = characters.next_if(|&(_, next)| {
                    "\"\\/bfnrt".contains(next) || (next == 'u' && is_unicode())
                });
                json.extend(['\\', escape.map_or('\\', |(_, next)| next)]);
                continue;
            }
            ('\0'..='\x1f', true) => {
                json += &format!("\\u{:04x}", u32::from(character));
                continue;
            }
            ('"', _) => in_string = !in_string,
            ('{' | '[', false) => depth += 1,
            ('}' | ']', false) => {
                depth -= 1;
                json.truncate(json.trim_end().trim_end_matches(',').len());
            }
            _ => {}
        }
        json.push(character);
        if depth == 0 {
            return Some((json, at + 1));
        }
    }
    None
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, Value>()? {
            self.0.push((key.trim().to_lowercase(), value));
        }
        Ok(self)
    }
}
