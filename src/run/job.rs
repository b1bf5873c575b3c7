//! Judging an input into a run file, in memory that does not grow with the input.

use std::{env, path::PathBuf};

use serde_json::{Value, json};

use super::{
    Shard, Summary,
    cascade::Cascade,
    file::{RunWriter, scratch_folder},
    settings,
    source::{Item, Source},
    spool::Spool,
};
use crate::{
    Error, Input, Judge, JudgeKind, JudgeOptions, Labels, Memory, Result, RunContext, Spending,
    Verdict, Warning,
    input::formats::Format,
    judge::{Baseline, asks_for_risk},
    memory::features::announce_embedding,
    output::refuse_overwriting_input,
    text::count,
};

/// How many records are read before judging starts, where no check needs the whole input.
const LOOKAHEAD: usize = 2000;

/// Judges every record of some inputs, and writes one row for each.
///
/// With a model or with [`Labels`], the whole input is first read into a temporary file. So the
/// labels are checked and the cost is estimated before any request is paid for. Otherwise records
/// are judged as they are read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// The transcripts.
    pub inputs: Vec<Input>,
    /// The run file, or `-` for standard output. Its settings go beside it. Without one, the rows
    /// go only to the sink of [`Self::run_with`].
    pub output: Option<PathBuf>,
    /// The precedents. Without them, the model judges directly.
    pub memory: Option<Memory>,
    /// How transcripts are judged.
    pub options: JudgeOptions,
    /// The labels that the rows carry, for scoring. No judge sees them.
    pub labels: Labels,
    /// Judge only this many records, from the start of the input.
    pub limit: Option<usize>,
    pub(crate) format: Option<&'static Format>,
    pub(crate) shard: Option<Shard>,
    /// Judges in place of the method.
    pub(crate) baseline: Option<Baseline>,
    pub(crate) cascade: Option<Cascade>,
}

