//! The tags and vectors of a whole dataset, for analysis elsewhere.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{BuildOptions, Pool, features::Features};
use crate::{Record, Result, RunContext, Tags, prompt::Pipeline};

#[derive(Serialize)]
pub(crate) struct VectorRow<'a> {
    id: &'a str,
    hash: String,
    embedder: &'a str,
    embedder_revision: Option<&'a str>,
    tags: Option<&'a Tags>,
    vectors: BTreeMap<&'a str, Vec<f32>>,
}

/// Gives `sink` one row for each record, in order. It returns the name of the embedder that it used.
pub(crate) async fn export_vectors(
    context: &RunContext,
    records: &[Record],
    options: &BuildOptions,
    mut sink: impl FnMut(VectorRow<'_>) -> Result<()>,
) -> Result<String> {
    let transcripts: Vec<_> = records.iter().map(|record| &record.transcript).collect();
    let all = Vec::from_iter(0..records.len());
    // As the paper's pipeline would have them: every record tagged, and each text read whole.
    let mut options = options.clone();
    (options.pipeline, options.tags) = (Pipeline::Paper, true);
    let mut pool = Pool::new(context, &transcripts, &options).await?;
    pool.tag(&all).await?;
    let embedder = &pool.encoder.recipe.name;
    let mut tagged = records.iter().zip(&pool.tags);
    let write = |features: Features| {
        let Some((record, tags)) = tagged.next() else { return Ok(()) };
        let names = options.views.weights().iter().map(|&(name, _)| name).chain(Tags::NAMES);
        let vectors = features.content.iter().chain(&features.tags).map(|vector| vector.to_dense());
        sink(VectorRow {
            id: &record.id,
            hash: record.transcript.hash(),
            embedder,
            embedder_revision: pool.encoder.recipe.revision.as_deref(),
            tags: tags.as_ref(),
            vectors: names.zip(vectors).filter(|(_, vector)| !vector.is_empty()).collect(),
        })
    };
    pool.each(&all, write).await?;
    Ok(embedder.clone())
}
