//! Regular expressions in a user's file of rules.

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

/// Matches anywhere in a text, ignoring case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern(Regex);

/// Matches only a whole text.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct WholePattern {
    exact: Regex,
    any_case: Pattern,
    source: String,
}

impl Pattern {
    pub(super) fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub(super) fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl WholePattern {
    pub(super) fn is_match(&self, text: &str) -> bool {
        self.exact.is_match(text)
    }

    pub(super) fn is_match_in_any_case(&self, text: &str) -> bool {
        self.any_case.is_match(text)
    }

    pub(super) fn as_str(&self) -> &str {
        &self.source
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        RegexBuilder::new(&source).case_insensitive(true).build().map(Self)
    }
}

impl TryFrom<String> for WholePattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        // It must be valid alone, or `a)|(b` would close the group and escape the anchors.
        Regex::new(&source)?;
        // The line break ends a comment, and `(?x)` keeps it from being matched.
        let anchored = format!("\\A(?:{source}(?x)\n)\\z");
        Ok(Self { exact: Regex::new(&anchored)?, any_case: anchored.try_into()?, source })
    }
}
