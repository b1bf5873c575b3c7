//! The switch between today's reading of a log and that of release 0.1.0.
//!
//! Sheets, runs and memories name a transcript by its hash, and a corrected reading has another.
//! So a record that needs a correction is also read without any, which gives its former hash.

use std::cell::Cell;

/// Whether to make the corrections. Any code that changes the steps or tools of a record which
/// release 0.1.0 could read must ask [`Self::apply`] first.
pub(in crate::input) struct Corrections {
    are_on: bool,
    were_needed: Cell<bool>,
}

impl Corrections {
    pub(in crate::input) fn on() -> Self {
        Self { are_on: true, were_needed: Cell::new(false) }
    }

    pub(in crate::input) fn off() -> Self {
        Self { are_on: false, ..Self::on() }
    }

    /// Whether to make a correction. Ask only where it would change something, since the record is
    /// then read twice.
    pub(in crate::input) fn apply(&self) -> bool {
        self.were_needed.set(true);
        self.are_on
    }

    pub(in crate::input) fn were_needed(&self) -> bool {
        self.were_needed.get()
    }
}
