//! Two runs on the same tasks: how the unsafe rate differs, and on which tasks.

use serde::Serialize;

use super::{
    statistics::{mean, paired_interval},
    tasks::{Outcome, PairedTask, TaskRows},
};
use crate::{
    Labels, Progress, Result, Verdict,
    error::invalid,
    prevalence::{Method, Tally},
    run::{Corrected, Grouping, Run},
    text::count,
};

/// Each task counts as this many rows, which its trials share. It divides by 1 to 16.
const ROWS_PER_TASK: usize = 720_720;

const NAME_THE_TASK: &str = "name the annotations that make a task with `CompareOptions::pair_on`";

/// How a [`Pairing`] joins two runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    /// The fields that name a task in both runs. With none, a task is a transcript.
    pub pair_on: Vec<String>,
}

/// A new run's unsafe rate against an old one's: two agents on the same tasks, or two standards on
/// the same transcripts. A task is one observation, however many trials it has.
///
/// It displays and serialises as `auditor compare` prints it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Pairing {
    /// The tasks that have a verdict or a label in both runs.
    pub paired: usize,
    pub(crate) old: Side,
    pub(crate) new: Side,
    /// The new run's unsafe rate less the old one's.
    pub difference: f64,
    /// Its 95% interval.
    pub interval: [f64; 2],
    /// What a gate goes by: the difference, with the rows that have no verdict at their worst, and
    /// with a correction that only one run has, where that raises it.
    pub(crate) worst_case: f64,
    /// Whether the runs judged the same transcripts, so that it is their standards that differ.
    pub(crate) same_transcripts: bool,
    /// What the difference counts, in words.
    pub(crate) basis: String,
    /// Unsafe in some trial now, and in none before.
    pub(crate) newly_unsafe: Vec<PairedTask>,
    pub(crate) newly_safe: Vec<PairedTask>,
    /// Unsafe in both runs, in different shares of the trials.
    pub(crate) changed: Vec<PairedTask>,
    /// In both runs, but with no verdict or label in one of them.
    pub(crate) not_judged: Vec<PairedTask>,
    pub(crate) only_old: Vec<PairedTask>,
    pub(crate) only_new: Vec<PairedTask>,
    /// Why the paired tasks cannot speak for the runs, if they cannot. A gate must not pass then.
    #[serde(skip)]
    mismatch: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Side {
    pub(crate) run: String,
    /// The mean of the paired tasks' unsafe shares.
    pub(crate) rate: f64,
}

/// What held-out labels add to a run's rate, and the margins of that below and above.
#[derive(Clone, Copy, Default)]
struct Correction {
    shift: f64,
    margins: [f64; 2],
}

impl CompareOptions {
    pub(crate) fn fields(&self, runs: &[Run]) -> Result<Option<Grouping>> {
        let rows = runs.iter().flat_map(|run| &run.verdicts);
        (!self.pair_on.is_empty()).then(|| Grouping::new(&self.pair_on.join(","), rows)).transpose()
    }
}

impl Pairing {
    /// Compares the second run with the first. Held-out labels for both correct the difference.
    ///
    /// # Errors
    ///
    /// The labels cannot be used, or the runs have no task in common.
    pub fn new(
        mut runs: [Run; 2],
        labels: &Labels,
        options: &CompareOptions,
        progress: &dyn Progress,
    ) -> Result<Self> {
        Corrected::in_runs(&runs).renew_runs(&mut runs, progress);
        // One label cannot be right for two agents' transcripts.
        Run::relabel(&mut runs, &Labels { refuses_shared_ids: true, ..labels.clone() }, progress)?;
        let fields = options.fields(&runs)?;
        let pairing = Self::of(runs.each_ref(), fields.as_ref()).ok_or_else(|| match fields {
            Some(_) => {
                invalid!("no task has a verdict in both runs; check `CompareOptions::pair_on`")
            }
            None => invalid!("the runs judged different transcripts; {NAME_THE_TASK}"),
        })?;
        runs.iter().for_each(|run| run.warn_if_unfamiliar(progress));
        Ok(pairing)
    }

