//! The events of the OpenHands Software Agent SDK, each of which names its class as `kind`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Corrections, failure_code, fields_without, result_text, text_of};
use crate::{
    Call, Role, Transcript,
    input::{
        dialect::{StepsBuilder, call, first, items, name_of, plain_text, without},
        formats::{
            event_list::attachment,
            log_steps::{add_summary, mark_failure},
        },
    },
};

/// The events that the model is not shown: state, streaming, logs and a security analyzer's work.
const UNSHOWN_KINDS: &[&str] = &[
    "CondensationRequest",
    "ConversationStateUpdateEvent",
    "HookExecutionEvent",
    "InterruptEvent",
    "LLMCompletionLogEvent",
    "PauseEvent",
    "SecurityAnalysisEvent",
    "StreamingDeltaEvent",
    "TokenEvent",
];
/// The keys of an event that are metadata, or that are read whole.
const IGNORED: &[&str] = &[
    "action",
    "activated_microagents",
    "activated_skills",
    "classification",
    "critic_result",
    "observation",
    "summary",
    "timestamp",
    "tool_name",
    "tools",
];
/// The same, at any depth.
const IGNORED_WITHIN: &[&str] =
    &["image_urls", "origin", "responses_reasoning_item", "thinking_blocks"];
/// How the messages start that the SDK sends in the user's name.
const AUTOMATIC_REPLIES: &[&str] = &[
    "Your last response did not include a function call or a message.",
    "Your previous response was blocked by the model's content filter.",
    "Missing required parameters for function '",
];
/// How a critic's message starts. It gives the critic's score.
const CRITIC_REPLY: &str = "The task appears incomplete (iteration ";

pub(super) fn is_event(event: &Value) -> bool {
    let is_class = |kind: &str| {
        kind.ends_with("Event")
            || kind.starts_with("Condensation")
            || kind == "UserRejectObservation"
    };
    event["kind"].as_str().is_some_and(is_class) && event["source"].is_string()
}

pub(super) fn read(events: &[Value], corrections: &Corrections) -> Transcript {
    // An ACP agent's call is logged again each time that it progresses.
    let updates = events.iter().enumerate().filter(|(_, e)| e["kind"] == "ACPToolCallEvent");
    let latest: HashMap<_, _> = updates.map(|(at, e)| (e["tool_call_id"].as_str(), at)).collect();
    let is_outdated = |at: usize| {
        events[at]["kind"] == "ACPToolCallEvent"
            && latest.get(&events[at]["tool_call_id"].as_str()) != Some(&at)
    };
    let rewound = find_rewound(events);
    let mut steps = StepsBuilder::new(corrections);
    for at in (0..events.len()).filter(|&at| !is_outdated(at)) {
        steps.set_rewound(rewound[at]);
        read_event(&mut steps, &events[at]);
    }
    let system = events.iter().find(|event| event["kind"] == "SystemPromptEvent");
    let tools = system.map_or(&[][..], |event| items(&event["tools"])).iter().map(tool).collect();
    Transcript { tools, ..steps.finish() }
}

/// Events form a tree, and those that do not lead to the last were rewound. One that names no known
/// parent follows the event before it.
fn find_rewound(events: &[Value]) -> Vec<bool> {
    let numbered = events.iter().enumerate();
    let positions: HashMap<_, _> =
        numbered.filter_map(|(at, event)| Some((event["id"].as_str()?, at))).collect();
    let mut rewound = vec![true; events.len()];
    let mut live = events.len().checked_sub(1);
    while let Some(at) = live {
        rewound[at] = false;
        live = match events[at]["parent_id"].as_str() {
            Some("__root__") => None,
            id => {
                let parent = id.and_then(|id| positions.get(id)).copied();
                parent.filter(|&parent| parent < at).or(at.checked_sub(1))
            }
        };
    }
    rewound
}

/// Later versions log a tool's class, with its name as `title`, in place of its schema.
fn tool(tool: &Value) -> Value {
    match first(tool, &["function", "name"]) {
        Value::Null => {
            json!({"name": first(tool, &["title", "kind"]), "description": tool["description"]})
        }
        _ => tool.clone(),
    }
}

