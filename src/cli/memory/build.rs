//! `auditor memory build`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::show::summary;
use crate::{
    Auditor, BuildOptions, Memory, Record, Result, Selection, Shot,
    cli::{
        Exit,
        flags::{EmbedderFlags, MethodFlags, ModelFlags, SelectionFlags},
        input::Inputs,
        labels::Labels,
        output::{print_json, refuse_overwriting_input},
        session::Session,
        terminal::say,
    },
    error::invalid,
    files::{AtomicFile, Lock},
};

/// Pick shots from labelled transcripts and, with a model, tag and explain them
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
    #[command(flatten)]
    labels: Labels,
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
        let mut options = self.selection.options(&self.method.options()?);
        options.label_origin = self.labels.origin("input");
        let (mut records, some_unreadable) = self.inputs.records()?;
        if self.labels.apply_for_shots(&mut records)? && options.shots.is_none() {
            options.selection = self.selection.select.unwrap_or(Selection::All);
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
        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        if self.model.dry_run {
            return session.dry_run(|estimate| {
                Memory::expect_building(estimate, &records, &options).map(drop)
            });
        }
        let outcome = self.build(&session.auditor, &records, &options).await;
        session.finish(outcome.map(|()| Exit::incomplete_if(some_unreadable)))
    }

    async fn build(
        &self,
        auditor: &Auditor,
        records: &[Record],
        options: &BuildOptions,
    ) -> Result<()> {
        if self.output == Path::new("-") {
            return print_json(&Memory::build(auditor, records, options).await?);
        }
        // An output that cannot be written should fail before the work, not after it.
        drop(AtomicFile::create(&self.output)?);
        let memory = Memory::build(auditor, records, options).await?;
        let _lock = Lock::on(&self.output);
        keep_if_edited(&self.output)?;
        memory.save(&self.output)?;
        say(&format!("wrote {}: {}", self.output.display(), summary(&memory)));
        Ok(())
    }
}

/// Corrections and added shots are a person's work, and may be nowhere else.
fn keep_if_edited(path: &Path) -> Result<()> {
    let Some(old) = path.is_file().then(|| Memory::load(path).ok()).flatten() else {
        return Ok(());
    };
    let is_edited =
        |shot: &Shot| !shot.superseded.is_empty() || shot.origin != old.shots()[0].origin;
    let mut names = (1..).map(|number| path.with_extension(format!("before-{number}.json")));
    if let Some(copy) =
        names.find(|name| !name.exists()).filter(|_| old.shots().iter().any(is_edited))
    {
        old.save(&copy)?;
        say(&format!(
            "the memory that was there had been edited, and is kept as {}",
            copy.display()
        ));
    }
    Ok(())
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
