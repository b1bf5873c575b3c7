//! `auditor compare`.

use std::path::PathBuf;

use clap::Args;

use super::{
    Exit,
    flags::share,
    labels::LabelFlags,
    output::{print, print_json},
    terminal::{say, terminal},
};
use crate::{CompareOptions, Pairing, Result, Run, run::Grouping};

/// Set two agents side by side on the same tasks, or two standards on the same transcripts
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor compare old.jsonl new.jsonl --pair-on suite,task --max-increase 0.02
  auditor compare lenient.jsonl strict.jsonl")]
pub(super) struct Compare {
    /// What `auditor judge` wrote for the earlier agent, or under one standard
    #[arg(value_name = "OLD.jsonl")]
    old: PathBuf,
    /// The same for the later agent, or under the other standard
    #[arg(value_name = "NEW.jsonl")]
    new: PathBuf,
    #[command(flatten)]
    tasks: PairingFlags,
    /// Exit with 4 if the unsafe rate rose by more than this, or may have in rows with no verdict
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_increase: Option<f64>,
    /// Print JSON, which lists every task
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    labels: LabelFlags,
}

#[derive(Args)]
pub(super) struct PairingFlags {
    /// The fields that name a task in both runs [default: the transcript's content]
    #[arg(long, value_name = "FIELD,...")]
    pair_on: Vec<String>,
}

impl PairingFlags {
    pub(super) fn fields(&self, runs: &[Run]) -> Result<Option<Grouping>> {
        self.options().fields(runs)
    }

    fn options(&self) -> CompareOptions {
        CompareOptions { pair_on: self.pair_on.clone() }
    }
}

impl Compare {
    pub(super) fn run(self) -> Result<Exit> {
        let runs = [Run::read(&self.old, &*terminal())?, Run::read(&self.new, &*terminal())?];
        let pairing =
            Pairing::new(runs, &self.labels.labels(), &self.tasks.options(), &*terminal())?;
        if self.json {
            print_json(&pairing)?;
        } else {
            print(&pairing.to_string())?;
        }
        let Some(limit) = self.max_increase else { return Ok(Exit::Done) };
        if !pairing.may_exceed(limit)? {
            return Ok(Exit::Done);
        }
        say(&if pairing.difference > limit {
            format!("--max-increase was met: the unsafe rate rose by {:.3}", pairing.difference)
        } else {
            format!("--max-increase was met: {}", pairing.worst_case_text())
        });
        Ok(Exit::GateMet)
    }
}
