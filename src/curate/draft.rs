//! Drafting a taxonomy: tagging records, embedding the tags and clustering them.

use rayon::prelude::*;

use super::{
    tag::tag_records,
    taxonomy::{self, TagCount, distinct_tags, group},
};
use crate::{
    Embedder, Error, Record, Result, RunContext, Tags,
    cluster::Points,
    embed::{Encoder, Limits},
    error::invalid,
};

/// How many tags are embedded between two progress reports.
const EMBEDDING_BATCH: usize = 32;

/// A taxonomy before a person has edited it.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    /// For each field, the tags in each of its categories.
    pub(crate) fields: Vec<(&'static str, Vec<Vec<TagCount>>)>,
    /// The name of the embedder that was used.
    pub(crate) embedder: String,
}

impl Draft {
    /// Clusters each field's tags. If there is a model, untagged records are tagged first.
    pub(crate) async fn build(
        context: &RunContext,
        records: &mut [Record],
        max_categories: usize,
    ) -> Result<Self> {
        tag_records(context, records).await?;
        // Only tagging calls the model, and a dry run's placeholder tags are not worth clustering.
        if context.is_dry_run() {
            return Ok(Self::default());
        }
        let tags_by_field = Tags::NAMES.map(|field| (field, distinct_tags(records, field)));
        let all_tags = tags_by_field.iter().flat_map(|(_, tags)| tags);
        let texts: Vec<_> = all_tags.map(|(tag, _)| vec![tag.clone()]).collect();
        if texts.is_empty() {
            return Err(invalid!("no record has tags; run `auditor curate tag` first"));
        }
        let encoder = encoder(context, &texts).await?;
        let mut fields = Vec::new();
        for (field, tags) in tags_by_field {
            let vectors = embed(context, &encoder, &tags).await?;
            fields.push((field, group(tags, &vectors, max_categories)));
        }
        Ok(Self { fields, embedder: encoder.recipe.name.clone() })
    }

    pub(crate) fn to_toml(&self) -> String {
        taxonomy::draft(&self.fields)
    }
}

/// The default is a neural embedder, since tags are too short for synonyms to share words.
async fn encoder(context: &RunContext, texts: &[Vec<String>]) -> Result<Encoder> {
    let services = context.services();
    match &context.auditor.embedder {
        Some(embedder) => {
            Encoder::create(embedder, Limits::default(), texts.par_iter(), services).await
        }
        None => {
            Encoder::best_available(&Embedder::Nomic, Limits::default(), texts.par_iter(), services)
                .await
        }
    }
}

async fn embed(context: &RunContext, encoder: &Encoder, tags: &[TagCount]) -> Result<Points> {
    let texts: Vec<_> = tags.iter().map(|(tag, _)| tag).collect();
    let work = texts.chunks(EMBEDDING_BATCH).map(|texts| encoder.embed(&context.stop, texts));
    let vectors: Result<Vec<_>, _> = context.map("embedding", work).await?.into_iter().collect();
    let vectors = vectors.map_err(|f| Error::Stopped(format!("cannot embed ({})", f.brief())))?;
    Ok(vectors.iter().flatten().map(|vector| vector.to_dense()).collect())
}
