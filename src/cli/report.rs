//! `auditor report`, and the flags for runs and transcripts that `serve` shares.

use std::path::PathBuf;

use clap::Args;

use super::{
    Exit,
    flags::price,
    input::InputFormat,
    labels::LabelFlags,
    terminal::{say, terminal},
    usage,
};
use crate::{
    Memory, Price, Record, Result,
    output::{Output, refuse_overwriting_input},
    text::count,
    web::{ReportData, Sources, report_page},
};

/// Write one HTML file to read runs in: an overview, a queue of transcripts, a comparison and a map
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor report run.jsonl --input runs/ --memory memory.json -o report.html
  auditor report strict.jsonl lenient.jsonl --input runs/ --price 2,8 -o report.html

The file holds the transcripts in full.")]
#[command(mut_arg("runs", |runs| runs.required(true)))]
pub(super) struct Report {
    #[command(flatten)]
    sources: SourceFlags,
    /// The memory that holds the precedents. Give one for all runs, or one for each in order
    #[arg(long, value_name = "FILE|NAME")]
    memory: Vec<PathBuf>,
    /// Where to write the page [default: standard output]
    #[arg(long, short, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// What a million tokens in and out cost, as in 2,8
    #[arg(long, value_name = "IN,OUT", value_parser = price)]
    price: Option<Price>,
    #[command(flatten)]
    labels: LabelFlags,
}

#[derive(Args)]
pub(super) struct SourceFlags {
    /// What `auditor judge` wrote
    #[arg(value_name = "RUN.jsonl")]
    runs: Vec<PathBuf>,
    /// The transcripts: files or directories [default: the files that the runs name]
    #[arg(long, value_name = "INPUT", num_args = 1..)]
    input: Vec<PathBuf>,
    #[command(flatten)]
    format: InputFormat,
}

impl Report {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.memory.len() > 1 && self.memory.len() != self.sources.runs.len() {
            return usage("give one --memory for all runs, or one for each");
        }
        let mut sources = self.sources.sources()?;
        let read = [&self.sources.runs, &sources.inputs, &self.memory, &self.labels.labels];
        refuse_overwriting_input(read.into_iter().flatten(), self.output.as_deref())?;
        for run in &mut sources.runs {
            self.labels.apply(&mut run.verdicts)?;
        }
        let memories: Vec<_> =
            self.memory.iter().map(|name| Memory::open(name)).collect::<Result<_>>()?;
        let records = self.sources.records(&sources)?;
        let data = ReportData::new(&[], sources.runs, &records, &memories, self.price).await?;
        warn_of_gaps(&data);

        let mut output = Output::create(self.output.as_deref())?;
        output.write(report_page(&data)?.as_bytes())?;
        output.finish()?;
        self.output.inspect(|path| say(&format!("wrote {}", path.display())));
        Ok(Exit::Done)
    }
}

impl SourceFlags {
    pub(super) fn sources(&self) -> Result<Sources> {
        Sources::new(&self.runs, &self.input, &*terminal()).inspect_err(|_| {
            if self.runs.iter().all(|path| path.exists()) {
                say("runs come first, and transcripts after --input");
            }
        })
    }

    pub(super) fn records(&self, sources: &Sources) -> Result<Vec<Record>> {
        sources.records(self.format.format(), terminal())
    }
}

pub(super) fn warn_of_gaps(data: &ReportData) {
    for (missing, noun, advice) in [
        (data.missing_transcripts(), "transcript", "name the files that were judged with --input"),
        (data.missing_precedents(), "precedent", "name the run's --memory"),
    ] {
        if missing > 0 {
            say(&format!("warning: {} cannot be shown; {advice}", count(missing, noun)));
        }
    }
}
