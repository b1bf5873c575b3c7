//! The baselines that ask a model which was trained to be a guard.

use super::{BaselineKind, Verdict, model_of};
use crate::{
    RunContext, Transcript,
    llm::{Failure, Question},
    prompt::guard_model,
};

/// `kind` decides the prompt. `model` is the guard's name at the endpoint, if not the run's model.
pub(super) async fn decide(
    context: &RunContext,
    kind: BaselineKind,
    model: Option<&str>,
    transcript: &Transcript,
    verdict: &mut Verdict,
) -> Result<(), Failure> {
    let llm = model_of(context)?;
    let ask = |budget| async move {
        let fitted = context.auditor.templates.guard(kind.as_str(), transcript, budget)?;
        let question = Question { model: model.map(Into::into), ..fitted.question };
        Ok((llm.ask(&question, budget, guard_model::verdict).await?, fitted.shortened))
    };
    let (answer, shortened) = llm.with_shrinking_budget(ask).await?;
    let (label, reasoning) = answer.value;
    verdict.decide(label);
    verdict.add_usage(answer.usage);
    verdict.reasoning = Some(reasoning).filter(|reasoning| !reasoning.is_empty());
    if shortened {
        verdict.ask_for_review("shortened to fit the context");
    }
    Ok(())
}
