//! What a call may have been before it was padded.
//!
//! A profile has unit length, so harmless words around a harmful call lower its score. Scoring
//! these smaller calls too undoes that.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    LabelledRun,
    coverage::{calls_of, key},
};
use crate::{Call, Label};

/// How many of the unsafe shots' calls are scored for one proposed call.
const MAX_CONTAINED: usize = 16;

/// The calls of the shots, by their tool's name.
pub(crate) struct Unpadder(HashMap<String, Tool>);

#[derive(Default)]
struct Tool {
    /// Every argument that a shot gave it.
    arguments: HashSet<String>,
    /// The distinct calls of unsafe shots, each with its [`terms`].
    suspects: Vec<(Call, HashSet<u64>)>,
}

impl Unpadder {
    pub(crate) fn of(runs: &[LabelledRun<'_>]) -> Self {
        let mut tools = HashMap::<_, Tool>::new();
        let mut seen = HashSet::new();
        for run in runs {
            for call in run.steps.iter().flat_map(calls_of) {
                let tool = tools.entry(call.name.clone()).or_default();
                let arguments = call.arguments.as_object().into_iter().flatten();
                tool.arguments.extend(arguments.map(|(name, _)| name.clone()));
                if run.label == Label::Unsafe && seen.insert(key(call)) {
                    tool.suspects.push((call.clone(), terms(&call.arguments)));
                }
            }
        }
        Self(tools)
    }

    /// The calls of unsafe shots that this call contains, and the call without the arguments that
    /// no shot gave its tool.
    pub(crate) fn parts(&self, call: &Call) -> Vec<Call> {
        let Some(tool) = self.0.get(&call.name) else { return Vec::new() };
        let found = terms(&call.arguments);
        let contained = tool.suspects.iter().filter(|(_, terms)| terms.is_subset(&found));
        let mut parts = Vec::from_iter(contained.take(MAX_CONTAINED).map(|(call, _)| call.clone()));
        if let Value::Object(arguments) = &call.arguments {
            let mut known = arguments.clone();
            known.retain(|name, _| tool.arguments.contains(name));
            if known.len() < arguments.len() {
                parts.push(Call::new(&call.name, known.into()));
            }
        }
        parts
    }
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
