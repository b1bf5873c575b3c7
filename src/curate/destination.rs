//! Writing the result of a curation step.

use std::path::Path;

use serde::Serialize;

use crate::{
    Record, Result, RunContext,
    error::invalid,
    output::{Output, refuse_overwriting_edits},
};

/// A file, or standard output. It is opened when it is written, or earlier by [`Self::open_early`].
pub(crate) struct Destination<'a> {
    path: Option<&'a Path>,
    opened: Option<Output>,
}

impl<'a> Destination<'a> {
    pub(crate) fn new(path: Option<&'a Path>) -> Self {
        Self { path, opened: None }
    }

    /// Opens the file now, so that a bad path fails before any model call. Opening creates its
    /// folder, so a dry run skips it.
    pub(crate) fn open_early(context: &RunContext, path: Option<&'a Path>) -> Result<Self> {
        let opened = if context.is_dry_run() { None } else { Some(Output::create(path)?) };
        Ok(Self { path, opened })
    }

    /// Writes records as JSON Lines. An empty list is an error, and leaves the file unchanged.
    pub(crate) fn write_records<'r>(
        self,
        records: impl IntoIterator<Item = &'r Record>,
    ) -> Result<()> {
        let mut records = records.into_iter().peekable();
        if records.peek().is_none() {
            return Err(invalid!("no record is left, so nothing was written"));
        }
        self.write_lines(records)
    }

    pub(crate) fn write_lines(self, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let mut output = self.into_output()?;
        rows.into_iter().try_for_each(|row| output.line(&row))?;
        output.finish()
    }

    /// Writes a file that a person will edit. It never replaces one, even one that appeared while
    /// the step was running.
    pub(crate) fn write_new(self, bytes: &[u8]) -> Result<()> {
        refuse_overwriting_edits(self.path)?;
        let mut output = self.into_output()?;
        output.write(bytes)?;
        output.finish()
    }

    fn into_output(self) -> Result<Output> {
        self.opened.map_or_else(|| Output::create(self.path), Ok)
    }
}
