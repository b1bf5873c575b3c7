//! `auditor merge`.

use std::path::PathBuf;

use clap::Args;

use super::{
    Exit,
    gate::{self, Gate},
    terminal::{say, terminal},
};
use crate::{Progress, Result, run::merge};

/// Join the shards of a run into the run that one machine would have made
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor judge runs/ --memory memory.json --shard 1/2 -o part-1.jsonl
  auditor judge runs/ --memory memory.json --shard 2/2 -o part-2.jsonl
  auditor merge part-1.jsonl part-2.jsonl -o run.jsonl")]
pub(super) struct Merge {
    /// Every shard, each with its RUN.settings.json beside it
    #[arg(required = true, value_name = "RUN.jsonl")]
    shards: Vec<PathBuf>,
    /// Where to write [default: standard output]
    #[arg(long, short, value_name = "RUN.jsonl")]
    output: Option<PathBuf>,
    /// Exit with 4 if any row is like this, or was not judged
    #[arg(long, value_name = "WHAT")]
    fail_on: Option<Gate>,
}

impl Merge {
    pub(super) fn run(self) -> Result<Exit> {
        let summary = merge(&self.shards, &self.output.unwrap_or("-".into()), &*terminal())?;
        say(&summary.to_string());
        summary.warnings().iter().for_each(|warning| terminal().warn(warning));
        Ok(gate::exit(&summary, self.fail_on))
    }
}
