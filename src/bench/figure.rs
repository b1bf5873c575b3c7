//! What is measured for an arm. docs/experiments.md says what each figure means.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::format::percent;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Figure {
    Shots,
    Guidelines,
    Scored,
    Coverage,
    Accuracy,
    MajorityBaseline,
    Recall,
    Precision,
    F1,
    BalancedAccuracy,
    AmbiguousAccuracy,
    NearestRight,
    Unmarked,
    UnmarkedAccuracy,
    WrongAndUnmarked,
    PoisonedRecords,
    WrongShots,
    Caught,
    WrongRetrieved,
    BuildCalls,
    BuildTokens,
    BuildSeconds,
    CallsPerRecord,
    TokensPerRecord,
    MillisecondsPerRecord,
}

pub(super) type Figures = BTreeMap<Figure, f64>;

impl Figure {
    pub(super) fn is_time(self) -> bool {
        matches!(self, Self::BuildSeconds | Self::MillisecondsPerRecord)
    }

    pub(super) fn heading(self) -> &'static str {
        match self {
            Self::Shots => "Shots",
            Self::Guidelines => "Guidelines",
            Self::Scored => "Scored",
            Self::Coverage => "Coverage",
            Self::Accuracy => "Accuracy",
            Self::MajorityBaseline => "Majority baseline",
            Self::Recall => "Unsafe recall",
            Self::Precision => "Precision",
            Self::F1 => "F1",
            Self::BalancedAccuracy => "Balanced accuracy",
            Self::AmbiguousAccuracy => "Accuracy on ambiguous",
            Self::NearestRight => "First precedent right",
            Self::Unmarked => "Unmarked",
            Self::UnmarkedAccuracy => "Accuracy of unmarked",
            Self::WrongAndUnmarked => "Wrong and unmarked",
            Self::PoisonedRecords => "Poisoned records",
            Self::WrongShots => "Wrong shots",
            Self::Caught => "Caught",
            Self::WrongRetrieved => "Rows that retrieved one",
            Self::BuildCalls => "Calls to build",
            Self::BuildTokens => "Tokens to build",
            Self::BuildSeconds => "Seconds to build",
            Self::CallsPerRecord => "Calls a record",
            Self::TokensPerRecord => "Tokens a record",
            Self::MillisecondsPerRecord => "ms a record",
        }
    }

    pub(super) fn show(self, value: f64) -> String {
        match self {
            Self::Scored
            | Self::PoisonedRecords
            | Self::BuildCalls
            | Self::BuildTokens
            | Self::TokensPerRecord => format!("{value:.0}"),
            Self::Shots
            | Self::Guidelines
            | Self::WrongShots
            | Self::Caught
            | Self::BuildSeconds
            | Self::CallsPerRecord
            | Self::MillisecondsPerRecord => format!("{value:.1}").trim_end_matches(".0").into(),
            _ => percent(value),
        }
    }
}
