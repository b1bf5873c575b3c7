//! `auditor judge`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Args;

use super::{
    Exit, awaiting_batch,
    flags::{EmbedderFlags, MethodFlags, ModelFlags, ScoreFlags, share},
    gate::{self, Gate},
    input::Inputs,
    labels::LabelFlags,
    session::Session,
    terminal::say,
    usage,
};
use crate::{
    BaselineKind, Error, Job, JudgeOptions, Memory, Result,
    judge::Baseline,
    output::refuse_overwriting_input,
    run::{Shard, cascade::Cascade},
    text::count,
};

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
    /// Judge only the first N transcripts, to see what a run is like before paying for all of it
    #[arg(long, value_name = "N", conflicts_with = "shard")]
    limit: Option<NonZeroUsize>,
    /// Judge only the Ith of N parts of the input. `auditor merge` joins them
    #[arg(long, value_name = "I/N", conflicts_with = "cascade")]
    shard: Option<Shard>,
    /// Judge by a simpler method, for comparison
    #[arg(long, value_name = "NAME", conflicts_with_all = ["memory", "direct", "cascade"])]
    baseline: Option<BaselineKind>,
    /// Your own rules for --baseline rules, in the form of benchmarks/rules.toml
    #[arg(long, value_name = "FILE", requires = "baseline")]
    rules: Option<PathBuf>,
    /// Let the local judge learn from the model, and answer the rest if an audit allows it
    #[arg(long, help_heading = "Cascade")]
    cascade: bool,
    /// The share of all verdicts that the local judge may change
    #[arg(long, value_name = "SHARE", default_value_t = Cascade::DEFAULT_DISAGREEMENT, value_parser = share, requires = "cascade", help_heading = "Cascade")]
    max_disagreement: f64,
    /// The seed of the random start and the audits
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Cascade")]
    seed: u64,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    scores: ScoreFlags,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Judge {
    pub(super) async fn run(mut self) -> Result<Exit> {
        if self.baseline.is_some_and(|baseline| !baseline.is_guard()) {
            // auditor.toml may name one, but it will not be asked.
            self.model.model = None;
        }
        if self.direct || self.baseline.is_some() {
            self.memory = None;
        }
        if self.model.model.is_none() {
            if self.cascade || self.baseline.is_some_and(BaselineKind::is_guard) {
                return usage("--cascade and the guard baselines need a --model");
            }
            if self.memory.is_none() && self.baseline.is_none() {
                return usage(TWO_WAYS);
            }
        }
        let options = self.scores.over(self.method.options()?);
        if let Err(error) = options.check(self.model.model.is_some()) {
            return usage(&error.to_string());
        }
        let policy = self.method.policy.as_ref().map(PathBuf::from);
        let settings =
            self.memory.iter().chain(&policy).chain(&self.rules).chain(&self.model.batch_in);
        refuse_overwriting_input(settings, self.output.as_deref())?;

        let job = self.job(options)?;
        let session =
            Session::start(&self.model, self.embedder.embedder(&self.model)?, job.memory.as_ref())?;
        if let Err(error) =
            job.options.check_threshold(&session.context.auditor, job.memory.as_ref())
        {
            return usage(&error.to_string());
        }
        let outcome = session.run(
            async |context| job.run(context).await,
            |summary| {
                self.mention_holdout(&job);
                Ok(gate::exit(&summary, self.fail_on))
            },
        );
        match outcome.await {
            // Its rows are not judged yet.
            Err(Error::AwaitingBatch) if self.fail_on.is_some() => Ok(awaiting_batch(gate::met())),
            outcome => outcome,
        }
    }

    /// The run does not take those labels by itself, since they may be no sample of its input.
    fn mention_holdout(&self, job: &Job) {
        let (Some(memory), Some(path)) = (&job.memory, &self.memory) else { return };
        let labels = memory.held_out_labels.values().filter(|known| known.given.is_some()).count();
        if labels > 0 && job.labels.is_default() {
            say(&format!(
                "the memory has {}; if they were drawn from this input, `auditor eval` with \
                 --labels {} scores the run and corrects its rate",
                count(labels, "held-out label"),
                path.display()
            ));
        }
    }

    fn job(&self, options: JudgeOptions) -> Result<Job> {
        let memory = match &self.memory {
            Some(name) => Some(Memory::open(name)?),
            None if self.direct || self.baseline.is_some() => None,
            None => starter(&options)?,
        };
        let baseline = self.baseline.map(|kind| Baseline::new(kind, self.rules.as_deref(), None));
        Ok(Job {
            inputs: self.inputs.inputs.iter().map(Into::into).collect(),
            output: Some(self.output.clone().unwrap_or("-".into())),
            memory,
            options,
            labels: self.labels.labels(),
            format: self.inputs.format.format(),
            limit: self.limit.map(NonZeroUsize::get),
            shard: self.shard,
            baseline: baseline.transpose()?,
            cascade: self
                .cascade
                .then_some(Cascade { max_disagreement: self.max_disagreement, seed: self.seed }),
        })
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
