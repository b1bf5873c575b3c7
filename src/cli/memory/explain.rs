//! `auditor memory explain`.

use std::path::PathBuf;

use clap::Args;

use super::{say_backup, say_written};
use crate::{
    Memory, MemoryFile, Result, RunContext,
    cli::{Exit, flags::ModelFlags, session::Session, usage},
};

/// Add tags and reasoning to a memory that was built without a model
#[derive(Args)]
#[command(after_help = "Example:\n  auditor memory explain memory.json --model gpt-4.1")]
pub(in crate::cli) struct Explain {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// Where to write [default: the same file]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add reasoning alone
    #[arg(long)]
    no_tags: bool,
    #[command(flatten)]
    model: ModelFlags,
}

impl Explain {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.model.model.is_none() {
            return usage("explaining needs a --model");
        }
        let file = MemoryFile::new(self.output.as_ref().unwrap_or(&self.memory));
        let tags = !self.no_tags;
        let explain = async |context: &RunContext| {
            if !context.is_dry_run() && file.is_at(&self.memory) {
                return file.explain(context, tags).await;
            }
            let mut memory = Memory::load(&self.memory)?;
            memory.explain_in(context, tags).await?;
            if !context.is_dry_run() {
                say_backup(file.replace(&memory)?);
            }
            Ok(())
        };
        Session::start(&self.model, None, None)?.run(explain, |()| say_written(&file)).await
    }
}
