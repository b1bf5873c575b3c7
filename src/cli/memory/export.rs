//! `auditor memory export`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    Memory, Result,
    cli::{Exit, terminal::say},
    text::count,
};

/// Write a memory's labels as a CSV sheet, which --labels reads back
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor memory export memory.json -o exported.csv

The sheet has the shots and the held-out transcripts, each with its reason and its labeller.")]
pub(in crate::cli) struct Export {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// Where to write, or - for standard output
    #[arg(long, short, value_name = "SHEET.csv")]
    output: PathBuf,
}

impl Export {
    pub(super) fn run(self) -> Result<Exit> {
        let memory = Memory::open(&self.memory)?;
        memory.write_sheet(&self.output)?;
        let shots = count(memory.own_shots().count(), "shot");
        say(&format!(
            "wrote {}: {shots}, and {} held out",
            self.output.display(),
            memory.held_out_rows().len()
        ));
        Ok(Exit::Done)
    }
}
