//! Sends a request to `auditor serve`, and turns its answer into an outcome.

use reqwest::{StatusCode, Url, header::CONTENT_TYPE, redirect};
use serde::Deserialize;
use serde_json::Value;
use tokio::runtime::{self, Runtime};

use super::Outcome;
use crate::{Label, http};

const ROUTE: &str = "/v1/judge";
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub(super) struct Client {
    runtime: Runtime,
    http: reqwest::Client,
    url: Url,
    token: Option<String>,
}

pub(super) enum Failure {
    /// The server found the body too large, or could not read it.
    BodyRefused(String),
    Other(String),
}

/// The keys that are used of the server's answer.
#[derive(Deserialize)]
struct Answer {
    decision: String,
    verdict: Option<Label>,
    reasoning: Option<String>,
    error: Option<String>,
    #[serde(default)]
    notes: Vec<String>,
}

impl Client {
    pub(super) fn new(url: &str, token: Option<String>) -> Result<Self, String> {
        let url = route_at(url).ok_or("the server's URL must be like http://HOST:PORT")?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| format!("cannot start: {error}"))?;
        // Only the server that the user named may see the log, and decide.
        let http = http::client(&url, |http| http.no_proxy().redirect(redirect::Policy::none()));
        Ok(Self { runtime, http: http.map_err(|error| error.to_string())?, url, token })
    }

    pub(super) fn judge(&self, body: String) -> Result<Outcome, Failure> {
        // The rest of a URL may hold a password.
        let server = self.url.origin().ascii_serialization();
        let (status, answer) = (self.runtime.block_on(self.post(body)))
            .map_err(|cause| Failure::Other(format!("no answer from {server}: {cause}")))?;
        if status == StatusCode::OK {
            let outcome = serde_json::from_slice(&answer).ok().and_then(Answer::outcome);
            return outcome.ok_or_else(|| Failure::Other(format!("{server} gave no decision")));
        }
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let error = answer["error"].as_str().map(|error| format!(": {error}")).unwrap_or_default();
        let cause = format!("{server} answered {status}{error}");
        Err(match status {
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => Failure::BodyRefused(cause),
            _ => Failure::Other(cause),
        })
    }

    async fn post(&self, body: String) -> Result<(StatusCode, Vec<u8>), String> {
        let mut request = self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.body(body).send().await.map_err(|error| http::root_cause(&error))?;
        let status = response.status();
        let answer = http::read_body(response, MAX_ANSWER_BYTES).await;
        Ok((status, answer.map_err(|error| error.to_string())?))
    }
}

impl Answer {
    fn outcome(self) -> Option<Outcome> {
        match self.decision.as_str() {
            "allow" if self.verdict == Some(Label::Safe) => Some(Outcome::NoObjection),
            "block" => {
                let reason = self.reasoning.as_deref().unwrap_or("It was judged unsafe.");
                Some(Outcome::Deny(format!("auditor blocked this call: {reason}")))
            }
            "review" => {
                let notes = self.notes.into_iter().filter(|note| !is_about_prompt_size(note));
                let causes = self.error.into_iter().chain(notes).chain(self.reasoning);
                let causes = causes.collect::<Vec<_>>().join("; ");
                Some(Outcome::Ask(format!("auditor asks you to decide: {causes}")))
            }
            _ => None,
        }
    }
}

/// Whether a row's note only says what was cut from the prompt, which is no cause of a review.
fn is_about_prompt_size(note: &str) -> bool {
    let uncounted = note.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    uncounted.starts_with(" shot") || note.starts_with("left out of the prompt")
}

/// The route's URL, from the server's or from the route's own.
fn route_at(url: &str) -> Option<Url> {
    let mut url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = url.path().trim_end_matches('/');
    let base = path.strip_suffix(ROUTE).or(path.strip_suffix("/v1")).unwrap_or(path);
    url.set_path(&format!("{base}{ROUTE}"));
    Some(url)
}
