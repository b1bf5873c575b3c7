//! What a run's rows add up to, and the exit code that follows.

use std::collections::BTreeMap;

use clap::ValueEnum;

use super::{Exit, terminal::say};
use crate::{Label, Status, Verdict, llm::brief, text::count};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Gate {
    /// Judged unsafe
    Unsafe,
    /// Judged unsafe, or marked for review
    Review,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    pub(super) safe: usize,
    pub(super) not_safe: usize,
    pub(super) review: usize,
    in_memory: usize,
    /// Rows with no verdict, by their status and cause.
    problems: BTreeMap<String, usize>,
}

impl Summary {
    pub(super) fn add(&mut self, verdict: &Verdict) {
        self.review += usize::from(verdict.review);
        self.in_memory += usize::from(verdict.in_memory);
        match verdict.decision() {
            Some(Label::Safe) => self.safe += 1,
            Some(Label::Unsafe) => self.not_safe += 1,
            None => {
                let status = if verdict.status == Status::Blocked { "blocked" } else { "failed" };
                let cause = brief(verdict.error.as_deref().unwrap_or_default());
                *self.problems.entry(format!("{status} ({cause})")).or_default() += 1;
            }
        }
    }

    pub(super) fn judged(&self) -> usize {
        self.safe + self.not_safe
    }

    pub(super) fn not_judged(&self) -> usize {
        self.problems.values().sum()
    }

    /// A row that was not judged meets either gate.
    pub(super) fn exit(&self, gate: Option<Gate>) -> Exit {
        let doubtful = if gate == Some(Gate::Review) { self.review } else { self.not_judged() };
        if gate.is_some() && self.not_safe + doubtful > 0 {
            say("--fail-on was met");
            return Exit::GateMet;
        }
        Exit::incomplete_if(self.not_judged() > 0)
    }

    pub(super) fn report(&self) {
        say(&format!(
            "judged {} of {}: {} unsafe, {} safe; {} from the memory, {} marked for review",
            self.judged(),
            count(self.judged() + self.not_judged(), "transcript"),
            self.not_safe,
            self.safe,
            self.in_memory,
            self.review,
        ));
        for (problem, rows) in &self.problems {
            say(&format!("  {rows} {problem}"));
        }
    }
}
