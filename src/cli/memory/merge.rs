//! `auditor memory merge`.

use std::path::PathBuf;

use clap::Args;

use super::{say_saved, say_what_is_missing, say_written};
use crate::{
    Auditor, Memory, MemoryFile, Result, RunContext, Settings,
    cli::{
        Exit,
        terminal::{say, terminal},
    },
    eval::agreement::LabellerAgreement,
};

/// Join two memories' labels, and give the labellers' agreement. Conflicts are listed, and stop it
#[derive(Args)]
#[command(after_help = "Example:\n  auditor memory merge mine.json theirs.json -o team.json")]
pub(in crate::cli) struct Merge {
    /// The result has this one's embedder, settings and learned guidelines
    #[arg(value_name = "A.json")]
    first: PathBuf,
    #[arg(value_name = "B.json")]
    second: PathBuf,
    /// Where to write
    #[arg(long, short, value_name = "MEMORY.json")]
    output: PathBuf,
}

impl Merge {
    pub(super) async fn run(self) -> Result<Exit> {
        let second = Memory::open(&self.second)?;
        let file = MemoryFile::new(&self.output);
        let mut has_lost_shots = false;
        let (merged, backup) = file.edit_from(&self.first, |first| {
            say(&LabellerAgreement::between(first, &second).to_string());
            let merge = first.merge(&second)?;
            say(&merge.to_string());
            has_lost_shots = merge.has_lost_shots;
            Ok(())
        })?;
        say_saved(&merged, backup);
        if has_lost_shots {
            let auditor =
                Auditor::new(Settings { progress: Some(terminal()), ..Settings::default() })?;
            file.refit(&RunContext::new(&auditor), &merged, &[]).await?;
        }
        say_what_is_missing(&merged);
        say_written(&file)
    }
}
