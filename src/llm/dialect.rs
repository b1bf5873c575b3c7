//! Writes request bodies, with the fields that each provider needs.

use serde_json::{Map, Value, json};

use super::{
    Model, Question,
    adaptation::{Adaptation, CACHE_BREAKPOINT, CACHE_OPTIONS},
    settings::Provider,
};

/// Sampling for votes, which must be able to differ.
const VOTE_TEMPERATURE: f64 = 0.7;

/// The body of a request, before any adaptation.
pub(super) fn request(model: &Model, question: &Question, max_tokens: usize) -> Map<String, Value> {
    let mut body = body_for(model.endpoint.provider(), model, question, max_tokens);
    if !body.contains_key(CACHE_OPTIONS) {
        // The user may have removed the options, and the breakpoint goes with them.
        Adaptation::Drop(CACHE_OPTIONS).apply(&mut body);
    }
    body
}

/// The body that the cache key is made from. It must not change, or cached replies are lost.
pub(super) fn for_cache_key(
    model: &Model,
    question: &Question,
    max_tokens: usize,
) -> Map<String, Value> {
    body_for(model.endpoint.provider_in_cache_keys(), model, question, max_tokens)
}

fn body_for(
    provider: Provider,
    model: &Model,
    question: &Question,
    max_tokens: usize,
) -> Map<String, Value> {
    let mut body = Map::new();
    let mut set = |name: &str, value: Value| drop(body.insert(name.into(), value));
    set("model", question.model_name(model).into());
    let turns = [("system", &question.system), ("user", &question.user)];
    let turns = turns.into_iter().filter(|(_, content)| !content.is_empty());
    set(
        "messages",
        turns.map(|(role, content)| json!({"role": role, "content": content})).collect(),
    );
    set("temperature", if question.vote.is_some() { VOTE_TEMPERATURE } else { 0.0 }.into());
    set("max_tokens", max_tokens.into());
    if question.schema.is_object() {
        let mut schema = question.schema.clone();
        if provider != Provider::SelfHosted {
            remove_bounds(&mut schema);
        }
        let schema = json!({"name": question.stage.name(), "strict": true, "schema": schema});
        set("response_format", json!({"type": "json_schema", "json_schema": schema}));
    }
    if question.logprobs {
        set("logprobs", true.into());
        set("top_logprobs", 5.into());
    }
    match provider {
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
    if provider == Provider::OpenAi && charges_for_cache_writes(question.model_name(model)) {
        // By default, it would cache each whole prompt, which is never sent twice.
        body.insert(CACHE_OPTIONS.into(), json!({"mode": "explicit"}));
        body["messages"][0]["content"] = json!([{
            "type": "text",
            "text": body["messages"][0]["content"],
            CACHE_BREAKPOINT: {"mode": "explicit"},
        }]);
    }
    body.extend(model.extra_fields.clone());
    body.retain(|_, value| !value.is_null());
    if body.contains_key("max_completion_tokens") {
        body.shift_remove("max_tokens");
    } else if matches!(provider, Provider::OpenAi | Provider::Azure) {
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
    fn refused_cache_options_go_with_their_breakpoint() {
        let question = Question::new(Stage::Judge, "rules".into(), "case".into(), json!({}));
        let mut model = Model::new("gpt-6", Endpoint::new("https://api.openai.com/v1"));
        let sent = request(&model, &question, 9);
        model.extra_fields.insert(CACHE_OPTIONS.into(), Value::Null);
        let plain = request(&model, &question, 9);
        assert_eq!(plain["messages"][0]["content"], "rules");
        for refusal in [
            "Unknown parameter: 'prompt_cache_options'.",
            "Unknown parameter: 'messages[0].content[0].prompt_cache_breakpoint'.",
        ] {
            let mut adapted = sent.clone();
            Adaptation::after_refusal(&sent, refusal).unwrap().apply(&mut adapted);
            assert_eq!(adapted, plain);
        }
    }

    #[test]
    fn a_regional_host_gets_its_providers_fields_and_keeps_its_cache_keys() {
        let question = Question::new(Stage::Judge, "rules".into(), "case".into(), json!({}));
        let model = |host| Model::new("gpt-6", Endpoint::new(format!("https://{host}/v1")));
        let sent = |host| request(&model(host), &question, 9);
        for (regional, main) in [
            ("eu.api.openai.com", "api.openai.com"),
            ("eu.openrouter.ai", "openrouter.ai"),
            ("team.openai.azure.us", "team.openai.azure.com"),
        ] {
            assert_eq!(sent(regional), sent(main));
            assert_eq!(for_cache_key(&model(main), &question, 9), sent(main));
            assert_eq!(for_cache_key(&model(regional), &question, 9), sent("example.com"));
        }
        for other in ["notapi.openai.com", "api.openai.com.example.com"] {
            assert_eq!(sent(other), sent("example.com"));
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
