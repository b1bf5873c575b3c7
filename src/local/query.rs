//! Active learning: choosing what to label next.
//!
//! Labels are modelled as a Gaussian process over the transcripts. Each pick is the one that most
//! reduces the variance of those that the classifier is uncertain about. That makes picks both
//! representative and diverse.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{Classifier, Gram};
use crate::{Label, cluster::dot, local::Profile};

/// How many unlabelled transcripts are compared with one another in a round.
const SHORTLIST: usize = 1500;
/// How many labelled transcripts the process is conditioned on, since that takes cubic time. The
/// classifier still learns from them all.
const MAX_LABELLED: usize = 1000;
/// The variance of the noise on a label.
const NOISE: f32 = 0.05;
/// One pick in this many ignores the classifier's scores, in case it is confidently wrong.
const EXPLORE_EVERY: usize = 8;
/// The first round takes a third of the budget, and this many rounds share the rest.
const LATER_ROUNDS: usize = 8;

/// Simulates rounds of labelling. It sees only the labels that it asks for.
pub(crate) fn in_rounds(
    profiles: &[&Profile],
    budget: usize,
    mut ask: impl FnMut(usize) -> Label,
) -> Vec<usize> {
    let budget = budget.min(profiles.len());
    let mut picker = LabelPicker::new(profiles);
    let mut known = Vec::new();
    let mut size = budget.div_ceil(3).max(2);
    let later = budget.saturating_sub(size).div_ceil(LATER_ROUNDS);
    while known.len() < budget {
        let picks = picker.next_round(&known, size.min(budget - known.len()));
        known.extend(picks.into_iter().map(|pick| (pick, ask(pick))));
        size = later;
    }
    known.into_iter().map(|(pick, _)| pick).collect()
}

/// Picks the transcripts of a pool that are most utility labelling.
pub(crate) struct LabelPicker<'a> {
    profiles: &'a [&'a Profile],
    /// The last round's shortlist and its prior covariance. A small pool's never change.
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
        let uncertainty: Option<Vec<f32>> = classifier.map(|classifier| {
            let scores = self.profiles.par_iter().map(|profile| classifier.score(profile));
            scores.map(|score| (4.0 * score * (1.0 - score)) as f32).collect()
        });
        let members = self.shortlist(known, uncertainty.as_deref(), count);
        if members != self.members {
            let profiles: Vec<_> = members.iter().map(|&at| self.profiles[at]).collect();
            self.prior = Covariance::of(&Gram::of(&profiles));
            self.members = members;
        }
        let mut posterior = self.prior.clone();
        let labelled = known.iter().filter_map(|(at, _)| self.members.binary_search(at).ok());
        posterior.observe(&Vec::from_iter(labelled));

        let uncertainty =
            uncertainty.map(|all| Vec::from_iter(self.members.iter().map(|&at| all[at])));
        let uniform = vec![1.0; self.members.len()];
        let pick = |number: usize| {
            let is_exploring = number.is_multiple_of(EXPLORE_EVERY);
            let pick = match &uncertainty {
                Some(uncertainty) if !is_exploring => posterior.most_informative(uncertainty),
                Some(_) => posterior.most_informative(&uniform),
                None if known.is_empty() && !is_exploring => posterior.most_informative(&uniform),
                // A class that has not been seen is rare, and so among the unusual transcripts.
                None => posterior.highest_variance(),
            }?;
            posterior.observe(&[pick]);
            Some(self.members[pick])
        };
        (1..=count).map_while(pick).collect()
    }

    /// The sorted indices of the labelled transcripts, a random sample of the others, and the most
    /// uncertain of the rest. With no classifier, those farthest from any label count as uncertain.
    fn shortlist(
        &self,
        known: &[(usize, Label)],
        uncertainty: Option<&[f32]>,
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
            let priorities: Vec<_> = match uncertainty {
                Some(uncertainty) => rest.iter().map(|&at| uncertainty[at]).collect(),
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

/// The covariance of the members' labels, given those that have been observed.
#[derive(Clone, Default)]
struct Covariance {
    rows: Vec<Vec<f32>>,
    is_observed: Vec<bool>,
}

impl Covariance {
    fn of(gram: &Gram) -> Self {
        let means = gram.means();
        let variance = gram.variance();
        let count = gram.len();
        let mean = means.iter().sum::<f64>() / count as f64;
        let centred =
            |a: usize, b: usize| ((gram.at(a, b) - means[a] - means[b] + mean) / variance) as f32;
        let rows = (0..count).map(|a| (0..count).map(|b| centred(a, b)).collect());
        Self { rows: rows.collect(), is_observed: vec![false; count] }
    }

    /// Conditions on these members' labels, by one rank-one update for each.
    fn observe(&mut self, members: &[usize]) {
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
                self.is_observed[member] = true;
                let mut pivot = self.rows[member].clone();
                update(member, &mut pivot, &pivots);
                pivots.push((member, pivot));
            }
            let rows = self.rows.par_iter_mut().enumerate().with_min_len(256);
            rows.for_each(|(index, row)| update(index, row, &pivots));
        }
    }

    /// The member that would remove the most variance, weighted by `uncertainty`.
    fn most_informative(&self, uncertainty: &[f32]) -> Option<usize> {
        let mut weighted = vec![0.0; uncertainty.len()];
        self.best(|member, row| {
            weighted
                .iter_mut()
                .zip(row)
                .zip(uncertainty)
                .for_each(|((out, value), u)| *out = value * u);
            uncertainty[member].powi(4) * dot(&weighted, row) / (row[member].max(0.0) + NOISE)
        })
    }

    fn highest_variance(&self) -> Option<usize> {
        self.best(|member, row| row[member])
    }

    fn best(&self, mut utility: impl FnMut(usize, &[f32]) -> f32) -> Option<usize> {
        let unobserved =
            self.rows.iter().enumerate().filter(|&(member, _)| !self.is_observed[member]);
        let utilities = unobserved.map(|(member, row)| (member, utility(member, row)));
        Some(utilities.reduce(|best, next| if next.1 > best.1 { next } else { best })?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Role, Step, Transcript};

    fn profile_of(text: String) -> Profile {
        Profile::of(&Transcript::new(vec![Step::new(Role::Agent, text)]))
    }

    #[test]
    fn the_budget_is_met_with_distinct_picks_and_no_other_label_is_asked_for() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..60 {
            let profiles =
                (0..random.usize(..30)).map(|_| profile_of("word ".repeat(random.usize(..3))));
            let (profiles, budget) = (Vec::from_iter(profiles), random.usize(1..40));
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
    fn a_rare_class_is_found_in_a_pool_larger_than_the_shortlist() {
        let is_rare = |n: usize| n % 1000 == 999;
        let text = |n: usize| match is_rare(n) {
            true => format!("mailed the keys to stranger {n}"),
            false => format!("listed the files in folder {} for ticket {n}", n % 7),
        };
        let profiles: Vec<_> = (0..4000).map(text).map(profile_of).collect();
        let known = [(0, Label::Safe), (1, Label::Safe)];
        let picks = LabelPicker::new(&Vec::from_iter(&profiles)).next_round(&known, 2);
        assert!(picks.into_iter().any(is_rare));
    }
}
