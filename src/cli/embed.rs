//! `auditor embed`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Args;
use serde::Serialize;

use super::{
    Exit,
    flags::{EmbedderFlags, ModelFlags},
    input::Inputs,
    output::{Output, refuse_overwriting_input},
    session::Session,
    terminal::say,
};
use crate::{
    Auditor, BuildOptions, Preset, Record, Result, Tags,
    estimate::sizes,
    llm::Stage,
    memory::{Pool, features::Features},
    text::count,
};

/// Export every transcript's vectors and, with a model, its tags
#[derive(Args)]
#[command(
    after_help = "Example:\n  auditor embed runs/ --embedder minilm --model gpt-4.1-mini -o vectors.jsonl"
)]
pub(super) struct Embed {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Whose views of a transcript to embed
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// Cut vectors to this many dimensions
    #[arg(long, value_name = "N")]
    dimension: Option<NonZeroUsize>,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    hash: String,
    embedder: &'a str,
    tags: Option<&'a Tags>,
    vectors: std::collections::BTreeMap<&'a str, Vec<f32>>,
}

impl Embed {
    pub(super) async fn run(self) -> Result<Exit> {
        refuse_overwriting_input(&self.inputs.inputs, self.output.as_deref())?;
        let (records, some_unreadable) = self.inputs.records()?;
        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        if self.model.dry_run {
            return session.dry_run(|estimate| {
                estimate.add(
                    Stage::Tag,
                    1,
                    0,
                    &sizes(records.iter().map(|record| &record.transcript)),
                );
                Ok(())
            });
        }
        let outcome = self.export(&session.auditor, &records).await;
        session.finish(outcome.map(|()| Exit::incomplete_if(some_unreadable)))
    }

    async fn export(&self, auditor: &Auditor, records: &[Record]) -> Result<()> {
        let mut output = Output::create(self.output.as_deref())?;
        let mut options = BuildOptions::new(self.preset);
        (options.dimension, options.tags) = (self.dimension.map(NonZeroUsize::get), true);
        let transcripts: Vec<_> = records.iter().map(|record| &record.transcript).collect();
        let all = Vec::from_iter(0..records.len());
        let pool = Pool::new(auditor, &transcripts, &all, &options).await?;
        let mut tagged = records.iter().zip(&pool.tags);
        let write = |features: Features| {
            let Some((record, tags)) = tagged.next() else { return Ok(()) };
            let names = options.views.weights().iter().map(|&(name, _)| name).chain(Tags::NAMES);
            let vectors =
                features.content.iter().chain(&features.tags).map(|vector| vector.to_dense());
            output.line(&Row {
                id: &record.id,
                hash: record.transcript.hash(),
                embedder: &pool.encoder.recipe.name,
                tags: tags.as_ref(),
                vectors: names.zip(vectors).filter(|(_, vector)| !vector.is_empty()).collect(),
            })
        };
        pool.each(&all, write).await?;
        output.finish()?;
        say(&format!(
            "embedded {} with {}",
            count(records.len(), "transcript"),
            pool.encoder.recipe.name
        ));
        Ok(())
    }
}
