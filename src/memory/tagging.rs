//! Having a model name a transcript's scenario, risk and behaviour.

use crate::{
    Error, Result, RunContext, Tags, Transcript, Warning,
    llm::{Answer, Failure, Llm},
    prompt::{Templates, reply},
    text::count,
};

/// Tags each transcript, where there is a model. One that cannot be tagged gets `None`.
pub(crate) async fn tag_all(
    context: &RunContext,
    transcripts: &[&Transcript],
) -> Result<Vec<Option<Tags>>> {
    let Some(llm) = &context.llm else { return Ok(vec![None; transcripts.len()]) };
    let work =
        transcripts.iter().map(|transcript| tag(llm, &context.auditor.templates, transcript));
    let outcomes = context.map("tagging", work).await?;
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    if let Some(first) = failures.first() {
        let cause = first.brief();
        if failures.len() == outcomes.len() {
            let all = count(failures.len(), "transcript");
            return Err(Error::Stopped(format!(
                "{all} could not be tagged ({cause}); try another `Model::tag_model`"
            )));
        }
        context.warn(Warning::NotTagged { transcripts: failures.len(), cause });
    }
    let shortened = outcomes.iter().flatten().filter(|(_, is_shortened)| *is_shortened).count();
    if shortened > 0 {
        context.warn(Warning::ShortenedForTags { transcripts: shortened });
    }
    Ok(outcomes.into_iter().map(|outcome| Some(outcome.ok()?.0.value)).collect())
}

/// The tags, and whether the transcript had to be shortened for them.
pub(crate) async fn tag(
    llm: &Llm,
    templates: &Templates,
    transcript: &Transcript,
) -> Result<(Answer<Tags>, bool), Failure> {
    llm.with_shrinking_budget(|budget| async move {
        let fitted = templates.tag(transcript, budget)?;
        Ok((llm.ask(&fitted.question, budget, reply::tags).await?, fitted.shortened))
    })
    .await
}
