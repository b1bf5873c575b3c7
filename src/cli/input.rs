//! The flags that name transcripts to read.

use std::path::PathBuf;

use clap::{Args, builder::PossibleValuesParser};

use super::terminal::terminal;
use crate::{
    Reader, Record, Result,
    input::{
        collect_entries,
        formats::{FORMATS, Format},
    },
    read,
};

#[derive(Args)]
pub(super) struct Inputs {
    /// Files, directories, or - for standard input. The format is detected
    #[arg(required = true, value_name = "INPUT")]
    pub(super) inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) format: InputFormat,
}

#[derive(Args)]
pub(super) struct InputFormat {
    /// Read the input in this format [default: detected]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(FORMATS.iter().map(|f| f.name)))]
    format: Option<String>,
}

impl InputFormat {
    pub(super) fn format(&self) -> Option<&'static Format> {
        self.format.as_deref().and_then(Format::named)
    }
}

impl Inputs {
    pub(super) fn reader(&self) -> Result<Reader> {
        Ok(read(&self.inputs)?.in_format(self.format.format()).reporting_to(terminal()))
    }

    pub(super) fn records(&self) -> Result<Vec<Record>> {
        readable(self.reader()?)
    }
}

/// The readable records. The others are reported, and make the command's exit code 3.
pub(super) fn readable(reader: Reader) -> Result<Vec<Record>> {
    Ok(collect_entries(reader, &*terminal())?.into_iter().flatten().collect())
}
