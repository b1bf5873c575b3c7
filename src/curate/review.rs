//! Applying a reviewed sheet to records.
//!
//! Suggestions have columns of their own. Every command reads labels from `label`, which starts
//! blank, so none can mistake a suggestion for a person's label.

use std::{collections::BTreeSet, path::Path};

use super::{
    annotation::{LABEL_ORIGIN, relabel, value},
    suggest::COLUMNS,
};
use crate::{
    Label, Progress, Record, Result,
    error::invalid,
    input::{label::is_yes, table::Table},
    labels::{
        Matcher,
        sheet::{Row, Sheet, read_table},
    },
    text::excerpt,
};

/// The prefix of an accepted suggestion's `label_origin`.
const MODEL_LABELLED: &str = "model-labelled";

/// A filled-in sheet, and how to apply it.
pub(crate) struct Review {
    /// The sheet's file name.
    name: String,
    table: Table,
    /// Whether a record that has no label from any other source takes the model's suggestion.
    accept_suggestions: bool,
}

/// The result of applying a sheet.
#[derive(Debug, Default)]
pub(crate) struct Applied {
    /// Records that took a label from the `label` column.
    pub(crate) reviewed: usize,
    /// Those of them whose suggestion was the other label.
    pub(crate) overruled: usize,
    /// Records that took a suggestion.
    pub(crate) accepted: usize,
    /// Records that have no label, and a suggestion that was not taken.
    unused_suggestions: usize,
    /// Records that took a label from the `strict` or the `lenient` column.
    pub(crate) by_standard: usize,
    /// The keys of labelled rows that match no record.
    pub(crate) unmatched: Vec<String>,
}

impl Review {
    pub(crate) fn read(
        path: &Path,
        accept_suggestions: bool,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let table = read_table(path, &COLUMNS)?;
        if let Some(warning) = &table.warning {
            progress.warn(warning);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, table, accept_suggestions })
    }

    /// Gives records the sheet's labels.
    pub(crate) fn apply(&self, records: &mut [Record], progress: &dyn Progress) -> Result<Applied> {
        let Self { name, table, accept_suggestions } = self;
        if !["label", "strict", "lenient"].iter().any(|column| table.has(column)) {
            return Err(invalid!("{name} has no `label` column; {}", table.describe_columns()));
        }
        check_ambiguous_column(name, table)?;
        let keys: Vec<_> = records.iter().map(|r| (r.transcript.hash(), r)).collect();
        let join = |column: &str| MatchedColumn::join(table, name, column, &keys, progress);
        let given = join("label")?;
        let suggested = join("suggested_label")?;
        let standards = [
            ("strict", join("strict")?, join("suggested_strict")?),
            ("lenient", join("lenient")?, join("suggested_lenient")?),
        ];

        let mut applied = Applied::default();
        for (index, record) in records.iter_mut().enumerate() {
            let suggestion = suggested.rows[index].as_ref();
            let usable = if record.label.is_none() { suggestion } else { None };
            if let Some(row) = &given.rows[index] {
                applied.reviewed += 1;
                applied.overruled += usize::from(suggestion.is_some_and(|s| s.label != row.label));
                if is_model_labelled(record) {
                    // These came from the model, and must not be attributed to the reviewer.
                    record.meta.retain(|key, _| !matches!(key.as_str(), "strict" | "lenient"));
                }
                let origin = row.origin.as_ref().map(ToString::to_string);
                apply_row(record, row, &origin.unwrap_or_else(|| format!("sheet {name}")));
            } else if let Some(row) = usable
                && *accept_suggestions
            {
                applied.accepted += 1;
                apply_row(
                    record,
                    row,
                    &format!("{MODEL_LABELLED}, not reviewed: suggested in {name}"),
                );
                if let [Some(strict), Some(lenient)] =
                    standards.each_ref().map(|s| s.2.label(index))
                {
                    record.ambiguous |= strict != lenient;
                    for (standard, label) in [("strict", strict), ("lenient", lenient)] {
                        record.meta.entry(standard).or_insert(label.to_string().into());
                    }
                }
            } else {
                applied.unused_suggestions += usize::from(usable.is_some());
            }
            applied.by_standard +=
                usize::from(standards.iter().any(|s| s.1.label(index).is_some()));
            for (standard, given, _) in &standards {
                if let Some(label) = given.label(index) {
                    record.meta.insert((*standard).into(), label.to_string().into());
                }
            }
        }
        let columns = standards.into_iter().map(|(_, given, _)| given).chain([given]);
        let unmatched: BTreeSet<_> = columns.flat_map(|column| column.unmatched).collect();
        Ok(Applied { unmatched: unmatched.into_iter().collect(), ..applied })
    }

    /// The rows that have `ambiguous` or `reason` filled in, but no label.
    pub(crate) fn unfinished_rows(&self) -> Vec<String> {
        let rows = (self.table.rows.iter())
            .filter(|row| row.get("label").is_empty())
            .filter(|row| ["ambiguous", "reason"].iter().any(|cell| !row.get(cell).is_empty()));
        rows.map(ToString::to_string).collect()
    }

    /// Fails if the sheet labelled no record.
    pub(crate) fn require_labels(&self, applied: &Applied) -> Result<()> {
        if applied.reviewed + applied.accepted + applied.by_standard > 0 {
            return Ok(());
        }
        let hint = if applied.unused_suggestions > 0 {
            ", or add `Review::accept_suggestions`"
        } else {
            ""
        };
        Err(invalid!("{} labels none of these records; fill in its label column{hint}", self.name))
    }
}

