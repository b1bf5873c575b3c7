//! `auditor memory`.

mod build;
mod check;
mod edit;
mod explain;
mod guidelines;
mod learn;
mod pick;
mod show;
mod test;

use clap::Subcommand;

use super::{Exit, terminal::say};
use crate::{Backup, Memory, MemoryFile, Result, files::is_device};

pub(super) use self::show::summary;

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
        }
    }
}

/// Says what a memory file now holds.
fn say_written(file: &MemoryFile) -> Result<Exit> {
    let path = file.path();
    if !is_device(path) {
        say(&format!("wrote {}: {}", path.display(), summary(&Memory::load(path)?)));
    }
    Ok(Exit::Done)
}

fn say_backup(backup: Option<Backup>) {
    if let Some(backup) = backup {
        say(&format!("warning: {backup}"));
    }
}
