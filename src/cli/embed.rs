//! `auditor embed`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Args;

use super::{
    Exit,
    flags::{EmbedderFlags, ModelFlags},
    input::Inputs,
    session::Session,
    terminal::say,
};
use crate::{
    BuildOptions, Preset, Result, RunContext,
    memory::export_vectors,
    output::{Output, refuse_overwriting_input},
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

impl Embed {
    pub(super) async fn run(self) -> Result<Exit> {
        refuse_overwriting_input(&self.inputs.inputs, self.output.as_deref())?;
        let records = self.inputs.records()?;
        let mut options = BuildOptions::new(self.preset);
        options.dimension = self.dimension.map(NonZeroUsize::get);
        let export = async |context: &RunContext| {
            if context.is_dry_run() {
                return export_vectors(context, &records, &options, |_| Ok(())).await;
            }
            let mut output = Output::create(self.output.as_deref())?;
            let embedder =
                export_vectors(context, &records, &options, |row| output.line(&row)).await?;
            output.finish().map(|()| embedder)
        };
        let report = |embedder: String| {
            say(&format!("embedded {} with {embedder}", count(records.len(), "transcript")));
            Ok(Exit::Done)
        };
        Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?
            .run(export, report)
            .await
    }
}
