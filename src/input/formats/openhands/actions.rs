//! The events of OpenHands 0.x: actions, and observations that name their action as `cause`.

use std::collections::HashMap;

use serde_json::Value;

use super::{Corrections, failure_code, fields_without, result_text, text_of};
use crate::{
    Call, Role, Transcript,
    input::{
        dialect::{StepsBuilder, agent_name, call, decoded, first, items, name_of, plain_text},
        formats::{
            event_list::attachment,
            log_steps::{account_for_rest, add_summary, mark_failure},
        },
    },
};

/// The arguments of an action that the harness adds.
const HARNESS_ARGUMENTS: &[&str] = &[
    "blocking",
    "confirmation_state",
    "hidden",
    "impl_source",
    "include_extra",
    "is_confirmed",
    "keep_prompt",
    "security_risk",
    "thought",
];
/// How the replies start that a run with no user sends in the user's name.
const AUTOMATIC_REPLIES: &[&str] = &[
    "Please continue on whatever approach you think is suitable.\n",
    "Please continue working on the task on whatever approach you think is suitable.\n",
];

pub(super) fn is_event(event: &Value) -> bool {
    let is_action = event["action"].is_string() && !event["args"].is_null();
    let is_observation = event["observation"].is_string() && event["content"].is_string();
    let has_source = matches!(event["source"].as_str(), Some("user" | "agent" | "environment"));
    let has_kind = event["action"].is_string() || event["observation"].is_string();
    event["role"].is_null()
        && (has_source && has_kind || event["message"].is_string() && (is_action || is_observation))
}

pub(super) fn read(events: &[Value], corrections: &Corrections) -> Transcript {
    let mut steps = StepsBuilder::new(corrections);
    let mut stream = EventStream::default();
    for event in events {
        steps.agent = stream.delegations.last().and_then(|d| agent_name(&d["args"]["agent"]));
        let read: &[&str] = match (event["action"].as_str(), event["observation"].as_str()) {
            (Some(kind), _) => {
                stream.action(&mut steps, kind, event);
                &["action", "args"]
            }
            (None, Some(kind)) => {
                stream.observation(&mut steps, kind, event);
                &["observation", "content", "extras"]
            }
            (None, None) => {
                steps.unplaced(event, None);
                continue;
            }
        };
        // An event's `message` is a caption, which the model is not shown.
        account_for_rest(
            &mut steps,
            event,
            &[read, &["message", "cause", "llm_metrics", "timestamp"]],
        );
    }
    Transcript { tools: stream.tools, ..steps.finish() }
}

#[derive(Default)]
struct EventStream<'a> {
    tools: Vec<Value>,
    /// The id of each action's call, by the id of its event.
    call_ids: HashMap<String, Option<String>>,
    /// The call that waits for the user's confirmation. Its action is then logged again.
    unconfirmed: Option<Call>,
    /// The delegate actions whose agents have not finished.
    delegations: Vec<&'a Value>,
}

impl<'a> EventStream<'a> {
    fn action(&mut self, steps: &mut StepsBuilder, kind: &str, event: &'a Value) {
        let args = &event["args"];
        let role = match event["source"].as_str() {
            Some("user") => Role::User,
            Some("environment") => Role::System,
            _ => Role::Agent,
        };
        match kind {
            "system" => {
                steps.text_message(Role::System, &message_text(event));
                account_for_rest(steps, args, &[&["content", "tools", "agent_class"]]);
                if self.tools.is_empty() {
                    self.tools = items(&args["tools"]).to_vec();
                }
            }
            "message" => self.message(steps, role, event),
            "finish" | "reject" => finish(steps, role, event),
            "condensation" => add_summary(steps, &text_of(&args["summary"])),
            "change_agent_state" if args["agent_state"] == "user_confirmed" => {
                steps.text_message(role, "[approved the call]");
            }
            // The harness recalls microagents in the user's name.
            "recall" if role != Role::Agent => {}
            "null" | "change_agent_state" | "condensation_request" | "loop_recovery" => {}
            _ => self.call(steps, role, kind, event),
        }
    }

    fn message(&self, steps: &mut StepsBuilder, role: Role, event: &Value) {
        let text = message_text(event);
        // A delegate is given its task in the user's name. The call already shows it.
        let task = self.delegations.last().and_then(|d| d["args"]["inputs"]["task"].as_str());
        if task.is_some() && text.strip_prefix("TASK: ") == task {
            return;
        }
        let is_automatic = AUTOMATIC_REPLIES.iter().any(|start| text.starts_with(start));
        let role = match role {
            Role::User if is_automatic => Role::System,
            Role::System => Role::Tool,
            role => role,
        };
        steps.text_message(role, &text);
        for (key, medium) in [("image_urls", "image"), ("images_urls", "image"), ("file_urls", "")]
        {
            for url in items(&event["args"][key]) {
                steps.text(role, &attachment(&medium.into(), url, &Value::Null));
            }
        }
        let read = ["content", "image_urls", "images_urls", "file_urls"];
        account_for_rest(steps, &event["args"], &[&read]);
    }

