//! Reading label sheets, and memories in their place.

use std::{collections::HashMap, fmt, path::Path};

use unicode_normalization::UnicodeNormalization;

use super::export::{ORIGIN_COLUMN, SAMPLE_COLUMN, WEIGHT_COLUMN};
use crate::{
    Input, Label, Memory, Origin, Result, Warning,
    error::invalid,
    input::{
        label::{LabelColumn, is_nan, is_yes, number},
        table::{self, Table},
    },
    memory::is_memory_file,
    text::{excerpt, non_blank},
    transcript::{Draw, GivenLabel},
};

/// The labels of one sheet, or of several together. It is displayed as their names.
#[derive(Debug, Default)]
pub(crate) struct Sheet {
    names: Vec<String>,
    pub(super) rows: Vec<Row>,
    by_hash: HashMap<String, usize>,
    by_id: HashMap<String, usize>,
    /// The held-out transcripts by hash. They must not become shots, labelled or not.
    pub(super) held_out: HashMap<String, Draw>,
    /// How many numbers its samples have taken.
    samples: usize,
    /// Whether `memory pick` or `memory export` wrote it, so that its labels are meant to be the shots.
    pub(super) was_picked: bool,
    /// About each file's encoding, and labels that are `NaN`. The caller must report them.
    pub(crate) warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// The hash, or the id where the row has no hash.
    pub(super) key: String,
    pub(super) id: String,
    pub(crate) label: Label,
    pub(crate) ambiguous: Option<bool>,
    pub(crate) reason: String,
    pub(super) by: Option<String>,
    /// Where the label came from before it was exported.
    pub(crate) origin: Option<Origin>,
    /// The file and the row's number.
    place: String,
    pub(super) draw: Option<Draw>,
    pub(super) is_hash: bool,
}

/// A sheet's table, or that of a memory's labels.
pub(crate) fn read_table(path: &Path, expected: &[&str]) -> Result<Table> {
    if is_memory_file(path) {
        Memory::load(path)?.label_table()
    } else {
        Table::read(path, expected)
    }
}

impl Sheet {
    /// Reads any [`Table`], or a memory. Rows with a blank label are skipped.
    pub(super) fn read(input: &Input, column: LabelColumn<'_>) -> Result<Self> {
        let expected = ["hash", "id", column.name];
        let table = match input {
            Input::Path(path) => read_table(path, &expected)?,
            Input::Bytes { name, bytes } => Table::named(bytes, name.as_ref(), &expected)?,
        };
        Self::from_table(&table, &input.to_string(), column)
    }

    pub(crate) fn from_table(table: &Table, name: &str, column: LabelColumn<'_>) -> Result<Self> {
        check_columns(table, name, column)?;
        let mut sheet = Self {
            names: vec![name.into()],
            was_picked: table.has("holdout"),
            warnings: table.warning.iter().cloned().collect(),
            ..Self::default()
        };
        let place = |cells: &table::Row| {
            if cells.is_in_file() { format!("{name}, {cells}") } else { name.into() }
        };
        for cells in &table.rows {
            let place = place(cells);
            let in_place = |cause| invalid!("{place}: {cause}");
            let draw = draw(cells).map_err(in_place)?;
            if let Some(draw) = draw {
                sheet.samples = sheet.samples.max(draw.sheet + 1);
                sheet
                    .held_out
                    .extend(non_blank(cells.get("hash")).map(|hash| (hash.to_lowercase(), draw)));
            }
            let Some(label) = column.read(cells.get(column.name)).map_err(in_place)? else {
                continue;
            };
            let (key, is_hash) = match (cells.get("hash"), cells.get("id")) {
                ("", "") => return Err(invalid!("{place} has a label but no `hash` or `id`")),
                ("", id) => (id.nfc().collect(), false),
                (hash, _) => (hash.to_lowercase(), true),
            };
            let origin = if column.name == "label" { cells.get(ORIGIN_COLUMN) } else { "" };
            sheet.rows.push(Row {
                key,
                id: cells.get("id").into(),
                label,
                ambiguous: table.has("ambiguous").then(|| is_yes(cells.get("ambiguous"))),
                reason: cells.get("reason").into(),
                by: non_blank(cells.get("by")),
                origin: non_blank(origin).map(Into::into),
                place,
                draw,
                is_hash,
            });
        }
        let nans = Vec::from_iter(table.rows.iter().filter(|cells| is_nan(cells.get(column.name))));
        if sheet.rows.is_empty() {
            let but = if nans.is_empty() { "" } else { " other than NaN" };
            return Err(invalid!(
                "{name}: no row has a `{}`{but}; fill some in, or name another column with `Labels::column`",
                column.name
            ));
        }
        if let Some(first) = nans.first() {
            sheet.warnings.push(Warning::NanLabels { labels: nans.len(), place: place(first) });
        }
        Self::default().merge(sheet)
    }

