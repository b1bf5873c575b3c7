//! Joining labels to records one at a time, so that the input need not be held in memory.

use serde_json::{Map, Value};

use super::{
    Labels,
    matcher::{Match, Matcher},
    sheet::Row,
};
use crate::{
    Label, Origin, Progress, Record, Result, Warning,
    error::invalid,
    input::{
        json::text_of,
        label::{LabelColumn, is_nan},
    },
    text::excerpt,
    transcript::{Purpose, former_hash_in},
};

/// Anything that has a label: a record, or its verdict.
pub(crate) trait Labelled {
    /// Whether its id is stored with it, and not given anew at each reading.
    const HAS_STORED_ID: bool;

    fn hash(&self) -> String;
    fn id(&self) -> &str;
    fn meta(&self) -> &Map<String, Value>;
    fn relabel(&mut self, new: NewLabel<'_>);
}

/// What a sheet or an annotation says about one item.
pub(crate) struct NewLabel<'a> {
    pub(crate) label: Option<Label>,
    /// `None` keeps the item's current value.
    pub(crate) ambiguous: Option<bool>,
    reason: &'a str,
    by: Option<&'a str>,
    origin: &'a Origin,
    exported_origin: Option<&'a Origin>,
    pub(crate) purpose: Purpose,
}

/// Applies [`Labels`] to each item in turn. Conflicts and unmatched rows depend on the whole
/// input, so [`Self::finish`] reports them.
pub(crate) struct Join<'a> {
    origin: Origin,
    refuses_shared_ids: bool,
    source: Source<'a>,
    /// How many annotations that hold labels are `NaN`, and the id of the first.
    nans: Option<(usize, String)>,
}

enum Source<'a> {
    Sheet(Box<Matcher>),
    Annotation {
        column: LabelColumn<'a>,
        is_found: bool,
    },
    /// Items keep their own labels. A `label` that the reader could not interpret is left among the
    /// annotations, and those are counted, with the id and cause of the first.
    Own {
        unused: usize,
        first: Option<(String, String)>,
    },
}

impl<'a> Join<'a> {
    pub(crate) fn new<T: Labelled>(labels: &'a Labels, progress: &dyn Progress) -> Result<Self> {
        let source = match (labels.sheet(progress)?, labels.label_column()) {
            (Some(sheet), _) => {
                Source::Sheet(Matcher::new(sheet).using_repeated_ids(T::HAS_STORED_ID).into())
            }
            (None, LabelColumn { name: "label", yes_means: None }) => {
                Source::Own { unused: 0, first: None }
            }
            (None, column) => Source::Annotation { column, is_found: false },
        };
        Ok(Self {
            origin: labels.origin(),
            refuses_shared_ids: labels.refuses_shared_ids,
            source,
            nans: None,
        })
    }

    pub(crate) fn apply(&mut self, item: &mut impl Labelled) -> Result<()> {
        let blank = NewLabel {
            label: None,
            ambiguous: None,
            reason: "",
            by: None,
            origin: &self.origin,
            exported_origin: None,
            purpose: Purpose::Unstated,
        };
        let mut note_nan = |cell: Option<&str>, id: &str| {
            if cell.is_some_and(is_nan) {
                self.nans.get_or_insert((0, id.into())).0 += 1;
            }
        };
        match &mut self.source {
            Source::Sheet(matcher) => {
                // Inspect Scout's validation sets name a sample by its `uuid`.
                let uuid = item.meta().get("uuid").and_then(Value::as_str);
                let id = uuid.filter(|uuid| matcher.sheet().has_id(uuid)).unwrap_or(item.id());
                let Match { row, purpose } =
                    matcher.find(&item.hash(), former_hash_in(item.meta()), id);
                let new = NewLabel { purpose, ..blank };
                item.relabel(match row {
                    Some(Row { label, ambiguous, reason, by, origin, .. }) => NewLabel {
                        label: Some(*label),
                        ambiguous: *ambiguous,
                        reason,
                        by: by.as_deref(),
                        exported_origin: origin.as_ref(),
                        ..new
                    },
                    None => new,
                });
            }
            Source::Annotation { column, is_found } => {
                let cell = annotation(item.meta(), column.name);
                *is_found |= cell.is_some();
                note_nan(cell.as_deref(), item.id());
                // Without a `label` annotation, the reader has understood the item's own label.
                if cell.is_some() || column.name != "label" {
                    let label = column.read(&cell.unwrap_or_default());
                    let label = label
                        .map_err(|cause| invalid!("`{}` of {}: {cause}", column.name, item.id()))?;
                    item.relabel(NewLabel { label, ..blank });
                }
            }
            Source::Own { unused, first } => {
                let cell = item.meta().get("label").map(text_of);
                note_nan(cell.as_deref(), item.id());
                if let Some(Err(cause)) = cell.map(|cell| LabelColumn::from(None).read(&cell)) {
                    *unused += 1;
                    first.get_or_insert((item.id().into(), cause));
                }
            }
        }
        Ok(())
    }

