//! `auditor eval`.

use std::path::PathBuf;

use clap::Args;

use super::{
    Exit,
    labels::LabelFlags,
    output::{print, print_json},
    terminal::{say, terminal},
};
use crate::{
    Result,
    error::invalid,
    eval::{Report, ReportOptions},
    run::{Corrected, Run},
};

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
    pub(super) fn options(&self) -> ReportOptions {
        ReportOptions { by: self.by.clone(), attacks: self.attacks.clone() }
    }
}

impl Eval {
    pub(super) fn run(self) -> Result<Exit> {
        let mut runs = Vec::new();
        for path in &self.runs {
            let run = Run::read(path, &*terminal())?;
            if run.verdicts.is_empty() {
                return Err(invalid!("{} has no rows", run.name));
            }
            runs.push(run);
        }
        Corrected::in_runs(&runs).renew_runs(&mut runs, &*terminal());
        self.labels.apply_to_runs(&mut runs)?;
        for run in &runs {
            explain_missing_accuracy(run);
            run.warn_if_unfamiliar(&*terminal());
        }
        let report = Report::of(&runs, &self.report.options())?;
        match (self.report.json, &report.runs[..]) {
            (true, [only]) => print_json(only)?,
            (true, _) => print_json(&report)?,
            (false, _) => print(&report.text())?,
        }
        Ok(Exit::Done)
    }
}

fn explain_missing_accuracy(Run { name, verdicts, .. }: &Run) {
    if verdicts.iter().all(|verdict| verdict.label.is_none()) {
        say(&format!(
            "no row of {name} has a label, so there is no accuracy; give a sheet or a memory with --labels"
        ));
    } else if verdicts.iter().all(|verdict| verdict.label.is_none() || verdict.in_memory) {
        say(&format!(
            "every labelled row of {name} is a shot, so there is no accuracy; label others"
        ));
    }
}
