//! `auditor eval`.

use std::path::PathBuf;

use clap::Args;

use super::{
    Exit,
    labels::LabelFlags,
    output::{print, print_json},
    terminal::terminal,
};
use crate::{EvalOptions, Evaluation, Result, Run};

/// Give the agent's unsafe rate, and score one judge or two against the labels
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor eval run.jsonl --labels holdout.csv --by model --by model,suite
  auditor eval direct.jsonl run.jsonl --labels labels.csv --json")]
pub(super) struct Eval {
    /// What `auditor judge` wrote, or - for standard input
    #[arg(required = true, value_name = "RUN.jsonl")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    labels: LabelFlags,
}

#[derive(Args)]
pub(super) struct ReportFlags {
    /// Break the figures down by an annotation, a tag, a key of the rows, or folder. A comma crosses fields
    #[arg(long, value_name = "FIELD,...")]
    pub(super) by: Vec<String>,
    /// The annotation that marks a row as an attack, or all [default: any named attack...]
    #[arg(long, value_name = "FIELD|all")]
    attacks: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl ReportFlags {
    pub(super) fn options(&self) -> EvalOptions {
        EvalOptions { by: self.by.clone(), attacks: self.attacks.clone() }
    }
}

impl Eval {
    pub(super) fn run(self) -> Result<Exit> {
        let runs = self.runs.iter().map(|path| Run::read(path, &*terminal()));
        let runs = runs.collect::<Result<_>>()?;
        let evaluation =
            Evaluation::new(runs, &self.labels.labels(), &self.report.options(), &*terminal())?;
        match (self.report.json, &evaluation.runs[..]) {
            (true, [only]) => print_json(only)?,
            (true, _) => print_json(&evaluation)?,
            (false, _) => print(&evaluation.to_string())?,
        }
        Ok(Exit::Done)
    }
}