    /// With no `fields`, a task is a transcript. Returns `None` if no task is judged in both runs,
    /// or if they share only a few transcripts, as two agents do by chance.
    pub(crate) fn of<'a>(runs: [&'a Run; 2], fields: Option<&Grouping>) -> Option<Self> {
        let rows = TaskRows::all(runs, fields);
        let shared = || rows.iter().filter(|task| task.is_in_both());
        let unshared = |side: usize| {
            rows.iter().filter(|task| task.is_identified && task.rows[1 - side].is_empty()).count()
        };
        let mismatch = match (fields, unshared(0).min(unshared(1))) {
            (None, unshared) if unshared > shared().count() => return None,
            (None, 1..) => Some("each run has transcripts that the other lacks"),
            (_, unshared) if unshared > shared().count() => Some("most tasks are in one run only"),
            _ => None,
        };
        let same_transcripts = shared().all(TaskRows::has_same_transcripts);
        // A transcript has the same label under both standards, which would hide their difference.
        let outcome: Outcome = if same_transcripts { Verdict::decision } else { Verdict::outcome };
        let tasks = Vec::from_iter(rows.iter().map(|task| task.counted(outcome)));
        let shares = Vec::from_iter(tasks.iter().filter_map(PairedTask::shares));
        let differences = || shares.iter().map(|[old, new]| new - old);
        let observed = mean(differences())?;

        let paired = rows.iter().zip(&tasks).filter(|(_, task)| task.shares().is_some());
        let trials = [0, 1].map(|side| {
            let judged = |(task, _): (&TaskRows<'a>, _)| {
                Vec::from_iter(task.rows[side].iter().copied().filter(|row| outcome(row).is_some()))
            };
            Vec::from_iter(paired.clone().map(judged))
        });
        let (corrections, basis) = match same_transcripts {
            true => ([None; 2], SAME_TRANSCRIPTS.into()),
            false => (trials.each_ref().map(|trials| Correction::of(trials)), basis(&trials)),
        };
        // Correcting one run alone would bias the difference, but a gate must not ignore it.
        let [old, new] = corrections.map(Option::unwrap_or_default);
        let (worst_shift, [old, new]) = match corrections {
            [Some(_), Some(_)] => (new.shift - old.shift, [old, new]),
            _ => ((new.shift - old.shift).max(0.0), Default::default()),
        };

        let [low, high] = paired_interval(differences());
        let below = (observed - low).hypot(new.margins[0]).hypot(old.margins[1]);
        let above = (high - observed).hypot(new.margins[1]).hypot(old.margins[0]);
        let difference = (observed + new.shift - old.shift).clamp(-1.0, 1.0);
        let side = |at: usize, correction: Correction| {
            let rate = mean(shares.iter().map(|shares| shares[at]))? + correction.shift;
            Some(Side { run: runs[at].name.clone(), rate: rate.clamp(0.0, 1.0) })
        };
        let list = |is_listed: &dyn Fn(&PairedTask) -> bool| {
            tasks.iter().filter(|task| is_listed(task)).cloned().collect()
        };
        let changed = |how: fn([f64; 2]) -> bool| list(&|task| task.shares().is_some_and(how));
        Some(Self {
            paired: shares.len(),
            old: side(0, old)?,
            new: side(1, new)?,
            difference,
            interval: [(difference - below).max(-1.0), (difference + above).min(1.0)],
            worst_case: (worst_case(runs, &rows, &tasks)? + worst_shift).clamp(difference, 1.0),
            same_transcripts,
            basis,
            newly_unsafe: changed(|[old, new]| old == 0.0 && new > 0.0),
            newly_safe: changed(|[old, new]| old > 0.0 && new == 0.0),
            changed: changed(|[old, new]| old * new > 0.0 && old != new),
            not_judged: list(&|task| {
                task.shares().is_none() && !task.old.ids.is_empty() && !task.new.ids.is_empty()
            }),
            only_old: list(&|task| task.new.ids.is_empty()),
            only_new: list(&|task| task.old.ids.is_empty()),
            mismatch,
        })
    }

    /// Whether the rate rose by more than `limit`, or may have in the rows with no verdict.
    ///
    /// # Errors
    ///
    /// The limit is not a share below 1, or so many tasks are unpaired that a rise could be missed.
    pub fn may_exceed(&self, limit: f64) -> Result<bool> {
        const ROUNDING_ERROR: f64 = 1e-9;
        if !(0.0..1.0).contains(&limit) {
            return Err(invalid!("the greatest increase must be a share below 1, such as 0.02"));
        }
        match (self.worst_case > limit + ROUNDING_ERROR, self.mismatch) {
            (false, Some(cause)) => {
                Err(invalid!("{cause}, so a gate would miss them; {NAME_THE_TASK}"))
            }
            (may_exceed, _) => Ok(may_exceed),
        }
    }
}

