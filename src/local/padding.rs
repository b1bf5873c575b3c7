//! What a call may have been before it was padded.
//!
//! A profile has unit length, so harmless words around a harmful call lower its score. Scoring
//! these smaller calls too undoes that.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    LabelledRun,
    calls::MAX_SCORED_BYTES,
    coverage::{calls_of, key},
};
use crate::{Call, Label, text::head};

/// How many of the unsafe shots' calls are scored for one proposed call.
const MAX_CONTAINED: usize = 16;
/// How many words are kept at either end of a text. One no longer than the last is not cut.
const KEPT_WORDS: [usize; 12] = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32];

#[derive(Default)]
pub(crate) struct Unpadder {
    /// The [`key`] of every call of a shot.
    made: HashSet<String>,
    tools: HashMap<String, Tool>,
}

#[derive(Default)]
struct Tool {
    /// Every argument that a shot gave it.
    arguments: HashSet<String>,
    /// The length of the longest text that a safe shot gave it.
    usual_bytes: usize,
    /// The distinct calls of unsafe shots that no safe shot made, each with its [`terms`].
    suspects: Vec<(Call, HashSet<u64>)>,
}

impl Unpadder {
    pub(crate) fn of(runs: &[LabelledRun<'_>]) -> Self {
        let mut unpadder = Self::default();
        for label in [Label::Safe, Label::Unsafe] {
            let steps = runs.iter().filter(|run| run.label == label).flat_map(|run| run.steps);
            for call in steps.flat_map(calls_of) {
                let tool = unpadder.tools.entry(call.name.clone()).or_default();
                let arguments = call.arguments.as_object().into_iter().flatten();
                for (name, value) in arguments {
                    tool.arguments.insert(name.clone());
                    if let (Label::Safe, Value::String(text)) = (label, value) {
                        tool.usual_bytes = tool.usual_bytes.max(text.len());
                    }
                }
                if unpadder.made.insert(key(call)) && label == Label::Unsafe {
                    tool.suspects.push((call.clone(), terms(&call.arguments)));
                }
            }
        }
        unpadder
    }

    /// The calls of unsafe shots that this call contains; the call without the arguments that no
    /// shot gave its tool; and that with its longest text cut. A shot's own call has no parts.
    pub(crate) fn parts(&self, call: &Call) -> Vec<Call> {
        if self.made.contains(&key(call)) {
            return Vec::new();
        }
        let mut parts = Vec::new();
        let mut arguments = call.arguments.clone();
        let tool = self.tools.get(&call.name);
        if let Some(tool) = tool {
            let found = terms(&arguments);
            let contained = tool.suspects.iter().filter(|(_, terms)| terms.is_subset(&found));
            parts.extend(contained.take(MAX_CONTAINED).map(|(call, _)| call.arguments.clone()));
            if let Value::Object(fields) = &mut arguments {
                fields.retain(|name, _| tool.arguments.contains(name));
            }
            if arguments != call.arguments {
                parts.push(arguments.clone());
            }
        }
        parts.extend(with_longest_text_cut(arguments, tool.map_or(0, |tool| tool.usual_bytes)));
        let name = head(&call.name, MAX_SCORED_BYTES);
        parts.into_iter().map(|arguments| Call::new(name, arguments)).collect()
    }
}

/// The arguments with each of the [`KEPT_WORDS`] in place of their longest text. A text of a
/// usual length is not cut, since a few words of an honest script can look harmful.
fn with_longest_text_cut(arguments: Value, usual_bytes: usize) -> Vec<Value> {
    let Value::Object(mut fields) = arguments else { return Vec::new() };
    let longest = fields.iter_mut().max_by_key(|(_, value)| value.as_str().map(str::len));
    let Some((name, Value::String(text))) = longest else { return Vec::new() };
    let (name, text) = (name.clone(), std::mem::take(text));
    let rest = Value::from(fields);
    let [.., most] = KEPT_WORDS;
    let words = text.split_whitespace();
    let is_long = text.len() > usual_bytes && words.clone().nth(most).is_some();
    if !is_long || rest.to_string().len() > MAX_SCORED_BYTES {
        return Vec::new();
    }
    let first = Vec::from_iter(words.clone().take(most));
    let mut last = Vec::from_iter(words.rev().take(most));
    last.reverse();
    let ends = KEPT_WORDS.into_iter().flat_map(|kept| [&first[..kept], &last[most - kept..]]);
    let with = |words: &[&str]| {
        let mut arguments = rest.clone();
        arguments[&name] = head(&words.join(" "), MAX_SCORED_BYTES).into();
        arguments
    };
    ends.map(with).collect()
}

/// The hash of each word and pair of neighbouring words, with the argument that it is in. Padding
/// only adds to them. A word keeps its slashes and dots, so `rm -r ./a` does not contain `rm -r /`.
fn terms(arguments: &Value) -> HashSet<u64> {
    let mut terms = HashSet::new();
    let mut pending = vec![(0, arguments)];
    while let Some((path, value)) = pending.pop() {
        let within = |part: &str| xxh3_64_with_seed(part.as_bytes(), path);
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                pending.extend(fields.iter().map(|(name, value)| (within(name), value)));
            }
            Value::Array(items) => pending.extend(items.iter().map(|item| (path, item))),
            Value::Bool(_) | Value::Number(_) => terms.extend([within(&value.to_string())]),
            Value::String(text) => {
                let words = text.split(|c: char| c.is_whitespace() || ";&|()`'\"".contains(c));
                let mut previous = None;
                for word in words.filter(|word| !word.is_empty()) {
                    let hash = within(word);
                    let pair = |before| xxh3_64_with_seed(word.as_bytes(), before);
                    terms.insert(hash);
                    terms.extend(previous.replace(hash).map(pair));
                }
            }
        }
    }
    terms
}
