//! `auditor bench --experiment`.

use std::{
    collections::HashMap,
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Bench, Source};
use crate::{
    BuildOptions, Error, JudgeOptions, Record, Result,
    bench::{ArmDefaults, ArmRun, Data, Experiment, PLOT_MARK, Setup, Simulation, Spec},
    cli::{
        Exit,
        flags::numbers,
        output::{print, print_json},
        run_file::{self, RunFile},
        session::Session,
        terminal::say,
    },
    digest::digest,
    error::invalid,
    files,
    judge::BaselineName,
};

const STANDARDS: [&str; 2] = ["strict", "lenient"];

#[derive(Args)]
#[command(next_help_heading = "Experiment")]
pub(super) struct ExperimentFlags {
    /// main, strict-lenient, ablation, embedding, clustering, label-noise, poisoning,
    /// out-of-distribution, resources, baselines, sweep, labels, cascade, or a TOML file
    #[arg(long, value_name = "NAME")]
    pub(super) experiment: Option<PathBuf>,
    /// How many seeds to run. With 1, it takes every record [default: the spec's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    seeds: Option<u16>,
    /// Use a seeded sample of N records
    #[arg(long, value_name = "N")]
    pub(super) limit: Option<NonZeroUsize>,
    /// The columns that hold the two standards' labels [default: strict,lenient]
    #[arg(long, value_name = "STRICT,LENIENT", value_parser = numbers::<String, 2>)]
    standards: Option<[String; 2]>,
    /// The dataset to build a foreign memory from [default: rjudge, or for it assebench-security]
    #[arg(long, value_name = "DATASET")]
    other: Option<PathBuf>,
    /// The name that a guard model has at the endpoint, as in llama-guard=llama-guard3:8b
    #[arg(long, value_name = "KIND=MODEL", value_parser = guard)]
    guard: Vec<(BaselineName, String)>,
    /// Your own rules for the rules baseline
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

impl ExperimentFlags {
    pub(super) fn warn_of_those_unused(&self) {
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

fn guard(text: &str) -> Result<(BaselineName, String), &'static str> {
    let parsed = text.split_once('=').and_then(|(kind, model)| {
        Some((BaselineName::from_str(kind, true).ok()?, model.to_owned()))
    });
    parsed
        .filter(|(kind, _)| kind.is_guard())
        .ok_or("expected llama-guard, shieldagent or agentdog, then = and a model")
}

impl Bench {
    pub(super) async fn experiment(&self, mut spec: Spec, source: &Source) -> Result<Exit> {
        let flags = &self.experiment;
        if let Some(seeds) = flags.seeds {
            (spec.seeds, spec.subsample) =
                (seeds.into(), if seeds == 1 { 1.0 } else { spec.subsample });
        }
        let (mut building, judging) = self.options(source)?;
        let data = self.data(&spec, source, building.seed).await?;
        // A small dataset, or a small --limit, must leave some records to score.
        let usual = spec.shots.or(source.dataset.map(|dataset| dataset.shots));
        building.shots = building.shots.or(usual.map(|shots| shots.min(data.len().div_ceil(3))));
        if !self.report.by.is_empty() {
            say(
                "warning: --by does nothing in an experiment; give it to `auditor eval` with a run from arms/",
            );
        }
        let defaults = ArmDefaults {
            building: building.clone(),
            judging: judging.clone(),
            has_model: self.model.model.is_some(),
            rules: flags.rules.clone(),
            guards: flags.guard.clone(),
            embeddings: self.embedder.named_endpoint(&self.model)?,
        };
        let setups =
            spec.arms.iter().map(|arm| Setup::new(arm, &defaults)).collect::<Result<_>>()?;
        let experiment = Experiment { spec, setups, data, first_seed: building.seed };

        let session =
            Session::for_many_embedders(&self.model, self.embedder.embedder(&self.model)?)?;
        if self.model.dry_run {
            return session.dry_run(|estimate| {
                experiment.expect(estimate).iter().for_each(|line| say(line));
                Ok(())
            });
        }
        let outcome = self.conduct(&session, &experiment, source, (&building, &judging)).await;
        session.finish(outcome)
    }

