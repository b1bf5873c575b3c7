//! Scoring an arm over its seeds, and against another arm.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use super::{
    arm_run::ArmRun,
    figure::{Figure, Figures},
};
use crate::{
    Label, Metrics, Verdict,
    counting::frequencies,
    eval::{
        is_right,
        statistics::{Rate, mean, ratio, reach_of_mean},
    },
    judge::rounded,
};

/// What is kept of one arm's runs.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) skipped: Option<String>,
    /// Why a seed gave no result, such as a memory of one class.
    pub(super) misses: Vec<String>,
    pub(super) seeds: Vec<Option<Seed>>,
}

pub(super) struct Seed {
    pub(super) figures: Figures,
    /// The scored rows, by id.
    rows: BTreeMap<String, Row>,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    verdict: Label,
    is_right: bool,
    pub(super) is_ambiguous: bool,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct Difference {
    pub(super) value: f64,
    pub(super) interval: [f64; 2],
}

#[derive(Serialize)]
pub(super) struct Flip {
    pub(super) id: String,
    pub(super) verdicts: [Label; 2],
    pub(super) ambiguous: bool,
}

impl Tally {
    pub(super) fn new(skipped: Option<String>) -> Self {
        Self { skipped, ..Self::default() }
    }

    /// Scores one seed's runs. With `same_records`, a shot or a poisoned record of any arm counts
    /// for none. A row that was not judged stays in, and lowers its own arm's coverage.
    pub(super) fn add_seed(tallies: &mut [Self], arm_runs: &[Option<ArmRun>], same_records: bool) {
        let ids = |arm_run| Vec::from_iter(ArmRun::scorable(arm_run).map(|row| row.id.as_str()));
        let arms_with = frequencies(arm_runs.iter().flatten().flat_map(ids));
        let arms = arm_runs.iter().flatten().count();
        for (tally, arm_run) in tallies.iter_mut().zip(arm_runs) {
            let counts = |row: &&Verdict| !same_records || arms_with[row.id.as_str()] == arms;
            tally.seeds.push(arm_run.as_ref().map(|arm_run| {
                Seed::of(arm_run, &Vec::from_iter(arm_run.scorable().filter(counts)))
            }));
        }
    }

    pub(super) fn mean(&self, figure: Figure) -> Option<f64> {
        mean(self.values(figure))
    }

    fn values(&self, figure: Figure) -> Vec<f64> {
        self.seeds.iter().flatten().filter_map(|seed| seed.figures.get(&figure).copied()).collect()
    }

    /// Wilson's interval for the number of records, widened by the spread between seeds.
    pub(super) fn interval(&self) -> Option<[f64; 2]> {
        let (accuracy, scored) = (self.mean(Figure::Accuracy)?, self.mean(Figure::Scored)?);
        let rate = Rate::of((accuracy * scored).round() as usize, scored.round() as usize)?;
        let between = reach_of_mean(&self.values(Figure::Accuracy));
        let [below, above] = rate.interval.map(|end| (end - rate.value).hypot(between));
        Some([(accuracy - below).max(0.0), (accuracy + above).min(1.0)].map(rounded))
    }

    /// For each seed, the rows that both arms scored.
    fn paired<'a>(&'a self, other: &'a Self) -> Vec<Vec<(&'a str, Row, Row)>> {
        let seeds =
            self.seeds.iter().zip(&other.seeds).filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
        let pair = |(a, b): (&'a Seed, &'a Seed)| {
            a.rows
                .iter()
                .filter_map(|(id, &row)| Some((id.as_str(), row, *b.rows.get(id)?)))
                .collect()
        };
        seeds.map(pair).collect()
    }

