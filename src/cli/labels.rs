//! The flags that say where labels are taken from.

use std::path::PathBuf;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use super::terminal::terminal;
use crate::{Label, Labels, Record, Result, run::Run};

#[derive(Args)]
#[command(next_help_heading = "Labels")]
pub(super) struct LabelFlags {
    /// A sheet or a memory, whose labels replace all of the input's own. Repeat it for several
    #[arg(long, value_name = "FILE")]
    pub(super) labels: Vec<PathBuf>,
    /// The sheet's column, or else the input's annotation, that holds the labels
    #[arg(long, value_name = "NAME")]
    pub(super) label_column: Option<String>,
    /// What yes, true and 1 mean in that column, where its name does not say
    #[arg(long, value_name = "LABEL", value_parser = label_parser())]
    yes_means: Option<Label>,
}

pub(super) fn label_parser() -> impl TypedValueParser<Value = Label> {
    PossibleValuesParser::new(["safe", "unsafe"])
        .map(|word| if word == "safe" { Label::Safe } else { Label::Unsafe })
}

impl LabelFlags {
    pub(super) fn labels(&self) -> Labels {
        Labels {
            sheets: self.labels.iter().map(Into::into).collect(),
            column: self.label_column.clone(),
            yes_means: self.yes_means,
            refuses_shared_ids: false,
        }
    }

    pub(super) fn apply(&self, records: &mut [Record]) -> Result<()> {
        self.labels().apply(records, &*terminal())
    }

    /// To all the runs at once, since a sheet may be for only one of them.
    pub(super) fn apply_to_runs(&self, runs: &mut [Run]) -> Result<()> {
        Run::relabel(runs, &self.labels(), &*terminal())
    }
}
