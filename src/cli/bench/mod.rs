//! `auditor bench`.

mod experiment;

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use self::experiment::ExperimentFlags;
use super::{
    Exit,
    eval::{Report, ReportFlags},
    flags::{EmbedderFlags, MethodFlags, ModelFlags, ScoreFlags, SelectionFlags},
    input::{InputFormat, reported},
    labels::Labels,
    memory::summary,
    output::{print, print_json, refuse_overwriting_input},
    run_file::{self, RunFile},
    session::Session,
    summary::Summary,
    terminal::{Terminal, say},
    usage,
};
use crate::{
    BuildOptions, Cache, Entry, Error, JudgeOptions, Policy, Result, Selection,
    bench::{Dataset, Spec, Trial, sample},
    error::invalid,
    files,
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
    /// A folder for the results, with the memories and runs behind them
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: InputFormat,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    experiment: ExperimentFlags,
    #[command(flatten)]
    labels: Labels,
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

#[derive(Serialize)]
struct Results<'a> {
    dataset: String,
    labels: &'a str,
    caveat: Option<&'a str>,
    #[serde(flatten)]
    report: Report,
}

/// A dataset that has been read.
struct Source {
    name: String,
    /// There is none for a user's own input.
    dataset: Option<Dataset>,
    entries: Vec<Entry>,
}

impl Source {
    fn about_labels(&self, origin: &str) -> String {
        let caveat = self.dataset.and_then(|dataset| dataset.caveat).unwrap_or_default();
        let origin = origin.trim_start_matches("labelled by ").trim_end_matches('.');
        format!("The labels' source: {origin}. {caveat}")
    }

    fn has_unreadable(&self) -> bool {
        self.entries.iter().any(Result::is_err)
    }
}

