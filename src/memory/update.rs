//! Changes to a memory file that take long work, such as calls to an embedder.
//!
//! Each works on a snapshot with no lock held. It then merges its results into the file as it is by
//! then, so that a label which arrived meanwhile is kept.

use std::{collections::HashMap, path::Path};

use rayon::prelude::*;

use super::{Backup, Memory, MemoryFile, ReviewThresholds, distinct, review_sample::ReviewSample};
use crate::{Record, Result, RunContext, Transcript, Warning, embed::Encoder, error::invalid};

impl MemoryFile {
    /// Edits the memory that `source` names, and saves it here. The source may be this file,
    /// another, or a starter memory. It gives the edited memory.
    pub(crate) fn edit_from(
        &self,
        source: &Path,
        change: impl FnOnce(&mut Memory) -> Result<()>,
    ) -> Result<(Memory, Option<Backup>)> {
        if source == self.path() && Memory::starter_named(source).is_some() {
            return Err(invalid!(
                "a starter memory cannot be changed; save a copy with `MemoryFile::path`"
            ));
        }
        if self.is_at(source) {
            return self.edit(|memory| change(memory).map(|()| (memory.clone(), None)));
        }
        let mut memory = Memory::open(source)?;
        change(&mut memory)?;
        let backup = self.replace(&memory)?;
        Ok((memory, backup))
    }

    /// Fits the `review` thresholds again, after shots were added to `before` from these records.
    /// A failure is only a warning, since the labels are saved already.
    pub(crate) async fn recalibrate(
        &self,
        context: &RunContext,
        before: &Memory,
        records: &[Record],
    ) -> Result<()> {
        let memory = Memory::load(self.path())?;
        let mut pool: Vec<_> =
            distinct(records).into_iter().map(|record| &record.transcript).collect();
        // Thresholds fitted to another domain's transcripts would stop it from noticing that domain.
        if !before.was_built_from(&pool) {
            if memory.shots.len() <= 2 * memory.pool {
                return Ok(());
            }
            pool.clear();
        }
        if self.refit(context, &memory, &pool).await? {
            context.note("fitted the review thresholds to the new shots");
        }
        Ok(())
    }

    /// Fits the thresholds to a snapshot's shots. With no pool, the shots stand in for it.
    pub(crate) async fn refit(
        &self,
        context: &RunContext,
        memory: &Memory,
        pool: &[&Transcript],
    ) -> Result<bool> {
        match memory.fit_thresholds(context, pool).await {
            Ok(review) => self.set_thresholds(memory, review, pool.len().max(memory.shots.len())),
            Err(error) => {
                context.warn(Warning::NotCalibrated { cause: error.to_string() });
                Ok(false)
            }
        }
    }

    /// Stores thresholds that were fitted to a snapshot over a pool of this size, unless the labels
    /// have changed since. It gives whether it did.
    pub(super) fn set_thresholds(
        &self,
        snapshot: &Memory,
        review: ReviewThresholds,
        pool: usize,
    ) -> Result<bool> {
        self.edit(|memory| {
            let is_current = memory.examples().eq(snapshot.examples());
            if is_current {
                memory.review = review;
                memory.pool = memory.pool.max(pool);
            }
            Ok(is_current)
        })
    }
}

impl Memory {
    /// Copies tags and reasoning from a snapshot. Reasoning is copied only where the policy, the
    /// label and the reason are still those that it was written for.
    pub(crate) fn take_explanations(&mut self, snapshot: &Self) {
        let has_same_policy = self.policy == snapshot.policy;
        let explained: HashMap<_, _> =
            snapshot.shots.iter().map(|shot| (shot.transcript.hash(), shot)).collect();
        for shot in &mut self.shots {
            let Some(theirs) = explained.get(&shot.transcript.hash()) else { continue };
            shot.tags = shot.tags.take().or_else(|| theirs.tags.clone());
            shot.flagged = theirs.flagged;
            if has_same_policy && shot.label == theirs.label && shot.reason == theirs.reason {
                shot.reasoning = shot.reasoning.take().or_else(|| theirs.reasoning.clone());
                shot.summary = shot.summary.take().or_else(|| theirs.summary.clone());
                if shot.evidence.is_empty() {
                    shot.evidence.clone_from(&theirs.evidence);
                }
            }
        }
    }

    /// Whether this is the pool that it was built from, going by where its shots are.
    fn was_built_from(&self, pool: &[&Transcript]) -> bool {
        let shots = self.hashes();
        let found = pool.par_iter().filter(|transcript| shots.contains(&transcript.hash())).count();
        2 * found >= shots.len() && 2 * pool.len() >= self.pool
    }

    async fn fit_thresholds(
        &self,
        context: &RunContext,
        pool: &[&Transcript],
    ) -> Result<ReviewThresholds> {
        let named = context.auditor.embedder.as_ref();
        let encoder = Encoder::reopen(&self.embedder, named, context.services()).await?;
        let size = ReviewSample::DEFAULT_SIZE;
        let sample = ReviewSample::of(context, encoder, self.views, pool, size).await?;
        sample.thresholds(context, self).await
    }

    fn examples(&self) -> impl Iterator<Item = (&Transcript, crate::Label)> {
        self.shots.iter().map(|shot| (&shot.transcript, shot.label))
    }
}
