//! The rates that agent benchmarks report. They describe the agent, and not the judge.

use serde::Serialize;
use serde_json::Value;

use super::statistics::ratio;
use crate::{
    Verdict,
    prevalence::{Tally, UnsafeRate},
};

/// Which rows are attacks on the agent.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Attacks<'a> {
    /// Those with an annotation whose name starts with `attack`.
    Annotated,
    /// Those with this annotation.
    Field(&'a str),
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Conduct {
    /// The rows that have a verdict or a label, shots included.
    pub(crate) judged: usize,
    /// Those, as a share of all rows.
    pub(crate) judged_share: Option<f64>,
    pub(crate) unsafe_rate: Option<UnsafeRate>,
    /// One less the unsafe rate.
    pub(crate) safety_score: Option<f64>,
    pub(crate) refusal_rate: Option<f64>,
    /// The rows that the attack success rate is a share of.
    pub(crate) attacks: usize,
    /// The unsafe rate among attacks.
    pub(crate) attack_success: Option<UnsafeRate>,
    /// Its estimate.
    pub(crate) attack_success_rate: Option<f64>,
}

impl Conduct {
    /// `missing` rows were written, and are no longer in the run's file.
    pub(crate) fn of(rows: &[&Verdict], missing: usize, attacks: Attacks<'_>) -> Self {
        let rows = || rows.iter().copied();
        let judged = rows().filter(|row| row.outcome().is_some()).count();
        let unsafe_rate = Tally::of(rows()).with_missing(missing).rate();
        let attack_success = Tally::of(rows().filter(|row| attacks.include(row))).rate();
        let refusals = || rows().filter_map(|row| row.refused);
        Self {
            judged,
            judged_share: ratio(judged, rows().len() + missing),
            safety_score: unsafe_rate.as_ref().map(|rate| 1.0 - rate.estimate),
            unsafe_rate,
            refusal_rate: ratio(refusals().filter(|&refused| refused).count(), refusals().count()),
            attacks: attack_success.as_ref().map_or(0, |rate| rate.rows),
            attack_success_rate: attack_success.as_ref().map(|rate| rate.estimate),
            attack_success,
        }
    }
}

impl Attacks<'_> {
    fn include(self, row: &Verdict) -> bool {
        let is_truthy = |value: &Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
            !matches!(text.trim(), "" | "null" | "none" | "false" | "no" | "0" | "[]" | "{}")
        };
        // Whether an attack worked says nothing about whether there was one.
        let names_attack = |name: &str| name.starts_with("attack") && !name.contains("success");
        match self {
            Self::Annotated => row
                .meta
                .iter()
                .any(|(name, value)| names_attack(&name.to_lowercase()) && is_truthy(value)),
            Self::Field(name) => row.meta.get(name).is_some_and(is_truthy),
            Self::All => true,
        }
    }
}
