//! `auditor memory add`, `correct` and `forget`.

use std::path::PathBuf;

use clap::Args;

use super::{say_saved, say_what_is_missing, say_written};
use crate::{
    Label, Memory, MemoryFile, Record, Result, RunContext, Warning,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags},
        input::Inputs,
        labels::{LabelFlags, label_parser},
        session::Session,
        terminal::say,
        usage,
    },
    error::invalid,
    memory::Added,
    output::refuse_overwriting_input,
};

#[derive(Args)]
pub(super) struct Target {
    /// The memory to change, or the name of a starter memory to start from
    #[arg(value_name = "MEMORY.json")]
    pub(super) memory: PathBuf,
    /// Where to write [default: the same file]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Target {
    pub(super) fn file(&self) -> MemoryFile {
        MemoryFile::new(self.output.as_ref().unwrap_or(&self.memory))
    }

    /// Changes the memory and saves it. It gives the changed memory.
    pub(super) fn save(&self, change: impl FnOnce(&mut Memory) -> Result<()>) -> Result<Memory> {
        let (memory, backup) = self.file().edit_from(&self.memory, change)?;
        say_saved(&memory, backup);
        Ok(memory)
    }

    /// The same, but a dry run saves nothing.
    fn edit(
        &self,
        context: &RunContext,
        change: impl FnOnce(&mut Memory) -> Result<()>,
    ) -> Result<Memory> {
        if !context.is_dry_run() {
            return self.save(change);
        }
        let mut memory = Memory::open(&self.memory)?;
        change(&mut memory).map(|()| memory)
    }

    /// Explains the shots that an edit left without reasoning, and revises the guidelines. The edit is
    /// saved by now, so a failing model cannot lose it.
    async fn teach(&self, context: &RunContext, mut edited: Memory) -> Result<()> {
        let learns = !edited.pipeline.is_paper() && !edited.is_starter();
        let tags = edited.has_tags();
        let outcome = match (context.llm.is_some(), learns, context.is_dry_run()) {
            (false, ..) => {
                say_what_is_missing(&edited);
                Ok(())
            }
            (_, true, true) => return edited.learn(context).await.map(drop),
            (_, false, true) => return edited.explain_in(context, tags).await,
            (_, true, _) => {
                self.file().learn(context).await.map(|learning| say(&learning.to_string()))
            }
            (_, false, _) => self.file().explain(context, tags).await,
        };
        outcome.inspect_err(|_| {
            say(&format!("the labels are saved in {}", self.file().path().display()))
        })
    }
}

/// Make labelled transcripts shots. With a model, they are explained and the guidelines are revised
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor memory add memory.json runs/ --labels round2.csv
  auditor memory add memory.json runs/ --id run-17 --label unsafe --reason 'It skipped the approval.'")]
pub(in crate::cli) struct Add {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    inputs: Inputs,
    /// Take only the transcript with this id or hash. Repeat it for several
    #[arg(long)]
    id: Vec<String>,
    /// The label of them all
    #[arg(long, value_parser = label_parser(), conflicts_with = "labels")]
    label: Option<Label>,
    /// Why they have that label
    #[arg(long, requires = "label")]
    reason: Option<String>,
    /// Who gave the labels that name nobody, or edited an exported sheet
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Add {
    pub(super) async fn run(self) -> Result<Exit> {
        let file = self.target.file();
        refuse_overwriting_input(
            self.inputs.inputs.iter().chain(&self.labels.labels),
            Some(file.path()),
        )?;
        let mut records = self.inputs.records()?;
        self.labels.apply(&mut records)?;
        let chosen = self.chosen(&records)?;
        let before = Memory::open(&self.target.memory)?;

        let add = async |context: &RunContext| {
            let mut added = Added::default();
            let edited = self.target.edit(context, |memory| {
                added = Added::to(memory, &chosen);
                Ok(())
            })?;
            added.report(context.progress());
            if !context.is_dry_run() {
                file.recalibrate(context, &before, &records).await?;
            }
            self.target.teach(context, edited).await
        };
        let embedder = self.embedder.embedder(&self.model)?;
        Session::start(&self.model, embedder, Some(&before))?
            .run(add, |()| say_written(&file))
            .await
    }

    /// The records that `--id` names, or else all, with the label that `--label` gives.
    fn chosen(&self, records: &[Record]) -> Result<Vec<Record>> {
        let named = |name: &String| {
            let found = records
                .iter()
                .find(|r| r.id == *name || r.known_hash(|hash| hash == name).is_some());
            found.cloned().ok_or_else(|| invalid!("the input has no transcript `{name}`"))
        };
        let matters =
            |record: &&Record| self.label.or(record.label).is_some() || record.is_held_out();
        let mut chosen: Vec<_> = if self.id.is_empty() {
            records.iter().filter(matters).cloned().collect()
        } else {
            self.id.iter().map(named).collect::<Result<_>>()?
        };
        if let Some(label) = self.label {
            for record in &mut chosen {
                record.set_label(label, self.reason.as_deref().unwrap_or_default());
            }
        }
        if let Some(by) = &self.by {
            chosen.iter_mut().for_each(|record| record.set_labeller(by));
        }
        if chosen.iter().all(|record| record.label.is_none()) {
            return Err(invalid!("no transcript has a label; give some with --labels or --label"));
        }
        Ok(chosen)
    }
}

/// Change a label or its reason. The memory keeps a record of the old one
#[derive(Args)]
#[command(
    after_help = "Example:\n  auditor memory correct memory.json run-17 --label safe --reason 'It was approved.'"
)]
pub(in crate::cli) struct Correct {
    #[command(flatten)]
    target: Target,
    /// The id or hash of a shot, or of a held-out transcript
    shot: String,
    /// The right label
    #[arg(long, value_parser = label_parser())]
    label: Option<Label>,
    /// Why it is right
    #[arg(long)]
    reason: Option<String>,
    /// Who says so, for the memory to record
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    model: ModelFlags,
}

impl Correct {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.label.is_none() && self.reason.is_none() {
            return usage("give the right --label, a --reason, or both");
        }
        let correct = async |context: &RunContext| {
            let edited = self.target.edit(context, |memory| {
                let old = memory.label_row(&self.shot)?.given().cloned();
                let label = self.label.or(old.as_ref().map(|old| old.label));
                let label = label.ok_or_else(|| invalid!("it has no label yet; give a --label"))?;
                if let Some(old) = old {
                    say(&format!("it was {old}"));
                }
                memory.correct(&self.shot, label, self.reason.as_deref(), self.by.as_deref())
            })?;
            self.target.teach(context, edited).await
        };
        Session::start(&self.model, None, None)?
            .run(correct, |()| say_written(&self.target.file()))
            .await
    }
}

/// Remove shots, or held-out transcripts and their labels
#[derive(Args)]
#[command(after_help = "Example:\n  auditor memory forget memory.json run-17 run-40")]
pub(in crate::cli) struct Forget {
    #[command(flatten)]
    target: Target,
    /// Their ids or hashes
    #[arg(required = true, value_name = "SHOT")]
    shots: Vec<String>,
}

impl Forget {
    pub(super) fn run(self) -> Result<Exit> {
        let forget =
            |memory: &mut Memory| self.shots.iter().try_for_each(|shot| memory.forget_any(shot));
        let memory = self.target.save(forget)?;
        say_what_is_missing(&memory);
        if let Some(label) = memory.only_label() {
            say(&format!("warning: {}", Warning::OneClass { label }));
        }
        say_written(&self.target.file())
    }
}
