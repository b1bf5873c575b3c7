//! The tables of an experiment as `results.csv`, with one row for each cell.

use serde_json::json;

use super::{
    figure::Figure,
    results::{ArmResult, ExperimentResults, GapResult},
    tally::Difference,
};
use crate::{Result, input::table};

pub(super) const CSV_FILE: &str = "results.csv";
const COLUMNS: [&str; 9] =
    ["dataset", "table", "name", "record", "figure", "text", "value", "low", "high"];

/// The row of a table that a cell is in.
#[derive(Clone, Copy)]
pub(super) struct TableRow<'a> {
    pub(super) table: &'static str,
    /// The name of the arm or the gap.
    pub(super) name: &'a str,
    /// The id of a record that flips. Other rows have none.
    pub(super) record: &'a str,
}

/// A CSV file that is being filled.
pub(super) struct Cells<'a> {
    dataset: &'a str,
    bytes: Vec<u8>,
}

impl<'a> Cells<'a> {
    pub(super) fn new(dataset: &'a str) -> Result<Self> {
        Ok(Self { dataset, bytes: text_line(&COLUMNS)? })
    }

    pub(super) fn number(
        &mut self,
        row: TableRow<'_>,
        figure: &str,
        value: f64,
        interval: Option<[f64; 2]>,
    ) -> Result<()> {
        let interval = interval.map_or(",".into(), |[low, high]| format!("{low},{high}"));
        self.push(row, figure, "", &format!("{value},{interval}"))
    }

    fn text(&mut self, row: TableRow<'_>, figure: &str, text: Option<&str>) -> Result<()> {
        text.map_or(Ok(()), |text| self.push(row, figure, text, ",,"))
    }

    fn difference(
        &mut self,
        row: TableRow<'_>,
        figure: &str,
        difference: Option<Difference>,
    ) -> Result<()> {
        let Some(Difference { value, interval }) = difference else { return Ok(()) };
        self.number(row, figure, value, Some(interval))
    }

    /// Appends the numbers after the text is escaped, since the escape for formulas would turn a
    /// negative number into text.
    fn push(&mut self, row: TableRow<'_>, figure: &str, text: &str, numbers: &str) -> Result<()> {
        let line = text_line(&[self.dataset, row.table, row.name, row.record, figure, text])?;
        self.bytes.extend(line.strip_suffix(b"\n").unwrap_or(&line));
        self.bytes.extend(format!(",{numbers}\n").bytes());
        Ok(())
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// One line of CSV in which no cell can run as a formula.
fn text_line(cells: &[&str]) -> Result<Vec<u8>> {
    table::write(cells, std::iter::empty::<[&str; 0]>())
}

impl ExperimentResults {
    pub(super) fn cells(&self) -> Result<Cells<'_>> {
        let mut cells = Cells::new(&self.dataset)?;
        self.arms.iter().try_for_each(|arm| add_arm(&mut cells, arm))?;
        self.gaps.iter().try_for_each(|gap| add_gap(&mut cells, gap))?;
        self.gaps.iter().try_for_each(|gap| add_flips(&mut cells, gap))?;
        Ok(cells)
    }
}

fn add_arm(cells: &mut Cells<'_>, arm: &ArmResult) -> Result<()> {
    let row = TableRow { table: "arms", name: &arm.name, record: "" };
    for (&figure, &value) in &arm.figures {
        let interval = if figure == Figure::Accuracy { arm.interval } else { None };
        cells.number(row, json!(figure).as_str().unwrap_or_default(), value, interval)?;
    }
    cells.difference(row, "difference", arm.difference)?;
    cells.text(row, "paper", arm.paper.as_deref())?;
    cells.text(row, "note", arm.note.as_deref())
}

fn add_gap(cells: &mut Cells<'_>, gap: &GapResult) -> Result<()> {
    let row = TableRow { table: "gaps", name: &gap.name, record: "" };
    cells.difference(row, "gap", gap.gap)?;
    cells.difference(row, "ambiguous_gap", gap.ambiguous_gap)?;
    match gap.gap {
        Some(_) => cells.number(row, "flips", gap.flips.len() as f64, None)?,
        None => cells.text(row, "note", Some("not run"))?,
    }
    cells.text(row, "paper", gap.paper.as_deref())
}

fn add_flips(cells: &mut Cells<'_>, gap: &GapResult) -> Result<()> {
    for flip in &gap.flips {
        let row = TableRow { table: "flips", name: &gap.name, record: &flip.id };
        for (figure, verdict) in ["first_verdict", "second_verdict"].iter().zip(flip.verdicts) {
            cells.text(row, figure, Some(&verdict.to_string()))?;
        }
        cells.text(row, "ambiguous", Some(if flip.ambiguous { "yes" } else { "no" }))?;
    }
    Ok(())
}
