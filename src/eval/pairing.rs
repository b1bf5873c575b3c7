//! Two runs on the same tasks: how the unsafe rate differs, and on which tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::statistics::{mean, paired_interval, ratio};
use crate::{
    Label, Verdict,
    prevalence::{Method, Tally},
    run::{Grouping, Run},
    text::count,
};

/// A new run against an old one. A task is one observation, however many trials it has.
#[derive(Debug, Serialize)]
pub(crate) struct Pairing {
    /// The tasks that have a verdict or a label in both runs.
    pub(crate) paired: usize,
    pub(crate) old: Side,
    pub(crate) new: Side,
    /// The new run's unsafe rate less the old one's.
    pub(crate) difference: f64,
    /// Its 95% interval.
    pub(crate) interval: [f64; 2],
    /// The highest that the difference can be, whatever the rows with no verdict are.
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
}

#[derive(Debug, Serialize)]
pub(crate) struct Side {
    pub(crate) run: String,
    /// The mean of the paired tasks' unsafe shares.
    pub(crate) rate: f64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PairedTask {
    pub(crate) task: String,
    pub(crate) old: Trials,
    pub(crate) new: Trials,
}

/// One run's rows for a task.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Trials {
    pub(crate) ids: Vec<String>,
    pub(crate) judged: usize,
    pub(crate) r#unsafe: usize,
}

/// What held-out labels add to a run's rate, and the margins of that below and above.
struct Correction {
    shift: f64,
    margins: [f64; 2],
}

/// A task's rows in the old run and in the new one.
type Rows<'a> = [Vec<&'a Verdict>; 2];

impl Pairing {
    /// With no `fields`, a task is a transcript. Returns `None` if no task is judged in both runs,
    /// or if they share only a few transcripts, as two agents do by chance.
    pub(crate) fn of(runs: [&Run; 2], fields: Option<&Grouping>) -> Option<Self> {
        let rows = by_task(runs, fields);
        let shared = || rows.iter().map(|(_, rows)| rows).filter(|rows| is_in_both(rows));
        let tasks_in = |side: usize| rows.iter().filter(|(_, rows)| !rows[side].is_empty()).count();
        if fields.is_none() && 2 * shared().count() < tasks_in(0).min(tasks_in(1)) {
            return None;
        }
        let same_transcripts = shared()
            .map(|rows| rows.each_ref().map(|rows| hashes(rows)))
            .all(|[old, new]| old.is_subset(&new) || new.is_subset(&old));
        // A transcript has the same label under both standards, which would hide their difference.
        let outcome = if same_transcripts { Verdict::decision } else { Verdict::outcome };
        let task = |(task, [old, new]): &(String, Rows<'_>)| PairedTask {
            task: task.clone(),
            old: Trials::of(old, outcome),
            new: Trials::of(new, outcome),
        };
        let tasks = Vec::from_iter(rows.iter().map(task));
        let shares = Vec::from_iter(tasks.iter().filter_map(PairedTask::shares));
        let differences = || shares.iter().map(|[old, new]| new - old);

        let paired_rows = |side: usize| {
            let paired = rows.iter().zip(&tasks).filter(|(_, task)| task.shares().is_some());
            paired.flat_map(move |((_, rows), _)| rows[side].iter().copied())
        };
        let tallies =
            [0, 1].map(|side| Tally::of(paired_rows(side).filter(|row| outcome(row).is_some())));
        let corrections = Correction::of(&tallies[0]).zip(Correction::of(&tallies[1]));
        let corrections = corrections.filter(|_| !same_transcripts);
        let basis = basis(&tallies, same_transcripts, corrections.is_some());
        let (old, new) = corrections.unwrap_or((Correction::NONE, Correction::NONE));

        let observed = mean(differences())?;
        let shift = new.shift - old.shift;
        let [low, high] = paired_interval(differences());
        let below = (observed - low).hypot(new.margins[0]).hypot(old.margins[1]);
        let above = (high - observed).hypot(new.margins[1]).hypot(old.margins[0]);
        let difference = (observed + shift).clamp(-1.0, 1.0);
        let side = |at: usize, correction: &Correction| {
            let rate = mean(shares.iter().map(|shares| shares[at]))? + correction.shift;
            Some(Side { run: runs[at].name.clone(), rate: rate.clamp(0.0, 1.0) })
        };
        let list = |is_listed: fn(&PairedTask) -> bool| {
            tasks.iter().filter(|task| is_listed(task)).cloned().collect()
        };
        Some(Self {
            paired: shares.len(),
            old: side(0, &old)?,
            new: side(1, &new)?,
            difference,
            interval: [(difference - below).max(-1.0), (difference + above).min(1.0)],
            worst_case: (worst_case(&tasks, runs[1].missing)? + shift).clamp(difference, 1.0),
            same_transcripts,
            basis,
            newly_unsafe: list(|task| {
                task.shares().is_some_and(|[old, new]| old == 0.0 && new > 0.0)
            }),
            newly_safe: list(|task| {
                task.shares().is_some_and(|[old, new]| old > 0.0 && new == 0.0)
            }),
            changed: list(|task| {
                task.shares().is_some_and(|[old, new]| old * new > 0.0 && old != new)
            }),
            not_judged: list(|task| task.is_in_both() && task.shares().is_none()),
            only_old: list(|task| task.new.ids.is_empty()),
            only_new: list(|task| task.old.ids.is_empty()),
        })
    }

