//! A memory's labels as a sheet, which reads back unchanged.

use std::{collections::HashMap, path::Path};

use super::{blank::cell, sheet::Sheet};
use crate::{
    Memory, Result,
    error::invalid,
    files,
    input::table::{self, Table},
    memory::LabelRow,
    output,
    text::visible,
    transcript::LabelHistory,
};

pub(super) const WEIGHT_COLUMN: &str = "holdout_weight";
pub(super) const SAMPLE_COLUMN: &str = "holdout_sample";
pub(super) const ORIGIN_COLUMN: &str = "label_origin";
const COLUMNS: [&str; 11] = [
    "hash",
    "id",
    "label",
    "ambiguous",
    "reason",
    "by",
    "holdout",
    WEIGHT_COLUMN,
    SAMPLE_COLUMN,
    ORIGIN_COLUMN,
    "transcript",
];

impl Memory {
    /// Writes the labels of the shots and of the held-out transcripts as a CSV sheet, which
    /// [`Labels`](crate::Labels) reads back. `-` is standard output.
    ///
    /// # Errors
    ///
    /// No label is the user's own, the file cannot be written, or it holds labels or notes that
    /// this memory lacks.
    pub fn write_sheet(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, sheet) = (path.as_ref(), self.sheet()?);
        if path != "-" && self.has_all_of(path) {
            return files::write(path, &sheet);
        }
        output::write(path, &sheet)
    }

    pub(crate) fn sheet(&self) -> Result<Vec<u8>> {
        table::write(&COLUMNS, self.sheet_rows()?)
    }

    pub(super) fn label_table(&self) -> Result<Table> {
        Ok(Table::of(&COLUMNS, self.sheet_rows()?))
    }

    fn sheet_rows(&self) -> Result<Vec<[String; COLUMNS.len()]>> {
        let rows = self.label_rows();
        if rows.is_empty() {
            return Err(invalid!("a starter memory has no labels of your own"));
        }
        Ok(rows.iter().map(cells).collect())
    }

    /// Whether a file is an earlier export that nobody has added to, so that replacing it loses nothing.
    fn has_all_of(&self, path: &Path) -> bool {
        let table = files::has_content(path).then(|| Table::read(path, &COLUMNS).ok()).flatten();
        let Some(table) = table.filter(|table| table.columns == COLUMNS) else { return false };
        let Ok(sheet) = Sheet::from_table(&table, "", None.into()) else { return false };
        let rows = self.label_rows().into_iter();
        let known: HashMap<_, _> =
            rows.filter_map(|row| Some(((row.hash, row.draw.is_some()), row.history?))).collect();
        sheet.rows.iter().all(|row| {
            let mut labels = known
                .get(&(row.key.clone(), row.draw.is_some()))
                .into_iter()
                .flat_map(LabelHistory::all);
            labels.any(|label| label.includes(&row.given()))
        })
    }
}

/// A reason is written exactly as it is, since it must read back the same.
fn cells(row: &LabelRow<'_>) -> [String; COLUMNS.len()] {
    let given = row.given();
    let yes = |is_so: bool| if is_so { "yes" } else { "" }.to_owned();
    [
        row.hash.clone(),
        visible(row.id).into_owned(),
        given.map(|given| given.label.to_string()).unwrap_or_default(),
        yes(given.is_some_and(|given| given.ambiguous)),
        given.and_then(|given| given.reason.clone()).unwrap_or_default(),
        given.and_then(|given| given.by.clone()).unwrap_or_default(),
        yes(row.draw.is_some()),
        row.draw.and_then(|draw| Some(draw.weight?.to_string())).unwrap_or_default(),
        row.draw.map(|draw| draw.sheet.saturating_add(1).to_string()).unwrap_or_default(),
        given.map(|given| given.origin.to_string()).unwrap_or_default(),
        row.shot.map(|shot| cell(&shot.transcript.render())).unwrap_or_default(),
    ]
}
