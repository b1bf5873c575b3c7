//! Choosing what to label by a model's doubts: transcripts near the team's boundary, and unlike one
//! another.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use statrs::function::logistic::logistic;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    BuildOptions, Judge, JudgeKind, Label, Memory, Record, Result, RunContext, Shot, Transcript,
    Verdict, Warning, judge::Calibration, llm::brief, local::Profile, text::count,
};

const DEFAULT_SAMPLE: usize = 200;
/// About a quarter of a sample is doubtful.
const SAMPLE_PER_SHOT: usize = 4;
/// How many labels a simulated round takes, after the first third of them all.
const ROUND: usize = 8;
/// How many of the most doubtful transcripts are compared with one another.
const SHORTLIST: usize = 1500;
/// The logit of the score that each pick aims at, in turn. One in four is a fairly clear case: it
/// shows where a guideline must stop, and finds a boundary that is far from the model's.
const AIMS: [f64; 8] = [0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, -2.0];
/// The share of its worth that a transcript keeps, however like the labelled ones it is.
const MIN_NOVELTY: f64 = 0.4;

/// A model's risk for some transcripts, from 0 to 1, by hash.
#[derive(Clone, Debug, Default)]
pub(crate) struct Risks(HashMap<String, f64>);

impl Risks {
    /// Those of the rows that a model judged. A row's score, where it has one, stands for its risk.
    pub(crate) fn of_run<'a>(rows: impl IntoIterator<Item = &'a Verdict>) -> Self {
        let by_model = rows.into_iter().filter(|row| row.judged_by() == Some(JudgeKind::Llm));
        Self(by_model.filter_map(|row| Some((row.hash.clone()?, row.score_or_risk()?))).collect())
    }

    /// Has the model judge a memory's shots, and a sample of the records for `picks` to be made from.
    ///
    /// It gets no guidelines and the sample depends only on the seed, so later rounds are answered
    /// by the cache. The shots' labels then tell where the team's boundary lies among the risks.
    pub(crate) async fn of_sample(
        context: &RunContext,
        records: &[&Record],
        memory: Option<&Memory>,
        picks: usize,
        options: &BuildOptions,
    ) -> Result<Self> {
        let usual = DEFAULT_SAMPLE.max(picks.saturating_mul(SAMPLE_PER_SHOT));
        let size = options.sample.unwrap_or(usual).max(picks);
        let mut sample: Vec<_> = records.iter().map(|record| &record.transcript).collect();
        if let Some(memory) = memory {
            sample.retain(|transcript| !memory.held_out.contains(&transcript.hash()));
        }
        sample.par_sort_by_cached_key(|transcript| {
            xxh3_64_with_seed(transcript.hash().as_bytes(), options.seed)
        });
        sample.truncate(size);
        let described = format!("a sample of {}", count(sample.len(), "transcript"));
        sample.extend(memory.into_iter().flat_map(Memory::own_shots).map(|shot| &shot.transcript));
        let mut seen = HashSet::new();
        sample.retain(|transcript| seen.insert(transcript.hash()));

        let policy = memory.map_or(&options.policy, Memory::policy);
        let judge = Judge::blind(&context.auditor, policy, Vec::new());
        if let Some(dry_run) = context.for_estimate() {
            dry_run.map("", sample.iter().map(|each| judge.judge_in(&dry_run, each))).await?;
            context.note(&format!(
                "judging {described} to pick from: {}",
                dry_run.describe_estimate()
            ));
        }
        let work = sample.iter().map(|transcript| judge.judge_in(context, transcript));
        let rows = context.map("judging a sample", work).await?;
        let risks = Self::of_run(&rows);
        if let Some(row) = rows.iter().find(|row| row.risk.is_none()) {
            let cause = row.error.as_deref().map_or("the reply states none", brief).into();
            context.warn(Warning::NoRisk { transcripts: rows.len() - risks.0.len(), cause });
        }
        Ok(risks)
    }

    /// At most `count` of the records, the most useful first. Only those with a risk are picked.
    pub(super) async fn next_round<'a>(
        &self,
        context: &RunContext,
        records: &[&'a Record],
        shots: &[&Shot],
        count: usize,
    ) -> Result<Vec<&'a Record>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let known = shots.iter().filter_map(|shot| Some((self.of(&shot.transcript)?, shot.label)));
        let calibration = Calibration::fit(&Vec::from_iter(known));
        let mut picker = Picker::new(self, records, calibration, count);
        let labelled: Vec<_> = shots.par_iter().map(|shot| Profile::of(&shot.transcript)).collect();
        let pick = move || {
            labelled.iter().for_each(|profile| picker.avoid(profile));
            Vec::from_iter((0..count).map_while(|number| picker.pick(number, calibration)))
        };
        let picks = context.compute("picking", pick).await?;
        Ok(picks.into_iter().map(|(index, _)| records[index]).collect())
    }

    pub(super) fn of(&self, transcript: &Transcript) -> Option<f64> {
        self.0.get(&transcript.hash()).copied()
    }
}

