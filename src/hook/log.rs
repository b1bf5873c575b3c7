//! Reads a call's context from the logs that Claude Code is still writing.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use memchr::memmem;
use serde_json::value::RawValue;

use super::Payload;
use crate::{Reader, Transcript, transcript::Gap};

/// Claude Code buffers its log, so the hook may start before the latest lines are written, or the
/// file exists. This is how long it waits for the call's own line, which need not come at all.
const FLUSH_WAIT: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How many levels of folders below `subagents` are searched. A workflow's agents have their own.
const MAX_FOLDER_DEPTH: usize = 3;

pub(super) struct Context {
    /// What could not be read is among its gaps.
    pub(super) transcript: Transcript,
    /// The working directory in which the log began.
    pub(super) first_cwd: Option<String>,
}

/// The main agent's log, merged with the caller's own if that is a sub-agent.
pub(super) fn read(payload: &Payload) -> Context {
    let mut context = Context { transcript: Transcript::default(), first_cwd: None };
    let mut lines = Vec::new();
    let logs = flushed_logs(payload);
    let has_call = logs.iter().flatten().any(|log| names_call(log, payload));
    for log in logs {
        match log {
            Ok(log) => {
                let whole = whole_lines(&log);
                append_lines(whole, &mut lines);
                // Unless the log has reached the call, the rest may be the user's words.
                if whole.len() < log.len() && !has_call {
                    context.transcript.gaps.push(Gap::new("the log's last line is half written"));
                }
            }
            Err(cause) => context.transcript.gaps.push(Gap::new(cause)),
        }
    }
    if lines.is_empty() {
        return context;
    }
    for entry in Reader::from_bytes("the log", lines) {
        match entry {
            Ok(record) => {
                let cwd = record.meta.get("cwd").and_then(|cwd| cwd.as_str());
                context.first_cwd = context.first_cwd.or(cwd.map(Into::into));
                context.transcript.steps.extend(record.transcript.steps);
                context.transcript.gaps.extend(record.transcript.gaps);
            }
            Err(unreadable) => context.transcript.gaps.push(Gap::new(unreadable.to_string())),
        }
    }
    context
}

fn flushed_logs(payload: &Payload) -> Vec<Result<Vec<u8>, String>> {
    let Some(path) = &payload.transcript_path else {
        return vec![Err("the payload names no log".into())];
    };
    let path = &match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.clone(),
    };
    let has_call =
        |log: &Vec<u8>| payload.tool_use_id.is_none() || names_call(whole_lines(log), payload);
    let started = Instant::now();
    loop {
        let mut logs = vec![read_file(path)];
        if let Some(agent) = &payload.agent_id {
            let folder = path.with_extension("").join("subagents");
            let own = find(&folder, &format!("agent-{agent}.jsonl"), MAX_FOLDER_DEPTH);
            logs.push(own.map_or(Err("the sub-agent has no log".into()), |own| read_file(&own)));
        }
        let is_flushed = logs.iter().all(Result::is_ok) && logs.iter().flatten().any(has_call);
        if is_flushed || started.elapsed() > FLUSH_WAIT {
            return logs;
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn names_call(log: &[u8], payload: &Payload) -> bool {
    payload.tool_use_id.as_ref().is_some_and(|id| memmem::rfind(log, id.as_bytes()).is_some())
}

/// A log without its last line, if that is half written.
fn whole_lines(log: &[u8]) -> &[u8] {
    let last_line = memchr::memrchr(b'\n', log).map_or(0, |end| end + 1);
    if fields(&log[last_line..]).is_some() { log } else { &log[..last_line] }
}

fn find(folder: &Path, name: &str, depth: usize) -> Option<PathBuf> {
    let paths: Vec<_> = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path()).collect();
    let here = paths.iter().find(|path| path.file_name() == Some(name.as_ref()));
    here.cloned().or_else(|| paths.iter().find_map(|path| find(path, name, depth.checked_sub(1)?)))
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let read = || {
        // A pipe or a device may never end.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let log = fs::read(path)?;
        if whole_lines(&log).trim_ascii().is_empty() {
            Err(io::Error::other("it is empty"))
        } else {
            Ok(log)
        }
    };
    read().map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

/// Gives every line the same session id. The reader makes one transcript for each id, and a resumed
/// log may have several. A damaged or untyped line is left for the reader to report.
fn append_lines(log: &[u8], lines: &mut Vec<u8>) {
    let id = serde_json::from_str::<&RawValue>(r#""log""#).ok();
    for line in log.split(|&byte| byte == b'\n') {
        let typed = fields(line).filter(|fields| fields.contains_key("type"));
        let renamed = typed.zip(id).and_then(|(mut fields, id)| {
            fields.insert("sessionId".into(), id);
            serde_json::to_vec(&fields).ok()
        });
        lines.extend_from_slice(renamed.as_deref().unwrap_or(line));
        lines.push(b'\n');
    }
}

fn fields(line: &[u8]) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_slice(line).ok()
}