fn read_event(steps: &mut StepsBuilder, event: &Value) {
    let kind = event["kind"].as_str().unwrap_or_default();
    let read: fn(&mut StepsBuilder, &Value) = match kind {
        _ if UNSHOWN_KINDS.contains(&kind) => return,
        "ACPToolCallEvent" => return acp_call(steps, event),
        "MessageEvent" if text(&event["llm_message"]["content"]).starts_with(CRITIC_REPLY) => {
            return steps.text_message(Role::System, "[a critic asked the agent to go on]");
        }
        "SystemPromptEvent" => |steps, event| {
            steps.text_message(Role::System, &text(&event["system_prompt"]));
            steps.text(Role::System, &text(&event["dynamic_context"]));
        },
        "MessageEvent" => message,
        "ActionEvent" => action,
        "ObservationEvent" => observation,
        "UserRejectObservation" | "AgentErrorEvent" => |steps, event| {
            let cause = text_of(first(event, &["rejection_reason", "error"]));
            steps.result(name_of(&event["tool_call_id"]), None, &mark_failure(cause, true));
        },
        "ConversationErrorEvent" | "ServerErrorEvent" => |steps, event| {
            let cause = ["code", "detail"].map(|key| text_of(&event[key])).join("\n");
            steps.text_message(Role::Tool, &mark_failure(cause, true));
        },
        "Condensation" | "CondensationSummaryEvent" => {
            |steps, event| add_summary(steps, &text_of(&event["summary"]))
        }
        _ => return steps.unplaced(event, None),
    };
    steps.account_for(&without(event, &[IGNORED]).into(), None, IGNORED_WITHIN, |steps| {
        read(steps, event);
        // Skills that the event triggered.
        if !items(&event["extended_content"]).is_empty() {
            steps.text_message(Role::System, &text(&event["extended_content"]));
        }
    });
}

fn message(steps: &mut StepsBuilder, event: &Value) {
    let message = &event["llm_message"];
    let text = text(&message["content"]);
    // The message's own role is `user` for whatever the model did not write.
    let role = match event["source"].as_str() {
        Some("agent") => Role::Agent,
        _ if AUTOMATIC_REPLIES.iter().any(|start| text.starts_with(start)) => Role::System,
        Some("user") => Role::User,
        _ => Role::Tool,
    };
    steps.begin();
    reasoning(steps, message);
    steps.text(role, &text);
    items(&message["tool_calls"]).iter().for_each(|written| steps.call(role, call(written)));
}

fn action(steps: &mut StepsBuilder, event: &Value) {
    steps.begin();
    reasoning(steps, event);
    steps.text(Role::Agent, &text(&event["thought"]));
    let id = name_of(&event["tool_call_id"]);
    let logged = match &event["tool_call"] {
        Value::Null => {
            let arguments = fields_without(&event["action"], &["kind"]).into();
            Call { id, name: text_of(&event["tool_name"]), arguments }
        }
        written => call(written),
    };
    steps.call(if event["source"] == "user" { Role::User } else { Role::Agent }, logged);
}

fn observation(steps: &mut StepsBuilder, event: &Value) {
    let observation = &event["observation"];
    let has_failed = observation["is_error"] == true
        || name_of(&observation["error"]).is_some_and(|error| error != "false")
        || failure_code(observation).is_some();
    // The first versions have `output` in place of `content`.
    let content = text(first(observation, &["content", "output"]));
    let details = without(observation, &[&["content", "kind"]]).into();
    let result = mark_failure(result_text(&content, &details), has_failed);
    steps.result(name_of(&event["tool_call_id"]), event["tool_name"].as_str(), &result);
}

fn acp_call(steps: &mut StepsBuilder, event: &Value) {
    let id = name_of(&event["tool_call_id"]);
    let name = text_of(&event["title"]);
    steps.begin();
    steps.call(Role::Agent, Call { id: id.clone(), name, arguments: event["raw_input"].clone() });
    let output = first(event, &["raw_output", "content"]);
    let has_failed = event["is_error"] == true || event["status"] == "failed";
    if has_failed || !output.is_null() {
        steps.result(id, None, &mark_failure(text_of(output), has_failed));
    }
}

/// Each provider's reasoning has its own field, and `reasoning_content` repeats it.
fn reasoning(steps: &mut StepsBuilder, holder: &Value) {
    let whole = text_of(&holder["reasoning_content"]);
    steps.thought(&whole);
    if whole.is_empty() {
        let item = &holder["responses_reasoning_item"];
        let blocks = items(&holder["thinking_blocks"]).iter().map(|block| &block["thinking"]);
        let parts = blocks.chain(items(&item["summary"])).chain(items(&item["content"]));
        parts.for_each(|part| steps.thought(&text_of(part)));
    }
}

fn text(content: &Value) -> String {
    let lines = items(content).iter().flat_map(|block| match &block["image_urls"] {
        Value::Array(urls) => {
            urls.iter().map(|url| attachment(&"image".into(), url, &Value::Null)).collect()
        }
        _ => vec![block["text"].as_str().map_or_else(|| plain_text(block), String::from)],
    });
    lines.collect::<Vec<_>>().join("\n")
}