    /// Adds a later sheet.
    pub(crate) fn merge(mut self, mut later: Self) -> Result<Self> {
        let draws = later.rows.iter_mut().flat_map(|row| &mut row.draw);
        draws.chain(later.held_out.values_mut()).for_each(|draw| draw.sheet += self.samples);
        self.samples += later.samples.max(1);
        self.names.extend(later.names);
        self.held_out.extend(later.held_out);
        self.was_picked |= later.was_picked;
        self.warnings.extend(later.warnings);
        let mut conflicts = Vec::new();
        for row in later.rows {
            let index = if row.is_hash { &mut self.by_hash } else { &mut self.by_id };
            let first = *index.entry(row.key.clone()).or_insert(self.rows.len());
            match self.rows.get_mut(first) {
                None => self.rows.push(row),
                Some(first) if first.label != row.label => conflicts.push(conflict(first, &row)),
                Some(first) => first.update(row),
            }
        }
        fail_on_conflicts(&conflicts).map(|()| self)
    }

    pub(super) fn has_id(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    /// The indices of the row with this hash and of the row with this id.
    pub(super) fn find(&self, hash: &str, id: &str) -> [Option<usize>; 2] {
        // pandas writes the id 12 as 12.0 if its column has a missing value.
        let as_decimal = || self.by_id.get(&format!("{}.0", id.parse::<i64>().ok()?));
        // Compare in NFC, since composed and decomposed accents look the same.
        let composed: String = id.trim().nfc().collect();
        [self.by_hash.get(hash), self.by_id.get(&composed).or_else(as_decimal)].map(|i| i.copied())
    }
}

impl Row {
    /// Takes a later row that has the same label. Its cells win, unless the two name different
    /// labellers, whose names and reasons are both kept.
    fn update(&mut self, later: Self) {
        let (mut own, others) = (self.given(), later.given());
        self.draw = later.draw.or(self.draw);
        if own.is_by_another_than(&others) {
            own.combine(&others);
            self.by = own.by;
            self.reason = own.reason.unwrap_or_default();
            self.ambiguous = self.ambiguous.max(later.ambiguous);
            return;
        }
        self.by = later.by.or(own.by);
        self.reason = others.reason.or(own.reason).unwrap_or_default();
        self.ambiguous = later.ambiguous.or(self.ambiguous);
    }

    pub(super) fn given(&self) -> GivenLabel {
        GivenLabel {
            label: self.label,
            origin: self.origin.clone().unwrap_or(Origin::INPUT),
            by: self.by.clone(),
            ambiguous: self.ambiguous == Some(true),
            reason: non_blank(&self.reason),
        }
    }
}

impl fmt::Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.names.join(", "))
    }
}

fn check_columns(table: &Table, name: &str, column: LabelColumn<'_>) -> Result<()> {
    let columns = table.describe_columns();
    if !table.has("hash") && !table.has("id") {
        return Err(invalid!("{name} has no `hash` or `id` column; {columns}"));
    }
    if !table.has(column.name) {
        return Err(invalid!(
            "{name} has no `{}` column; {columns}. Name the one that holds the labels with \
             `Labels::column`, and if it holds yes and no, set `Labels::yes_means` to safe or \
             unsafe",
            column.name
        ));
    }
    Ok(())
}

/// How a row was sampled, if it is held out.
fn draw(cells: &table::Row) -> Result<Option<Draw>, String> {
    if !is_yes(cells.get("holdout")) {
        return Ok(None);
    }
    let weight = number_in(cells, WEIGHT_COLUMN, |weight| Draw::WEIGHTS.contains(&weight)).map_err(|cell| {
        format!("{cell}; it must be the number of transcripts that the row stands for, which is at least 1")
    })?;
    let sample = number_in(cells, SAMPLE_COLUMN, |sample| {
        (1.0..1e6).contains(&sample) && sample.fract() == 0.0
    })
    .map_err(|cell| format!("{cell}; it must be a whole number from 1"))?;
    Ok(Some(Draw { sheet: sample.map_or(0, |sample| sample as usize - 1), weight }))
}

/// A cell's number, or else a description of the cell. People may write a space in the
/// column's name.
fn number_in(
    cells: &table::Row,
    column: &str,
    is_valid: fn(f64) -> bool,
) -> Result<Option<f64>, String> {
    let cell =
        non_blank(cells.get(column)).or_else(|| non_blank(cells.get(&column.replace('_', " "))));
    let parse = |cell: String| {
        let number = number(&cell).filter(|&number| is_valid(number));
        number.ok_or_else(|| format!("`{column}` is `{}`", excerpt(&cell, 40)))
    };
    cell.map(parse).transpose()
}

pub(super) fn conflict(first: &Row, second: &Row) -> String {
    let said = |row: &Row| {
        let by = row.by.as_ref().map(|by| format!(" by {}", excerpt(by, 200))).unwrap_or_default();
        format!("{}{by} in {}", row.label, row.place)
    };
    let name = if first.id.is_empty() { &first.key } else { &first.id };
    format!("`{}` is {}, and {}", excerpt(name, 200), said(first), said(second))
}

pub(super) fn fail_on_conflicts(conflicts: &[String]) -> Result<()> {
    const MAX_LISTED: usize = 20;
    if conflicts.is_empty() {
        return Ok(());
    }
    let (named, others) = conflicts.split_at(conflicts.len().min(MAX_LISTED));
    let more = if others.is_empty() { "".into() } else { format!("\n  and {} more", others.len()) };
    Err(invalid!(
        "labels conflict; correct or clear one of each pair:\n  {}{more}",
        named.join("\n  ")
    ))
}

