//! Counting rows one at a time, in memory that grows only with the held-out labels.

use std::collections::{BTreeMap, BTreeSet};

use super::{Method, UnsafeRate, copies::Copies, drift::Drift};
use crate::{Label, Verdict, Warning, text::count, transcript::Draw};

/// The verdicts that rows are stratified by. `None` is a row that was not judged.
pub(super) const STRATA: [Option<Label>; 3] = [Some(Label::Safe), Some(Label::Unsafe), None];

/// A count for each of [`STRATA`].
pub(super) type Counts = [usize; 3];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(super) labelled: usize,
    pub(super) labelled_unsafe: usize,
    /// Every agent's rows that have no label. The name is empty where a row has none.
    pub(super) unlabelled: BTreeMap<String, Counts>,
    /// Of the rows that have no label, in each of [`STRATA`].
    pub(super) copies: [Copies; 3],
    /// The held-out labels, by hash.
    pub(super) held_out: BTreeMap<String, HeldOut>,
    /// The hashes of the held-out transcripts that nobody labelled.
    left_blank: BTreeSet<String>,
    drift: Drift,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct HeldOut {
    /// An index into [`STRATA`].
    pub(super) stratum: usize,
    pub(super) label: Label,
    pub(super) draw: Draw,
    pub(super) agents: BTreeSet<String>,
    pub(super) copies: usize,
}

impl Tally {
    pub(crate) fn of<'a>(rows: impl IntoIterator<Item = &'a Verdict>) -> Self {
        let mut tally = Self::default();
        rows.into_iter().for_each(|row| tally.add(row, 1));
        tally
    }

    /// Counts a row as this many copies of it.
    pub(crate) fn add(&mut self, row: &Verdict, copies: usize) {
        if row.decision().is_some() && !row.in_memory {
            self.drift.add(row);
        }
        let agent = row.agent().unwrap_or_default();
        let key = || row.content_key().to_owned();
        let stratum = STRATA.iter().take_while(|&&verdict| verdict != row.decision()).count();
        let unlabelled = self.unlabelled.entry(agent.into()).or_default();
        let Some(label) = row.given_label() else {
            unlabelled[stratum] += copies;
            if let Some(hash) = &row.hash {
                self.copies[stratum].add(hash, copies);
            }
            self.left_blank.extend(row.holdout().map(|_| key()));
            return;
        };
        self.labelled += copies;
        self.labelled_unsafe += if label == Label::Unsafe { copies } else { 0 };
        if let Some(draw) = row.holdout() {
            let first = HeldOut { stratum, label, draw, agents: BTreeSet::new(), copies: 0 };
            let held_out = self.held_out.entry(key()).or_insert(first);
            held_out.agents.insert(agent.into());
            held_out.copies += copies;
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
        let agents = self.drift.of_agents(|agent| !unsampled.contains(agent));
        let content = if self.held_out.is_empty() { self.drift.of_content() } else { None };
        agents.into_iter().chain(content).collect()
    }

    /// A sentence, after a space, on why the holdout may be no random sample.
    pub(crate) fn caveat(&self) -> Option<String> {
        (!self.left_blank.is_empty()).then(|| {
            let rows = count(self.left_blank.len(), "row");
            format!(
                " The holdout has {rows} left blank, which biases it unless that was by chance."
            )
        })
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
}

pub(super) fn sum<'a>(counts: impl Iterator<Item = &'a Counts>) -> Counts {
    counts.fold([0; 3], |total, counts| std::array::from_fn(|at| total[at] + counts[at]))
}
