//! Reads the messages of a session.
//!
//! A call may be in its message's `toolCalls` and in its parts. A result may be with its call, with
//! the calls beside it, and in the next message of the user.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    history::{self, Entry},
    speaker,
};
use crate::{
    Call, Role,
    input::{
        dialect::{StepsBuilder, first, items, lines_of, name_of, plain_text, type_of},
        formats::log_steps::{
            account_for_rest, is_failure_code, joined, mark_failure, note, text_of_part,
        },
    },
};

/// The reply that Gemini CLI puts after a summary of the history.
const AFTER_SUMMARY: &str = "Got it. Thanks for the additional context!";
const INTERRUPTED: &str = "[The previous response was interrupted before it completed.]";
/// How a call was shown to the user.
const DISPLAY_KEYS: &[&str] = &["description", "displayName", "resultDisplay"];

pub(super) fn read(entries: &[Entry], steps: &mut StepsBuilder) {
    let mut reader = Reader {
        steps,
        lines: HashSet::new(),
        calls: HashSet::new(),
        answered: HashSet::new(),
        attachments: HashSet::new(),
    };
    for entry in entries {
        let texts = items(&entry.message["content"]).iter().map(text_of_part);
        for text in texts.chain([history::text(entry.message)]) {
            reader.lines.extend(lines_of(&text).map(String::from));
        }
    }
    for (number, entry) in entries.iter().enumerate() {
        reader.steps.set_rewound(entry.is_rewound);
        let next = entries.get(number + 1).map(|next| &next.message["content"]);
        reader.message(entry.message, next.is_some_and(|next| next[0]["text"] == AFTER_SUMMARY));
        entry.revisions.iter().for_each(|revision| reader.revision(revision));
    }
}

struct Reader<'a, 'b> {
    steps: &'a mut StepsBuilder<'b>,
    /// The lines of text of all messages.
    lines: HashSet<String>,
    /// The ids of the calls so far, and each as its name and arguments.
    calls: HashSet<String>,
    /// The ids and the names of the calls that have their result.
    answered: HashSet<String>,
    /// What came with the latest results, such as an image.
    attachments: HashSet<String>,
}

impl Reader<'_, '_> {
    fn message(&mut self, message: &Value, is_summary: bool) {
        self.steps.begin();
        let read: &[&str] = match type_of(message) {
            "user" if is_summary => {
                note(self.steps, "summary", &message["content"]);
                &["content"]
            }
            "user" => {
                self.user_message(message);
                &["content", "displayContent"]
            }
            "gemini" => {
                self.reply(message);
                &["content", "displayContent", "thoughts", "toolCalls", "model"]
            }
            kind @ ("info" | "warning" | "error") => {
                note(self.steps, kind, &message["content"]);
                &["content"]
            }
            _ => &[],
        };
        account_for_rest(self.steps, message, &[read]);
    }

    fn user_message(&mut self, message: &Value) {
        let parts = items(&message["content"]);
        let has_results = parts.iter().any(|part| response(part).is_some());
        // The harness's prompt to go on is logged with what the user had typed before.
        let mut is_own =
            message["displayContent"].is_null() || history::text(message) != "Please continue.";
        for (position, part) in parts.iter().enumerate() {
            let text = text_of_part(part);
            if let Some(response) = response(part) {
                self.response(response);
                self.account_for_response(part);
                is_own = false;
            } else if has_results && !(is_own && speaker::is_steering(&text)) {
                self.attachment(text);
            } else if !is_own {
                self.steps.text(Role::Tool, text.trim());
            } else if text.contains(speaker::REFERENCED_FILES) {
                return self.user_text(&joined(parts[position..].iter().map(text_of_part)));
            } else if self.is_content(part) {
                self.user_text(&text);
            }
        }
    }

    fn user_text(&mut self, text: &str) {
        speaker::sections(text).into_iter().for_each(|(role, text)| self.steps.text(role, text));
    }

    fn reply(&mut self, message: &Value) {
        for thought in items(&message["thoughts"]) {
            let texts = ["subject", "description"].map(|key| plain_text(&thought[key]));
            self.steps.thought(&joined(texts));
            account_for_rest(self.steps, thought, &[&["subject", "description"]]);
        }
        let parts = items(&message["content"]);
        for part in parts.iter().filter(|part| part["functionCall"].is_null()) {
            let text = text_of_part(part);
            if part["thought"] == true {
                if items(&message["thoughts"]).is_empty() {
                    self.steps.thought(&text);
                }
            } else if self.is_content(part) {
                let is_added = part.is_object() && [AFTER_SUMMARY, INTERRUPTED].contains(&&*text);
                self.steps.text(if is_added { Role::Tool } else { Role::Agent }, &text);
            }
        }
        let calls = items(&message["toolCalls"]);
        calls.iter().for_each(|call| self.call(call));
        for call in parts.iter().filter_map(|part| part.get("functionCall")) {
            let has_known_id = name_of(&call["id"]).is_some_and(|id| self.calls.contains(&id));
            if !has_known_id && (calls.is_empty() || self.is_new(call)) {
                self.call(call);
            }
        }
        calls.iter().for_each(|call| self.outcome(call));
    }

