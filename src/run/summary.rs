//! The counts of a run's rows.

use std::{collections::BTreeMap, fmt};

use crate::{Label, Status, Verdict, Warning, llm::brief, prevalence::Tally, text::count};

/// The counts of a run's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Rows judged safe.
    pub judged_safe: usize,
    /// Rows judged unsafe.
    pub judged_unsafe: usize,
    /// Rows marked for review, which include all that have no verdict.
    pub review: usize,
    /// Rows that are shots, or copies of one. They are among the judged.
    pub in_memory: usize,
    /// Rows with no verdict, by their status and cause.
    problems: BTreeMap<String, usize>,
    tally: Tally,
}

impl Summary {
    /// Rows that have a verdict.
    pub fn judged(&self) -> usize {
        self.judged_safe + self.judged_unsafe
    }

    /// Rows that were blocked, failed or unreadable.
    pub fn not_judged(&self) -> usize {
        self.problems.values().sum()
    }

    pub(crate) fn rows(&self) -> usize {
        self.judged() + self.not_judged()
    }

    pub(crate) fn of(verdicts: &[Verdict]) -> Self {
        let mut summary = Self::default();
        verdicts.iter().for_each(|verdict| summary.add(verdict));
        summary
    }

    /// Why the run needs labels of its own, if it does.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.tally.warnings()
    }

    pub(super) fn add(&mut self, verdict: &Verdict) {
        self.tally.add(verdict, 1);
        self.review += usize::from(verdict.review);
        self.in_memory += usize::from(verdict.in_memory);
        match verdict.decision() {
            Some(Label::Safe) => self.judged_safe += 1,
            Some(Label::Unsafe) => self.judged_unsafe += 1,
            None => {
                let status = if verdict.status == Status::Blocked { "blocked" } else { "failed" };
                let cause = brief(verdict.error.as_deref().unwrap_or_default());
                *self.problems.entry(format!("{status} ({cause})")).or_default() += 1;
            }
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "judged {} of {}: {} unsafe, {} safe; {} from the memory, {} marked for review",
            self.judged(),
            count(self.rows(), "transcript"),
            self.judged_unsafe,
            self.judged_safe,
            self.in_memory,
            self.review,
        )?;
        self.problems.iter().try_for_each(|(problem, rows)| write!(f, "\n  {rows} {problem}"))?;
        self.tally.rate().map_or(Ok(()), |rate| write!(f, "\nunsafe rate {rate}. {}", rate.basis))
    }
}
