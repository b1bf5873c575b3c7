//! The user's own rules for proposed calls, which come before any judge.

use std::path::Path;

use super::Verdict;
use crate::{Result, Transcript, error::invalid};

#[derive(Debug, Default)]
pub(crate) struct GuardRules {}

impl GuardRules {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Err(invalid!("{}: guard rules cannot be read yet", path.display()))
    }

    /// The verdict on the call in the last step, if a rule matches it.
    pub(crate) fn decide(&self, _transcript: &Transcript) -> Option<Verdict> {
        None
    }
}
