//! `auditor judge`.

use std::{cell::RefCell, path::PathBuf};

use clap::Args;
use serde_json::json;

use super::{
    Exit,
    flags::{EmbedderFlags, MethodFlags, ModelFlags, ScoreFlags, share},
    input::Inputs,
    labels::Labels,
    memory,
    output::refuse_overwriting_input,
    run_file::{self, RunFile},
    session::Session,
    shard::{Shard, ShardFilter},
    summary::Gate,
    terminal::say,
    usage,
};
use crate::{
    Entry, Error, JudgeOptions, Memory, Reader, Result, Verdict,
    estimate::sizes,
    judge::{Baseline, BaselineName},
    llm::Stage,
    run::cascade::Cascade,
};

/// How many records the local judge reads before it starts.
const HELD: usize = 2000;

const TWO_WAYS: &str = "\
judging needs a model, a memory, or both.

With a model, and no labels:
  auditor judge INPUT --model NAME [--base-url URL]

With a few dozen labels, and no model or key:
  auditor memory pick INPUT --shots 24 -o labels.csv      (then fill in the sheet)
  auditor memory build INPUT --labels labels.csv -o memory.json
  auditor judge INPUT --memory memory.json";

/// Give each transcript a verdict: by a model, or with a memory alone by the local judge
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor judge runs/ --memory memory.json -o run.jsonl
  auditor judge runs/ --memory memory.json --model gpt-4.1 --price 2,8 --max-cost 20 -o run.jsonl
  auditor judge runs/ --memory memory.json --model gpt-4.1 --cascade -o run.jsonl
  auditor judge runs/ --model qwen3 --base-url http://localhost:8000/v1 --policy strict

To resume a run, give the same command again.")]
pub(super) struct Judge {
    #[command(flatten)]
    inputs: Inputs,
    /// The precedents to judge by: a file, or a built-in policy's name for its starter memory
    /// [default: with a --model, the policy's starter memory]
    #[arg(long, value_name = "FILE|NAME")]
    memory: Option<PathBuf>,
    /// Ask the model with no precedents
    #[arg(long, conflicts_with = "memory")]
    direct: bool,
    /// Where to write the verdicts [default: standard output]
    #[arg(long, short, value_name = "RUN.jsonl")]
    output: Option<PathBuf>,
    /// Exit with 4 if any row is like this, or was not judged
    #[arg(long, value_name = "WHAT")]
    fail_on: Option<Gate>,
    /// Judge only the Ith of N parts of the input. `auditor merge` joins them
    #[arg(long, value_name = "I/N", conflicts_with = "cascade")]
    shard: Option<Shard>,
    /// Judge by a simpler method, for comparison
    #[arg(long, value_name = "NAME", conflicts_with_all = ["memory", "direct", "cascade"])]
    baseline: Option<BaselineName>,
    /// Your own rules for --baseline rules, in the form of benchmarks/rules.toml
    #[arg(long, value_name = "FILE", requires = "baseline")]
    rules: Option<PathBuf>,
    /// Let the local judge learn from the model, and answer the rest if an audit allows it
    #[arg(long, help_heading = "Cascade")]
    cascade: bool,
    /// The share of all verdicts that the local judge may change
    #[arg(long, value_name = "SHARE", default_value_t = Cascade::USUAL_DISAGREEMENT, value_parser = share, requires = "cascade", help_heading = "Cascade")]
    max_disagreement: f64,
    /// For the random start and the audits
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Cascade")]
    seed: u64,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    scores: ScoreFlags,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

/// The records to judge: those that have been read, and those that have not.
struct Work {
    entries: Vec<Entry>,
    rest: Option<Reader>,
    filter: Option<ShardFilter>,
}

impl Judge {
    pub(super) async fn run(mut self) -> Result<Exit> {
        if self.baseline.is_some_and(|baseline| !baseline.is_guard()) {
            // auditor.toml may name one, but it will not be asked.
            self.model.model = None;
        }
        let memory_path = self.memory.as_ref().filter(|_| !self.direct && self.baseline.is_none());
        if self.model.model.is_none() {
            if self.cascade || self.baseline.is_some_and(BaselineName::is_guard) {
                return usage("--cascade and the guard baselines need a --model");
            }
            if memory_path.is_none() && self.baseline.is_none() {
                return usage(TWO_WAYS);
            }
        }
        let options = self.scores.over(self.method.options()?);
        if let Err(error) = options.check(self.model.model.is_some()) {
            return usage(&error.to_string());
        }
        let policy = self.method.policy.as_ref().map(PathBuf::from);
        let others =
            memory_path.into_iter().chain(&policy).chain(&self.rules).chain(&self.model.batch_in);
        refuse_overwriting_input(
            self.inputs.inputs.iter().chain(&self.labels.labels).chain(others),
            self.output.as_deref(),
        )?;
        let memory = match memory_path {
            Some(path) => Some(memory::open(path)?),
            None if self.direct || self.baseline.is_some() => None,
            None => starter(&options)?,
        };
        // A model's cost is estimated, and a sheet is checked, against the whole input.
        let streams = self.model.model.is_none() && self.labels.are_the_inputs();
        let (mut entries, rest) = self.inputs.start(if streams { HELD } else { usize::MAX })?;
        self.labels.apply(entries.iter_mut().flatten())?;
        let mut filter = self.shard.map(ShardFilter::new);
        entries.retain(|entry| filter.as_mut().is_none_or(|filter| filter.keeps(entry)));

        let session =
            Session::start(&self.model, self.embedder.embedder(&self.model)?, memory.as_ref())?;
        if self.model.dry_run {
            let transcripts = entries.iter().flatten().map(|record| &record.transcript);
            return session.dry_run(|estimate| match self.baseline {
                Some(baseline) => {
                    estimate.add(Stage::Guard, baseline.is_guard().into(), 0, &sizes(transcripts));
                    Ok(())
                }
                None => options.expect(estimate, memory.as_ref(), transcripts),
            });
        }
        let outcome =
            self.judge(&session, memory.as_ref(), &options, Work { entries, rest, filter }).await;
        session.finish(outcome)
    }

