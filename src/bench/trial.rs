//! Building a memory from a labelled dataset, and scoring it on the rest of that dataset.

use serde::Serialize;

use super::{
    benchmark::{Benchmark, Source},
    folder::ResultsFolder,
    tamper::sample,
    tasks::HeldOutTasks,
};
use crate::{
    BuildOptions, Entry, Judge, JudgeOptions, Memory, Record, Result, RunContext, Selection,
    Summary,
    error::invalid,
    eval::{EvalOptions, Evaluation},
    output::refuse_overwriting_input,
    run::{Run, settings},
};

/// The result of a trial. It serialises as `metrics.json`.
#[derive(Serialize)]
pub(crate) struct Trial {
    pub(crate) dataset: String,
    /// Where the labels came from.
    pub(crate) labels: String,
    pub(crate) caveat: Option<&'static str>,
    #[serde(flatten)]
    pub(crate) report: Evaluation,
    #[serde(skip)]
    pub(crate) memory: Memory,
    /// Whether some rows were blocked or failed.
    #[serde(skip)]
    pub(crate) is_incomplete: bool,
}

impl Benchmark {
    /// Where there is a model, it also judges the same records with no memory, for comparison.
    pub(crate) async fn trial(&self, context: &RunContext, report: &EvalOptions) -> Result<Trial> {
        for (folder, file) in
            self.output.iter().cycle().zip(["run.jsonl", "direct.jsonl", "memory.json"])
        {
            refuse_overwriting_input(
                self.labels.files().chain(self.dataset.path()),
                Some(&folder.join(file)),
            )?;
        }
        let mut source = self.load(context, &self.dataset).await?;
        let (building, judging) = self.prepare_trial(context, &mut source)?;
        let mut training: Vec<_> = source.entries.iter().flatten().cloned().collect();
        if let Some(field) = &self.hold_out_tasks {
            let held_out = HeldOutTasks::draw(&training, field, building.seed)?;
            training.retain(|record| !held_out.contains(record));
            source.entries.retain(|entry| entry.iter().all(|record| held_out.contains(record)));
        }
        let folder = ResultsFolder::create(context, self.output.as_deref())?;
        if let Some(dry_run) = context.for_estimate() {
            measure(&dry_run, &training, &source.entries, &building, &judging).await?;
            context.note(&format!("building and judging: {}", dry_run.describe_estimate()));
        }
        let (memory, runs) =
            measure(context, &training, &source.entries, &building, &judging).await?;

        let mut is_incomplete = false;
        for run in &runs {
            let summary = Summary::of(&run.verdicts);
            if summary.not_judged() > 0 {
                context.note(&format!("{}:\n{summary}", run.name));
                is_incomplete = true;
            }
        }
        let trial = Trial {
            dataset: self.dataset.to_string(),
            labels: building.label_origin,
            caveat: source.caveat(),
            report: Evaluation::of(&runs, report)?,
            memory,
            is_incomplete,
        };
        if let Some(folder) = folder {
            let with_memory = Some((&trial.memory, &trial.memory.embedder));
            for (run, (file, memory)) in
                runs.iter().rev().zip([("run.jsonl", with_memory), ("direct.jsonl", None)])
            {
                folder.write_run(
                    file,
                    &run.verdicts,
                    settings::describe(&context.auditor, memory, &judging)?,
                )?;
            }
            folder.write_memory("memory.json", &trial.memory)?;
            folder.write_json("metrics.json", &trial)?;
        }
        Ok(trial)
    }

    /// Labels and samples the entries, and gives the settings to use on them.
    fn prepare_trial(
        &self,
        context: &RunContext,
        source: &mut Source,
    ) -> Result<(BuildOptions, JudgeOptions)> {
        let (mut building, judging) = self.options_for(source)?;
        judging.check(context.llm.is_some())?;
        let Source { dataset, entries, .. } = source;
        self.labels.apply_to(entries.iter_mut().flatten(), context.progress())?;
        if let Some(limit) = self.limit {
            let kept = sample(entries.len(), limit, building.seed);
            *entries = kept.into_iter().map(|at| entries[at].clone()).collect();
        }
        if let Some(dataset) = dataset
            && dataset.name == "sample"
            && building.selection != Selection::All
        {
            // A tenth of so small a set would teach nothing.
            building.shots.get_or_insert(dataset.shots.min(entries.len().div_ceil(4)));
        }
        Ok((building, judging))
    }
}

/// The memory, and the runs: the direct one where there is a model, and then the one with the memory.
async fn measure(
    context: &RunContext,
    training: &[Record],
    entries: &[Entry],
    building: &BuildOptions,
    judging: &JudgeOptions,
) -> Result<(Memory, Vec<Run>)> {
    let memory = Memory::build_in(context, training, building).await?;
    let judge = Judge::new_in(context, Some(&memory), judging).await?;
    let is_shot = |entry: &Entry| entry.as_ref().is_ok_and(|record| judge.is_shot(record));
    if entries.iter().all(is_shot) {
        return Err(invalid!(
            "every record is a shot, so none is left to score; lower `BuildOptions::shots`"
        ));
    }
    // Its error is held back, so that the requests of both runs go into one batch.
    let with_memory = judge.verdicts(context, entries.iter().cloned()).await;
    if context.llm.is_none() {
        return Ok((memory, vec![Run::new("local judge", with_memory?)]));
    }
    let direct = Judge::new_in(context, None, judging).await?;
    // A shot's row is the same in both runs, so that both leave it out.
    let row =
        |entry: &Entry| if is_shot(entry) { &judge } else { &direct }.row(context, entry.clone());
    let direct = context.map("judging directly", entries.iter().map(row)).await?;
    Ok((memory, vec![Run::new("direct", direct), Run::new("memory", with_memory?)]))
}