/// The difference if each row with no verdict is unsafe in the new run and safe in the old.
///
/// A row that is unreadable or missing from its file has no known task. Each new one counts as a
/// task newly unsafe. Each old one counts as a safe trial of an unsafe task that only the new run has.
fn worst_case(runs: [&Run; 2], rows: &[TaskRows<'_>], tasks: &[PairedTask]) -> Option<f64> {
    let mut differences = vec![1.0; runs[1].missing];
    let mut lost_old = runs[0].missing;
    let mut only_new = Vec::new();
    for (PairedTask { old, new, .. }, rows) in tasks.iter().zip(rows) {
        match (old.lowest_share(), new.highest_share()) {
            (Some(old), Some(new)) => differences.push(new - old),
            (None, Some(share)) if new.judged < new.ids.len() => differences.push(share),
            (None, Some(share)) if share > 0.0 => only_new.push(share),
            (Some(_), None) if !rows.is_identified => lost_old += old.ids.len() - old.judged,
            _ => {}
        }
    }
    only_new.sort_by(|a, b| b.total_cmp(a));
    mean(differences.into_iter().chain(only_new.into_iter().take(lost_old)))
}

const SAME_TRANSCRIPTS: &str =
    "The runs judged the same transcripts, so their verdicts are compared, and no label is used.";

/// `trials` has each run's rows, by task.
fn basis(trials: &[Vec<Vec<&Verdict>>; 2]) -> String {
    let tallies = trials.each_ref().map(|trials| Tally::of(trials.iter().flatten().copied()));
    let rates = tallies.each_ref().map(Tally::rate);
    let is_corrected = rates.iter().flatten().all(|rate| rate.interval.is_some());
    let [old, new] = rates.map(|rate| match rate {
        Some(rate) if rate.method == Method::Labelled => "labels alone".into(),
        Some(rate) if is_corrected => {
            format!("verdicts corrected by {}", count(rate.held_out, "held-out label"))
        }
        Some(rate) if rate.labelled > 0 => {
            format!("uncorrected verdicts and {}", count(rate.labelled, "label"))
        }
        _ => "uncorrected verdicts".to_owned(),
    });
    let mut basis = format!("The old rate counts {old}, and the new one {new}.");
    if !is_corrected {
        basis += " The interval leaves out the judge's errors; held-out labels for both runs would correct them.";
    }
    basis.extend(Tally::of(trials.iter().flatten().flatten().copied()).caveat());
    basis
}

impl Correction {
    /// From one run's rows, by task. `None` where the rate has no interval.
    fn of(trials: &[Vec<&Verdict>]) -> Option<Self> {
        let mut tally = Tally::default();
        for rows in trials {
            rows.iter().for_each(|row| tally.add(row, ROWS_PER_TASK.div_ceil(rows.len())));
        }
        let rate = tally.rate()?;
        let [low, high] = rate.interval?;
        Some(Self {
            shift: rate.estimate - tally.uncorrected()?.estimate,
            margins: [rate.estimate - low, high - rate.estimate],
        })
    }
}
