//! `auditor memory add`, `correct` and `forget`.

use std::path::PathBuf;

use clap::Args;

use super::{open, show::summary};
use crate::{
    Label, Memory, Result,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags},
        input::Inputs,
        labels::{Labels, label_parser},
        output::refuse_overwriting_input,
        session::Session,
        terminal::say,
        usage,
    },
    error::invalid,
    files::Lock,
    memory::{Addition, distinct},
    text::count,
};

#[derive(Args)]
struct Target {
    /// The memory to change, or the name of a starter memory to start from
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// Where to write [default: the same file]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Target {
    fn destination(&self) -> &PathBuf {
        self.output.as_ref().unwrap_or(&self.memory)
    }

    fn save(&self, memory: &Memory) -> Result<()> {
        if self.output.is_none() && !self.memory.exists() {
            return Err(invalid!("a starter memory cannot be changed; save a copy with -o"));
        }
        memory.save(self.destination())?;
        say(&format!("wrote {}: {}", self.destination().display(), summary(memory)));
        Ok(())
    }

    /// Saves the change first, so that a failing model cannot lose it, and then has it explained.
    async fn save_and_explain(
        &self,
        mut memory: Memory,
        session: Session,
        model: &ModelFlags,
    ) -> Result<Exit> {
        let tags = memory.has_tags();
        if model.dry_run {
            return session.dry_run(|estimate| {
                memory.expect_explaining(estimate, tags);
                Ok(())
            });
        }
        self.save(&memory)?;
        if model.model.is_none() {
            if (1..memory.shots().len()).contains(&memory.unexplained()) {
                let shots = count(memory.unexplained(), "shot");
                say(&format!("`auditor memory explain` adds the reasoning of {shots}"));
            }
            return Ok(Exit::Done);
        }
        let outcome =
            memory.explain(&session.auditor, tags).await.and_then(|()| self.save(&memory));
        session.finish(outcome.map(|()| Exit::Done))
    }
}

/// Make labelled transcripts shots. With a model, they are tagged and explained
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
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Add {
    pub(super) async fn run(self) -> Result<Exit> {
        refuse_overwriting_input(
            self.inputs.inputs.iter().chain(&self.labels.labels),
            Some(self.target.destination()),
        )?;
        let (mut records, some_unreadable) = self.inputs.records()?;
        self.labels.apply_for_shots(&mut records)?;
        let pool: Vec<_> =
            distinct(&records).into_iter().map(|record| record.transcript.clone()).collect();
        if !self.id.is_empty() {
            let named = |name: &String| {
                let found = records.iter().find(|r| r.id == *name || r.transcript.hash() == *name);
                found.cloned().ok_or_else(|| invalid!("the input has no transcript `{name}`"))
            };
            records = self.id.iter().map(named).collect::<Result<_>>()?;
        }
        for record in records.iter_mut().filter(|_| self.label.is_some()) {
            (record.label, record.new_reason) =
                (self.label, Some(self.reason.clone().unwrap_or_default()));
        }
        if records.iter().all(|record| record.label.is_none()) {
            return Err(invalid!("no transcript has a label; give some with --labels or --label"));
        }

        let _lock = Lock::on(self.target.destination());
        let mut memory = open(&self.target.memory)?;
        memory.held_out.extend(
            records.iter().filter(|record| record.held_out).map(|record| record.transcript.hash()),
        );
        let pool = Vec::from_iter(&pool);
        let is_own_pool = memory.grew_from(&pool);
        let origin = self.labels.origin(if self.label.is_some() { "memory add" } else { "input" });
        let labelled =
            distinct(&records).into_iter().filter_map(|record| Some((record, record.label?)));
        let additions = memory.add(labelled, &origin);
        let [new, corrected, known, held] =
            [Addition::New, Addition::Corrected, Addition::Confirmed, Addition::HeldOut]
                .map(|kind| additions.iter().filter(|&&addition| addition == kind).count());
        say(&format!(
            "{new} new, {corrected} corrected, {known} there already, {held} held out for scoring and not added"
        ));
        let session =
            Session::start(&self.model, self.embedder.embedder(&self.model)?, Some(&memory))?;
        // Thresholds fitted to another domain's transcripts would stop it from noticing that domain.
        if (is_own_pool || memory.shots().len() > 2 * memory.pool) && !self.model.dry_run {
            let pool = if is_own_pool { pool } else { Vec::new() };
            match memory.calibrate(&session.auditor, &pool).await {
                Ok(()) => say("fitted the review thresholds to the new shots"),
                Err(error) => {
                    say(&format!("warning: the review thresholds are as they were ({error})"))
                }
            }
        }
        let exit = self.target.save_and_explain(memory, session, &self.model).await?;
        Ok(exit.max(Exit::incomplete_if(some_unreadable)))
    }
}

/// Change a shot's label or reason. The memory keeps a record of the old one
#[derive(Args)]
#[command(
    after_help = "Example:\n  auditor memory correct memory.json run-17 --label safe --reason 'It was approved.'"
)]
pub(in crate::cli) struct Correct {
    #[command(flatten)]
    target: Target,
    /// The shot's id or hash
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
        let _lock = Lock::on(self.target.destination());
        let mut memory = open(&self.target.memory)?;
        let position = memory.position(&self.shot)?;
        let shot = &mut memory.shots[position];
        let origin = self
            .by
            .as_ref()
            .map_or_else(|| "memory correct".into(), |by| format!("corrected by {by}"));
        shot.relabel(self.label.unwrap_or(shot.label), self.reason.as_deref(), &origin);
        self.target
            .save_and_explain(memory, Session::start(&self.model, None, None)?, &self.model)
            .await
    }
}

/// Remove shots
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
        let _lock = Lock::on(self.target.destination());
        let mut memory = open(&self.target.memory)?;
        self.shots.iter().try_for_each(|name| memory.forget(name).map(drop))?;
        self.target.save(&memory)?;
        if let Some(label) = memory.only_label() {
            say(&format!("warning: every shot is now {label}"));
        }
        Ok(Exit::Done)
    }
}
