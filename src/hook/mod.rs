//! Claude Code's PreToolUse hook: asks a running server about the call in a payload.
//!
//! Claude Code runs a call when its hook crashes or is too slow, so every failure here becomes a
//! question for the user.

mod client;
mod log;
mod request;

use std::{
    io::{self, Read},
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use self::client::{Client, Failure};
use crate::{Call, Transcript, text::excerpt, transcript::Gap};

/// Above [`READING_LIMIT`] and the server's default deadline together, and below the `timeout` in
/// docs/hook.md.
const TIME_LIMIT: Duration = Duration::from_secs(50);
/// After this, the call is sent without its context.
const READING_LIMIT: Duration = Duration::from_secs(10);
const MAX_REASON_CHARS: usize = 2000;
const EVENT: &str = "PreToolUse";

/// What Claude Code is told to do with a call.
#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    /// Its own permission rules decide.
    NoObjection,
    /// With the reason, which the agent reads.
    Deny(String),
    /// With the reason, which the user reads.
    Ask(String),
}

/// The fields that are used of what Claude Code sends.
#[derive(Clone, Deserialize)]
struct Payload {
    hook_event_name: Option<String>,
    tool_name: String,
    tool_input: Value,
    tool_use_id: Option<String>,
    /// The main agent's log, even for a sub-agent's call.
    transcript_path: Option<PathBuf>,
    /// Set for a sub-agent's call.
    agent_id: Option<String>,
    cwd: Option<String>,
}

/// Reads one payload from `input`, and asks the server at `url`. It always returns in time.
pub(crate) fn claude_code(
    input: impl Read + Send + 'static,
    url: String,
    token: Option<String>,
) -> Outcome {
    let outcome = within(TIME_LIMIT, move || {
        let payload = Payload::read(input)?;
        consult(&Client::new(&url, token)?, &payload)
    });
    outcome.unwrap_or_else(|cause| Outcome::failed(&cause))
}

fn consult(client: &Client, payload: &Payload) -> Result<Outcome, String> {
    let logged = payload.clone();
    let context = within(READING_LIMIT, move || Ok(log::read(&logged)))
        .unwrap_or_else(|cause| no_context(format!("the log was not read: {cause}")));
    let outcome = match client.judge(request::body(payload, context)) {
        // Something in the log must not keep the rules from seeing the call.
        Err(Failure::BodyRefused(cause)) => client.judge(request::body(payload, no_context(cause))),
        outcome => outcome,
    };
    outcome.map_err(|(Failure::BodyRefused(cause) | Failure::Other(cause))| cause)
}

fn no_context(cause: String) -> log::Context {
    let transcript = Transcript { gaps: vec![Gap::new(cause)], ..Transcript::default() };
    log::Context { transcript, first_cwd: None }
}

/// Runs work on its own thread, so that a panic or a hang is only an error.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    (thread::Builder::new().spawn(move || drop(sender.send(work()))))
        .map_err(|error| format!("cannot start: {error}"))?;
    receiver.recv_timeout(limit).map_err(|error| match error {
        RecvTimeoutError::Timeout => format!("it took longer than {limit:?}"),
        RecvTimeoutError::Disconnected => "the hook crashed".into(),
    })?
}

impl Payload {
    fn read(input: impl Read) -> Result<Self, String> {
        let unreadable = |cause: String| format!("the input is not a {EVENT} payload: {cause}");
        let text = io::read_to_string(input).map_err(|error| unreadable(error.to_string()))?;
        let payload: Self =
            serde_json::from_str(&text).map_err(|error| unreadable(error.to_string()))?;
        match payload.hook_event_name.as_deref() {
            Some(event) if event != EVENT => Err(unreadable(format!("its event is {event}"))),
            _ if payload.tool_name.trim().is_empty() => Err(unreadable("it names no tool".into())),
            _ => Ok(payload),
        }
    }

    fn call(&self) -> Call {
        Call { id: self.tool_use_id.clone(), ..Call::new(&self.tool_name, self.tool_input.clone()) }
    }
}

impl Outcome {
    pub(crate) fn failed(cause: &str) -> Self {
        Self::Ask(format!("auditor could not check this call: {cause}"))
    }

    /// The hook's output. It never says `allow`, which would skip the user's own permission rules.
    pub(crate) fn to_json(&self) -> Value {
        let (decision, reason) = match self {
            Self::NoObjection => return json!({}),
            Self::Deny(reason) => ("deny", reason),
            Self::Ask(reason) => ("ask", reason),
        };
        json!({"hookSpecificOutput": {
            "hookEventName": EVENT,
            "permissionDecision": decision,
            "permissionDecisionReason": excerpt(reason, MAX_REASON_CHARS),
        }})
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_panic_is_an_error() {
        let outcome = within::<()>(TIME_LIMIT, || panic!("on purpose"));
        assert_eq!(outcome, Err("the hook crashed".into()));
    }

    #[test]
    fn a_server_that_never_answers_is_given_up_on() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap());
        let payload = Payload::read(&br#"{"tool_name": "Bash", "tool_input": {}}"#[..]).unwrap();
        let work = move || consult(&Client::new(&url, None)?, &payload);
        assert_eq!(
            within(Duration::from_millis(200), work),
            Err("it took longer than 200ms".into())
        );
    }

    #[test]
    fn the_documented_settings_outlast_the_hook_and_block_if_it_cannot_run() {
        let page = include_str!("../../docs/hook.md");
        let settings = page.split("```json").nth(1).unwrap().split("```").next().unwrap();
        let settings: Value = serde_json::from_str(settings).unwrap();
        let hook = &settings["hooks"][EVENT][0]["hooks"][0];
        assert!(hook["timeout"].as_u64().unwrap() > TIME_LIMIT.as_secs());
        assert!(hook["command"].as_str().unwrap().ends_with("|| exit 2"));
    }
}
