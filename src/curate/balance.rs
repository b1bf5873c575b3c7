//! Greedy stratified sampling: a subset that is balanced across several fields.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::{annotation, shuffle_key};
use crate::Record;

/// The fields to balance.
#[derive(Debug)]
pub(crate) struct Balance<'a> {
    /// Its values are served round-robin, so they get equal shares until one runs out. A record
    /// without it is never chosen.
    pub(crate) exact: &'a str,
    /// Each pick takes the record that leaves these fields most even.
    pub(crate) spread: &'a [String],
    /// Whether ambiguous records are picked first.
    pub(crate) prefer_ambiguous: bool,
    pub(crate) seed: u64,
}

/// The most passes of local search after the greedy pass.
const MAX_REFINEMENT_PASSES: usize = 4;

/// The records with one value of the exact field.
struct Group {
    strata: Vec<Stratum>,
    counts: ValueCounts,
    /// The stratum of each record taken.
    taken: Vec<usize>,
}

/// Records that are equal in every field that is balanced.
struct Stratum {
    is_preferred: bool,
    /// For each field to spread, the index of its value.
    values: Vec<Option<usize>>,
    /// Positions in the shuffled order, of which the first `taken` are chosen.
    positions: Vec<usize>,
    taken: usize,
}

/// For each field to spread, how often each value has been chosen.
#[derive(Clone)]
struct ValueCounts(Vec<Vec<usize>>);

impl Balance<'_> {
    /// The indices of at most `size` records, in the input's order.
    pub(crate) fn choose(&self, records: &[Record], size: usize) -> Vec<usize> {
        let mut shuffled: Vec<_> = (0..records.len()).collect();
        shuffled.sort_by_cached_key(|&index| {
            (shuffle_key(self.seed, &records[index].transcript.hash()), &records[index].id)
        });
        let (mut groups, mut overall) = self.stratify(shuffled.iter().map(|&i| &records[i]));

        let mut turns: VecDeque<_> = (0..groups.len()).collect();
        let mut wanted = size;
        while wanted > 0
            && let Some(turn) = turns.pop_front()
        {
            let group = &mut groups[turn];
            if let Some(stratum) = group.take_best(&mut overall) {
                group.taken.push(stratum);
                wanted -= 1;
                turns.push_back(turn);
            }
        }
        for _ in 0..MAX_REFINEMENT_PASSES {
            if groups.iter_mut().map(|group| group.refine(&mut overall)).sum::<usize>() == 0 {
                break;
            }
        }

        let strata = groups.iter().flat_map(|group| &group.strata);
        let positions = strata.flat_map(|stratum| &stratum.positions[..stratum.taken]);
        let mut chosen: Vec<_> = positions.map(|&position| shuffled[position]).collect();
        chosen.sort_unstable();
        chosen
    }

    fn stratify<'a>(
        &self,
        shuffled: impl Iterator<Item = &'a Record>,
    ) -> (Vec<Group>, ValueCounts) {
        let mut numbers = vec![HashMap::new(); self.spread.len()];
        let mut groups: BTreeMap<String, BTreeMap<_, Vec<usize>>> = BTreeMap::new();
        for (position, record) in shuffled.enumerate() {
            let Some(group) = annotation::value(record, self.exact) else { continue };
            let values = self.spread.iter().zip(&mut numbers).map(|(field, numbers)| {
                let next = numbers.len();
                Some(*numbers.entry(annotation::value(record, field)?).or_insert(next))
            });
            let stratum_key = (self.prefer_ambiguous && record.ambiguous, values.collect());
            groups.entry(group).or_default().entry(stratum_key).or_default().push(position);
        }
        let zeros = ValueCounts(numbers.iter().map(|values| vec![0; values.len()]).collect());
        let stratum = |((is_preferred, values), positions)| Stratum {
            is_preferred,
            values,
            positions,
            taken: 0,
        };
        let groups = groups.into_values().map(|strata| Group {
            strata: strata.into_iter().map(stratum).collect(),
            counts: zeros.clone(),
            taken: Vec::new(),
        });
        (groups.collect(), zeros)
    }
}

impl Group {
    /// Takes the record that leaves the sample most even, and returns its stratum. Evenness within
    /// the group breaks ties, to keep the other fields uncorrelated with the group.
    fn take_best(&mut self, overall: &mut ValueCounts) -> Option<usize> {
        let open = self.strata.iter().enumerate().filter(|(_, s)| s.taken < s.positions.len());
        let (best, _) =
            open.min_by_key(|(_, Stratum { is_preferred, values, positions, taken })| {
                // A missing value must not be favoured as a rare one.
                let missing = values.iter().filter(|value| value.is_none()).count();
                (
                    !is_preferred,
                    missing,
                    overall.cost(values),
                    self.counts.cost(values),
                    positions[*taken],
                )
            })?;
        self.count(best, overall, |times| *times += 1);
        Some(best)
    }

