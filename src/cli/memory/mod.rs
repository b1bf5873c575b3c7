//! `auditor memory`.

mod build;
mod check;
mod edit;
mod explain;
mod export;
mod guidelines;
mod learn;
mod merge;
mod pick;
mod policy;
mod show;
mod test;

use clap::Subcommand;

use super::{Exit, terminal::say};
use crate::{Backup, Memory, MemoryFile, Result, Warning, files::is_device, text::count};

#[derive(Subcommand)]
pub(super) enum Command {
    Pick(Box<pick::Pick>),
    Build(Box<build::Build>),
    Learn(Box<learn::Learn>),
    Test(Box<test::Test>),
    Guidelines(guidelines::Guidelines),
    Explain(Box<explain::Explain>),
    Show(show::Show),
    Add(Box<edit::Add>),
    Correct(Box<edit::Correct>),
    Forget(edit::Forget),
    Check(Box<check::Check>),
    Export(export::Export),
    Merge(merge::Merge),
    Policy(Box<policy::ChangePolicy>),
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        match self {
            Self::Pick(command) => command.run().await,
            Self::Build(command) => command.run().await,
            Self::Learn(command) => command.run().await,
            Self::Test(command) => command.run().await,
            Self::Guidelines(command) => command.run(),
            Self::Explain(command) => command.run().await,
            Self::Show(command) => command.run(),
            Self::Add(command) => command.run().await,
            Self::Correct(command) => command.run().await,
            Self::Forget(command) => command.run(),
            Self::Check(command) => command.run().await,
            Self::Export(command) => command.run(),
            Self::Merge(command) => command.run().await,
            Self::Policy(command) => command.run().await,
        }
    }
}

/// Says what a memory file now holds.
fn say_written(file: &MemoryFile) -> Result<Exit> {
    let path = file.path();
    if !is_device(path) {
        say(&format!("wrote {}: {}", path.display(), Memory::load(path)?));
    }
    Ok(Exit::Done)
}

/// Says what saving an edited memory did besides.
fn say_saved(memory: &Memory, backup: Option<Backup>) {
    if memory.needs_later_format() {
        say(
            "the memory now has format 2, which earlier releases refuse, to store names or held-out labels",
        );
    }
    say_backup(backup);
}

fn say_backup(backup: Option<Backup>) {
    if let Some(backup) = backup {
        say(&format!("warning: {backup}"));
    }
}

/// Says what a model would add to a memory that was edited without one.
fn say_what_is_missing(memory: &Memory) {
    if let guidelines @ 1.. = memory.suspended_guidelines() {
        say(&format!("warning: {}", Warning::GuidelinesInDoubt { guidelines }));
    }
    if (1..memory.shots().len()).contains(&memory.unexplained()) {
        let shots = count(memory.unexplained(), "shot");
        say(&if memory.pipeline.is_paper() {
            format!("`auditor memory explain` adds the reasoning of {shots}")
        } else {
            format!(
                "`auditor memory learn` adds the reasoning of {shots}, and revises the guidelines"
            )
        });
    }
}
