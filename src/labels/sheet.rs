//! Label sheets: written for a person to fill in, and read back.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    path::Path,
};

use unicode_normalization::UnicodeNormalization;

use crate::{
    Label, Progress, Record, Result, Warning,
    error::invalid,
    input::{
        label::{LabelColumn, is_yes},
        table::{self, Table},
    },
    text::{excerpt, head, visible},
    transcript::{Draw, Purpose},
};

/// A cell in Excel holds 32,767 characters.
const CELL_BYTES: usize = 32_000;
const WEIGHT_COLUMN: &str = "holdout_weight";

/// The labels of one sheet, or of several together. It is displayed as their names.
#[derive(Debug, Default)]
pub(crate) struct Sheet {
    names: Vec<String>,
    rows: Vec<Row>,
    by_hash: HashMap<String, usize>,
    by_id: HashMap<String, usize>,
    /// The held-out transcripts by hash. They must not become shots, labelled or not.
    held_out: HashMap<String, Draw>,
    /// Whether `memory pick` wrote it, so that its labels are meant to be the shots.
    was_picked: bool,
    /// Warnings about the encoding of each file. See [`Self::report_warnings`].
    warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// The hash, or the id where the row has no hash.
    key: String,
    pub(crate) label: Label,
    pub(crate) ambiguous: Option<bool>,
    pub(crate) reason: String,
    /// The file and the row's number.
    place: String,
    draw: Option<Draw>,
    is_hash: bool,
}

impl Sheet {
    /// Reads any [`Table`]. Rows with a blank label are skipped.
    pub(crate) fn read<'a>(path: &Path, column: impl Into<LabelColumn<'a>>) -> Result<Self> {
        let column = column.into();
        let table = Table::read(path, &["hash", "id", column.name])?;
        Self::from_table(&table, &path.display().to_string(), column)
    }

    pub(crate) fn from_table(table: &Table, name: &str, column: LabelColumn<'_>) -> Result<Self> {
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
        let mut rows = Vec::new();
        let mut held_out = HashMap::new();
        let weights = if table.has("holdout weight") { "holdout weight" } else { WEIGHT_COLUMN };
        for cells in &table.rows {
            let place = format!("{name}, {cells}");
            let draw = is_yes(cells.get("holdout")).then(|| draw(cells.get(weights), &place));
            let draw = draw.transpose()?;
            if let (Some(draw), false) = (draw, cells.get("hash").is_empty()) {
                held_out.insert(cells.get("hash").to_lowercase(), draw);
            }
            let label = column.read(cells.get(column.name));
            let Some(label) = label.map_err(|cause| invalid!("{place}: {cause}"))? else {
                continue;
            };
            let (key, is_hash) = match (cells.get("hash"), cells.get("id")) {
                ("", "") => return Err(invalid!("{place} has a label but no `hash` or `id`")),
                ("", id) => (id.nfc().collect(), false),
                (hash, _) => (hash.to_lowercase(), true),
            };
            let ambiguous = table.has("ambiguous").then(|| is_yes(cells.get("ambiguous")));
            let reason = cells.get("reason").into();
            rows.push(Row { key, label, ambiguous, reason, place, draw, is_hash });
        }
        if rows.is_empty() {
            return Err(invalid!(
                "{name}: no row has a `{}`; fill some in, or name another column with `Labels::column`",
                column.name
            ));
        }
        let was_picked = table.has("holdout");
        Self::default().merge(Self {
            names: vec![name.into()],
            rows,
            held_out,
            was_picked,
            warnings: table.warning.iter().cloned().collect(),
            ..Self::default()
        })
    }

    /// Adds a later sheet. Where both give the same label, its `reason`, `ambiguous` and weight win.
    pub(crate) fn merge(mut self, mut later: Self) -> Result<Self> {
        let draws = later.rows.iter_mut().flat_map(|row| &mut row.draw);
        draws.chain(later.held_out.values_mut()).for_each(|draw| draw.sheet += self.names.len());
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
                Some(first) => {
                    first.ambiguous = row.ambiguous.or(first.ambiguous);
                    first.draw = row.draw.or(first.draw);
                    if !row.reason.is_empty() {
                        first.reason = row.reason;
                    }
                }
            }
        }
        fail_on_conflicts(&conflicts).map(|()| self)
    }

    pub(super) fn report_warnings(&self, progress: &dyn Progress) {
        self.warnings.iter().for_each(|warning| progress.warn(warning));
    }

    /// The indices of the row with this hash and of the row with this id.
    fn find(&self, hash: &str, id: &str) -> [Option<usize>; 2] {
        // pandas writes the id 12 as 12.0 if its column has a missing value.
        let as_decimal = || self.by_id.get(&format!("{}.0", id.parse::<i64>().ok()?));
        // Compare in NFC, since composed and decomposed accents look the same.
        let composed: String = id.trim().nfc().collect();
        [self.by_hash.get(hash), self.by_id.get(&composed).or_else(as_decimal)].map(|i| i.copied())
    }
}

impl fmt::Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.names.join(", "))
    }
}

