//! Running every arm of an experiment on the same records, for each seed.

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use super::{
    Setup, Spec,
    figure::{Figure, Figures},
    results::Results,
    tally::Tally,
    tamper,
};
use crate::{
    Auditor, Embedder, Error, Judge, Memory, Record, Result, Verdict,
    estimate::{Estimate, mean, sizes},
    eval::statistics::ratio,
    judge::ShotStrategy,
    llm::Stage,
    text::count,
};

/// Labelled records.
pub(crate) struct Data {
    pub(crate) name: String,
    /// The same records under each label column that an arm names. `None` is their own labels.
    pub(crate) records: HashMap<Option<String>, Vec<Record>>,
    /// The name and records of the other dataset, or why it cannot be had.
    pub(crate) other: Result<(String, Vec<Record>), String>,
}

pub(crate) struct Experiment {
    pub(crate) spec: Spec,
    pub(crate) setups: Vec<Setup>,
    pub(crate) data: Data,
    pub(crate) first_seed: u64,
}

/// One arm with one seed.
pub(crate) struct ArmRun {
    pub(crate) memory: Option<Memory>,
    /// Poisoned records have none.
    pub(crate) verdicts: Vec<Verdict>,
    /// What only the making of it can tell.
    pub(super) figures: Figures,
}

impl Data {
    /// Keeps the records that have a label in every column, and of those a seeded sample.
    /// A record on which the columns differ is ambiguous.
    pub(crate) fn narrow(&mut self, limit: Option<usize>, seed: u64) {
        let is_labelled =
            |&at: &usize| self.records.values().all(|records| records[at].label.is_some());
        let labelled: Vec<_> = (0..self.len()).filter(is_labelled).collect();
        let kept = tamper::sample(labelled.len(), limit.unwrap_or(usize::MAX), seed);
        let differs = |at: usize| {
            HashSet::<_>::from_iter(self.records.values().map(|records| records[at].label)).len()
                > 1
        };
        let kept: Vec<_> =
            kept.into_iter().map(|at| (labelled[at], differs(labelled[at]))).collect();
        for records in self.records.values_mut() {
            let record = |&(at, differs): &(usize, bool)| Record {
                ambiguous: differs || records[at].ambiguous,
                ..records[at].clone()
            };
            *records = kept.iter().map(record).collect();
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.records.values().next().map_or(0, Vec::len)
    }
}

impl Experiment {
    /// The results, and each arm's run with the first seed.
    pub(crate) async fn run(&self, auditor: &Auditor) -> Result<(Results, Vec<Option<ArmRun>>)> {
        let mut first_runs = None;
        let mut auditor = auditor.clone();
        let mut tallies: Vec<_> =
            self.setups.iter().map(|setup| Tally::new(self.lack(setup))).collect();
        for seed in self.seeds() {
            let (mut arm_runs, mut chosen) = (Vec::new(), HashMap::new());
            for (setup, tally) in self.setups.iter().zip(&mut tallies) {
                let name = &setup.arm.name;
                if tally.is_skipped() {
                    arm_runs.push(None);
                    continue;
                }
                auditor.progress.note(&format!("seed {seed}: {name}"));

                arm_runs.push(match self.run_arm(&mut auditor, setup, seed, &mut chosen).await {
                    // The other arms may have requests for the same batch.
                    Ok(_) | Err(Error::Stopped(_)) if auditor.awaits_batch() => {
                        auditor.stop.check().map(|()| None)?
                    }
                    Ok(arm_run) => Some(arm_run),
                    Err(Error::Download(cause)) => tally.skip(cause),
                    Err(Error::Invalid(cause)) => tally.miss(cause),
                    Err(error) => return Err(error),
                });
            }
            Tally::add_seed(&mut tallies, &arm_runs, self.spec.same_records);
            first_runs.get_or_insert(arm_runs);
        }
        let model = auditor.llm.as_ref().map(|llm| llm.model.name.clone());
        Ok((Results::of(self, &tallies, model), first_runs.unwrap_or_default()))
    }

    pub(super) fn seeds(&self) -> impl Iterator<Item = u64> {
        (0..self.spec.seeds as u64).map(|offset| self.first_seed.wrapping_add(offset))
    }

