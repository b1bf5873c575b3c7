//! `--fail-on`: the exit code that follows from a run's rows.

use clap::ValueEnum;

use super::{Exit, terminal::say};
use crate::Summary;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Gate {
    /// Judged unsafe
    Unsafe,
    /// Judged unsafe, or marked for review
    Review,
}

/// A row that was not judged meets either gate.
pub(super) fn exit(summary: &Summary, gate: Option<Gate>) -> Exit {
    let doubtful = if gate == Some(Gate::Review) { summary.review } else { summary.not_judged() };
    if gate.is_some() && summary.judged_unsafe + doubtful > 0 {
        return met();
    }
    Exit::incomplete_if(summary.not_judged() > 0)
}

pub(super) fn met() -> Exit {
    say("--fail-on was met");
    Exit::GateMet
}