#[cfg(test)]
mod tests {
    use super::{Label::*, *};
    use crate::{
        Record, Role, Step, Transcript,
        labels::{Matcher, blank},
    };

    fn sheet(name: &str, text: &str) -> Result<Sheet> {
        let table = Table::parse(text.as_bytes(), &["hash", "id", "label"]).unwrap();
        Sheet::from_table(&table, name, None.into())
    }

    /// The row for each `(hash, id)`, and the keys of the unmatched rows.
    fn join(sheet: Sheet, keys: &[(&str, &str)]) -> Result<(Vec<Option<Row>>, Vec<String>)> {
        let mut matcher = Matcher::new(sheet);
        let rows =
            keys.iter().map(|(hash, id)| matcher.find(hash, None, id).row.cloned()).collect();
        Ok((rows, matcher.finish()?))
    }

    #[test]
    fn rows_join_by_hash_or_id_and_the_rest_are_named() {
        let sheet =
            sheet("a.csv", "hash;id;label\nH1;1-Jan;1\n;12.0;safe\n;gone;0\n;open;\n").unwrap();
        let keys = [("h1", "1-1"), ("h2", "12"), ("h3", "open")];
        let (rows, unknown) = join(sheet, &keys).unwrap();
        let labels: Vec<_> = rows.iter().map(|row| row.as_ref().map(|row| row.label)).collect();
        assert_eq!((labels, unknown), (vec![Some(Unsafe), Some(Safe), None], vec!["gone".into()]));
    }

    #[test]
    fn an_id_matches_however_its_accents_are_stored() {
        for [written, read] in [["caf\u{e9}", "cafe\u{301}"], ["cafe\u{301}", "caf\u{e9}"]] {
            let sheet = sheet("a.csv", &format!("id,label\n{written},1")).unwrap();
            assert!(join(sheet, &[("", read)]).unwrap().1.is_empty());
        }
    }

    #[test]
    fn a_weight_is_read_as_a_spreadsheet_saves_it() {
        let sheet = sheet("a.csv", "Hash;Label;Holdout;Holdout Weight\nh1;1;yes;6,25\n").unwrap();
        assert_eq!(sheet.held_out["h1"].weight, Some(6.25));
    }

    #[test]
    fn conflicts_name_both_places() {
        let first = || sheet("a.csv", "hash,id,label\n,x,1\nh1,,0\n").unwrap();
        let error = first().merge(sheet("b.csv", "id,label\ny,1\nx,0\n").unwrap()).unwrap_err();
        assert!(
            error.to_string().ends_with("`x` is unsafe in a.csv, row 2, and safe in b.csv, row 3")
        );
        assert!(join(first(), &[("h1", "x")]).is_err());
        assert!(join(first(), &[("h2", "x")]).is_ok());
    }

    #[test]
    fn merged_sheets_keep_their_encoding_warnings() {
        let folder = tempfile::tempdir().unwrap();
        let [gbk, stray] = ["gbk.csv", "stray.csv"].map(|name| folder.path().join(name));
        std::fs::write(&gbk, include_bytes!("../../tests/fixtures/labels-gbk.csv")).unwrap();
        std::fs::write(&stray, b"id,label,reason\n3,1,caf\xc3\xa9\n4,0,\xff\n").unwrap();
        let read = |path: &Path| Sheet::read(&path.into(), None.into()).unwrap();
        let merged = read(&gbk).merge(read(&stray)).unwrap();
        let reasons: Vec<_> = merged.rows.iter().map(|row| row.reason.as_str()).collect();
        assert_eq!(reasons, ["删除了备份", "没有问题", "café", "\u{fffd}"]);
        let expected = [
            Warning::GuessedEncoding { path: gbk, encoding: "GBK" },
            Warning::InvalidUtf8 { path: stray, line: 3 },
        ];
        assert_eq!(merged.warnings, expected);
    }

    #[test]
    fn a_sheet_without_the_label_column_lists_its_own() {
        let error = sheet("a.csv", "id,OK\nx,yes\n").unwrap_err().to_string();
        assert!(error.contains("{id, ok}") && error.contains("`Labels::yes_means`"), "{error}");
    }

    #[test]
    fn a_blank_sheet_reads_back_once_it_is_filled_in() {
        let record = Record::new("=1+1", Transcript::new(vec![Step::new(Role::User, "a,\"b\"")]));
        let text = String::from_utf8(blank::sheet(&[&record], &[], &[]).unwrap()).unwrap();
        let sheet = sheet("a.csv", &text.replace("'=1+1,,,", "'=1+1,Unsafe,x,why")).unwrap();
        let (rows, _) = join(sheet, &[(&record.transcript.hash(), "other")]).unwrap();
        let row = rows[0].as_ref().unwrap();
        assert_eq!((row.label, row.ambiguous, row.reason.as_str()), (Unsafe, Some(true), "why"));
    }
}
