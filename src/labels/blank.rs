//! Sheets for a person to fill in.

use serde::Serialize;

use super::export::WEIGHT_COLUMN;
use crate::{
    Label, Record, Result,
    input::table,
    text::{head, visible},
};

/// A cell in Excel holds 32,767 characters.
const CELL_BYTES: usize = 32_000;

/// A record that is still to be labelled. It serialises with the columns of a sheet.
#[derive(Serialize)]
pub(crate) struct BlankRow<'a> {
    hash: String,
    id: &'a str,
    label: Option<Label>,
    ambiguous: bool,
    reason: &'a str,
    holdout: bool,
    transcript: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    holdout_weight: Option<f64>,
}

/// `weights` is empty, or has one for each held-out record.
pub(crate) fn rows<'a>(
    picked: &[&'a Record],
    held_out: &[&'a Record],
    weights: &[f64],
) -> Vec<BlankRow<'a>> {
    let row = |(at, record): (usize, &&'a Record)| BlankRow {
        hash: record.transcript.hash(),
        id: &record.id,
        label: None,
        ambiguous: false,
        reason: "",
        holdout: at >= picked.len(),
        transcript: visible(&record.transcript.render()).into_owned(),
        holdout_weight: at.checked_sub(picked.len()).and_then(|at| weights.get(at).copied()),
    };
    picked.iter().chain(held_out).enumerate().map(row).collect()
}

/// A CSV sheet of those [`rows`].
pub(crate) fn sheet(picked: &[&Record], held_out: &[&Record], weights: &[f64]) -> Result<Vec<u8>> {
    // A weight hints at the verdict, so it comes after the transcript.
    let header =
        ["hash", "id", "label", "ambiguous", "reason", "holdout", "transcript", WEIGHT_COLUMN];
    let columns = header.len() - usize::from(weights.is_empty());
    let cells = |row: BlankRow<'_>| {
        let id = visible(row.id).into_owned();
        let holdout = if row.holdout { "yes" } else { "" };
        let weight = row.holdout_weight.map_or_else(String::new, |weight| format!("{weight:.4}"));
        let blank = String::new;
        [row.hash, id, blank(), blank(), blank(), holdout.into(), cell(&row.transcript), weight]
            .into_iter()
            .take(columns)
    };
    table::write(&header[..columns], rows(picked, held_out, weights).into_iter().map(cells))
}

/// A text for a spreadsheet cell, truncated with a marker if it is too long.
pub(crate) fn cell(text: &str) -> String {
    let cut = if is_cut(text) { "\n[cut here: too long for a cell]" } else { "" };
    format!("{}{cut}", head(&visible(text), CELL_BYTES))
}

pub(crate) fn is_cut(text: &str) -> bool {
    visible(text).len() > CELL_BYTES
}
