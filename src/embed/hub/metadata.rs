//! What the hub says about a file, in the headers of its answers to `HEAD`.

use reqwest::{Response, StatusCode};

use crate::download::{Download, Expected, Failure};

const MAX_REDIRECTS: usize = 10;

#[derive(Default)]
pub(super) struct Metadata {
    pub(super) commit: Option<String>,
    pub(super) expected: Expected,
}

impl Metadata {
    /// A mirror redirects to the hub, and the hub to a store. The first to state a fact is believed.
    pub(super) async fn fetch(mut download: Download<'_>) -> Result<Self, Failure> {
        let mut metadata = Self::default();
        for redirects in 0..MAX_REDIRECTS {
            let response = match download.head().await {
                Err(Failure::Refused(StatusCode::METHOD_NOT_ALLOWED)) => break,
                // A store's signed URL may be for `GET` alone.
                Err(Failure::Refused(_)) if redirects > 0 => break,
                answer => answer?,
            };
            metadata.add(&response);
            match download.redirected(&response) {
                Some(next) if metadata.expected.bytes.is_none() => download = next,
                _ => break,
            }
        }
        Ok(metadata)
    }

    fn add(&mut self, response: &Response) {
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let commit = header("x-repo-commit").and_then(commit_id);
        // A redirect's own headers describe the redirect, and a store's ETag is no checksum.
        let is_file = response.status().is_success();
        let etag =
            header("x-linked-etag").or(header("etag").filter(|_| is_file && commit.is_some()));
        let size = header("x-linked-size").or(header("content-length").filter(|_| is_file));

        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let checksum = etag.and_then(|etag| hexadecimal(etag, &[40, 64]));
        self.commit = self.commit.take().or(commit);
        self.expected.checksum = self.expected.checksum.take().or(checksum);
        self.expected.bytes = size.and_then(|size| size.parse().ok()).filter(|&size| size > 0);
    }
}

/// A Git commit id, if the text is one.
pub(super) fn commit_id(text: &str) -> Option<String> {
    hexadecimal(text.trim(), &[40])
}

fn hexadecimal(text: &str, lengths: &[usize]) -> Option<String> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| text.to_lowercase())
}