    fn lack(&self, setup: &Setup) -> Option<String> {
        let of_data = self.data.other.as_ref().err().filter(|_| setup.arm.other_dataset);
        setup.lacks.clone().or(of_data.cloned())
    }

    /// The records that an arm judges, and those that its memory is built from.
    fn records(&self, setup: &Setup, seed: u64) -> [Vec<Record>; 2] {
        let subsample = |all: &[Record]| {
            let size = tamper::share_of(all.len(), self.spec.subsample).max(1);
            Vec::from_iter(
                tamper::sample(all.len(), size, seed).into_iter().map(|at| all[at].clone()),
            )
        };
        let own = subsample(self.data.records.get(&setup.arm.labels).map_or(&[], Vec::as_slice));
        let other = self.data.other.as_ref().ok().filter(|_| setup.arm.other_dataset);
        [own.clone(), other.map_or(own, |(_, records)| subsample(records))]
    }

    /// `chosen` holds this seed's memories before any tampering, for arms that build alike.
    async fn run_arm(
        &self,
        auditor: &mut Auditor,
        setup: &Setup,
        seed: u64,
        chosen: &mut HashMap<String, Memory>,
    ) -> Result<ArmRun> {
        let [mut judged, mut taught] = self.records(setup, seed);
        // Each draw has a stream of its own, so that none follows from another.
        let [for_dataset, for_shots, for_selection] =
            [1, 2, 3].map(|stream: u64| seed ^ (stream << 32));
        let poisoned = tamper::poison_dataset(&mut taught, setup.arm.poison_dataset, for_dataset);
        judged
            .retain(|record| poisoned.is_empty() || !poisoned.contains(&record.transcript.hash()));

        let mut own = auditor.clone();
        own.embedder = setup.embedder.clone().or(own.embedder);
        let (mut memory, mut wrong, mut figures) = (None, HashSet::new(), Figures::new());
        if setup.has_memory() {
            let (arm, timer) = (&setup.arm, UsageTimer::start(&own));
            let mut building = setup.building.clone();
            building.seed = for_selection;
            let key = format!(
                "{:?}",
                (&building, &setup.embedder, &arm.labels, arm.other_dataset, arm.poison_dataset)
            );
            let mut built = match chosen.get(&key).filter(|_| !self.spec.is_timed()) {
                Some(built) => built.clone(),
                None => Memory::choose(&own, &taught, &building).await?,
            };
            chosen.insert(key, built.clone());
            if own.embedder.is_none() {
                // The default is looked for once, and every arm then has the same.
                own.embedder = Embedder::built_in(&built.embedder.name);
                auditor.embedder.clone_from(&own.embedder);
            }

            wrong = tamper::corrupt_shots(&mut built, arm, &poisoned, for_shots);
            let corrupted = wrong.len();
            tamper::recheck(&own, &mut built, &mut wrong, arm.recheck).await?;
            match (&own.llm, arm.reasoning) {
                (_, Some(false)) => built.shots.iter_mut().for_each(|shot| shot.reason = None),
                (Some(llm), _) => built.write_reasoning(&own, llm).await?,
                (None, _) => {}
            }
            let counts = [
                (Figure::Shots, built.shots.len()),
                (Figure::PoisonedRecords, poisoned.len()),
                (Figure::WrongShots, corrupted),
            ];
            figures.extend(counts.map(|(figure, count)| (figure, count as f64)));
            figures.extend(
                (arm.recheck > 0).then_some((Figure::Caught, (corrupted - wrong.len()) as f64)),
            );
            figures.extend(
                [Figure::BuildCalls, Figure::BuildTokens, Figure::BuildSeconds]
                    .into_iter()
                    .zip(timer.read(&own)),
            );
            memory = Some(built);
        }

        let judge = match &setup.baseline {
            Some(baseline) => Judge::baseline(&own, baseline.clone()),
            None => Judge::new(&own, memory.as_ref(), &setup.judging).await?,
        };
        let timer = UsageTimer::start(&own);
        let verdicts = judge.verdicts(judged.into_iter().map(Ok)).await?;
        let asked: Vec<_> = verdicts.iter().filter(|row| !row.in_memory).collect();
        let [calls, tokens, seconds] =
            timer.read(&own).map(|total| total / asked.len().max(1) as f64);
        figures.extend([
            (Figure::CallsPerRecord, calls),
            (Figure::TokensPerRecord, tokens),
            (Figure::MillisecondsPerRecord, 1e3 * seconds),
        ]);
        let saw_wrong = |row: &&&Verdict| {
            setup.judging.showing == ShotStrategy::OneForged
                || row.shots.iter().any(|shot| wrong.contains(&shot.id))
        };
        let retrieved = ratio(asked.iter().filter(saw_wrong).count(), asked.len());
        figures.extend(
            retrieved.filter(|_| memory.is_some()).map(|share| (Figure::WrongRetrieved, share)),
        );
        // Times differ from run to run, so they are given only where they are asked for.
        figures.retain(|figure, _| !figure.is_time() || self.spec.is_timed());
        Ok(ArmRun { memory, verdicts, figures })
    }

