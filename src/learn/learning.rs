//! What learning found and changed, as the user is told it.

use std::fmt;

use super::trial::Changes;
use crate::text::{count, excerpt};

/// What [`Memory::learn`](crate::Memory::learn) did. It displays as a short report.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Learning {
    /// How many shots the model judged without seeing their labels.
    pub judged: usize,
    /// On how many of those it differed from the team.
    pub differed: usize,
    /// The texts of the guidelines that are new.
    pub added: Vec<String>,
    /// The texts of those that are gone.
    pub removed: Vec<String>,
    /// Why no guidelines could be written or tried. The memory's are then as they were.
    pub failure: Option<String>,
    pub(super) unchanged: usize,
    /// The texts that the model wrote and that were not kept, and why.
    pub(super) rejected: Vec<(String, &'static str)>,
    pub(super) trial: Option<Changes>,
    /// Where a calibration has moved the boundary to, as a risk.
    pub(super) boundary: Option<f64>,
}

impl fmt::Display for Learning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { judged, differed, added, removed, unchanged, .. } = self;
        write!(
            f,
            "judging blind, the model differed from {differed} of {}",
            count(*judged, "label")
        )?;
        if let Some(Changes { fixed, broken }) = self.trial {
            let fixed = count(fixed, "verdict");
            write!(
                f,
                "\non shots that they were not written from, guidelines fixed {fixed} and broke {broken}"
            )?;
        } else if !added.is_empty() {
            write!(f, "\nthe guidelines are untried, since fewer shots led the model to none")?;
        }
        if let Some(risk) = self.boundary {
            write!(f, "\nby these labels, a transcript is unsafe from a risk of {risk:.0}")?;
        }
        match (added.len(), removed.len(), unchanged) {
            (0, 0, 0) => write!(f, "\nthe memory has no guidelines")?,
            (added, removed, _) => {
                write!(f, "\nguidelines: {added} added, {removed} removed, {unchanged} as before")?
            }
        }
        let line = |text| excerpt(text, 500);
        added.iter().try_for_each(|text| write!(f, "\n  + {}", line(text)))?;
        removed.iter().try_for_each(|text| write!(f, "\n  - {}", line(text)))?;
        self.rejected
            .iter()
            .try_for_each(|(text, why)| write!(f, "\n  not kept, as {why}: {}", line(text)))
    }
}
