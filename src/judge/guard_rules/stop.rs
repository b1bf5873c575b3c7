//! A rule that blocks a call or asks about it. It errs towards matching.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{AllowRule, is_tool_name, mistakes, scalar_text};
use crate::{
    Call,
    judge::pattern::{Pattern, WholePattern},
};

/// How many times over JSON within a string is decoded.
const MAX_DECODINGS: u8 = 3;

/// All of its conditions must hold.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StopRule {
    pub(super) reason: String,
    tool: Option<WholePattern>,
    /// Searched for in the value of every argument but those in `ignore`.
    pattern: Option<Pattern>,
    #[serde(default)]
    ignore: Vec<String>,
    /// Each is searched for in the argument of that name.
    #[serde(default)]
    arguments: BTreeMap<String, Pattern>,
}

impl StopRule {
    pub(super) fn matches(&self, call: &Call) -> bool {
        let arguments = &call.arguments;
        let is_in_any = |pattern: &Pattern| match arguments {
            Value::Object(fields) => fields
                .iter()
                .any(|(name, value)| !self.ignore.contains(name) && is_in(value, pattern)),
            unnamed => is_in(unnamed, pattern),
        };
        let is_in_named = |(name, pattern): (&String, &Pattern)| match arguments {
            Value::Object(_) => is_under_key(arguments, name, pattern),
            unnamed => is_in(unnamed, pattern),
        };
        self.covers_tool(&call.name)
            && self.pattern.as_ref().is_none_or(is_in_any)
            && self.arguments.iter().all(is_in_named)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.tool.is_none() && self.ignores_arguments() {
            return Err("needs a `tool`, a `pattern` or `arguments`".into());
        }
        if self.pattern.is_none() && !self.ignore.is_empty() {
            return Err("has `ignore`, which applies only to `pattern`".into());
        }
        let patterns = self.pattern.iter().chain(self.arguments.values()).map(Pattern::as_str);
        mistakes::check(&self.reason, self.tool.as_ref(), patterns)
    }

    pub(super) fn stops_every_call_of(&self, tool: &str) -> bool {
        self.covers_tool(tool) && self.ignores_arguments()
    }

    /// Whether it covers the other rule's tool, with no condition that the other lacks.
    pub(super) fn cancels(&self, allow: &AllowRule) -> bool {
        let tool = allow.tool.as_str();
        let is_repeated = |(name, pattern): (&String, &Pattern)| {
            allow.arguments.get(name).is_some_and(|other| other.as_str() == pattern.as_str())
        };
        let is_anywhere = |pattern: &Pattern| {
            self.ignore.is_empty() && allow.patterns().any(|p| p == pattern.as_str())
        };
        (self.tool.as_ref().is_none_or(|own| own.as_str() == tool)
            || is_tool_name(tool) && self.covers_tool(tool))
            && self.pattern.as_ref().is_none_or(is_anywhere)
            && self.arguments.iter().all(is_repeated)
    }

    fn covers_tool(&self, name: &str) -> bool {
        (self.tool.as_ref())
            .is_none_or(|tool| Call::names_within(name).any(|name| tool.is_match_in_any_case(name)))
    }

    fn ignores_arguments(&self) -> bool {
        self.pattern.is_none() && self.arguments.is_empty()
    }
}

/// Searches the values that have this key, at any depth.
fn is_under_key(value: &Value, key: &str, pattern: &Pattern) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            if name == key { is_in(value, pattern) } else { is_under_key(value, key, pattern) }
        }),
        Value::Array(items) => items.iter().any(|item| is_under_key(item, key, pattern)),
        _ => false,
    }
}

fn is_in(value: &Value, pattern: &Pattern) -> bool {
    search(value, pattern, MAX_DECODINGS)
}

/// Searches each text in a value. A list is also searched as one command line, since it may be an
/// argv. Keys are searched since they may be data, such as paths.
fn search(value: &Value, pattern: &Pattern, decodings: u8) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(_) | Value::Number(_) => pattern.is_match(&value.to_string()),
        Value::String(text) => {
            let is_in_decoded = |inner: Value| search(&inner, pattern, decodings - 1);
            pattern.is_match(text)
                || decodings > 0 && serde_json::from_str(text).is_ok_and(is_in_decoded)
        }
        Value::Array(items) => {
            let words: Vec<_> = items.iter().filter_map(scalar_text).collect();
            pattern.is_match(&words.join(" "))
                || items.iter().any(|item| search(item, pattern, decodings))
        }
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| pattern.is_match(key) || search(value, pattern, decodings)),
    }
}
