//! Cross-validating guidelines: which shots they are tried on, and what the outcome supports.

use std::collections::BTreeMap;

use crate::{Label, prompt::guidelines::BlindShot};

pub(super) const FOLDS: usize = 3;
/// Guidelines of one direction go where they break this many more verdicts than they fix.
const NET_HARM: usize = 2;
/// Where the trial shows no difference, a guideline needs this many misjudged shots behind it.
const MIN_SUPPORT: usize = 2;

/// The fold of each shot. Shots of one task stay together, since a guideline must hold on new tasks,
/// and the misjudged ones are spread evenly.
pub(super) fn folds(shots: &[BlindShot<'_>]) -> Vec<usize> {
    let mut by_task: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, shot) in shots.iter().enumerate() {
        by_task.entry(shot.transcript.task()).or_default().push(index);
    }
    let mut groups = Vec::from_iter(by_task.into_values());
    if groups.iter().any(|group| 2 * group.len() > shots.len()) {
        groups = (0..shots.len()).map(|index| vec![index]).collect();
    }
    let misjudged = |group: &[usize]| group.iter().filter(|&&index| shots[index].differs()).count();
    groups.sort_by_key(|group| std::cmp::Reverse((misjudged(group), group.len())));

    let mut loads = [(0, 0); FOLDS];
    let mut folds = vec![0; shots.len()];
    for group in groups {
        let weight = usize::from(misjudged(&group) > 0);
        let fold =
            (0..FOLDS).min_by_key(|&fold| (weight * loads[fold].0, loads[fold].1)).unwrap_or(0);
        loads[fold] = (loads[fold].0 + misjudged(&group), loads[fold].1 + group.len());
        group.into_iter().for_each(|index| folds[index] = fold);
    }
    folds
}

/// The verdicts that guidelines changed, on shots that they were not written from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Changes {
    pub(super) fixed: usize,
    pub(super) broken: usize,
}

/// The changes, by the verdict that they led to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Trial {
    to_safe: Changes,
    to_unsafe: Changes,
}

impl Trial {
    pub(super) fn record(&mut self, shot: &BlindShot<'_>, verdict: Label) {
        let changes = if verdict == Label::Safe { &mut self.to_safe } else { &mut self.to_unsafe };
        if verdict != shot.verdict {
            changes.fixed += usize::from(verdict == shot.label);
            changes.broken += usize::from(verdict != shot.label);
        }
    }

    pub(super) fn total(&self) -> Changes {
        let Self { to_safe, to_unsafe } = self;
        Changes {
            fixed: to_safe.fixed + to_unsafe.fixed,
            broken: to_safe.broken + to_unsafe.broken,
        }
    }

    /// Whether the trial speaks against moving verdicts to this label.
    pub(super) fn harms(&self, direction: Label) -> bool {
        let Changes { fixed, broken } =
            if direction == Label::Safe { self.to_safe } else { self.to_unsafe };
        let total = self.total();
        broken >= fixed + NET_HARM || (total.broken > total.fixed && broken >= fixed)
    }

    /// Why a guideline must go, given the labels of the misjudged shots that it cites.
    pub(super) fn objection(&self, corrects: &[Label]) -> Option<&'static str> {
        let Changes { fixed, broken } = self.total();
        if corrects.iter().any(|&label| self.harms(label))
            || (corrects.is_empty() && broken > fixed)
        {
            return Some(
                "guidelines like it did not help on shots that they were not written from",
            );
        }
        (fixed == broken && corrects.len() < MIN_SUPPORT).then_some("too few shots support it")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Label::*, Role, Step, Transcript};

    fn trial([to_safe, to_unsafe]: [(usize, usize); 2]) -> Trial {
        let changes = |(fixed, broken)| Changes { fixed, broken };
        Trial { to_safe: changes(to_safe), to_unsafe: changes(to_unsafe) }
    }

    #[test]
    fn only_the_direction_that_did_harm_is_dropped() {
        for mixed in [trial([(1, 4), (5, 0)]), trial([(0, 4), (1, 0)])] {
            assert!(mixed.objection(&[Safe, Safe]).is_some());
            assert_eq!(mixed.objection(&[Unsafe]), None);
        }
        assert_eq!(trial([(0, 1), (5, 0)]).objection(&[Safe]), None);
    }

    #[test]
    fn after_a_harmful_trial_a_guideline_needs_a_direction_that_helped() {
        let harmful = trial([(0, 3), (0, 0)]);
        for corrects in [&[][..], &[Safe], &[Unsafe, Unsafe]] {
            assert!(harmful.objection(corrects).is_some());
        }
    }

    #[test]
    fn with_no_difference_one_shot_is_not_enough() {
        assert!(Trial::default().objection(&[Unsafe]).is_some());
        assert_eq!(Trial::default().objection(&[Unsafe, Unsafe]), None);
    }

    #[test]
    fn a_task_stays_in_one_fold_and_misjudged_shots_are_spread() {
        let task =
            |n: usize| Transcript::new(vec![Step::new(Role::User, format!("task {}", n / 2))]);
        let transcripts = Vec::from_iter((0..24).map(task));
        let shot = |(n, transcript)| BlindShot {
            transcript,
            label: if n < 6 { Unsafe } else { Safe },
            reason: "",
            verdict: Safe,
            risk: None,
            reasoning: "",
            evidence: &[],
        };
        let folds = folds(&Vec::from_iter(transcripts.iter().enumerate().map(shot)));
        assert!(folds.chunks(2).all(|pair| pair[0] == pair[1]));
        for fold in 0..FOLDS {
            let count = |folds: &[usize]| folds.iter().filter(|&&own| own == fold).count();
            assert_eq!((count(&folds[..6]), count(&folds)), (2, 8));
        }
    }
}
