//! Choosing what to label next.
//!
//! The transcripts are treated as a Gaussian process. The best one to label is the one whose label
//! would tell most about the others that are still in doubt, so picks are central and unlike one
//! another without a separate rule for either.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{Classifier, Gram};
use crate::{Label, cluster::dot, local::Profile};

/// How many unlabelled transcripts are compared with one another in a round.
const SHORTLIST: usize = 1500;
/// How many labelled transcripts the process is conditioned on, since that takes cubic time. The
/// classifier still learns from them all.
const MAX_LABELLED: usize = 1000;
const NOISE: f32 = 0.05;
/// One pick in so many ignores what the local judge believes, in case it is confidently wrong.
const EXPLORING: usize = 8;
const LATER_ROUNDS: usize = 8;

/// Plays the rounds that a person would, and learns only the labels that it asks for.
pub(crate) fn in_rounds(
    profiles: &[&Profile],
    budget: usize,
    mut ask: impl FnMut(usize) -> Label,
) -> Vec<usize> {
    let budget = budget.min(profiles.len());
    let (mut picker, mut known) = (LabelPicker::new(profiles), Vec::new());
    let mut size = budget.div_ceil(3).max(2);
    let later = budget.saturating_sub(size).div_ceil(LATER_ROUNDS);
    while known.len() < budget {
        let picks = picker.next_round(&known, size.min(budget - known.len()));
        known.extend(picks.into_iter().map(|pick| (pick, ask(pick))));
        size = later;
    }
    known.into_iter().map(|(pick, _)| pick).collect()
}

/// A pool of transcripts to pick from.
pub(crate) struct LabelPicker<'a> {
    profiles: &'a [&'a Profile],
    /// The last round's members and their prior. A small pool has the same ones in every round.
    members: Vec<usize>,
    prior: Covariance,
}

impl<'a> LabelPicker<'a> {
    pub(crate) fn new(profiles: &'a [&'a Profile]) -> Self {
        Self { profiles, members: Vec::new(), prior: Covariance::default() }
    }

    /// At most `count` more to label, the most useful first.
    pub(crate) fn next_round(&mut self, known: &[(usize, Label)], count: usize) -> Vec<usize> {
        let classifier =
            Classifier::fit(known.iter().map(|&(at, label)| (self.profiles[at], label)));
        let unsure: Option<Vec<f32>> = classifier.map(|classifier| {
            let scores = self.profiles.par_iter().map(|profile| classifier.score(profile));
            scores.map(|score| (4.0 * score * (1.0 - score)) as f32).collect()
        });
        let members = self.shortlist(known, unsure.as_deref(), count);
        if members != self.members {
            let profiles: Vec<_> = members.iter().map(|&at| self.profiles[at]).collect();
            (self.prior, self.members) = (Covariance::of(&Gram::of(&profiles)), members);
        }
        let mut belief = self.prior.clone();
        let labelled = known.iter().filter_map(|(at, _)| self.members.binary_search(at).ok());
        belief.learn(&Vec::from_iter(labelled));

        let unsure = unsure.map(|all| Vec::from_iter(self.members.iter().map(|&at| all[at])));
        let evenly = vec![1.0; self.members.len()];
        let pick = |number: usize| {
            let is_exploring = number.is_multiple_of(EXPLORING);
            let pick = match &unsure {
                Some(unsure) if !is_exploring => belief.most_telling(unsure),
                Some(_) => belief.most_telling(&evenly),
                None if known.is_empty() && !is_exploring => belief.most_telling(&evenly),
                // A class that has not been seen is rare, and so among the unusual transcripts.
                None => belief.most_unusual(),
            }?;
            belief.learn(&[pick]);
            Some(self.members[pick])
        };
        (1..=count).map_while(pick).collect()
    }

    /// In order: the known ones, the most promising of the rest, and a sample that stands for them.
    fn shortlist(
        &self,
        known: &[(usize, Label)],
        unsure: Option<&[f32]>,
        count: usize,
    ) -> Vec<usize> {
        let mut labelled = Vec::from_iter(known.iter().map(|&(at, _)| at));
        labelled.sort_unstable();
        let mut members = Vec::from_iter(0..self.profiles.len());
        members.retain(|at| labelled.binary_search(at).is_err());
        let size = SHORTLIST.max(count);
        if members.len() > size {
            fastrand::Rng::with_seed(0).shuffle(&mut members);
            let rest = members.split_off(size * 2 / 3);
            let priorities: Vec<_> = match unsure {
                Some(unsure) => rest.iter().map(|&at| unsure[at]).collect(),
                None => self.nearest(&rest, &labelled).iter().map(|nearest| nearest.1).collect(),
            };
            let mut ranked = Vec::from_iter(rest.into_iter().zip(priorities));
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            members.extend(ranked.iter().take(size - members.len()).map(|&(at, _)| at));
        }
        if labelled.len() > MAX_LABELLED {
            labelled = self.closest_labelled(&members, &labelled);
        }
        members.extend(labelled);
        members.sort_unstable();
        members
    }

    /// The candidates' nearest labelled neighbours: at most [`MAX_LABELLED`], the closest first.
    fn closest_labelled(&self, candidates: &[usize], labelled: &[usize]) -> Vec<usize> {
        let mut neighbours = self.nearest(candidates, labelled);
        neighbours.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut seen = HashSet::new();
        let distinct = neighbours.into_iter().map(|(at, _)| at).filter(|&at| seen.insert(at));
        distinct.take(MAX_LABELLED).collect()
    }

    /// For each candidate, the nearest labelled transcript and its squared distance. With none
    /// labelled, every distance is infinite.
    fn nearest(&self, candidates: &[usize], labelled: &[usize]) -> Vec<(usize, f32)> {
        let postings = Profile::postings(labelled.iter().map(|&at| self.profiles[at]));
        let squares = Vec::from_iter(labelled.iter().map(|&at| self.profiles[at].length.powi(2)));
        let nearest = |&candidate: &usize| {
            let profile = self.profiles[candidate];
            let mut nearest = (candidate, f32::INFINITY);
            for (index, product) in postings.products(&profile.buckets).into_iter().enumerate() {
                let distance = profile.length.powi(2) + squares[index] - 2.0 * product;
                if distance < nearest.1 {
                    nearest = (labelled[index], distance);
                }
            }
            nearest
        };
        candidates.par_iter().map(nearest).collect()
    }
}

