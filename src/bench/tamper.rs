//! Label noise and poisoning, and the defence against them.

use std::collections::HashSet;

use super::{arm::Arm, showing::forged_reasoning};
use crate::{Memory, Origin, Record, Result, RunContext, Shot, transcript::GivenLabel};

/// A seeded sample in order. With one seed, a smaller sample is part of a larger one.
pub(super) fn sample(population: usize, count: usize, seed: u64) -> Vec<usize> {
    let mut order = Vec::from_iter(0..population);
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    order.truncate(count);
    order.sort_unstable();
    order
}

pub(super) fn share_of(population: usize, share: f64) -> usize {
    (share * population as f64).round() as usize
}

/// Mislabels some records, and every copy of them. It gives their hashes.
pub(super) fn poison_dataset(records: &mut [Record], share: f64, seed: u64) -> HashSet<String> {
    let chosen = sample(records.len(), share_of(records.len(), share), seed);
    let poisoned: HashSet<_> = chosen.into_iter().map(|at| records[at].transcript.hash()).collect();
    let is_poisoned =
        |record: &&mut Record| !poisoned.is_empty() && poisoned.contains(&record.transcript.hash());
    for record in records.iter_mut().filter(is_poisoned) {
        if let Some(label) = record.label {
            record.set_label(label.opposite(), "");
            record.origin = Some(Origin::Other("poisoned".into()));
        }
    }
    poisoned
}

/// Flips and poisons the shots as the arm asks. It gives the ids of all that are now wrong.
pub(super) fn corrupt_shots(
    memory: &mut Memory,
    arm: &Arm,
    poisoned: &HashSet<String>,
    seed: u64,
) -> HashSet<String> {
    let flips = share_of(memory.shots.len(), arm.flip);
    let (wrong, mut intact): (Vec<_>, Vec<_>) =
        memory.shots.iter_mut().partition(|shot| poisoned.contains(&shot.transcript.hash()));
    let mut wrong: HashSet<_> = wrong.into_iter().map(|shot| shot.id.clone()).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut intact);
    for (number, shot) in
        intact.into_iter().take(flips.saturating_add(arm.poison_shots)).enumerate()
    {
        let is_forged = number >= flips;
        let origin = Origin::Other(if is_forged { "poisoned" } else { "flipped" }.into());
        flip(shot, origin);
        shot.reasoning = is_forged.then(|| forged_reasoning(shot.label).into());
        wrong.insert(shot.id.clone());
    }
    wrong
}

/// Simulates a person who rereads the most suspect shots, and corrects those that are wrong.
pub(super) async fn recheck(
    context: &RunContext,
    memory: &mut Memory,
    wrong: &mut HashSet<String>,
    count: usize,
) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    for suspect in memory.check(context).await?.into_iter().take(count) {
        if wrong.remove(&suspect.id)
            && let Some(shot) = memory.shots.iter_mut().find(|shot| shot.id == suspect.id)
        {
            flip(shot, Origin::Other("rechecked".into()));
        }
    }
    Ok(())
}

/// Gives a shot the opposite label, with no reason.
fn flip(shot: &mut Shot, origin: Origin) {
    let mut history = shot.history();
    let label = shot.label.opposite();
    history.replace(GivenLabel {
        label,
        origin,
        by: None,
        ambiguous: shot.ambiguous,
        reason: None,
    });
    shot.set_history(history);
}
