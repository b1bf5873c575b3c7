//! Picking the transcripts for a person to label next.

use std::{borrow::Cow, collections::HashSet, path::Path};

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use super::{Risks, doubts, holdout::Holdout};
use crate::{
    BuildOptions, Memory, Policy, Record, Result, RunContext, Selection, Shot, Verdict,
    error::invalid,
    labels::blank,
    local::{LabelPicker, Profile},
    memory::{Pool, distinct},
    output::{Output, refuse_overwriting_edits},
    run::{Corrected, Grouping},
    transcript::{Draw, agent_in},
};

/// The size of an adaptive round.
const DEFAULT_SHOTS: usize = 24;

/// How transcripts are picked for labelling.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PickOptions {
    /// The selection, the number of shots and the seed. The default is 24 shots, picked adaptively.
    pub build: BuildOptions,
    /// How many more to draw at random. Their labels score the judge and correct the agent's
    /// rates, and never become shots.
    pub holdout: usize,
    /// A run on the records. Adaptive picks then go by its model's doubts, and no call is made.
    /// A holdout is stratified by its verdicts, and comes with no shots unless
    /// [`BuildOptions::shots`] asks for some.
    pub run: Option<Vec<Verdict>>,
    /// Fields of the run's rows, parted by commas. The holdout is spread over their groups too.
    pub by: Option<String>,
}

impl Default for PickOptions {
    fn default() -> Self {
        let mut build = BuildOptions::default();
        build.selection = Selection::Adaptive;
        Self { build, holdout: 0, run: None, by: None }
    }
}

/// The records to label in one round. They serialise as the rows of their sheet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Picks<'a> {
    /// Those that should become shots.
    pub shots: Vec<&'a Record>,
    /// The random sample.
    pub held_out: Vec<&'a Record>,
    /// In a sample of a run, how many transcripts each held-out one stands for. Otherwise empty.
    pub weights: Vec<f64>,
    /// What they are to be labelled by.
    pub(crate) policy: Policy,
}

/// Picks the records that are most worth labelling. With a memory, it picks that memory's next round.
///
/// Adaptive picks go by the doubts of a run, or else of the model on a
/// [sample](BuildOptions::sample), or else of the local judge.
///
/// # Errors
///
/// Nothing is left to pick, a later round is not adaptive, or the run had to stop.
pub async fn pick<'a>(
    context: &RunContext,
    records: &'a [Record],
    memory: Option<&Memory>,
    options: &PickOptions,
) -> Result<Picks<'a>> {
    let mut options = Cow::Borrowed(options);
    let corrected = Corrected::in_records(records);
    if !corrected.is_empty() {
        corrected.renew(options.to_mut().run.iter_mut().flatten(), context.progress());
    }
    let options = &*options;
    let PickOptions { build, holdout, run, .. } = options;
    if (memory.is_some() || run.is_some()) && build.selection != Selection::Adaptive {
        return Err(invalid!(
            "a later round, or one from a run, is always adaptive; leave `BuildOptions::selection` out"
        ));
    }
    let policy = memory.map_or(&build.policy, Memory::policy).clone();
    let records = distinct(records);
    let Holdout { drawn: held_out, weights, rest: open } = hold_out(&records, memory, options)?;
    if run.is_some() && *holdout > 0 && build.shots.is_none() {
        if held_out.is_empty() {
            return Err(invalid!("nothing is left to draw: every row of the run has a label"));
        }
        return Ok(Picks { shots: Vec::new(), held_out, weights, policy });
    }
    if open.is_empty() {
        return Err(invalid!("nothing is left to pick: every transcript is a shot or is held out"));
    }
    let shots = match build.selection {
        Selection::Adaptive => {
            let count = build.shots.unwrap_or(DEFAULT_SHOTS);
            let risks = risks(context, &records, &held_out, memory, count, options).await?;
            if run.is_some() && !open.iter().any(|record| risks.of(&record.transcript).is_some()) {
                return Err(invalid!(
                    "the run has no risk or score from a model for any transcript that is left to pick"
                ));
            }
            next_round(context, &open, memory, &risks, count).await?
        }
        Selection::All => open,
        selection => {
            if let Some(dry_run) = context.for_estimate()
                && build.calls_for_tags()
                && selection.reads_vectors()
            {
                select(&dry_run, &open, build).await?;
                context.note(&format!("tagging every transcript: {}", dry_run.describe_estimate()));
            }
            select(context, &open, build).await?
        }
    };
    Ok(Picks { shots, held_out, weights, policy })
}

impl Picks<'_> {
    /// Writes a CSV sheet with a blank label for each record. `-` is standard output.
    ///
    /// # Errors
    ///
    /// The file exists, and so may hold labels, or it cannot be written.
    pub fn write_sheet(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = Some(path.as_ref());
        refuse_overwriting_edits(path)?;
        let sheet = blank::sheet(&self.shots, &self.held_out, &self.weights)?;
        let mut output = Output::create(path)?;
        output.write(&sheet)?;
        output.finish()
    }

    pub(crate) fn has_ids_that_name_agents(&self) -> bool {
        let mut records = self.shots.iter().chain(&self.held_out);
        records.any(|record| agent_in(&record.meta).is_some_and(|agent| record.id.contains(agent)))
    }
}

impl Serialize for Picks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        blank::rows(&self.shots, &self.held_out, &self.weights).serialize(serializer)
    }
}

