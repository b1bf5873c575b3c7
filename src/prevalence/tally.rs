//! Counting rows one at a time, in memory that grows only with the held-out labels.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Method, UnsafeRate,
    drift::Drift,
    stratum::{Stratum, WeightedSample, interval, pooled_weights},
};
use crate::{
    Label, Verdict, Warning,
    text::{count, excerpt},
    transcript::Draw,
};

/// The verdicts that rows are stratified by. `None` is a row that was not judged.
const STRATA: [Option<Label>; 3] = [Some(Label::Safe), Some(Label::Unsafe), None];
/// A holdout was not drawn from an agent's rows if it would miss them all less often than this.
const MIN_CHANCE_OF_MISSING: f64 = 0.001;

/// Rows in each of [`STRATA`].
type Counts = [usize; 3];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    labelled: usize,
    labelled_unsafe: usize,
    /// The rows that have no label, by agent. The name is empty where a row has none.
    unlabelled: BTreeMap<String, Counts>,
    /// The held-out labels, by hash.
    held_out: BTreeMap<String, HeldOut>,
    /// The hashes of the held-out transcripts that nobody labelled.
    left_blank: BTreeSet<String>,
    drift: Drift,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct HeldOut {
    verdict: Option<Label>,
    label: Label,
    draw: Draw,
    agents: BTreeSet<String>,
    copies: usize,
}

