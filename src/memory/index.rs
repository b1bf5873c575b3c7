//! A memory's shots as vectors, and finding the precedents for a transcript.

use rayon::prelude::*;

use super::{
    Memory, Retrieval,
    features::{self, Features},
    vectors::ShotVectors,
};
use crate::{
    Embedder, Result, RunContext, Tags, Transcript,
    embed::{Encoder, Limits},
    llm::Failure,
    local::Profile,
    stop::Stop,
};

pub(crate) struct Index {
    pub(crate) encoder: Encoder,
    vectors: ShotVectors,
}

impl Index {
    /// Embeds the shots with the memory's own embedder.
    pub(crate) async fn open(context: &RunContext, memory: &Memory) -> Result<Self> {
        let named = context.auditor.embedder.as_ref();
        let services = context.services();
        let shots: Vec<_> =
            memory.shots.iter().map(|shot| (&shot.transcript, shot.tags.as_ref())).collect();
        let texts = shots.par_iter().map(|&(shot, tags)| features::texts(shot, tags, memory.views));
        // Nothing in a starter memory depends on its embedder, so any other will do.
        let encoder = async {
            match (memory.is_starter(), named) {
                (false, _) => Encoder::reopen(&memory.embedder, named, services).await,
                (true, Some(named)) => {
                    Encoder::create(named, Limits::default(), texts, services).await
                }
                (true, None) => {
                    Encoder::best_available(&Embedder::MiniLm, Limits::default(), texts, services)
                        .await
                }
            }
        };
        let encoder = context.cancellable(encoder).await?;
        let shots = features::embed_all(context, &encoder, memory.views, &shots).await?;
        Ok(Self { encoder, vectors: ShotVectors::new(shots, memory.views) })
    }

    pub(crate) async fn features(
        &self,
        stop: &Stop,
        transcript: &Transcript,
        tags: Option<&Tags>,
    ) -> Result<Features, Failure> {
        Features::of(stop, transcript, tags, self.vectors.views, &self.encoder).await
    }

    /// How similar each shot's content is.
    pub(crate) fn similarities(&self, features: &Features) -> Vec<f32> {
        self.vectors.similarities(features)
    }

    pub(crate) fn profile(&self, shot: usize) -> &Profile {
        &self.vectors.shots[shot].profile
    }

    /// Every shot, the best first: by content, and the nearest N of them by tags.
    /// The sorts are stable, so content decides where tags tie or are missing.
    pub(crate) fn rank(
        &self,
        features: &Features,
        similarities: &[f32],
        retrieval: Retrieval,
    ) -> Vec<usize> {
        let mut ranked: Vec<_> = (0..self.vectors.shots.len()).collect();
        ranked.sort_by(|&a, &b| similarities[b].total_cmp(&similarities[a]));
        let candidates = retrieval.candidates.min(ranked.len());
        if retrieval.candidates > retrieval.examples {
            let by_tags = |shot: usize| {
                self.vectors.shots[shot].tag_similarity(features, retrieval.rerank_weights)
            };
            ranked[..candidates].sort_by(|&a, &b| by_tags(b).total_cmp(&by_tags(a)));
        }

        ranked
    }
}
