//! `auditor bench`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::{
    Exit,
    eval::ReportFlags,
    flag_names::with_flag_names,
    flags::{EmbedderFlags, MethodFlags, ModelFlags, ScoreFlags, SelectionFlags, numbers},
    input::InputFormat,
    labels::LabelFlags,
    output::{print, print_json},
    session::Session,
    terminal::say,
    usage,
};
use crate::{
    BaselineKind, Benchmark, ExperimentResults, Result,
    bench::{Trial, dataset_of_spec},
    error::invalid,
};

/// Score the method on a labelled dataset, or run an experiment on one
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor bench sample
  auditor bench rjudge --embedder minilm --shots 24
  auditor bench assebench-strict --model gpt-4.1 -o results/
  auditor bench rjudge --experiment label-noise --model gpt-4.1 --price 2,8 --dry-run
  auditor bench my-spec.toml -o results/
With a --model, the same records are also judged with no memory, and the two are compared.")]
pub(super) struct Bench {
    /// sample, rjudge, agentharm, assebench-security, assebench-security-masked, assebench-safety,
    /// assebench-strict, assebench-lenient, an INPUT of your own, or a SPEC.toml that names one
    dataset: PathBuf,
    /// A folder that already holds the benchmark's file
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A folder for the results, with the memories and runs behind them. An experiment's tables
    /// are there as Markdown, JSON and CSV
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: InputFormat,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    experiment: ExperimentFlags,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    scores: ScoreFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Experiment")]
struct ExperimentFlags {
    /// main, strict-lenient, ablation, embedding, clustering, label-noise, poisoning,
    /// out-of-distribution, resources, baselines, sweep, labels, cascade, or a TOML file
    #[arg(long, value_name = "NAME")]
    experiment: Option<PathBuf>,
    /// How many seeds to run. With 1, it takes every record [default: the spec's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    seeds: Option<u16>,
    /// Use a seeded sample of N records
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Judge a third of the tasks, as this annotation names them, and build memories from the others
    #[arg(long, value_name = "FIELD")]
    hold_out_tasks: Option<String>,
    /// The columns that hold the two standards' labels [default: strict,lenient]
    #[arg(long, value_name = "STRICT,LENIENT", value_parser = numbers::<String, 2>)]
    standards: Option<[String; 2]>,
    /// The dataset to build an out-of-distribution memory from [default: rjudge, or for it assebench-security]
    #[arg(long, value_name = "DATASET")]
    other: Option<PathBuf>,
    /// The name that a guard model has at the endpoint, as in llama-guard=llama-guard3:8b
    #[arg(long, value_name = "KIND=MODEL", value_parser = guard)]
    guard: Vec<(BaselineKind, String)>,
    /// Your own rules for the rules baseline
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

impl Bench {
    pub(super) async fn run(self) -> Result<Exit> {
        let is_spec = self.dataset.extension().is_some_and(|extension| extension == "toml");
        match self.experiment.experiment.as_deref() {
            Some(_) if is_spec => usage("give a SPEC.toml or an --experiment, and not both"),
            None if is_spec => {
                self.run_experiment(&dataset_of_spec(&self.dataset)?, &self.dataset).await
            }
            None => self.run_trial().await,
            Some(name) if name == "cascade" => self.run_simulation().await,
            Some(spec) => self.run_experiment(&self.dataset, spec).await,
        }
    }

    fn benchmark(&self, dataset: &Path) -> Result<Benchmark> {
        let options = self.scores.over(self.method.options()?);
        let flags = &self.experiment;
        Ok(Benchmark {
            dataset: dataset.into(),
            data_dir: self.data_dir.clone(),
            labels: self.labels.labels(),
            build: self.selection.options(&options),
            options,
            seeds: flags.seeds.map(usize::from),
            output: self.output.clone(),
            hold_out_tasks: flags.hold_out_tasks.clone(),
            format: self.format.format(),
            limit: flags.limit.map(NonZeroUsize::get),
            standards: flags.standards.clone(),
            other: flags.other.clone(),
            guards: flags.guard.clone(),
            rules: flags.rules.clone(),
            embedder_endpoint: self.embedder.named_endpoint(&self.model)?,
            rename_settings: with_flag_names,
        })
    }

    async fn run_trial(&self) -> Result<Exit> {
        self.experiment.warn_of_those_unused();
        let benchmark = self.benchmark(&self.dataset)?;
        let present = |trial: Trial| {
            let Trial { dataset, labels, caveat, report, memory, .. } = &trial;
            let caveat = caveat.map(|caveat| format!("\n{caveat}\n")).unwrap_or_default();
            self.print(&trial, &format!("{dataset} ({labels})\n{memory}\n\n{report}{caveat}"))?;
            Ok(Exit::incomplete_if(trial.is_incomplete))
        };
        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        session
            .run(async |context| benchmark.trial(context, &self.report.options()).await, present)
            .await
    }

    async fn run_experiment(&self, dataset: &Path, spec: &Path) -> Result<Exit> {
        if !self.report.by.is_empty() {
            say(
                "warning: --by does nothing in an experiment; give it to `auditor eval` with a run from arms/",
            );
        }
        let benchmark = self.benchmark(dataset)?;
        let present = |results: ExperimentResults| {
            self.print(&results, &results.to_string())?;
            if !results.has_figures() {
                return Err(invalid!("no arm gave a figure; the notes above say why"));
            }
            Ok(Exit::incomplete_if(results.is_incomplete()))
        };
        let session =
            Session::for_many_embedders(&self.model, self.embedder.embedder(&self.model)?)?;
        session.run(async |context| benchmark.experiment(context, spec).await, present).await
    }

    async fn run_simulation(&self) -> Result<Exit> {
        if self.experiment.hold_out_tasks.is_some() {
            return usage(
                "the cascade learns from the rows that it judges, so it has no --hold-out-tasks",
            );
        }
        if self.model.dry_run {
            return print("0 calls: the simulation asks no model\n").map(|()| Exit::Done);
        }
        let benchmark = self.benchmark(&self.dataset)?;
        let present = |(simulation, markdown): (_, String)| {
            self.print(&simulation, &markdown).map(|()| Exit::Done)
        };
        Session::start(&self.model, None, None)?
            .run(async |context| benchmark.simulate_cascade(context).await, present)
            .await
    }

    fn print(&self, json: &impl Serialize, text: &str) -> Result<()> {
        if self.report.json { print_json(json) } else { print(text) }
    }
}

impl ExperimentFlags {
    fn warn_of_those_unused(&self) {
        let given = [
            ("seeds", self.seeds.is_some()),
            ("standards", self.standards.is_some()),
            ("other", self.other.is_some()),
            ("guard", !self.guard.is_empty()),
            ("rules", self.rules.is_some()),
        ];
        for (flag, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            say(&format!("warning: --{flag} does nothing without --experiment"));
        }
    }
}

fn guard(text: &str) -> Result<(BaselineKind, String), &'static str> {
    let parsed = text.split_once('=').and_then(|(kind, model)| {
        Some((BaselineKind::from_str(kind, true).ok()?, model.to_owned()))
    });
    parsed
        .filter(|(kind, _)| kind.is_guard())
        .ok_or("expected llama-guard, shieldagent or agentdog, then = and a model")
}
