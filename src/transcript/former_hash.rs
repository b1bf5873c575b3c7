//! Finding a record by its former hash: the one that it had in release 0.1.0, which misread it.

use serde_json::{Map, Value};

use super::Record;

/// The annotation that holds it. As an annotation, it reaches converted files and the rows of runs.
pub(crate) const FORMER_HASH: &str = "former_hash";

pub(crate) fn former_hash_in(meta: &Map<String, Value>) -> Option<&str> {
    meta.get(FORMER_HASH)?.as_str()
}

impl Record {
    pub(crate) fn former_hash(&self) -> Option<&str> {
        former_hash_in(&self.meta)
    }

    /// Its hash if that is known, or else its former hash if that is.
    pub(crate) fn known_hash(&self, is_known: impl Fn(&str) -> bool) -> Option<String> {
        let hash = Some(self.transcript.hash()).filter(|hash| is_known(hash));
        hash.or_else(|| self.former_hash().filter(|hash| is_known(hash)).map(Into::into))
    }

    /// Whether what was stored under its former hash with this id is this record.
    pub(crate) fn had_id(&self, stored: &str) -> bool {
        self.former_hash().is_some_and(|former| is_same_id(stored, &self.id, former))
    }
}

/// Whether an id that was stored with a former hash is a record's `own`. Different runs had one hash
/// where the reader lost what set them apart, and a record with no id had that hash for one.
pub(crate) fn is_same_id(stored: &str, own: &str, former_hash: &str) -> bool {
    let [stored, own] = [stored, own].map(|id| id.split('~').next().unwrap_or_default());
    stored.is_empty() || stored == own || stored == former_hash
}
