//! `auditor convert`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{
    Exit,
    input::Inputs,
    terminal::{say, terminal},
};
use crate::{
    Record, Result,
    input::{formats::write_assebench, nothing_readable, warn_if_unreadable},
    output::{Output, json_line, refuse_overwriting_input},
    text::count,
};

/// Rewrite transcripts as JSON Lines, which every command reads
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor convert logs/ -o transcripts.jsonl
  auditor convert run.eval --to assebench -o dataset.json")]
pub(super) struct Convert {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The shape to write
    #[arg(long, value_name = "SHAPE", default_value = "auditor")]
    to: Shape,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Shape {
    /// One transcript a line, with nothing lost
    Auditor,
    /// A JSON array, as ASSEBench and R-Judge have it
    Assebench,
}

impl Shape {
    fn write(self, record: &Record, is_first: bool, output: &mut Output) -> Result<()> {
        if self == Self::Auditor {
            return output.line(record);
        }
        output.write(if is_first { b"[\n" } else { b",\n" })?;
        output.write(json_line(&write_assebench(record))?.trim_end().as_bytes())
    }
}

impl Convert {
    pub(super) fn run(self) -> Result<Exit> {
        refuse_overwriting_input(&self.inputs.inputs, self.output.as_deref())?;
        let reader = self.inputs.reader()?;
        let mut output = Output::create(self.output.as_deref())?;
        let mut converted = 0;
        let mut unreadable = 0;
        for entry in reader {
            warn_if_unreadable(&entry, &*terminal());
            match entry {
                Ok(record) => {
                    self.to.write(&record, converted == 0, &mut output)?;
                    converted += 1;
                }
                Err(_) => unreadable += 1,
            }
        }
        if converted == 0 {
            return Err(nothing_readable());
        }
        if self.to == Shape::Assebench {
            output.write(b"\n]\n")?;
        }
        output.finish()?;
        say(&format!("converted {}; {unreadable} unreadable", count(converted, "transcript")));
        Ok(Exit::Done)
    }
}
