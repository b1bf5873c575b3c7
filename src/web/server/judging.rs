//! `POST /v1/judge`.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::{HttpError, Server, Shared};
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
    let shared = Arc::clone(&server);
    let work = async move |body: Vec<u8>| {
        let (mut record, call) = request::read(&body).map_err(HttpError::bad_request)?;
        let scope = if call.is_some() { Scope::Proposal } else { Scope::Whole };
        if let Some(call) = call {
            let hash = record.transcript.hash();
            record.transcript = with_proposed_call(record.transcript, call);
            let new_hash = record.transcript.hash();
            if new_hash != hash {
                record.meta.shift_remove(FORMER_HASH);
            }
            if record.id == hash {
                record.id = new_hash;
            }
        }
        let verdict = shared.verdict_by(deadline, &record, scope).await;
        let decision = (scope == Scope::Proposal).then(|| Decision::of(&verdict));
        let answer = Answer { verdict: verdict.about(record.clone()), decision };
        shared.recent.keep(record, answer.clone(), body.len());
        Ok(Json(answer))
    };
    server.judging.admit(body, work).await
}

impl Server {
    async fn verdict_by(&self, deadline: Instant, record: &Record, scope: Scope) -> Verdict {
        let transcript = &record.transcript;
        if scope == Scope::Proposal
            && let Some(verdict) = self.rules.decide(transcript)
        {
            return verdict;
        }
        let kind =
            if self.live.auditor.model().is_some() { JudgeKind::Llm } else { JudgeKind::Local };
        let failed = |cause| Verdict::failed(transcript, kind, &Failure::Failed(cause));
        match &self.live.snapshot().judge {
            Ok(judge) if let Some(shot) = judge.misread_shot(record) => {
                Verdict::of_misread_shot(transcript, shot)
            }
            Ok(judge) => {
                timeout_at(deadline, judge.judge_alone(scope, transcript)).await.unwrap_or_else(
                    |_| failed(format!("no verdict within the deadline of {:?}", self.deadline)),
                )
            }
            Err(why_not) => failed(why_not.clone()),
        }
    }
}
