//! The transcripts that shots are chosen from. No label is in reach here but those of picks.

use std::future::pending;

use futures_util::{StreamExt, stream};
use rayon::prelude::*;

use super::{
    BuildOptions, Selection,
    features::{Features, Tagged},
};
use crate::{
    Auditor, Cache, Embedder, Label, Result, Tags, Transcript,
    cluster::{Points, dbscan, k_means, k_medoids, principal_components, representatives},
    embed::{Encoder, Services},
    local::Profile,
    local::in_rounds,
    threads,
};

/// Transcripts with their tags. Their features would take several times as much memory as they do,
/// so each step makes those that it needs, and keeps only what it uses of them.
pub(crate) struct Pool<'a> {
    auditor: &'a Auditor,
    transcripts: &'a [&'a Transcript],
    options: &'a BuildOptions,
    pub(crate) encoder: Encoder,
    pub(crate) tags: Vec<Option<Tags>>,
}

impl<'a> Pool<'a> {
    /// Loads the embedder, and tags the transcripts in `to_tag` where there is a model.
    pub(crate) async fn new(
        auditor: &'a Auditor,
        transcripts: &'a [&'a Transcript],
        to_tag: &[usize],
        options: &'a BuildOptions,
    ) -> Result<Self> {
        options.check()?;
        // A later step must find the vectors that an earlier one made.
        let cache = auditor.cache.clone().map_or_else(Cache::in_memory, Ok)?;
        let services = Services { cache: Some(&cache), ..auditor.services() };
        let texts = transcripts.par_iter().map(|transcript| options.views.texts(transcript));
        // Loaded first, so that a wrong embedder costs no calls.
        let encoder = match (&auditor.embedder, &auditor.llm) {
            (None, Some(_)) => {
                Encoder::best_available(&Embedder::Nomic, options.dimension, texts, services)
                    .await?
            }
            (named, _) => {
                let embedder = named.as_ref().unwrap_or(&Embedder::Lexical);
                Encoder::create(embedder, options.dimension, texts, services).await?
            }
        };
        let tags = vec![None; transcripts.len()];
        let mut pool = Self { auditor, transcripts, options, encoder, tags };
        if let Some(llm) = auditor.llm.as_ref().filter(|_| options.tags) {
            let chosen: Vec<_> = to_tag.iter().map(|&index| transcripts[index]).collect();
            let given = tokio::select! {
                biased;
                given = auditor.tag_all(llm, &chosen) => given?,
                never = pool.embed_meanwhile(&chosen) => never,
            };
            to_tag.iter().zip(given).for_each(|(&index, tags)| pool.tags[index] = tags);
        }
        Ok(pool)
    }

    /// Fills the cache with cores that would otherwise wait for the endpoint. It never returns, and
    /// leaves a failure for the step that needs the vector to report.
    async fn embed_meanwhile<T>(&self, transcripts: &[&Transcript]) -> T {
        if self.encoder.runs_a_model_here() && self.options.selection.reads_vectors() {
            let embed = |index: usize| async move {
                drop(self.encoder.embed(&self.options.views.texts(transcripts[index])).await);
            };
            stream::iter(0..transcripts.len())
                .for_each_concurrent(threads::count() * 2, embed)
                .await;
        }
        pending().await
    }

    /// Hands `sink` the features of each of these transcripts, in order.
    pub(crate) async fn each(
        &self,
        indices: &[usize],
        sink: impl FnMut(Features) -> Result<()>,
    ) -> Result<()> {
        let tagged: Vec<Tagged<'_>> =
            indices.iter().map(|&at| (self.transcripts[at], self.tags[at].as_ref())).collect();
        self.auditor.embed_each(&self.encoder, self.options.views, &tagged, sink).await
    }

    /// The candidates that should be the shots, in order. Adaptive selection asks for the label of
    /// each one as it picks it.
    pub(crate) async fn select(
        &self,
        candidates: &[usize],
        mut ask: impl FnMut(usize) -> Label,
    ) -> Result<Vec<usize>> {
        let BuildOptions { selection, seed, .. } = *self.options;
        let count = self.options.count().among(candidates.len());
        let points = match selection.reads_vectors() {
            true => principal_components(&self.points(candidates).await?),
            false => Points::default(),
        };
        let mut chosen = match selection {
            Selection::Finch => representatives(&points, self.options.count()),
            Selection::KMeans => k_means(&points, count, seed),
            Selection::KMedoids => k_medoids(&points, count, seed),
            Selection::Dbscan => dbscan(&points),
            Selection::Adaptive => {
                let profiles: Vec<_> =
                    candidates.par_iter().map(|&at| Profile::of(self.transcripts[at])).collect();
                in_rounds(&Vec::from_iter(&profiles), count, |position| ask(candidates[position]))
            }
            Selection::All => Vec::from_iter(0..candidates.len()),
            Selection::Random => {
                fastrand::Rng::with_seed(seed).choose_multiple(0..candidates.len(), count)
            }
        };
        chosen.sort_unstable();
        Ok(chosen.into_iter().map(|position| candidates[position]).collect())
    }

    async fn points(&self, candidates: &[usize]) -> Result<Points> {
        let BuildOptions { views, cluster_weights, .. } = *self.options;
        let has_tags = self.tags.iter().any(Option::is_some);
        let weights = if has_tags { cluster_weights } else { [1.0, 0.0, 0.0, 0.0] };
        // A transcript that says nothing has vectors of no width, so it waits for one that has some.
        let (mut points, mut waiting, mut width) = (Points::default(), Vec::new(), 0);
        let add = |features: Features| {
            if width == 0 {
                width = features.width();
            }
            waiting.push(features);
            if width > 0 {
                waiting.drain(..).for_each(|each| points.push(&each.point(views, weights, width)));
            }
            Ok(())
        };
        self.each(candidates, add).await?;
        waiting.iter().for_each(|each| points.push(&each.point(views, weights, 1)));
        Ok(points)
    }
}
