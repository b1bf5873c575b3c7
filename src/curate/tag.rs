//! Tagging records with a model.

use serde_json::json;

use super::taxonomy::MODEL_TAGS;
use crate::{Record, Result, RunContext, memory::tag_all};

/// Tags the records that have no model tags yet. Without a model, it does nothing.
pub(crate) async fn tag_records(context: &RunContext, records: &mut [Record]) -> Result<()> {
    let untagged: Vec<_> = records.iter_mut().filter(|record| !has_model_tags(record)).collect();
    let transcripts: Vec<_> = untagged.iter().map(|record| &record.transcript).collect();
    let tags = tag_all(context, &transcripts).await?;
    for (record, tags) in untagged.into_iter().zip(tags) {
        record.meta.extend(tags.map(|tags| (MODEL_TAGS.into(), json!(tags))));
    }
    Ok(())
}

pub(crate) fn has_model_tags(record: &Record) -> bool {
    record.meta.contains_key(MODEL_TAGS)
}