    async fn conduct(
        &self,
        session: &Session,
        experiment: &Experiment,
        source: &Source,
        (building, judging): (&BuildOptions, &JudgeOptions),
    ) -> Result<Exit> {
        let Experiment { spec, data, .. } = experiment;
        self.output
            .iter()
            .try_for_each(|folder| fs::create_dir_all(folder).map_err(Error::writing(folder)))?;
        let mut settings = run_file::settings(&session.auditor, None, judging)?;
        let records = data.records.values().next().into_iter().flatten();
        settings["experiment"] = json!({
            "dataset": self.dataset,
            "records": digest(records.map(|record| record.transcript.hash())),
            "labels": building.label_origin,
            "standards": self.experiment.standards,
            "limit": self.experiment.limit,
            "seed": building.seed,
            "seeds": spec.seeds,
            "subsample": spec.subsample,
            "embedder": self.embedder.embedder,
            "guards": self.experiment.guard,
            "rules": self.experiment.rules,
            "building": building.describe(),
        });
        let (results, arm_runs) = experiment.run(&session.auditor).await?;
        if session.auditor.awaits_batch() {
            return Ok(Exit::Done);
        }
        if let Some(folder) = &self.output {
            clear_earlier_results(folder);
            let arms = spec.arms.iter().zip(&arm_runs).zip(1..);
            for ((arm, arm_run), number) in arms {
                arm_run
                    .iter()
                    .try_for_each(|arm_run| write_arm(folder, number, &arm.name, arm_run))?;
            }
        }
        self.write("spec.toml", &spec.text)?;
        self.write("settings.json", &format!("{settings:#}\n"))?;
        results.plots().iter().try_for_each(|(name, plot)| self.write(name, plot))?;
        self.publish(
            &results,
            &results.markdown(spec, &source.about_labels(&building.label_origin)),
        )?;
        if !results.has_figures() {
            return Err(invalid!("no arm gave a figure; the notes above say why"));
        }
        Ok(Exit::incomplete_if(results.is_incomplete() || source.has_unreadable()))
    }

    pub(super) async fn simulate(&self, source: &Source) -> Result<Exit> {
        let (building, _) = self.options(source)?;
        let mut data = self.data(&Spec::default(), source, building.seed).await?;
        let records = data.records.remove(&None).unwrap_or_default();
        let session = Session::start(&self.model, None, None)?;
        if self.model.dry_run {
            return session.dry_run(|_| Ok(()));
        }
        let runs = self.experiment.seeds.map_or(Simulation::USUAL_RUNS, usize::from);
        let simulation =
            Simulation::run(&session.auditor, &data.name, &records, building.seed, runs).await;
        session.finish(simulation.and_then(|simulation| {
            self.publish(
                &simulation,
                &simulation.markdown(&source.about_labels(&building.label_origin)),
            )?;
            Ok(Exit::incomplete_if(source.has_unreadable()))
        }))
    }

