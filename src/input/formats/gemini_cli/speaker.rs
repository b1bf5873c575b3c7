//! Tells a user's own words from what Gemini CLI adds under the user's role.

use crate::Role;

/// What `@path` pulled in follows this. A file can forge the closing line, so that is not sought.
pub(super) const REFERENCED_FILES: &str = "--- Content from referenced files ---";

/// What a sub-agent is told when it runs out of turns or time, after the reason.
const LAST_WARNING: &str = ". You have one final chance to complete the task";

/// How the added texts start.
const INJECTED: &[&str] = &[
    "<hook_context>",
    "<state_snapshot>",
    "<system_note>",
    "[Function Response: ",
    "[System: ",
    "Background execution update:",
    "Here is a summary of changes in the user's editor context",
    "Here is the user's editor context",
    "I ran the following shell command:\n```",
    "System: Please continue.",
    "System: Potential loop detected",
    "This is the Gemini CLI. We are setting up the context",
];

/// The sections of a text part, each with its real speaker.
pub(super) fn sections(text: &str) -> Vec<(Role, &str)> {
    let start = text.trim_start();
    let split_at = |marker| text.split_at(text.find(marker).unwrap_or(text.len()));
    if start.starts_with("<session_context>") {
        // A listing of the workspace, and then the instructions of GEMINI.md.
        let (listing, instructions) = split_at("\n<loaded_context>");
        return vec![(Role::Tool, listing), (Role::System, instructions.trim_start())];
    }
    if start.starts_with("<loaded_context>") {
        return vec![(Role::System, start)];
    }
    let (own, files) = split_at(REFERENCED_FILES);
    let is_summary = own.trim_end().ends_with("</state_snapshot>");
    let is_warning = own.contains(LAST_WARNING);
    if is_summary || is_warning || INJECTED.iter().any(|injected| start.starts_with(injected)) {
        return vec![(Role::Tool, text)];
    }
    vec![(Role::User, own.trim_end()), (Role::Tool, files)]
}

/// Whether a text is what the user typed while a tool ran. It is sent before the results.
pub(super) fn is_steering(text: &str) -> bool {
    text.starts_with("User steering update:\n") || text.starts_with("User hints:\n")
}