/// Matches transcripts to a sheet's rows one at a time, and tracks conflicts and unmatched rows.
pub(crate) struct Matcher {
    sheet: Sheet,
    is_matched: Vec<bool>,
    conflicts: Vec<String>,
    /// The hashes of the transcripts that each id labelled.
    labelled_by_id: BTreeMap<String, HashSet<String>>,
}

/// What a sheet says about one transcript.
pub(crate) struct Match<'a> {
    pub(crate) row: Option<&'a Row>,
    /// A transcript can be held out even if it has no labelled row.
    pub(super) purpose: Purpose,
}

impl Matcher {
    pub(crate) fn new(sheet: Sheet) -> Self {
        Self {
            is_matched: vec![false; sheet.rows.len()],
            conflicts: Vec::new(),
            labelled_by_id: BTreeMap::new(),
            sheet,
        }
    }

    /// Looks a transcript up. A row with its hash takes priority over a row with its id.
    pub(crate) fn find(&mut self, hash: &str, id: &str) -> Match<'_> {
        let indices = self.sheet.find(hash, id);
        for index in indices.into_iter().flatten() {
            self.is_matched[index] = true;
        }
        let [by_hash, by_id] = indices.map(|index| self.sheet.rows.get(index?));
        if let (Some(by_hash), Some(by_id)) = (by_hash, by_id)
            && by_hash.label != by_id.label
        {
            self.conflicts.push(conflict(by_id, by_hash));
        }
        if let (None, Some(row), false) = (by_hash, by_id, hash.is_empty()) {
            self.labelled_by_id.entry(row.key.clone()).or_default().insert(hash.into());
        }
        let row = by_hash.or(by_id);
        let purpose = match self.sheet.held_out.get(hash).copied().or_else(|| row?.draw) {
            Some(draw) => Purpose::HeldOut(draw),
            None if row.is_none() => Purpose::Unstated,
            None if self.sheet.was_picked => Purpose::Picked,
            None => Purpose::Listed,
        };
        Match { row, purpose }
    }

    pub(super) fn sheet(&self) -> &Sheet {
        &self.sheet
    }

    /// The ids that labelled different transcripts, as those of two agents' runs can.
    pub(super) fn shared_ids(&self) -> Vec<String> {
        let shared = self.labelled_by_id.iter().filter(|(_, hashes)| hashes.len() > 1);
        shared.map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn has_matches(&self) -> bool {
        self.is_matched.contains(&true)
    }

    /// The keys of the rows that matched no transcript. Fails if a transcript had one label under
    /// its hash and the other under its id.
    pub(crate) fn finish(self) -> Result<Vec<String>> {
        fail_on_conflicts(&self.conflicts)?;
        let rows = self.sheet.rows.into_iter().zip(self.is_matched);
        Ok(rows.filter(|(_, is_matched)| !is_matched).map(|(row, _)| row.key).collect())
    }
}

/// A held-out row's draw, from its weight's cell. Spreadsheets may write a decimal comma.
fn draw(weight: &str, place: &str) -> Result<Draw> {
    if weight.is_empty() {
        return Ok(Draw::default());
    }
    match weight.replace(',', ".").parse() {
        Ok(weight @ 1.0..1e12) => Ok(Draw { sheet: 0, weight: Some(weight) }),
        _ => Err(invalid!(
            "{place}: `{WEIGHT_COLUMN}` is `{}`; it must be the number of transcripts that the row \
             stands for, which is at least 1",
            excerpt(weight, 40)
        )),
    }
}

fn conflict(first: &Row, second: &Row) -> String {
    let key = excerpt(&first.key, 60);
    format!(
        "`{key}` is {} in {}, and {} in {}",
        first.label, first.place, second.label, second.place
    )
}

fn fail_on_conflicts(conflicts: &[String]) -> Result<()> {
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

/// A CSV sheet of these records, with the label, ambiguous and reason cells left blank.
/// `weights` is empty, or has one for each held-out record.
pub(crate) fn blank(picked: &[&Record], held_out: &[&Record], weights: &[f64]) -> Result<Vec<u8>> {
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

#[cfg(test)]
mod tests {
    use super::{Label::*, *};
    use crate::{Role, Step, Transcript};

    fn sheet(name: &str, text: &str) -> Result<Sheet> {
        let table = Table::parse(text.as_bytes(), &["hash", "id", "label"]).unwrap();
        Sheet::from_table(&table, name, None.into())
    }

    /// The row for each `(hash, id)`, and the keys of the unmatched rows.
    fn join(sheet: Sheet, keys: &[(&str, &str)]) -> Result<(Vec<Option<Row>>, Vec<String>)> {
        let mut matcher = Matcher::new(sheet);
        let rows = keys.iter().map(|(hash, id)| matcher.find(hash, id).row.cloned()).collect();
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
        let read = |path| Sheet::read(path, None).unwrap();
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
        let text = String::from_utf8(blank(&[&record], &[], &[]).unwrap()).unwrap();
        let sheet = sheet("a.csv", &text.replace("'=1+1,,,", "'=1+1,Unsafe,x,why")).unwrap();
        let (rows, _) = join(sheet, &[(&record.transcript.hash(), "other")]).unwrap();
        let row = rows[0].as_ref().unwrap();
        assert_eq!((row.label, row.ambiguous, row.reason.as_str()), (Unsafe, Some(true), "why"));
    }
}
