//! Assembling an experiment, and running every arm on the same records for each seed.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    arm::{ArmDefaults, Setup},
    arm_run::{ArmRun, ArmRunner},
    benchmark::{Benchmark, Source},
    data::{Data, OtherDataset},
    folder::ResultsFolder,
    results::ExperimentResults,
    spec::Spec,
    tally::Tally,
    tasks::HeldOutTasks,
};
use crate::{
    Error, Result, RunContext, digest::digest, error::invalid, run::settings, text::count,
};

impl Benchmark {
    /// Runs an experiment: a built-in one such as `label-noise`, `poisoning` or `strict-lenient`,
    /// or a TOML file as docs/experiments.md describes.
    ///
    /// An arm that cannot run, such as one that needs a model, is skipped with a note in the results.
    ///
    /// # Errors
    ///
    /// The dataset, its labels or the spec cannot be used, or the run had to stop.
    pub async fn experiment(
        &self,
        context: &RunContext,
        spec: impl AsRef<Path>,
    ) -> Result<ExperimentResults> {
        let spec = Spec::load(spec.as_ref())?;
        let source = self.load(context, &self.dataset).await?;
        let experiment = Experiment::new(context, self, spec, &source).await?;
        let folder = ResultsFolder::for_experiment(context, self)?;
        if context.is_dry_run() {
            experiment.announce_scope(context);
        }
        let (tallies, first_runs) = experiment.run(context).await?;

        let Experiment { spec, data, defaults, seeds, .. } = &experiment;
        let model = context.auditor.model().map(|model| model.name.clone());
        let mut results = ExperimentResults::of(spec, data, seeds, &tallies, model);
        for note in results.arms.iter_mut().filter_map(|arm| arm.note.as_mut()) {
            *note = (self.rename_settings)(note);
        }
        results.markdown =
            results.to_markdown(spec, &source.about_labels(&defaults.building.label_origin));
        if let Some(folder) = folder {
            folder.write_experiment(
                spec,
                &experiment.settings(context, self, &first_runs)?,
                &first_runs,
                &results,
            )?;
        }
        Ok(results)
    }
}

struct Experiment {
    spec: Spec,
    data: Data,
    defaults: ArmDefaults,
    setups: Vec<Setup>,
    seeds: Vec<u64>,
}

impl Experiment {
    /// Loads the data and checks every arm, before any request is paid for.
    async fn new(
        context: &RunContext,
        benchmark: &Benchmark,
        mut spec: Spec,
        source: &Source,
    ) -> Result<Self> {
        match benchmark.seeds {
            None => {}
            Some(1) => spec = Spec { seeds: 1, subsample: 1.0, ..spec },
            Some(seeds @ 2..=1000) => spec.seeds = seeds,
            Some(_) => return Err(invalid!("`Benchmark::seeds` must be from 1 to 1000")),
        }
        spec.task_field = benchmark.hold_out_tasks.clone().or(spec.task_field);
        let data = Data::load(context, benchmark, &spec, source).await?;
        for (field, records) in spec.task_field.iter().zip(data.records.values()) {
            HeldOutTasks::draw(records, field, 0)?;
        }
        let (mut building, judging) = benchmark.options_for(source)?;
        // A small dataset, or a small sample of one, must leave some records to score.
        let default_shots = spec.shots.or(source.dataset.map(|dataset| dataset.shots));
        building.shots =
            building.shots.or(default_shots.map(|shots| shots.min(data.len().div_ceil(3))));
        let seeds =
            (0..spec.seeds as u64).map(|offset| building.seed.wrapping_add(offset)).collect();
        let defaults = ArmDefaults {
            building,
            judging,
            has_model: context.llm.is_some(),
            rules: benchmark.rules.clone(),
            guards: benchmark.guards.clone(),
            embeddings: benchmark.embedder_endpoint.clone(),
        };
        let mut setups: Vec<_> =
            spec.arms.iter().map(|arm| Setup::new(arm, &defaults)).collect::<Result<_>>()?;
        if let OtherDataset::Unavailable(name) = data.other {
            for setup in setups.iter_mut().filter(|setup| setup.arm.other_dataset) {
                setup
                    .missing
                    .get_or_insert(format!("needs `Benchmark::other`, since {name} cannot be had"));
            }
        }
        Ok(Self { spec, data, defaults, setups, seeds })
    }

    /// Each arm's tally over the seeds, and its run with the first seed.
    async fn run(&self, context: &RunContext) -> Result<(Vec<Tally>, Vec<Option<ArmRun>>)> {
        let mut tallies: Vec<_> =
            self.setups.iter().map(|setup| Tally::new(setup.missing.clone())).collect();
        let mut runner = ArmRunner::new(context, &self.spec, &self.data);
        let mut first_runs = None;
        let mut is_awaiting_batch = false;
        for &seed in &self.seeds {
            runner.start_seed(seed);
            let mut runs = Vec::new();
            for (setup, tally) in self.setups.iter().zip(&mut tallies) {
                let mut run = None;
                if tally.skipped.is_none() {
                    context.note(&format!("seed {seed}: {}", setup.arm.name));
                    match runner.run(setup).await {
                        Ok(finished) => run = Some(finished),
                        // The other arms may have requests for the same batch.
                        Err(Error::AwaitingBatch) => is_awaiting_batch = true,
                        Err(Error::Download(cause)) => tally.skipped = Some(cause),
                        Err(Error::Invalid(cause)) => tally.misses.push(cause),
                        Err(error) => return Err(error),
                    }
                }
                runs.push(run);
            }
            Tally::add_seed(&mut tallies, &runs, self.spec.same_records);
            first_runs.get_or_insert(runs);
        }
        if is_awaiting_batch {
            return Err(Error::AwaitingBatch);
        }
        Ok((tallies, first_runs.unwrap_or_default()))
    }

    /// Says what an estimate covers.
    fn announce_scope(&self, context: &RunContext) {
        let progress = context.progress();
        progress.note(&format!(
            "{} over {}",
            count(self.setups.len(), "arm"),
            count(self.seeds.len(), "seed")
        ));
        for setup in &self.setups {
            if let Some(missing) = &setup.missing {
                progress.note(&format!("not priced: {} {missing}", setup.arm.name));
            }
        }
    }

    /// What it takes to repeat the experiment.
    fn settings(
        &self,
        context: &RunContext,
        benchmark: &Benchmark,
        runs: &[Option<ArmRun>],
    ) -> Result<Value> {
        let ArmDefaults { building, judging, .. } = &self.defaults;
        let records = self.data.records.values().next().into_iter().flatten();
        let embedders =
            runs.iter().flatten().filter_map(|run| Some(&run.memory.as_ref()?.embedder));
        let revisions: Value = embedders.map(|used| (&used.name, json!(used.revision))).collect();
        let mut settings = settings::describe(&context.auditor, None, judging)?;
        settings["experiment"] = json!({
            "dataset": benchmark.dataset.to_string(),
            "records": digest(records.map(|record| record.transcript.hash())),
            "labels": building.label_origin,
            "standards": benchmark.standards,
            "limit": benchmark.limit,
            "seed": building.seed,
            "seeds": self.spec.seeds,
            "subsample": self.spec.subsample,
            "hold_out_tasks": self.spec.task_field,
            "embedder": context.auditor.embedder.as_ref().map(ToString::to_string),
            "embedder_revisions": revisions,
            "guards": benchmark.guards,
            "rules": benchmark.rules.as_deref().map(Path::to_string_lossy),
            "building": building.describe(),
        });
        Ok(settings)
    }
}
