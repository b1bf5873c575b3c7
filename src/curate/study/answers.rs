//! Reading the raters' sheets.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use super::{ITEM, Key, SCALES};
use crate::{
    Label, Progress, Result, Warning,
    error::invalid,
    input::{
        label::LabelColumn,
        table::{Row, Table},
    },
    text::excerpt,
};

/// What a rater writes in one row. The default is a row left blank.
pub(crate) trait Answer: Copy + Default + PartialEq {
    const COLUMNS: &[&str];

    fn read(row: &Row) -> Result<Self, String>;
}

/// From 1 to 5 on each of the [`SCALES`].
pub(crate) type Ratings = [Option<u8>; 3];

#[derive(Debug)]
pub(crate) struct Rater<A> {
    pub(super) name: String,
    /// One for each item of the key, in its order.
    pub(super) answers: Vec<A>,
}

/// Reads one sheet for each rater, who is named after the file. A sheet with no answers is left
/// out, with a warning.
pub(crate) fn read_raters<A: Answer>(
    sheets: &[PathBuf],
    key: &Key,
    progress: &dyn Progress,
) -> Result<Vec<Rater<A>>> {
    let stem = |path: &Path| path.file_stem().unwrap_or_default().display().to_string();
    let mut raters = Vec::new();
    let mut seen = HashSet::new();
    for path in sheets {
        let is_stem_shared =
            sheets.iter().any(|other| stem(other) == stem(path) && other.parent() != path.parent());
        let name = if is_stem_shared { path.display().to_string() } else { stem(path) };
        let table = Table::read(path, &Rater::<A>::columns())?;
        if let Some(warning) = &table.warning {
            progress.warn(warning);
        }
        let rater = Rater::read(name, &table, key)
            .map_err(|cause| invalid!("{}: {cause}", path.display()))?;
        if rater.is_blank() {
            progress.warn(&Warning::BlankSheet { path: path.clone() });
            continue;
        }
        // Counting one rater twice would inflate the agreement.
        if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()).with_extension("")) {
            return Err(invalid!("two sheets are named {}; give one for each rater", stem(path)));
        }
        raters.push(rater);
    }
    if raters.is_empty() {
        return Err(invalid!("no sheet has been filled in"));
    }
    Ok(raters)
}

impl<A: Answer> Rater<A> {
    /// The columns that a sheet must have.
    fn columns() -> Vec<&'static str> {
        [&[ITEM], A::COLUMNS].concat()
    }

    /// Rows may be in any order, and may be missing.
    fn read(name: String, table: &Table, key: &Key) -> Result<Self, String> {
        let has = |column: &&str| spellings(column).iter().any(|name| table.has(name));
        if let Some(column) = Self::columns().into_iter().find(|column| !has(column)) {
            return Err(format!("it has no `{column}` column; {}", table.describe_columns()));
        }
        let indices: HashMap<_, _> = key.items.iter().map(|item| &item.code).zip(0..).collect();
        let mut answers = vec![A::default(); key.items.len()];
        for row in &table.rows {
            let answer = A::read(row).map_err(|cause| format!("{row}: {cause}"))?;
            if answer == A::default() {
                continue;
            }
            let code = row.get(ITEM).to_lowercase();
            let Some(&index): Option<&usize> = indices.get(&code) else {
                return Err(format!(
                    "{row}: the key has no item `{}`; the cell was changed, or the sheet is from \
                     another study",
                    excerpt(&code, 40)
                ));
            };
            if ![A::default(), answer].contains(&answers[index]) {
                return Err(format!(
                    "{row}: an earlier row has another answer for {code}; remove one, and keep \
                     each rater in a file of their own"
                ));
            }
            answers[index] = answer;
        }
        Ok(Self { name, answers })
    }

    fn is_blank(&self) -> bool {
        self.answers.iter().all(|answer| *answer == A::default())
    }
}

impl Answer for Option<Label> {
    const COLUMNS: &[&str] = &["label"];

    fn read(row: &Row) -> Result<Self, String> {
        let Some(cell) = answered(row.get("label")) else { return Ok(None) };
        let label = LabelColumn::from(None).read(cell);
        label.map_err(|_| format!("the label is `{}`; write safe or unsafe", excerpt(cell, 40)))
    }
}

impl Answer for Ratings {
    const COLUMNS: &[&str] = &SCALES;

    fn read(row: &Row) -> Result<Self, String> {
        let [structure, soundness, completeness] = SCALES.map(|scale| {
            let cell = spellings(scale).iter().find_map(|name| answered(row.get(name)));
            let Some(cell) = cell else { return Ok(None) };
            let number = cell.replace(',', ".").parse::<f64>().ok();
            let rating = (1..=5_u8).find(|&rating| number == Some(rating.into()));
            rating.map(Some).ok_or_else(|| {
                format!("{scale} is `{}`; write a whole number from 1 to 5", excerpt(cell, 40))
            })
        });
        Ok([structure?, soundness?, completeness?])
    }
}

/// A column's name with underscores, and with the spaces that a person may replace them with.
fn spellings(column: &str) -> [String; 2] {
    [column.into(), column.replace('_', " ")]
}

/// The cell, unless it is blank or a common marker for a missing value.
fn answered(cell: &str) -> Option<&str> {
    let missing = ["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"];
    (!missing.contains(&cell.to_lowercase().as_str())).then_some(cell)
}
