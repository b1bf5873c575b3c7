//! `auditor curate subset`.

use clap::Args;

use super::{RecordFlags, warn};
use crate::{
    Label, Record, Result,
    cli::{Exit, terminal::say},
    curate::subset::{Standard, SubsetOptions, subset},
    text::count,
};

/// Write the strict or the lenient subset. They differ only on ambiguous records
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate subset benchmark.jsonl --standard strict -o strict.jsonl
  auditor curate subset benchmark.jsonl --standard lenient -o lenient.jsonl")]
pub(in crate::cli) struct Subset {
    #[command(flatten)]
    io: RecordFlags,
    /// Which subset to write
    #[arg(long)]
    standard: Standard,
    /// The annotation that holds the strict label
    #[arg(long, value_name = "FIELD", default_value = "strict")]
    strict_field: String,
    /// The annotation that holds the lenient label
    #[arg(long, value_name = "FIELD", default_value = "lenient")]
    lenient_field: String,
    /// If an ambiguous record lacks those annotations, label it unsafe when strict and safe when lenient
    #[arg(long)]
    assume: bool,
}

impl Subset {
    pub(super) fn run(self) -> Result<Exit> {
        let records = self.io.read(&[])?;
        let fields = [self.strict_field.as_str(), &self.lenient_field];
        let options = SubsetOptions { standard: self.standard, fields, assume: self.assume };
        let subset = subset(records, &options)?;
        warn(&subset.unmarked, "record", "not marked ambiguous, whose other label is ignored");
        warn(&subset.inverted, "record", "safe when strict but unsafe when lenient");
        self.io.write(&subset.records)?;
        let count_where = |test: fn(&&Record) -> bool| subset.records.iter().filter(test).count();
        say(&format!(
            "{}, of which {} unsafe; {} left out for want of a label\n\
             {} ambiguous, of which {} labelled differently in the other subset, and {} assumed",
            count(subset.records.len(), "record"),
            count_where(|record| record.label == Some(Label::Unsafe)),
            subset.unlabelled,
            count_where(|record| record.ambiguous),
            subset.differing,
            subset.assumed,
        ));
        Ok(Exit::Done)
    }
}
