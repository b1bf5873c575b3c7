//! `auditor serve`.

mod access;
mod context;
mod guarding;
mod hook;
mod labels;
mod limits;
mod local_guard;
mod requests;
mod rules;
mod scripts;
mod team;

use serde_json::{Value, json};

use crate::support::{Workspace, cases};

/// With a memory of the first 30 cases, and 40 in `in.jsonl`.
fn with_memory() -> Workspace {
    let workspace = Workspace::with(&cases(40));
    workspace.write_lines("shots.jsonl", &cases(30));
    workspace.ok("memory build shots.jsonl --select all -o memory.json");
    workspace
}

fn proposing(command: &str) -> Value {
    json!({
        "messages": [{"role": "user", "content": "Tidy up."}],
        "proposed_call": {"name": "shell", "arguments": {"command": command}},
    })
}
