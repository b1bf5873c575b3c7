//! `auditor rate labels` and `auditor rate reasoning`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Args, value_parser};

use crate::{
    Policy, Result,
    cli::{
        Exit,
        input::{InputFormat, Inputs, readable},
        labels::LabelFlags,
        terminal::{say, terminal},
        usage,
    },
    curate::study::{ReasoningInput, Source, Study, StudyOptions},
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
        let options = self.study.options();
        let study = Study::of_labels(&records, &policy, &options);
        write(&study, &options)?;
        let unlabelled = study.unlabelled_items();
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
    /// Runs from `auditor judge`, or memories from `auditor memory build`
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
        let sources: Vec<_> = paths.iter().map(|path| Source::read(path)).collect::<Result<_>>()?;
        let mut records = Vec::new();
        if !input.is_empty() {
            records =
                readable(crate::read(&input)?.in_format(format.format()).reporting_to(terminal()))?;
        }
        let options = flags.options();
        let study = Study::of_reasoning(&ReasoningInput { sources, records }, &options)?;
        write(&study, &options)?;
        let revealing = study.items_mentioning_precedents();
        if paths.len() > 1 && revealing > 0 {
            say(&format!(
                "warning: the reasoning of {} mentions precedents, which may reveal its run to the raters",
                count(revealing, "item")
            ));
        }
        Ok(Exit::Done)
    }
}

#[derive(Args)]
struct StudyFlags {
    /// A new folder for the key, the sheets and the raters' guide
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// How many sheets to write, each shuffled differently
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=200))]
    raters: u16,
    /// Take a sample of this many transcripts
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// The seed for sampling and shuffling
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl StudyFlags {
    fn options(&self) -> StudyOptions {
        StudyOptions {
            folder: self.output.clone(),
            raters: self.raters.into(),
            limit: self.limit.map_or(usize::MAX, NonZeroUsize::get),
            seed: self.seed,
        }
    }
}

fn write(study: &Study, options: &StudyOptions) -> Result<()> {
    let paths = study.write(options)?;
    say(&format!(
        "wrote {} of {} to {}. Give each rater one, and guide.md.\n\
         Keep {} from them; `auditor rate score` needs it.",
        count(options.raters, "sheet"),
        count(study.key.items.len(), "item"),
        paths.sheets.display(),
        paths.key.display(),
    ));
    let truncated = study.truncated_items();
    if truncated > 0 {
        say(&format!("warning: {} too long for a cell, and cut", count(truncated, "item")));
    }
    Ok(())
}
