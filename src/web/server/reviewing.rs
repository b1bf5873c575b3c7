//! What the page asks of the server.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json,
    body::{Body, Bytes},
    extract::{Query, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{HttpError, Server, Shared, live_memory};
use crate::{
    Auditor, JudgeOptions, Label, Memory, Origin, Record, Result, RunContext,
    error::invalid,
    learn::{Risks, next_round},
    memory::distinct,
    run::Run,
    web::{
        ReportData,
        report_data::{Column, HashedShot},
    },
};

/// The first round must find both classes. Later ones are short, so that each learns from the last.
const FIRST_ROUND: usize = 16;
const LATER_ROUND: usize = 8;

pub(super) struct Review {
    dossier: Bytes,
    /// Where the record of each hash is.
    places: HashMap<String, usize>,
    /// A model's risks, which the rounds go by where there are any.
    risks: Risks,
    /// The local judge's run on the records, and the revision that it is of.
    verdicts: Mutex<Option<(u32, Bytes)>>,
}

impl Review {
    pub(super) fn new(dossier: &ReportData, records: &[Record], risks: Risks) -> Result<Self> {
        let places = records.iter().map(|record| record.transcript.hash()).enumerate();
        Ok(Self {
            dossier: to_json(dossier)?,
            places: places.rev().map(|(place, hash)| (hash, place)).collect(),
            risks,
            verdicts: Mutex::default(),
        })
    }
}

pub(super) async fn dossier(State(server): Shared) -> Response {
    json_response(server.review.dossier.clone())
}

/// What the page polls, to learn whether the rest is worth asking for again.
pub(super) async fn pulse(State(server): Shared) -> Json<Value> {
    Json(json!({"revision": server.live.snapshot().revision, "requests": server.recent.latest()}))
}

pub(super) async fn memory(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, _| {
        let live = &server.live;
        let snapshot = live.snapshot();
        Ok(to_json(&json!({
            "revision": snapshot.revision,
            "file": live.file.as_ref().map(|file| file.path().display().to_string()),
            "policy": live.options.policy_for(snapshot.memory.as_ref())?,
            "shots": HashedShot::all(snapshot.memory.as_ref()),
        }))?)
    })
    .await
}

pub(super) async fn verdicts(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, _| {
        let mut kept = server.review.verdicts.lock().await;
        let snapshot = server.live.snapshot();
        if let Some((_, run)) = kept.as_ref().filter(|(revision, _)| *revision == snapshot.revision)
        {
            return Ok(run.clone());
        }
        let run = to_json(&local_run(server, snapshot.memory.as_ref()).await?)?;
        Ok(kept.insert((snapshot.revision, run)).1.clone())
    })
    .await
}

/// By the local judge even where there is a model, since opening a page must not spend money.
async fn local_run(server: &Server, memory: Option<&Memory>) -> Result<Option<Column>> {
    let live = &server.live;
    let context = RunContext::new(&Auditor { client: None, ..live.auditor.clone() }).silenced();
    let options = JudgeOptions { votes: 1, logprobs: false, ..live.options.clone() };
    let Ok(judge) = live_memory::judge(&context, memory, &options).await? else { return Ok(None) };
    let verdicts = judge.verdicts(&context, live.records.iter().cloned().map(Ok)).await?;
    let run = Run::new("local judge", verdicts);
    Ok(Some(Column::new(run, 0.., None, None)))
}

pub(super) async fn round(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, _| {
        let snapshot = server.live.snapshot();
        let labelled = snapshot.memory.as_ref().map_or(0, |memory| memory.own_shots().count());
        let count = if labelled < FIRST_ROUND { FIRST_ROUND - labelled } else { LATER_ROUND };
        let records = distinct(&server.live.records);
        let (context, memory) = (server.live.context(), snapshot.memory.as_ref());
        let picks = next_round(&context, &records, memory, &server.review.risks, count).await?;
        Ok(to_json(&Vec::from_iter(picks.iter().map(|record| record.transcript.hash())))?)
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct After {
    after: u64,
}

pub(super) async fn recent(
    State(server): Shared,
    Query(After { after }): Query<After>,
    body: Body,
) -> Result<Response, HttpError> {
    queued(server, body, async move |server, _| {
        Ok(to_json(&Vec::from_iter(server.recent.after(after).iter().map(Arc::as_ref)))?)
    })
    .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Labelling {
    hash: String,
    label: Label,
    #[serde(default)]
    ambiguous: bool,
    #[serde(default)]
    reason: String,
}

pub(super) async fn label(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, body| {
        let Labelling { hash, label, ambiguous, reason } = from_json(body)?;
        let mut record = server.find(&hash).ok_or_else(|| {
            invalid!("the server does not hold this transcript, or no longer does")
        })?;
        record.set_label(label, reason.trim());
        record.ambiguous = ambiguous;
        record.is_ambiguity_stated = true;
        record.origin = Some(Origin::Page);
        Ok(to_json(&json!({"undo": server.live.label(&record).await?}))?)
    })
    .await
}

impl Server {
    fn find(&self, hash: &str) -> Option<Record> {
        let listed = self.review.places.get(hash).map(|&place| self.live.records[place].clone());
        listed.or_else(|| self.recent.find(hash)).or_else(|| {
            let snapshot = self.live.snapshot();
            let shots = snapshot.memory.as_ref()?.shots();
            let shot = shots.iter().find(|shot| shot.transcript.hash() == hash)?;
            Some(Record::new(&shot.id, shot.transcript.clone()))
        })
    }
}

#[derive(Deserialize)]
struct Undoing {
    undo: u64,
}

pub(super) async fn undo(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, body| {
        server.live.undo(from_json::<Undoing>(body)?.undo).await?;
        Ok(to_json(&json!({}))?)
    })
    .await
}

async fn queued(
    server: Arc<Server>,
    body: Body,
    work: impl AsyncFnOnce(&Server, &[u8]) -> Result<Bytes, HttpError> + Send + 'static,
) -> Result<Response, HttpError> {
    let shared = Arc::clone(&server);
    let work = async move |body: Vec<u8>| work(&shared, &body).await;
    server.reviewing.admit(body, work).await.map(json_response)
}

fn from_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, HttpError> {
    serde_json::from_slice(body).map_err(HttpError::bad_request)
}

fn to_json(value: &impl serde::Serialize) -> Result<Bytes> {
    serde_json::to_vec(value)
        .map(Bytes::from)
        .map_err(|error| invalid!("cannot write JSON: {error}"))
}

fn json_response(json: Bytes) -> Response {
    ([(CONTENT_TYPE, "application/json")], json).into_response()
}
