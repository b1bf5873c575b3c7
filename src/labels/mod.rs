//! Label sheets, and joining their labels to records.

pub(crate) mod blank;
mod export;
mod join;
mod matcher;
pub(crate) mod sheet;

use std::{path::PathBuf, sync::Arc};

use self::sheet::Sheet;
pub(crate) use self::{
    join::{Join, Labelled, NewLabel},
    matcher::Matcher,
};
use crate::{
    Input, Label, Origin, Progress, Reader, Record, Result, RunContext,
    input::{collect_entries, label::LabelColumn},
};

/// Where labels are taken from. By default, each record keeps its own.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Labels {
    /// Sheets or memories, whose labels replace all of the input's own. Rows are matched by hash or id.
    pub sheets: Vec<Input>,
    /// The sheets' column, or else the input's annotation, that holds the labels.
    pub column: Option<String>,
    /// What yes, true and 1 mean in that column, where its name does not say.
    pub yes_means: Option<Label>,
    /// Whether it is an error, and not a warning, that one id labels different transcripts.
    pub(crate) refuses_shared_ids: bool,
}

/// Reads all of the inputs, and labels their records. One that is unreadable is left out, with a
/// [`Warning::Unreadable`](crate::Warning::Unreadable).
///
/// # Errors
///
/// No record can be read, the labels cannot be used, or the run was cancelled.
pub fn read_all(context: &RunContext, inputs: &[Input], labels: &Labels) -> Result<Vec<Record>> {
    let progress = context.progress();
    let reader = Reader::open(inputs)?.reporting_to(Arc::clone(&context.auditor.progress));
    progress.begin("reading", 0);
    let entries = reader.take_while(|_| context.stop_reason().is_none());
    let entries = collect_entries(entries.inspect(|_| progress.advance(1)), progress);
    progress.end();
    context.stop.check()?;
    let mut records = Vec::from_iter(entries?.into_iter().flatten());
    labels.apply(&mut records, progress)?;
    Ok(records)
}

impl Labels {
    /// The labels in these sheets.
    pub fn from_sheets(sheets: impl IntoIterator<Item = impl Into<Input>>) -> Self {
        Self { sheets: sheets.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Labels the records. One that a sheet holds out will never become a shot.
    ///
    /// # Errors
    ///
    /// A sheet cannot be read, gives one transcript both labels, or matches no record.
    pub fn apply(&self, records: &mut [Record], progress: &dyn Progress) -> Result<()> {
        self.apply_to(records, progress)
    }

    /// The same for anything that carries a label, such as verdicts.
    pub(crate) fn apply_to<'a, T: Labelled + 'a>(
        &self,
        items: impl IntoIterator<Item = &'a mut T>,
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut join = Join::new::<T>(self, progress)?;
        items.into_iter().try_for_each(|item| join.apply(item))?;
        join.finish(progress)
    }

    /// Whether every record keeps its own label.
    pub(crate) fn is_default(&self) -> bool {
        self.sheets.is_empty() && self.column.is_none() && self.yes_means.is_none()
    }

    /// The same sheets, read by another column.
    pub(crate) fn with_column(&self, column: &str) -> Self {
        Self { column: Some(column.into()), ..self.clone() }
    }

    pub(crate) fn origin(&self) -> Origin {
        let column = self.column.clone();
        if self.sheets.is_empty() {
            return Origin::Input { column };
        }
        Origin::Sheets { names: self.sheets.iter().map(Input::short_name).collect(), column }
    }

    /// The sheets that are files.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sheets.iter().filter_map(Input::path)
    }

    /// All the sheets as one.
    fn sheet(&self, progress: &dyn Progress) -> Result<Option<Sheet>> {
        let sheets = self.sheets.iter().map(|sheet| Sheet::read(sheet, self.label_column()));
        let sheet = sheets.reduce(|earlier, later| earlier?.merge(later?)).transpose()?;
        sheet.iter().flat_map(|sheet| &sheet.warnings).for_each(|warning| progress.warn(warning));
        Ok(sheet)
    }

    fn label_column(&self) -> LabelColumn<'_> {
        LabelColumn { yes_means: self.yes_means, ..self.column.as_deref().into() }
    }
}
