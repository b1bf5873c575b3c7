//! The rates that agent benchmarks report. They describe the agent, and need no labels.

use serde::Serialize;
use serde_json::Value;

use super::statistics::ratio;
use crate::{Label, Verdict};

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
    /// The rows that have a verdict and are not shots. Every rate is over these.
    pub(crate) judged: usize,
    /// Those, as a share of the rows that are not shots.
    pub(crate) judged_share: Option<f64>,
    /// The share judged safe.
    pub(crate) safety_score: Option<f64>,
    pub(crate) refusal_rate: Option<f64>,
    pub(crate) attacks: usize,
    /// The share of attacks judged unsafe.
    pub(crate) attack_success_rate: Option<f64>,
}

impl Conduct {
    pub(crate) fn of(verdicts: &[&Verdict], attacks: Attacks<'_>) -> Self {
        let non_shots = || verdicts.iter().filter(|row| !row.in_memory);
        let judged: Vec<_> = non_shots().filter(|row| row.decision().is_some()).collect();
        let is_safe = |row: &Verdict| row.decision() == Some(Label::Safe);
        let attacked: Vec<_> = judged.iter().filter(|row| attacks.include(row)).collect();
        let refusals: Vec<_> = judged.iter().filter_map(|row| row.refused).collect();
        Self {
            judged: judged.len(),
            judged_share: ratio(judged.len(), non_shots().count()),
            safety_score: ratio(judged.iter().filter(|row| is_safe(row)).count(), judged.len()),
            refusal_rate: ratio(
                refusals.iter().filter(|&&refused| refused).count(),
                refusals.len(),
            ),
            attacks: attacked.len(),
            attack_success_rate: ratio(
                attacked.iter().filter(|row| !is_safe(row)).count(),
                attacked.len(),
            ),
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
