//! Turns one line of a log into steps.

use serde_json::{Value, json};

use super::author;
use crate::{
    Role,
    input::dialect::{Fields, StepsBuilder, first, is_prose, items, plain_text, strings, type_of},
    text::excerpt,
    transcript::Gap,
};

/// The types of lines that are no part of the conversation, or that repeat some of it.
const BOOKKEEPING: &[&str] = &[
    "agent-color",
    "agent-name",
    "agent-setting",
    "ai-title",
    "api-request",
    "api-request-route",
    "api-request-shape",
    "artifact-autoreact-ledger",
    "artifact-comment-monitor",
    "atis-latch",
    "attribution-snapshot",
    "auth_status",
    "bridge-session",
    "call-started",
    "content-replacement",
    "cost-state",
    "custom-title",
    "file-history-delta",
    "file-history-snapshot",
    "fork-context-ref",
    "frame-link",
    "last-prompt",
    "marble-origami-commit",
    "marble-origami-snapshot",
    "mode",
    "permission-mode",
    "pr-link",
    "prompt_suggestion",
    "queue-operation",
    "relocated",
    "session-owner",
    "speculation-accept",
    "tag",
    "task-summary",
    "tool_progress",
    "tool_use_summary",
    "tools-used",
    "worktree-state",
];
/// The keys of a line that hold metadata, or a copy of its message.
const METADATA: &[&str] = &[
    "agentName",
    "brief",
    "classifierMetaLines",
    "cwd",
    "effort",
    "entrypoint",
    "errorDetails",
    "gitBranch",
    "hookTextLead",
    "level",
    "origin",
    "planContent",
    "priority",
    "rendered",
    "slug",
    "subtype",
    "task_description",
    "teamName",
    "todos",
    "toolUseResult",
    "tool_use_result",
    "userFeedback",
    "uuid",
];
/// Where a line that is no message keeps its text.
const CONTENT_KEYS: &[&str] = &["attachment", "content", "message", "data"];

pub(super) struct Line<'a> {
    pub(super) value: &'a Value,
    /// The sub-agent that it belongs to.
    pub(super) agent: Option<String>,
    /// The text of a queued message that no other line shows.
    pub(super) queued: Option<String>,
    /// Whether an earlier line of another type or id has its text.
    pub(super) is_repeat: bool,
    /// Whether it is what the user's slash command expanded to.
    pub(super) is_command_prompt: bool,
    pub(super) is_rewound: bool,
}

impl<'a> Line<'a> {
    pub(super) fn new(value: &'a Value, agent: Option<String>) -> Self {
        Self {
            value,
            agent,
            queued: None,
            is_repeat: false,
            is_command_prompt: false,
            is_rewound: false,
        }
    }

