//! Tells the headers that a fork copied from its parents from the start of another session.

use std::collections::HashSet;

use serde_json::Value;

use crate::input::dialect::type_of;

/// A fork's rollout has its own header, and then all the lines of its parent's.
#[derive(Default)]
pub(in crate::input::formats) struct Fork {
    /// Whether the previous line was a fork's header.
    expects_parent: bool,
    parents: HashSet<String>,
    /// When the fork was written. Its copies are stamped no earlier.
    start: Option<String>,
}

impl Fork {
    pub(in crate::input::formats) fn new(line: &Value) -> Self {
        let start = line["timestamp"].as_str().map(String::from);
        Self { expects_parent: may_copy_parent(line), parents: HashSet::new(), start }
    }

    /// Whether the next line of the file is a copied header.
    pub(in crate::input::formats) fn copied(&mut self, line: &Value) -> bool {
        let is_expected = std::mem::take(&mut self.expects_parent);
        let Some(id) = super::id(line).filter(|_| type_of(line) == "session_meta") else {
            return false;
        };
        // A parent repeats its header when its settings change.
        let is_repeated =
            self.parents.contains(&id) && line["timestamp"].as_str() >= self.start.as_deref();
        if is_expected {
            self.expects_parent = may_copy_parent(line);
            self.parents.insert(id);
        }
        is_expected || is_repeated
    }
}

fn may_copy_parent(line: &Value) -> bool {
    let header = &line["payload"];
    header["forked_from_id"].is_string() || !header["source"]["subagent"].is_null()
}
