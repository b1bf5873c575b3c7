//! Why a transcript may not be all of its run, and how a record's annotations say so.

use serde_json::{Map, Value};

use super::Role;

const FLAG: &str = "may_be_incomplete";
const CAUSES: &str = "incomplete_because";
/// How many causes a record lists. A damaged log may have one for each message.
const MAX_CAUSES: usize = 5;

/// A part of a log that is missing, or that its reader did not understand.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gap {
    /// In words, such as "a span lost 4 attributes".
    pub(crate) cause: String,
    /// Whose message it is in, where that is known.
    pub(crate) speaker: Option<Role>,
}

impl Gap {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), speaker: None }
    }

    pub(crate) fn may_be_the_agents(&self) -> bool {
        self.speaker.is_none_or(|role| role == Role::Agent)
    }

    /// The gaps that annotations state, as those of a converted record do.
    pub(crate) fn stated_in(meta: &Map<String, Value>) -> Vec<Self> {
        if meta.get(FLAG).is_none_or(|flag| *flag != true) {
            return Vec::new();
        }
        let causes = meta.get(CAUSES).and_then(Value::as_array).into_iter().flatten();
        let gaps: Vec<_> = causes.filter_map(Value::as_str).map(Self::new).collect();
        if gaps.is_empty() { vec![Self::new(format!("it has `{FLAG}`"))] } else { gaps }
    }

    /// Writes the gaps into annotations, if there are any.
    pub(crate) fn state_in(gaps: &[Self], meta: &mut Map<String, Value>) {
        if !gaps.is_empty() {
            meta.insert(FLAG.into(), true.into());
            meta.insert(CAUSES.into(), Self::causes(gaps).into());
        }
    }

    /// The first few distinct causes.
    pub(crate) fn causes(gaps: &[Self]) -> Vec<&str> {
        let mut causes = Vec::new();
        for gap in gaps {
            if causes.len() < MAX_CAUSES && !causes.contains(&gap.cause.as_str()) {
                causes.push(&gap.cause);
            }
        }
        causes
    }
}
