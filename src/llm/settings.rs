//! Which endpoint and model to use, and how.

use std::{fmt, time::Duration};

use reqwest::Url;
use serde_json::{Map, Value};

use crate::{Result, error::invalid};

pub(crate) const OPENAI_URL: &str = "https://api.openai.com/v1";

/// An OpenAI-compatible server.
#[derive(Clone)]
#[non_exhaustive]
pub struct Endpoint {
    /// The URL that `/chat/completions` or `/embeddings` is added to.
    pub base_url: String,
    /// A local server needs none.
    pub api_key: Option<String>,
    /// Sent with every request.
    pub headers: Vec<(String, String)>,
    /// The most requests in flight. Fewer are sent while the server is overloaded.
    pub concurrency: usize,
    /// How long one request may take.
    pub timeout: Duration,
    /// How often a request is sent again after a transient failure.
    pub retries: u32,
}

impl Endpoint {
    /// The server at this URL, with no key.
    pub fn new(base_url: impl Into<String>) -> Self {
        Self {
            base_url: base_url.into(),
            api_key: None,
            headers: Vec::new(),
            concurrency: 8,
            timeout: Duration::from_secs(300),
            retries: 11,
        }
    }

    /// The server and key that `OPENAI_BASE_URL` and `OPENAI_API_KEY` name. The default is OpenAI.
    pub fn from_env() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let base_url = variable("OPENAI_BASE_URL").unwrap_or_else(|| OPENAI_URL.into());
        Self { api_key: variable("OPENAI_API_KEY"), ..Self::new(base_url) }
    }

    pub(super) fn url(&self) -> Result<Url> {
        let url = Url::parse(self.base_url.trim()).ok();
        let mut url =
            url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                invalid!("the base URL must start with http:// or https://, as in {OPENAI_URL}")
            })?;
        let path =
            url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        url.set_path(&path);
        Ok(url)
    }

    /// The URL without its user, password and query, any of which may be a key.
    pub(crate) fn public_url(&self) -> String {
        self.url().map_or_else(
            |_| "(not a URL)".into(),
            |url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'),
        )
    }

    /// A regional host, such as `eu.api.openai.com`, is its provider's too.
    pub(super) fn provider(&self) -> Provider {
        let host = format!(".{}", self.host());
        let is_in = |domains: &[&str]| domains.iter().any(|domain| host.ends_with(domain));
        if is_in(&[".api.openai.com"]) {
            Provider::OpenAi
        } else if is_in(&[".openrouter.ai"]) {
            Provider::OpenRouter
        } else if is_in(&[".azure.us", ".azure.cn"]) {
            Provider::Azure
        } else {
            self.provider_in_cache_keys()
        }
    }

    /// The provider as release 0.1.0 knew it, which is part of the keys in users' caches.
    pub(super) fn provider_in_cache_keys(&self) -> Provider {
        match self.host().as_str() {
            "api.openai.com" => Provider::OpenAi,
            "openrouter.ai" => Provider::OpenRouter,
            host if host.ends_with(".azure.com") => Provider::Azure,
            _ if self.url().is_ok_and(|url| url.scheme() == "http") => Provider::SelfHosted,
            _ => Provider::Other,
        }
    }

    fn host(&self) -> String {
        self.url().ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("base_url", &self.public_url()).finish_non_exhaustive()
    }
}

/// The servers that need request fields which no error would ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Provider {
    OpenAi,
    Azure,
    OpenRouter,
    /// Reached without TLS, and so most likely llama.cpp, Ollama or vLLM.
    SelfHosted,
    Other,
}

/// A chat model at an [`Endpoint`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model {
    /// The name that the server knows it by.
    pub name: String,
    /// Where it is served.
    pub endpoint: Endpoint,
    /// A cheaper model at the same endpoint, for tagging.
    pub tag_model: Option<String>,
    /// How many tokens the prompt and the reply may hold together.
    pub context_window: usize,
    /// A fixed cap on a reply's tokens. Without one, the cap rises for a reply that needs it.
    pub max_tokens: Option<usize>,
    /// Fields added to every request. A null removes one of ours.
    pub extra_fields: Map<String, Value>,
    /// What the model costs.
    pub price: Option<Price>,
    /// What the tagging model costs, where that differs.
    pub tag_price: Option<Price>,
    /// Stop before spending more than this, in the currency of the price, over all of an
    /// [`Auditor`](crate::Auditor)'s runs.
    pub max_cost: Option<f64>,
    /// Stop before sending more requests than this, retries included, over all of those runs.
    pub max_requests: Option<u64>,
}

impl Model {
    /// A model with a context window of 128,000 tokens and no limit on spending.
    pub fn new(name: impl Into<String>, endpoint: Endpoint) -> Self {
        Self {
            name: name.into(),
            endpoint,
            tag_model: None,
            context_window: 128_000,
            max_tokens: None,
            extra_fields: Map::new(),
            price: None,
            tag_price: None,
            max_cost: None,
            max_requests: None,
        }
    }

    pub(crate) fn name_for(&self, stage: Stage) -> &str {
        self.tag_model.as_ref().filter(|_| stage == Stage::Tag).unwrap_or(&self.name)
    }

    /// What these tokens cost in a stage, where there is a price.
    pub(crate) fn cost(&self, stage: Stage, usage: super::Usage) -> Option<f64> {
        let price = if stage == Stage::Tag { self.tag_price.or(self.price) } else { self.price };
        price.map(|price| price.of(usage))
    }
}

/// What a million tokens cost, in any currency.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Price {
    /// For the prompt.
    pub input: f64,
    /// For the reply, with any hidden reasoning.
    pub output: f64,
}

impl Price {
    /// The prices of a million tokens in and out.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, output }
    }

    pub(crate) fn of(self, usage: super::Usage) -> f64 {
        (self.input * usage.prompt_tokens as f64 + self.output * usage.completion_tokens as f64)
            / 1e6
    }
}

/// What a model is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    Tag,
    Explain,
    Guidelines,
    Judge,
    Guard,
    Findings,
}

impl Stage {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tag => "tag",
            Self::Explain => "explain",
            Self::Guidelines => "guidelines",
            Self::Judge => "judge",
            Self::Guard => "guard",
            Self::Findings => "findings",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_public_url_holds_no_credentials() {
        let endpoint = Endpoint::new("https://me:pw@example.com/v1/chat/completions/?key=secret");
        assert_eq!(endpoint.public_url(), "https://example.com/v1");
    }
}
