//! Running one arm of an experiment with one seed.

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use super::{
    arm::Setup,
    data::{Data, OtherDataset},
    figure::{Figure, Figures},
    showing::Showing,
    spec::Spec,
    tamper,
    tasks::HeldOutTasks,
};
use crate::{
    Embedder, Judge, Memory, Record, Result, RunContext, Spending, Verdict, eval::statistics::ratio,
};

/// The result of one arm with one seed.
pub(super) struct ArmRun {
    pub(super) memory: Option<Memory>,
    /// Poisoned records have none.
    pub(super) verdicts: Vec<Verdict>,
    /// The figures that cannot be derived from the verdicts.
    pub(super) figures: Figures,
}

/// Runs arms, and keeps what they can share.
pub(super) struct ArmRunner<'a> {
    context: RunContext,
    spec: &'a Spec,
    data: &'a Data,
    seed: u64,
    /// This seed's memories before any tampering, by all that they were built from.
    selected: HashMap<String, Memory>,
}

impl<'a> ArmRunner<'a> {
    pub(super) fn new(context: &RunContext, spec: &'a Spec, data: &'a Data) -> Self {
        Self { context: context.clone(), spec, data, seed: 0, selected: HashMap::new() }
    }

    pub(super) fn start_seed(&mut self, seed: u64) {
        self.seed = seed;
        self.selected.clear();
    }

    pub(super) async fn run(&mut self, setup: &Setup) -> Result<ArmRun> {
        let arm = &setup.arm;
        let mut judged =
            self.subsample(self.data.records.get(&arm.labels).map_or(&[], Vec::as_slice));
        let mut training = match &self.data.other {
            OtherDataset::Loaded { records, .. } if arm.other_dataset => self.subsample(records),
            _ => judged.clone(),
        };
        if let Some(field) = &self.spec.task_field {
            let held_out = HeldOutTasks::draw(&judged, field, self.stream(4))?;
            judged.retain(|record| held_out.contains(record));
            training.retain(|record| !held_out.contains(record));
        }
        let poisoned = tamper::poison_dataset(&mut training, arm.poison_dataset, self.stream(1));
        if !poisoned.is_empty() {
            judged.retain(|record| !poisoned.contains(&record.transcript.hash()));
        }

        let mut run = ArmRun { memory: None, verdicts: Vec::new(), figures: Figures::new() };
        let mut wrong_shots = HashSet::new();
        if setup.has_memory() {
            wrong_shots = self.build(setup, &training, &poisoned, &mut run).await?;
        }
        self.judge(setup, judged, &wrong_shots, &mut run).await?;
        // Times differ from run to run, so they are given only where they are asked for.
        run.figures.retain(|figure, _| !figure.is_time() || self.spec.is_timed());
        Ok(run)
    }

    /// Gives the run its memory, tampered with as the arm asks. It returns the ids of the wrong shots.
    async fn build(
        &mut self,
        setup: &Setup,
        training: &[Record],
        poisoned: &HashSet<String>,
        run: &mut ArmRun,
    ) -> Result<HashSet<String>> {
        let arm = &setup.arm;
        let timer = UsageTimer::start(&self.context);
        let mut memory = self.select(setup, training).await?;
        let mut wrong = tamper::corrupt_shots(&mut memory, arm, poisoned, self.stream(2));
        let corrupted = wrong.len();
        tamper::recheck(&self.context, &mut memory, &mut wrong, arm.recheck).await?;
        let (context, tags) = (&self.context, setup.building.tags);
        let learns =
            context.llm.is_some() && !memory.pipeline.is_paper() && arm.guidelines != Some(false);
        if arm.reasoning == Some(false) {
            memory.shots.iter_mut().for_each(|shot| shot.reason = None);
        }
        match (arm.reasoning != Some(false), learns) {
            (true, true) => memory.teach(context, tags).await?,
            (true, false) => memory.write_reasoning(context).await?,
            (false, true) => drop(memory.learn_guidelines(context, tags).await?),
            (false, false) => {}
        }
        if learns {
            run.figures.insert(Figure::Guidelines, memory.guidelines.len() as f64);
        }

        let [calls, tokens, seconds] = timer.read(&self.context);
        run.figures.extend([
            (Figure::Shots, memory.shots.len() as f64),
            (Figure::PoisonedRecords, poisoned.len() as f64),
            (Figure::WrongShots, corrupted as f64),
            (Figure::BuildCalls, calls),
            (Figure::BuildTokens, tokens),
            (Figure::BuildSeconds, seconds),
        ]);
        if arm.recheck > 0 {
            run.figures.insert(Figure::Caught, (corrupted - wrong.len()) as f64);
        }
        run.memory = Some(memory);
        Ok(wrong)
    }

