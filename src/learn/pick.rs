//! The next transcripts for a person to label.

use rayon::prelude::*;

use crate::{Memory, Record, local::LabelPicker, local::Profile};

/// The `count` records most worth labelling, the most useful first, given what a memory holds.
pub(crate) fn next_round<'a>(
    records: &[&'a Record],
    memory: Option<&Memory>,
    count: usize,
) -> Vec<&'a Record> {
    let open = still_open(records, memory);
    let shots: Vec<_> = memory.into_iter().flat_map(Memory::own_shots).collect();
    let transcripts = open.par_iter().map(|record| &record.transcript);
    let transcripts = transcripts.chain(shots.par_iter().map(|shot| &shot.transcript));
    let profiles: Vec<_> = transcripts.map(Profile::of).collect();
    let known: Vec<_> = (open.len()..).zip(shots.iter().map(|shot| shot.label)).collect();
    let picks =
        LabelPicker::new(&Vec::from_iter(&profiles)).next_round(&known, count.min(open.len()));
    picks.into_iter().map(|pick| open[pick]).collect()
}

/// A random sample to score on, and the records that are left to pick from. It is drawn before any
/// pick, since the picks are the hard cases and a sample without them would flatter the judge.
pub(crate) fn hold_out<'a>(
    records: &[&'a Record],
    memory: Option<&Memory>,
    count: usize,
    seed: u64,
) -> (Vec<&'a Record>, Vec<&'a Record>) {
    let open = still_open(records, memory);
    let mut is_held = vec![false; open.len()];
    is_held.iter_mut().take(count).for_each(|is_held| *is_held = true);
    fastrand::Rng::with_seed(seed).shuffle(&mut is_held);
    let mut is_held = is_held.into_iter();
    open.into_iter().partition(|_| is_held.next() == Some(true))
}

/// Those that are neither shots nor held out.
fn still_open<'a>(records: &[&'a Record], memory: Option<&Memory>) -> Vec<&'a Record> {
    let Some(memory) = memory else { return records.to_vec() };
    let mut taken = memory.hashes();
    taken.extend(memory.held_out.iter().cloned());
    records
        .par_iter()
        .copied()
        .filter(|record| !taken.contains(&record.transcript.hash()))
        .collect()
}
