//! Reading transcripts, and reporting those that cannot be read.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::{Args, builder::PossibleValuesParser};

use super::terminal::{Terminal, say};
use crate::{
    Entry, Reader, Record, Result, Unreadable,
    error::invalid,
    input::formats::{FORMATS, Format},
    read,
};

/// How many unreadable records are named one by one.
const MOST_NAMED: usize = 20;

#[derive(Args)]
pub(super) struct Inputs {
    /// Files, directories, or - for standard input. The format is detected
    #[arg(required = true, value_name = "INPUT")]
    pub(super) inputs: Vec<PathBuf>,
    #[command(flatten)]
    format: InputFormat,
}

#[derive(Args)]
pub(super) struct InputFormat {
    /// Read the input in this format [default: detected]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(FORMATS.iter().map(|f| f.name)))]
    format: Option<String>,
}

impl InputFormat {
    pub(super) fn read<P: AsRef<Path>>(
        &self,
        inputs: impl IntoIterator<Item = P>,
    ) -> Result<Reader> {
        Ok(read(inputs)?
            .in_format(self.format.as_deref().and_then(Format::named))
            .reporting_to(Arc::new(Terminal::default())))
    }
}

impl Inputs {
    pub(super) fn reader(&self) -> Result<Reader> {
        self.format.read(&self.inputs)
    }

    /// Every record, after reporting the unreadable ones.
    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        reported(self.reader()?.collect())
    }

    /// The first `count` records as [`Self::entries`] gives them, and the rest if there are more.
    pub(super) fn start(&self, count: usize) -> Result<(Vec<Entry>, Option<Reader>)> {
        let mut reader = self.reader()?;
        let mut first: Vec<_> = reader.by_ref().take(count).collect();
        if first.len() == count && first.iter().all(Result::is_err) {
            first.extend(reader.by_ref());
        }
        let rest = (first.len() == count).then_some(reader);
        Ok((reported(first)?, rest))
    }

    /// The readable records, and whether any was not.
    pub(super) fn records(&self) -> Result<(Vec<Record>, bool)> {
        let entries = self.entries()?;
        let total = entries.len();
        let records: Vec<_> = entries.into_iter().flatten().collect();
        let some_unreadable = records.len() < total;
        Ok((records, some_unreadable))
    }
}

pub(super) fn reported(entries: Vec<Entry>) -> Result<Vec<Entry>> {
    let mut tally = Tally::default();
    entries.iter().for_each(|entry| tally.add(entry.as_ref().err()));
    tally.finish()?;
    Ok(entries)
}

/// Counts records as they are read, and reports the bad ones.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) read: usize,
    pub(super) unreadable: usize,
    unnamed: usize,
}

impl Tally {
    pub(super) fn add(&mut self, problem: Option<&Unreadable>) {
        let Some(problem) = problem else {
            self.read += 1;
            return;
        };
        self.unreadable += 1;
        if self.unreadable <= MOST_NAMED || problem.ends_its_file() {
            say(&format!("unreadable: {problem}"));
        } else {
            self.unnamed += 1;
        }
    }

    pub(super) fn finish(&self) -> Result<()> {
        if self.unnamed > 0 {
            say(&format!("and {} more unreadable", self.unnamed));
        }
        if self.read == 0 {
            return Err(invalid!(
                "the input holds no readable transcript; docs/formats.md lists the formats"
            ));
        }
        Ok(())
    }
}
