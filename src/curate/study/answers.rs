//! Reading a rater's sheet back.

use std::collections::HashMap;

use super::{ITEM, Key, SCALES};
use crate::{
    Label,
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

impl<A: Answer> Rater<A> {
    /// The columns that a sheet must have.
    pub(crate) fn columns() -> Vec<&'static str> {
        [&[ITEM], A::COLUMNS].concat()
    }

    /// Rows may be in any order, and may be missing.
    pub(crate) fn read(name: String, table: &Table, key: &Key) -> Result<Self, String> {
        let has = |column: &&str| spellings(column).iter().any(|name| table.has(name));
        if let Some(column) = Self::columns().into_iter().find(|column| !has(column)) {
            return Err(format!("it has no `{column}` column; {}", table.describe_columns()));
        }
        let places: HashMap<_, _> = key.items.iter().map(|item| &item.code).zip(0..).collect();
        let mut answers = vec![A::default(); key.items.len()];
        for row in &table.rows {
            let answer = A::read(row).map_err(|cause| format!("{row}: {cause}"))?;
            if answer == A::default() {
                continue;
            }
            let code = row.get(ITEM).to_lowercase();
            let Some(&place): Option<&usize> = places.get(&code) else {
                return Err(format!(
                    "{row}: the key has no item `{}`; the cell was changed, or the sheet is from \
                     another study",
                    excerpt(&code, 40)
                ));
            };
            if ![A::default(), answer].contains(&answers[place]) {
                return Err(format!(
                    "{row}: an earlier row has another answer for {code}; remove one, and keep \
                     each rater in a file of their own"
                ));
            }
            answers[place] = answer;
        }
        Ok(Self { name, answers })
    }

    pub(crate) fn is_blank(&self) -> bool {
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

/// A column's name as we write it, and as a person who tidies the header does.
fn spellings(column: &str) -> [String; 2] {
    [column.into(), column.replace('_', " ")]
}

/// The cell, unless it is one of the ways in which people and table libraries leave a gap.
fn answered(cell: &str) -> Option<&str> {
    let gaps = ["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"];
    (!gaps.contains(&cell.to_lowercase().as_str())).then_some(cell)
}
