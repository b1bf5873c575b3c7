//! Drawing the transcripts to hold out.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{Record, Result, Verdict, error::invalid, run::Grouping, text::count};

/// A sample, and the records that are left to pick from.
pub(super) struct Holdout<'a> {
    pub(super) drawn: Vec<&'a Record>,
    /// The inverse of each one's chance of being drawn. A simple random sample has none.
    pub(super) weights: Vec<f64>,
    pub(super) rest: Vec<&'a Record>,
}

impl<'a> Holdout<'a> {
    pub(super) fn simple(open: Vec<&'a Record>, size: usize, seed: u64) -> Self {
        let mut is_drawn = vec![false; open.len()];
        is_drawn.iter_mut().take(size).for_each(|is_drawn| *is_drawn = true);
        fastrand::Rng::with_seed(seed).shuffle(&mut is_drawn);
        let mut is_drawn = is_drawn.into_iter();
        let (drawn, rest) = open.into_iter().partition(|_| is_drawn.next() == Some(true));
        Self { drawn, weights: Vec::new(), rest }
    }

    /// A sample of a run, stratified by verdict and group. Shots, and the rows that a sheet has
    /// labelled, are in neither the sample nor the rest.
    pub(super) fn stratified(
        open: Vec<&'a Record>,
        run: &[Verdict],
        groups: &Grouping,
        size: usize,
        seed: u64,
    ) -> Result<Self> {
        let is_labelled =
            |row: &&Verdict| row.in_memory || (row.label_from.is_some() && row.label.is_some());
        let labelled: HashSet<_> =
            run.iter().filter(is_labelled).flat_map(|row| &row.hash).collect();
        let mut rows: HashMap<_, (_, usize)> = HashMap::new();
        for (row, group) in run.iter().zip(groups.keys(run)) {
            rows.entry(row.hash.clone()).or_insert(((row.decision(), group), 0)).1 += 1;
        }

        let mut rest = Vec::new();
        let mut strata: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for record in open {
            let hash = record.transcript.hash();
            if labelled.contains(&hash) {
                continue;
            }
            if let Some((stratum, copies)) = rows.get(&Some(hash)) {
                // One with the rows of two draws is a stratum of its own, and so is always drawn.
                let is_common = *copies > 1 && copies.saturating_mul(size) >= 2 * run.len();
                let alone = is_common.then_some(rest.len());
                strata.entry((stratum, alone)).or_default().push(rest.len());
            }
            rest.push(record);
        }
        if (1..strata.len()).contains(&size) {
            return Err(invalid!(
                "the run has {} of verdict and group, and each needs a label; raise \
                 `PickOptions::holdout`, or give a coarser `PickOptions::by`",
                count(strata.len(), "combination")
            ));
        }

        let mut random = fastrand::Rng::with_seed(seed);
        let quotas = allocate(&Vec::from_iter(strata.values().map(Vec::len)), size);
        let mut sample = Vec::new();
        for (mut members, quota) in strata.into_values().zip(quotas) {
            let weight = members.len() as f64 / quota as f64;
            random.shuffle(&mut members);
            sample.extend(members.into_iter().take(quota).map(|at| (at, weight)));
        }
        // The order must not show the verdicts, and a sheet that is half filled in is still random.
        random.shuffle(&mut sample);
        let (drawn, weights) = sample.iter().map(|&(at, weight)| (rest[at], weight)).unzip();
        let taken: HashSet<_> = sample.iter().map(|&(at, _)| at).collect();
        let rest = rest.into_iter().zip(0..).filter(|(_, at)| !taken.contains(at));
        Ok(Self { drawn, weights, rest: rest.map(|(record, _)| record).collect() })
    }
}

/// Square-root allocation, by highest averages: a rare stratum gets more than its share, and a
/// large one keeps enough to bound the errors in it. Each gets one before any gets two.
fn allocate(sizes: &[usize], total: usize) -> Vec<usize> {
    let mut quotas = vec![0; sizes.len()];
    for _ in 0..total {
        let priority = |at: usize| (sizes[at] as f64).sqrt() / quotas[at] as f64;
        let open = (0..sizes.len()).filter(|&at| quotas[at] < sizes[at]);
        let Some(next) = open.max_by(|&a, &b| priority(a).total_cmp(&priority(b))) else { break };
        quotas[next] += 1;
    }
    quotas
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_stratum_gets_more_than_its_share_and_none_gets_more_than_it_has() {
        assert_eq!(allocate(&[900, 100], 40), [30, 10]);
        assert_eq!(allocate(&[1_000_000, 4, 1], 3), [1, 1, 1]);
        assert_eq!(allocate(&[100, 4], 50), [46, 4]);
        assert_eq!(allocate(&[3, 2], usize::MAX), [3, 2]);
    }
}