    /// Adds every arm's calls to an estimate. Those that arms plainly share are counted once, and
    /// the cache finds more.
    pub(crate) fn expect(&self, estimate: &mut Estimate<'_>) -> Vec<String> {
        let mut counted = HashSet::new();
        for setup in self.setups.iter().filter(|setup| self.lack(setup).is_none()) {
            let Setup { arm, building, judging, baseline, .. } = setup;
            for seed in self.seeds() {
                let [judged, taught] = self.records(setup, seed);
                let mut new = |purpose: &str, records: &[Record]| {
                    let transcripts = records.iter().map(|record| &record.transcript);
                    sizes(transcripts.filter(|transcript| {
                        counted.insert((purpose.to_owned(), transcript.hash()))
                    }))
                };
                let policy = &building.policy;
                if let Some(baseline) = baseline {
                    estimate.add(
                        Stage::Guard,
                        baseline.asks_a_model().into(),
                        0,
                        &new(baseline.name(), &judged),
                    );
                } else if arm.direct {
                    judging.expect_judging(estimate, policy, (0, 0), &new(&policy.text, &judged));
                } else {
                    if building.tags {
                        estimate.add(
                            Stage::Tag,
                            1,
                            0,
                            &[new("tag", &taught), new("tag", &judged)].concat(),
                        );
                    }
                    let size = mean(&sizes(taught.iter().map(|record| &record.transcript)));
                    let shots = building.expected_shots(taught.len());
                    let explained = if arm.reasoning == Some(false) { 0 } else { shots };
                    estimate.add(Stage::Explain, explained, policy.text.len(), &[size]);
                    estimate.add(
                        Stage::Judge,
                        if arm.recheck > 0 { shots } else { 0 },
                        policy.text.len(),
                        &[size],
                    );
                    let asked = judged.iter().skip(if arm.other_dataset { 0 } else { shots });
                    let examples = judging.retrieval(building.retrieval).examples;
                    judging.expect_judging(
                        estimate,
                        policy,
                        (examples, size),
                        &sizes(asked.map(|r| &r.transcript)),
                    );
                }
            }
        }
        let skipped = self.setups.iter().filter_map(|setup| {
            Some(format!("not priced: {} {}", setup.arm.name, self.lack(setup)?))
        });
        let scope =
            format!("{} over {}", count(self.setups.len(), "arm"), count(self.spec.seeds, "seed"));
        std::iter::once(scope).chain(skipped).collect()
    }
}

/// Calls, tokens and seconds since it was started. A cached reply counts as it did when it was new.
struct UsageTimer(Instant, [f64; 2]);

impl UsageTimer {
    fn start(auditor: &Auditor) -> Self {
        Self(Instant::now(), Self::used(auditor))
    }

    fn read(&self, auditor: &Auditor) -> [f64; 3] {
        let ([calls, tokens], Self(started, before)) = (Self::used(auditor), self);
        [calls - before[0], tokens - before[1], started.elapsed().as_secs_f64()]
    }

    fn used(auditor: &Auditor) -> [f64; 2] {
        let stages = auditor.llm.iter().flat_map(|llm| llm.spending().into_values());
        stages.fold([0.0; 2], |[calls, tokens], mut stage| {
            stage.usage += stage.cached_usage;
            let used = stage.usage.prompt_tokens as f64 + stage.usage.completion_tokens as f64;
            [calls + (stage.requests + stage.cached) as f64, tokens + used]
        })
    }
}
