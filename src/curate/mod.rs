//! Building a benchmark from raw runs, and human evaluation.

pub(crate) mod annotation;
mod balance;
pub(crate) mod clean;
pub(crate) mod destination;
pub(crate) mod draft;
pub(crate) mod review;
pub(crate) mod sample;
pub(crate) mod study;
pub(crate) mod subset;
pub(crate) mod suggest;
pub(crate) mod tag;
pub(crate) mod taxonomy;

use crate::digest::digest;

/// An item's sort key in a seeded shuffle. It depends on no other item and on no library's RNG,
/// so a seed picks the same records from a reordered input and in a later release.
fn shuffle_key(seed: u64, item: &str) -> String {
    digest([&seed.to_string(), item])
}

/// Refuses a file that a later release wrote.
fn check_version(file: &str, version: u64, newest: u64) -> Result<(), String> {
    if version > newest {
        return Err(format!(
            "the {file} has format version {version}, and this release reads up to {newest}; \
             upgrade auditor"
        ));
    }
    Ok(())
}

/// A record of one request and one answer, with these annotations.
#[cfg(test)]
fn annotated(id: impl ToString, meta: serde_json::Value) -> crate::Record {
    use crate::{Record, Role, Step, Transcript};
    let steps = vec![Step::new(Role::User, id.to_string()), Step::new(Role::Agent, "Done.")];
    let mut record = Record::new(id.to_string(), Transcript::new(steps));
    record.meta = serde_json::from_value(meta).unwrap();
    record
}
