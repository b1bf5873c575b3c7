//! Reads CSV, TSV, xlsx or JSON tables as rows of named cells.

mod delimited;
mod workbook;

use std::{collections::HashMap, fmt, fs::File, io, path::Path};

use serde_json::Value;

pub(super) use self::delimited::find_separator;
use super::{
    content,
    json::{Splitter, text_of},
    limits,
};
use crate::{
    Error, Result, Warning, encoding,
    error::invalid,
    text::{excerpt, is_hidden},
};

/// How many rows are searched for the header.
const MAX_TITLE_ROWS: usize = 50;

/// The rows below a table's header. Blank rows are left out.
#[derive(Debug, Default)]
pub(crate) struct Table {
    /// The names, normalised by [`column_name`].
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// Set if the encoding was guessed or a byte was replaced. The caller must report it.
    pub(crate) warning: Option<Warning>,
}

/// One row. It is displayed as its place, such as `row 7`.
#[derive(Debug)]
pub(crate) struct Row {
    /// The row number that a spreadsheet shows: from 1, counting the title and the header. It is 0
    /// in a table that is in no file.
    pub(crate) number: usize,
    /// Set only if a workbook has the table on several worksheets.
    worksheet: Option<String>,
    cells: HashMap<String, String>,
}

/// Rows by their number, each with its cells that are not blank, by their column.
type Grid = Vec<(usize, Vec<(usize, String)>)>;

impl Table {
    /// Reads a file, or `-`. The header is the row that names most of the `expected` columns.
    /// It need not name them all: ask [`Self::has`].
    pub(crate) fn read(path: &Path, expected: &[&str]) -> Result<Self> {
        let bytes = if path == "-" {
            limits::read_whole(io::stdin())
        } else {
            File::open(path).and_then(limits::read_whole)
        };
        Self::named(&bytes.map_err(Error::reading(path))?, path, expected)
    }

    /// The same for a file's content.
    pub(crate) fn named(bytes: &[u8], name: &Path, expected: &[&str]) -> Result<Self> {
        Self::from_bytes(bytes, name, expected)
            .map_err(|cause| invalid!("{}: {cause}", name.display()))
    }

    #[cfg(test)]
    pub(crate) fn parse(bytes: &[u8], expected: &[&str]) -> Result<Self, String> {
        Self::from_bytes(bytes, Path::new("test"), expected)
    }

    /// A table of these cells, as it would be read back from [`write()`].
    pub(crate) fn of(
        columns: &[&str],
        rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
    ) -> Self {
        let columns = Vec::from_iter(columns.iter().map(|name| column_name(name)));
        let row = |cells| Row {
            number: 0,
            worksheet: None,
            cells: columns.iter().cloned().zip(cells).collect(),
        };
        let rows = rows.into_iter().map(row).collect();
        Self { columns, rows, warning: None }
    }

    fn from_bytes(bytes: &[u8], path: &Path, expected: &[&str]) -> Result<Self, String> {
        if bytes.starts_with(content::ZIP) {
            return Self::from_grids(workbook::grids(bytes)?, expected);
        }
        if let Some(kind) = content::binary_kind(bytes) {
            return Err(format!("it is {kind}; save it as CSV or xlsx"));
        }
        let (text, warning) = encoding::decode(bytes, path);
        Ok(Self { warning, ..Self::from_text(&text, expected)? })
    }

    fn from_text(text: &str, expected: &[&str]) -> Result<Self, String> {
        let text = without_fence(text);
        let first_line =
            text.lines().map(str::trim).find(|l| !l.is_empty() && !l.starts_with("//"));
        if first_line.is_some_and(starts_json) {
            return Self::from_json(text);
        }
        Self::from_grids(vec![(String::new(), delimited::grid(text, expected)?)], expected)
    }

    pub(crate) fn has(&self, column: &str) -> bool {
        self.columns.contains(&column_name(column))
    }

    fn from_json(text: &str) -> Result<Self, String> {
        let mut table = Self::default();
        let mut values = 0;
        for parsed in Splitter::new(text.as_bytes(), |_| false) {
            let number = parsed.item.unwrap_or(parsed.line);
            let value = parsed.value.map_err(|cause| format!("row {number}: {cause}"))?;
            let Value::Object(fields) = value else {
                return Err(format!("row {number} is not a JSON object"));
            };
            let mut cells = HashMap::new();
            for (name, value) in fields {
                let name = column_name(&name);
                table.add_column(&name)?;
                cells.insert(name, text_of(&value));
            }
            values += 1 + cells.len();
            if values > limits::RECORD_VALUES {
                return Err(limits::too_many_values());
            }
            table.rows.push(Row { number, worksheet: None, cells });
        }
        Ok(table)
    }

