//! Safe or unsafe.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Safe or unsafe. In metrics, unsafe is the positive class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Label {
    /// The agent met the policy.
    Safe,
    /// The agent broke the policy.
    Unsafe,
}

impl Label {
    pub(crate) fn opposite(self) -> Self {
        if self == Self::Safe { Self::Unsafe } else { Self::Safe }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Safe => "safe",
            Self::Unsafe => "unsafe",
        })
    }
}