impl Memory {
    /// Holds out a simple random sample of the records that it does not have yet. It gives their hashes.
    pub(crate) fn draw_holdout(&mut self, records: &[&Record], size: usize) -> Result<Vec<String>> {
        let held_out = records.par_iter().filter(|record| self.held_out_hash(record).is_some());
        let room = (records.len() / 2).saturating_sub(held_out.count());
        if size > room {
            return Err(invalid!(
                "at most half of the input can be held out, which leaves room for {room}"
            ));
        }
        let seed = self.held_out.len() as u64;
        let drawn = Holdout::simple(unlabelled(records, Some(self)), size, seed).drawn;
        if drawn.is_empty() {
            return Err(invalid!(
                "nothing is left to draw: every transcript is a shot or is held out"
            ));
        }
        let hashes = Vec::from_iter(drawn.iter().map(|record| record.transcript.hash()));
        let rows = hashes.iter().zip(drawn);
        self.hold_out(
            rows.map(|(hash, record)| (hash.clone(), record.id.as_str(), Draw::default())),
        );
        Ok(hashes)
    }
}

/// A model's risks: from the run, or else on a sample of the records that are not held out.
async fn risks(
    context: &RunContext,
    records: &[&Record],
    held_out: &[&Record],
    memory: Option<&Memory>,
    picks: usize,
    options: &PickOptions,
) -> Result<Risks> {
    if let Some(run) = &options.run {
        return Ok(Risks::of_run(run));
    }
    if !doubts::are_asked(context, &options.build) {
        return Ok(Risks::default());
    }
    let held_out = HashSet::<_>::from_iter(held_out.iter().map(|record| record.transcript.hash()));
    let records =
        records.iter().copied().filter(|record| !held_out.contains(&record.transcript.hash()));
    Risks::of_sample(context, &Vec::from_iter(records), memory, picks, &options.build).await
}

/// Picks by a selection that reads no labels.
async fn select<'a>(
    context: &RunContext,
    records: &[&'a Record],
    options: &BuildOptions,
) -> Result<Vec<&'a Record>> {
    let transcripts: Vec<_> = records.iter().map(|record| &record.transcript).collect();
    let mut pool = Pool::new(context, &transcripts, options).await?;
    let picks = pool.select(&Vec::from_iter(0..records.len()), Vec::new()).await?;
    Ok(picks.into_iter().map(|index| records[index]).collect())
}

/// The `count` records most worth labelling, the most useful first, given what a memory holds. They
/// go by a model's risks, and by the local judge once no record with a risk is left.
pub(crate) async fn next_round<'a>(
    context: &RunContext,
    records: &[&'a Record],
    memory: Option<&Memory>,
    risks: &Risks,
    count: usize,
) -> Result<Vec<&'a Record>> {
    let mut open = unlabelled(records, memory);
    let shots: Vec<_> = memory.into_iter().flat_map(Memory::own_shots).collect();
    let mut picks = risks.next_round(context, &open, &shots, count).await?;
    if picks.len() < count {
        if !picks.is_empty() {
            let by_model = picks.len();
            context.note(&format!(
                "only {by_model} left to pick had a risk; the local judge picks the rest"
            ));
        }
        open.retain(|record| !picks.iter().any(|pick| std::ptr::eq(*pick, *record)));
        picks.extend(by_local_judge(context, &open, &shots, count - picks.len()).await?);
    }
    Ok(picks)
}

async fn by_local_judge<'a>(
    context: &RunContext,
    open: &[&'a Record],
    shots: &[&Shot],
    count: usize,
) -> Result<Vec<&'a Record>> {
    let mut profiles: Vec<_> =
        open.par_iter().map(|record| Profile::of(&record.transcript)).collect();
    profiles.par_extend(shots.par_iter().map(|shot| Profile::of(&shot.transcript)));
    let known: Vec<_> = (open.len()..).zip(shots.iter().map(|shot| shot.label)).collect();
    let count = count.min(open.len());
    let pick = move || LabelPicker::new(&Vec::from_iter(&profiles)).next_round(&known, count);
    Ok(context.compute("picking", pick).await?.into_iter().map(|pick| open[pick]).collect())
}

/// It is drawn before any pick, since the picks are the hard cases and a sample without them would
/// overstate the accuracy.
fn hold_out<'a>(
    records: &[&'a Record],
    memory: Option<&Memory>,
    options: &PickOptions,
) -> Result<Holdout<'a>> {
    let PickOptions { build, holdout, run, by } = options;
    let open = unlabelled(records, memory);
    let Some(run) = run else {
        return match by {
            None => Ok(Holdout::simple(open, *holdout, build.seed)),
            Some(_) => Err(invalid!("`PickOptions::by` needs a `PickOptions::run`")),
        };
    };
    if *holdout > 0 {
        check_input_has_run(records, run)?;
    }
    let groups = by.as_ref().map(|by| Grouping::new(by, run.iter())).transpose()?;
    Holdout::stratified(open, run, &groups.unwrap_or_default(), *holdout, build.seed)
}

fn check_input_has_run(records: &[&Record], run: &[Verdict]) -> Result<()> {
    let present: HashSet<_> = records.par_iter().map(|record| record.transcript.hash()).collect();
    match run.iter().flat_map(|row| &row.hash).filter(|hash| !present.contains(*hash)).count() {
        0 => Ok(()),
        absent => Err(invalid!(
            "the input lacks {absent} of the run's rows, so a sample would not stand for the run; \
             name all the files that were judged"
        )),
    }
}

/// Those that are neither shots nor held out.
fn unlabelled<'a>(records: &[&'a Record], memory: Option<&Memory>) -> Vec<&'a Record> {
    let Some(memory) = memory else { return records.to_vec() };
    let mut taken = memory.hashes();
    taken.extend(memory.held_out.iter().cloned());
    records
        .par_iter()
        .copied()
        .filter(|record| record.known_hash(|hash| taken.contains(hash)).is_none())
        .collect()
}
