//! One request to an OpenAI-compatible server. Bodies are plain JSON, since servers differ.

use reqwest::{
    Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use serde_json::Value;

use super::{
    Endpoint,
    fault::{Class, Fault},
    settings::Provider,
};
use crate::{Result, error::invalid, http, input::json};

const MAX_RESPONSE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    Chat,
    Embeddings,
}

pub(super) struct Transport {
    client: reqwest::Client,
    base_url: Url,
    headers: HeaderMap,
    secrets: Vec<String>,
}

impl Transport {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self> {
        let base_url = endpoint.url()?;
        if endpoint.timeout.is_zero() {
            return Err(invalid!("`Endpoint::timeout` must be a number of seconds above 0"));
        }
        // A redirect would send the transcript somewhere that the user did not name.
        let client = http::client(&base_url, |client| {
            client.timeout(endpoint.timeout).redirect(redirect::Policy::none())
        })?;
        let key = endpoint.api_key.as_deref().unwrap_or_default().trim();
        let secrets = secrets(endpoint, &base_url, key);
        Ok(Self { client, base_url, headers: headers(endpoint, key)?, secrets })
    }

    pub(super) async fn send(&self, route: Route, body: &Value) -> Result<Value, Fault> {
        let request = self.client.post(self.url(route)).headers(self.headers.clone());
        let response = request.body(body.to_string()).send().await;
        let response = response.map_err(|error| Fault::of_transport(&error))?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = http::read_body(response, MAX_RESPONSE_BYTES).await;
        let body = body.map_err(|error| Fault::of_body(&error))?;
        let body = String::from_utf8_lossy(&body);
        let Some(fault) = Fault::of_response(status, &headers, body.as_bytes()) else {
            // A placeholder such as `anything` is also a word, which a reply may use.
            let keys = self.secrets.iter().filter(|secret| looks_generated(secret));
            return serde_json::from_str(&json::repair(&redact(&body, keys)))
                .map_err(|_| Fault::new(Class::Failed, "the answer is not JSON"));
        };
        // Servers echo keys in their errors. The class comes from the body as it was sent.
        let redacted = redact(&body, self.secrets.iter());
        let redacted = Fault::of_response(status, &headers, redacted.as_bytes());
        let message = redacted.map_or_else(|| format!("HTTP {status}"), |fault| fault.message);
        Err(Fault { message, ..fault })
    }

    /// It keeps the base URL's query, which Azure needs.
    fn url(&self, route: Route) -> Url {
        let route = match route {
            Route::Chat => "chat/completions",
            Route::Embeddings => "embeddings",
        };
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{route}", self.base_url.path().trim_end_matches('/')));
        url
    }
}

fn redact<'a>(text: &str, secrets: impl Iterator<Item = &'a String>) -> String {
    secrets.fold(text.into(), |text, secret| text.replace(secret, "[key]"))
}

/// Whether a value is long and mixes letters with digits, as real keys do and words do not.
fn looks_generated(secret: &str) -> bool {
    secret.len() >= 20
        && secret.contains(|c: char| c.is_ascii_digit())
        && secret.contains(|c: char| c.is_ascii_alphabetic())
}

/// Every value that may be a credential. Short values are placeholders such as `ollama` or `EMPTY`.
fn secrets(endpoint: &Endpoint, url: &Url, key: &str) -> Vec<String> {
    let headers = endpoint.headers.iter().filter_map(|(_, value)| value.split(' ').next_back());
    let given = headers.chain(url.password()).map(str::to_owned);
    let others = given.chain(url.query_pairs().map(|(_, value)| value.into_owned()));
    let others = others.filter(|value| value.len() >= 12);
    others.chain(Some(key.to_owned()).filter(|key| key.len() >= 8)).collect()
}

fn headers(endpoint: &Endpoint, key: &str) -> Result<HeaderMap> {
    let mut headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let mut add = |name: &str, value: &str| {
        let name = HeaderName::try_from(name.trim()).ok()?;
        let mut value = HeaderValue::try_from(value.trim()).ok()?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Some(())
    };
    if !key.is_empty() {
        add(AUTHORIZATION.as_str(), &format!("Bearer {key}"))
            .ok_or_else(|| invalid!("the API key holds a character that HTTP cannot carry"))?;
        if endpoint.provider() == Provider::Azure {
            add("api-key", key);
        }
    }
    for ((name, value), number) in endpoint.headers.iter().zip(1..) {
        add(name, value).ok_or_else(|| invalid!("header {number} is not a valid HTTP header"))?;
    }
    Ok(headers)
}
