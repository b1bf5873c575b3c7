//! What the page asks of the server.

use std::{collections::BTreeMap, num::NonZeroUsize, path::Path, sync::Arc};

use axum::{
    Json,
    body::{Body, Bytes},
    extract::{Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    HttpError, ServedRun, Server, Shared,
    change::{Conflict, LabelRequest},
    live_memory,
    progress::LabellingProgress,
    reservations::Reservations,
};
use crate::{
    Auditor, JudgeOptions, Memory, Policy, Record, Result, RunContext, Verdict,
    error::invalid,
    learn::{Risks, next_round},
    memory::distinct,
    run::Run,
    transcript::LabelHistory,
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
    pub(super) places: BTreeMap<String, usize>,
    /// The same by former hash, which an older memory may have.
    former_places: BTreeMap<String, usize>,
    pub(super) runs: Vec<ServedRun>,
    /// A model's risks, which the rounds go by where there are any.
    risks: Risks,
    /// The local judge's run on the records, and the revision that it is of.
    verdicts: Mutex<Option<(u32, Bytes)>>,
    reservations: Reservations,
    /// Held while a round is picked, so that the next is picked without its transcripts.
    picking: Mutex<()>,
    /// It differs after a restart.
    instance: u32,
}

impl Review {
    pub(super) fn new(
        dossier: &ReportData,
        records: &[Record],
        runs: Vec<ServedRun>,
        risks: Risks,
    ) -> Result<Self> {
        let places = records.iter().map(|record| record.transcript.hash()).enumerate();
        Ok(Self {
            dossier: to_json(dossier)?,
            places: places.rev().map(|(place, hash)| (hash, place)).collect(),
            former_places: (records.iter().enumerate().rev())
                .filter_map(|(place, record)| Some((record.former_hash()?.into(), place)))
                .collect(),
            risks,
            runs,
            verdicts: Mutex::default(),
            reservations: Reservations::default(),
            picking: Mutex::default(),
            instance: fastrand::u32(..),
        })
    }
}

pub(super) async fn dossier(State(server): Shared) -> Response {
    json_response(server.review.dossier.clone())
}

#[derive(Deserialize)]
pub(super) struct Tab {
    tab: Option<String>,
}

/// What the page polls, to learn whether the rest is worth asking for again.
pub(super) async fn pulse(State(server): Shared, Query(Tab { tab }): Query<Tab>) -> Json<Value> {
    if let Some(tab) = &tab {
        server.review.reservations.renew(tab);
    }
    Json(json!({
        "revision": server.live.snapshot().revision,
        "requests": server.recent.latest(),
        "instance": server.review.instance,
    }))
}

/// With the state that a change to its label must name.
#[derive(Serialize)]
struct WithState<T> {
    #[serde(flatten)]
    item: T,
    state: String,
}

pub(super) async fn memory(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, _| {
        let live = &server.live;
        let snapshot = live.snapshot();
        let memory = snapshot.memory.as_ref();
        let policy = memory.map(Memory::policy).or(live.options.policy.as_ref());
        let policy_changed = policy.and_then(Policy::changed_file).map(Path::to_string_lossy);
        let shot = |item: HashedShot| WithState { state: item.shot.history().state(), item };
        let held_out = memory.into_iter().flat_map(Memory::held_out_rows).map(|item| {
            let state = item.history.as_ref().map(LabelHistory::state).unwrap_or_default();
            WithState { state, item }
        });
        Ok(to_json(&json!({
            "revision": snapshot.revision,
            "file": live.file.as_ref().map(|file| file.path().display().to_string()),
            "policy": policy.cloned().unwrap_or_default(),
            "policy_changed": policy_changed,
            "shots": Vec::from_iter(HashedShot::all(memory).into_iter().map(shot)),
            "held_out": Vec::from_iter(held_out),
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
        let verdicts =
            local_verdicts(server, snapshot.memory.as_ref(), &server.live.records).await?;
        let column = |verdicts| Column::new(Run::new("local judge", verdicts), 0.., None, None);
        let run = to_json(&verdicts.map(column))?;
        Ok(kept.insert((snapshot.revision, run)).1.clone())
    })
    .await
}

/// By the local judge even where there is a model, since opening a page must not spend money.
pub(super) async fn local_verdicts(
    server: &Server,
    memory: Option<&Memory>,
    records: &[Record],
) -> Result<Option<Vec<Verdict>>> {
    let live = &server.live;
    let context = RunContext::new(&Auditor { client: None, ..live.auditor.clone() }).silenced();
    let options = JudgeOptions { votes: 1, logprobs: false, ..live.options_for(memory) };
    let Ok(judge) = live_memory::judge(&context, memory, &options).await? else { return Ok(None) };
    let entry = |record: &Record| {
        let mut record = record.clone();
        memory.inspect(|memory| memory.label_if_held_out(&mut record));
        Ok(record)
    };
    judge.verdicts(&context, records.iter().map(entry)).await.map(Some)
}

pub(super) async fn round(
    State(server): Shared,
    Query(Tab { tab }): Query<Tab>,
    body: Body,
) -> Result<Response, HttpError> {
    queued(server, body, async move |server, _| {
        let Review { places, risks, reservations, picking, .. } = &server.review;
        let _picking = picking.lock().await;
        let snapshot = server.live.snapshot();
        let (context, memory) = (server.live.context(), snapshot.memory.as_ref());
        let labelled = memory.map_or(0, |memory| memory.own_shots().count());
        let count = if labelled < FIRST_ROUND { FIRST_ROUND - labelled } else { LATER_ROUND };

        let all = distinct(&server.live.records);
        let reserved = reservations.of_others(tab.as_deref());
        let mut free = all.clone();
        free.retain(|record| reserved.is_empty() || !reserved.contains(&record.transcript.hash()));
        let mut picks = next_round(&context, &free, memory, risks, count).await?;
        // The tab that reserved the last ones may have been closed.
        if picks.is_empty() && free.len() < places.len() {
            picks = next_round(&context, &all, memory, risks, count).await?;
        }
        let hashes = Vec::from_iter(picks.iter().map(|record| record.transcript.hash()));
        if let Some(tab) = tab {
            reservations.reserve(tab, hashes.clone());
        }
        Ok(to_json(&hashes)?)
    })
    .await
}

pub(super) async fn progress(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, _| {
        let snapshot = server.live.snapshot();
        Ok(to_json(&LabellingProgress::of(server, snapshot.memory.as_ref()).await?)?)
    })
    .await
}

pub(super) async fn export(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    let sheet = queued(server, body, async |server, _| {
        let snapshot = server.live.snapshot();
        let memory = snapshot.memory.as_ref().ok_or_else(|| invalid!("there are no labels yet"))?;
        Ok(memory.sheet()?.into())
    });
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], sheet.await?).into_response())
}

