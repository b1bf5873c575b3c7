//! Writes request bodies, and learns which parameters a model refuses.

use serde_json::{Map, Value, json};

use super::{Model, Question, settings::Provider};

/// Sampling for votes, which must be able to differ.
const VOTE_TEMPERATURE: f64 = 0.7;

/// The body of a request before any adaptation. The cache key is made from it.
pub(super) fn request(model: &Model, question: &Question, max_tokens: usize) -> Map<String, Value> {
    let mut body = Map::new();
    let mut set = |name: &str, value: Value| drop(body.insert(name.into(), value));
    set("model", question.model_name(model).into());
    let turns = [
        ("system", &question.system),
        ("user", &question.user),
        ("assistant", &question.assistant),
    ];
    let turns = turns.into_iter().filter(|(_, content)| !content.is_empty());
    set(
        "messages",
        turns.map(|(role, content)| json!({"role": role, "content": content})).collect(),
    );
    set("temperature", if question.vote.is_some() { VOTE_TEMPERATURE } else { 0.0 }.into());
    set("max_tokens", max_tokens.into());
    if question.schema.is_object() {
        let mut schema = question.schema.clone();
        if model.endpoint.provider() != Provider::SelfHosted {
            remove_bounds(&mut schema);
        }
        let schema = json!({"name": question.stage.name(), "strict": true, "schema": schema});
        set("response_format", json!({"type": "json_schema", "json_schema": schema}));
    }
    if question.logprobs {
        set("logprobs", true.into());
        set("top_logprobs", 5.into());
    }
    match model.endpoint.provider() {
        Provider::OpenAi => {
            // With an identifier, an abuse block can apply to this tool and not to the whole organisation.
            set("safety_identifier", "agent-auditor".into());
            set("prompt_cache_key", crate::digest::digest([&question.system])[..32].into());
        }
        Provider::OpenRouter => {
            // Otherwise upstreams ignore parameters, and short contexts lose the prompt's middle.
            set("provider", json!({"require_parameters": true}));
            set("plugins", json!([{"id": "context-compression", "enabled": false}]));
        }
        Provider::Azure | Provider::SelfHosted | Provider::Other => {}
    }
    if model.endpoint.provider() == Provider::OpenAi
        && charges_for_cache_writes(question.model_name(model))
    {
        // By default, it would cache each whole prompt, which is never sent twice.
        body.insert("prompt_cache_options".into(), json!({"mode": "explicit"}));
        body["messages"][0]["content"] = json!([{
            "type": "text",
            "text": body["messages"][0]["content"],
            "prompt_cache_breakpoint": {"mode": "explicit"},
        }]);
    }
    body.extend(model.extra_fields.clone());
    body.retain(|_, value| !value.is_null());
    if body.contains_key("max_completion_tokens") {
        body.shift_remove("max_tokens");
    } else if matches!(model.endpoint.provider(), Provider::OpenAi | Provider::Azure) {
        Adaptation::RenameCap.apply(&mut body);
    }
    body
}

/// OpenAI's models do from GPT-5.6 on.
fn charges_for_cache_writes(model: &str) -> bool {
    let version = model.strip_prefix("gpt-").and_then(|rest| rest.split('-').next());
    let numbers = version.into_iter().flat_map(|version| version.split('.'));
    numbers.map_while(|number| number.parse::<u8>().ok()).ge([5, 6])
}

/// Bounds keep a small model from repeating itself until it is cut off, but hosted APIs refuse them.
fn remove_bounds(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "maxLength" | "maxItems"));
    keywords.values_mut().for_each(remove_bounds);
}

/// A change to every later request, after a server refused one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Adaptation {
    /// `max_tokens` becomes `max_completion_tokens`.
    RenameCap,
    /// A JSON schema becomes plain JSON mode.
    PlainJson,
    Drop(&'static str),
}

/// The optional parameters, in the order that they are dropped, with the words that name each in an error.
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
];

impl Adaptation {
    /// What to change in a body that was refused with this message.
    pub(super) fn after_refusal(body: &Map<String, Value>, message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        let names_any = message.contains("requested parameters");
        let is_named =
            |words: &[&str]| names_any || words.iter().any(|word| message.contains(word));
        let (name, _) =
            OPTIONAL.iter().find(|(name, words)| body.contains_key(*name) && is_named(words))?;
        Some(match *name {
            "max_tokens" if message.contains("max_completion_tokens") => Self::RenameCap,
            "response_format" if body[*name]["type"] == "json_schema" => Self::PlainJson,
            name => Self::Drop(name),
        })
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
            Self::Drop(name) => {
                body.retain(|key, _| key.strip_prefix("top_").unwrap_or(key) != name);
            }
        }
    }
}

impl std::fmt::Display for Adaptation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::RenameCap => write!(f, "`max_tokens`; sending `max_completion_tokens` instead"),
            Self::PlainJson => write!(f, "a JSON schema; asking for plain JSON instead"),
            Self::Drop(name) => write!(f, "`{name}`; going on without it"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Endpoint, llm::Stage};

    fn body(base_url: &str) -> Value {
        let schema = json!({"properties": {"reasoning": {"type": "string", "maxLength": 9}}});
        let question = Question::new(Stage::Judge, "rules".into(), "case".into(), schema);
        request(&Model::new("m", Endpoint::new(base_url)), &question, 100).into()
    }

    #[test]
    fn newer_openai_models_cache_the_instructions_alone() {
        let question = Question::new(Stage::Judge, "rules".into(), "case".into(), json!({}));
        for (name, is_newer) in
            [("gpt-4o", false), ("gpt-5-mini", false), ("gpt-5.6-luna", true), ("gpt-6", true)]
        {
            let body = request(
                &Model::new(name, Endpoint::new("https://api.openai.com/v1")),
                &question,
                9,
            );
            let part = &body["messages"][0]["content"][0];
            assert_eq!(
                part["text"] == "rules" && part["prompt_cache_breakpoint"].is_object(),
                is_newer
            );
            assert_eq!(body.contains_key("prompt_cache_options"), is_newer);
        }
    }

    #[test]
    fn known_hosts_get_the_fields_that_no_error_would_ask_for() {
        let openai = body("https://api.openai.com/v1");
        assert_eq!(openai["max_completion_tokens"], 100);
        assert!(openai["safety_identifier"].is_string() && openai["prompt_cache_key"].is_string());

        let openrouter = body("https://openrouter.ai/api/v1");
        assert_eq!(openrouter["provider"]["require_parameters"], true);
        assert_eq!(openrouter["plugins"][0]["enabled"], false);

        let other = body("http://localhost:11434/v1");
        let fields: Vec<_> = other.as_object().unwrap().keys().collect();
        assert_eq!(fields, ["model", "messages", "temperature", "max_tokens", "response_format"]);
        assert!(
            other.to_string().contains("maxLength") && !openai.to_string().contains("maxLength")
        );
    }
}
