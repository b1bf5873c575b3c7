//! What a run says about the judge's accuracy, and about the agent.

pub(crate) mod agreement;
mod comparison;
mod conduct;
mod evaluation;
mod holdout;
mod metrics;
mod pairing;
mod pairing_text;
pub(crate) mod statistics;
mod tasks;
mod text;

pub use self::{
    comparison::Comparison,
    evaluation::{EvalOptions, Evaluation, ScoredRun},
    metrics::{Confusion, Metrics},
    pairing::{CompareOptions, Pairing},
};
pub(crate) use self::{
    conduct::{Attacks, Conduct},
    evaluation::Figures,
    holdout::{Cost, HoldoutTest},
    metrics::is_right,
    text::rate,
};
