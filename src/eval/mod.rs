//! What a run says about the judge's accuracy, and about the agent.

pub(crate) mod agreement;
mod comparison;
mod conduct;
mod holdout;
mod metrics;
mod pairing;
mod report;
pub(crate) mod statistics;
mod tasks;

pub use self::{
    comparison::Comparison,
    metrics::{Confusion, Metrics},
};
pub(crate) use self::{
    conduct::{Attacks, Conduct},
    holdout::{Cost, HoldoutTest},
    metrics::is_right,
    pairing::Pairing,
    report::{Figures, Report, ReportOptions, ScoredRun},
    tasks::{PairedTask, Trials},
};
