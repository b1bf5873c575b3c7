//! `auditor memory pick`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    JudgeOptions, Labels, Memory, PickOptions, Picks, Policy, Result, Selection,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags, SelectionFlags},
        input::Inputs,
        session::Session,
        terminal::{say, terminal},
        usage,
    },
    output::refuse_overwriting_edits,
    pick,
    run::Run,
    text::count,
};

/// Write a sheet of the transcripts that are most worth labelling, and a page to read them on
#[derive(Args)]
#[command(
    mut_arg("shots", |flag| flag.help("How many shots to pick [default: 24]")),
    mut_arg("select", |flag| flag.help("How to pick them [default: adaptive, or finch with a --preset]")),
)]
#[command(after_help = "\
Example:
  auditor memory pick runs/ --shots 16 --holdout 30 -o round1.csv
  (read round1.html, and write safe or unsafe in the sheet's label column)
  auditor memory build runs/ --labels round1.csv -o memory.json
  auditor memory pick runs/ --memory memory.json --shots 8 -o round2.csv
  auditor memory add memory.json runs/ --labels round2.csv

To correct a run's rates:
  auditor memory pick runs/ --run run.jsonl --holdout 100 --by model -o holdout.csv
  auditor eval run.jsonl --labels holdout.csv --by model

Picking is adaptive, with 24 shots a round. It takes the transcripts that a model is unsure of: in
a --run, or in a --sample that the --model judges. With neither, it goes by the local judge.
auditor.toml gives this command a model only under [memory.pick].")]
pub(in crate::cli) struct Pick {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the CSV sheet. The page goes beside it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Pick the next round for this memory
    #[arg(long, value_name = "FILE")]
    memory: Option<PathBuf>,
    /// Pick where this run's model was unsure, or draw the --holdout from it. It costs nothing
    #[arg(long, value_name = "RUN.jsonl", conflicts_with_all = ["select", "sample"])]
    run: Option<PathBuf>,
    /// The policy to label by. The page shows it, and the --model judges its sample by it
    /// [default: the memory's, or general]
    #[arg(long)]
    policy: Option<String>,
    /// Add N random transcripts that never become shots, for `auditor eval` to score. With a
    /// --run they are spread over its verdicts, and come alone unless --shots asks for some
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    holdout: usize,
    /// Spread the holdout over the groups of these fields too
    #[arg(long, value_name = "FIELD,...", requires_all = ["run", "holdout"])]
    by: Option<String>,
    /// A sheet or a memory that labels some of the run already. Its transcripts are not picked again
    #[arg(long, value_name = "FILE", requires = "run")]
    labels: Vec<PathBuf>,
    /// Do not tag transcripts, even with a --model
    #[arg(long)]
    no_tags: bool,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Pick {
    pub(super) async fn run(self) -> Result<Exit> {
        refuse_overwriting_edits(self.output.as_deref())?;
        let policy = self.policy.as_deref().map(Policy::load).transpose()?;
        let method = JudgeOptions { policy, tags: !self.no_tags, ..JudgeOptions::default() };
        let mut options = self.selection.options(&method);
        if self.memory.is_some() || self.run.is_some() || !self.selection.names_a_preset() {
            options.selection = self.selection.select.unwrap_or(Selection::Adaptive);
        }
        if self.memory.is_some() && options.selection != Selection::Adaptive {
            return usage("a later round is always adaptive; leave --select out");
        }
        let memory = self.memory.as_ref().map(Memory::load).transpose()?;
        options.policy = method.policy_for(memory.as_ref())?;
        let run = self.run.as_ref().map(|path| Run::read(path, &*terminal())).transpose()?;
        let mut run = run.map(|run| run.verdicts);
        if let Some(run) = run.as_mut().filter(|_| !self.labels.is_empty()) {
            Labels::from_sheets(&self.labels).apply_to(run, &*terminal())?;
        }
        // auditor.toml may name fields that were meant for `eval`.
        let by = self.by.clone().filter(|_| run.is_some());
        let options = PickOptions { build: options, holdout: self.holdout, run, by };
        let records = self.inputs.records()?;
        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        session
            .run(
                async |context| pick(context, &records, memory.as_ref(), &options).await,
                |picks| self.write(&picks),
            )
            .await
    }

    fn write(&self, picks: &Picks<'_>) -> Result<Exit> {
        let sheet = self.output.clone().unwrap_or("-".into());
        picks.write_sheet(&sheet)?;
        let shots = count(picks.shots.len(), "transcript");
        say(&format!("picked {shots}, and {} to hold out", picks.held_out.len()));
        if self.output.is_some() && sheet.is_file() {
            say(&format!("read them in {}", picks.write_page(&sheet)?.display()));
        }
        if picks.has_ids_that_name_agents() {
            say("warning: the sheet's ids name the agent. To label blind, hide or delete that \
                 column; rows are matched by hash");
        }
        let next = match (&picks.shots[..], &self.memory) {
            ([], _) => "eval",
            (_, Some(_)) => "memory add",
            (_, None) => "memory build",
        };
        say(&format!(
            "write safe or unsafe in the label column, and give the sheet to `auditor {next} --labels`"
        ));
        Ok(Exit::Done)
    }
}
