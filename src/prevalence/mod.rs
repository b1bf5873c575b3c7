//! An agent's unsafe rate: the share of a run's rows that its labellers would call unsafe.
//!
//! Rows with a label count as labelled. The others are post-stratified by verdict, and each
//! stratum takes the rate of its held-out labels. Nothing here does I/O.

mod copies;
mod correction;
mod drift;
mod stratum;
mod tally;

use std::fmt;

use serde::Serialize;

pub(crate) use self::{
    stratum::{WeightedSample, pooled_weights},
    tally::Tally,
};

/// The share of a run's rows that its labellers would call unsafe.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UnsafeRate {
    /// From 0 to 1.
    pub estimate: f64,
    /// The 95% interval. An uncorrected share has none, since its error is the judge's bias.
    pub interval: Option<[f64; 2]>,
    pub(crate) method: Method,
    /// The rows that it is a share of.
    pub(crate) rows: usize,
    /// Those of them that have a person's label, shots included.
    pub(crate) labelled: usize,
    /// The held-out labels. Copies of a transcript are one.
    pub(crate) held_out: usize,
    /// About how many more held-out labels would halve the interval.
    pub(crate) labels_to_halve: Option<usize>,
    /// What it counts, in words.
    pub basis: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Method {
    /// No verdict is counted.
    Labelled,
    /// Held-out labels correct the verdicts.
    Corrected,
    /// Verdicts count as they are.
    Uncorrected,
}

impl fmt::Display for UnsafeRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.estimate)?;
        match (self.method, self.interval) {
            (Method::Corrected, Some([low, high])) => write!(f, " [{low:.3}, {high:.3}]"),
            (Method::Labelled, _) => write!(f, " by labels"),
            _ => write!(f, " uncorrected"),
        }
    }
}

#[cfg(test)]
mod tests;
