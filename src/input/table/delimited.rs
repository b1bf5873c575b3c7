//! Parses CSV and TSV, and detects the separator.

use super::{Grid, MAX_TITLE_ROWS, header, limits};

const SEPARATORS: [u8; 4] = *b",;\t|";

pub(super) fn grid(text: &str, expected: &[&str]) -> Result<Grid, String> {
    let (separator, _) = best_separator(text, expected);
    Ok(rows(&normalize(text, separator.into())?, separator).collect())
}

/// The separator of a table that starts with this text, if its header names any of these columns.
pub(in crate::input) fn find_separator(text: &str, columns: &[&str]) -> Option<u8> {
    let (separator, named) = best_separator(text, columns);
    (named > 0).then_some(separator)
}

/// The separator under which a row names most of the expected columns, and how many it names.
fn best_separator(text: &str, expected: &[&str]) -> (u8, usize) {
    let candidates = SEPARATORS.map(|separator| {
        let start = crate::text::head(text, 1 << 16);
        let normalized = normalize(start, separator.into());
        let grid: Grid =
            rows(normalized.as_deref().unwrap_or(start), separator).take(MAX_TITLE_ROWS).collect();
        let (score, index) = header(&grid, expected);
        ((score, grid.get(index).map_or(0, |(_, cells)| cells.len())), separator)
    });
    let best = candidates.into_iter().min_by_key(|&(fit, ..)| std::cmp::Reverse(fit));
    best.map_or((b',', 0), |((score, _), separator)| (separator, score))
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = (usize, Vec<(usize, String)>)> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.has_headers(false).flexible(true).delimiter(separator);
    // A flexible reader of valid UTF-8 in memory has no way to fail.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    let cells = records.map(|record| {
        let filled = record.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty());
        filled.map(|(column, cell)| (column, cell.to_owned())).collect::<Vec<_>>()
    });
    (1..).zip(cells).filter(|(_, cells)| !cells.is_empty())
}

/// Prepares text for the `csv` crate: keeps blank lines as rows, so that row numbers match a
/// spreadsheet's, allows spaces before a quote, and refuses an unclosed quote.
fn normalize(text: &str, separator: char) -> Result<String, String> {
    let mut normalized = String::with_capacity(text.len());
    let mut rest = text;
    let mut row = 1;
    let mut starts_row = true;
    let mut cells = 0;
    while !rest.is_empty() {
        cells += 1;
        if cells > limits::RECORD_VALUES {
            return Err(limits::too_many_values());
        }
        let mut quoted = 0;
        if rest.trim_start_matches(' ').starts_with('"') {
            rest = rest.trim_start_matches(' ');
            while rest[quoted..].starts_with('"') {
                let end = rest[quoted + 1..].find('"');
                quoted += 2 + end.ok_or_else(|| format!("row {row}: a quote is never closed"))?;
            }
        }
        let end = rest[quoted..].find([separator, '\r', '\n']).map_or(rest.len(), |n| quoted + n);
        let (cell, after) = rest.split_at(end);
        let ends_row = !after.starts_with(separator);
        normalized += if starts_row && ends_row && cell.is_empty() { " " } else { cell };
        normalized.push(if ends_row { '\n' } else { separator });
        rest = after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default();
        row += usize::from(ends_row);
        starts_row = ends_row;
    }
    Ok(normalized)
}
