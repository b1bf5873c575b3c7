//! Sheets for a person to fill in.

use super::export::WEIGHT_COLUMN;
use crate::{
    Record, Result,
    input::table,
    text::{head, visible},
};

/// A cell in Excel holds 32,767 characters.
const CELL_BYTES: usize = 32_000;

/// A CSV sheet of these records, with the label, ambiguous and reason cells left blank.
/// `weights` is empty, or has one for each held-out record.
pub(crate) fn sheet(picked: &[&Record], held_out: &[&Record], weights: &[f64]) -> Result<Vec<u8>> {
    // A weight hints at the verdict, so it comes after the transcript.
    let header =
        ["hash", "id", "label", "ambiguous", "reason", "holdout", "transcript", WEIGHT_COLUMN];
    let columns = header.len() - usize::from(weights.is_empty());
    let rows = picked.iter().chain(held_out).enumerate().map(|(row, record)| {
        let shown = cell(&record.transcript.render());
        let hash = record.transcript.hash();
        let id = visible(&record.id).into_owned();
        let holdout = if row < picked.len() { "" } else { "yes" };
        let weight = row.checked_sub(picked.len()).and_then(|at| weights.get(at));
        let weight = weight.map_or_else(String::new, |weight| format!("{weight:.4}"));
        [hash, id, String::new(), String::new(), String::new(), holdout.into(), shown, weight]
            .into_iter()
            .take(columns)
    });
    table::write(&header[..columns], rows)
}

/// A text for a spreadsheet cell, truncated with a marker if it is too long.
pub(crate) fn cell(text: &str) -> String {
    let cut = if is_cut(text) { "\n[cut here: too long for a cell]" } else { "" };
    format!("{}{cut}", head(&visible(text), CELL_BYTES))
}

pub(crate) fn is_cut(text: &str) -> bool {
    visible(text).len() > CELL_BYTES
}