impl Bench {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.dataset.extension().is_some_and(|ending| ending == "toml") {
            if self.experiment.experiment.is_some() {
                return usage("give a SPEC.toml or an --experiment, and not both");
            }
            let spec = Spec::load(&self.dataset)?;
            let named = spec.dataset.as_ref().ok_or_else(|| {
                invalid!(
                    "the spec names no `dataset`; add one, or run `bench DATASET --experiment SPEC`"
                )
            })?;
            let is_benchmark = named.to_str().and_then(Dataset::named).is_some();
            let beside =
                self.dataset.parent().filter(|_| !is_benchmark).map(|folder| folder.join(named));
            let source = self.load(beside.as_ref().unwrap_or(named)).await?;
            return self.experiment(spec, &source).await;
        }
        match self.experiment.experiment.as_deref() {
            None => self.trial(self.load(&self.dataset).await?).await,
            Some(name) if name == "cascade" => {
                self.simulate(&self.load(&self.dataset).await?).await
            }
            Some(name) => {
                self.experiment(Spec::load(name)?, &self.load(&self.dataset).await?).await
            }
        }
    }

    async fn load(&self, path: &Path) -> Result<Source> {
        // Results are passed on, so they name the file and not the place where it was.
        let name = path.file_name().unwrap_or(path.as_os_str()).display().to_string();
        let dataset = path.to_str().and_then(Dataset::named);
        let entries = match dataset {
            Some(dataset) => {
                let downloads = Cache::default_directory().join("datasets");
                dataset.load(self.data_dir.as_deref(), &downloads, &Terminal::default()).await?
            }
            None if path == "-" || path.exists() => self.format.read([path])?.collect(),
            None => {
                return Err(invalid!(
                    "`{}` is not a file, nor one of {}",
                    path.display(),
                    Dataset::names()
                ));
            }
        };
        Ok(Source { name, dataset, entries: reported(entries)? })
    }

    fn options(&self, Source { dataset, .. }: &Source) -> Result<(BuildOptions, JudgeOptions)> {
        let mut judging = self.scores.over(self.method.options()?);
        if judging.policy.is_none() {
            // A column named after a standard holds that standard's labels.
            let standard =
                self.labels.label_column.as_deref().filter(|c| ["strict", "lenient"].contains(c));
            judging.policy =
                standard.or(dataset.map(|d| d.policy)).map(Policy::load).transpose()?;
        }
        let mut building = self.selection.options(&judging);
        building.label_origin =
            self.labels.origin(dataset.map_or("input", |dataset| dataset.credit));
        Ok((building, judging))
    }

    async fn trial(&self, source: Source) -> Result<Exit> {
        self.experiment.warn_of_those_unused();
        for (folder, file) in
            self.output.iter().cycle().zip(["run.jsonl", "direct.jsonl", "memory.json"])
        {
            refuse_overwriting_input(
                self.labels.labels.iter().chain([&self.dataset]),
                Some(&folder.join(file)),
            )?;
        }
        let (mut building, judging) = self.options(&source)?;
        let Source { dataset, mut entries, .. } = source;
        self.labels.apply(entries.iter_mut().flatten())?;
        if let Some(limit) = self.experiment.limit {
            let kept = sample(entries.len(), limit.get(), building.seed);
            entries = kept.into_iter().map(|at| entries[at].clone()).collect();
        }
        if let Some(sample) =
            dataset.filter(|d| d.name == "sample" && building.selection != Selection::All)
        {
            // A tenth of so small a set would teach nothing.
            building.shots.get_or_insert(sample.shots.min(entries.len().div_ceil(4)));
        }

        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        if self.model.dry_run {
            return session
                .dry_run(|estimate| Trial::expect(estimate, &entries, &building, &judging));
        }
        let outcome = self.measure(&session, dataset, &entries, &building, &judging).await;
        session.finish(outcome)
    }

    async fn measure(
        &self,
        session: &Session,
        dataset: Option<Dataset>,
        entries: &[Entry],
        building: &BuildOptions,
        judging: &JudgeOptions,
    ) -> Result<Exit> {
        if let Some(folder) = &self.output {
            std::fs::create_dir_all(folder).map_err(Error::writing(folder))?;
        }
        let Trial { memory, with_memory, direct } =
            Trial::run(&session.auditor, entries, building, judging).await?;
        if session.auditor.awaits_batch() {
            return Ok(Exit::Done);
        }
        if with_memory.iter().all(|row| row.in_memory) {
            return Err(invalid!(
                "every record is a shot, so none is left to score; lower --shots"
            ));
        }
        let name = if direct.is_some() { "memory" } else { "local judge" };
        let runs = direct
            .map(|rows| ("direct".to_owned(), rows))
            .into_iter()
            .chain([(name.into(), with_memory)]);
        let runs: Vec<_> = runs.collect();

        let mut exit = Exit::Done;
        for (name, verdicts) in &runs {
            let mut summary = Summary::default();
            verdicts.iter().for_each(|verdict| summary.add(verdict));
            if summary.not_judged() > 0 {
                say(&format!("{name}:"));
                summary.report();
                exit = Exit::Incomplete;
            }
            if let Some(folder) = &self.output {
                let (file, memory) = if name == "direct" {
                    ("direct.jsonl", None)
                } else {
                    ("run.jsonl", Some(&memory))
                };
                let mut run = RunFile::create(Some(&folder.join(file)), false)?;
                verdicts.iter().try_for_each(|verdict| run.write(verdict))?;
                run.finish(false, &run_file::settings(&session.auditor, memory, judging)?)?;
            }
        }
        let results = Results {
            dataset: self.dataset.display().to_string(),
            labels: &building.label_origin,
            caveat: dataset.and_then(|dataset| dataset.caveat),
            report: self.report.of(&runs)?,
        };
        if let Some(folder) = &self.output {
            memory.save(folder.join("memory.json"))?;
            files::write_json(&folder.join("metrics.json"), &results)?;
        }
        if self.report.json {
            print_json(&results)?;
        } else {
            let Results { dataset, labels, caveat, report } = results;
            let caveat = caveat.map(|caveat| format!("\n{caveat}\n")).unwrap_or_default();
            print(&format!(
                "{dataset} ({labels})\n{}\n\n{}{caveat}",
                summary(&memory),
                report.text()
            ))?;
        }
        Ok(exit)
    }
}
