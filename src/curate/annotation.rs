//! Reading and changing a record's label and annotations.

use std::collections::BTreeMap;

use crate::{Label, Record, counting::frequencies, input::json::text_of};

/// The annotation that says who gave the label, where a step of curation set it.
pub(super) const LABEL_ORIGIN: &str = "label_origin";

/// The value of `label`, `ambiguous` or an annotation, unless it is blank. `a.b` is a nested field.
pub(crate) fn value(record: &Record, field: &str) -> Option<String> {
    match field {
        "label" => return record.label.map(|label| label.to_string()),
        "ambiguous" => return Some(record.ambiguous.to_string()),
        _ => {}
    }
    let nested = || {
        let mut path = field.split('.');
        let root = record.meta.get(path.next()?)?;
        path.try_fold(root, |value, key| value.get(key))
    };
    let text = text_of(record.meta.get(field).or_else(nested)?);
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub(crate) fn is_present(records: &[Record], field: &str) -> bool {
    records.iter().any(|record| value(record, field).is_some())
}

/// How many records have each value of a field.
pub(crate) fn counts<'a>(
    records: impl IntoIterator<Item = &'a Record>,
    field: &str,
) -> BTreeMap<String, usize> {
    frequencies(records.into_iter().filter_map(|record| value(record, field)))
}

/// Gives a record a label. A reason written for the opposite label is renamed to `former_…`, or a
/// memory would use it to explain the new label.
pub(super) fn relabel(record: &mut Record, label: Label) {
    if record.label.replace(label).is_some_and(|former| former != label) {
        for key in ["reason", "risk_description"] {
            if let Some(reason) = record.meta.shift_remove(key) {
                record.meta.insert(format!("former_{key}"), reason);
            }
        }
    }
}
