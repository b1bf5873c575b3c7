//! Finds the branches that the user rewound.
//!
//! Lines form a tree by `parentUuid`. Parallel calls and progress lines fork it too, and compaction
//! and resuming break it. Only a rewind leaves two prompts that follow the same message.

use std::collections::HashMap;

use serde_json::Value;

use super::line::Line;
use crate::input::dialect::Corrections;

pub(super) fn find(lines: &mut [Line<'_>], corrections: &Corrections) {
    let parents = parents(lines);
    // The last message at or below each line.
    let mut ends = vec![0; lines.len()];
    for (index, line) in lines.iter().enumerate().rev() {
        if is_message(line) {
            ends[index] = ends[index].max(index);
        }
        ends[parents[index]] = ends[parents[index]].max(ends[index]);
    }
    // The nearest message at or above each line, and the prompts that follow each message.
    let mut messages: Vec<_> = (0..lines.len()).collect();
    let mut prompts = HashMap::<_, Vec<_>>::new();
    for (index, line) in lines.iter().enumerate().skip(1) {
        let above = messages[parents[index]];
        if !is_message(line) {
            messages[index] = above;
        } else if is_prompt(line) {
            prompts.entry(above).or_default().push(index);
        }
    }
    for siblings in prompts.values() {
        let Some(&live) = siblings.iter().max_by_key(|&&index| ends[index]) else { continue };
        let live = lines[live].value;
        for &index in siblings {
            // A prompt may be logged again under a new id.
            let is_live =
                ["message", "timestamp"].iter().all(|key| lines[index].value[key] == live[key]);
            lines[index].is_rewound = !is_live && corrections.apply();
        }
    }
    for (index, parent) in parents.into_iter().enumerate() {
        lines[index].is_rewound |= lines[parent].is_rewound;
    }
    if let Some(start) = restart(lines).filter(|_| corrections.apply()) {
        let earlier = lines[..start].iter_mut().skip_while(|line| !is_prompt(line));
        earlier.for_each(|line| line.is_rewound = true);
    }
}

/// The last prompt that starts a new tree after a reply, as a rewind to the first prompt does.
/// Some programs write no tree, and then a reply has no parent either.
fn restart(lines: &[Line<'_>]) -> Option<usize> {
    let is_root = |line: &Line<'_>| line.value.get("parentUuid").is_some_and(Value::is_null);
    let start = lines.iter().rposition(|line| is_root(line) && is_prompt(line))?;
    let mut replies =
        lines[..start].iter().filter(|l| is_message(l) && l.kind() == "assistant").peekable();
    (replies.peek().is_some() && !replies.any(is_root)).then_some(start)
}

fn is_prompt(line: &Line<'_>) -> bool {
    is_message(line) && line.prompt().is_some() && line.value["isCompactSummary"] != true
}

/// The index of each line's parent. Where the tree is broken, and for a sub-agent's line, that is
/// the main agent's latest line. The first line is its own parent.
fn parents(lines: &[Line<'_>]) -> Vec<usize> {
    let mut indexes = HashMap::new();
    let mut latest = 0;
    let parent_of = |(index, line): (usize, &Line<'_>)| {
        let Some(id) = line.value["uuid"].as_str().filter(|_| line.agent.is_none()) else {
            return latest;
        };
        let named = line.value["parentUuid"].as_str().and_then(|id| indexes.get(id));
        // Progress is attached to the call that it is about, however long ago that was.
        let parent = if line.kind() == "progress" { latest } else { *named.unwrap_or(&latest) };
        indexes.insert(id.to_owned(), index);
        latest = index;
        parent
    };
    lines.iter().enumerate().map(parent_of).collect()
}

/// Whether it is a turn of the main conversation, and has a place in the tree.
fn is_message(line: &Line<'_>) -> bool {
    matches!(line.kind(), "user" | "assistant")
        && line.agent.is_none()
        && line.value["uuid"].is_string()
        && line.value["isMeta"] != true
}