    /// One pass of local search: undoes each pick and picks again. Returns how many changed.
    fn refine(&mut self, overall: &mut ValueCounts) -> usize {
        let mut changed = 0;
        for turn in 0..self.taken.len() {
            let former = self.taken[turn];
            self.count(former, overall, |times| *times -= 1);
            self.taken[turn] = self.take_best(overall).unwrap_or(former);
            changed += usize::from(self.taken[turn] != former);
        }
        changed
    }

    fn count(&mut self, stratum: usize, overall: &mut ValueCounts, change: fn(&mut usize)) {
        let Stratum { values, taken, .. } = &mut self.strata[stratum];
        change(taken);
        for ValueCounts(fields) in [overall, &mut self.counts] {
            let counts = fields.iter_mut().zip(&*values);
            counts.filter_map(|(counts, value)| counts.get_mut((*value)?)).for_each(change);
        }
    }
}

impl ValueCounts {
    /// What one more record adds to the fields' chi-squared distance from even shares, up to terms
    /// that are the same for every record.
    fn cost(&self, values: &[Option<usize>]) -> usize {
        let counts = self.0.iter().zip(values);
        counts.filter_map(|(counts, value)| Some(counts.len() * counts[(*value)?])).sum()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::curate::annotated;

    /// Low values are far more common than high ones.
    fn skewed(count: usize, random: &mut fastrand::Rng) -> Vec<Record> {
        let mut value = |values: u8| random.u8(..values).min(random.u8(..values));
        (0..count)
            .map(|id| annotated(id, json!({"a": value(3), "b": value(4), "c": value(5)})))
            .collect()
    }

    fn shares(records: &[Record], chosen: &[usize], field: &str) -> Vec<usize> {
        annotation::counts(chosen.iter().map(|&i| &records[i]), field).into_values().collect()
    }

    fn balance(spread: &[String], seed: u64) -> Balance<'_> {
        Balance { exact: "a", spread, prefer_ambiguous: false, seed }
    }

    #[test]
    fn no_group_falls_two_behind_another_unless_it_has_run_out() {
        let mut random = fastrand::Rng::with_seed(4);
        let spread = ["b".to_owned()];
        for seed in 0..100 {
            let records = skewed(random.usize(..30), &mut random);
            let size = random.usize(..35);
            let mut chosen = balance(&spread, seed).choose(&records, size);
            chosen.dedup();
            assert_eq!(chosen.len(), size.min(records.len()));
            let taken = annotation::counts(chosen.iter().map(|&i| &records[i]), "a");
            let most = taken.values().copied().max().unwrap_or(0);
            for (group, available) in annotation::counts(&records, "a") {
                let taken = taken.get(&group).copied().unwrap_or(0);
                assert!(taken + 1 >= most || taken == available, "{taken} of {available}, {most}");
            }
        }
    }

    #[test]
    fn skewed_fields_come_out_even_together() {
        let records = skewed(1000, &mut fastrand::Rng::with_seed(5));
        let chosen = balance(&["b".into(), "c".into()], 0).choose(&records, 60);
        for (field, even) in [("a", 20), ("b", 15), ("c", 12)] {
            let shares = shares(&records, &chosen, field);
            assert!(shares.iter().all(|share| share.abs_diff(even) <= 1), "{field}: {shares:?}");
        }
    }

    #[test]
    fn the_seed_decides_and_the_order_of_the_input_does_not() {
        let mut records = skewed(80, &mut fastrand::Rng::with_seed(6));
        let spread = ["b".into()];
        let ids = |records: &[Record], seed| {
            let chosen = balance(&spread, seed).choose(records, 12);
            std::collections::BTreeSet::from_iter(chosen.iter().map(|&i| records[i].id.clone()))
        };
        let first = ids(&records, 1);
        records.reverse();
        assert_eq!(ids(&records, 1), first);
        assert_ne!(ids(&records, 2), first);
    }

    #[test]
    fn a_missing_value_is_not_sought_out() {
        let meta = |id| if id < 10 { json!({"a": 0}) } else { json!({"a": 0, "b": id % 2}) };
        let records: Vec<_> = (0..20).map(|id| annotated(id, meta(id))).collect();
        assert_eq!(balance(&["b".into()], 0).choose(&records, 10), Vec::from_iter(10..20));
    }
}
