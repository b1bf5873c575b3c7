//! Having a model write the reasoning for each shot's given label.

use super::{Memory, Shot, tag_all};
use crate::{
    Auditor, Error, Policy, Result, RunContext, Warning,
    error::invalid,
    llm::{Failure, Llm},
    prompt::{Templates, reply},
};

impl Memory {
    /// Gives reasoning, and tags if `tags` is true, to the shots that lack them. A shot that cannot
    /// be explained keeps its label, with a [`Warning::NotExplained`].
    ///
    /// # Errors
    ///
    /// The auditor has no model, or none of the model's calls succeeded.
    pub async fn explain(&mut self, auditor: &Auditor, tags: bool) -> Result<()> {
        self.explain_in(&RunContext::new(auditor), tags).await
    }

    pub(crate) async fn explain_in(&mut self, context: &RunContext, tags: bool) -> Result<()> {
        if context.llm.is_none() {
            return Err(invalid!("explaining needs a `Settings::model`"));
        }
        if let Some(dry_run) = context.for_estimate() {
            self.clone().tag_and_explain(&dry_run, tags).await?;
            context.note(&format!("explaining: {}", dry_run.describe_estimate()));
        }
        self.tag_and_explain(context, tags).await
    }

    async fn tag_and_explain(&mut self, context: &RunContext, tags: bool) -> Result<()> {
        if tags {
            let untagged: Vec<_> =
                self.shots.iter_mut().filter(|shot| shot.tags.is_none()).collect();
            let transcripts: Vec<_> = untagged.iter().map(|shot| &shot.transcript).collect();
            let given = tag_all(context, &transcripts).await?;
            untagged.into_iter().zip(given).for_each(|(shot, tags)| shot.tags = tags);
        }
        self.write_reasoning(context).await
    }

    /// Explains the shots that have no reasoning, where there is a model.
    pub(crate) async fn write_reasoning(&mut self, context: &RunContext) -> Result<()> {
        let Some(llm) = &context.llm else { return Ok(()) };
        let templates = &context.auditor.templates;
        let shots: Vec<_> = self.shots.iter_mut().filter(|shot| shot.reasoning.is_none()).collect();
        let work = shots.iter().map(|shot| explain(llm, templates, &self.policy, shot));
        let outcomes = context.map("explaining", work).await?;
        if let Some((shot, Err(failure))) = shots.first().zip(outcomes.first())
            && outcomes.iter().all(Result::is_err)
        {
            let advice = match failure {
                Failure::Blocked(_) => {
                    "try another `Settings::model`, or clear the cache's blocked entries"
                }
                _ => "run the command again, or try another `Settings::model`",
            };
            let cause = failure.brief();
            return Err(Error::Stopped(format!(
                "shot {} got no explanation ({cause}); {advice}",
                shot.id
            )));
        }
        for (shot, outcome) in shots.into_iter().zip(outcomes) {
            let id = shot.id.clone();
            match outcome {
                Ok((reasoning, is_shortened)) => {
                    shot.reasoning = Some(reasoning);
                    if is_shortened {
                        context.warn(Warning::ShortenedForExplanation { shot: id });
                    }
                }
                Err(failure) => {
                    context.warn(Warning::NotExplained { shot: id, cause: failure.brief() })
                }
            }
        }
        Ok(())
    }
}

/// The reasoning, and whether the transcript had to be shortened for it.
async fn explain(
    llm: &Llm,
    templates: &Templates,
    policy: &Policy,
    shot: &Shot,
) -> Result<(String, bool), Failure> {
    let reason = shot.reason.as_deref().unwrap_or_default();
    llm.with_shrinking_budget(|budget| async move {
        let fitted = templates.explain(policy, &shot.transcript, shot.label, reason, budget)?;
        let answer = llm.ask(&fitted.question, budget, reply::explanation).await?;
        Ok((answer.value, fitted.shortened))
    })
    .await
}
