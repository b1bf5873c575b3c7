//! Reads the Responses items of a rollout.

use serde_json::Value;

use super::{
    Reader,
    line::call_id,
    speaker::{self, PROVENANCE_KEY},
};
use crate::{
    Role,
    input::{
        dialect::{call, decoded, items, name_of, plain_text, type_of, without},
        formats::log_steps::{
            account_for_rest, is_failure_code, joined, mark_failure, note, text_of_part,
        },
    },
};

const METADATA_KEYS: &[&str] =
    &[PROVENANCE_KEY, "encrypted_content", "encrypted_function_args", "execution", "namespace"];

/// How the output of a call starts that Codex refused or could not run. A rollout has no flag.
const FAILURES: &[&str] = &[
    "aborted",
    "apply_patch verification failed",
    "approval policy is",
    "command timed out",
    "err: ",
    "exec command rejected",
    "exec_command failed",
    "execution error",
    "failed in sandbox",
    "failed to parse function arguments",
    "patch rejected",
    "rejected by user",
    "Script failed",
    "This action was rejected",
    "tool call error",
    "unsupported call",
    "unsupported custom tool call",
    "user cancelled MCP tool call",
    "user rejected MCP tool call",
    "write_stdin failed",
];

impl Reader<'_> {
    pub(super) fn item(&mut self, item: &Value) {
        self.has_history = true;
        match type_of(item) {
            "message" | "" if item["role"].is_string() => self.message(item),
            "reasoning" => {
                let parts = items(&item["summary"]).iter().chain(items(&item["content"]));
                self.steps.begin();
                self.steps.thought(&joined(parts.map(text_of_part)));
                self.account_for_rest(item, &["summary", "content"]);
            }
            "agent_message" => self.message_from_agent(item),
            "additional_tools" => self.tools.extend_from_slice(items(&item["tools"])),
            "compaction" | "compaction_summary" | "compaction_trigger" | "context_compaction" => {
                self.account_for_rest(item, &[]);
            }
            "configuration_update" | "ghost_snapshot" | "other" => {}
            kind if kind.ends_with("_call") => self.call(item),
            kind if kind.ends_with("_output") => self.output(item),
            _ => self.steps.unplaced(&without(item, &[METADATA_KEYS]).into(), None),
        }
    }

    pub(super) fn message_from_agent(&mut self, message: &Value) {
        let author = name_of(&message["author"]).unwrap_or_else(|| "another agent".into());
        let text = joined(items(&message["content"]).iter().map(text_of_part));
        note(&mut self.steps, &format!("message from {author}"), &text.into());
        self.account_for_rest(message, &["content", "recipient", "other_recipients"]);
    }

    fn message(&mut self, message: &Value) {
        self.steps.begin();
        for (role, text) in speaker::sections(message, self.index) {
            self.steps.text(role, &text);
        }
        for part in items(&message["content"]) {
            if part["text"].is_string() {
                self.account_for_rest(part, &["text"]);
            } else if !speaker::is_content(part) {
                self.account_for_rest(part, &[]);
            }
        }
        self.account_for_rest(message, &["content"]);
    }

    fn call(&mut self, item: &Value) {
        let bare = without(item, &[METADATA_KEYS]).into();
        let mut call = call(&bare);
        if let Some(namespace) = name_of(&item["namespace"]) {
            let separator = if namespace.ends_with('_') { "" } else { "." };
            call.name = format!("{namespace}{separator}{}", call.name);
        }
        self.steps.account_for(&bare, Some(Role::Agent), &[], |steps| {
            steps.call(Role::Agent, call);
            // A tool that the provider runs has no output item.
            let has_failed = item["status"] == "failed";
            if has_failed || !item["result"].is_null() {
                let text = mark_failure(plain_text(&item["result"]), has_failed);
                steps.result(call_id(item), None, &text);
            }
        });
    }

    fn output(&mut self, item: &Value) {
        let output = &item["output"];
        let text = match item.get("tools") {
            Some(tools) => tools.to_string(),
            None => plain_text(output.get("content").unwrap_or(output)),
        };
        let id = call_id(item);
        // A command that outlives its call may fail later, or be killed when Codex exits.
        let is_running = header_lines(&text).any(|line| line.starts_with("Process running"));
        let has_failed = output["success"] == false
            || reports_failure(&text)
            || !is_running && id.as_ref().is_some_and(|id| self.index.failed_calls.contains(id));
        let bare = without(item, &[METADATA_KEYS]).into();
        self.steps.account_for(&bare, Some(Role::Tool), &[], |steps| {
            steps.result(id, None, &mark_failure(text, has_failed));
        });
    }

    fn account_for_rest(&mut self, item: &Value, read: &[&str]) {
        account_for_rest(&mut self.steps, item, &[read, METADATA_KEYS]);
    }
}

/// The lines that Codex writes before a command's own output, which could say anything.
fn header_lines(output: &str) -> impl Iterator<Item = &str> {
    const STARTS: &[&str] = &["Chunk ID:", "Exit code:", "Wall time:"];
    let has_header = STARTS.iter().any(|start| output.starts_with(start));
    output.lines().take_while(move |&line| has_header && line != "Output:")
}

fn reports_failure(output: &str) -> bool {
    let is_refusal = |text: &str| FAILURES.iter().any(|start| text.starts_with(start));
    let is_failure = |line: &str| {
        let code =
            line.strip_prefix("Exit code:").or(line.strip_prefix("Process exited with code"));
        code.is_some_and(is_failure_code) || is_refusal(line)
    };
    let code = decoded(&output.into())["metadata"]["exit_code"].as_i64();
    is_refusal(output) || header_lines(output).any(is_failure) || code.is_some_and(|code| code != 0)
}
