//! Admission control: limits on concurrent requests, body size and the time to receive a body.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, BodyDataStream},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::{Instant, timeout, timeout_at},
};

use super::HttpError;
use crate::{input::request::MAX_BODY_BYTES, threads};

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long cancelled work has to give up its place, before its client is answered anyway.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(50);

pub(super) struct Queue(Arc<Semaphore>);

/// A request's place in a queue. It stays taken until all the request's work has ended, even if the
/// client has had its answer or has disconnected.
pub(super) struct Place(Arc<OwnedSemaphorePermit>);

impl Queue {
    pub(super) fn new(capacity: usize) -> Self {
        Self(Arc::new(Semaphore::new(capacity)))
    }

    /// Takes a place and reads the body, unless the queue is full.
    pub(super) async fn admit(&self, body: Body) -> Result<(Place, Vec<u8>), HttpError> {
        let chunks = body.into_data_stream();
        let Ok(permit) = Arc::clone(&self.0).try_acquire_owned() else {
            let busy = HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the queue is full");
            return Err(drain_and_reject(chunks, busy).await);
        };
        let too_slow = |_| HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
        let body = timeout(BODY_TIMEOUT, read(chunks)).await.map_err(too_slow)??;
        Ok((Place(permit.into()), body))
    }
}

impl Place {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> Result<T, HttpError> {
        let permit = Arc::clone(&self.0);
        on_blocking_thread(async move || threads::holding(permit, work()).await).await
    }

    /// Gives `None` at the deadline. The work is cancelled where it next waits.
    pub(super) async fn run_until<T: Send + 'static>(
        &self,
        deadline: Instant,
        work: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> Result<Option<T>, HttpError> {
        let running = self.run(async move || timeout_at(deadline, work()).await.ok());
        timeout_at(deadline + CANCEL_TIMEOUT, running).await.unwrap_or(Ok(None))
    }
}

/// Runs work on a blocking thread, so that parsing, hashing and disk I/O do not stall the runtime.
/// It cannot be cancelled, so a client that disconnects cannot leave a change half made.
pub(super) async fn on_blocking_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<T, HttpError> {
    Ok(spawn_blocking(move || Handle::current().block_on(work())).await?)
}

async fn read(mut chunks: BodyDataStream) -> Result<Vec<u8>, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(HttpError::bad_request)?;
        if body.len() + chunk.len() > MAX_BODY_BYTES {
            let why = format!("the body is larger than {} MiB", MAX_BODY_BYTES >> 20);
            return Err(drain_and_reject(
                chunks,
                HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, why),
            )
            .await);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Discards the rest of a body first. A client that is still sending would otherwise see a broken
/// connection, and not the reason.
pub(super) async fn drain_and_reject(mut unread: BodyDataStream, refusal: HttpError) -> HttpError {
    let _ = timeout(DRAIN_TIMEOUT, async { while let Some(Ok(_)) = unread.next().await {} }).await;
    refusal
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::sync::oneshot;

    use super::*;

    /// Runs work that computes until it is released, which is after its deadline.
    async fn overrun(is_on_the_pool: bool) {
        let queue = Queue::new(1);
        let (place, _) = queue.admit(Body::empty()).await.unwrap();
        let (release, released) = mpsc::channel::<()>();
        let (start, started) = oneshot::channel();
        let compute = move || (start.send(()), released.recv());
        if is_on_the_pool {
            // The end of `started` stands for the deadline.
            let work = async move || {
                tokio::select! {
                    _ = threads::run(compute) => {}
                    _ = started => {}
                }
            };
            place.run(work).await.unwrap();
        } else {
            assert!(place.run_until(Instant::now(), async || compute()).await.unwrap().is_none());
        }
        drop(place);
        assert!(queue.admit(Body::empty()).await.is_err(), "the work still has its place");
        drop(release);
        drop(queue.0.acquire().await.unwrap());
    }

    #[tokio::test]
    async fn work_that_outlasts_its_answer_keeps_its_place_until_it_ends() {
        overrun(true).await;
        overrun(false).await;
    }
}
