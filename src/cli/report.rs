//! `auditor report`, and the flags for runs and transcripts that `serve` shares.

use std::path::PathBuf;

use clap::Args;

use super::{
    Exit,
    compare::PairingFlags,
    flags::ModelFlags,
    input::InputFormat,
    labels::LabelFlags,
    session::Session,
    terminal::{say, terminal},
    usage,
};
use crate::{
    Memory, Progress, Record, Result, RunContext,
    findings::Findings,
    output::{Output, refuse_overwriting_input},
    text::count,
    transcript::by_hash,
    web::{PageOptions, ReportData, Sources, report_page},
};

/// Write one HTML file to read runs in: findings and rates, a queue of transcripts, a comparison and a map
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor report run.jsonl --input runs/ --memory memory.json -o report.html
  auditor report strict.jsonl lenient.jsonl --input runs/ --price 2,8 -o report.html
  auditor report old.jsonl new.jsonl --pair-on task --model gpt-4.1 -o report.html

The file holds the transcripts in full. A --model names the findings, as in `auditor findings`;
auditor.toml gives this command one only under [report]. --price also prices the runs.")]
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
    #[command(flatten)]
    tasks: PairingFlags,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    model: ModelFlags,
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
        let records = self.sources.records(&mut sources)?;
        self.labels.apply_to_runs(&mut sources.runs)?;
        let pair_on = self.tasks.fields(&sources.runs)?;
        let memories: Vec<_> = self.memory.iter().map(Memory::open).collect::<Result<_>>()?;
        let work = async |context: &RunContext| {
            let transcripts = by_hash(&records);
            let findings = Some(Findings::of(context, &sources.runs, &transcripts).await?);
            let page =
                PageOptions { memories: &memories, price: self.model.price, pair_on, findings };
            ReportData::new(&[], sources.runs, transcripts, page).await
        };
        Session::start(&self.model, None, None)?.run(work, |data| self.write(&data)).await
    }

    fn write(&self, data: &ReportData) -> Result<Exit> {
        warn_of_gaps(data);
        let mut output = Output::create(self.output.as_deref())?;
        output.write(report_page(data)?.as_bytes())?;
        output.finish()?;
        self.output.as_ref().inspect(|path| say(&format!("wrote {}", path.display())));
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

    pub(super) fn records(&self, sources: &mut Sources) -> Result<Vec<Record>> {
        sources.records(self.format.format(), terminal())
    }
}

pub(super) fn warn_of_gaps(data: &ReportData) {
    data.warnings().for_each(|warning| terminal().warn(warning));
    for (missing, noun, advice) in [
        (data.missing_transcripts(), "transcript", "name the files that were judged with --input"),
        (data.missing_precedents(), "precedent", "name the run's --memory"),
    ] {
        if missing > 0 {
            say(&format!("warning: {} cannot be shown; {advice}", count(missing, noun)));
        }
    }
}
