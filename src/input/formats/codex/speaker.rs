//! Tells a user's own words from what Codex adds under the user's role.

use serde_json::Value;

use super::index::Index;
use crate::{
    Role,
    input::{
        dialect::{items, type_of},
        formats::log_steps::text_of_part,
    },
};

pub(super) const PROVENANCE_KEY: &str = "internal_chat_message_metadata_passthrough";

/// How the added texts start.
const INJECTED: &[(&str, Role)] = &[
    ("# AGENTS.md instructions", Role::System),
    ("<user_instructions>", Role::System),
    ("<skill>", Role::System),
    ("<goal_context>", Role::System),
    ("<codex_internal_context", Role::System),
    ("<environment_context>", Role::Tool),
    ("<hook_prompt", Role::Tool),
    ("<recommended_plugins>", Role::Tool),
    ("<subagent_notification>", Role::Tool),
    ("<turn_aborted>", Role::Tool),
    ("<user_action>", Role::Tool),
    ("<user_shell_command>", Role::Tool),
    ("Another language model started to solve this problem", Role::Tool),
    ("You were originally given instructions from a user over one or more turns", Role::Tool),
    ("Warning: apply_patch was requested via", Role::Tool),
    ("Warning: The maximum number of unified exec", Role::Tool),
    ("Warning: Your account was flagged", Role::Tool),
    // In a session that was imported from Claude Code.
    ("<bash-stdout>", Role::Tool),
    ("<local-command-stdout>", Role::Tool),
    ("<task-notification>", Role::Tool),
    ("This session is being continued from a previous conversation", Role::Tool),
];

/// The texts of a message, each with its real speaker.
pub(super) fn sections(message: &Value, index: &Index) -> Vec<(Role, String)> {
    let parts = items(&message["content"]).iter().enumerate();
    let sections = parts.filter(|(_, part)| is_content(part)).flat_map(|(position, part)| {
        let text = text_of_part(part);
        let stated = stated_speaker(&message[PROVENANCE_KEY], position);
        let role = match message["role"].as_str().unwrap_or_default() {
            "assistant" => Role::Agent,
            "user" => stated.unwrap_or_else(|| inferred_speaker(&text, index)),
            "developer" | "system" => injected(&text).unwrap_or(Role::System),
            _ => Role::Tool,
        };
        if role == Role::User { split_input(&text) } else { vec![(role, text)] }
    });
    sections.collect()
}

/// Whether a part is of a known type.
pub(super) fn is_content(part: &Value) -> bool {
    let is_medium = matches!(type_of(part), "input_image" | "input_audio" | "input_file");
    part.is_string() || part["text"].is_string() || is_medium
}

/// Newer rollouts give the kind of each part.
fn stated_speaker(provenance: &Value, position: usize) -> Option<Role> {
    match provenance["content_item_kinds"][position].as_str()? {
        "unknown" | "" => None,
        kind if kind.starts_with("user.") => Some(Role::User),
        kind if kind.ends_with("instructions") => Some(Role::System),
        _ => Some(Role::Tool),
    }
}

/// Codex wraps what it adds in a tag. A user may do so too, but then an event has the same text.
fn inferred_speaker(text: &str, index: &Index) -> Role {
    let is_added = is_wrapped_in_tag(text.trim()) && index.is_user_input(text) == Some(false);
    injected(text).unwrap_or(if is_added { Role::Tool } else { Role::User })
}

pub(super) fn injected(text: &str) -> Option<Role> {
    let known = INJECTED.iter().find(|(start, _)| text.trim_start().starts_with(start));
    known.map(|&(_, role)| role)
}

fn is_wrapped_in_tag(text: &str) -> bool {
    let tag = text.strip_prefix('<').and_then(|rest| rest.split(['>', ' ']).next());
    tag.is_some_and(|tag| text.ends_with(&format!("</{tag}>")))
}

/// Separates a request from an editor's context before it, and from piped input after it.
pub(super) fn split_input(text: &str) -> Vec<(Role, String)> {
    const REQUEST: &str = "## My request for Codex:";
    // The search for the request comes second, since piped input could forge its heading.
    let piped = text.find("\n<stdin>\n").filter(|_| text.trim_end().ends_with("</stdin>"));
    let (text, piped) = text.split_at(piped.unwrap_or(text.len()));
    let headed = if text.trim_start().starts_with('#') { text.rsplit_once(REQUEST) } else { None };
    let (context, request) = headed.unwrap_or(("", text));
    let sections = [(Role::Tool, context), (Role::User, request), (Role::Tool, piped)];
    let sections = sections.map(|(role, text)| (role, text.trim().to_owned()));
    sections.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}
