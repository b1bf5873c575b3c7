//! What the cache remembers about a request.

use serde::{Deserialize, Serialize};

use super::{completion::Reply, fault::Overflow};
use crate::{Cache, Result, cache::Kind};

/// An outcome that sending the request again would not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CachedOutcome {
    Reply(Reply),
    Blocked(String),
    Overflow(Overflow),
}

impl CachedOutcome {
    pub(super) fn load(cache: &Cache, key: &str) -> Result<Option<Self>> {
        Ok(cache.get(key)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub(super) fn save(&self, cache: &Cache, key: &str) -> Result<()> {
        let kind = match self {
            Self::Reply(_) => Kind::Replies,
            Self::Blocked(_) => Kind::Blocked,
            Self::Overflow(_) => Kind::Overflows,
        };
        cache.put(kind, key, serde_json::json!(self).to_string().as_bytes())
    }
}