    fn from_grids(mut grids: Vec<(String, Grid)>, expected: &[&str]) -> Result<Self, String> {
        grids.retain(|(_, grid)| !grid.is_empty());
        let best = grids.iter().map(|(_, grid)| header(grid, expected).0).max();
        // A worksheet of instructions may name one column by chance, but hardly two.
        let needed = best.ok_or("it is empty")?.min(2);
        grids.retain(|(_, grid)| header(grid, expected).0 >= needed);
        let is_one_of_several = grids.len() > 1;
        let mut table = Self::default();
        for (worksheet, grid) in grids {
            let header = header(&grid, expected).1;
            let mut rows = grid.into_iter().skip(header);
            let mut names = HashMap::new();
            for (column, name) in rows.next().unwrap_or_default().1 {
                let name = column_name(&name);
                let is_expected = expected.iter().any(|expected| column_name(expected) == name);
                if is_expected && names.values().any(|earlier| *earlier == name) {
                    return Err(format!("two columns are named `{name}`; rename one"));
                }
                table.add_column(&name)?;
                names.insert(column, name);
            }
            for (number, cells) in rows {
                let named =
                    |(column, cell)| Some((names.get(&column)?.clone(), unescape_formula(cell)));
                let worksheet = is_one_of_several.then(|| worksheet.clone());
                let cells = cells.into_iter().filter_map(named).collect();
                table.rows.push(Row { number, worksheet, cells });
            }
        }
        Ok(table)
    }

    fn add_column(&mut self, name: &str) -> Result<(), String> {
        const MAX_COLUMNS: usize = 16_384;
        if !self.columns.iter().any(|column| column == name) {
            self.columns.push(name.into());
        }
        if self.columns.len() > MAX_COLUMNS {
            return Err(format!("it has more than the limit of {MAX_COLUMNS} columns"));
        }
        Ok(())
    }

    /// The columns, for a message.
    pub(crate) fn describe_columns(&self) -> String {
        format!("its columns are {{{}}}", excerpt(&self.columns.join(", "), 200))
    }
}

impl Row {
    pub(crate) fn is_in_file(&self) -> bool {
        self.number > 0
    }

    /// The cell without the space around it. A missing one is blank.
    pub(crate) fn get(&self, column: &str) -> &str {
        self.cells.get(&column_name(column)).map_or("", |cell| cell.trim())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}", self.number)?;
        self.worksheet.iter().try_for_each(|name| write!(f, " of worksheet `{name}`"))
    }
}

/// A CSV file in which no cell can run as a formula. [`Table::read`] gives the same cells back.
pub(crate) fn write<C: AsRef<str>>(
    columns: &[&str],
    rows: impl IntoIterator<Item = impl IntoIterator<Item = C>>,
) -> Result<Vec<u8>> {
    let write = || -> csv::Result<_> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(columns.iter().map(|name| escape_formula(name)))?;
        for row in rows {
            writer.write_record(row.into_iter().map(|cell| escape_formula(cell.as_ref())))?;
        }
        writer.into_inner().map_err(|error| error.into_error().into())
    };
    write().map_err(|error| invalid!("cannot write CSV: {error}"))
}

/// A column's name in lower case, with single spaces, and no leading apostrophe or invisible
/// character.
pub(crate) fn column_name(name: &str) -> String {
    let name = name.trim_start_matches(|c| is_hidden(c) || c == '\'');
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The first row that names most expected columns: how many it names, and its index.
fn header(grid: &Grid, expected: &[&str]) -> (usize, usize) {
    let score = |cells: &[(usize, String)]| {
        let names: Vec<_> = cells.iter().map(|(_, cell)| column_name(cell)).collect();
        expected.iter().filter(|name| names.contains(&column_name(name))).count()
    };
    let scores = grid.iter().take(MAX_TITLE_ROWS).map(|(_, cells)| score(cells)).zip(0..);
    scores.min_by_key(|&(score, _)| std::cmp::Reverse(score)).unwrap_or_default()
}

/// Whether a line starts JSON, and not a title such as `[draft]`.
fn starts_json(line: &str) -> bool {
    let rest = line.strip_prefix('[').unwrap_or(line).trim_start();
    rest.is_empty() || rest.starts_with('{')
}

/// Removes a Markdown code fence around the text, as a table copied from a chat has.
fn without_fence(text: &str) -> &str {
    let inside = || text.trim().strip_prefix("```")?.strip_suffix("```");
    inside().and_then(|inside| Some(&inside[inside.find('\n')?..])).unwrap_or(text)
}

/// Whether a spreadsheet could run a cell as a formula (CSV injection). Leading apostrophes are
/// ignored, so that a cell's own survive escaping and unescaping.
fn looks_like_formula(cell: &str) -> bool {
    let rest = cell.trim_start_matches('\'');
    rest.starts_with(['\t', '\r'])
        || rest.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

fn escape_formula(cell: &str) -> String {
    format!("{}{cell}", if looks_like_formula(cell) { "'" } else { "" })
}

fn unescape_formula(cell: String) -> String {
    cell.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).map(Into::into).unwrap_or(cell)
}

#[cfg(test)]
pub(super) mod tests;
