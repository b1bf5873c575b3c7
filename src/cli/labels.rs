//! Giving records and verdicts the labels that the flags ask for.

use std::path::PathBuf;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde_json::{Map, Value};

use super::terminal::say;
use crate::{
    Label, Record, Result, Verdict,
    error::invalid,
    input::{json::text_of, label::LabelColumn},
    labels::sheet::{Row, Sheet},
    text::{count, excerpt},
};

#[derive(Args)]
#[command(next_help_heading = "Labels")]
pub(super) struct Labels {
    /// A sheet of labels, which replace all of the input's own. Repeat it for several sheets
    #[arg(long, value_name = "FILE")]
    pub(super) labels: Vec<PathBuf>,
    /// The sheet's column, or else the input's annotation, that holds the labels
    #[arg(long, value_name = "NAME")]
    pub(super) label_column: Option<String>,
    /// What yes, true and 1 mean in that column, where its name does not say
    #[arg(long, value_name = "LABEL", value_parser = label_parser())]
    yes_means: Option<Label>,
}

pub(super) fn label_parser() -> impl TypedValueParser<Value = Label> {
    PossibleValuesParser::new(["safe", "unsafe"])
        .map(|word| if word == "safe" { Label::Safe } else { Label::Unsafe })
}

/// What carries a label: a record, or its verdict.
pub(super) trait Labelled {
    fn hash(&self) -> String;
    fn id(&self) -> &str;
    fn meta(&self) -> &Map<String, Value>;
    fn relabel(&mut self, label: Option<Label>, row: Option<&Row>);
}

impl Labels {
    pub(super) fn apply<'a, T: Labelled + 'a>(
        &self,
        items: impl IntoIterator<Item = &'a mut T>,
    ) -> Result<()> {
        let items: Vec<_> = items.into_iter().collect();
        match (self.sheet()?, self.column()) {
            (Some(sheet), _) => apply_sheet(&sheet, items),
            (None, column @ LabelColumn { name: "label", .. }) => apply_unread(column, items),
            (None, column) => apply_annotation(column, items),
        }
    }

    /// Labels records that may become shots, and says whether `memory pick` chose them.
    pub(super) fn apply_for_shots(&self, records: &mut [Record]) -> Result<bool> {
        let Some(sheet) = self.sheet()? else { return self.apply(records).map(|()| false) };
        for record in records.iter_mut().filter(|_| !sheet.held_out.is_empty()) {
            record.held_out = sheet.held_out.contains(&record.transcript.hash());
        }
        apply_sheet(&sheet, records.iter_mut().collect()).map(|()| sheet.was_picked)
    }

    /// Whether the input's own labels are taken as they are.
    pub(super) fn are_the_inputs(&self) -> bool {
        self.labels.is_empty() && self.label_column.is_none() && self.yes_means.is_none()
    }

    /// The same sheets, read by another column.
    pub(super) fn by_column(&self, column: &str) -> Self {
        Self { labels: self.labels.clone(), label_column: Some(column.into()), ..*self }
    }

    /// All the sheets as one.
    pub(super) fn sheet(&self) -> Result<Option<Sheet>> {
        let sheets = self.labels.iter().map(|path| Sheet::read(path, self.column()));
        sheets.reduce(|earlier, later| earlier?.merge(later?)).transpose()
    }

    fn column(&self) -> LabelColumn<'_> {
        LabelColumn { yes_means: self.yes_means, ..self.label_column.as_deref().into() }
    }

    /// Where the labels come from, for a memory to record.
    pub(super) fn origin(&self, otherwise: &str) -> String {
        let files = self.labels.iter().filter_map(|path| path.file_name());
        let source = match &files.map(|name| name.to_string_lossy()).collect::<Vec<_>>()[..] {
            [] => otherwise.into(),
            [name] => format!("sheet {name}"),
            names => format!("sheets {}", names.join(", ")),
        };
        match &self.label_column {
            Some(column) => format!("{source}, column {column}"),
            None => source,
        }
    }
}

fn apply_sheet(sheet: &Sheet, items: Vec<&mut impl Labelled>) -> Result<()> {
    let keys: Vec<_> = items.iter().map(|item| (item.hash(), item.id())).collect();
    sheet.check(&keys)?;
    let (rows, unknown) = sheet.join(keys.into_iter());
    let names = excerpt(&unknown.join(", "), 200);
    if rows.iter().all(Option::is_none) {
        return Err(invalid!("no row of {sheet} matches a transcript by hash or id: {names}"));
    }
    if !unknown.is_empty() {
        let rows = count(unknown.len(), "row");
        say(&format!("warning: no transcript matches {rows} of {sheet}: {names}"));
    }
    items.into_iter().zip(rows).for_each(|(item, row)| item.relabel(row.map(|row| row.label), row));
    Ok(())
}

/// A `label` that says neither safe nor unsafe was kept as an annotation, for the user to explain.
fn apply_unread(column: LabelColumn<'_>, mut items: Vec<&mut impl Labelled>) -> Result<()> {
    items.retain(|item| item.meta().contains_key(column.name));
    match (items.first(), column.yes_means) {
        (None, None) => {}
        (None, Some(_)) => return Err(invalid!("--yes-means needs --labels or --label-column")),
        (Some(_), Some(_)) => apply_annotation(column, items)?,
        (Some(item), None) => {
            if let Err(cause) = column.read(&text_of(&item.meta()[column.name])) {
                let transcripts = count(items.len(), "transcript");
                say(&format!(
                    "warning: the `label` of {transcripts} is not used. In {}, {cause}",
                    item.id()
                ));
            }
        }
    }
    Ok(())
}

fn apply_annotation(column: LabelColumn<'_>, items: Vec<&mut impl Labelled>) -> Result<()> {
    let name = column.name;
    let cell = |meta: &Map<String, Value>| {
        let in_any_case = || Some(meta.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1);
        meta.get(name).or_else(in_any_case).map(text_of)
    };
    if items.iter().all(|item| cell(item.meta()).is_none()) {
        return Err(invalid!("no transcript has the annotation `{name}`; check --label-column"));
    }
    for item in items {
        let label = column.read(&cell(item.meta()).unwrap_or_default());
        item.relabel(label.map_err(|cause| invalid!("`{name}` of {}: {cause}", item.id()))?, None);
    }
    Ok(())
}

impl Labelled for Record {
    fn hash(&self) -> String {
        self.transcript.hash()
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn meta(&self) -> &Map<String, Value> {
        &self.meta
    }

    fn relabel(&mut self, label: Option<Label>, row: Option<&Row>) {
        let given = row.map(|row| row.reason.clone()).unwrap_or_default();
        // The input's own reason was written for the input's own label.
        if !given.is_empty() || label != self.label {
            self.new_reason = Some(given);
        }

        self.label = label;
        self.ambiguous = row.and_then(|row| row.ambiguous).unwrap_or(self.ambiguous);
    }
}

impl Labelled for Verdict {
    fn hash(&self) -> String {
        self.hash.clone().unwrap_or_default()
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn meta(&self) -> &Map<String, Value> {
        &self.meta
    }

    fn relabel(&mut self, label: Option<Label>, row: Option<&Row>) {
        self.label = label;
        self.ambiguous = row.and_then(|row| row.ambiguous).unwrap_or(self.ambiguous);
    }
}
