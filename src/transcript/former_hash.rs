//! Finding a record by its former hash: the one that it had in release 0.1, which misread it.

use std::collections::HashMap;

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

    /// Whether what was stored under its former hash with this id is this record. Different runs
    /// had one hash where the reader lost what set them apart.
    pub(crate) fn had_id(&self, id: &str) -> bool {
        let [own, stored] = [&self.id, id].map(|id| id.split('~').next().unwrap_or_default());
        stored.is_empty() || stored == own || Some(stored) == self.former_hash()
    }
}

/// Records by their former hash, unless that is still some record's hash.
pub(crate) struct ByFormerHash<'a>(HashMap<&'a str, Vec<&'a Record>>);

impl<'a> ByFormerHash<'a> {
    pub(crate) fn new(records: &'a [Record]) -> Self {
        let mut found = HashMap::<_, Vec<_>>::new();
        for record in records {
            if let Some(hash) = record.former_hash() {
                found.entry(hash).or_default().push(record);
            }
        }
        if !found.is_empty() {
            for record in records {
                found.remove(record.transcript.hash().as_str());
            }
        }
        Self(found)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The record that had this hash and id. Of several, it prefers the one from this source.
    pub(crate) fn get(&self, hash: &str, id: &str, source: &str) -> Option<&'a Record> {
        let candidates = self.0.get(hash)?.iter().copied().filter(|record| record.had_id(id));
        candidates.min_by_key(|record| (record.id != id, record.source != source))
    }
}
