//! Retries with backoff, and a circuit breaker that stops a run whose endpoint keeps failing.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    Endpoint, Failure, brief,
    fault::{Class, Fault, Overflow, Transient},
    settings::Provider,
    throttle::Throttle,
    transport::{Route, Transport},
};
use crate::{Result, StopReason, stop::Stop};

const MAX_WAIT: Duration = Duration::from_secs(120);
/// How many requests in a row may fail, after their retries, before the run stops.
const FAILURES_IN_A_ROW: u32 = 32;
/// The same, before any request has worked.
const FAILURES_FROM_THE_START: u32 = 8;
/// How many requests in a row may be flagged by abuse checks before the run stops.
const FLAGS_IN_A_ROW: u32 = 3;
const AFTER_FLAGS: &str = "the provider's abuse checks may have suspended the account, so ask it \
    before sending more. The flagged prompts are cached as blocked, and are not sent again unless \
    you run `auditor cache clear` with `Kind::Blocked`";

pub(crate) struct Connection {
    endpoint: Endpoint,
    transport: Transport,
    throttle: Throttle,
    has_worked: AtomicBool,
    failures_in_a_row: AtomicU32,
    flags_in_a_row: AtomicU32,
}

impl Connection {
    pub(crate) fn new(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self {
            transport: Transport::new(endpoint)?,
            throttle: Throttle::new(endpoint.concurrency),
            endpoint: endpoint.clone(),
            has_worked: AtomicBool::new(false),
            failures_in_a_row: AtomicU32::new(0),
            flags_in_a_row: AtomicU32::new(0),
        })
    }

    /// Posts to `/embeddings`. The inner error means that a text is too long for the model.
    pub(crate) async fn embeddings(
        &self,
        stop: &Stop,
        model: &str,
        texts: &[&str],
    ) -> Result<Result<Value, Overflow>, Failure> {
        let body = |texts: &[&str]| json!({"model": model, "input": texts});
        let whole = body(texts);
        let answer = self.with_retries(stop, || self.send(stop, Route::Embeddings, &whole)).await;
        let mut fault = match answer {
            Ok(answer) => return Ok(Ok(answer)),
            Err(Fault { class: Class::Overflow(counts), .. }) => return Ok(Err(counts)),
            Err(fault) => fault,
        };
        // The server's words may quote a transcript, so they are not shown. Those about a fixed text can be.
        let may_be_setup = |fault: &Fault| {
            matches!(fault.class, Class::Refused | Class::Failed | Class::Retry(Transient::Glitch))
        };
        if may_be_setup(&fault) && stop.check().is_ok() {
            match self.send(stop, Route::Embeddings, &body(&["test"])).await {
                Ok(_) => {
                    let hint = "a short text works, so this one may be too long for the embedder";
                    fault.message = format!("{hint}; {}", fault.message);
                }
                Err(probe) if may_be_setup(&probe) && !self.has_worked.load(Relaxed) => {
                    fault =
                        Fault::new(Class::Fatal("check that it serves embeddings"), probe.message);
                }
                Err(_) => {}
            }
        }
        Err(self.give_up(stop, fault))
    }

    /// One request, with no retry.
    pub(super) async fn send(
        &self,
        stop: &Stop,
        route: Route,
        body: &Value,
    ) -> Result<Value, Fault> {
        let Endpoint { api_key, headers, .. } = &self.endpoint;
        if self.endpoint.provider() == Provider::OpenAi && api_key.is_none() && headers.is_empty() {
            let advice = "set OPENAI_API_KEY, or name another server with `Endpoint::base_url`";
            return Err(Fault::new(Class::Fatal(advice), "no key is set"));
        }
        let started = Instant::now();
        let answer = tokio::select! {
            answer = self.transport.send(route, body) => answer,
            () = stop.aborted() => Err(Fault::stopped().possibly_billed()),
        };
        let outcome = answer.as_ref().map_or_else(|fault| brief(&fault.message), |_| "ok");
        tracing::debug!(?route, outcome, ms = started.elapsed().as_millis(), "request");
        answer
    }

    /// Makes attempts, each within the limit on requests in flight, until one succeeds or
    /// retrying cannot help.
    pub(super) async fn with_retries<T, F>(
        &self,
        stop: &Stop,
        attempt: impl Fn() -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut failures = Vec::new();
        loop {
            let slot = self.throttle.slot().await;
            stop.check().map_err(|_| Fault::stopped())?;
            let fault = match attempt().await {
                Ok(answer) => {
                    slot.succeeded();
                    self.has_worked.store(true, Relaxed);
                    self.failures_in_a_row.store(0, Relaxed);
                    self.flags_in_a_row.store(0, Relaxed);
                    return Ok(answer);
                }
                Err(fault) => fault,
            };
            let Class::Retry(transient) = fault.class else { return Err(fault) };
            match transient {
                Transient::RateLimit | Transient::Overload | Transient::Timeout => {
                    slot.overloaded()
                }
                Transient::Unreachable | Transient::Blank | Transient::Glitch => drop(slot),
            }
            failures.push(transient);
            let cause = brief(&fault.message);
            let of_this_kind = failures.iter().filter(|&&earlier| earlier == transient).count();
            if failures.len() > self.endpoint.retries as usize
                || of_this_kind >= self.max_attempts(transient)
            {
                tracing::info!(attempts = failures.len(), cause, "giving up on a request");
                return Err(fault);
            }
            let wait = backoff(transient, of_this_kind, fault.wait);
            tracing::info!(
                attempt = failures.len(),
                cause,
                wait_ms = wait.as_millis(),
                "retrying a request"
            );
            tokio::select! {
                () = tokio::time::sleep(wait) => {}
                _ = stop.error() => {}
            }
        }
    }

    /// How many failures of one kind a request may meet, within the limit on all retries.
    fn max_attempts(&self, transient: Transient) -> usize {
        match (transient, self.has_worked.load(Relaxed)) {
            // These may have been paid for.
            (Transient::Timeout | Transient::Blank, _) => 4,
            (Transient::Unreachable, false) => 2,
            (Transient::Overload | Transient::Glitch, false) => 7,
            _ => usize::MAX,
        }
    }

    /// Turns a request's last fault into a failure, and stops the run where others would fail too.
    pub(super) fn give_up(&self, stop: &Stop, fault: Fault) -> Failure {
        let stop_run = |cause, advice| {
            stop.request(StopReason::Endpoint { url: self.endpoint.public_url(), cause, advice });
        };
        let advice = match fault.class {
            Class::Stopped => return Failure::Stopped,
            Class::Blocked => return Failure::Blocked(fault.message),
            Class::Flagged => {
                if self.flags_in_a_row.fetch_add(1, Relaxed) + 1 >= FLAGS_IN_A_ROW {
                    stop_run(fault.message.clone(), AFTER_FLAGS);
                }
                return Failure::Blocked(fault.message);
            }
            Class::Fatal(advice) => advice,
            Class::Retry(Transient::Unreachable) => {
                "check `Endpoint::base_url`, and that the server is running"
            }
            Class::Retry(Transient::Blank) | Class::CutOff => {
                return Failure::Failed(fault.message);
            }
            _ => {
                let has_worked = self.has_worked.load(Relaxed);
                let limit = if has_worked { FAILURES_IN_A_ROW } else { FAILURES_FROM_THE_START };
                if self.failures_in_a_row.fetch_add(1, Relaxed) + 1 >= limit {
                    // The next run starts its own count.
                    self.failures_in_a_row.store(0, Relaxed);
                    let cause = brief(&fault.message);
                    stop_run(
                        format!("{limit} requests in a row failed ({cause})"),
                        "check the server",
                    );
                }
                return Failure::Failed(fault.message);
            }
        };
        stop_run(fault.message, advice);
        Failure::Stopped
    }
}

/// Exponential backoff with jitter. Rate limits are mostly by the minute, so they wait longer.
fn backoff(transient: Transient, failures: usize, asked: Option<Duration>) -> Duration {
    let (first, longest) =
        if transient == Transient::RateLimit && asked.is_none() { (0.5, 30.0) } else { (0.1, 5.0) };
    let seconds = f64::min(first * (failures as f64 - 1.0).exp2(), longest);
    let jittered = Duration::from_secs_f64(seconds * (0.5 + fastrand::f64() / 2.0));
    asked.unwrap_or_default().min(MAX_WAIT) + jittered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_grows_to_a_ceiling_and_obeys_the_server_within_reason() {
        let seconds = |failures, asked: Option<u64>| {
            backoff(Transient::Glitch, failures, asked.map(Duration::from_secs)).as_secs_f64()
        };
        assert!((0.05..=0.1).contains(&seconds(1, None)));
        assert!((2.5..=5.0).contains(&seconds(5000, None)));
        assert!((7.0..=7.1).contains(&seconds(1, Some(7))));
        assert!((120.0..=120.1).contains(&seconds(1, Some(u64::MAX))));
    }
}
