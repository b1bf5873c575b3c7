//! One request to an OpenAI-compatible server, through `async-openai`.
//!
//! Its own retries and error types lose the status of many servers' errors, so a middleware
//! classifies each raw response first, and bodies are plain JSON.

use async_openai::{Client, config::Config, error::OpenAIError, middleware::HttpRequestFactory};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use secrecy::SecretString;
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
    client: Client<Address>,
}

impl Transport {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self> {
        let url = endpoint.url()?;
        // A redirect would send the transcript somewhere that the user did not name.
        let http = http::client(&url, |client| {
            client.timeout(endpoint.timeout).redirect(redirect::Policy::none())
        })?;
        let key = endpoint.api_key.as_deref().unwrap_or_default().trim();
        let address = Address { headers: headers(endpoint, key)?, key: key.into(), url };
        let secrets = secrets(endpoint, &address.url, key);
        let client = Client::build(http.clone(), address).with_http_service(tower::service_fn(
            move |request: HttpRequestFactory| {
                let (http, secrets) = (http.clone(), secrets.clone());
                async move {
                    let answer = exchange(&http, request.build().await?, &secrets).await;
                    answer.map_err(|fault| OpenAIError::Boxed(Box::new(fault)))
                }
            },
        ));
        Ok(Self { client })
    }

    pub(super) async fn send(&self, route: Route, body: &Value) -> Result<Value, Fault> {
        let answer = match route {
            Route::Chat => self.client.chat().create_byot(body).await,
            Route::Embeddings => self.client.embeddings().create_byot(body).await,
        };
        answer
            .map_err(|error| {
                let OpenAIError::Boxed(boxed) = error else { return None };
                boxed.downcast::<Fault>().ok()
            })
            .map_err(|fault| {
                fault.map_or_else(
                    || Fault::new(Class::Failed, "the request cannot be built"),
                    |f| *f,
                )
            })
    }
}

async fn exchange(
    http: &reqwest::Client,
    request: reqwest::Request,
    secrets: &[String],
) -> Result<reqwest::Response, Fault> {
    let response = http.execute(request).await.map_err(|error| Fault::of_transport(&error))?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let body = http::read_body(response, MAX_RESPONSE_BYTES).await;
    let body = body.map_err(|error| Fault::of_body(&error))?;
    let body = String::from_utf8_lossy(&body);
    let Some(fault) = Fault::of_response(status, &headers, body.as_bytes()) else {
        // A placeholder such as `anything` is also a word, which a reply may use.
        let keys = secrets.iter().filter(|secret| looks_generated(secret));
        return Ok(::http::Response::new(json::repair(&redact(&body, keys))).into());
    };
    // Servers echo keys in their errors. The class comes from the body as it was sent.
    let redacted = Fault::of_response(status, &headers, redact(&body, secrets.iter()).as_bytes());
    let message = redacted.map_or_else(|| format!("HTTP {status}"), |fault| fault.message);
    Err(Fault { message, ..fault })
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
    let mut headers = HeaderMap::new();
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

/// Unlike the library's own configuration, it keeps a URL's query and sends no empty key.
struct Address {
    url: Url,
    headers: HeaderMap,
    key: SecretString,
}

impl Config for Address {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        url.into()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        self.url.as_str()
    }

    fn api_key(&self) -> &SecretString {
        &self.key
    }
}
