//! Parses one message, from any provider or framework.

use serde_json::Value;

use super::{
    Corrections, StepsBuilder, agent_name,
    binary::readable_json,
    block::{self, Block, CALL_ID_KEYS},
    first, items, name_of, plain_text, rewrite,
    unplaced::{has_assessment, without_assessments},
    with_error,
};
use crate::{Role, text::excerpt};

const CONTENT_KEYS: &[&str] = &["content", "parts", "value", "text", "message"];
const THOUGHT_KEYS: &[&str] = &["reasoning_content", "reasoning", "thinking", "thought"];
pub(super) const CALL_KEYS: &[&str] = &["tool_calls", "toolCalls", "function_call"];

/// Whether a value is a message or a Responses item, and not a record that holds some.
pub(in crate::input) fn is_message(value: &Value) -> bool {
    is_message_under(value, &Corrections::on())
}

/// The same, for a reader whose result depends on it.
pub(in crate::input) fn is_message_under(value: &Value, corrections: &Corrections) -> bool {
    let needs_rewrite =
        || value["type"] == "mcp_approval_request" || rewrite::from_langchain(value).is_some();
    has_message_shape(value) || needs_rewrite() && corrections.apply()
}

fn has_message_shape(value: &Value) -> bool {
    let value = unwrapped(value);
    let has = |keys: &[&str]| keys.iter().any(|&key| value.get(key).is_some());
    let has_content = has(CONTENT_KEYS) || has(CALL_KEYS) || has(THOUGHT_KEYS);
    let is_named_by_type = value["type"].as_str().and_then(role).is_some() && has(&["content"]);
    let is_log_line = has(&["sessionId", "session_id", "uuid"]) && !has(&["role"]);
    let has_role = value["role"].is_string() || value["from"].is_string() || is_named_by_type;
    (has_role && has_content && !is_log_line && !has(&["messages", "steps"])) || is_item(value)
}

pub(in crate::input) fn is_message_list(value: &Value) -> bool {
    value.get(0).is_some_and(is_message)
}

/// A Responses item that belongs to no message.
fn is_item(value: &Value) -> bool {
    let is_known = |kind| block::is_call(kind) || block::is_result(kind) || kind == "reasoning";
    value["role"].is_null() && value["type"].as_str().is_some_and(is_known)
}

/// LangChain stores a message under `kwargs` or `data`.
fn unwrapped(message: &Value) -> &Value {
    let inner = first(message, &["kwargs", "data"]);
    if inner["type"].is_string() && inner.get("content").is_some() { inner } else { message }
}

pub(in crate::input) fn speaker(message: &Value) -> Option<Role> {
    first(unwrapped(message), &["role", "from", "type"]).as_str().and_then(role)
}

/// The keys of this message that repeat the rest in other words, or that hold no text of the run.
fn redundant_keys(message: &Value) -> Vec<&'static str> {
    let has = |keys: &[&str]| !first(message, keys).is_null();
    let is_of_mini_swe_agent = has(&["content", "tool_calls", "output"])
        && !first(&message["extra"], &["actions", "response", "returncode", "exit_status"])
            .is_null();
    let keys = [
        // AgentDojo's copy of a result's call, and SWE-agent's command line for a call.
        ("tool_call", message["role"] == "tool"),
        ("action", has(&["message_type"]) && has(&["content"])),
        ("extra", is_of_mini_swe_agent),
        ("reasoning_details", has(THOUGHT_KEYS)),
        ("thinking_blocks", has(THOUGHT_KEYS)),
        // ShareGPT's copy of a turn, and WildChat's record of the browser.
        ("markdown", has(&["value"])),
        ("header", has(&["hashed_ip"])),
        ("state", has(&["hashed_ip"])),
        // These are shown as placeholders.
        ("images", message["images"][0].is_string()),
        ("experimental_attachments", message["experimental_attachments"][0].is_object()),
        ("data", message["audio"].is_object()),
    ];
    keys.into_iter().filter(|&(_, is_redundant)| is_redundant).map(|(key, _)| key).collect()
}