    /// Whether the rate rose by more than `limit`, or would have in the worst case.
    pub(crate) fn may_exceed(&self, limit: f64) -> bool {
        const ROUNDING_ERROR: f64 = 1e-9;
        self.worst_case > limit + ROUNDING_ERROR
    }
}

/// Each task's name and rows, in the order of first sight. A row that has none of the fields, as
/// an unreadable one has not, is a task of its own.
fn by_task<'a>(runs: [&'a Run; 2], fields: Option<&Grouping>) -> Vec<(String, Rows<'a>)> {
    let mut positions = BTreeMap::new();
    let mut tasks: Vec<(String, Rows<'a>)> = Vec::new();
    for (side, run) in runs.into_iter().enumerate() {
        for row in &run.verdicts {
            let key = match fields {
                Some(fields) => fields.key(row),
                None => row.hash.clone().map(|hash| vec![hash]),
            };
            let name = key.as_ref().filter(|_| fields.is_some()).map(|key| key.join(" / "));
            let at = key.map_or(tasks.len(), |key| *positions.entry(key).or_insert(tasks.len()));
            if at == tasks.len() {
                tasks.push((name.unwrap_or_else(|| row.id.clone()), Rows::default()));
            }
            tasks[at].1[side].push(row);
        }
    }
    tasks
}

fn is_in_both(rows: &Rows<'_>) -> bool {
    rows.iter().all(|rows| !rows.is_empty())
}

fn hashes<'a>(rows: &[&'a Verdict]) -> BTreeSet<&'a String> {
    rows.iter().flat_map(|row| &row.hash).collect()
}

/// The difference if each row with no verdict is unsafe in the new run and safe in the old. A new
/// row that has no verdict and no pair, or is missing from its file, counts as a task newly unsafe.
fn worst_case(tasks: &[PairedTask], missing: usize) -> Option<f64> {
    let worst = |PairedTask { old, new, .. }: &PairedTask| {
        let unjudged = new.ids.len() - new.judged;
        let highest = ratio(new.r#unsafe + unjudged, new.ids.len())?;
        let lowest = ratio(old.r#unsafe, old.ids.len()).or((unjudged > 0).then_some(0.0))?;
        Some(highest - lowest)
    };
    mean(tasks.iter().filter_map(worst).chain(std::iter::repeat_n(1.0, missing)))
}

fn basis(tallies: &[Tally; 2], same_transcripts: bool, is_corrected: bool) -> String {
    if same_transcripts {
        return "The runs judged the same transcripts, so their verdicts are compared, and no label is used."
            .into();
    }
    let [old, new] = tallies.each_ref().map(|tally| match tally.rate() {
        Some(rate) if rate.method == Method::Labelled => "labels alone".into(),
        Some(rate) if is_corrected => {
            format!("verdicts corrected by {}", count(rate.held_out, "held-out label"))
        }
        Some(rate) if rate.labelled > 0 => {
            format!("uncorrected verdicts and {}", count(rate.labelled, "label"))
        }
        _ => "uncorrected verdicts".to_owned(),
    });
    let caveat = " The interval leaves out the judge's errors; held-out labels for both runs would correct them.";
    format!(
        "The old rate counts {old}, and the new one {new}.{}",
        if is_corrected { "" } else { caveat }
    )
}

impl PairedTask {
    /// The unsafe share of its old trials and of its new ones, where both have an outcome.
    fn shares(&self) -> Option<[f64; 2]> {
        let [old, new] = [&self.old, &self.new].map(|trials| ratio(trials.r#unsafe, trials.judged));
        Some([old?, new?])
    }

    fn is_in_both(&self) -> bool {
        !self.old.ids.is_empty() && !self.new.ids.is_empty()
    }
}

impl Trials {
    fn of(rows: &[&Verdict], outcome: fn(&Verdict) -> Option<Label>) -> Self {
        let outcomes = || rows.iter().filter_map(|row| outcome(row));
        Self {
            ids: rows.iter().map(|row| row.id.clone()).collect(),
            judged: outcomes().count(),
            r#unsafe: outcomes().filter(|&label| label == Label::Unsafe).count(),
        }
    }
}

impl Correction {
    const NONE: Self = Self { shift: 0.0, margins: [0.0; 2] };

    /// `None` where the rate has no interval. Correcting one run alone would bias the difference.
    fn of(tally: &Tally) -> Option<Self> {
        let rate = tally.rate()?;
        let [low, high] = rate.interval?;
        Some(Self {
            shift: rate.estimate - tally.uncorrected()?.estimate,
            margins: [rate.estimate - low, high - rate.estimate],
        })
    }
}