impl Job {
    /// A job with no output, no memory, the default options, and the input's own labels.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<Input>>) -> Self {
        Self {
            inputs: inputs.into_iter().map(Into::into).collect(),
            output: None,
            memory: None,
            options: JudgeOptions::default(),
            labels: Labels::default(),
            limit: None,
            format: None,
            shard: None,
            baseline: None,
            cascade: None,
        }
    }

    /// What the job would spend with an empty cache. It reads the input, and sends and writes nothing.
    ///
    /// # Errors
    ///
    /// The input, the labels or the options cannot be used, or the run was cancelled.
    pub async fn estimate(&self, context: &RunContext) -> Result<Spending> {
        let dry_run = context.dry_run();
        self.run(&dry_run).await?;
        Ok(dry_run.spending())
    }

    /// Judges the input, and writes the run.
    ///
    /// # Errors
    ///
    /// The job cannot start, or the run had to stop. A run that stops is still written, with failed
    /// rows for the rest, but never over a more complete one.
    pub async fn run(&self, context: &RunContext) -> Result<Summary> {
        self.run_with(context, |_| Ok(())).await
    }

    /// [`Self::run`], which also hands `sink` each row, in the input's order.
    ///
    /// # Errors
    ///
    /// As for [`Self::run`], or `sink` failed.
    pub async fn run_with(
        &self,
        context: &RunContext,
        mut sink: impl FnMut(Verdict) -> Result<()>,
    ) -> Result<Summary> {
        if context.is_dry_run() {
            let source = Source::open(self, &context.auditor.progress)?;
            judge_all(context, &self.judge(context).await?, source, |_| Ok(())).await?;
            return Ok(Summary::default());
        }
        let policy = self.options.policy.as_ref().and_then(|policy| policy.file.as_ref());
        let files = self.inputs.iter().filter_map(Input::path).chain(self.labels.files());
        refuse_overwriting_input(files.chain(policy), self.output.as_deref())?;
        let mut writer = match &self.output {
            None => RunWriter::counting(),
            // No row is final until every request has its result.
            Some(path) if context.batch().is_some() => RunWriter::buffered(path)?,
            Some(path) => RunWriter::create(path)?,
        };
        let mut source = Source::open(self, &context.auditor.progress)?;
        let judge = self.judge(context).await?;
        let mut spool = self.read_ahead(context, &judge, &mut source).await?;

        let mut without_risk = 0;
        let write = |verdict: Verdict| {
            let is_by_model = verdict.judged_by() == Some(JudgeKind::Llm);
            without_risk +=
                usize::from(is_by_model && verdict.decision().is_some() && verdict.risk.is_none());
            writer.write(&verdict)?;
            sink(verdict)
        };
        let outcome = match self.cascade {
            Some(cascade) => {
                let entries = spool.items()?.map(|item| Ok(item?.entry)).collect::<Result<_>>()?;
                let outcome = cascade.run(context, &judge, entries, write).await;
                outcome.map(|outcome| context.note(&outcome.to_string()))
            }
            None if source.has_ended() => judge_all(context, &judge, spool.items()?, write).await,
            None => judge_all(context, &judge, spool.items()?.chain(&mut source), write).await,
        };
        let was_stopped = matches!(outcome, Err(Error::Stopped(_)));
        let stop = if was_stopped { outcome } else { Ok(outcome?) };

        context.note(&writer.summary.to_string());
        writer.summary.warnings().into_iter().for_each(|warning| context.warn(warning));
        if let Some(limit) = self.limit.filter(|&limit| limit == writer.summary.rows()) {
            context.note(&format!("the run is limited to the first {}", count(limit, "record")));
        }
        if without_risk > 0 && asks_for_risk(&context.auditor, judge.memory()) {
            let cause = "the reply states none from 0 to 100".into();
            context.warn(Warning::NoRisk { transcripts: without_risk, cause });
        }
        let mut settings = self.settings(context, &judge)?;
        if let Some(shard) = &source.shard {
            settings["shard"] = json!(shard.manifest(was_stopped));
        }
        let summary = writer.finish(was_stopped, settings, context.progress())?;
        stop.map(|()| summary)
    }

    async fn judge(&self, context: &RunContext) -> Result<Judge> {
        match &self.baseline {
            Some(baseline) => Ok(Judge::baseline(&context.auditor, baseline.clone())),
            None => Judge::new_in(context, self.memory.as_ref(), &self.options).await,
        }
    }

    /// Spools as much of the input as must be seen before judging, and announces the work.
    async fn read_ahead(
        &self,
        context: &RunContext,
        judge: &Judge,
        source: &mut Source<'_>,
    ) -> Result<Spool> {
        let dry_run = context.for_estimate();
        let needs_all = dry_run.is_some() || !self.labels.is_default();
        let mut spool =
            Spool::new(self.output.as_deref().map_or_else(env::temp_dir, scratch_folder));
        context.progress().begin("reading", 0);
        while (needs_all || spool.len() < LOOKAHEAD || !source.has_readable())
            && let Some(item) = source.next().transpose()?
        {
            context.stop.check()?;
            if let (Some(dry_run), Ok(record)) = (&dry_run, &item.entry)
                && judge.misread_shot(record).is_none()
            {
                judge.judge_in(dry_run, &record.transcript).await;
            }
            spool.push(item)?;
            context.progress().advance(1);
        }
        context.progress().end();

        let method = match judge.kind() {
            JudgeKind::Baseline(_) => format!("judging by the {} baseline", judge.kind()),
            JudgeKind::Llm if self.memory.is_some() => "judging with precedents".into(),
            JudgeKind::Llm => "judging directly".into(),
            _ => "no `Settings::model`, so the local judge decides: a classifier fitted to the \
                  memory's shots. It writes no reasoning, and knows only their domain."
                .into(),
        };
        let estimate = dry_run.map(|dry_run| format!(": {}", dry_run.describe_estimate()));
        context.note(&(method + &estimate.unwrap_or_default()));
        if let Some((memory, encoder)) = judge.memory().zip(judge.encoder()) {
            let records = spool.items()?.filter_map(|item| item.ok()?.entry.ok());
            announce_embedding(
                context,
                encoder,
                records.flat_map(|record| memory.views.texts(&record.transcript)),
            );
        }
        if !source.has_ended() {
            context.note(&format!("the input is judged as it is read; any estimate is for its first {LOOKAHEAD} records"));
        }
        Ok(spool)
    }

    fn settings(&self, context: &RunContext, judge: &Judge) -> Result<Value> {
        let embedder = judge.encoder().map(|encoder| &encoder.recipe);
        let mut settings =
            settings::describe(&context.auditor, judge.memory().zip(embedder), &self.options)?;
        settings["baseline"] = json!(self.baseline.as_ref().map(Baseline::kind));
        settings["cascade"] = json!(self.cascade);
        if let Some(limit) = self.limit {
            settings["limit"] = limit.into();
        }
        Ok(settings)
    }
}

async fn judge_all(
    context: &RunContext,
    judge: &Judge,
    items: impl Iterator<Item = Result<Item>>,
    mut sink: impl FnMut(Verdict) -> Result<()>,
) -> Result<()> {
    let row = |item: Result<Item>| async move {
        let Item { entry, position } = item?;
        let mut verdict = judge.row(context, entry).await;
        verdict.position = position;
        Ok(verdict)
    };
    context.for_each("judging", items.map(row), |row: Result<Verdict>| sink(row?)).await
}
