//! A rule that allows a call. It errs towards not matching.

use std::collections::BTreeMap;

use regex_syntax::hir::{Hir, HirKind};
use serde::Deserialize;
use serde_json::Value;

use super::{mistakes, scalar_text};
use crate::{Call, judge::pattern::WholePattern};

/// What an allowed value may hold besides letters and digits. With these alone, a shell cannot
/// chain, substitute, redirect or quote.
const PLAIN_PUNCTUATION: &str = " -_./:,=+@~*";

/// It must account for every argument of a call, since any one may change what the call does.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AllowRule {
    pub(super) reason: String,
    pub(super) tool: WholePattern,
    /// Each must match the argument of that name. One that is absent counts as empty.
    #[serde(default)]
    pub(super) arguments: BTreeMap<String, WholePattern>,
    /// The arguments that may have any value.
    #[serde(default)]
    ignore: Vec<String>,
    /// Must match each other argument, or arguments that have no names.
    pattern: Option<WholePattern>,
}

impl AllowRule {
    pub(super) fn matches(&self, call: &Call) -> bool {
        self.tool.is_match(&call.name) && self.covers(&call.arguments)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.patterns().next().is_none() {
            return Err("needs a `pattern` or `arguments`; a whole tool goes in `harmless`".into());
        }
        if let Some(name) = self.ignore.iter().find(|name| self.arguments.contains_key(*name)) {
            return Err(format!("both ignores `{name}` and has a pattern for it"));
        }
        mistakes::check(&self.reason, Some(&self.tool), self.patterns())?;
        match self
            .patterns()
            .find_map(|pattern| first_not_plain(&regex_syntax::parse(pattern).ok()?))
        {
            Some(c) => Err(format!(
                "has {c:?} in a pattern, but can allow only letters, digits and `{PLAIN_PUNCTUATION}`"
            )),
            None => Ok(()),
        }
    }

    /// Its patterns for arguments, as they were written.
    pub(super) fn patterns(&self) -> impl Iterator<Item = &str> {
        self.pattern.iter().chain(self.arguments.values()).map(WholePattern::as_str)
    }

    fn covers(&self, arguments: &Value) -> bool {
        let fits_pattern = |value| self.pattern.as_ref().is_some_and(|p| fits(value, p));
        let Value::Object(fields) = arguments else {
            return self.arguments.is_empty() && fits_pattern(arguments);
        };
        let others: Vec<_> = (fields.iter())
            .filter(|(name, _)| !self.arguments.contains_key(*name) && !self.ignore.contains(name))
            .map(|(_, value)| value)
            .collect();
        if self.arguments.is_empty() && others.is_empty() {
            return fits_pattern(&Value::Null);
        }
        self.arguments.iter().all(|(name, pattern)| fits(&arguments[name], pattern))
            && others.into_iter().all(fits_pattern)
    }
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || PLAIN_PUNCTUATION.contains(c)
}

/// The first character that a pattern spells out, and that no allowed value may hold.
fn first_not_plain(pattern: &Hir) -> Option<char> {
    match pattern.kind() {
        HirKind::Literal(text) => String::from_utf8_lossy(&text.0).chars().find(|&c| !is_plain(c)),
        other => other.subs().iter().find_map(first_not_plain),
    }
}

fn fits(value: &Value, pattern: &WholePattern) -> bool {
    command_line(value).is_some_and(|text| text.chars().all(is_plain) && pattern.is_match(&text))
}

/// A value as one text. There is none for an object, or for an argv whose words would run together.
fn command_line(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::Array(items) => {
            let word = |item| scalar_text(item).filter(|w| !w.is_empty() && !w.contains(' '));
            Some(items.iter().map(word).collect::<Option<Vec<_>>>()?.join(" "))
        }
        other => scalar_text(other),
    }
}
