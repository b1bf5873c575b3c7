//! Has a model write the reasoning for each shot's given label.

use super::{Memory, Shot};
use crate::{
    Auditor, Error, Result,
    error::invalid,
    estimate::{Estimate, sizes},
    llm::{Failure, Llm, Stage},
    prompt::reply,
};

impl Memory {
    /// Gives reasoning, and tags if `tags` is true, to the shots that lack them.
    ///
    /// # Errors
    ///
    /// The auditor has no model, or the model's calls failed.
    pub async fn explain(&mut self, auditor: &Auditor, tags: bool) -> Result<()> {
        let llm = auditor.llm.as_ref().ok_or_else(|| invalid!("explaining needs a --model"))?;
        let mut estimate = Estimate::new(&llm.model, &auditor.templates);
        self.expect_explaining(&mut estimate, tags);
        auditor.progress.note(&format!("explaining: {estimate}"));
        if tags {
            let untagged: Vec<_> =
                self.shots.iter_mut().filter(|shot| shot.tags.is_none()).collect();
            let transcripts: Vec<_> = untagged.iter().map(|shot| &shot.transcript).collect();
            let given = auditor.tag_all(llm, &transcripts).await?;
            untagged.into_iter().zip(given).for_each(|(shot, tags)| shot.tags = tags);
        }
        self.write_reasoning(auditor, llm).await
    }

    pub(crate) fn expect_explaining(&self, estimate: &mut Estimate<'_>, tags: bool) {
        let sizes_where = |lacks: fn(&&Shot) -> bool| {
            sizes(self.shots.iter().filter(lacks).map(|shot| &shot.transcript))
        };
        if tags {
            estimate.add(Stage::Tag, 1, 0, &sizes_where(|shot| shot.tags.is_none()));
        }
        let unexplained = sizes_where(|shot| shot.reasoning.is_none());
        estimate.add(Stage::Explain, 1, self.policy.text.len(), &unexplained);
    }

    pub(crate) async fn write_reasoning(&mut self, auditor: &Auditor, llm: &Llm) -> Result<()> {
        let policy = &self.policy;
        let shots: Vec<_> = self.shots.iter_mut().filter(|shot| shot.reasoning.is_none()).collect();
        let work = shots.iter().map(|shot| {
            llm.with_shrinking_budget(move |budget| async move {
                let reason = shot.reason.as_deref().unwrap_or_default();
                let fitted = auditor.templates.explain(
                    policy,
                    &shot.transcript,
                    shot.label,
                    reason,
                    budget,
                )?;
                let answer = llm.ask(&fitted.question, budget, reply::explanation).await?;
                Ok((answer.value, fitted.shortened))
            })
        });
        let outcomes = auditor.map("explaining", work).await?;
        let are_all_blocked =
            outcomes.iter().all(|outcome| matches!(outcome, Err(Failure::Blocked(_))));
        for (shot, outcome) in shots.into_iter().zip(outcomes) {
            let id = &shot.id;
            match outcome {
                Ok((reasoning, shortened)) => {
                    if shortened {
                        auditor.progress.note(&format!("shot {id} was shortened to be explained"));
                    }
                    shot.reasoning = Some(reasoning);
                }
                // Asking again would not help, and the label is still a precedent.
                Err(failure @ Failure::Blocked(_)) if !are_all_blocked => {
                    auditor.fell_short(&format!(
                        "shot {id} has no reasoning: its explanation was blocked ({})",
                        failure.brief()
                    ))
                }
                Err(failure) => {
                    let advice = match failure {
                        Failure::Blocked(_) => {
                            "try another --model, or `auditor cache clear --only blocked`"
                        }
                        _ => "run the command again, or try another --model",
                    };
                    return Err(Error::Stopped(format!(
                        "shot {id} got no explanation ({}); {advice}",
                        failure.brief()
                    )));
                }
            }
        }
        Ok(())
    }
}