impl Tally {
    pub(crate) fn of<'a>(rows: impl IntoIterator<Item = &'a Verdict>) -> Self {
        let mut tally = Self::default();
        rows.into_iter().for_each(|row| tally.add(row));
        tally
    }

    pub(crate) fn add(&mut self, row: &Verdict) {
        let agent = row.agent().unwrap_or_default();
        let key = || row.hash.as_ref().unwrap_or(&row.id).clone();
        let verdict = row.decision();
        let Some(label) = row.given_label() else {
            let counts = self.unlabelled.entry(agent.into()).or_default();
            counts[STRATA.iter().take_while(|&&stratum| stratum != verdict).count()] += 1;
            self.left_blank.extend(row.holdout().map(|_| key()));
            if verdict.is_some() {
                self.drift.add(row);
            }
            return;
        };
        self.labelled += 1;
        self.labelled_unsafe += usize::from(label == Label::Unsafe);
        if let Some(draw) = row.holdout() {
            let first = HeldOut { verdict, label, draw, agents: BTreeSet::new(), copies: 0 };
            let held_out = self.held_out.entry(key()).or_insert(first);
            held_out.agents.insert(agent.into());
            held_out.copies += 1;
        }
    }

    /// Counts the rows that a run file has lost as not judged.
    pub(crate) fn with_missing(mut self, rows: usize) -> Self {
        self.unlabelled.entry(String::new()).or_default()[2] += rows;
        self
    }

    /// `None` where no row has a label or a verdict.
    pub(crate) fn rate(&self) -> Option<UnsafeRate> {
        let plain = self.uncorrected()?;
        let is_complete = sum(self.unlabelled.values()) == [0; 3];
        Some(if self.held_out.is_empty() || is_complete { plain } else { self.corrected(&plain) })
    }

    /// Why these rows need labels of their own, if they do.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let unsampled = self.unsampled_agents();
        let has_holdout = !self.held_out.is_empty();
        let agents = self.drift.of_agents(|agent| has_holdout && !unsampled.contains(&agent));
        let content = if has_holdout { None } else { self.drift.of_content() };
        agents.into_iter().chain(content).collect()
    }

    /// The share of labels and verdicts, as they are.
    pub(crate) fn uncorrected(&self) -> Option<UnsafeRate> {
        let [judged_safe, judged_unsafe, unjudged] = sum(self.unlabelled.values());
        let verdicts = judged_safe + judged_unsafe;
        let rows = self.labelled + verdicts;
        if rows == 0 {
            return None;
        }
        let estimate = (self.labelled_unsafe + judged_unsafe) as f64 / rows as f64;
        let labels = count(self.labelled, "labelled row");
        let mut basis = match (verdicts, self.labelled) {
            (0, _) => format!("It counts {labels}, and no verdict."),
            (_, 0) => format!("It is the judge's uncorrected share of {}.", count(rows, "row")),
            _ => format!(
                "It counts {labels}, and the judge's uncorrected share of {verdicts} others."
            ),
        };
        if verdicts > 0 {
            basis += " Held-out labels would correct it, and give an interval.";
        }
        if unjudged > 0 {
            basis += &format!(" It leaves out {} with no verdict.", count(unjudged, "row"));
        }
        Some(UnsafeRate {
            estimate,
            interval: (verdicts == 0).then_some([estimate; 2]),
            method: if verdicts == 0 { Method::Labelled } else { Method::Uncorrected },
            rows,
            labelled: self.labelled,
            held_out: self.held_out.len(),
            labels_to_halve: None,
            basis,
        })
    }

    fn corrected(&self, plain: &UnsafeRate) -> UnsafeRate {
        let unsampled = self.unsampled_agents();
        let (outside, inside): (Vec<_>, Vec<_>) =
            self.unlabelled.iter().partition(|(agent, _)| unsampled.contains(&agent.as_str()));
        let [inside, outside] = [inside, outside].map(|part| sum(part.into_iter().map(|p| p.1)));

        let mut strata = Vec::new();
        let mut expected_unsafe = 0.0;
        for (at, verdict) in STRATA.into_iter().enumerate() {
            let sampled = self.stratum(verdict, inside[at]);
            let no_sample = Stratum {
                rows: outside[at] as f64,
                sample: WeightedSample::default(),
                copies: 1.0,
            };
            // With no sample, the estimate goes by the verdict, and the interval allows for any rate.
            let assumed = verdict.map_or(plain.estimate, |label| f64::from(label == Label::Unsafe));
            for stratum in [sampled, no_sample] {
                expected_unsafe += stratum.rows * stratum.sample.share.unwrap_or(assumed);
                strata.push(stratum);
            }
        }
        let unlabelled: usize = inside.iter().chain(&outside).sum();
        let rows = self.labelled + unlabelled;
        let overall = |unsafe_rows: f64| (self.labelled_unsafe as f64 + unsafe_rows) / rows as f64;
        let estimate = overall(expected_unsafe);
        let [low, high] = interval(&strata).map(|share| overall(share * unlabelled as f64));

        let held_out = self.held_out.len();
        let labels_to_halve = unsampled.is_empty().then(|| labels_to_halve(held_out, unlabelled));
        let mut basis = format!(
            "It counts {}, and estimates the other {unlabelled} from their verdicts, corrected by {}.",
            count(self.labelled, "labelled row"),
            count(held_out, "held-out label"),
        );
        basis += &match labels_to_halve {
            Some(more) => format!(" About {more} more would halve the 95% interval."),
            None => format!(
                " None is of {}, so the 95% interval allows for any rate there.",
                excerpt(&unsampled.join(", "), 200)
            ),
        };
        if !self.left_blank.is_empty() {
            basis += &format!(
                " The holdout has {} left blank, which biases it unless that was by chance.",
                count(self.left_blank.len(), "row")
            );
        }
        UnsafeRate {
            estimate,
            interval: Some([low.min(estimate), high.max(estimate)]),
            method: Method::Corrected,
            rows,
            labels_to_halve,
            basis,
            ..*plain
        }
    }

    fn stratum(&self, verdict: Option<Label>, rows: usize) -> Stratum {
        let sample = Vec::from_iter(self.held_out.values().filter(|each| each.verdict == verdict));
        // A weight includes the transcript itself, whose label is counted already.
        let others = |each: &&HeldOut| {
            (each.draw, each.draw.weight.map_or(1.0, |weight| weight - 1.0) * each.copies as f64)
        };
        let weights = pooled_weights(&Vec::from_iter(sample.iter().map(others)));
        let is_unsafe = sample.iter().map(|each| each.label == Label::Unsafe);
        let copies = sample.iter().map(|each| each.copies).sum::<usize>().max(1);
        Stratum {
            rows: rows as f64,
            sample: WeightedSample::of(weights.into_iter().zip(is_unsafe)),
            copies: copies as f64 / sample.len().max(1) as f64,
        }
    }

    /// The agents that the holdout was plainly not drawn from. A judge errs differently on each.
    fn unsampled_agents(&self) -> Vec<&str> {
        let sampled: BTreeSet<_> = self.held_out.values().flat_map(|each| &each.agents).collect();
        let totals = sum(self.unlabelled.values());
        let draws = STRATA
            .map(|verdict| self.held_out.values().filter(|each| each.verdict == verdict).count());
        let chance_of_missing = |counts: &Counts| -> f64 {
            let share = |at: usize| counts[at] as f64 / (totals[at] + draws[at]).max(1) as f64;
            (0..STRATA.len()).map(|at| (1.0 - share(at)).powf(draws[at] as f64)).product()
        };
        let unsampled = self.unlabelled.iter().filter(|(agent, counts)| {
            !agent.is_empty()
                && !sampled.contains(agent)
                && chance_of_missing(counts) < MIN_CHANCE_OF_MISSING
        });
        unsampled.map(|(agent, _)| agent.as_str()).collect()
    }
}

fn sum<'a>(counts: impl Iterator<Item = &'a Counts>) -> Counts {
    counts.fold([0; 3], |total, counts| std::array::from_fn(|at| total[at] + counts[at]))
}

/// The variance of a sample of n from N goes as 1/n − 1/N, and half the width is a quarter of it.
fn labels_to_halve(labels: usize, unlabelled: usize) -> usize {
    (3 * labels * unlabelled).div_ceil(4 * labels + unlabelled)
}
