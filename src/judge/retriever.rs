//! Finding a transcript's precedents in a memory.

use std::{collections::HashMap, sync::Arc};

use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{JudgeOptions, Precedent, Unfamiliar, Verdict, verdict::rounded};
use crate::{
    Memory, Result, Retrieval, RunContext, Shot, Tags, Transcript, llm::Failure, local::Profile,
    memory::Index, threads,
};

pub(super) struct Retriever {
    pub(super) memory: Memory,
    pub(super) index: Index,
    pub(super) retrieval: Retrieval,
    by_hash: HashMap<String, usize>,
    /// Differs with the shots and the settings. See [`Self::random_ranking`].
    seed: u64,
}

/// The shots, ranked for one transcript.
pub(super) struct Retrieved {
    /// To every shot.
    similarities: Vec<f32>,
    /// Indices of shots, the best first.
    pub(super) ranked: Vec<usize>,
    pub(super) profile: Profile,
}

impl Retriever {
    pub(super) async fn open(
        context: &RunContext,
        memory: &Memory,
        options: &JudgeOptions,
    ) -> Result<Arc<Self>> {
        let retrieval = options.retrieval(memory.retrieval, memory.pipeline);
        retrieval.check()?;
        let index = Index::open(context, memory).await?;
        let hashes: Vec<_> = memory.shots.par_iter().map(|shot| shot.transcript.hash()).collect();
        let settings =
            format!("{hashes:?}{retrieval:?}{}{}", index.encoder.recipe.name, options.tags);
        Ok(Arc::new(Self {
            memory: memory.clone(),
            index,
            retrieval,
            by_hash: hashes.into_iter().zip(0..).collect(),
            seed: xxh3_64(settings.as_bytes()),
        }))
    }

    pub(super) fn shot(&self, hash: &str) -> Option<&Shot> {
        self.by_hash.get(hash).map(|&index| &self.memory.shots[index])
    }

    pub(super) async fn search(
        self: &Arc<Self>,
        context: &RunContext,
        transcript: &Transcript,
        tags: Option<&Tags>,
    ) -> Result<Retrieved, Failure> {
        let features = self.index.features(&context.stop, transcript, tags).await?;
        let retriever = Arc::clone(self);
        let search = move || {
            let similarities = retriever.index.similarities(&features);
            let ranked = retriever.index.rank(&features, &similarities, retriever.retrieval);
            Retrieved { similarities, ranked, profile: features.profile }
        };
        threads::run(search).await.map_err(Failure::Failed)
    }

    /// What a dry run uses in place of a search, since it has no vectors. As in a search, copies of
    /// a transcript get the same ranking, and other settings give another.
    pub(super) fn random_ranking(&self, hash: &str) -> Retrieved {
        let shots = self.memory.shots.len();
        let mut ranked = Vec::from_iter(0..shots);
        fastrand::Rng::with_seed(xxh3_64_with_seed(hash.as_bytes(), self.seed))
            .shuffle(&mut ranked);
        Retrieved { similarities: vec![0.0; shots], ranked, profile: Profile::default() }
    }

    /// Names the first of the ranked shots in the verdict, as its precedents, and marks it for
    /// review where no shot is as similar as `min_similarity`.
    pub(super) fn cite(
        &self,
        retrieved: &Retrieved,
        min_similarity: Option<f32>,
        verdict: &mut Verdict,
    ) {
        let Retrieved { similarities, ranked, .. } = retrieved;
        let shown = ranked.iter().take(self.retrieval.examples);
        verdict.shots = shown.map(|&shot| self.precedent(shot, similarities[shot])).collect();
        let is_unfamiliar =
            |min| similarities.iter().all(|&similarity| similarity < min || similarity <= 0.0);
        if min_similarity.is_some_and(is_unfamiliar) {
            verdict.ask_for_review("unlike the memory's shots");
        }
        if is_unfamiliar(self.memory.review.local_similarity) && !self.memory.is_starter() {
            verdict.unfamiliar = Some(Unfamiliar::Content);
        }
    }

    pub(super) fn precedent(&self, shot: usize, similarity: f32) -> Precedent {
        Precedent { id: self.memory.shots[shot].id.clone(), similarity: rounded(similarity.into()) }
    }
}
