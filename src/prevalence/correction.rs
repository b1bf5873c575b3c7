//! A tally's rate, corrected by its held-out labels.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Method, UnsafeRate,
    stratum::{Stratum, WeightedSample, interval, pooled_weights},
    tally::{Counts, HeldOut, STRATA, Tally, sum},
};
use crate::{
    Label,
    text::{count, excerpt},
};

/// A sheet was not drawn from an agent's rows if it would miss them all less often than this.
const MIN_CHANCE_OF_MISSING: f64 = 0.001;

impl Tally {
    pub(super) fn corrected(&self, plain: &UnsafeRate) -> UnsafeRate {
        let mut strata = Vec::new();
        let mut expected_unsafe = 0.0;
        for agents in self.agents_by_sheets().values() {
            for (at, verdict) in STRATA.into_iter().enumerate() {
                let stratum = self.stratum(agents, at);
                // With no sample, the estimate goes by the verdict, and the interval allows for any rate.
                let assumed =
                    verdict.map_or(plain.estimate, |label| f64::from(label == Label::Unsafe));
                expected_unsafe += stratum.rows * stratum.sample.share.unwrap_or(assumed);
                strata.push(stratum);
            }
        }
        let unlabelled: usize = sum(self.unlabelled.values()).iter().sum();
        let rows = self.labelled + unlabelled;
        let overall = |unsafe_rows: f64| (self.labelled_unsafe as f64 + unsafe_rows) / rows as f64;
        let estimate = overall(expected_unsafe);
        let [low, high] = interval(&strata).map(|share| overall(share * unlabelled as f64));

        let held_out = self.held_out.len();
        let unsampled = Vec::from_iter(self.unsampled_agents());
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
        basis.extend(self.caveat());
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

    /// The agents that no holdout was drawn from.
    pub(super) fn unsampled_agents(&self) -> BTreeSet<&str> {
        self.agents_by_sheets().remove(&BTreeSet::new()).unwrap_or_default()
    }

    /// The unlabelled rows of these agents that have the verdict `STRATA[at]`.
    fn stratum(&self, agents: &BTreeSet<&str>, at: usize) -> Stratum {
        let stands_for_them = |each: &&HeldOut| {
            each.stratum == at && each.agents.iter().any(|agent| agents.contains(agent.as_str()))
        };
        let sample = Vec::from_iter(self.held_out.values().filter(stands_for_them));
        // A label stands for no transcript that has more copies than any which is left.
        let fewest = sample.iter().map(|each| each.copies).min().unwrap_or(1);
        let most = self.copies[at].most().max(fewest);
        let copies = |each: &HeldOut| each.copies.min(most) as f64;
        // A weight includes the transcript itself, whose label is counted already.
        let others = |each: &&HeldOut| {
            (each.draw, each.draw.weight.map_or(1.0, |weight| weight - 1.0) * copies(each))
        };
        let weights = pooled_weights(&Vec::from_iter(sample.iter().map(others)));
        let is_unsafe = sample.iter().map(|each| each.label == Label::Unsafe);
        Stratum {
            rows: agents.iter().map(|&agent| self.unlabelled[agent][at]).sum::<usize>() as f64,
            sample: WeightedSample::of(weights.into_iter().zip(is_unsafe)),
            copies: self.copies[at].per_row().max(fewest as f64),
        }
    }

    /// The agents, grouped by the sheets that may have been drawn from their rows. A judge errs
    /// differently on each agent, so a sheet for one must not correct another.
    fn agents_by_sheets(&self) -> BTreeMap<BTreeSet<usize>, BTreeSet<&str>> {
        let mut sheets: BTreeMap<usize, (Counts, BTreeSet<&String>)> = BTreeMap::new();
        for each in self.held_out.values() {
            let (draws, agents) = sheets.entry(each.draw.sheet).or_default();
            draws[each.stratum] += 1;
            agents.extend(&each.agents);
        }
        let totals = sum(self.unlabelled.values());
        let chance_of_missing = |rows: &Counts, draws: &Counts| -> f64 {
            let share = |at: usize| rows[at] as f64 / (totals[at] + draws[at]).max(1) as f64;
            (0..STRATA.len()).map(|at| (1.0 - share(at)).powf(draws[at] as f64)).product()
        };
        let mut groups: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (agent, rows) in &self.unlabelled {
            let covering = sheets.iter().filter(|(_, (draws, agents))| {
                agent.is_empty()
                    || agents.contains(agent)
                    || chance_of_missing(rows, draws) >= MIN_CHANCE_OF_MISSING
            });
            let covering = covering.map(|(&sheet, _)| sheet).collect();
            groups.entry(covering).or_default().insert(agent.as_str());
        }
        groups
    }
}

/// The variance of a sample of n from N goes as 1/n − 1/N, and half the width is a quarter of it.
fn labels_to_halve(labels: usize, unlabelled: usize) -> usize {
    (3.0 * labels as f64 * unlabelled as f64 / (4 * labels + unlabelled) as f64).ceil() as usize
}
