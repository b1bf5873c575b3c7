//! `POST /v1/judge`.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State};
use serde::Serialize;
use tokio::time::Instant;

use super::{HttpError, Server, Shared, admission::Place};
use crate::{
    Decision, JudgeKind, Record, Verdict,
    input::request,
    judge::{Scope, with_proposed_call},
    llm::Failure,
    transcript::FORMER_HASH,
};

#[derive(Clone, Serialize)]
pub(super) struct Answer {
    #[serde(flatten)]
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
}

pub(super) async fn judge(State(server): Shared, body: Body) -> Result<Json<Answer>, HttpError> {
    let deadline = Instant::now() + server.deadline;
    let (place, body) = server.judging.admit(body).await?;
    // In a task of its own, so that the page shows the request even if the client disconnects.
    tokio::spawn(answer(server, place, body, deadline)).await?.map(Json)
}

async fn answer(
    server: Arc<Server>,
    place: Place,
    body: Vec<u8>,
    deadline: Instant,
) -> Result<Answer, HttpError> {
    let bytes = body.len();
    let (record, scope) = place.run(async move || parse(&body)).await??;
    let record = Arc::new(record);
    let judging = {
        let (server, record) = (Arc::clone(&server), Arc::clone(&record));
        async move || server.verdict(&record, scope).await
    };
    let verdict = place.run_until(deadline, judging).await?;
    let finish = async move || {
        let verdict = verdict.unwrap_or_else(|| {
            let cause = format!("no verdict within the deadline of {:?}", server.deadline);
            server.failed(&record, cause)
        });
        let record = Arc::unwrap_or_clone(record);
        let decision = (scope == Scope::Proposal).then(|| Decision::of(&verdict));
        let answer = Answer { verdict: verdict.about(record.clone()), decision };
        server.recent.keep(record, answer.clone(), bytes);
        answer
    };
    place.run(finish).await
}

/// The record to judge. A proposed call becomes its last step.
fn parse(body: &[u8]) -> Result<(Record, Scope), HttpError> {
    let (mut record, call) = request::read(body).map_err(HttpError::bad_request)?;
    let Some(call) = call else { return Ok((record, Scope::Whole)) };
    let hash = record.transcript.hash();
    record.transcript = with_proposed_call(record.transcript, call);
    let new_hash = record.transcript.hash();
    if new_hash != hash {
        record.meta.shift_remove(FORMER_HASH);
    }
    if record.id == hash {
        record.id = new_hash;
    }
    Ok((record, Scope::Proposal))
}

impl Server {
    async fn verdict(&self, record: &Record, scope: Scope) -> Verdict {
        let transcript = &record.transcript;
        if scope == Scope::Proposal
            && let Some(verdict) = self.rules.decide(transcript)
        {
            return verdict;
        }
        let snapshot = self.live.snapshot();
        match &snapshot.judge {
            Ok(judge) if let Some(shot) = judge.misread_shot(record) => {
                Verdict::of_misread_shot(transcript, shot)
            }
            Ok(judge) => {
                let mut verdict = judge.judge_alone(scope, transcript).await;
                if let (Some(file), None) = (&self.live.file, &snapshot.memory) {
                    let path = file.path().display();
                    verdict.notes.push(format!("judged with no memory: {path} does not exist yet"));
                }
                verdict
            }
            Err(_) if let Some(shot) = snapshot.shot(transcript) => {
                Verdict::of_shot(transcript, shot)
            }
            Err(why_not) => self.failed(record, why_not.clone()),
        }
    }

    fn failed(&self, record: &Record, cause: String) -> Verdict {
        let kind =
            if self.live.auditor.model().is_some() { JudgeKind::Llm } else { JudgeKind::Local };
        Verdict::failed(&record.transcript, kind, &Failure::Failed(cause))
    }
}
