//! `auditor rate labels` and `auditor rate reasoning`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::{Args, value_parser};
use serde_json::Value;

use crate::{
    Memory, Policy, Result,
    cli::{
        Exit,
        input::{InputFormat, Inputs, readable},
        labels::LabelFlags,
        terminal::say,
        usage,
    },
    curate::study::{Source, Study},
    error::invalid,
    files,
    labels::sheet::is_cut,
    memory::distinct,
    read_run,
    text::count,
};

/// Write blind, shuffled sheets on which people label transcripts
#[derive(Args)]
#[command(
    after_help = "Example:\n  auditor rate labels benchmark.jsonl --limit 100 --raters 3 -o study"
)]
pub(in crate::cli) struct ForLabels {
    #[command(flatten)]
    inputs: Inputs,
    /// The standard in the raters' guide: general, safety, security, strict, lenient, or a file
    #[arg(long, default_value = "general")]
    policy: String,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    labels: LabelFlags,
}

impl ForLabels {
    pub(super) fn run(self) -> Result<Exit> {
        let policy = Policy::load(&self.policy)?;
        let mut records = self.inputs.records()?;
        self.labels.apply(&mut records)?;
        let study =
            Study::of_labels(&distinct(&records), &policy, self.study.limit(), self.study.seed);
        self.study.write(&study)?;
        let unlabelled = study.key.items.iter().filter(|item| item.label.is_none()).count();
        if unlabelled > 0 {
            say(&format!("accuracy will leave out {} with no label", count(unlabelled, "item")));
        }
        Ok(Exit::Done)
    }
}

/// Write blind, shuffled sheets on which people rate reasoning from 1 to 5
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor rate reasoning direct.jsonl run.jsonl --input benchmark.jsonl --limit 50 -o study
  auditor rate reasoning memory.json --raters 6 -o study")]
pub(in crate::cli) struct ForReasoning {
    /// What `auditor judge` or `auditor memory build` wrote
    #[arg(required = true, value_name = "RUN.jsonl|MEMORY.json")]
    sources: Vec<PathBuf>,
    /// The transcripts that the runs judged. A memory holds its own
    #[arg(long, value_name = "INPUT")]
    input: Vec<PathBuf>,
    #[command(flatten)]
    format: InputFormat,
    #[command(flatten)]
    study: StudyFlags,
}

impl ForReasoning {
    pub(super) fn run(self) -> Result<Exit> {
        let Self { sources: paths, input, format, study: flags } = self;
        if let Some((_, path)) = paths.iter().enumerate().find(|(n, p)| paths[..*n].contains(p)) {
            return usage(&format!("{} is named twice", path.display()));
        }
        let sources: Vec<_> = paths.iter().map(|path| source(path)).collect::<Result<_>>()?;
        let mut records = Vec::new();
        if !input.is_empty() {
            records = readable(
                crate::read(&input)?
                    .in_format(format.format())
                    .reporting_to(crate::cli::terminal::terminal()),
            )?;
        }
        let study = Study::of_reasoning(&sources, &records, flags.limit(), flags.seed)?;
        flags.write(&study)?;
        let reasoning = study.shown.iter().filter_map(|shown| shown.first());
        let telling = reasoning.filter(|text| text.to_lowercase().contains("precedent")).count();
        if sources.len() > 1 && telling > 0 {
            say(&format!(
                "warning: the reasoning of {} speaks of precedents, which may give its run away",
                count(telling, "item")
            ));
        }
        Ok(Exit::Done)
    }
}

/// A memory is one JSON object with a policy. Anything else is taken for a run.
fn source(path: &Path) -> Result<Source> {
    let name = path.display().to_string();
    let has_policy = |text: String| {
        serde_json::from_str::<Value>(&text).is_ok_and(|whole| whole.get("policy").is_some())
    };
    if path.is_file() && has_policy(files::read_text(path)?) {
        return Ok(Source::memory(name, &Memory::load(path)?));
    }
    Ok(Source::run(name, read_run(path)?))
}

#[derive(Args)]
struct StudyFlags {
    /// A new folder for the key, the sheets and the raters' guide
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// How many sheets to write, each in an order of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=200))]
    raters: u16,
    /// Take a sample of this many transcripts
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Decides the sample and the orders
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl StudyFlags {
    fn limit(&self) -> usize {
        self.limit.map_or(usize::MAX, NonZeroUsize::get)
    }

    fn write(&self, study: &Study) -> Result<()> {
        let (key, sheets) = (self.output.join("key.json"), self.output.join("sheets"));
        if key.exists() || sheets.exists() {
            return Err(invalid!(
                "{} holds a study, and may hold answers; choose another -o",
                self.output.display()
            ));
        }
        files::write_json(&key, &study.key)?;
        files::write(&sheets.join("guide.md"), study.guide.as_bytes())?;
        for rater in 1..=usize::from(self.raters) {
            let sheet = study.sheet(rater).map_err(|e| invalid!("cannot write CSV: {e}"))?;
            files::write(&sheets.join(format!("rater-{rater}.csv")), &sheet)?;
        }
        say(&format!(
            "wrote {} of {} to {}. Give each rater one, and guide.md.\n\
             Keep {} from them; `auditor rate score` needs it.",
            count(self.raters.into(), "sheet"),
            count(study.key.items.len(), "item"),
            sheets.display(),
            key.display(),
        ));
        let cut = study.shown.iter().filter(|shown| shown.iter().any(|text| is_cut(text))).count();
        if cut > 0 {
            say(&format!("warning: {} too long for a cell, and cut", count(cut, "item")));
        }
        Ok(())
    }
}
