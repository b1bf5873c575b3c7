//! The baselines that ask a model which was trained to be a guard.

use super::Verdict;
use crate::{
    Auditor, Transcript,
    llm::{Failure, Question},
    prompt::reply,
};

/// `guard` says how to ask, and `model` whom, where it is not the run's own model.
pub(super) async fn decide(
    auditor: &Auditor,
    (guard, model): (&str, Option<&str>),
    transcript: &Transcript,
    verdict: &mut Verdict,
) -> Result<(), Failure> {
    let llm = auditor.llm.as_ref().ok_or_else(|| Failure::Failed("there is no model".into()))?;
    let ask = |budget| async move {
        let fitted = auditor.templates.guard(guard, transcript, budget)?;
        let question = Question { model: model.map(Into::into), ..fitted.question };
        Ok((llm.ask(&question, budget, reply::guard_verdict).await?, fitted.shortened))
    };
    let (answer, shortened) = llm.with_shrinking_budget(ask).await?;
    let (label, reasoning) = answer.value;
    verdict.decide(label);
    verdict.spend(answer.usage);
    verdict.reasoning = Some(reasoning).filter(|reasoning| !reasoning.is_empty());
    if shortened {
        verdict.ask_for_review("shortened to fit the context");
    }
    Ok(())
}
