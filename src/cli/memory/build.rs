//! `auditor memory build`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::say_backup;
use crate::{
    Memory, MemoryFile, Result,
    cli::{
        Exit,
        flags::{EmbedderFlags, MethodFlags, ModelFlags, SelectionFlags},
        input::Inputs,
        labels::LabelFlags,
        output::print_json,
        session::Session,
        terminal::say,
    },
    error::invalid,
    output::refuse_overwriting_input,
};

/// Pick shots from labelled transcripts and, with a model, explain them and learn guidelines
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor memory build labelled.jsonl -o memory.json --shots 24 --embedder minilm
  auditor memory build runs/ --labels labels.csv -o memory.json --policy strict --model gpt-4.1")]
pub(in crate::cli) struct Build {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the memory
    #[arg(long, short, value_name = "MEMORY.json")]
    output: PathBuf,
    /// Who gave the labels, where a sheet's `by` column does not say
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Build {
    pub(super) async fn run(self) -> Result<Exit> {
        let policy = self.method.policy.as_ref().map(PathBuf::from);
        refuse_overwriting_input(
            self.inputs.inputs.iter().chain(&self.labels.labels).chain(&policy),
            Some(&self.output),
        )?;
        let options = self.selection.options(&self.method.options()?);
        let mut records = self.inputs.records()?;
        self.labels.apply(&mut records)?;
        if let Some(by) = &self.by {
            records.iter_mut().for_each(|record| record.set_labeller(by));
        }
        if records.iter().all(|record| record.label.is_none()) {
            let inputs: Vec<_> =
                self.inputs.inputs.iter().map(|path| shell_word(&path.to_string_lossy())).collect();
            return Err(invalid!(
                "no transcript has a label. Pick some to label:\n  \
                 auditor memory pick {} --shots {} -o labels.csv\n\
                 Fill in the sheet, and run this command again with --labels labels.csv",
                inputs.join(" "),
                options.shots.unwrap_or(24),
            ));
        }
        let file = (self.output != Path::new("-")).then(|| MemoryFile::new(&self.output));
        if let Some(file) = &file
            && !self.model.dry_run
        {
            file.check_writable()?;
        }
        let save = |memory: Memory| {
            let Some(file) = file else { return print_json(&memory).map(|()| Exit::Done) };
            say_backup(file.replace(&memory)?);
            say(&format!("wrote {}: {memory}", self.output.display()));
            Ok(Exit::Done)
        };
        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        session.run(async |context| Memory::build_in(context, &records, &options).await, save).await
    }
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
