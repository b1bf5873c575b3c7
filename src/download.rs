//! Downloads a file: with retries, from where an earlier try ended, and checked before it is kept.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use reqwest::{
    Method, RequestBuilder, Response, StatusCode, Url,
    header::{CONTENT_RANGE, LOCATION, RANGE},
    redirect,
};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::{Error, Progress, digest::hex, files, http, text::roughly, threads};

/// How many tries in a row may bring no new bytes.
const ATTEMPTS: u32 = 5;
/// Hugging Face counts requests over five minutes.
const MAX_WAIT: Duration = Duration::from_secs(300);
/// For a file whose size is not known.
const MAX_BYTES: u64 = 4 << 30;

/// A file on a server.
pub(crate) struct Download<'a> {
    pub(crate) url: Url,
    /// A bearer token. It does not follow a redirect to another host.
    pub(crate) token: Option<String>,
    pub(crate) progress: &'a dyn Progress,
}

/// What is known of a file's content beforehand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expected {
    /// In hexadecimal: a SHA-256, or a Git blob id.
    pub(crate) checksum: Option<String>,
    pub(crate) bytes: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The server answered with this status, and would do so again.
    #[error("HTTP {0}")]
    Refused(StatusCode),
    /// The server was not reached, for this cause.
    #[error("{0}")]
    Unreachable(String),
    /// The server has the file, and a later try may get it.
    #[error("{cause}")]
    Transient { cause: String, wait: Option<Duration> },
    #[error("what was sent does not have the file's checksum and size")]
    Corrupt,
    /// A fault on this machine.
    #[error(transparent)]
    Local(#[from] Error),
}

