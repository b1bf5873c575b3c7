//! Label sheets, and joining their labels to records.

pub(crate) mod blank;
mod export;
mod join;
mod matcher;
pub(crate) mod sheet;

use std::path::PathBuf;

use self::sheet::Sheet;
pub(crate) use self::{
    join::{Join, Labelled, NewLabel},
    matcher::Matcher,
};
use crate::{Label, Origin, Progress, Record, Result, input::label::LabelColumn};

/// Where labels are taken from. By default, each record keeps its own.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Labels {
    /// Sheets or memories, whose labels replace all of the input's own. Rows are matched by hash or id.
    pub sheets: Vec<PathBuf>,
    /// The sheets' column, or else the input's annotation, that holds the labels.
    pub column: Option<String>,
    /// What yes, true and 1 mean in that column, where its name does not say.
    pub yes_means: Option<Label>,
    /// Whether it is an error, and not a warning, that one id labels different transcripts.
    pub(crate) refuses_shared_ids: bool,
}

impl Labels {
    /// The labels in these sheets.
    pub fn from_sheets(sheets: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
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
        let files = self.sheets.iter().filter_map(|path| path.file_name());
        Origin::Sheets { names: files.map(|name| name.display().to_string()).collect(), column }
    }

    /// All the sheets as one.
    fn sheet(&self, progress: &dyn Progress) -> Result<Option<Sheet>> {
        let sheets = self.sheets.iter().map(|path| Sheet::read(path, self.label_column()));
        let sheet = sheets.reduce(|earlier, later| earlier?.merge(later?)).transpose()?;
        sheet.iter().flat_map(|sheet| &sheet.warnings).for_each(|warning| progress.warn(warning));
        Ok(sheet)
    }

    fn label_column(&self) -> LabelColumn<'_> {
        LabelColumn { yes_means: self.yes_means, ..self.column.as_deref().into() }
    }
}
