//! Reads the events that no item repeats.

use serde_json::Value;

use super::{Reader, line::Event, speaker};
use crate::{
    Call, Role,
    input::{
        dialect::{first, items, name_of, plain_text, without},
        formats::log_steps::{account_for_rest, joined, mark_failure, note},
    },
};

const CALLS: &[&str] = &[
    "collab_agent_interaction",
    "collab_agent_spawn",
    "collab_agent_tool_call",
    "collab_close",
    "collab_resume",
    "collab_tool_call",
    "collab_waiting",
    "command_execution",
    "dynamic_tool_call",
    "exec_command",
    "extension",
    "file_change",
    "image_generation",
    "image_view",
    "mcp_tool_call",
    "patch_apply",
    "view_image_tool_call",
    "web_search",
];
/// How the types start that report the harness's state or a grader's work, or that preview or
/// repeat another line.
const IGNORED: &[&str] = &[
    "agent_reasoning_section_break",
    "apply_patch_approval_request",
    "auth_recovery",
    "background_event",
    "context_compact",
    "deprecation_notice",
    "dynamic_tool_call_",
    "elicitation_",
    "entered_review_mode",
    "environment_",
    "exec_approval_request",
    "exited_review_mode",
    "function_call_output",
    "guardian_",
    "hook_",
    "mcp_startup",
    "model_",
    "patch_apply_updated",
    "raw_response",
    "realtime_conversation",
    "request_permissions",
    "request_user_input",
    "safety_buffering",
    "session_configured",
    "shutdown_complete",
    "stream_error",
    "sub_agent_activity",
    "task_started",
    "terminal_interaction",
    "thread_goal",
    "thread_name",
    "thread_queue",
    "thread_rolled_back",
    "thread_settings",
    "token_count",
    "turn_completed",
    "turn_diff",
    "turn_moderation",
    "turn_started",
    "undo_",
];
const TEXT_KEYS: &[&str] =
    &["message", "text", "content", "summary_text", "raw_content", "last_agent_message"];
/// How a message was shown, and the attachments that its item has too.
const DISPLAY_KEYS: &[&str] = &[
    "audio",
    "audio_order",
    "audio_references",
    "delivery",
    "file_id_details",
    "image_details",
    "image_order",
    "images",
    "local_audio",
    "local_image_details",
    "local_images",
    "memory_citation",
    "moderation",
    "questions",
    "text_elements",
];
const OUTCOME_KEYS: &[&str] = &[
    "agents_states",
    "aggregated_output",
    "content_items",
    "error",
    "exit_code",
    "formatted_output",
    "result",
    "results",
    "status",
    "stderr",
    "stdout",
    "success",
];
const METADATA_KEYS: &[&str] = &[
    "auto_approved",
    "call_id",
    "completed_at_ms",
    "duration",
    "id",
    "item_type",
    "parsed_cmd",
    "process_id",
    "sender_thread_id",
    "source",
    "started_at_ms",
    "turn_id",
    "type",
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Voice {
    User,
    Agent,
    Thought,
}

impl Event<'_> {
    pub(super) fn text(&self) -> Option<(Voice, String)> {
        let voice = match self.kind.as_str() {
            "user_message" => Voice::User,
            "agent_message" | "assistant_message" | "plan" => Voice::Agent,
            "task_complete" | "turn_complete" => Voice::Agent,
            "reasoning" | "agent_reasoning" | "agent_reasoning_raw_content" => Voice::Thought,
            _ => return None,
        };
        let parts = TEXT_KEYS.iter().flat_map(|key| items(&self.body[key]));
        // The other parts are images and mentions, which the item has in another form.
        let texts = parts.filter_map(|part| part.get("text").unwrap_or(part).as_str());
        Some((voice, joined(texts.map(String::from))))
    }

    pub(super) fn ends_turn(&self) -> bool {
        ["task_complete", "turn_complete", "turn_completed", "turn_failed", "turn_aborted"]
            .contains(&self.kind.as_str())
    }

    /// Whether several events may report it under one id.
    pub(super) fn has_phases(&self) -> bool {
        self.is_call() || self.text().is_some()
    }

    pub(super) fn has_failed(&self) -> bool {
        let Self { body, .. } = self;
        let result = body["result"].get("Ok").unwrap_or(&body["result"]);
        matches!(body["status"].as_str(), Some("failed" | "declined" | "interrupted"))
            || body["exit_code"].as_i64().is_some_and(|code| code != 0)
            || body["success"] == false
            || !body["error"].is_null()
            || !result["Err"].is_null()
            || *first(result, &["isError", "is_error"]) == true
    }

    fn is_call(&self) -> bool {
        CALLS.contains(&self.kind.as_str())
    }

    fn outcome(&self) -> String {
        let Self { body, .. } = self;
        let whole = plain_text(first(body, &["aggregated_output", "formatted_output"]));
        let streams = || joined(["stdout", "stderr"].map(|key| plain_text(&body[key])));
        let result = first(&body["result"], &["Ok", "Err"]);
        let result = if result.is_null() { &body["result"] } else { result };
        let code = body["exit_code"].as_i64().filter(|&code| code != 0);
        let text = joined([
            if whole.is_empty() { streams() } else { whole },
            plain_text(result.get("content").unwrap_or(result)),
            plain_text(first(result, &["structured_content", "structuredContent"])),
            plain_text(first(body, &["results", "content_items", "agents_states"])),
            plain_text(body["error"].get("message").unwrap_or(&body["error"])),
            code.map(|code| format!("Exit code: {code}")).unwrap_or_default(),
        ]);
        let has_failed = self.has_failed();
        let text = if has_failed && text.is_empty() { plain_text(&body["status"]) } else { text };
        mark_failure(text, has_failed)
    }
}

