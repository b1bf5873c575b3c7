//! `auditor curate label`.

use std::{path::PathBuf, slice};

use clap::Args;

use super::{RecordFlags, warn};
use crate::{
    Result,
    cli::{
        Exit,
        terminal::{say, terminal},
    },
    curate::review::{Applied, Review},
    text::count,
};

/// Give records the labels on a reviewed sheet
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate label pool.jsonl --sheet review.csv -o labelled.jsonl

The columns label, ambiguous, strict, lenient and reason are read. A record with none of them filled
in keeps its label.")]
pub(in crate::cli) struct Label {
    #[command(flatten)]
    io: RecordFlags,
    /// The sheet from `auditor curate suggest`, or any other sheet of labels
    #[arg(long, value_name = "FILE")]
    sheet: PathBuf,
    /// Give unlabelled records the model's suggestion, and mark them as model-labelled
    #[arg(long)]
    accept_suggestions: bool,
}

impl Label {
    pub(super) fn run(self) -> Result<Exit> {
        let review = Review::read(&self.sheet, self.accept_suggestions, &*terminal())?;
        let mut records = self.io.read(slice::from_ref(&self.sheet))?;
        let applied = review.apply(&mut records, &*terminal())?;
        warn(&applied.unmatched, "row", "with no matching record");
        warn(&review.unfinished_rows(), "row", "with a remark but no label");
        review.require_labels(&applied)?;
        self.io.write(&records)?;
        let Applied { reviewed, overruled, accepted, by_standard, .. } = applied;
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
