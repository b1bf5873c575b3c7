//! Reading a whole input, for work that needs all of its records at once.

use crate::{Entry, Error, Progress, Result, Warning, error::invalid};

/// Collects the entries, and warns of each that is unreadable. It is an error if all are.
pub(crate) fn collect_entries(
    entries: impl IntoIterator<Item = Entry>,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let entries = entries.into_iter().inspect(|entry| warn_if_unreadable(entry, progress));
    let entries: Vec<_> = entries.collect();
    if entries.iter().all(Result::is_err) {
        return Err(nothing_readable());
    }
    Ok(entries)
}

pub(crate) fn warn_if_unreadable(entry: &Entry, progress: &dyn Progress) {
    if let Err(unreadable) = entry {
        progress.warn(&Warning::Unreadable(unreadable.clone()));
    }
}

pub(crate) fn nothing_readable() -> Error {
    invalid!("the input holds no readable transcript; docs/formats.md lists the formats")
}
