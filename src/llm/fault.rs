//! Classifying a server's errors, which is done only here. docs/endpoints.md lists the cases.

use std::{
    io,
    time::{Duration, SystemTime},
};

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{http, input::json, text::excerpt};

/// One request's failure, and what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(super) struct Fault {
    pub(super) class: Class,
    /// Our words, then a colon and the server's.
    pub(super) message: String,
    /// How long the server asked us to wait.
    pub(super) wait: Option<Duration>,
    /// Whether the model may have worked on the request, though no completion came back.
    pub(super) may_be_billed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    /// The same request may work later.
    Retry(Transient),
    /// The request was refused as written. It may work without one of its parameters.
    Refused,
    /// A router has no upstream that takes every parameter, and does not say which is in the way.
    Unroutable,
    /// The prompt does not fit the context window.
    Overflow(Overflow),
    /// The reply did not fit its cap.
    CutOff,
    /// A content filter or the model declined.
    Blocked,
    /// Declined under a rule that can cost the whole account its access.
    Flagged,
    /// This request will not work, though others may.
    Failed,
    /// No request will work. It holds the next step for the user.
    Fatal(&'static str),
    /// The run was stopping, so the request was not made or not waited for.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transient {
    RateLimit,
    Overload,
    Timeout,
    Unreachable,
    Blank,
    Glitch,
}

/// The token counts that an overflow error gave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Overflow {
    pub(crate) window: Option<usize>,
    pub(crate) prompt: Option<usize>,
}

/// Ends our words in the message of a [`Class::Flagged`], which is all that the cache keeps of it.
pub(super) const FLAGGED: &str = ", flagged by abuse checks";
const TIMED_OUT: &str = "no answer within the time limit";
const CHECK_KEY: &str = "check OPENAI_API_KEY";
const CHECK_CREDIT: &str = "check the account's credit and spending limits";
const CHECK_MODEL: &str =
    "check `Model::name`, and that `Endpoint::base_url` ends as the server expects, often /v1";
const ASK_PROVIDER: &str =
    "the provider's abuse checks may have suspended the account; ask it before sending more";

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit_balance",
    "credit balance",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "billing_hard_limit",
    "insufficient balance",
];
const FILTERED: &[&str] = &[
    "content_filter",
    "content_policy_violation",
    "invalid_prompt",
    "content exists risk",
    "prohibited_content",
    "moderation",
    "flagged",
];
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "context window",
    "context length",
    "context size",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "request too large",
    "too large to process",
    "string_above_max_length",
];
const UNKNOWN_MODEL: &[&str] = &[
    "model_not_found",
    "deploymentnotfound",
    "model not exist",
    "not a valid model",
    "invalid model",
    "unknown model",
];
const BAD_KEY: &[&str] =
    &["invalid_api_key", "api_key_invalid", "api key not valid", "valid api key"];

impl Fault {
    pub(super) fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, message: message.into(), wait: None, may_be_billed: false }
    }

    pub(super) fn possibly_billed(self) -> Self {
        Self { may_be_billed: true, ..self }
    }

    pub(super) fn stopped() -> Self {
        Self::new(Class::Stopped, "the run stopped")
    }

    /// Classifies an HTTP response. `None` means that it is not an error.
    pub(super) fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let succeeded = (200..300).contains(&status);
        let json = match json::parse(body, 1) {
            Ok(json) => json,
            Err(_) if succeeded => {
                let fault = Self::new(Class::Retry(Transient::Glitch), "the answer is not JSON");
                return Some(fault.possibly_billed());
            }
            Err(_) => String::from_utf8_lossy(body).into(),
        };
        // Gemini wraps its errors in an array, and older vLLM has no `error` key.
        let json = json.get(0).unwrap_or(&json);
        let error =
            [&json["error"], &json["choices"][0]["error"]].into_iter().find(|e| !e.is_null());
        // vLLM's batch runner wraps its errors once more.
        let error =
            error.map(|error| error.get("error").filter(|e| e.is_object()).unwrap_or(error));
        let (status, error) = match error {
            None if succeeded => return None,
            // OpenRouter has already sent 200 when its upstream fails.
            Some(error) if succeeded => {
                let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
                (code.unwrap_or(500), error)
            }
            _ => (status, error.unwrap_or(json)),
        };
        let words = words(error);
        let wait = http::retry_after(headers, SystemTime::now());
        let class = match (
            classify(status, error, &words.to_lowercase(), wait),
            headers.get("x-should-retry"),
        ) {
            (Class::Retry(_), Some(advice)) if advice == "false" => Class::Failed,
            (Class::Refused | Class::Failed, Some(advice)) if advice == "true" => {
                Class::Retry(Transient::Glitch)
            }
            (class, _) => class,
        };
        // A gateway that times out leaves the model behind it working.
        let may_be_billed = matches!(status, 408 | 504 | 524) || succeeded && status >= 500;
        let flagged = if class == Class::Flagged { FLAGGED } else { "" };
        let message = format!("HTTP {status}{flagged}: {}", excerpt(&words, 400));
        Some(Self { class, message, wait, may_be_billed })
    }

    pub(super) fn of_transport(error: &reqwest::Error) -> Self {
        let (transient, what) = if error.is_connect() {
            (Transient::Unreachable, "cannot connect")
        } else if error.is_timeout() {
            (Transient::Timeout, TIMED_OUT)
        } else {
            (Transient::Glitch, "the connection broke")
        };
        let message = format!("{what}: {}", http::root_cause(error));
        Self { may_be_billed: !error.is_connect(), ..Self::new(Class::Retry(transient), message) }
    }

    /// A failure while the body was read. OpenRouter sends spaces until its upstream is done.
    pub(super) fn of_body(error: &io::Error) -> Self {
        let (class, what) = match error.kind() {
            io::ErrorKind::TimedOut => (Class::Retry(Transient::Timeout), TIMED_OUT),
            io::ErrorKind::FileTooLarge => (Class::Failed, "the answer broke off"),
            _ => (Class::Retry(Transient::Glitch), "the answer broke off"),
        };
        Self::new(class, format!("{what}: {error}")).possibly_billed()
    }
}

