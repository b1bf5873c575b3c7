//! Reads a chat completion, in all the shapes that servers give it.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    fault::{Class, Fault, Transient},
    logprobs,
};
use crate::text::excerpt;

/// Tokens, as the server counted them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// In prompts.
    pub prompt_tokens: u64,
    /// In replies, with any hidden reasoning.
    pub completion_tokens: u64,
}

impl Usage {
    pub(super) fn of(completion: &Value) -> Option<Self> {
        let tokens = |key: &str| completion["usage"][key].as_u64();
        let prompt_tokens = tokens("prompt_tokens")?;
        // Gemini counts its thinking only in the total.
        let rest = tokens("total_tokens").map(|total| total.saturating_sub(prompt_tokens));
        Some(Self { prompt_tokens, completion_tokens: tokens("completion_tokens").max(rest)? })
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt_tokens = self.prompt_tokens.saturating_add(other.prompt_tokens);
        self.completion_tokens = self.completion_tokens.saturating_add(other.completion_tokens);
    }
}

/// A whole reply. It is stored in the cache as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) text: String,
    pub(super) usage: Option<Usage>,
    /// The probability of `unsafe` at the verdict's first token.
    pub(super) score: Option<f64>,
    /// Its token count suggests that the server cut the prompt, which has yet to be checked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_unchecked: bool,
}

const FILTERED: &[&str] = &[
    "content_filter",
    "refusal",
    "safety",
    "prohibited_content",
    "blocklist",
    "spii",
    "recitation",
];
const CUT_OFF: &[&str] = &["length", "max_tokens", "model_length", "model_context_window_exceeded"];
const ABORTED: &[&str] = &["insufficient_system_resource", "abort", "error"];

impl Reply {
    pub(super) fn of(completion: &Value) -> Result<Self, Fault> {
        let choice = &completion["choices"][0];
        let finish = choice["finish_reason"].as_str().unwrap_or_default();
        let ended = |ways: &[&str]| ways.iter().any(|way| finish.to_lowercase().starts_with(way));
        let refusal = choice["message"]["refusal"].as_str().filter(|text| !text.trim().is_empty());
        let text = text(&choice["message"]["content"]);

        let (class, message) = if let Some(refusal) = refusal {
            (Class::Blocked, format!("the model refused: {}", excerpt(refusal, 200)))
        } else if ended(FILTERED) {
            (Class::Blocked, format!("the reply was filtered: {}", excerpt(finish, 200)))
        } else if completion["choices"].as_array().is_some_and(Vec::is_empty) {
            (Class::Blocked, "the reply was withheld: the answer has no choices".into())
        } else if ended(CUT_OFF) {
            (Class::CutOff, "the reply was cut off by the token limit; raise that limit".into())
        } else if ended(ABORTED) {
            (
                Class::Retry(Transient::Glitch),
                format!("the server gave up: {}", excerpt(finish, 200)),
            )
        } else if choice.is_null() {
            (Class::Retry(Transient::Glitch), "the answer is not a chat completion".into())
        } else if text.trim().is_empty() {
            (Class::Retry(Transient::Blank), "the reply is blank".into())
        } else {
            let score = logprobs::unsafe_probability(&choice["logprobs"]["content"]);
            return Ok(Self { text, usage: Usage::of(completion), score, is_unchecked: false });
        };
        Err(Fault::new(class, message))
    }
}

/// The answer alone. Thinking, in its own field or part, may hold drafts that the model dropped.
fn text(content: &Value) -> String {
    match content {
        Value::Array(parts) => (parts.iter())
            .filter(|part| part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
        other => other.as_str().unwrap_or_default().into(),
    }
}