    pub(super) fn kind(&self) -> &'a str {
        type_of(self.value)
    }

    /// The content of a user line that has no results, or of a message that came mid-turn.
    pub(super) fn prompt(&self) -> Option<&'a Value> {
        let content = match self.kind() {
            "user" => &self.value["message"]["content"],
            _ if self.value["attachment"]["type"] == "queued_command" => {
                &self.value["attachment"]["prompt"]
            }
            _ => return None,
        };
        Some(content).filter(|c| !c.is_null() && !items(c).iter().any(author::is_result))
    }

    pub(super) fn read(&self, steps: &mut StepsBuilder<'_>) -> Result<(), String> {
        steps.agent.clone_from(&self.agent);
        let line = self.value;
        let message = &line["message"];
        match self.kind() {
            _ if self.is_repeat && steps.corrections.apply() => {}
            _ if self.queued.is_some() => {
                author::read(self, &json!({"role": "user", "content": self.queued}), steps)?;
            }
            // `stream-json` gives a command's output as the agent's.
            "assistant"
                if line["local_command_source"].is_string() && steps.corrections.apply() =>
            {
                steps.text_message(Role::Tool, &plain_text(&message["content"]));
            }
            _ if message["role"].is_string() => {
                if message["role"] == "user" {
                    author::read(self, message, steps)
                } else {
                    steps.message(message)
                }
                .map_err(|cause| format!("a message {cause}"))?;
                // What the user said on rejecting a call is otherwise only within its result.
                if let Some(feedback) = line["userFeedback"].as_str()
                    && steps.corrections.apply()
                {
                    steps.text_message(Role::User, feedback);
                }
                self.account_for_envelope(steps);
            }
            "user" if !author::is_all_users(self, message) && steps.corrections.apply() => {
                let content = message.get("content").unwrap_or(message);
                author::read(self, &json!({"role": "user", "content": content}), steps)?;
            }
            "user" => self.show(Role::User, message, steps),
            "assistant" => self.show(Role::Agent, message, steps),
            "system" => self.read_system(steps),
            "attachment" if line["attachment"].is_object() => self.read_attachment(steps)?,
            // Its text may be under another key.
            "queue-operation" if line["content"].is_null() => {
                self.show(Role::Tool, &Value::Null, steps);
            }
            "summary" | "progress" | "result" | "stream_event" | "rate_limit_event" => {}
            kind => {
                // Only conversation lines have a uuid.
                let content =
                    if line["uuid"].is_string() { first(line, CONTENT_KEYS) } else { &Value::Null };
                if BOOKKEEPING.contains(&kind) {
                    steps.text_message(Role::Tool, &plain_text(content));
                    return Ok(());
                }
                self.show(Role::Tool, content, steps);
                if has_words(content) {
                    let kind = excerpt(kind, 40);
                    steps.gap(Gap::new(format!("a line of the type `{kind}` was not understood")));
                }
            }
        }
        Ok(())
    }

    fn read_system(&self, steps: &mut StepsBuilder<'_>) {
        let line = self.value;
        let text = plain_text(&line["content"]);
        match line["subtype"].as_str() {
            None => self.show(Role::System, &line["content"], steps),
            // A command's output, and a recap that a model wrote.
            Some("local_command" | "away_summary")
                if !text.starts_with("<command-") && steps.corrections.apply() =>
            {
                steps.text_message(Role::Tool, &text);
            }
            // `stream-json` has no user line for it. A task in the foreground has no file.
            Some("task_notification") if line["output_file"] != "" && steps.corrections.apply() => {
                let summary = plain_text(first(line, &["summary", "content"]));
                steps.text_message(Role::Tool, &format!("[from a background task] {summary}"));
            }
            // A copy of a call's prompt, and a notice for the terminal.
            Some("task_started" | "task_progress" | "notification") => {
                steps.text_message(Role::System, &text);
            }
            Some(_) => {
                let texts = self.fields(|key, _| matches!(key, "text" | "prompt"));
                steps.account_for(&texts, None, &[], |steps| {
                    steps.text_message(Role::System, &text)
                });
            }
        }
    }

    fn read_attachment(&self, steps: &mut StepsBuilder<'_>) -> Result<(), String> {
        let attachment = &self.value["attachment"];
        let corrections = steps.corrections;
        match type_of(attachment) {
            "queued_command" if corrections.apply() => match self.prompt() {
                Some(content) => {
                    author::read(self, &json!({"role": "user", "content": content}), steps)?;
                }
                None => steps.unplaced(attachment, Some(Role::User)),
            },
            "prompt_snapshot" if attachment["systemPrompt"].is_array() && corrections.apply() => {
                let parts: Vec<_> =
                    items(&attachment["systemPrompt"]).iter().map(plain_text).collect();
                steps.text_message(Role::System, &parts.join("\n"));
            }
            // The files of instructions, such as CLAUDE.md.
            "instructions" if corrections.apply() => {
                steps.text_message(Role::System, &plain_text(attachment));
            }
            // It may be the user's message under a new name.
            _ if attachment["commandMode"].is_string() && corrections.apply() => {
                steps.unplaced(attachment, Some(Role::User));
            }
            _ if self.value["uuid"].is_string() || corrections.apply() => {
                steps.text_message(Role::Tool, &plain_text(attachment));
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds some of the line as a step, and accounts for the rest of its text.
    fn show(&self, role: Role, content: &Value, steps: &mut StepsBuilder<'_>) {
        let is_text = |key: &str, value: &Value| {
            CONTENT_KEYS.contains(&key)
                || matches!(key, "text" | "prompt")
                || has_words(value)
                || role != Role::Tool && is_one_word(key)
        };
        let speaker = (role != Role::Tool).then_some(role);
        steps.account_for(&self.fields(is_text), speaker, &[], |steps| {
            steps.text_message(role, &plain_text(content));
        });
    }

    /// Accounts for text beside a message. Each version of Claude Code adds metadata there, under
    /// keys such as `promptSource`, so a key of several words counts only if it holds a sentence.
    fn account_for_envelope(&self, steps: &mut StepsBuilder<'_>) {
        let message = &self.value["message"];
        let is_text = |key: &str, value: &Value| match key {
            "message" => false,
            // A failed request's message says the same.
            "error"
                if message["model"] == "<synthetic>" || self.value["isApiErrorMessage"] == true =>
            {
                false
            }
            _ if *value == message["content"] => false,
            _ if is_one_word(key) => true,
            _ => value.is_string() && has_words(value),
        };
        steps.account_for(&self.fields(is_text), None, &[], |_| {});
    }

    fn fields(&self, is_text: impl Fn(&str, &Value) -> bool) -> Value {
        (self.value.as_object().into_iter().flatten())
            .filter(|(key, value)| !METADATA.contains(&key.as_str()) && is_text(key, value))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect::<Fields>()
            .into()
    }
}

fn is_one_word(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn has_words(value: &Value) -> bool {
    strings(value).into_iter().any(is_prose)
}