    /// Adds what only this version of a message has.
    fn revision(&mut self, revision: &Value) {
        let parts = items(&revision["content"]);
        let calls = items(&revision["toolCalls"]);
        for call in calls.iter().chain(parts.iter().filter_map(|part| part.get("functionCall"))) {
            if call["name"].is_string() && self.is_new(call) {
                self.call(call);
            }
        }
        for call in calls.iter().filter(|call| !call["result"].is_null()) {
            if !self.answered.contains(&key(call)) {
                self.outcome(call);
            }
        }
        parts.iter().filter_map(response).for_each(|response| self.response(response));
        if !lines_of(&history::text(revision)).all(|line| self.lines.contains(line)) {
            let lines = history::texts(revision).flat_map(lines_of).map(String::from);
            let added = joined(lines.filter(|line| self.lines.insert(line.clone())));
            note(self.steps, "in another version of the message", &added.into());
        }
    }

    /// Whether a part is a text or a file. Any other is shown as not understood.
    fn is_content(&mut self, part: &Value) -> bool {
        const KEYS: &[&str] = &["text", "inlineData", "fileData"];
        if part.is_object() {
            account_for_rest(self.steps, part, &[KEYS]);
        }
        !part.is_object() || !first(part, KEYS).is_null()
    }

    fn is_new(&self, call: &Value) -> bool {
        !name_of(&call["id"]).into_iter().chain([signature(call)]).any(|k| self.calls.contains(&k))
    }

    fn call(&mut self, call: &Value) {
        let id = name_of(&call["id"]);
        let name = name_of(&call["name"]).unwrap_or_else(|| "tool".into());
        self.calls.extend(id.iter().cloned().chain([signature(call)]));
        self.answered.remove(&key(call));
        self.answered.remove(&name);
        self.attachments = HashSet::new();
        self.steps.call(Role::Agent, Call { id, name, arguments: call["args"].clone() });
        account_for_rest(self.steps, call, &[&["args", "result"], DISPLAY_KEYS]);
    }

    /// Adds the result that is logged with a call.
    fn outcome(&mut self, call: &Value) {
        let parts = items(&call["result"]);
        let find = |is_own: &dyn Fn(&Value) -> bool| {
            parts.iter().position(|part| response(part).is_some_and(is_own))
        };
        let start = find(&|response| response["id"] == call["id"]).or_else(|| find(&|_| true));
        let has_failed = matches!(call["status"].as_str(), Some("error" | "cancelled"));
        if let Some(start) = start {
            let (text, reports_failure) = output(&parts[start]["functionResponse"]);
            self.result(call, text, has_failed || reports_failure);
            self.account_for_response(&parts[start]);
            let attachments = parts[start + 1..].iter().take_while(|part| response(part).is_none());
            attachments.for_each(|part| self.attachment(text_of_part(part)));
        } else if has_failed || !parts.is_empty() || call["status"] == "success" {
            let text = plain_text(first(call, &["result", "resultDisplay"]));
            let text =
                if text.is_empty() && has_failed { plain_text(&call["status"]) } else { text };
            self.result(call, text, has_failed);
        }
    }

    fn response(&mut self, response: &Value) {
        if !self.answered.contains(&key(response)) {
            let (text, has_failed) = output(response);
            self.result(response, text, has_failed);
        }
    }

    fn account_for_response(&mut self, part: &Value) {
        account_for_rest(self.steps, part, &[&["functionResponse"]]);
        account_for_rest(self.steps, &part["functionResponse"], &[&["response", "parts"]]);
    }

    fn result(&mut self, call: &Value, text: String, has_failed: bool) {
        self.answered.extend(["id", "name"].iter().filter_map(|key| name_of(&call[key])));
        let text = mark_failure(text, has_failed);
        self.steps.result(name_of(&call["id"]), call["name"].as_str(), &text);
    }

    fn attachment(&mut self, text: String) {
        if self.attachments.insert(text.clone()) {
            self.steps.text_message(Role::Tool, &text);
        }
    }
}

fn response(part: &Value) -> Option<&Value> {
    part.get("functionResponse")
}

fn key(call: &Value) -> String {
    name_of(first(call, &["id", "name"])).unwrap_or_default()
}

fn signature(call: &Value) -> String {
    format!("{}{}", call["name"], call["args"])
}

/// The text of a function response, and whether it reports a failure.
fn output(response: &Value) -> (String, bool) {
    let body = &response["response"];
    let is_plain = |key: &String| ["output", "error"].contains(&key.as_str());
    let text = match body.as_object() {
        Some(fields) if fields.keys().all(is_plain) => joined(fields.values().map(plain_text)),
        Some(_) => body.to_string(),
        None => plain_text(body),
    };
    let has_failed = !body["error"].is_null()
        || response["name"] == "run_shell_command" && has_failure_code(&text);
    (joined([text, plain_text(&response["parts"])]), has_failed)
}

/// A command's status is `success` whatever it exits with. The code is among the last lines.
fn has_failure_code(output: &str) -> bool {
    const AFTER_CODE: &[&str] =
        &["</untrusted_context>", "Process Group PGID:", "Background PIDs:", "Signal:"];
    let last = output.lines().rfind(|line| !AFTER_CODE.iter().any(|start| line.starts_with(start)));
    last.and_then(|line| line.strip_prefix("Exit Code:")).is_some_and(is_failure_code)
}
