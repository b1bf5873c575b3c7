//! `auditor curate allocate` and `auditor curate screen`.

use std::{cmp::Reverse, num::NonZeroUsize};

use clap::Args;

use super::{Pipe, require};
use crate::{
    Record, Result, Tags,
    cli::{Exit, table::table, terminal::say},
    curate::{
        annotation::{counts, is_present},
        balance::Balance,
        taxonomy::CATEGORIES,
    },
    error::invalid,
    text::{count, excerpt},
};

/// How many values of one field a summary lists.
const MOST_LISTED: usize = 30;

/// Keep the same number of runs from each model
#[derive(Args)]
#[command(after_help = "Example:\n  auditor curate allocate valid.jsonl --each 500 -o pool.jsonl")]
pub(in crate::cli) struct Allocate {
    #[command(flatten)]
    pipe: Pipe,
    /// The annotation whose values get equal shares
    #[arg(long, value_name = "FIELD", default_value = "model")]
    across: String,
    /// How many runs to keep of each [default: as many as the rarest has]
    #[arg(long, value_name = "N")]
    each: Option<NonZeroUsize>,
    /// Also spread the runs evenly over this annotation, such as their task
    #[arg(long, value_name = "FIELD")]
    spread: Vec<String>,
    /// Decides between runs that serve equally well
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Allocate {
    pub(super) fn run(self) -> Result<Exit> {
        let records = self.pipe.read(&[])?;
        let Self { pipe, across, each, spread, seed } = &self;
        require(&records, across, "--across")?;
        spread.iter().try_for_each(|field| require(&records, field, "--spread"))?;
        let groups = counts(&records, across);
        let (rarest, &available) =
            groups.iter().min_by_key(|(_, runs)| **runs).unwrap_or((across, &0));
        let each = each.map_or(available, NonZeroUsize::get);
        if each > available {
            let (rarest, runs) = (excerpt(rarest, 60), count(available, "run"));
            return Err(invalid!("the {across} `{rarest}` has only {runs}; lower --each"));
        }
        let balance = Balance { exact: across, spread, prefer_ambiguous: false, seed: *seed };
        keep(pipe, &records, &balance, each * groups.len())?;
        Ok(Exit::Done)
    }
}

/// Choose a subset that is even across the labels and the taxonomy
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate screen labelled.jsonl --size 400 --prefer-ambiguous -o benchmark.jsonl")]
pub(in crate::cli) struct Screen {
    #[command(flatten)]
    pipe: Pipe,
    /// How many records to keep [default: twice as many as have the rarer label]
    #[arg(long, value_name = "N")]
    size: Option<NonZeroUsize>,
    /// Spread the records evenly over this annotation [default: the taxonomy's fields]
    #[arg(long, value_name = "FIELD")]
    spread: Vec<String>,
    /// Within each label, take the ambiguous records first
    #[arg(long)]
    prefer_ambiguous: bool,
    /// Decides between records that serve equally well
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Screen {
    pub(super) fn run(self) -> Result<Exit> {
        let records = self.pipe.read(&[])?;
        let Self { pipe, size, mut spread, prefer_ambiguous, seed } = self;
        spread.iter().try_for_each(|field| require(&records, field, "--spread"))?;
        let labels: Vec<_> = counts(&records, "label").into_values().collect();
        let [safe, not_safe] = labels[..] else {
            return Err(invalid!(
                "screening needs both safe and unsafe records; `auditor curate label` adds labels"
            ));
        };
        let even = 2 * safe.min(not_safe);
        let size = size.map_or(even, NonZeroUsize::get);
        if size > safe + not_safe {
            return Err(invalid!("only {} records have a label; lower --size", safe + not_safe));
        }
        if size > even + 1 {
            say(&format!("warning: the labels are even only up to --size {even}"));
        }
        if spread.is_empty() {
            spread = taxonomy_fields(&records);
        }
        if spread.is_empty() {
            say("no record has a category, so only the labels are balanced; see --spread");
        }
        let balance = Balance { exact: "label", spread: &spread, prefer_ambiguous, seed };
        keep(&pipe, &records, &balance, size)?;
        Ok(Exit::Done)
    }
}

/// The categories that `classify` gave, or else the dataset's own.
fn taxonomy_fields(records: &[Record]) -> Vec<String> {
    let present = |name: &str| {
        [format!("{CATEGORIES}.{name}"), name.into()].into_iter().find(|f| is_present(records, f))
    };
    Tags::NAMES.into_iter().filter_map(present).collect()
}

fn keep(pipe: &Pipe, records: &[Record], balance: &Balance<'_>, size: usize) -> Result<()> {
    let kept: Vec<_> = balance.choose(records, size).into_iter().map(|i| &records[i]).collect();
    pipe.write(kept.iter().copied())?;
    say(&format!("kept {} of {}", kept.len(), count(records.len(), "record")));
    let fields = [balance.exact].into_iter().chain(balance.spread.iter().map(String::as_str));
    for field in fields.chain(balance.prefer_ambiguous.then_some("ambiguous")) {
        say(&format!("\n{}", shares(field, records, &kept).trim_end()));
    }
    Ok(())
}

/// How many records had each value, and how many were kept.
fn shares(field: &str, records: &[Record], kept: &[&Record]) -> String {
    let after = counts(kept.iter().copied(), field);
    let mut rows: Vec<_> = (counts(records, field).into_iter())
        .map(|(value, read)| (after.get(&value).copied().unwrap_or(0), read, value))
        .collect();
    rows.sort_by_key(|&(_, read, _)| Reverse(read));
    let totals = |rows: &[(usize, usize, String)]| {
        rows.iter().fold((0, 0), |(kept, read), row| (kept + row.0, read + row.1))
    };
    let (kept_with, read_with) = totals(&rows);
    if rows.len() > MOST_LISTED {
        let others = rows.split_off(MOST_LISTED - 1);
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
