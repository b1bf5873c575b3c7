//! `auditor memory pick`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    Auditor, BuildOptions, JudgeOptions, Label, Memory, Record, Result, Selection,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags, SelectionFlags},
        input::Inputs,
        output::{Output, refuse_overwriting_edits},
        session::Session,
        terminal::say,
        usage,
    },
    error::invalid,
    estimate::sizes,
    files,
    labels::sheet,
    learn::{hold_out, next_round},
    llm::Stage,
    memory::{Pool, distinct},
    text::count,
    web::reading_page,
};

const USUAL_ROUND: usize = 24;

/// Write a sheet of the transcripts that are most worth labelling, and a page to read them on
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor memory pick runs/ --shots 16 --holdout 30 -o round1.csv
  (read round1.html, and write safe or unsafe in the sheet's label column)
  auditor memory build runs/ --labels round1.csv -o memory.json
  auditor memory pick runs/ --memory memory.json --shots 8 -o round2.csv
  auditor memory add memory.json runs/ --labels round2.csv

Picking is adaptive, with 24 shots a round. With a --model, the first round is by FINCH over its tags.")]
pub(in crate::cli) struct Pick {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the CSV sheet. The page goes beside it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Pick the next round for this memory
    #[arg(long, value_name = "FILE")]
    memory: Option<PathBuf>,
    /// Add N random transcripts that never become shots, for `auditor eval` to score
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    holdout: usize,
    /// Do not tag transcripts, even with a --model
    #[arg(long)]
    no_tags: bool,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Pick {
    pub(super) async fn run(self) -> Result<Exit> {
        refuse_overwriting_edits(self.output.as_deref())?;
        let mut options = self
            .selection
            .options(&JudgeOptions { tags: !self.no_tags, ..JudgeOptions::default() });
        if self.memory.is_some() || (self.model.model.is_none() && !self.selection.names_a_preset())
        {
            options.selection = self.selection.select.unwrap_or(Selection::Adaptive);
        }
        let is_adaptive = options.selection == Selection::Adaptive;
        if self.memory.is_some() && !is_adaptive {
            return usage("a later round is always adaptive; leave --select out");
        }
        let memory = self.memory.as_ref().map(Memory::load).transpose()?;
        let (records, some_unreadable) = self.inputs.records()?;
        let (held, open) =
            hold_out(&distinct(&records), memory.as_ref(), self.holdout, options.seed);
        if open.is_empty() {
            return Err(invalid!(
                "nothing is left to pick: every transcript is a shot or is held out"
            ));
        }

        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        if self.model.dry_run {
            return session.dry_run(|estimate| {
                let sizes = sizes(open.iter().map(|record| &record.transcript));
                estimate.add(Stage::Tag, usize::from(options.tags && !is_adaptive), 0, &sizes);
                Ok(())
            });
        }
        let picked = match options.selection {
            Selection::Adaptive => {
                Ok(next_round(&open, memory.as_ref(), options.shots.unwrap_or(USUAL_ROUND)))
            }
            Selection::All => Ok(open),
            _ => by_clusters(&session.auditor, &open, &options).await,
        };
        let outcome = picked.and_then(|picked| self.write(&picked, &held));
        session.finish(outcome.map(|()| Exit::incomplete_if(some_unreadable)))
    }

    fn write(&self, picked: &[&Record], held: &[&Record]) -> Result<()> {
        let mut output = Output::create(self.output.as_deref())?;
        output.write(
            &sheet::blank(picked, held).map_err(|error| invalid!("cannot write CSV: {error}"))?,
        )?;
        output.finish()?;
        say(&format!(
            "picked {}, and {} to hold out",
            count(picked.len(), "transcript"),
            held.len()
        ));
        if let Some(path) = self.output.as_ref().filter(|path| path.is_file()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_free = |page: &PathBuf| {
                !page.exists()
                    || files::read_text(page)
                        .is_ok_and(|text| text.contains("<title>Transcripts for "))
            };
            let page = Some(path.with_extension("html"))
                .filter(is_free)
                .unwrap_or_else(|| path.with_extension("transcripts.html"));
            files::write(&page, reading_page(&name, &[picked, held].concat())?.as_bytes())?;
            say(&format!("read them in {}", page.display()));
        }
        let next = if self.memory.is_some() { "add" } else { "build" };
        say(&format!(
            "write safe or unsafe in the label column, and give the sheet to `auditor memory {next} --labels`"
        ));
        Ok(())
    }
}

async fn by_clusters<'a>(
    auditor: &Auditor,
    records: &[&'a Record],
    options: &BuildOptions,
) -> Result<Vec<&'a Record>> {
    let transcripts: Vec<_> = records.iter().map(|record| &record.transcript).collect();
    let all = Vec::from_iter(0..records.len());
    let pool = Pool::new(auditor, &transcripts, &all, options).await?;
    // Only adaptive selection asks for labels.
    let picks = pool.select(&all, |_| Label::Safe).await?;
    Ok(picks.into_iter().map(|index| records[index]).collect())
}
