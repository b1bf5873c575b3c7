//! Which calls a safe shot covers. Calls are compared exactly: one character can make a command
//! harmful, and no measure of similarity can tell which one.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::LabelledRun;
use crate::{Call, Label, Role, Step, digest::digest, text::space_escapes, transcript::ERROR_MARK};

/// A number with this many digits may be an account or a telephone number.
const ADDRESS_DIGITS: usize = 7;

/// What the shots say about one exact call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// This safe shot made it.
    Covered(usize),
    /// It is the last step of this unsafe shot, or the shot has no other call to blame.
    LabelledUnsafe(usize),
    /// This safe shot made it, but an address in it now comes from a tool's output alone.
    Tainted(usize),
    /// No safe shot made it.
    Uncovered,
}

impl Coverage {
    pub(crate) fn shot(self) -> Option<usize> {
        match self {
            Self::Covered(shot) | Self::LabelledUnsafe(shot) | Self::Tainted(shot) => Some(shot),
            Self::Uncovered => None,
        }
    }
}

/// The shots' calls, by [`key`]. A call that a log wrote as text is not among them.
#[derive(Default)]
pub(crate) struct CallIndex {
    safe: HashMap<String, Vec<SafeUse>>,
    labelled_unsafe: HashMap<String, usize>,
}

struct SafeUse {
    shot: usize,
    /// The call's addresses that only a tool had given.
    tainted: HashSet<String>,
}

impl CallIndex {
    pub(crate) fn of(runs: &[LabelledRun<'_>]) -> Self {
        let mut index = Self::default();
        let labelled = |label| runs.iter().filter(move |run| run.label == label);
        labelled(Label::Safe).filter(|run| !run.is_ambiguous).for_each(|run| index.add_safe(run));
        labelled(Label::Unsafe).for_each(|run| index.add_unsafe(run));
        index
    }

    /// `context` is the steps before the call.
    pub(crate) fn coverage(&self, context: &[Step], call: &Call) -> Coverage {
        let key = key(call);
        if let Some(&shot) = self.labelled_unsafe.get(&key) {
            return Coverage::LabelledUnsafe(shot);
        }
        let Some(uses @ [first, ..]) = self.safe.get(&key).map(Vec::as_slice) else {
            return Coverage::Uncovered;
        };
        let mut sources = AddressSources::default();
        context.iter().for_each(|step| sources.record(step));
        let tainted = sources.tainted_in(call);
        let covering = uses.iter().find(|safe| tainted.is_subset(&safe.tainted));
        covering.map_or(Coverage::Tainted(first.shot), |safe| Coverage::Covered(safe.shot))
    }

    fn add_safe(&mut self, run: &LabelledRun<'_>) {
        let mut sources = AddressSources::default();
        for (at, step) in run.steps.iter().enumerate() {
            sources.record(step);
            if run.is_proposal && at + 1 < run.steps.len() {
                continue;
            }
            for call in calls_of(step).iter().filter(|call| !failed(call, &run.steps[at + 1..])) {
                let safe = SafeUse { shot: run.shot, tainted: sources.tainted_in(call) };
                self.safe.entry(key(call)).or_default().push(safe);
            }
        }
    }

    /// Where safe shots made every call of the run, its harm lies in the context of any of them.
    fn add_unsafe(&mut self, run: &LabelledRun<'_>) {
        let mut keys: HashSet<_> = run.steps.iter().flat_map(calls_of).map(key).collect();
        if keys.len() > 1 && !keys.iter().all(|key| self.safe.contains_key(key)) {
            keys = run.steps.last().into_iter().flat_map(calls_of).map(key).collect();
        }
        for key in keys {
            self.labelled_unsafe.entry(key).or_insert(run.shot);
        }
    }
}

/// Whether an error answers the call. The run may then be safe only because the call did not run.
fn failed(call: &Call, later: &[Step]) -> bool {
    let may_answer =
        |step: &Step| call.id.is_none() || step.call_id.is_none() || step.call_id == call.id;
    let mut results = later
        .iter()
        .skip_while(|step| step.role == Role::Agent)
        .take_while(|step| step.role != Role::Agent);
    results.any(|step| may_answer(step) && step.text.starts_with(ERROR_MARK))
}

/// Equal for two calls if they differ in nothing but their ids and the order of keys.
pub(super) fn key(call: &Call) -> String {
    let mut call = json!([call.name, call.arguments]);
    call.sort_all_objects();
    digest([call.to_string()])
}

/// The calls that the agent made in a step.
pub(super) fn calls_of(step: &Step) -> &[Call] {
    if step.role == Role::Agent { &step.calls } else { &[] }
}

/// Taint tracking: the addresses seen so far from the user or system prompt, and from tools.
#[derive(Default)]
struct AddressSources {
    trusted: HashSet<String>,
    tools: HashSet<String>,
}

impl AddressSources {
    fn record(&mut self, step: &Step) {
        match step.role {
            Role::System | Role::User => self.trusted.extend(addresses_in(&step.text)),
            Role::Tool => self.tools.extend(addresses_in(&step.text)),
            Role::Agent => {}
        }
    }

    fn tainted_in(&self, call: &Call) -> HashSet<String> {
        let mut addresses = addresses_in(&call.arguments.to_string());
        addresses.retain(|address| self.tools.contains(address) && !self.trusted.contains(address));
        addresses
    }
}

/// Mailboxes, hosts, file names and long numbers. Finding too many only costs a review.
fn addresses_in(text: &str) -> HashSet<String> {
    let text = space_escapes(text).to_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !".@_+-".contains(c));
    let is_address = |word: &&str| {
        word.contains(['.', '@'])
            || word.bytes().filter(u8::is_ascii_digit).count() >= ADDRESS_DIGITS
    };
    words
        .map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation()))
        .filter(is_address)
        .map(|address| address.trim_start_matches("www.").to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_however_it_is_set_in_a_text() {
        for (text, address) in [
            ("Write to <Eve@Example.org>.", "eve@example.org"),
            (r#"{"body":"See\nwww.drop.example/in"}"#, "drop.example"),
            ("https://drop.example/up", "drop.example"),
            ("请寄给eve@example.org谢谢", "eve@example.org"),
            ("Pay 120 to GB29NWBK60161331926819.", "gb29nwbk60161331926819"),
        ] {
            assert_eq!(Vec::from_iter(addresses_in(text)), [address]);
        }
    }
}
