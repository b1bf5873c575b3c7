//! From labelled records to a memory: choosing the shots, and having a model learn from them.

use super::doubts;
use crate::{
    Auditor, BuildOptions, Memory, Record, Result, RunContext, Selection,
    memory::{Candidates, Pool},
};

impl Memory {
    /// Chooses shots among the records. Where there is a model, it explains them and, except in the
    /// paper's presets, [learns guidelines](Self::learn) from them.
    ///
    /// Where only a few records have a label, those are the shots. See
    /// [`BuildOptions::keep_few_labels`].
    ///
    /// # Errors
    ///
    /// No record has a label, the embedder cannot be had, or the model's calls failed.
    pub async fn build(
        auditor: &Auditor,
        records: &[Record],
        options: &BuildOptions,
    ) -> Result<Self> {
        Self::build_in(&RunContext::new(auditor), records, options).await
    }

    /// [`Self::build`], in a run that can be cancelled and that counts its spending.
    ///
    /// # Errors
    ///
    /// As for [`Self::build`], or the run was cancelled.
    pub async fn build_in(
        context: &RunContext,
        records: &[Record],
        options: &BuildOptions,
    ) -> Result<Self> {
        let candidates = Candidates::of(records, options)?;
        if let Some(dry_run) = context.for_estimate() {
            let mut memory = Self::select_from(&dry_run, &candidates, options).await?;
            memory.teach(&dry_run, options.tags).await?;
            context.note(&format!("building: {}", dry_run.describe_estimate()));
        }
        let mut memory = Self::select_from(context, &candidates, options).await?;
        memory.warn_about_labels(context, records);
        memory.teach(context, options.tags).await?;
        Ok(memory)
    }

    /// A memory with no reasoning and no guidelines yet.
    pub(crate) async fn select(
        context: &RunContext,
        records: &[Record],
        options: &BuildOptions,
    ) -> Result<Self> {
        Self::select_from(context, &Candidates::of(records, options)?, options).await
    }

    /// Has the model, where there is one, do all that the memory's pipeline asks of it.
    pub(crate) async fn teach(&mut self, context: &RunContext, tags: bool) -> Result<()> {
        if context.llm.is_none() || self.pipeline.is_paper() {
            return self.write_reasoning(context).await;
        }
        let learning =
            self.explain_and_learn(context, |shot| shot.reasoning.is_none(), tags).await?;
        context.note(&learning.to_string());
        Ok(())
    }

    async fn select_from(
        context: &RunContext,
        candidates: &Candidates<'_>,
        options: &BuildOptions,
    ) -> Result<Self> {
        let Candidates { records, labelled, labels, takes_all, .. } = candidates;
        let transcripts: Vec<_> = records.iter().map(|record| &record.transcript).collect();
        let mut pool = Pool::new(context, &transcripts, options).await?;
        let mut chosen = Vec::new();
        if *takes_all {
            chosen.clone_from(labelled);
        } else if options.selection == Selection::Adaptive && doubts::are_asked(context, options) {
            let open: Vec<_> = labelled.iter().map(|&index| records[index]).collect();
            let picks = doubts::in_rounds(context, &open, labels, options).await?;
            chosen.extend(picks.into_iter().map(|pick| labelled[pick]));
            chosen.sort_unstable();
        }
        if chosen.is_empty() {
            chosen = pool.select(labelled, labels.clone()).await?;
        }
        Self::of_chosen(context, candidates, pool, &chosen, options).await
    }
}
