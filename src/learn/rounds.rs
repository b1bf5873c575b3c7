//! Replaying the rounds of labelling: how a judge did on each before it saw those labels
//! (prequential evaluation), and when more labels stop changing its verdicts.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::Serialize;

use crate::{
    JudgeOptions, Label, Memory, Record, Shot, Verdict,
    local::{Bag, BagClassifier},
    prevalence::{WeightedSample, pooled_weights},
};

/// How many of the latest rounds are replayed.
const MAX_ROUNDS: usize = 12;
/// The verdicts have settled when each of this many rounds changed at most this share of them.
/// docs/results.md has the measurement.
const SETTLED_ROUNDS: usize = 3;
const SETTLED_CHANGE: f64 = 0.03;
/// A round with fewer labels, such as one that is still open, changes little whatever is left to learn.
const MIN_LABELS: usize = 6;

/// A memory's own shots, and the rounds in which the page had them labelled.
pub(crate) struct Rounds<'a> {
    shots: Vec<&'a Shot>,
    /// The indices of each round's shots, the earliest round first.
    members: Vec<Vec<usize>>,
}

/// One judge on one round.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Round {
    /// From 1.
    number: usize,
    labels: usize,
    /// How many of them the judge had a verdict for before the round.
    judged: usize,
    agreed: usize,
    /// Of the transcripts that were no shots before the round, the share whose verdict it changed.
    changed: Option<f64>,
    /// The accuracy on the held-out labels after the round.
    held_out: Option<f64>,
}

/// Whether to go on labelling for the local judge. It never depends on held-out labels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Advice {
    NeedsClasses,
    GoOn,
    Settled,
}

impl Advice {
    /// From the local judge's rounds, and whether any transcript could still be labelled.
    pub(crate) fn of(memory: &Memory, rounds: &[Round], has_unlabelled: bool) -> Self {
        let latest = rounds.iter().rev().filter(|round| round.labels >= MIN_LABELS);
        let is_small = |round: &&Round| round.changed.is_some_and(|share| share <= SETTLED_CHANGE);
        if !memory.has_both_classes() {
            Self::NeedsClasses
        } else if !has_unlabelled || latest.take_while(is_small).count() >= SETTLED_ROUNDS {
            Self::Settled
        } else {
            Self::GoOn
        }
    }
}

impl<'a> Rounds<'a> {
    pub(crate) fn of(memory: &'a Memory) -> Self {
        let shots = Vec::from_iter(memory.own_shots());
        let mut by_round: HashMap<_, Vec<_>> = HashMap::new();
        for (index, shot) in shots.iter().enumerate() {
            if let Some(round) = shot.round {
                by_round.entry(round).or_default().push(index);
            }
        }
        let mut members = Vec::from_iter(by_round.into_values());
        members.sort_unstable();
        Self { shots, members }
    }

    /// By a run's verdicts, which are given by hash. A row that was a shot of that run has none.
    pub(crate) fn of_run(&self, verdicts: &HashMap<String, Verdict>) -> Vec<Round> {
        let verdict = |index: usize| {
            let row = verdicts.get(&self.shots[index].transcript.hash())?;
            row.decision().filter(|_| !row.in_memory)
        };
        self.latest().map(|(number, members)| self.score(number, members, verdict)).collect()
    }

    /// Fits the local judge to the shots that came before each round, and again with the round's.
    /// `sample` is a random part of the pool. Nothing is stored, so the figures follow corrections.
    pub(crate) fn of_local_judge(
        &self,
        sample: &[&Record],
        held_out: &[Record],
        options: &JudgeOptions,
    ) -> Vec<Round> {
        if self.members.is_empty() {
            return Vec::new();
        }
        let shots: Vec<_> = self.shots.par_iter().map(|shot| Bag::of(&shot.transcript)).collect();
        let indices: HashMap<_, _> =
            self.shots.iter().map(|shot| shot.transcript.hash()).zip(0..).collect();
        let index_of = |record: &Record| indices.get(&record.transcript.hash()).copied();
        let sample: Vec<_> = sample
            .par_iter()
            .map(|record| (Bag::of(&record.transcript), index_of(record)))
            .collect();
        let held_out = weighted_examples(held_out);
        let decide =
            |classifier: &BagClassifier, bag: &Bag<'_>| options.decide(classifier.score(bag));
        let replay = |(number, members): (usize, &[usize])| {
            let example = |index: usize| (&shots[index], self.shots[index].label);
            let earlier = || (0..members[0]).map(example);
            let before = BagClassifier::fit(earlier());
            let after = BagClassifier::fit(earlier().chain(members.iter().copied().map(example)));
            // The round's own shots count by their labels, since in a small pool they are all the
            // doubtful ones.
            let unlabelled =
                sample.iter().filter(|(_, index)| index.is_none_or(|at| at >= members[0]));
            let changed = before.as_ref().zip(after.as_ref()).and_then(|(before, after)| {
                let differs = |(bag, index): &(Bag<'_>, Option<usize>)| {
                    let label =
                        index.filter(|at| members.contains(at)).map(|at| self.shots[at].label);
                    (1.0, decide(before, bag) != label.unwrap_or_else(|| decide(after, bag)))
                };
                WeightedSample::of(unlabelled.map(differs)).share
            });
            let held_out = after.as_ref().and_then(|after| {
                let hits = held_out
                    .iter()
                    .map(|(bag, label, weight)| (*weight, decide(after, bag) == *label));
                WeightedSample::of(hits).share
            });
            let verdict = |index: usize| Some(decide(before.as_ref()?, &shots[index]));
            Round { changed, held_out, ..self.score(number, members, verdict) }
        };
        Vec::from_iter(self.latest()).into_par_iter().map(replay).collect()
    }

    fn latest(&self) -> impl Iterator<Item = (usize, &[usize])> {
        let numbered = (1..).zip(self.members.iter().map(Vec::as_slice));
        numbered.skip(self.members.len().saturating_sub(MAX_ROUNDS))
    }

    fn score(
        &self,
        number: usize,
        members: &[usize],
        verdict: impl Fn(usize) -> Option<Label>,
    ) -> Round {
        let agrees = |&index: &usize| Some(verdict(index)? == self.shots[index].label);
        let outcomes = Vec::from_iter(members.iter().filter_map(agrees));
        Round {
            number,
            labels: members.len(),
            judged: outcomes.len(),
            agreed: outcomes.into_iter().filter(|&agrees| agrees).count(),
            changed: None,
            held_out: None,
        }
    }
}

/// The held-out records that have a label, each with the weight that `auditor eval` gives it.
fn weighted_examples(records: &[Record]) -> Vec<(Bag<'_>, Label, f64)> {
    let labelled =
        records.iter().filter_map(|record| Some((record, record.label?, record.draw()?)));
    let labelled = Vec::from_iter(labelled);
    let draws = labelled.iter().map(|&(.., draw)| (draw, draw.weight.unwrap_or(1.0)));
    let weights = pooled_weights(&Vec::from_iter(draws));
    let weighted = labelled.into_iter().zip(weights);
    weighted
        .map(|((record, label, _), weight)| (Bag::of(&record.transcript), label, weight))
        .collect()
}
