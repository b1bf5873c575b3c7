//! The other kinds of file that are often kept beside transcripts.

use std::fmt;

use serde_json::Value;

use crate::input::{dialect::Fields, formats::Format};

/// A file that holds no transcripts. In a directory it is skipped; named directly, it is an error.
#[derive(Clone, Copy, Debug)]
pub(in crate::input) enum OtherKind {
    Run,
    RunSettings,
    Memory,
    Sheet,
    Table,
    Workbook,
    Parquet,
}

impl OtherKind {
    /// Recognises the JSON files that this crate writes.
    pub(super) fn of_first_value(first: &Value) -> Option<Self> {
        let has = |keys: &[&str]| keys.iter().all(|&key| first.get(key).is_some());
        let kind = if has(&["hash", "status", "verdict"]) {
            Self::Run
        } else if has(&["shots", "policy", "embedder"]) {
            Self::Memory
        } else if has(&["auditor", "version"]) {
            Self::RunSettings
        } else {
            return None;
        };
        Format::detect(first).is_none().then_some(kind)
    }

    /// The option that takes such a file. It is not part of the description, which a run stores.
    pub(in crate::input) fn hint(self) -> Option<&'static str> {
        match self {
            Self::Sheet | Self::Table | Self::Workbook => {
                Some("pass a sheet of labels with `Labels::sheets`")
            }
            Self::Run | Self::RunSettings | Self::Memory | Self::Parquet => None,
        }
    }
}

impl fmt::Display for OtherKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Run => "it is a run, which `auditor eval` reads",
            Self::RunSettings => "it holds the settings of a run",
            Self::Memory => "it is a memory, not a file of transcripts",
            Self::Sheet => "it is a sheet of labels, not a file of transcripts",
            Self::Table => "it is a table with no `messages` column",
            Self::Workbook => "it is a workbook, not a file of transcripts",
            Self::Parquet => {
                "it is a Parquet file with no column of transcripts, such as `messages`"
            }
        })
    }
}

/// Whether a value has a label, and no key that a label sheet would not have.
pub(super) fn is_label_row(value: &Value) -> bool {
    const KEYS: &[&str] = &["hash", "id", "label", "ambiguous", "reason", "holdout"];
    let has_no_other = |row: &Fields| row.keys().all(|key| KEYS.contains(&key.as_str()));
    value.get("label").is_some() && value.as_object().is_some_and(has_no_other)
}