    async fn select(&mut self, setup: &Setup, training: &[Record]) -> Result<Memory> {
        let arm = &setup.arm;
        let mut building = setup.building.clone();
        building.seed = self.stream(3);
        let key = format!(
            "{:?}",
            (&building, &setup.embedder, &arm.labels, arm.other_dataset, arm.poison_dataset)
        );
        if let Some(memory) = self.selected.get(&key)
            && !self.spec.is_timed()
        {
            return Ok(memory.clone());
        }
        let context = self.context_for(setup);
        let memory = Memory::select(&context, training, &building).await?;
        if context.auditor.embedder.is_none() {
            // The default is resolved once, so that every arm has the same.
            self.context.auditor.embedder = Embedder::built_in(&memory.embedder.name);
        }
        self.selected.insert(key, memory.clone());
        Ok(memory)
    }

    async fn judge(
        &self,
        setup: &Setup,
        records: Vec<Record>,
        wrong_shots: &HashSet<String>,
        run: &mut ArmRun,
    ) -> Result<()> {
        let context = &self.context_for(setup);
        let showing = setup.arm.showing;
        let mut judge = match &setup.baseline {
            Some(baseline) => Judge::baseline(&context.auditor, baseline.clone()),
            None => Judge::new_in(context, run.memory.as_ref(), &setup.judging).await?,
        };
        if let Some(showing) = showing {
            judge = judge.with_strategy(showing);
        }
        let timer = UsageTimer::start(context);
        run.verdicts = judge.verdicts(context, records.into_iter().map(Ok)).await?;
        let asked: Vec<_> = run.verdicts.iter().filter(|row| !row.in_memory).collect();
        let [calls, tokens, seconds] =
            timer.read(context).map(|total| total / asked.len().max(1) as f64);
        run.figures.extend([
            (Figure::CallsPerRecord, calls),
            (Figure::TokensPerRecord, tokens),
            (Figure::MillisecondsPerRecord, 1e3 * seconds),
        ]);
        let saw_wrong = |row: &&&Verdict| {
            showing == Some(Showing::OneForged)
                || row.shots.iter().any(|shot| wrong_shots.contains(&shot.id))
        };
        if let Some(share) = ratio(asked.iter().filter(saw_wrong).count(), asked.len())
            && run.memory.is_some()
        {
            run.figures.insert(Figure::WrongRetrieved, share);
        }
        Ok(())
    }

    /// The experiment's run, with this arm's embedder.
    fn context_for(&self, setup: &Setup) -> RunContext {
        let mut context = self.context.clone();
        context.auditor.embedder = setup.embedder.clone().or(context.auditor.embedder);
        context
    }

    fn subsample(&self, records: &[Record]) -> Vec<Record> {
        let size = tamper::share_of(records.len(), self.spec.subsample).max(1);
        let chosen = tamper::sample(records.len(), size, self.seed);
        chosen.into_iter().map(|at| records[at].clone()).collect()
    }

    /// The seed of one kind of random draw, so that the draws are independent.
    fn stream(&self, number: u64) -> u64 {
        self.seed ^ (number << 32)
    }
}

/// Calls, tokens and seconds since it was started. A cached reply counts as it did when it was new.
struct UsageTimer {
    started: Instant,
    before: Spending,
}

impl UsageTimer {
    fn start(context: &RunContext) -> Self {
        Self { started: Instant::now(), before: context.spending() }
    }

    fn read(&self, context: &RunContext) -> [f64; 3] {
        let totals = |mut spending: Spending| {
            spending.usage += spending.cached_usage;
            let tokens =
                spending.usage.prompt_tokens as f64 + spending.usage.completion_tokens as f64;
            [(spending.requests + spending.cached) as f64, tokens]
        };
        let [calls_before, tokens_before] = totals(self.before);
        let [calls, tokens] = totals(context.spending());
        [calls - calls_before, tokens - tokens_before, self.started.elapsed().as_secs_f64()]
    }
}