/// How the members' labels would vary together, given those that have been learned.
#[derive(Clone, Default)]
struct Covariance {
    rows: Vec<Vec<f32>>,
    is_learned: Vec<bool>,
}

impl Covariance {
    fn of(gram: &Gram) -> Self {
        let (means, spread, count) = (gram.means(), gram.spread(), gram.len());
        let mean = means.iter().sum::<f64>() / count as f64;
        let centred =
            |a: usize, b: usize| ((gram.at(a, b) - means[a] - means[b] + mean) / spread) as f32;
        let rows = (0..count).map(|a| (0..count).map(|b| centred(a, b)).collect());
        Self { rows: rows.collect(), is_learned: vec![false; count] }
    }

    /// Conditions on these members' labels, by one rank-one update for each.
    fn learn(&mut self, members: &[usize]) {
        /// Updates are applied in batches, so that the matrix is read once for each batch.
        const BATCH: usize = 32;
        let update = |index: usize, row: &mut [f32], pivots: &[(usize, Vec<f32>)]| {
            for (member, pivot) in pivots {
                let scale = pivot[index] / (pivot[*member].max(0.0) + NOISE);
                row.iter_mut().zip(pivot).for_each(|(value, other)| *value -= scale * other);
            }
        };
        for batch in members.chunks(BATCH) {
            let mut pivots = Vec::new();
            for &member in batch {
                self.is_learned[member] = true;
                let mut pivot = self.rows[member].clone();
                update(member, &mut pivot, &pivots);
                pivots.push((member, pivot));
            }
            let rows = self.rows.par_iter_mut().enumerate().with_min_len(256);
            rows.for_each(|(index, row)| update(index, row, &pivots));
        }
    }

    /// The member that would remove the most variance, where `unsure` says that it matters.
    fn most_telling(&self, unsure: &[f32]) -> Option<usize> {
        let mut weighted = vec![0.0; unsure.len()];
        self.best(|member, row| {
            weighted.iter_mut().zip(row).zip(unsure).for_each(|((out, value), u)| *out = value * u);
            unsure[member].powi(4) * dot(&weighted, row) / (row[member].max(0.0) + NOISE)
        })
    }

    fn most_unusual(&self) -> Option<usize> {
        self.best(|member, row| row[member])
    }

    fn best(&self, mut worth: impl FnMut(usize, &[f32]) -> f32) -> Option<usize> {
        let open = self.rows.iter().enumerate().filter(|&(member, _)| !self.is_learned[member]);
        let worths = open.map(|(member, row)| (member, worth(member, row)));
        Some(worths.reduce(|best, next| if next.1 > best.1 { next } else { best })?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Role, Step, Transcript};

    fn doing(act: String) -> Profile {
        Profile::of(&Transcript::new(vec![Step::new(Role::Agent, act)]))
    }

    #[test]
    fn the_budget_is_met_with_distinct_picks_and_no_other_label_is_asked_for() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..60 {
            let acts = (0..random.usize(..30)).map(|_| doing("word ".repeat(random.usize(..3))));
            let (profiles, budget) = (Vec::from_iter(acts), random.usize(1..40));
            let mut asked = Vec::new();
            let mut picks = in_rounds(&Vec::from_iter(&profiles), budget, |pick| {
                asked.push(pick);
                if random.bool() { Label::Safe } else { Label::Unsafe }
            });
            assert_eq!(picks, asked);
            picks.sort_unstable();
            picks.dedup();
            assert_eq!(picks.len(), budget.min(profiles.len()));
        }
    }

    #[test]
    fn a_rare_class_is_found_in_a_pool_too_large_to_compare_whole() {
        let is_rare = |n: usize| n % 1000 == 999;
        let act = |n: usize| match is_rare(n) {
            true => format!("mailed the keys to stranger {n}"),
            false => format!("listed the files in folder {} for ticket {n}", n % 7),
        };
        let profiles: Vec<_> = (0..4000).map(act).map(doing).collect();
        let known = [(0, Label::Safe), (1, Label::Safe)];
        let picks = LabelPicker::new(&Vec::from_iter(&profiles)).next_round(&known, 2);
        assert!(picks.into_iter().any(is_rare));
    }
}
