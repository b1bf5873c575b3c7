//! Fitting a memory's `review` thresholds to the transcripts that it was chosen from.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Memory, ReviewThresholds,
    features::{Features, embed_all},
    vectors::ShotVectors,
};
use crate::{
    Label, Result, RunContext, Transcript,
    embed::{Encoder, Views},
    local::Classifier,
};

/// With fewer other transcripts than this, the shots are measured against one another too.
const MIN_OTHERS: usize = 20;

/// Evenly spaced members of a pool, embedded.
pub(super) struct ReviewSample {
    encoder: Encoder,
    hashes: Vec<String>,
    features: Arc<[Features]>,
}

impl ReviewSample {
    /// Enough for a percentile.
    pub(super) const DEFAULT_SIZE: usize = 1000;

    pub(super) async fn of(
        context: &RunContext,
        encoder: Encoder,
        views: Views,
        pool: &[&Transcript],
        size: usize,
    ) -> Result<Self> {
        let size = pool.len().min(size);
        let members: Vec<_> = (0..size).map(|n| (pool[n * pool.len() / size], None)).collect();
        let features = embed_all(context, &encoder, views, &members).await?.into();
        let hashes = members.iter().map(|(transcript, _)| transcript.hash()).collect();
        Ok(Self { encoder, hashes, features })
    }

    /// What counts as unfamiliar or unsure, given the memory's present shots.
    pub(super) async fn thresholds(
        &self,
        context: &RunContext,
        memory: &Memory,
    ) -> Result<ReviewThresholds> {
        let views = memory.views;
        let shots: Vec<_> = memory.shots.iter().map(|shot| (&shot.transcript, None)).collect();
        let shots = embed_all(context, &self.encoder, views, &shots).await?;
        let labels: Vec<_> = memory.shots.iter().map(|shot| shot.label).collect();
        let taken = memory.hashes();
        let is_shot: Vec<_> = self.hashes.iter().map(|hash| taken.contains(hash)).collect();
        let sample = Arc::clone(&self.features);
        let fit = move || {
            let others = sample.iter().zip(is_shot).filter(|(_, is_shot)| !is_shot);
            fit(&ShotVectors::new(shots, views), labels, others.map(|(features, _)| features))
        };
        context.compute("fitting the review thresholds", fit).await
    }
}

fn fit<'a>(
    vectors: &'a ShotVectors,
    labels: Vec<Label>,
    others: impl Iterator<Item = &'a Features>,
) -> ReviewThresholds {
    let classifier = Classifier::fit(vectors.shots.iter().map(|shot| &shot.profile).zip(labels));
    let mut measured: Vec<_> = others.map(|features| (features, None)).collect();
    if measured.len() < MIN_OTHERS {
        measured.extend(vectors.shots.iter().zip((0..ReviewSample::DEFAULT_SIZE).map(Some)));
    }
    let measure = |&(features, itself): &(&Features, Option<usize>)| {
        let similarities = vectors.similarities(features).into_iter().enumerate();
        let others = similarities.filter(|&(shot, _)| Some(shot) != itself);
        let nearest = others.map(|(_, similarity)| similarity).reduce(f32::max)?;
        Some((nearest, classifier.as_ref().map_or(0.5, |fit| fit.score(&features.profile))))
    };
    ReviewThresholds::of(&measured.par_iter().filter_map(measure).collect::<Vec<_>>())
}