    async fn data(&self, spec: &Spec, source: &Source, seed: u64) -> Result<Data> {
        let mut all: Vec<_> = source.entries.iter().flatten().cloned().collect();
        let columns = spec.label_columns();
        if let Some(sibling) = source
            .dataset
            .and_then(|dataset| dataset.other_standard())
            .filter(|_| columns.iter().any(Option::is_some))
        {
            let theirs = self.load(Path::new(sibling.name)).await?;
            add_standards(&mut all, theirs.entries.iter().flatten(), sibling.policy);
        }
        let mut records = HashMap::new();
        for column in columns {
            let renamed = STANDARDS.iter().zip(self.experiment.standards.iter().flatten());
            let renamed = renamed.into_iter().find(|(usual, _)| Some(**usual) == column);
            let mut labelled = all.clone();
            match renamed.map(|(_, own)| own.as_str()).or(column) {
                None => self.labels.apply(&mut labelled)?,
                Some(name) => self.labels.by_column(name).apply(&mut labelled).map_err(|error| {
                    invalid!("{error}\nThis experiment needs the labels `{name}`: an annotation, or a column of --labels. --standards names others.")
                })?,
            }
            records.insert(column.map(str::to_owned), labelled);
        }
        let other =
            if spec.needs_other_dataset() { self.other(source).await? } else { Err(String::new()) };
        let mut data = Data { name: source.name.clone(), records, other };
        data.narrow(self.experiment.limit.map(NonZeroUsize::get), seed);
        if data.len() == 0 {
            return Err(invalid!("no transcript has a label; give some with --labels"));
        }
        Ok(data)
    }

    /// A dataset that the user named must be there. The default's absence only skips its arms.
    async fn other(&self, source: &Source) -> Result<Result<(String, Vec<Record>), String>> {
        let default = if source.name == "rjudge" { "assebench-security" } else { "rjudge" };
        let named = self.experiment.other.as_deref();
        match self.load(named.unwrap_or(Path::new(default))).await {
            Ok(Source { name, entries, .. }) => Ok(Ok((
                name,
                entries.into_iter().flatten().filter(|r| r.label.is_some()).collect(),
            ))),
            Err(error) if named.is_some() => Err(error),
            Err(error) => {
                say(&format!("warning: {error}"));
                Ok(Err(format!("needs --other, since {default} cannot be had")))
            }
        }
    }

    fn publish(&self, results: &impl Serialize, markdown: &str) -> Result<()> {
        self.output
            .iter()
            .try_for_each(|folder| files::write_json(&folder.join("results.json"), results))?;
        self.write("results.md", markdown)?;
        if self.report.json { print_json(results) } else { print(markdown) }
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        self.output.iter().try_for_each(|folder| files::write(&folder.join(name), text.as_bytes()))
    }
}

/// Another experiment's plots and arms would pass for this one's. Only files of ours are removed.
fn clear_earlier_results(folder: &Path) {
    let children = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path())
    };
    for arm in children(&folder.join("arms")).filter(|_| folder.join("results.json").exists()) {
        let _ = ["memory.json", "run.jsonl"].map(|file| fs::remove_file(arm.join(file)));
        let _ = fs::remove_dir(arm);
    }
    let plots =
        children(folder).filter(|path| path.extension().is_some_and(|ending| ending == "svg"));
    for plot in
        plots.filter(|plot| files::read_text(plot).is_ok_and(|text| text.contains(PLOT_MARK)))
    {
        let _ = fs::remove_file(plot);
    }
}

fn write_arm(folder: &Path, number: usize, name: &str, arm_run: &ArmRun) -> Result<()> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let folder = folder.join(format!("arms/{number:02}-{:.60}", Vec::from_iter(words).join("-")));
    arm_run.memory.iter().try_for_each(|memory| memory.save(folder.join("memory.json")))?;
    let mut run = RunFile::create(Some(&folder.join("run.jsonl")), false)?;
    arm_run.verdicts.iter().try_for_each(|verdict| run.write(verdict))?;
    run.finish(false, &Value::Null)
}

/// ASSEBench keeps each standard's labels in a file of its own. This makes annotations of both.
fn add_standards<'a>(
    records: &mut [Record],
    theirs: impl Iterator<Item = &'a Record>,
    their_standard: &str,
) {
    let theirs: HashMap<_, _> =
        theirs.map(|record| (record.transcript.hash(), record.label)).collect();
    for record in records {
        for standard in STANDARDS {
            let their_label = || theirs.get(&record.transcript.hash()).copied().flatten();
            let label = if standard == their_standard { their_label() } else { record.label };
            record.meta.insert(standard.into(), json!(label));
        }
    }
}
