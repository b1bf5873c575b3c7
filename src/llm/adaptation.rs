//! What to change in a request after a server has refused one of its parameters.

use std::fmt;

use serde_json::{Map, Value, json};

/// A change to every later request for one model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Adaptation {
    /// `max_tokens` becomes `max_completion_tokens`.
    RenameCap,
    /// A JSON schema becomes plain JSON mode.
    PlainJson,
    Drop(&'static str),
}

pub(super) const CACHE_OPTIONS: &str = "prompt_cache_options";
pub(super) const CACHE_BREAKPOINT: &str = "prompt_cache_breakpoint";

/// The optional parameters, in the order that they are given up, with the words that name each in an error.
const OPTIONAL: &[(&str, &[&str])] = &[
    ("logprobs", &["logprob"]),
    ("temperature", &["temperature"]),
    (
        "response_format",
        &[
            "response_format",
            "response format",
            "json_schema",
            "json_object",
            "json mode",
            "structured output",
            "response_schema",
            "response_mime_type",
            "grammar",
            "guided",
        ],
    ),
    ("max_tokens", &["max_tokens", "max_output_tokens"]),
    ("max_completion_tokens", &["max_completion_tokens"]),
    ("safety_identifier", &["safety_identifier"]),
    ("prompt_cache_key", &["prompt_cache_key"]),
    (CACHE_OPTIONS, &[CACHE_OPTIONS, CACHE_BREAKPOINT]),
];

impl Adaptation {
    /// What to change in a body that was refused with this message.
    pub(super) fn after_refusal(body: &Map<String, Value>, message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        let is_named = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let (name, _) =
            OPTIONAL.iter().find(|(name, words)| body.contains_key(*name) && is_named(words))?;
        Some(match *name {
            "max_tokens" if message.contains("max_completion_tokens") => Self::RenameCap,
            "response_format" if has_schema(body) => Self::PlainJson,
            name => Self::Drop(name),
        })
    }

    /// Every set of changes that a body allows, for a refusal that names no parameter. Each comes
    /// after its subsets, so the first that works gives up nothing in vain.
    pub(super) fn candidates(body: &Map<String, Value>) -> Vec<Vec<Self>> {
        let mut sets = vec![Vec::new()];
        for &(name, _) in OPTIONAL.iter().filter(|(name, _)| body.contains_key(*name)) {
            let milder = (name == "response_format" && has_schema(body)).then_some(Self::PlainJson);
            let without = sets.clone();
            for change in milder.into_iter().chain([Self::Drop(name)]) {
                sets.extend(without.iter().map(|set| [set.as_slice(), &[change]].concat()));
            }
        }
        sets.split_off(1)
    }

    pub(super) fn apply(self, body: &mut Map<String, Value>) {
        match self {
            Self::RenameCap => {
                let cap = body.shift_remove("max_tokens");
                body.extend(cap.map(|cap| ("max_completion_tokens".into(), cap)));
            }
            Self::PlainJson => {
                if let Some(format) = body.get_mut("response_format") {
                    *format = json!({"type": "json_object"});
                }
            }
            Self::Drop(CACHE_OPTIONS) => {
                body.shift_remove(CACHE_OPTIONS);
                let instructions = body["messages"].pointer_mut("/0/content");
                if let Some(parts) = instructions.filter(|content| content.is_array()) {
                    *parts = parts[0]["text"].take();
                }
            }
            Self::Drop(name) => {
                body.retain(|key, _| key.strip_prefix("top_").unwrap_or(key) != name);
            }
        }
    }
}

fn has_schema(body: &Map<String, Value>) -> bool {
    body.get("response_format").is_some_and(|format| format["type"] == "json_schema")
}

impl fmt::Display for Adaptation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RenameCap => write!(f, "`max_tokens`; sending `max_completion_tokens` instead"),
            Self::PlainJson => write!(f, "a JSON schema; asking for plain JSON instead"),
            Self::Drop(name) => write!(f, "`{name}`; going on without it"),
        }
    }
}