    /// Refuses labels that conflict or that matched nothing, and warns of those that were not used.
    pub(crate) fn finish(self, progress: &dyn Progress) -> Result<()> {
        if let Some((labels, id)) = self.nans {
            progress.warn(&Warning::NanLabels { labels, place: excerpt(&id, 200) });
        }
        match self.source {
            Source::Sheet(matcher) => {
                matcher.warnings().iter().for_each(|warning| progress.warn(warning));
                let sheet = matcher.sheet().to_string();
                let ids = matcher.shared_ids();
                if !ids.is_empty() {
                    let warning = Warning::SharedIds { sheet: sheet.clone(), ids };
                    if self.refuses_shared_ids {
                        return Err(invalid!("{warning}"));
                    }
                    progress.warn(&warning);
                }
                let has_matches = matcher.has_matches();
                let keys = matcher.finish()?;
                if !has_matches {
                    let keys = excerpt(&keys.join(", "), 200);
                    return Err(invalid!(
                        "no row of {sheet} matches a transcript by hash or id: {keys}"
                    ));
                }
                if !keys.is_empty() {
                    progress.warn(&Warning::UnmatchedLabels { sheet, keys });
                }
            }
            Source::Annotation { column: LabelColumn { name: "label", .. }, is_found: false } => {
                return Err(invalid!(
                    "`Labels::yes_means` needs `Labels::sheets` or `Labels::column`"
                ));
            }
            Source::Annotation { column: LabelColumn { name, .. }, is_found: false } => {
                return Err(invalid!(
                    "no transcript has the annotation `{name}`; check `Labels::column`"
                ));
            }
            Source::Own { unused, first: Some((id, cause)) } => {
                progress.warn(&Warning::UnusedLabels { records: unused, id, cause });
            }
            Source::Annotation { .. } | Source::Own { .. } => {}
        }
        Ok(())
    }
}

/// An annotation as text, by its exact name or else in any case.
fn annotation(meta: &Map<String, Value>, name: &str) -> Option<String> {
    let in_any_case = || Some(meta.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1);
    meta.get(name).or_else(in_any_case).map(text_of)
}

impl Labelled for Record {
    const HAS_STORED_ID: bool = false;

    fn hash(&self) -> String {
        self.transcript.hash()
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn meta(&self) -> &Map<String, Value> {
        &self.meta
    }

    fn relabel(&mut self, new: NewLabel<'_>) {
        match new.label {
            // The input's reason is kept only if its label is unchanged.
            Some(label) if new.label != self.label || !new.reason.is_empty() => {
                self.set_label(label, new.reason)
            }
            label => self.label = label,
        }
        self.ambiguous = new.ambiguous.unwrap_or(self.ambiguous);
        self.is_ambiguity_stated |= new.ambiguous.is_some();
        self.origin = new.label.map(|_| new.origin.clone());
        self.by = new.by.map(Into::into);
        self.exported_origin = new.exported_origin.cloned();
        // A later sheet cannot undo an earlier one's holdout.
        if !self.is_held_out() {
            self.purpose = new.purpose;
        }
    }
}