pub(super) fn role(name: &str) -> Option<Role> {
    Some(match name.trim().to_lowercase().as_str() {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "agent" | "ai" | "gpt" | "chatgpt" | "model" | "bot" | "aimessagechunk"
        | "tool-call" => Role::Agent,
        "tool" | "function" | "environment" | "observation" | "ipython" | "toolresult"
        | "tool_result" | "tool_response" | "tool-response" | "function_response" => Role::Tool,
        _ => return None,
    })
}

impl StepsBuilder<'_> {
    pub(in crate::input) fn messages(&mut self, messages: &[Value]) -> Result<(), String> {
        (messages.iter().zip(1..)).try_for_each(|(message, number): (_, usize)| {
            self.message(message).map_err(|cause| format!("message {number} {cause}"))
        })
    }

    /// The error continues a sentence that starts with the message's place.
    pub(in crate::input) fn message(&mut self, message: &Value) -> Result<(), String> {
        // Most messages are only a role and a text, and have nothing to rewrite or to lose.
        let is_plain = message.as_object().is_some_and(|fields| fields.len() == 2)
            && message["content"].is_string()
            && message["role"].as_str().and_then(role).is_some();
        if is_plain {
            return self.read_message(message);
        }
        self.account_for(message, speaker(message), &redundant_keys(message), |steps| {
            let rewritten =
                rewrite::message(unwrapped(message)).filter(|_| steps.corrections.apply());
            steps.note_joined_parts(message);
            match &rewritten {
                Some(Value::Null) => Ok(()),
                rewritten => steps.read_message(rewritten.as_ref().unwrap_or(message)),
            }
        })
    }

    /// Where `content` only joins the texts of `parts`, either is placed when the other is.
    fn note_joined_parts(&mut self, message: &Value) {
        let parts = items(&message["parts"]).iter().filter(|part| part["type"] == "text");
        let texts: Vec<_> = parts.filter_map(|part| part["text"].as_str()).collect();
        let content = message["content"].as_str().unwrap_or_default();
        let joined = texts.iter().flat_map(|text| text.chars());
        let is_visible = |character: &char| !character.is_whitespace();
        if !texts.is_empty() && joined.filter(is_visible).eq(content.chars().filter(is_visible)) {
            self.note_placed(texts.into_iter().chain([content]));
        }
    }

    fn read_message(&mut self, message: &Value) -> Result<(), String> {
        let message = unwrapped(message);
        let role_name = first(message, &["role", "from"]);
        let role = match (role_name.as_str(), message["type"].as_str()) {
            (Some(name), _) => role(name).ok_or_else(|| {
                let name = excerpt(name, 40);
                format!("has the role `{name}`, not system, user, assistant or tool")
            })?,
            (None, Some(kind)) => match role(kind) {
                Some(role) if !is_item(message) => role,
                _ => {
                    self.item(message);
                    return Ok(());
                }
            },
            (None, None) => return Err("has no role".into()),
        };
        let own_name = if role == Role::Agent { &["agent", "name"][..] } else { &["agent"] };
        let outer = self.agent.clone();
        self.agent = outer.clone().or_else(|| agent_name(first(message, own_name)));
        if role == Role::Tool {
            self.tool_message(message);
        } else {
            self.non_tool_message(role, message);
        }
        self.agent = outer;
        Ok(())
    }

    fn item(&mut self, item: &Value) {
        match Block::read(item) {
            // An item of an unknown type is not attributed to the agent.
            Block::Text(text) => self.text_message(Role::Tool, &text),
            Block::Unknown(json) => {
                let json = self.unknown(item, json, None);
                self.text_message(Role::Tool, &json);
            }
            // The call was shown when its approval was requested.
            Block::Call(call, Some(result))
                if let Some(id) = name_of(&item["approval_request_id"])
                    && self.is_pending(&id) =>
            {
                self.note_placed([call.arguments.to_string().as_str()]);
                self.result(Some(id), Some(&call.name), &result);
            }
            thought @ Block::Thought(_) => {
                self.begin();
                self.block(Role::Agent, thought);
            }
            block => self.block(Role::Agent, block),
        }
    }

    /// Flags a block of an unknown kind, and returns the JSON to show for it.
    fn unknown(&mut self, block: &Value, json: String, speaker: Option<Role>) -> String {
        self.not_understood(block, speaker);
        if has_assessment(block) && self.corrections.apply() {
            return readable_json(&without_assessments(block));
        }
        json
    }

    fn non_tool_message(&mut self, role: Role, message: &Value) {
        self.begin();
        let content = content(message);
        let extra = &message["additional_kwargs"];
        let blocks: Vec<_> = items(content).iter().map(Block::read).collect();
        let thought = [message, extra].map(|holder| plain_text(first(holder, THOUGHT_KEYS)));
        let is_repeated = |thought: &String| {
            content == thought
                || blocks.iter().any(|b| matches!(b, Block::Thought(t) if t == thought))
        };
        if let Some(thought) = thought.iter().find(|t| !t.is_empty() && !is_repeated(t)) {
            self.thought(thought);
        }
        let mut ids_in_content = std::collections::HashSet::new();
        for (block, raw) in blocks.into_iter().zip(items(content)) {
            let block = match block {
                // Content that is one object with no type is a structured reply.
                Block::Unknown(json) if content.is_array() || raw["type"].is_string() => {
                    Block::Text(self.unknown(raw, json, Some(role)))
                }
                block => block,
            };
            if let Block::Call(call, _) = &block {
                ids_in_content.extend(call.id.clone());
            }
            self.block(role, block);
        }
        self.text(role, &plain_text(&message["refusal"]));
        if message["audio"].is_object() {
            self.text(
                role,
                format!("[audio] {}", plain_text(&message["audio"]["transcript"])).trim(),
            );
        }
        // LangChain repeats each call in up to three places.
        let lists = [message, extra].into_iter().flat_map(|m| CALL_KEYS.iter().map(|&key| &m[key]));
        let calls = lists.map(|list| super::decoded(list)).find(|list| has_calls(list));
        let calls = calls.iter().flat_map(|list| items(list));
        for call in calls.chain(items(&message["invalid_tool_calls"])).map(block::call) {
            if call.id.as_ref().is_none_or(|id| !ids_in_content.contains(id)) {
                self.call(role, call);
            }
        }
    }

    fn tool_message(&mut self, message: &Value) {
        let content = content(message);
        let id =
            name_of(first(message, CALL_ID_KEYS)).or_else(|| name_of(&message["tool_call_ids"][0]));
        if id.is_none()
            && content.as_array().is_some_and(|blocks| blocks.iter().any(block::is_result_block))
        {
            for block in items(content) {
                match Block::read(block) {
                    result @ Block::Result { .. } => self.block(Role::Tool, result),
                    _ => self.text_message(Role::Tool, &plain_text(block)),
                }
            }
            return;
        }
        let name = first(message, &["name", "function", "tool_name", "toolName"]).as_str();
        let name = name.or(message["tool_call"]["function"].as_str());
        self.result(id, name, &with_error(plain_text(content), message));
    }

    fn block(&mut self, role: Role, block: Block) {
        match block {
            Block::Text(text) | Block::Unknown(text) => self.text(role, &text),
            Block::Thought(thought) if role == Role::Agent => self.thought(&thought),
            Block::Thought(text) => self.text(role, &text),
            Block::Call(call, result) => {
                let id = call.id.clone();
                let name = call.name.clone();
                self.call(role, call);
                result.inspect(|text| self.result(id, Some(&name), text));
            }
            Block::Result { call_id, name, text } => self.result(call_id, name.as_deref(), &text),
        }
    }
}

pub(super) fn content(message: &Value) -> &Value {
    let is_blank = |value: &&Value| value.is_null() || *value == "";
    let keys = CONTENT_KEYS.iter().chain(&["action", "output", "result"]);
    keys.map(|&key| &message[key]).find(|value| !is_blank(value)).unwrap_or(&Value::Null)
}

/// Exports of tables write "no calls" as an empty string, list or object.
fn has_calls(list: &Value) -> bool {
    items(list)
        .iter()
        .any(|call| *call != "" && call.as_object().is_none_or(|call| !call.is_empty()))
}

#[cfg(test)]
mod tests;
