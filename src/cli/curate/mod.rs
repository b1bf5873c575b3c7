//! `auditor curate`.

mod balance;
mod clean;
mod label;
mod subset;
mod suggest;
mod tag;
mod taxonomy;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{Exit, input::Inputs, terminal::say};
use crate::{
    Record, Result,
    curate::destination::Destination,
    output::refuse_overwriting_input,
    text::{count, excerpt},
};

#[derive(Subcommand)]
#[command(after_help = "\
The steps are listed in their usual order. Each reads any INPUT, so they chain through files or pipes:
  auditor curate clean runs/ | auditor curate allocate - -o pool.jsonl

docs/curating.md goes through all of them.")]
pub(super) enum Command {
    Clean(clean::Clean),
    Allocate(balance::Allocate),
    Tag(Box<tag::Tag>),
    Taxonomy(Box<taxonomy::Taxonomy>),
    Classify(taxonomy::Classify),
    Suggest(Box<suggest::Suggest>),
    Label(label::Label),
    Screen(balance::Screen),
    Subset(subset::Subset),
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        match self {
            Self::Clean(step) => step.run(),
            Self::Allocate(step) => step.run(),
            Self::Tag(step) => step.run().await,
            Self::Taxonomy(step) => step.run().await,
            Self::Classify(step) => step.run(),
            Self::Suggest(step) => step.run().await,
            Self::Label(step) => step.run(),
            Self::Screen(step) => step.run(),
            Self::Subset(step) => step.run(),
        }
    }
}

/// Where a step's records come from, and where they go.
#[derive(Args)]
struct RecordFlags {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the records, as JSON Lines [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl RecordFlags {
    /// Reads the records. The step also reads `others`, which the output must not replace.
    fn read(&self, others: &[PathBuf]) -> Result<Vec<Record>> {
        refuse_overwriting_input(self.inputs.inputs.iter().chain(others), self.output.as_deref())?;
        self.inputs.records()
    }

    fn write<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<()> {
        Destination::new(self.output.as_deref()).write_records(records)
    }
}

/// Prints one warning for all the items with a problem, and names the first few.
fn warn(names: &[String], noun: &str, problem: &str) {
    if !names.is_empty() {
        let (number, names) = (count(names.len(), noun), excerpt(&names.join(", "), 200));
        say(&format!("warning: {number} {problem}: {names}"));
    }
}
