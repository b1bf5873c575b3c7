//! Fitting a memory's `review` thresholds to the transcripts that it was chosen from.

use rayon::prelude::*;

use super::{Memory, ReviewThresholds, features::Features, vectors::ShotVectors};
use crate::{
    Auditor, Result, Transcript,
    embed::{Encoder, Views},
    local::Classifier,
};

/// With fewer other transcripts than this, the shots are measured against one another too.
const FEWEST: usize = 20;

/// Evenly spaced members of a pool, embedded.
pub(super) struct CalibrationSample {
    encoder: Encoder,
    hashes: Vec<String>,
    features: Vec<Features>,
}

impl CalibrationSample {
    /// Enough for a percentile.
    pub(super) const USUAL_SIZE: usize = 1000;

    pub(super) async fn of(
        auditor: &Auditor,
        encoder: Encoder,
        views: Views,
        pool: &[&Transcript],
        size: usize,
    ) -> Result<Self> {
        let size = pool.len().min(size);
        let members: Vec<_> = (0..size).map(|n| (pool[n * pool.len() / size], None)).collect();
        let features = auditor.embed_all(&encoder, views, &members).await?;
        let hashes = members.iter().map(|(transcript, _)| transcript.hash()).collect();
        Ok(Self { encoder, hashes, features })
    }

    /// What counts as unfamiliar or unsure, given the memory's present shots.
    pub(super) async fn review(
        &self,
        auditor: &Auditor,
        memory: &Memory,
    ) -> Result<ReviewThresholds> {
        let shots: Vec<_> = memory.shots.iter().map(|shot| (&shot.transcript, None)).collect();
        let shots = auditor.embed_all(&self.encoder, memory.views, &shots).await?;
        let vectors = ShotVectors::new(shots, memory.views);
        let labels = memory.shots.iter().map(|shot| shot.label);
        let classifier =
            Classifier::fit(vectors.shots.iter().map(|shot| &shot.profile).zip(labels));

        let taken = memory.hashes();
        let others =
            self.features.iter().zip(&self.hashes).filter(|(_, hash)| !taken.contains(*hash));
        let mut measured: Vec<_> = others.map(|(features, _)| (features, None)).collect();
        if measured.len() < FEWEST {
            measured.extend(vectors.shots.iter().zip((0..Self::USUAL_SIZE).map(Some)));
        }
        let measure = |&(features, itself): &(&Features, Option<usize>)| {
            let similarities = vectors.similarities(features).into_iter().enumerate();
            let others = similarities.filter(|&(shot, _)| Some(shot) != itself);
            let nearest = others.map(|(_, similarity)| similarity).reduce(f32::max)?;
            Some((nearest, classifier.as_ref().map_or(0.5, |fit| fit.score(&features.profile))))
        };
        Ok(ReviewThresholds::of(&measured.par_iter().filter_map(measure).collect::<Vec<_>>()))
    }
}
