//! `auditor curate allocate` and `auditor curate screen`.

use std::{cmp::Reverse, num::NonZeroUsize};

use clap::Args;

use super::RecordFlags;
use crate::{
    Record, Result,
    cli::{Exit, terminal::say},
    curate::{
        annotation::counts,
        sample::{Allocation, Sample, Screening},
    },
    table::table,
    text::count,
};

/// How many values of one field a summary lists.
const MAX_LISTED_VALUES: usize = 30;

/// Keep the same number of runs from each model
#[derive(Args)]
#[command(after_help = "Example:\n  auditor curate allocate valid.jsonl --each 500 -o pool.jsonl")]
pub(in crate::cli) struct Allocate {
    #[command(flatten)]
    io: RecordFlags,
    /// The annotation whose values get equal shares
    #[arg(long, value_name = "FIELD", default_value = "model")]
    across: String,
    /// How many runs to keep of each [default: as many as the rarest has]
    #[arg(long, value_name = "N")]
    each: Option<NonZeroUsize>,
    /// Also spread the runs evenly over this annotation, such as their task
    #[arg(long, value_name = "FIELD")]
    spread: Vec<String>,
    /// The seed for breaking ties between runs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Allocate {
    pub(super) fn run(self) -> Result<Exit> {
        let Self { io, across, each, spread, seed } = self;
        let records = io.read(&[])?;
        let sample = Allocation { across, each, spread, seed }.sample(&records)?;
        write_sample(&io, &records, &sample)?;
        Ok(Exit::Done)
    }
}

/// Choose a subset that is balanced across the labels and the taxonomy
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate screen labelled.jsonl --size 400 --prefer-ambiguous -o benchmark.jsonl")]
pub(in crate::cli) struct Screen {
    #[command(flatten)]
    io: RecordFlags,
    /// How many records to keep [default: twice as many as have the rarer label]
    #[arg(long, value_name = "N")]
    size: Option<NonZeroUsize>,
    /// Spread the records evenly over this annotation [default: the taxonomy's fields]
    #[arg(long, value_name = "FIELD")]
    spread: Vec<String>,
    /// Within each label, take the ambiguous records first
    #[arg(long)]
    prefer_ambiguous: bool,
    /// The seed for breaking ties between records
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Screen {
    pub(super) fn run(self) -> Result<Exit> {
        let Self { io, size, spread, prefer_ambiguous, seed } = self;
        let records = io.read(&[])?;
        let screened = Screening { size, spread, prefer_ambiguous, seed }.sample(&records)?;
        if let Some(even_size) = screened.exceeded_even_size {
            say(&format!("warning: the labels are even only up to --size {even_size}"));
        }
        if !screened.is_spread {
            say("no record has a category, so only the labels are balanced; see --spread");
        }
        write_sample(&io, &records, &screened.sample)?;
        Ok(Exit::Done)
    }
}

fn write_sample(io: &RecordFlags, records: &[Record], sample: &Sample<'_>) -> Result<()> {
    let Sample { kept, fields } = sample;
    io.write(kept.iter().copied())?;
    say(&format!("kept {} of {}", kept.len(), count(records.len(), "record")));
    for field in fields {
        say(&format!("\n{}", counts_table(field, records, kept).trim_end()));
    }
    Ok(())
}

/// A table of how many records had each value, and how many were kept.
fn counts_table(field: &str, records: &[Record], kept: &[&Record]) -> String {
    let after = counts(kept.iter().copied(), field);
    let mut rows: Vec<_> = (counts(records, field).into_iter())
        .map(|(value, read)| (after.get(&value).copied().unwrap_or(0), read, value))
        .collect();
    rows.sort_by_key(|&(_, read, _)| Reverse(read));
    let totals = |rows: &[(usize, usize, String)]| {
        rows.iter().fold((0, 0), |(kept, read), row| (kept + row.0, read + row.1))
    };
    let (kept_with, read_with) = totals(&rows);
    if rows.len() > MAX_LISTED_VALUES {
        let others = rows.split_off(MAX_LISTED_VALUES - 1);
        let (kept, read) = totals(&others);
        rows.push((kept, read, format!("({} others)", others.len())));
    }
    if read_with < records.len() {
        rows.push((kept.len() - kept_with, records.len() - read_with, "(none)".into()));
    }
    let rows =
        rows.into_iter().map(|(kept, read, value)| [value, read.to_string(), kept.to_string()]);
    table([[field, "read", "kept"].map(String::from)].into_iter().chain(rows))
}