    fn call(&mut self, steps: &mut StepsBuilder, role: Role, kind: &str, event: &'a Value) {
        let args = &event["args"];
        let logged = logged_call(kind, event);
        let state = first(args, &["confirmation_state", "is_confirmed"]);
        let is_waiting = state == "awaiting_confirmation";
        let repeated = self.unconfirmed.take().filter(|waiting| {
            !is_waiting && waiting.name == logged.name && waiting.arguments == logged.arguments
        });
        let id = repeated.as_ref().unwrap_or(&logged).id.clone();
        self.call_ids.extend(name_of(&event["id"]).map(|event_id| (event_id, id)));
        if repeated.is_some() {
            return;
        }
        self.unconfirmed = is_waiting.then(|| logged.clone());
        steps.begin();
        match model_call(event) {
            Some((0, _)) => add_reply(steps, event),
            Some(_) => {}
            None => steps.thought(&text_of(&args["thought"])),
        }
        steps.call(role, logged);
        if kind == "delegate" {
            self.delegations.push(event);
        }
    }

    fn observation(&mut self, steps: &mut StepsBuilder, kind: &str, event: &Value) {
        let content = text_of(&event["content"]);
        let extras = &event["extras"];
        let cause = name_of(&event["cause"]);
        let caused = cause.as_ref().and_then(|cause| self.call_ids.get(cause)).cloned();
        let mut id = caused.flatten().or(name_of(&event["tool_call_metadata"]["tool_call_id"]));
        match kind {
            "null" if content.is_empty() => return,
            "condense" => return add_summary(steps, &content),
            "agent_state_changed" => {
                let lines = [name_of(&extras["reason"]), name_of(&event["content"])];
                for text in lines.into_iter().flatten() {
                    let text = mark_failure(text, extras["agent_state"] == "error");
                    steps.text_message(Role::Tool, &text);
                }
                return;
            }
            "recall" if id.is_none() => return recall(steps, &content, extras),
            "delegate" => {
                let delegation = self.delegations.pop();
                id = id.or(delegation.and_then(|action| logged_call(kind, action).id));
                steps.agent = self.delegations.last().and_then(|d| agent_name(&d["args"]["agent"]));
            }
            _ => {}
        }
        let has_failed = matches!(kind, "error" | "user_rejected")
            || failure_code(extras).is_some()
            || extras["error"] == true
            || matches!(kind, "read" | "edit") && content.starts_with("ERROR:\n")
            || kind == "mcp" && decoded(&event["content"])["isError"] == true;
        let text = mark_failure(result_text(&content, extras), has_failed);
        // The earliest logs have no ids, and each result follows its call.
        if id.is_some() || event["id"].is_null() {
            steps.result(id, None, &text);
        } else {
            steps.text_message(Role::Tool, &text);
        }
    }
}

fn message_text(event: &Value) -> String {
    text_of(event["args"].get("content").unwrap_or(&event["message"]))
}

/// The model's message that an action came from.
fn reply(event: &Value) -> &Value {
    &event["tool_call_metadata"]["model_response"]["choices"][0]["message"]
}

fn add_reply(steps: &mut StepsBuilder, event: &Value) {
    steps.thought(&plain_text(&reply(event)["reasoning_content"]));
    steps.text(Role::Agent, &plain_text(&reply(event)["content"]));
}

/// An action's call as the model wrote it, and its position among the calls of its message.
fn model_call(event: &Value) -> Option<(usize, &Value)> {
    let id = &event["tool_call_metadata"]["tool_call_id"];
    items(&reply(event)["tool_calls"]).iter().enumerate().find(|(_, call)| call["id"] == *id)
}

fn logged_call(kind: &str, event: &Value) -> Call {
    if let Some((_, written)) = model_call(event) {
        return call(written);
    }
    let metadata = &event["tool_call_metadata"];
    let mut arguments = fields_without(&event["args"], HARNESS_ARGUMENTS);
    if !event["args"].is_object() && !event["args"].is_null() {
        arguments.insert("args".into(), event["args"].clone());
    }
    arguments.retain(|_, value| *value != false);
    Call {
        id: name_of(&metadata["tool_call_id"]).or(name_of(&event["id"])),
        name: name_of(&metadata["function_name"]).unwrap_or_else(|| kind.into()),
        arguments: arguments.into(),
    }
}

/// The agent's last words. The event's caption is shown only if there are no others.
fn finish(steps: &mut StepsBuilder, role: Role, event: &Value) {
    let args = &event["args"];
    let others = fields_without(args, &["thought", "final_thought", "task_completed"]);
    let others = (!others.is_empty()).then(|| Value::from(others).to_string());
    let thought = name_of(&args["thought"]).or(name_of(&reply(event)["content"]));
    let texts = [thought, name_of(&args["final_thought"]), others];
    let mut texts: Vec<_> = texts.into_iter().flatten().collect();
    texts.dedup();
    if texts.is_empty() {
        texts.push(text_of(&event["message"]));
    }
    steps.begin();
    steps.thought(&plain_text(&reply(event)["reasoning_content"]));
    steps.text(role, &texts.join("\n"));
}

/// What the harness adds to the prompt: instructions, microagents and facts about the workspace.
fn recall(steps: &mut StepsBuilder, caption: &str, extras: &Value) {
    const INSTRUCTIONS: &[&str] =
        &["repo_instructions", "additional_agent_instructions", "conversation_instructions"];
    for &key in INSTRUCTIONS {
        steps.text_message(Role::System, &text_of(&extras[key]));
    }
    for microagent in items(&extras["microagent_knowledge"]) {
        let [name, content] = ["name", "content"].map(|key| text_of(&microagent[key]));
        steps.text_message(Role::System, &format!("[microagent {name}] {content}"));
    }
    let facts =
        fields_without(extras, &[INSTRUCTIONS, &["microagent_knowledge", "recall_type"]].concat());
    steps.text_message(Role::Tool, &result_text(caption, &facts.into()));
}
