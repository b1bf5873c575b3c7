//! `auditor report`, and the gathering of runs and transcripts that `serve` shares.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::Args;

use super::{
    Exit,
    flags::price,
    input::{InputFormat, reported},
    labels::Labels,
    memory,
    output::{Output, refuse_overwriting_input},
    terminal::say,
    usage,
};
use crate::{
    Price, Record, Result, read_run,
    text::count,
    web::{ReportData, Run, report_page},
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
    sources: Sources,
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
    labels: Labels,
}

#[derive(Args)]
pub(super) struct Sources {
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
        let mut runs = self.sources.runs()?;
        let inputs = self.sources.inputs(&runs);
        let read = [&self.sources.runs, &inputs, &self.memory, &self.labels.labels];
        refuse_overwriting_input(read.into_iter().flatten(), self.output.as_deref())?;
        for run in &mut runs {
            self.labels.apply(&mut run.verdicts)?;
        }
        let memories: Vec<_> =
            self.memory.iter().map(|name| memory::open(name)).collect::<Result<_>>()?;
        let records = self.sources.records(&inputs)?;
        let data = ReportData::new(&[], runs, &records, &memories, self.price).await?;
        warn_of_gaps(&data);

        let mut output = Output::create(self.output.as_deref())?;
        output.write(report_page(&data)?.as_bytes())?;
        output.finish()?;
        self.output.inspect(|path| say(&format!("wrote {}", path.display())));
        Ok(Exit::Done)
    }
}

impl Sources {
    pub(super) fn runs(&self) -> Result<Vec<Run>> {
        let run = |path: &PathBuf| {
            let verdicts = read_run(path).inspect_err(|_| {
                if path.exists() {
                    say("runs come first, and transcripts after --input");
                }
            })?;
            Ok(Run { name: self.name_of(path), verdicts })
        };
        self.runs.iter().map(run).collect()
    }

    /// The file's name, or its whole path where another run has that name.
    fn name_of(&self, path: &Path) -> String {
        let namesakes = self.runs.iter().filter(|other| other.file_name() == path.file_name());
        let name = path.file_name().filter(|_| namesakes.count() == 1);
        name.unwrap_or(path.as_os_str()).display().to_string()
    }

    pub(super) fn inputs(&self, runs: &[Run]) -> Vec<PathBuf> {
        if !self.input.is_empty() {
            return self.input.clone();
        }
        let sources = runs.iter().flat_map(|run| &run.verdicts).map(|verdict| &verdict.source);
        let files: BTreeSet<_> = sources.filter_map(|source| file_of(source)).collect();
        files.into_iter().map(PathBuf::from).collect()
    }

    pub(super) fn records(&self, inputs: &[PathBuf]) -> Result<Vec<Record>> {
        let mut entries: Vec<_> = self.format.read(inputs)?.collect();
        // Files that were only guessed at may hold anything by now.
        if !self.input.is_empty() {
            entries = reported(entries)?;
        }
        Ok(entries.into_iter().flatten().collect())
    }
}

/// A source is a file's name, and then perhaps a place such as `:3` or `, record 3`.
fn file_of(source: &str) -> Option<&str> {
    let ends = source.rmatch_indices([':', ',']).map(|(end, _)| end);
    let mut names = std::iter::once(source.len()).chain(ends).map(|end| &source[..end]);
    names.find(|name| Path::new(name).is_file())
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
