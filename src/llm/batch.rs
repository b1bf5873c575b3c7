//! OpenAI's batch files: requests out, and results back into the cache.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use reqwest::header::HeaderMap;
use serde_json::{Map, Value, json};

use super::{
    cached::CachedOutcome,
    completion::{Reply, Usage},
    fault::{Class, Fault, Transient},
};
use crate::{Cache, Error, Result, encoding::utf8_reader, error::invalid, files};

const MAX_REQUESTS: usize = 50_000;
const MAX_BYTES: usize = 200_000_000;

/// The requests that a run would have made.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(crate) lines: String,
    pub(crate) requests: usize,
    /// Requests left for another round: a file holds only so many, all for one model.
    pub(crate) left_over: usize,
    /// How many questions it has been given, repeats included.
    pub(crate) deferred: usize,
    keys: HashSet<String>,
    model: Option<Value>,
}

impl Batch {
    pub(super) fn add(&mut self, key: &str, body: &Map<String, Value>) {
        self.deferred += 1;
        if !self.keys.insert(key.into()) {
            return;
        }
        let url = "/v1/chat/completions";
        let line = json!({"custom_id": key, "method": "POST", "url": url, "body": body});
        let model = self.model.get_or_insert_with(|| line["body"]["model"].clone());
        let is_same_model = *model == line["body"]["model"];
        let line = line.to_string() + "\n";
        if is_same_model
            && self.requests < MAX_REQUESTS
            && self.lines.len() + line.len() <= MAX_BYTES
        {
            self.lines += &line;
            self.requests += 1;
        } else {
            self.left_over += 1;
        }
    }
}

/// Refuses to write a batch over anything but an earlier batch.
pub(crate) fn check_destination(path: &Path) -> Result<()> {
    let first_line = || BufReader::new(File::open(path).ok()?).lines().next()?.ok();
    let is_request = |line: String| {
        serde_json::from_str::<Value>(&line)
            .is_ok_and(|line| line["custom_id"].is_string() && line["method"].is_string())
    };
    if files::has_content(path) && !first_line().is_some_and(is_request) {
        return Err(invalid!(
            "{} holds something other than a batch's requests; choose another file",
            path.display()
        ));
    }
    Ok(())
}

/// What a file of results held.
#[derive(Debug, Default)]
pub(crate) struct Imported {
    pub(crate) kept: usize,
    /// The line and cause of each result that will have to be asked for again.
    pub(crate) failed: Vec<(usize, String)>,
}

/// Takes a batch's output or error file into the cache. Replies are checked when they are used.
pub(crate) fn import(path: &Path, cache: &Cache) -> Result<Imported> {
    let file = BufReader::new(utf8_reader(File::open(path).map_err(Error::reading(path))?));
    let mut imported = Imported::default();
    for (line, number) in file.split(b'\n').zip(1..) {
        let line = line.map_err(Error::reading(path))?;

        if line.trim_ascii().is_empty() {
            continue;
        }
        let result: Value = serde_json::from_slice(&line).unwrap_or_default();
        if result["method"].is_string() {
            return Err(invalid!(
                "{} holds a batch's requests, and not its results",
                path.display()
            ));
        }
        match (result["custom_id"].as_str(), outcome(&result)) {
            (None, _) => imported.failed.push((number, "not a batch result".into())),
            (Some(_), Err(fault)) => imported.failed.push((number, fault.message)),
            (Some(key), Ok(stored)) => {
                stored.save(cache, key)?;
                imported.kept += 1;
            }
        }
    }
    Ok(imported)
}

fn outcome(result: &Value) -> Result<CachedOutcome, Fault> {
    let status = result["response"]["status_code"].as_u64().and_then(|s| u16::try_from(s).ok());
    let (status, body) = match &result["response"]["body"] {
        Value::Null => (status.unwrap_or(500), result),
        body => (status.unwrap_or(200), body),
    };
    let fault = Fault::of_response(status, &HeaderMap::new(), body.to_string().as_bytes());
    match fault.map_or_else(|| Reply::of(body), Err) {
        Ok(reply) => Ok(CachedOutcome::Reply(reply)),
        Err(fault) => match fault.class {
            Class::Blocked => Ok(CachedOutcome::Blocked(fault.message)),
            Class::Overflow(overflow) => Ok(CachedOutcome::Overflow(overflow)),
            // Asked again in the same words, it would end the same way.
            Class::CutOff | Class::Retry(Transient::Blank) => Ok(CachedOutcome::Reply(Reply {
                text: String::new(),
                usage: Usage::of(body),
                score: None,
            })),
            _ => Err(fault),
        },
    }
}