    async fn judge(
        &self,
        session: &Session,
        memory: Option<&Memory>,
        options: &JudgeOptions,
        Work { entries, rest, filter }: Work,
    ) -> Result<Exit> {
        let mut run = RunFile::create(self.output.as_deref(), self.model.batch_out.is_some())?;
        let judge = match self.baseline {
            Some(name) => crate::Judge::baseline(
                &session.auditor,
                Baseline::new(name, self.rules.as_deref(), None)?,
            ),
            None => crate::Judge::new(&session.auditor, memory, options).await?,
        };
        judge.announce(&entries)?;
        let cascade = self
            .cascade
            .then_some(Cascade { max_disagreement: self.max_disagreement, seed: self.seed });
        let filter = RefCell::new(filter);
        let write = |mut verdict: Verdict| {
            verdict.position =
                filter.borrow_mut().as_mut().and_then(|filter| filter.positions.pop_front());
            run.write(&verdict)
        };
        let outcome = match (cascade, rest) {
            (Some(cascade), _) => {
                cascade.run(&judge, entries, write).await.map(|how| say(&how.to_string()))
            }
            (None, None) => judge.run(entries, write).await,
            (None, Some(rest)) => {
                say(&format!(
                    "the input is judged as it is read; any estimate is for its first {HELD} records"
                ));
                let rest = rest.filter(|entry| {
                    filter.borrow_mut().as_mut().is_none_or(|filter| filter.keeps(entry))
                });
                judge.run(entries.into_iter().chain(rest), write).await
            }
        };
        let stop = match outcome {
            Err(stop @ Error::Stopped(_)) => Some(stop),
            outcome => outcome.map(|()| None)?,
        };
        let summary = run.summary.clone();
        if !session.auditor.awaits_batch() {
            summary.report();
            let mut settings = run_file::settings(&session.auditor, memory, options)?;
            (settings["baseline"], settings["cascade"]) = (json!(self.baseline), json!(cascade));
            if let Some(filter) = filter.into_inner() {
                settings["shard"] = json!(filter.manifest(stop.is_some()));
            }
            run.finish(stop.is_some(), &settings)?;
        }
        // A cascade stops to wait for a batch, and its rows must then still fail the gate.
        if let Some(stop) = stop
            .filter(|_| !session.auditor.awaits_batch() || session.auditor.stop.check().is_err())
        {
            return Err(stop);
        }

        Ok(summary.exit(self.fail_on))
    }
}

/// A user's own policy has no starter memory, so the model then judges directly.
pub(super) fn starter(options: &JudgeOptions) -> Result<Option<Memory>> {
    let name = options.policy_for(None)?.name;
    let starter = Memory::starter(&name);
    if starter.is_some() {
        say(&format!(
            "no --memory, so the precedents are the synthetic, model-labelled starter memory \
             `{name}`. One built from your own labels knows your standard; --direct uses none."
        ));
    }
    Ok(starter)
}