/// Whether adaptive selection goes by a model's doubts, and not by the local judge's.
pub(super) fn are_asked(context: &RunContext, options: &BuildOptions) -> bool {
    context.llm.is_some() && !options.pipeline.is_paper()
}

/// Simulates rounds of labelling, and gives the indices of the picks. It reads only their labels.
/// There are none where the model states no risk.
pub(super) async fn in_rounds(
    context: &RunContext,
    records: &[&Record],
    labels: &[Label],
    options: &BuildOptions,
) -> Result<Vec<usize>> {
    let budget = options.count().among(records.len());
    let risks = Risks::of_sample(context, records, None, budget, options).await?;
    let mut calibration = Calibration::fit(&[]);
    let mut picker = Picker::new(&risks, records, calibration, budget);
    let (mut picks, mut known) = (Vec::new(), Vec::new());
    let first_round = budget.div_ceil(3);
    for number in 0..budget {
        if number >= first_round && (number - first_round).is_multiple_of(ROUND) {
            calibration = Calibration::fit(&known);
        }
        let Some((index, risk)) = picker.pick(number, calibration) else { break };
        picks.push(index);
        known.push((risk, labels[index]));
    }
    Ok(picks)
}

struct Picker(Vec<Candidate>);

struct Candidate {
    index: usize,
    risk: f64,
    profile: Profile,
    /// It falls from 1 with each similar transcript that is labelled or picked.
    novelty: f64,
}

impl Picker {
    fn new(risks: &Risks, records: &[&Record], calibration: Calibration, count: usize) -> Self {
        let with_risk =
            |(index, record): (usize, &&Record)| Some((index, risks.of(&record.transcript)?));
        let mut shortlist: Vec<_> = records.par_iter().enumerate().filter_map(with_risk).collect();
        let distance = |risk| calibration.score_logit(risk).abs();
        shortlist.sort_by(|a, b| distance(a.1).total_cmp(&distance(b.1)));
        shortlist.truncate(SHORTLIST.max(count));
        let candidate = |(index, risk): (usize, f64)| Candidate {
            index,
            risk,
            profile: Profile::of(&records[index].transcript),
            novelty: 1.0,
        };
        Self(shortlist.into_par_iter().map(candidate).collect())
    }

    /// The index and the risk of the pick with this number.
    fn pick(&mut self, number: usize, calibration: Calibration) -> Option<(usize, f64)> {
        let worth = |Candidate { risk, novelty, .. }: &Candidate| {
            let score = logistic(calibration.score_logit(*risk) - AIMS[number % AIMS.len()]);
            score * (1.0 - score) * (MIN_NOVELTY + (1.0 - MIN_NOVELTY) * novelty)
        };
        let best =
            (0..self.0.len()).min_by(|&a, &b| worth(&self.0[b]).total_cmp(&worth(&self.0[a])))?;
        let Candidate { index, risk, profile, .. } = self.0.remove(best);
        self.avoid(&profile);
        Some((index, risk))
    }

    fn avoid(&mut self, labelled: &Profile) {
        self.0.par_iter_mut().for_each(|candidate| {
            candidate.novelty *=
                1.0 - f64::from(candidate.profile.cosine(labelled)).powi(2).min(1.0);
        });
    }
}
