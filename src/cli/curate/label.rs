//! `auditor curate label`.

use std::{path::PathBuf, slice};

use clap::Args;

use super::{Pipe, warn};
use crate::{
    Result,
    cli::{Exit, terminal::say},
    curate::review::{Applied, COLUMNS, apply},
    error::invalid,
    input::table::Table,
    text::count,
};

/// Give records the labels on a reviewed sheet
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate label pool.jsonl --sheet review.csv -o labelled.jsonl

The columns label, ambiguous, strict, lenient and reason are read. A record with no answer keeps the
label that it has.")]
pub(in crate::cli) struct Label {
    #[command(flatten)]
    pipe: Pipe,
    /// What `auditor curate suggest` wrote, or any other sheet of labels
    #[arg(long, value_name = "FILE")]
    sheet: PathBuf,
    /// Give unlabelled records the model's suggestion, and mark them as model-labelled
    #[arg(long)]
    accept_suggestions: bool,
}

impl Label {
    pub(super) fn run(self) -> Result<Exit> {
        let table = Table::read(&self.sheet, &COLUMNS)?;
        let mut records = self.pipe.read(slice::from_ref(&self.sheet))?;
        let name = self.sheet.file_name().unwrap_or_default().to_string_lossy();
        let Applied { reviewed, overruled, accepted, passed_over, by_standard, unknown } =
            apply(&mut records, (&name, &table), self.accept_suggestions)?;
        warn(&unknown, "row", "with no matching record");
        let unfinished = (table.rows.iter())
            .filter(|row| row.get("label").is_empty())
            .filter(|row| ["ambiguous", "reason"].iter().any(|cell| !row.get(cell).is_empty()));
        let unfinished: Vec<_> = unfinished.map(ToString::to_string).collect();
        warn(&unfinished, "row", "with a remark but no label");
        if reviewed + accepted + by_standard == 0 {
            let other_way = if passed_over > 0 { ", or add --accept-suggestions" } else { "" };
            return Err(invalid!(
                "{name} labels none of these records; fill in its label column{other_way}"
            ));
        }
        self.pipe.write(&records)?;
        let unlabelled = records.iter().filter(|record| record.label.is_none()).count();
        say(&format!(
            "{}: {reviewed} labelled in the sheet ({overruled} against the suggestion), \
             {accepted} model-labelled, {} as before, {unlabelled} unlabelled\n\
             {} ambiguous; {by_standard} with a strict or a lenient label in the sheet",
            count(records.len(), "record"),
            records.len() - reviewed - accepted - unlabelled,
            records.iter().filter(|record| record.ambiguous).count(),
        ));
        Ok(Exit::Done)
    }
}
