//! OpenAI's batch files: requests out, and results back into the cache.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    pin::pin,
};

use reqwest::header::HeaderMap;
use serde_json::{Map, Value, json};

use super::{
    cached::CachedOutcome,
    completion::{Reply, Usage},
    fault::{Class, Fault, Transient},
};
use crate::{Cache, Error, Result, encoding::utf8_reader, error::invalid, files, input::json};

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

/// One line of a batch file.
#[derive(Debug)]
pub(crate) struct Request {
    pub(super) key: String,
    pub(super) body: Map<String, Value>,
}

tokio::task_local! {
    /// The requests of the item that is running.
    static HELD: RefCell<Vec<Request>>;
}

/// Runs one of several concurrent items, and holds back its requests. The caller gives them to
/// [`Batch::extend`] in the items' order, so that the file does not depend on timing.
pub(crate) async fn holding_requests<T>(item: impl Future<Output = T>) -> (T, Vec<Request>) {
    let mut scope = pin!(HELD.scope(RefCell::default(), item));
    let output = scope.as_mut().await;
    (output, scope.take_value().unwrap_or_default().into_inner())
}

impl Batch {
    pub(super) fn defer(&mut self, request: Request) {
        self.deferred += 1;
        self.extend(vec![request]);
    }

    /// Adds requests to the file, or to those that the running item holds back.
    pub(crate) fn extend(&mut self, mut requests: Vec<Request>) {
        if HELD.try_with(|held| held.borrow_mut().append(&mut requests)).is_err() {
            requests.into_iter().for_each(|request| self.write(request));
        }
    }

    fn write(&mut self, Request { key, body }: Request) {
        if !self.keys.insert(key.clone()) {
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
    let mut has_result = false;
    for (line, number) in file.split(b'\n').zip(1..) {
        let line = line.map_err(Error::reading(path))?;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let result = match json::parse(&line, number) {
            Ok(result) => result,
            Err(cause) => {
                imported.failed.push((number, cause));
                continue;
            }
        };
        if result["method"].is_string() {
            return Err(invalid!(
                "{} holds a batch's requests, and not its results",
                path.display()
            ));
        }
        let is_answered = result["response"].is_object() || !result["error"].is_null();
        let Some(key) = result["custom_id"].as_str().filter(|_| is_answered) else {
            imported.failed.push((number, "a line lacks the keys of a result".into()));
            continue;
        };
        has_result = true;
        match outcome(&result) {
            Ok(outcome) => {
                outcome.save(cache, key)?;
                imported.kept += 1;
            }
            Err(fault) => imported.failed.push((number, fault.message)),
        }
    }
    // Going on would ask for everything again, at the full price.
    if !has_result && let Some((_, cause)) = imported.failed.first() {
        return Err(invalid!(
            "{} holds no batch result ({cause}); each line must be a JSON object with `custom_id`, \
             and `response` or `error`",
            path.display()
        ));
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
            Class::Blocked | Class::Flagged => Ok(CachedOutcome::Blocked(fault.message)),
            Class::Overflow(overflow) => Ok(CachedOutcome::Overflow(overflow)),
            // Asked again in the same words, it would end the same way.
            Class::CutOff | Class::Retry(Transient::Blank) => Ok(CachedOutcome::Reply(Reply {
                text: String::new(),
                usage: Usage::of(body),
                score: None,
                is_unchecked: false,
            })),
            _ => Err(fault),
        },
    }
}
