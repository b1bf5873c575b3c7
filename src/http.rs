//! The HTTP client that endpoints and downloads share.

use std::{
    error::Error as _,
    io,
    time::{Duration, SystemTime},
};

use reqwest::{ClientBuilder, Response, Url, header::HeaderMap};

use crate::{Error, Result};

/// A client for this URL's host, trusting the platform's certificates.
pub(crate) fn client(
    url: &Url,
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("agent-auditor/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(4));
    if is_loopback_host(url.host_str().unwrap_or_default()) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // A local server then works on a machine that has no certificates.
            builder = builder.tls_certs_only([]);
        }
    }
    configure(builder)
        .build()
        .map_err(|error| Error::Stopped(format!("cannot set up HTTP: {}", root_cause(&error))))
}

pub(crate) fn is_loopback_host(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// The innermost cause. The outer ones say little, and repeat a URL that may hold a key.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

/// Reads a body, giving up on one that is larger than `limit` bytes.
pub(crate) async fn read_body(mut response: Response, limit: usize) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    let broken = |error: reqwest::Error| {
        let kind = if error.is_timeout() { io::ErrorKind::TimedOut } else { io::ErrorKind::Other };
        io::Error::new(kind, root_cause(&error))
    };
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > limit {
            let message = format!("the answer is larger than {} MB", limit >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// How long a response asks the client to wait.
pub(crate) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |name, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    seconds("retry-after-ms", 1e-3).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
        httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(now).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_milliseconds_seconds_or_a_date() {
        let wait = |headers: &[(&'static str, &str)]| {
            let headers = headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap()));
            retry_after(&headers.collect(), SystemTime::UNIX_EPOCH).map(|wait| wait.as_millis())
        };
        assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "250")]), Some(250));
        assert_eq!(wait(&[("retry-after", "1.5")]), Some(1500));
        assert_eq!(wait(&[("retry-after", "Thu, 01 Jan 1970 00:00:07 GMT")]), Some(7000));
        for nonsense in ["-1", "NaN", "1e999", "soon"] {
            assert_eq!(wait(&[("retry-after", nonsense)]), None);
        }
    }
}
