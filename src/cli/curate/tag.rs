//! `auditor curate tag`.

use clap::Args;

use super::RecordFlags;
use crate::{
    Record, Result, RunContext,
    cli::{Exit, flags::ModelFlags, session::Session, terminal::say, usage},
    curate::{
        destination::Destination,
        tag::{has_model_tags, tag_records},
    },
    text::count,
};

/// Have a model tag each run with its scenario, risk and behaviour
#[derive(Args)]
#[command(
    after_help = "Example:\n  auditor curate tag pool.jsonl --model gpt-4.1-mini -o tagged.jsonl"
)]
pub(in crate::cli) struct Tag {
    #[command(flatten)]
    io: RecordFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Tag {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.model.model.is_none() {
            return usage("tagging needs a --model");
        }
        let mut records = self.io.read(&[])?;
        let work = async |context: &RunContext| {
            let destination = Destination::open_early(context, self.io.output.as_deref())?;
            tag_records(context, &mut records).await?;
            Ok((destination, records))
        };
        let present = |(destination, records): (Destination<'_>, Vec<Record>)| {
            destination.write_records(&records)?;
            let tagged = records.iter().filter(|record| has_model_tags(record)).count();
            say(&format!("{tagged} of {} have tags", count(records.len(), "record")));
            Ok(Exit::Done)
        };
        Session::start(&self.model, None, None)?.run(work, present).await
    }
}
