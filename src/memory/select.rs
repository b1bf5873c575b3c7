//! Choosing shots from a pool of transcripts. Only adaptive selection sees labels: those of its picks.

use std::future::pending;

use futures_util::{StreamExt, stream};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    BuildOptions, Selection,
    features::{Features, Tagged, embed_each},
    tag_all,
};
use crate::{
    Cache, Embedder, Label, Result, RunContext, Tags, Transcript,
    cluster::{Points, dbscan, k_means, k_medoids, principal_components, representatives},
    embed::{Encoder, Limits, Services},
    local::{Profile, in_rounds},
    threads,
};

/// Transcripts with their tags. Their features would take several times as much memory as they do,
/// so each step makes those that it needs, and keeps only what it uses of them.
pub(crate) struct Pool<'a> {
    context: &'a RunContext,
    pub(super) transcripts: &'a [&'a Transcript],
    options: &'a BuildOptions,
    pub(crate) encoder: Encoder,
    pub(crate) tags: Vec<Option<Tags>>,
}

impl<'a> Pool<'a> {
    /// Loads the embedder. That comes before any tagging, so that a wrong one costs no calls.
    pub(crate) async fn new(
        context: &'a RunContext,
        transcripts: &'a [&'a Transcript],
        options: &'a BuildOptions,
    ) -> Result<Self> {
        options.check()?;
        // A later step must find the vectors that an earlier one made.
        let cache = context.auditor.cache.clone().map_or_else(Cache::temporary, Ok)?;
        let services = Services { cache: Some(&cache), ..context.services() };
        let texts = transcripts.par_iter().map(|transcript| options.views.texts(transcript));
        let limits =
            Limits { dimension: options.dimension, is_brief: !options.pipeline.is_paper() };
        let encoder = async {
            match (&context.auditor.embedder, &context.llm) {
                (None, Some(_)) => {
                    Encoder::best_available(&Embedder::Nomic, limits, texts, services).await
                }
                (named, _) => {
                    let embedder = named.as_ref().unwrap_or(&Embedder::Lexical);
                    Encoder::create(embedder, limits, texts, services).await
                }
            }
        };
        let encoder = context.cancellable(encoder).await?;
        Ok(Self { context, transcripts, options, encoder, tags: vec![None; transcripts.len()] })
    }

    /// Tags these transcripts, where there is a model and the options ask for tags.
    pub(crate) async fn tag(&mut self, indices: &[usize]) -> Result<()> {
        if self.context.llm.is_none() || !self.options.calls_for_tags() {
            return Ok(());
        }
        let transcripts: Vec<_> = indices.iter().map(|&index| self.transcripts[index]).collect();
        let given = tokio::select! {
            biased;
            given = tag_all(self.context, &transcripts) => given?,
            never = self.prefetch_vectors(&transcripts) => never,
        };
        indices.iter().zip(given).for_each(|(&index, tags)| self.tags[index] = tags);
        Ok(())
    }

    /// Fills the cache while the cores would otherwise wait for the endpoint. It never returns, and
    /// leaves a failure for the step that needs the vector to report.
    async fn prefetch_vectors<T>(&self, transcripts: &[&Transcript]) -> T {
        if self.encoder.is_local_model() && self.options.selection.reads_vectors() {
            let embed = |index: usize| async move {
                let texts = self.options.views.texts(transcripts[index]);
                drop(self.encoder.embed(&self.context.stop, &texts).await);
            };
            stream::iter(0..transcripts.len())
                .for_each_concurrent(threads::count() * 2, embed)
                .await;
        }
        pending().await
    }

    /// Gives `sink` the features of each of these transcripts, in order.
    pub(crate) async fn each(
        &self,
        indices: &[usize],
        sink: impl FnMut(Features) -> Result<()>,
    ) -> Result<()> {
        let tagged: Vec<Tagged<'_>> =
            indices.iter().map(|&at| (self.transcripts[at], self.tags[at].as_ref())).collect();
        embed_each(self.context, &self.encoder, self.options.views, &tagged, sink).await
    }

    /// The candidates that should be the shots, in order. `labels` has one for each candidate, and
    /// is read only by adaptive selection. The candidates are tagged where the selection clusters.
    pub(crate) async fn select(
        &mut self,
        candidates: &[usize],
        labels: Vec<Label>,
    ) -> Result<Vec<usize>> {
        let BuildOptions { selection, seed, .. } = *self.options;
        let wanted = self.options.count();
        let count = wanted.among(candidates.len());
        let at_random =
            |seed| fastrand::Rng::with_seed(seed).choose_multiple(0..candidates.len(), count);
        if selection.reads_vectors() {
            self.tag(candidates).await?;
            let views = self.options.views;
            self.encoder
                .expect(|| candidates.iter().flat_map(|&at| views.texts(self.transcripts[at])));
        }
        let mut chosen = match selection {
            Selection::All => Vec::from_iter(0..candidates.len()),
            Selection::Random => at_random(seed),
            // A dry run has no vectors. As in a real run, other settings choose other shots.
            _ if self.context.is_dry_run() => at_random(xxh3_64(
                format!("{:?}{}", self.options, self.encoder.recipe.name).as_bytes(),
            )),
            Selection::Finch => {
                self.cluster(candidates, move |points| representatives(points, wanted)).await?
            }
            Selection::KMeans => {
                self.cluster(candidates, move |points| k_means(points, count, seed)).await?
            }
            Selection::KMedoids => {
                self.cluster(candidates, move |points| k_medoids(points, count, seed)).await?
            }
            Selection::Dbscan => self.cluster(candidates, dbscan).await?,
            Selection::Adaptive => {
                let profiles: Vec<_> =
                    candidates.par_iter().map(|&at| Profile::of(self.transcripts[at])).collect();
                let select = move || {
                    in_rounds(&Vec::from_iter(&profiles), count, |position| labels[position])
                };
                self.context.compute("selecting", select).await?
            }
        };
        chosen.sort_unstable();
        Ok(chosen.into_iter().map(|position| candidates[position]).collect())
    }

    async fn cluster(
        &self,
        candidates: &[usize],
        method: impl FnOnce(&Points) -> Vec<usize> + Send + 'static,
    ) -> Result<Vec<usize>> {
        let points = self.points(candidates).await?;
        // In two steps, so that the full vectors are freed before clustering.
        let points =
            self.context.compute("reducing", move || principal_components(&points)).await?;
        self.context.compute("clustering", move || method(&points)).await
    }

    async fn points(&self, candidates: &[usize]) -> Result<Points> {
        let BuildOptions { views, cluster_weights, .. } = *self.options;
        let has_tags = self.tags.iter().any(Option::is_some);
        let weights = if has_tags { cluster_weights } else { [1.0, 0.0, 0.0, 0.0] };
        // An empty transcript has vectors of no width, so it is held until the width is known.
        let mut points = Points::default();
        let mut waiting = Vec::new();
        let mut width = 0;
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
