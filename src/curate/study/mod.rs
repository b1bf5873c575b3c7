//! Human evaluation: blind sheets, the key that unblinds them, and the scores.

mod answers;
mod design;
mod folder;
mod score;
mod source;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    answers::{Answer, Rater, Ratings, read_raters},
    design::{ReasoningInput, Study, StudyOptions},
    score::{Agreement, LabelScores, Means, ReasoningScores, write_majority_sheet},
    source::Source,
};
use super::check_version;
use crate::{Label, Result, error::invalid, files};

const FORMAT_VERSION: u64 = 1;

/// The column that joins a sheet to its key.
const ITEM: &str = "item";
/// The columns in which reasoning is rated.
pub(crate) const SCALES: [&str; 3] = ["logical_structure", "soundness", "completeness"];

/// Maps each row of a study's sheets to its record. Raters must not see it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Key {
    version: u64,
    pub(crate) task: Task,
    seed: u64,
    pub(crate) items: Vec<Item>,
}

/// What raters are asked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Task {
    Labels,
    Reasoning,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Item {
    /// The only identifier on the sheet.
    #[serde(rename = "item")]
    code: String,
    id: String,
    hash: String,
    /// The known label, in a study of labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    label: Option<Label>,
    /// The run or memory, in a study of reasoning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    run: String,
}

impl Key {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?)
            .map_err(|cause| invalid!("{}: {cause}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let not_a_key = |error| format!("not a study's key ({error}); give its key.json first");
        let key: serde_json::Value = serde_json::from_str(text).map_err(not_a_key)?;
        check_version("key", key["version"].as_u64().unwrap_or(0), FORMAT_VERSION)?;
        serde_json::from_value(key).map_err(not_a_key)
    }
}
