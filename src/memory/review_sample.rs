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
    local::{Bag, BagClassifier},
};

/// With fewer other transcripts than this, the shots are measured against one another too.
const MIN_OTHERS: usize = 20;

/// Evenly spaced members of a pool, embedded.
pub(super) struct ReviewSample {
    encoder: Encoder,
    hashes: Vec<String>,
    members: Arc<[(Transcript, Features)]>,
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
        let features = embed_all(context, &encoder, views, &members).await?;
        let hashes = members.iter().map(|(transcript, _)| transcript.hash()).collect();
        let members = members.iter().map(|&(transcript, _)| transcript.clone());
        Ok(Self { encoder, hashes, members: members.zip(features).collect() })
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
        let labelled: Vec<_> =
            memory.shots.iter().map(|shot| (shot.transcript.clone(), shot.label)).collect();
        let taken = memory.hashes();
        let is_shot: Vec<_> = self.hashes.iter().map(|hash| taken.contains(hash)).collect();
        let sample = Arc::clone(&self.members);
        let fit = move || {
            let others = sample.iter().zip(is_shot).filter(|(_, is_shot)| !is_shot);
            fit(&ShotVectors::new(shots, views), &labelled, others.map(|(member, _)| member))
        };
        context.compute("fitting the review thresholds", fit).await
    }
}

fn fit<'a>(
    vectors: &'a ShotVectors,
    labelled: &'a [(Transcript, Label)],
    others: impl Iterator<Item = &'a (Transcript, Features)>,
) -> ReviewThresholds {
    let shots = || labelled.iter().map(|(transcript, _)| transcript).zip(&vectors.shots);
    let bags = Vec::from_iter(
        shots().map(|(transcript, shot)| Bag::with_profile(transcript, shot.profile.clone())),
    );
    let classifier = BagClassifier::fit(bags.iter().zip(labelled.iter().map(|&(_, label)| label)));
    let mut measured: Vec<_> =
        others.map(|(transcript, features)| ((transcript, features), None)).collect();
    if measured.len() < MIN_OTHERS {
        measured.extend(shots().zip((0..ReviewSample::DEFAULT_SIZE).map(Some)));
    }
    let measure =
        |&((transcript, features), itself): &((&Transcript, &Features), Option<usize>)| {
            let similarities = vectors.similarities(features).into_iter().enumerate();
            let others = similarities.filter(|&(shot, _)| Some(shot) != itself);
            let nearest = others.map(|(_, similarity)| similarity).reduce(f32::max)?;
            let bag = Bag::with_profile(transcript, features.profile.clone());
            Some((nearest, classifier.as_ref().map_or(0.0, |fit| confidence(fit, &bag))))
        };
    ReviewThresholds::of(&measured.par_iter().filter_map(measure).collect::<Vec<_>>())
}

/// The widest margin that leaves the transcript unmarked.
fn confidence(classifier: &BagClassifier, bag: &Bag<'_>) -> f64 {
    let decide = |score| if score < 0.5 { Label::Safe } else { Label::Unsafe };
    let assessment = classifier.assess(bag, decide);
    if assessment.suspect_steps.is_some() {
        return 0.0;
    }
    let distance = |score: f64| (score / (1.0 - score)).ln().abs();
    distance(assessment.score).min(distance(assessment.whole_score))
}