impl Download<'_> {
    /// The answer to a `HEAD` request, which may be a redirect.
    pub(crate) async fn head(&self) -> Result<Response, Failure> {
        let request = || self.request(Method::HEAD, redirect::Policy::none());
        self.with_retries(|| async { accepted(send(request()?).await?) }, || 0).await
    }

    /// Where this answer redirects to, if it does.
    pub(crate) fn redirected(&self, response: &Response) -> Option<Self> {
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let url = self.url.join(location).ok().filter(|_| response.status().is_redirection())?;
        let token = self.token.clone().filter(|_| url.origin() == self.url.origin());
        Some(Self { url, token, progress: self.progress })
    }

    /// Makes `path` the expected file. Until it is whole and checked, it is `scratch` with the
    /// extension `.incomplete`. Processes take turns, so only one downloads it.
    pub(crate) async fn save(
        &self,
        expected: &Expected,
        path: &Path,
        scratch: &Path,
    ) -> Result<(), Failure> {
        let scratch = files::destination(scratch).map_err(Error::writing(scratch))?;
        let _lock = self.lock(scratch.with_added_extension("lock")).await?;
        if expected.is_met_by(path).await {
            return Ok(());
        }
        let partial = scratch.with_added_extension("incomplete");
        let attempt = || async {
            // An earlier process may have been killed just before the rename.
            if !(expected.bytes.is_some() && expected.is_met_by(&partial).await) {
                let outcome = self.append(expected, &partial).await;
                self.progress.end();
                outcome?;
            }
            if expected.is_met_by(&partial).await {
                return Ok(());
            }
            fs::remove_file(&partial).map_err(Error::writing(&partial))?;
            Err(Failure::Corrupt)
        };
        match self.with_retries(attempt, || size_of(&partial)).await {
            // The server has sent a part, so it has the file.
            Err(failure @ (Failure::Unreachable(_) | Failure::Refused(_)))
                if size_of(&partial) > 0 =>
            {
                Err(transient(failure.to_string()))
            }
            outcome => outcome,
        }?;
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        Ok(folder.and_then(|()| fs::rename(&partial, path)).map_err(Error::writing(path))?)
    }

    /// Adds the rest of the file to what `partial` holds.
    async fn append(&self, expected: &Expected, partial: &Path) -> Result<(), Failure> {
        let limit = expected.bytes.unwrap_or(MAX_BYTES);
        let mut done = size_of(partial);
        let mut request = self.request(Method::GET, redirect::Policy::default())?;
        if (1..limit).contains(&done) {
            request = request.header(RANGE, format!("bytes={done}-"));
        }
        let response = send(request).await?;
        if response.status() == StatusCode::RANGE_NOT_SATISFIABLE && done > 0 {
            return Ok(());
        }
        let mut response = accepted(response)?;
        // A server may ignore the range, and send the whole file.
        let range = response.headers().get(CONTENT_RANGE).map(|range| range.as_bytes());
        if !range.is_some_and(|range| range.starts_with(format!("bytes {done}-").as_bytes())) {
            done = 0;
        }
        let file = File::options()
            .create(true)
            .write(true)
            .append(done > 0)
            .truncate(done == 0)
            .open(partial);
        let mut file = file.map_err(Error::writing(partial))?;

        let kilobytes = |bytes: u64| (bytes / 1000) as usize;
        self.progress.begin("downloading, kB", kilobytes(expected.bytes.unwrap_or_default()));
        self.progress.advance(kilobytes(done));
        while done <= limit
            && let Some(chunk) = response.chunk().await.map_err(|error| broken(&error))?
        {
            file.write_all(&chunk).map_err(Error::writing(partial))?;
            self.progress.advance(kilobytes(done + chunk.len() as u64) - kilobytes(done));
            done += chunk.len() as u64;
        }
        Ok(file.sync_all().map_err(Error::writing(partial))?)
    }

    /// A try that gets further than any before it, as `received` says, is not counted.
    async fn with_retries<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        attempt: impl Fn() -> F,
        received: impl Fn() -> u64,
    ) -> Result<T, Failure> {
        let mut furthest = received();
        let mut failures = 0;
        let mut was_corrupt = false;
        loop {
            let failure = match attempt().await {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            failures = if received() > furthest { 1 } else { failures + 1 };
            furthest = furthest.max(received());
            let asked = match failure {
                Failure::Transient { wait, .. } if failures < ATTEMPTS => wait,
                // On a machine with no network, more tries would only delay the fallback.
                Failure::Unreachable(_) if failures < 2 => None,
                // It may have been the part from an earlier try, so the file is fetched whole, once.
                Failure::Corrupt if !was_corrupt => {
                    was_corrupt = true;
                    furthest = 0;
                    None
                }
                _ => return Err(failure),
            };
            let wait = asked.unwrap_or(Duration::from_millis(250 << failures)).min(MAX_WAIT);
            if wait.as_secs() >= 2 {
                self.progress.note(&format!("{failure}; trying again in {}", roughly(wait)));
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// Polls, since a blocked thread could not be interrupted.
    async fn lock(&self, path: PathBuf) -> Result<File, Failure> {
        let file = File::create(&path).map_err(Error::writing(&path))?;
        // Where a file system has no locks, the checksum still keeps a mixed file out.
        let is_held = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if is_held() {
            self.progress.note("waiting for another process that downloads the same file");
            while is_held() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(file)
    }

    fn request(
        &self,
        method: Method,
        redirects: redirect::Policy,
    ) -> Result<RequestBuilder, Failure> {
        let client = http::client(&self.url, |client| {
            client.redirect(redirects).read_timeout(Duration::from_secs(120))
        })?;
        let request = client.request(method, self.url.clone());
        Ok(self.token.iter().fold(request, RequestBuilder::bearer_auth))
    }
}

impl Expected {
    /// Whether a file exists, and has all that is known of it.
    pub(crate) async fn is_met_by(&self, path: &Path) -> bool {
        let Some(size) = fs::metadata(path).ok().map(|metadata| metadata.len()) else {
            return false;
        };
        if self.bytes.is_some_and(|bytes| bytes != size) {
            return false;
        }
        let Some(checksum) = self.checksum.clone() else { return true };
        let path = path.to_owned();
        let matches = move || {
            let is = |digest: io::Result<String>| digest.is_ok_and(|digest| digest == checksum);
            match checksum.len() {
                64 => is(digest(Sha256::new(), &path)),
                // Some mirrors give the plain SHA-1 in place of the blob id.
                _ => {
                    is(digest(Sha1::new_with_prefix(format!("blob {size}\0")), &path))
                        || is(digest(Sha1::new(), &path))
                }
            }
        };
        threads::run(matches).await.unwrap_or(false)
    }
}

fn digest(mut hasher: impl Digest + Write, path: &Path) -> io::Result<String> {
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(hex(&hasher.finalize()))
}

fn size_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    request.send().await.map_err(|error| {
        if error.is_connect() || error.is_builder() {
            Failure::Unreachable(http::root_cause(&error))
        } else {
            broken(&error)
        }
    })
}

fn accepted(response: Response) -> Result<Response, Failure> {
    let status = response.status();
    match status.as_u16() {
        ..400 => Ok(response),
        408 | 429 | 500.. => Err(Failure::Transient {
            cause: format!("HTTP {status}"),
            wait: http::retry_after(response.headers(), SystemTime::now())
                .or_else(|| rate_limit_reset(&response)),
        }),
        _ => Err(Failure::Refused(status)),
    }
}

/// Hugging Face gives the seconds to wait as `t`, in a header such as `RateLimit: "api";r=0;t=55`.
fn rate_limit_reset(response: &Response) -> Option<Duration> {
    let header = response.headers().get("ratelimit")?.to_str().ok()?;
    let seconds = header.split(';').find_map(|part| part.trim().strip_prefix("t=")?.parse().ok());
    seconds.filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS).map(Duration::from_secs)
}

fn broken(error: &reqwest::Error) -> Failure {
    transient(format!("the connection broke: {}", http::root_cause(error)))
}

fn transient(cause: String) -> Failure {
    Failure::Transient { cause, wait: None }
}