fn classify(status: u16, error: &Value, words: &str, wait: Option<Duration>) -> Class {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    match status {
        300..400 => {
            Class::Fatal("redirects are not followed; give the final URL as `Endpoint::base_url`")
        }
        401 | 407 => Class::Fatal(CHECK_KEY),
        402 if wait.is_some() => Class::Retry(Transient::RateLimit),
        402 => Class::Fatal(CHECK_CREDIT),
        _ if says(NO_CREDIT) => Class::Fatal(CHECK_CREDIT),
        _ if says(&["cyber_policy"]) => Class::Flagged,
        403 if says(&["temporarily blocked"]) => Class::Fatal(ASK_PROVIDER),
        400..429 if says(FILTERED) || error["metadata"]["reasons"].is_array() => Class::Blocked,
        // llama.cpp aborts every running request when their shared context fills up.
        500 if says(&["context size has been exceeded"]) => Class::Retry(Transient::Overload),
        _ if status == 413 || says(TOO_LONG) => Class::Overflow(overflow(error, words)),
        // OpenAI's way to refuse them for some models.
        403 if says(&["logprob"]) => Class::Refused,
        403 => Class::Fatal(CHECK_KEY),
        404 if says(&["requested parameters"]) => Class::Unroutable,
        404 | 405 | 501 => Class::Fatal(CHECK_MODEL),
        408 | 504 => Class::Retry(Transient::Overload),
        409 | 425 => Class::Retry(Transient::Glitch),
        429 => Class::Retry(Transient::RateLimit),
        503 | 529 => Class::Retry(Transient::Overload),
        _ if says(BAD_KEY) => Class::Fatal(CHECK_KEY),
        _ if says(UNKNOWN_MODEL) => Class::Fatal(CHECK_MODEL),
        500.. => Class::Retry(Transient::Glitch),
        _ if says(&["output limit was reached"]) => Class::CutOff,
        400 | 422 => Class::Refused,
        _ => Class::Failed,
    }
}

/// An error's own text. Fields that echo the request are left out.
fn words(error: &Value) -> String {
    let filters = error["innererror"]["content_filter_result"].as_object().into_iter().flatten();
    let categories = filters.filter(|(_, result)| result["filtered"] == true);
    let mut words: Vec<&str> = categories.map(|(name, _)| name.as_str()).collect();
    words.extend(
        error["metadata"]["reasons"].as_array().into_iter().flatten().filter_map(Value::as_str),
    );
    words.extend(
        ["code", "type", "param", "message", "detail"]
            .iter()
            .filter_map(|&key| error[key].as_str()),
    );
    // FastAPI servers list each invalid field.
    for detail in error["detail"].as_array().into_iter().flatten() {
        let place = detail["loc"].as_array().into_iter().flatten();
        words.extend(place.chain([&detail["msg"]]).filter_map(Value::as_str));
    }
    words.extend([error, &error["metadata"]["raw"]].into_iter().filter_map(Value::as_str));
    words.join(", ")
}

fn overflow(error: &Value, words: &str) -> Overflow {
    let field = |key: &str| error[key].as_u64().and_then(|number| usize::try_from(number).ok());
    let after = |phrases: &[&str]| {
        let rest = phrases.iter().find_map(|phrase| Some(words.split_once(phrase)?.1))?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    let window =
        ["context length is ", "tokens > ", "tokens allowed (", "context size (", "batch size: "];
    let prompt = ["resulted in ", "request has ", "too long: ", "token count (", "input ("];
    Overflow {
        window: field("n_ctx").or_else(|| after(&window)),
        prompt: field("n_prompt_tokens").or_else(|| after(&prompt)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overflow_errors_give_their_token_counts() {
        for body in [
            r#"{"error": {"message": "This model's maximum context length is 4096 tokens. However, your messages resulted in 9000 tokens."}}"#,
            r#"{"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 4096}}"#,
            r#"{"error": {"message": "prompt is too long: 9000 tokens > 4096 maximum"}}"#,
            r#"[{"error": {"message": "The input token count (9000) exceeds the maximum number of tokens allowed (4096)."}}]"#,
            r#"{"error": {"message": "input (9000 tokens) is too large to process. increase the physical batch size (current batch size: 4096)"}}"#,
        ] {
            let fault = Fault::of_response(400, &HeaderMap::new(), body.as_bytes()).unwrap();
            let counts = Overflow { window: Some(4096), prompt: Some(9000) };
            assert_eq!(fault.class, Class::Overflow(counts), "{body}");
        }
    }
}