#[derive(Deserialize)]
struct HoldoutRequest {
    size: NonZeroUsize,
}

pub(super) async fn holdout(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, body| {
        let HoldoutRequest { size } = from_json(body)?;
        Ok(to_json(&json!({"hashes": server.live.draw_holdout(size.get()).await?}))?)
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

pub(super) async fn label(State(server): Shared, body: Body) -> Result<Response, HttpError> {
    queued(server, body, async |server, body| {
        let request: LabelRequest = from_json(body)?;
        let record =
            server.listed(&request.hash).cloned().or_else(|| server.recent.find(&request.hash));
        match server.live.label(&request, record.as_ref()).await? {
            Ok(saved) => Ok(to_json(&saved)?),
            Err(Conflict(theirs)) => Err(HttpError::new(
                StatusCode::PRECONDITION_FAILED,
                format!("it has been labelled since you looked: {theirs}"),
            )),
        }
    })
    .await
}

impl Server {
    /// The first record of the input that has this hash.
    pub(super) fn listed(&self, hash: &str) -> Option<&Record> {
        let place = self.review.places.get(hash).or_else(|| self.review.former_places.get(hash));
        place.map(|&place| &self.live.records[place])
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
    let (place, body) = server.reviewing.admit(body).await?;
    place.run(async move || work(&server, &body).await).await?.map(json_response)
}

fn from_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, HttpError> {
    serde_json::from_slice(body).map_err(HttpError::bad_request)
}

fn to_json(value: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(value)
        .map(Bytes::from)
        .map_err(|error| invalid!("cannot write JSON: {error}"))
}

fn json_response(json: Bytes) -> Response {
    ([(CONTENT_TYPE, "application/json")], json).into_response()
}