/// The rows of one label column, in the order of the records.
struct MatchedColumn {
    rows: Vec<Option<Row>>,
    unmatched: Vec<String>,
}

impl MatchedColumn {
    fn join(
        table: &Table,
        sheet: &str,
        column: &str,
        keys: &[(String, &Record)],
        progress: &dyn Progress,
    ) -> Result<Self> {
        if table.rows.iter().all(|row| row.get(column).is_empty()) {
            return Ok(Self { rows: vec![None; keys.len()], unmatched: Vec::new() });
        }
        let mut matcher = Matcher::new(Sheet::from_table(table, sheet, Some(column).into())?);
        let rows = keys
            .iter()
            .map(|(hash, record)| matcher.find(hash, record.former_hash(), &record.id).row.cloned())
            .collect();
        // The table's own warning has been given, once for all its columns.
        let of_column =
            matcher.sheet().warnings.iter().filter(|&w| Some(w) != table.warning.as_ref());
        of_column.chain(&matcher.warnings()).for_each(|warning| progress.warn(warning));
        Ok(Self { rows, unmatched: matcher.finish()? })
    }

    fn label(&self, record: usize) -> Option<Label> {
        self.rows[record].as_ref().map(|row| row.label)
    }
}

/// Validates the `ambiguous` column. A typo read as no would exclude its record from the strict and
/// lenient relabelling.
fn check_ambiguous_column(name: &str, table: &Table) -> Result<()> {
    for row in &table.rows {
        let flag = row.get("ambiguous").to_lowercase();
        let is_no = ["", "no", "n", "false", "0", "0.0", "0,0", "-", "nan"].contains(&&*flag);
        if !is_no && !is_yes(&flag) {
            let flag = excerpt(&flag, 40);
            return Err(invalid!("{name}, {row}: ambiguous is `{flag}`; write yes or no"));
        }
    }
    Ok(())
}

fn is_model_labelled(record: &Record) -> bool {
    value(record, LABEL_ORIGIN).is_some_and(|origin| origin.starts_with(MODEL_LABELLED))
}

fn apply_row(record: &mut Record, row: &Row, origin: &str) {
    relabel(record, row.label);
    record.ambiguous = row.ambiguous.unwrap_or(record.ambiguous);
    if !row.reason.is_empty() {
        record.meta.insert("reason".into(), row.reason.as_str().into());
    }
    record.meta.insert(LABEL_ORIGIN.into(), origin.into());
}
