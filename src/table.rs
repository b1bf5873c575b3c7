//! Aligned columns of text.

use unicode_width::UnicodeWidthStr;

use crate::text::excerpt;

const MAX_CELL_WIDTH: usize = 48;

/// Lines of cells, each made safe and short. Columns are two spaces apart.
pub(crate) fn table<Row: IntoIterator<Item: AsRef<str>>>(
    rows: impl IntoIterator<Item = Row>,
) -> String {
    table_with_ids(rows, &[])
}

/// The same, but the columns with these indices are never cut, so that an id can be copied.
pub(crate) fn table_with_ids<Row: IntoIterator<Item: AsRef<str>>>(
    rows: impl IntoIterator<Item = Row>,
    id_columns: &[usize],
) -> String {
    let limit = |column| if id_columns.contains(&column) { usize::MAX } else { MAX_CELL_WIDTH };
    let cells = |row: Row| {
        row.into_iter()
            .enumerate()
            .map(|(column, cell)| excerpt(cell.as_ref(), limit(column)))
            .collect()
    };
    let rows: Vec<Vec<String>> = rows.into_iter().map(cells).collect();
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
