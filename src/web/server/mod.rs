//! `auditor serve`: the judge over HTTP, and the review page with labelling.

mod access;
mod admission;
mod change;
mod connections;
mod http_error;
mod judging;
mod live_memory;
mod progress;
mod recent;
mod reservations;
mod reviewing;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::from_fn_with_state,
    response::Html,
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub(crate) use self::{
    access::Access,
    live_memory::{LiveMemory, MemorySource},
    progress::ServedRun,
};
use self::{admission::Queue, http_error::HttpError, recent::Recent, reviewing::Review};
use super::{ReportData, page::served_page};
use crate::{Result, judge::GuardRules, learn::Risks};

const OPENAPI: &str = include_str!("openapi.json");
/// The page has a queue of its own, so that a flood of transcripts cannot block a correction.
const PAGE_QUEUE: usize = 96;
/// How soon a change that another process made to the memory is noticed.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Limits {
    /// How long a verdict may take.
    pub(crate) deadline: Duration,
    /// How many transcripts may be in progress at once.
    pub(crate) queue: usize,
}

pub(crate) struct Server {
    live: LiveMemory,
    rules: GuardRules,
    review: Review,
    recent: Recent,
    deadline: Duration,
    judging: Queue,
    reviewing: Queue,
}

type Shared = State<Arc<Server>>;

impl Server {
    pub(crate) fn new(
        live: LiveMemory,
        rules: GuardRules,
        dossier: &ReportData,
        runs: Vec<ServedRun>,
        risks: Risks,
        limits: &Limits,
    ) -> Result<Self> {
        Ok(Self {
            review: Review::new(dossier, &live.records, runs, risks)?,
            live,
            rules,
            recent: Recent::default(),
            deadline: limits.deadline,
            judging: Queue::new(limits.queue),
            reviewing: Queue::new(PAGE_QUEUE),
        })
    }

    /// Serves until `shutdown` is ready, and then until the requests in progress are answered.
    pub(crate) async fn run(
        self,
        listener: TcpListener,
        access: Access,
        shutdown: impl Future<Output = ()>,
    ) {
        let server = Arc::new(self);
        let routes = routes(Arc::clone(&server), access);
        let progress = Arc::clone(&server.live.auditor.progress);
        let limits = connections::Limits::default();
        tokio::select! {
            () = connections::serve(listener, routes, limits, &*progress, shutdown) => {}
            () = watch(server) => {}
        }
    }
}

fn routes(server: Arc<Server>, access: Access) -> Router {
    let access = Arc::new(access);
    Router::new()
        .route("/v1/judge", post(judging::judge))
        // These are the page's own, and change with it.
        .route("/page/dossier", get(reviewing::dossier))
        .route("/page/pulse", get(reviewing::pulse))
        .route("/page/memory", get(reviewing::memory))
        .route("/page/verdicts", get(reviewing::verdicts))
        .route("/page/round", get(reviewing::round))
        .route("/page/recent", get(reviewing::recent))
        .route("/page/progress", get(reviewing::progress))
        .route("/page/export", get(reviewing::export))
        .route("/page/holdout", post(reviewing::holdout))
        .route("/page/label", post(reviewing::label))
        .route("/page/undo", post(reviewing::undo))
        .route_layer(from_fn_with_state(Arc::clone(&access), access::require_token))
        // These hold no transcript.
        .route("/", get(Html(served_page())))
        .route("/healthz", get(health))
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], OPENAPI)))
        .fallback(async || {
            HttpError::new(StatusCode::NOT_FOUND, "see /openapi.json for the routes")
        })
        .layer(from_fn_with_state(access, access::reject_cross_site))
        .with_state(server)
}

async fn health(State(server): Shared) -> Json<Value> {
    Json(json!({"status": "ok", "ready": server.live.snapshot().judge.is_ok()}))
}

/// Polls the memory file for ever.
async fn watch(server: Arc<Server>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let server = Arc::clone(&server);
        let _ = admission::on_blocking_thread(async move || server.live.poll().await).await;
    }
}
