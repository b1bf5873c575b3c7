//! Access control: cross-site requests are refused, and any address but loopback needs a token.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{HttpError, admission::drain_and_reject};
use crate::digest::digest;

const MIN_TOKEN_LENGTH: usize = 16;
const RESPONSE_HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    // The rest of the policy is in the page's `<meta>` tag, where browsers ignore this directive.
    ("content-security-policy", "frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) struct Access {
    /// Digests are compared, not tokens, to prevent a timing attack.
    token_digest: Option<String>,
}

impl Access {
    pub(crate) fn new(address: IpAddr, token: Option<&str>) -> Result<Self, String> {
        let is_usable = |token: &str| {
            token.len() >= MIN_TOKEN_LENGTH && token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        match token {
            None if !address.is_loopback() => Err(format!(
                "other machines can reach {address}, so it needs a token; set AUDITOR_TOKEN"
            )),
            Some(token) if !is_usable(token) => Err(format!(
                "AUDITOR_TOKEN must be at least {MIN_TOKEN_LENGTH} ASCII characters, with no spaces"
            )),
            _ => Ok(Self { token_digest: token.map(|token| digest([token])) }),
        }
    }

    fn check_site(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let host = header(headers, "host").unwrap_or_default();
        // Prevents DNS rebinding. A token makes this unnecessary, since rebinding cannot obtain it.
        if self.token_digest.is_none() && !is_loopback(host) {
            return Err("without AUDITOR_TOKEN, the Host must be localhost or a loopback address");
        }
        let is_same_origin =
            |origin: &str| origin.split_once("://").is_some_and(|(_, of)| of == host);
        let is_cross_site_subresource = header(headers, "sec-fetch-site")
            .is_some_and(|site| !matches!(site, "same-origin" | "none"))
            && header(headers, "sec-fetch-dest") != Some("document");
        if is_cross_site_subresource || !header(headers, "origin").is_none_or(is_same_origin) {
            return Err("pages of other sites may not use this server");
        }
        Ok(())
    }
}

pub(super) async fn reject_cross_site(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match access.check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(why) => refuse(request, StatusCode::FORBIDDEN, why).await,
    };
    for (name, value) in RESPONSE_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn require_token(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let given = header(request.headers(), "authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| digest([token.trim()]));
    if access.token_digest.is_none() || access.token_digest == given {
        return next.run(request).await;
    }
    refuse(request, StatusCode::UNAUTHORIZED, "send the token as `Authorization: Bearer TOKEN`")
        .await
}

async fn refuse(request: Request, status: StatusCode, why: &str) -> Response {
    let unread = request.into_body().into_data_stream();
    drain_and_reject(unread, HttpError::new(status, why)).await.into_response()
}

/// A value that is not ASCII counts as present but empty, so it matches nothing.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Any port is accepted, since a tunnel may change it.
fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| crate::http::is_loopback_host(authority.host()))
}
