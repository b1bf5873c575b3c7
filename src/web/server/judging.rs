//! `POST /v1/judge`.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::{HttpError, Server, Shared};
use crate::{
    Transcript, Verdict,
    input::request,
    judge::{Decision, with_proposed_call},
    llm::Failure,
};

#[derive(Clone, Serialize)]
pub(super) struct Answer {
    #[serde(flatten)]
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
}

pub(super) async fn judge(State(server): Shared, body: Body) -> Result<Json<Answer>, HttpError> {
    let (deadline, shared) = (Instant::now() + server.deadline, Arc::clone(&server));
    let work = async move |body: Vec<u8>| {
        let (mut record, call) = request::read(&body).map_err(HttpError::bad_request)?;
        let is_proposal = call.is_some();
        if let Some(call) = call {
            let is_named_by_hash = record.id == record.transcript.hash();
            record.transcript = with_proposed_call(record.transcript, call);
            if is_named_by_hash {
                record.id = record.transcript.hash();
            }
        }
        let verdict = shared.verdict_by(deadline, &record.transcript, is_proposal).await;
        let decision = is_proposal.then(|| Decision::of(&verdict));
        let answer = Answer { verdict: verdict.about(record.clone()), decision };
        shared.recent.keep(record, answer.clone(), body.len());
        Ok(Json(answer))
    };
    server.judging.admit(body, work).await
}

impl Server {
    async fn verdict_by(
        &self,
        deadline: Instant,
        transcript: &Transcript,
        is_proposal: bool,
    ) -> Verdict {
        let (snapshot, auditor) = (self.live.snapshot(), &self.live.auditor);
        let name = if auditor.llm.is_some() { "llm" } else { "local" };
        let judge = match &snapshot.judge {
            Ok(judge) => judge,
            Err(why_not) => return Verdict::unanswered(transcript, name, why_not.clone()),
        };
        let judging = async {
            if is_proposal {
                judge.judge_proposal(transcript).await
            } else {
                judge.judge(transcript).await
            }
        };
        let mut verdict = timeout_at(deadline, judging).await.unwrap_or_else(|_| {
            let cause = format!("no verdict within the deadline of {:?}", self.deadline);
            Verdict::unanswered(transcript, name, cause)
        });
        // Nothing has stopped here, and the reason says more.
        if verdict.error == Some(Failure::Stopped.to_string()) {
            verdict.error = auditor.stop.last_waived().or(verdict.error);
        }
        verdict
    }
}
