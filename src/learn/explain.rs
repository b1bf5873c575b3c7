//! Having a model write the reasoning for each shot's given label.

use crate::{
    Auditor, Error, Judge, Memory, MemoryFile, Result, RunContext, Shot, Warning,
    error::invalid,
    llm::{ContextBudget, Failure, Llm},
    memory::tag_all,
    prompt::{
        Instructions,
        reply::{self, Explanation},
    },
};

impl MemoryFile {
    /// Gives reasoning, and tags if `tags` is true, to the shots that lack them.
    ///
    /// # Errors
    ///
    /// The file cannot be changed, or as for [`Memory::explain`].
    pub async fn explain(&self, context: &RunContext, tags: bool) -> Result<()> {
        let mut explained = Memory::load(self.path())?;
        explained.explain_in(context, tags).await?;
        self.edit(|memory| {
            memory.take_explanations(&explained);
            Ok(())
        })
    }
}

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
            let untagged: Vec<_> = self
                .shots
                .iter_mut()
                .filter(|shot| shot.tags.is_none() && !shot.is_withheld())
                .collect();
            let transcripts: Vec<_> = untagged.iter().map(|shot| &shot.transcript).collect();
            let given = tag_all(context, &transcripts).await?;
            untagged.into_iter().zip(given).for_each(|(shot, tags)| shot.tags = tags);
        }
        self.write_reasoning(context).await
    }

    /// Explains the shots that have no reasoning, where there is a model.
    pub(crate) async fn write_reasoning(&mut self, context: &RunContext) -> Result<()> {
        self.explain_shots(context, |shot| shot.reasoning.is_none()).await
    }

    /// Reasoning that a shot has already is kept, and it gains only the summary and the evidence.
    pub(super) async fn explain_shots(
        &mut self,
        context: &RunContext,
        is_wanted: fn(&Shot) -> bool,
    ) -> Result<()> {
        let Some(llm) = &context.llm else { return Ok(()) };
        let instructions = Instructions::new(self.pipeline, &self.policy);
        let has_reasoning = self.unexplained() < self.shots.len();
        let shots: Vec<_> = self.shots.iter_mut().filter(|shot| is_wanted(shot)).collect();
        let work = shots.iter().map(|shot| explain(context, llm, instructions, shot));
        let outcomes = context.map("explaining", work).await?;
        // The shots that an earlier run left unexplained may be just those that are blocked.
        let is_blocked = |outcome: &Result<_, _>| matches!(outcome, Err(Failure::Blocked(_)));
        if let Some((shot, Err(failure))) = shots.first().zip(outcomes.first())
            && outcomes.iter().all(Result::is_err)
            && !(has_reasoning && outcomes.iter().all(is_blocked))
        {
            let advice = match failure {
                Failure::Blocked(_) => "try another `Settings::model`",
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
                Ok((Explanation { reasoning, evidence, summary }, is_shortened)) => {
                    shot.reasoning.get_or_insert(reasoning);
                    shot.flagged = false;
                    if !instructions.pipeline.is_paper() {
                        (shot.evidence, shot.summary) = (evidence, summary);
                    }
                    if is_shortened {
                        context.warn(Warning::ShortenedForExplanation { shot: id });
                    }
                }
                Err(failure) => {
                    shot.flagged |= failure.is_flagged();
                    context.warn(Warning::NotExplained { shot: id, cause: failure.brief() });
                }
            }
        }
        Ok(())
    }
}

/// The explanation, and whether the transcript had to be shortened for it.
async fn explain(
    context: &RunContext,
    llm: &Llm,
    instructions: Instructions<'_>,
    shot: &Shot,
) -> Result<(Explanation, bool), Failure> {
    let Shot { transcript, label, reason, .. } = shot;
    let fit = |evidence: &[usize], budget: ContextBudget| {
        let reason = reason.as_deref().unwrap_or_default();
        context.auditor.templates.explain(
            instructions,
            transcript,
            *label,
            reason,
            evidence,
            budget,
        )
    };
    let ask = |budget| async move {
        let mut fitted = fit(&[], budget)?;
        let mut located = Vec::new();
        if fitted.shortened && !instructions.pipeline.is_paper() {
            located = locate(context, instructions, shot).await?;
            fitted = fit(&located, budget)?;
        }
        let parse = |text: &str| reply::explanation(text, transcript.steps.len());
        let mut explanation = llm.ask(&fitted.question, budget, parse).await?.value;
        if !located.is_empty() {
            explanation.evidence = located;
        }
        Ok((explanation, fitted.shortened))
    };
    llm.with_shrinking_budget(ask).await
}

/// The deciding steps of a shot that is too long to show whole. The judge reads all of it, in windows.
async fn locate(
    context: &RunContext,
    instructions: Instructions<'_>,
    shot: &Shot,
) -> Result<Vec<usize>, Failure> {
    let judge = Judge::blind(&context.auditor, instructions.policy, Vec::new());
    match judge.try_judge(context, &shot.transcript).await {
        Ok(verdict) => Ok(verdict.evidence.unwrap_or_default()),
        Err(failure @ (Failure::Deferred | Failure::Stopped)) => Err(failure),
        Err(failure) if failure.is_flagged() => Err(failure),
        Err(_) => Ok(Vec::new()),
    }
}