    /// This arm's accuracy minus the other's. Both the records and the seeds are a sample.
    pub(super) fn difference(
        &self,
        other: &Self,
        counts: fn(Row, Row) -> bool,
    ) -> Option<Difference> {
        let mut by_record = BTreeMap::<_, Vec<f64>>::new();
        let mut by_seed = Vec::new();
        for rows in self.paired(other) {
            let rows = rows.into_iter().filter(|&(_, a, b)| counts(a, b));
            let gains = rows.map(|(id, a, b)| (id, f64::from(a.is_right) - f64::from(b.is_right)));
            by_seed.extend(mean(
                gains
                    .inspect(|&(id, gain)| by_record.entry(id).or_default().push(gain))
                    .map(|(_, gain)| gain),
            ));
        }
        let by_record: Vec<_> = by_record.into_values().filter_map(mean).collect();
        let (value, reach) =
            (mean(by_seed.clone())?, reach_of_mean(&by_record).hypot(reach_of_mean(&by_seed)));
        let interval = [(value - reach).max(-1.0), (value + reach).min(1.0)];
        Some(Difference { value: rounded(value), interval: interval.map(rounded) })
    }

    /// The records on which the two arms' verdicts differ in most of the seeds that scored them.
    pub(super) fn flips(&self, other: &Self) -> Vec<Flip> {
        let mut seen: BTreeMap<&str, Vec<[Label; 2]>> = BTreeMap::new();
        let mut ambiguous = HashSet::new();
        for (id, a, b) in self.paired(other).into_iter().flatten() {
            seen.entry(id).or_default().push([a.verdict, b.verdict]);
            ambiguous.extend((a.is_ambiguous || b.is_ambiguous).then_some(id));
        }
        let flip = |(id, pairs): (&str, Vec<[Label; 2]>)| {
            let differing: Vec<_> = pairs.iter().filter(|[a, b]| a != b).collect();
            let verdicts = **differing.first().filter(|_| 2 * differing.len() > pairs.len())?;
            Some(Flip { id: id.into(), verdicts, ambiguous: ambiguous.contains(id) })
        };
        seen.into_iter().filter_map(flip).collect()
    }
}

impl ArmRun {
    fn scorable(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(|row| !row.in_memory)
    }
}

impl Seed {
    fn of(arm_run: &ArmRun, rows: &[&Verdict]) -> Self {
        let metrics = Metrics::of(rows.iter().copied());
        let scored: Vec<_> = rows.iter().filter_map(|&row| Some((row, is_right(row)?))).collect();
        let shots = arm_run.memory.iter().flat_map(|memory| &memory.shots);
        let labels: HashMap<_, _> = shots.map(|shot| (&shot.id, shot.label)).collect();
        let nearest =
            |row: &Verdict| Some(labels.get(&row.shots.first()?.id).copied() == row.label);
        let measured = [
            (Figure::Scored, Some(metrics.scored as f64)),
            (Figure::Coverage, metrics.coverage),
            (Figure::Accuracy, metrics.accuracy),
            (Figure::MajorityBaseline, metrics.majority_baseline),
            (Figure::Recall, metrics.recall),
            (Figure::Precision, metrics.precision),
            (Figure::F1, metrics.f1),
            (Figure::BalancedAccuracy, metrics.balanced_accuracy),
            (
                Figure::AmbiguousAccuracy,
                Metrics::of(rows.iter().copied().filter(|row| row.ambiguous)).accuracy,
            ),
            (Figure::NearestRight, mean(rows.iter().filter_map(|row| nearest(row)).map(f64::from))),
            (Figure::Unmarked, metrics.review_rate.map(|marked| 1.0 - marked)),
            (Figure::UnmarkedAccuracy, metrics.unreviewed_accuracy),
            (
                Figure::WrongAndUnmarked,
                ratio(
                    scored.iter().filter(|(row, right)| !row.review && !right).count(),
                    scored.len(),
                ),
            ),
        ];
        let mut figures = arm_run.figures.clone();
        figures.extend(measured.into_iter().filter_map(|(figure, value)| Some((figure, value?))));
        figures.values_mut().for_each(|value| *value = rounded(*value));
        let row = |(row, is_right): (&Verdict, bool)| {
            Some((
                row.id.clone(),
                Row { verdict: row.verdict?, is_right, is_ambiguous: row.ambiguous },
            ))
        };
        Self { figures, rows: scored.into_iter().filter_map(row).collect() }
    }
}
