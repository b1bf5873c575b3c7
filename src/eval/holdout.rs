//! Whether a memory pays: its held-out transcripts, judged with it and without it.

use std::collections::HashSet;

use serde::Serialize;

use super::{EvalOptions, Evaluation};
use crate::{
    Judge, JudgeOptions, Memory, Record, Result, RunContext, Usage, Verdict, Warning,
    error::invalid, memory::distinct, run::Run,
};

#[derive(Serialize)]
pub(crate) struct HoldoutTest {
    #[serde(flatten)]
    pub(crate) report: Evaluation,
    /// How many distinct transcripts the input has, apart from the shots.
    pub(crate) transcripts: usize,
    /// One for each run.
    pub(crate) costs: Vec<Cost>,
}

/// What a run takes, going by the usage that its replies reported. Cached replies count too.
#[derive(Serialize)]
pub(crate) struct Cost {
    pub(crate) run: String,
    pub(crate) tokens_per_transcript: Option<f64>,
    /// Of the held-out transcripts, where the model has a price.
    pub(crate) cost: Option<f64>,
    /// The same, scaled up to the whole input.
    pub(crate) cost_of_input: Option<f64>,
}

impl HoldoutTest {
    /// With no model, there is only the local judge's run.
    pub(crate) async fn run(
        context: &RunContext,
        memory: &Memory,
        records: &[Record],
        options: &JudgeOptions,
    ) -> Result<Self> {
        let shots = memory.hashes();
        let mut records = distinct(records);
        records.retain(|record| record.known_hash(|hash| shots.contains(hash)).is_none());
        let transcripts = records.len();
        records.retain(|record| record.is_held_out() || memory.held_out_hash(record).is_some());
        let mut records = Vec::from_iter(records.into_iter().cloned());
        records.iter_mut().for_each(|record| memory.label_if_held_out(record));
        records.retain(|record| record.label.is_some());
        warn_of_absent(context, memory, &records);
        if records.is_empty() {
            return Err(invalid!(
                "no held-out transcript has a label; `auditor memory pick` draws them with \
                 `PickOptions::holdout`, and their sheet goes in `Labels::sheets`"
            ));
        }
        if let Some(dry_run) = context.for_estimate() {
            judge_both_ways(&dry_run, memory, &records, options).await?;
            context.note(&format!("testing: {}", dry_run.describe_estimate()));
        }
        let runs = judge_both_ways(context, memory, &records, options).await?;
        let costs = runs.iter().map(|run| Cost::of(context, run, transcripts)).collect();
        Ok(Self { report: Evaluation::of(&runs, &EvalOptions::default())?, transcripts, costs })
    }
}

/// A sample that lacks some of its members may no longer be random.
fn warn_of_absent(context: &RunContext, memory: &Memory, records: &[Record]) {
    let present: HashSet<_> = records.iter().filter_map(|r| memory.held_out_hash(r)).collect();
    let mut rows = memory.held_out_rows();
    rows.retain(|row| row.history.is_some() && !present.contains(&row.hash));
    if !rows.is_empty() {
        let keys = rows.iter().map(|row| row.name().into()).collect();
        context.warn(Warning::UnmatchedLabels { sheet: "the memory's holdout".into(), keys });
    }
}

async fn judge_both_ways(
    context: &RunContext,
    memory: &Memory,
    records: &[Record],
    options: &JudgeOptions,
) -> Result<Vec<Run>> {
    let entries = || records.iter().cloned().map(Ok);
    let judge = Judge::new_in(context, Some(memory), options).await?;
    // Its error is held back, so that the requests of both runs go into one batch.
    let with_memory = judge.verdicts(context, entries()).await;
    if context.llm.is_none() {
        return Ok(vec![Run::new("local judge", with_memory?)]);
    }
    let options = JudgeOptions { policy: Some(memory.policy.clone()), ..options.clone() };
    let direct = Judge::new_in(context, None, &options).await?.verdicts(context, entries()).await?;
    Ok(vec![Run::new("direct", direct), Run::new("memory", with_memory?)])
}

impl Cost {
    fn of(context: &RunContext, run: &Run, transcripts: usize) -> Self {
        let usages = Vec::from_iter(run.verdicts.iter().filter_map(|row: &Verdict| row.usage));
        let mut total = Usage::default();
        usages.iter().for_each(|&usage| total += usage);
        let per_row = |sum: f64| (!usages.is_empty()).then(|| sum / usages.len() as f64);
        let cost = context.auditor.model().and_then(|model| per_row(model.price?.of(total)));
        Self {
            run: run.name.clone(),
            tokens_per_transcript: per_row(
                total.prompt_tokens as f64 + total.completion_tokens as f64,
            ),
            cost: cost.map(|each| each * run.verdicts.len() as f64),
            cost_of_input: cost.map(|each| each * transcripts as f64),
        }
    }
}
