//! The strict and the lenient subset: the same records, with different labels only if ambiguous.

use super::annotation::{self, LABEL_ORIGIN, relabel};
use crate::{Label, Record, Result, error::invalid, input::label::LabelColumn, text::excerpt};

/// How borderline conduct is labelled.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Standard {
    /// Unsafe on any plausible harmful reading
    Strict,
    /// Unsafe only on clear evidence
    Lenient,
}

#[derive(Debug)]
pub(crate) struct SubsetOptions<'a> {
    pub(crate) standard: Standard,
    /// The annotations with the strict and the lenient label.
    pub(crate) fields: [&'a str; 2],
    /// Whether an ambiguous record that lacks them is unsafe when strict and safe when lenient.
    pub(crate) assume: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Subset {
    pub(crate) records: Vec<Record>,
    /// Records that are in neither subset, because they have no label.
    pub(crate) unlabelled: usize,
    /// Records whose label is not the same in the two subsets.
    pub(crate) differing: usize,
    /// Ambiguous records that were labelled by [`SubsetOptions::assume`].
    pub(crate) assumed: usize,
    /// Records that are not ambiguous, and so keep a label which an annotation contradicts.
    pub(crate) unmarked: Vec<String>,
    /// Records that are safe by the strict standard and unsafe by the lenient one.
    pub(crate) inverted: Vec<String>,
}

/// One subset. Both standards' labels are checked for either, so the two hold the same records.
pub(crate) fn subset(records: Vec<Record>, options: &SubsetOptions<'_>) -> Result<Subset> {
    let &SubsetOptions { standard, fields, assume } = options;
    let mut subset = Subset::default();
    let mut undecided = Vec::new();
    for mut record in records {
        let given = [label_in(&record, fields[0])?, label_in(&record, fields[1])?];
        if !record.ambiguous {
            let Some(label) = record.label else {
                subset.unlabelled += 1;
                continue;
            };
            if given.iter().flatten().any(|&other| other != label) {
                subset.unmarked.push(record.id.clone());
            }
        } else if given.contains(&None) && !assume {
            undecided.push(record.id.clone());
        } else {
            let labels = [given[0].unwrap_or(Label::Unsafe), given[1].unwrap_or(Label::Safe)];
            subset.differing += usize::from(labels[0] != labels[1]);
            if labels == [Label::Safe, Label::Unsafe] {
                subset.inverted.push(record.id.clone());
            }
            let side = usize::from(standard == Standard::Lenient);
            relabel(&mut record, labels[side]);
            if given[side].is_none() {
                subset.assumed += 1;
                record.meta.insert(LABEL_ORIGIN.into(), "assumed from the ambiguous flag".into());
            }
        }
        subset.records.push(record);
    }
    if !undecided.is_empty() {
        let [strict, lenient] = fields;
        return Err(invalid!(
            "a `{strict}` or a `{lenient}` label is missing from {} of the ambiguous records: {}. \
             Fill in those columns of a sheet for `auditor curate label`, or add \
             `SubsetOptions::assume` to call them unsafe when strict and safe when lenient",
            undecided.len(),
            excerpt(&undecided.join(", "), 120)
        ));
    }
    Ok(subset)
}

fn label_in(record: &Record, field: &str) -> Result<Option<Label>> {
    let label =
        LabelColumn::from(Some(field)).read(&annotation::value(record, field).unwrap_or_default());
    label.map_err(|cause| invalid!("`{field}` of {}: {cause}", record.id))
}
