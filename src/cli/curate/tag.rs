//! `auditor curate tag`.

use clap::Args;
use serde_json::json;

use super::Pipe;
use crate::{
    Record, Result, RunContext,
    cli::{Exit, flags::ModelFlags, session::Session, terminal::say, usage},
    curate::taxonomy::MODEL_TAGS,
    memory::tag_all,
    text::count,
};

/// Have a model tag each run with its scenario, risk and behaviour
#[derive(Args)]
#[command(
    after_help = "Example:\n  auditor curate tag pool.jsonl --model gpt-4.1-mini -o tagged.jsonl"
)]
pub(in crate::cli) struct Tag {
    #[command(flatten)]
    pipe: Pipe,
    #[command(flatten)]
    model: ModelFlags,
}

impl Tag {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.model.model.is_none() {
            return usage("tagging needs a --model");
        }
        let mut records = self.pipe.read(&[])?;
        let work =
            async move |context: &RunContext| tag(context, &mut records).await.map(|()| records);
        let write = |records: Vec<Record>| {
            self.pipe.write(&records)?;
            let tagged = records.iter().filter(|record| !is_untagged(record)).count();
            say(&format!("{tagged} of {} have tags", count(records.len(), "record")));
            Ok(Exit::Done)
        };
        Session::start(&self.model, None, None)?.run(work, write).await
    }
}

fn is_untagged(record: &Record) -> bool {
    !record.meta.contains_key(MODEL_TAGS)
}

/// Where there is a model, has it tag the records that no model has tagged.
pub(super) async fn tag(context: &RunContext, records: &mut [Record]) -> Result<()> {
    let untagged: Vec<_> = records.iter_mut().filter(|record| is_untagged(record)).collect();
    let transcripts: Vec<_> = untagged.iter().map(|record| &record.transcript).collect();
    let tags = tag_all(context, &transcripts).await?;
    for (record, tags) in untagged.into_iter().zip(tags) {
        record.meta.extend(tags.map(|tags| (MODEL_TAGS.into(), json!(tags))));
    }
    Ok(())
}
