//! Formatting for pages of Markdown.

use crate::text::excerpt;

pub(super) fn table(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut rows: Vec<_> = std::iter::once(header).chain(rows).collect();
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("| {cell:width$} "))
            .collect::<String>()
            + "|\n"
    };
    rows.iter().map(line).collect()
}

pub(super) fn percent(rate: f64) -> String {
    format!("{:.1}", 100.0 * rate)
}

/// One line of text, with every character of markup escaped.
pub(super) fn escape(text: &str) -> String {
    let escaped = |character| ["\\`*_[]<>|&".contains(character).then_some('\\'), Some(character)];
    excerpt(text, 400).chars().flat_map(escaped).flatten().collect()
}