impl Reader<'_> {
    pub(super) fn event(&mut self, event: &Event, number: usize) {
        let Event { kind, body, .. } = event;
        if let Some((voice, text)) = event.text() {
            if self.index.end_of(number).is_none() && !self.index.has_text(number, voice, &text) {
                self.say(voice, text, number);
            }
            note(&mut self.steps, "error", &body["error"]);
            return account_for_rest(&mut self.steps, body, &[TEXT_KEYS, DISPLAY_KEYS, &["error"]]);
        }
        match kind.as_str() {
            // A user's own command is followed by an item that reports it.
            _ if body["source"] == "user_shell" && self.has_history => {}
            _ if event.is_call() => self.call_event(event, number),
            "todo_list" | "plan_update" => self.plan(event),
            "error" | "warning" => note(&mut self.steps, kind, &body["message"]),
            "turn_failed" => note(&mut self.steps, "error", &body["error"]),
            "turn_aborted" => note(&mut self.steps, "turn aborted", &body["reason"]),
            _ if kind.ends_with("_delta") || IGNORED.iter().any(|s| kind.starts_with(s)) => {}
            _ => account_for_rest(&mut self.steps, body, &[]),
        }
    }

    fn say(&mut self, voice: Voice, text: String, number: usize) {
        // Two events may report one message, and the end of a turn repeats its last one.
        let said = Some((self.index.turns[number], voice, text.clone()));
        if std::mem::replace(&mut self.last_said, said) == self.last_said {
            return;
        }
        self.steps.begin();
        match (voice, speaker::injected(&text)) {
            (Voice::Thought, _) => self.steps.thought(&text),
            (Voice::Agent, _) => self.steps.text(Role::Agent, &text),
            (Voice::User, Some(role)) => self.steps.text(role, &text),
            (Voice::User, None) => {
                for (role, text) in speaker::split_input(&text) {
                    self.steps.text(role, &text);
                }
            }
        }
    }

    /// A call is placed where it starts, and its result where it is last reported.
    fn call_event(&mut self, event: &Event, number: usize) {
        let end = self.index.end_of(number);
        if self.index.has_call(end.unwrap_or(event)) {
            return;
        }
        if !self.index.is_continuation(number) {
            self.steps.call(Role::Agent, call(event, end.unwrap_or(event)));
        }
        if end.is_none() {
            let outcome = event.outcome();
            if event.is_final {
                self.steps.result(event.id(), None, &outcome);
            } else if !outcome.is_empty() {
                self.steps.result(event.id(), None, &format!("{outcome}\n[still running]"));
            }
        }
    }

    /// A stream repeats the plan when the turn ends. A rollout has it as a call.
    fn plan(&mut self, event: &Event) {
        let arguments = Value::from(without(event.body, &[METADATA_KEYS]));
        if !self.has_history && arguments != self.last_plan {
            self.last_plan = arguments.clone();
            self.steps.call(Role::Agent, Call { id: None, name: event.kind.clone(), arguments });
        }
    }
}

/// Every field that is not about the outcome is an argument, so that none is lost.
fn call(start: &Event, end: &Event) -> Call {
    let mut fields = without(start.body, &[OUTCOME_KEYS, METADATA_KEYS]);
    fields.extend(without(end.body, &[OUTCOME_KEYS, METADATA_KEYS]));
    if let Some(Value::Object(invocation)) = fields.shift_remove("invocation") {
        fields.extend(invocation);
    }
    let names = ["server", "namespace", "tool"].map(|key| name_of(&fields.shift_remove(key)?));
    let name = names.into_iter().flatten().collect::<Vec<_>>().join(".");
    let only = if fields.len() == 1 { fields.shift_remove("arguments") } else { None };
    Call {
        id: start.id(),
        name: if name.is_empty() { start.kind.clone() } else { name },
        arguments: only.unwrap_or_else(|| fields.into()),
    }
}
