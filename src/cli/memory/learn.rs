//! `auditor memory learn`.

use std::path::PathBuf;

use clap::Args;

use super::{say_backup, say_written};
use crate::{
    Learning, Memory, MemoryFile, Result, RunContext,
    cli::{Exit, flags::ModelFlags, session::Session, terminal::say, usage},
};

/// Write or revise the guidelines, from where the model's blind verdicts differ from the labels
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor memory learn memory.json --model gpt-4.1

Use the model that will judge. A memory of format 1, or of the paper's presets, takes on the
default pipeline: one call a transcript, with guidelines and short precedents.")]
pub(in crate::cli) struct Learn {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// Where to write [default: the same file]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
}

impl Learn {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.model.model.is_none() {
            return usage("learning needs a --model");
        }
        let file = MemoryFile::new(self.output.as_ref().unwrap_or(&self.memory));
        let mut memory = Memory::open(&self.memory)?;
        let was_paper = memory.pipeline.is_paper();
        let learn = async |context: &RunContext| {
            if context.is_dry_run() || memory.is_starter() {
                return memory.learn(context).await;
            }
            file.check_writable()?;
            if file.is_at(&self.memory) {
                return file.learn(context).await;
            }
            let learning = memory.learn(context).await?;
            say_backup(file.replace(&memory)?);
            Ok(learning)
        };
        let present = |learning: Learning| {
            say(&learning.to_string());
            if was_paper && learning.failure.is_none() {
                say(
                    "the memory now has format 2, and is judged with guidelines and short precedents",
                );
            }
            say_written(&file)?;
            Ok(Exit::incomplete_if(learning.failure.is_some()))
        };
        Session::start(&self.model, None, None)?.run(learn, present).await
    }
}
