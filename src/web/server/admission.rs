//! Admission control: limits on concurrent requests, body size and the time to receive a body.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, BodyDataStream},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::{runtime::Handle, sync::Semaphore, task::spawn_blocking, time::timeout};

use super::HttpError;

const MAX_BODY_BYTES: usize = 8 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Queue(Arc<Semaphore>);

impl Queue {
    pub(super) fn new(capacity: usize) -> Self {
        Self(Arc::new(Semaphore::new(capacity)))
    }

    /// Reads the body and runs `work` on it, unless the queue is full. The permit is held until the
    /// work ends, even if the client disconnects.
    pub(super) async fn admit<T: Send + 'static>(
        &self,
        body: Body,
        work: impl AsyncFnOnce(Vec<u8>) -> Result<T, HttpError> + Send + 'static,
    ) -> Result<T, HttpError> {
        let chunks = body.into_data_stream();
        let Ok(permit) = Arc::clone(&self.0).try_acquire_owned() else {
            let busy = HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the queue is full");
            return Err(drain_and_reject(chunks, busy).await);
        };
        let too_slow = |_| HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
        let body = timeout(BODY_TIMEOUT, read(chunks)).await.map_err(too_slow)??;
        on_blocking_thread(async move || {
            let _permit = permit;
            work(body).await
        })
        .await?
    }
}

/// Runs work on a blocking thread, so that parsing, hashing and disk I/O do not stall the runtime.
/// It cannot be cancelled, so a client that disconnects cannot leave a change half made.
pub(super) async fn on_blocking_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<T, HttpError> {
    let outcome = spawn_blocking(move || Handle::current().block_on(work())).await;
    outcome.map_err(|_| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "the request crashed"))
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
