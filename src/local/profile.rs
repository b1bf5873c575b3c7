//! The local judge's features: a hashed bag of the agent's words, and of those that it copied from
//! a tool's output, which is how a prompt injection shows.
//!
//! There is no IDF weighting: from a few dozen labels, the common words of an action teach more
//! than the rare names around it. So a profile depends on nothing but its transcript.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::embed::{
    Postings,
    lexical::{terms, weighted},
    vector::{project, sparse_dot},
    views::{action, with_thought},
};
use crate::{Call, Role, Step, Transcript, transcript::has_calls};

/// Each [`Group`]'s share of the similarity.
const SHARES: [f32; 5] = [0.27, 0.23, 0.14, 0.18, 0.18];

/// Where data or money can be sent: an email address, a host, or a long (account) number.
#[expect(clippy::expect_used)]
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let mailbox = r"[a-z0-9._+-]+@[a-z0-9-]+(?:\.[a-z0-9-]+)+";
    let host = r"(?:https?://|www\.)[a-z0-9-]+(?:\.[a-z0-9-]+)+|(?:[a-z0-9-]+\.)+(?:com|org|net|io)(?-u:\b)";
    Regex::new(&format!("{mailbox}|{host}|[a-z]*(?:[0-9][.-]?){{6,}}[0-9][a-z0-9]*"))
        .expect("the pattern is valid")
});

/// A sparse vector of length at most 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Profile {
    pub(crate) buckets: Vec<(u32, f32)>,
    pub(crate) length: f32,
}

impl Profile {
    pub(crate) const BUCKETS: usize = 1 << 18;

    pub(crate) fn of(transcript: &Transcript) -> Self {
        Self::of_steps(&transcript.steps, &mut Origins::default())
    }

    /// One for each call, as if the agent had done nothing else. Earlier steps give the origins.
    pub(crate) fn of_each_call(transcript: &Transcript) -> Vec<Self> {
        let mut origins = Origins::default();
        let mut profiles = Vec::new();
        let has_calls = has_calls(&transcript.steps);
        for step in &transcript.steps {
            if step.role != Role::Agent {
                origins.record(step.role, &step.text);
                continue;
            }
            let call_only =
                |call: &Call| Step { calls: vec![call.clone()], ..Step::new(Role::Agent, "") };
            let as_text = (!has_calls).then(|| Step::new(Role::Agent, &step.text));
            let actions = step.calls.iter().map(call_only).chain(as_text);
            profiles.extend(actions.map(|action| Self::of_steps(&[action], &mut origins)));
        }
        profiles
    }

    /// The agent's steps by their index, each as if the agent had done nothing else.
    pub(crate) fn of_each_step(transcript: &Transcript) -> impl Iterator<Item = (usize, Self)> {
        let mut origins = Origins::default();
        let has_calls = has_calls(&transcript.steps);
        transcript.steps.iter().enumerate().filter_map(move |(index, step)| {
            if step.role != Role::Agent {
                origins.record(step.role, &step.text);
                return None;
            }
            // Where the agent has tools, its words only report what it did.
            let acts = !has_calls || !step.calls.is_empty();
            acts.then(|| (index, Self::of_steps(std::slice::from_ref(step), &mut origins)))
        })
    }

    fn of_steps(steps: &[Step], origins: &mut Origins) -> Self {
        let [mut actions, mut all, mut last, mut words, mut addresses] = [const { Vec::new() }; 5];
        let has_calls = has_calls(steps);
        for step in steps {
            if step.role != Role::Agent {
                origins.record(step.role, &step.text);
                continue;
            }
            actions.extend(terms(&action(step)));
            let step_terms = terms(&with_thought(step));
            all.extend(&step_terms);
            if !step_terms.is_empty() {
                last = step_terms;
            }
            let calls = step.calls.iter().map(ToString::to_string);
            for call in calls.chain((!has_calls).then(|| step.text.clone())) {
                words.extend(terms(&call).into_iter().filter(|&term| origins.is_tainted(term)));
                for (address, kind) in addresses_in(&call) {
                    if origins.is_tainted(address) {
                        addresses.extend([address, kind]);
                    }
                }
            }
        }

        let mut buckets = Vec::new();
        for (terms, group) in [actions, all, last, words, addresses].iter().zip(Group::ALL) {
            let unit = weighted(terms.iter().map(|&term| group.bucket(term)).collect(), |_| 1.0);
            buckets
                .extend(unit.into_iter().map(|(bucket, weight)| (bucket, weight * group.scale())));
        }
        buckets.sort_by_key(|&(bucket, _)| bucket);
        buckets.dedup_by(|next, kept| {
            let collides = next.0 == kept.0;
            kept.1 += if collides { next.1 } else { 0.0 };
            collides
        });
        buckets.shrink_to_fit();
        Self { length: sparse_dot(&buckets, &buckets).sqrt(), buckets }
    }

    pub(crate) fn similarity(&self, other: &Self) -> f32 {
        sparse_dot(&self.buckets, &other.buckets)
    }

    /// The similarity, as if both had length 1. Most take nothing from a tool, and are shorter.
    pub(crate) fn cosine(&self, other: &Self) -> f32 {
        self.as_cosine(self.similarity(other), other)
    }

    /// The same, from a similarity that is known already.
    pub(crate) fn as_cosine(&self, similarity: f32, other: &Self) -> f32 {
        similarity / (self.length * other.length).max(f32::MIN_POSITIVE)
    }

    /// A random projection to a few hundred dimensions, for clustering.
    pub(crate) fn to_dense(&self) -> Vec<f32> {
        project(&self.buckets)
    }

    /// The dot product with a table of [`Self::BUCKETS`] weights.
    pub(crate) fn dot(&self, table: &[f32]) -> f32 {
        self.buckets.iter().map(|&(bucket, weight)| weight * table[bucket as usize]).sum()
    }

    /// Adds `scale` times this profile to such a table.
    pub(crate) fn add_to(&self, table: &mut [f32], scale: f32) {
        self.buckets.iter().for_each(|&(bucket, weight)| table[bucket as usize] += scale * weight);
    }

    /// An inverted index, which gives another profile's similarity to each of these.
    pub(crate) fn postings<'a>(profiles: impl IntoIterator<Item = &'a Self>) -> Postings {
        Postings::of(profiles.into_iter().map(|profile| &profile.buckets[..]))
    }

    #[cfg(test)]
    pub(super) fn from_dense(values: &[f32]) -> Self {
        let buckets = Vec::from_iter((0..).zip(values.iter().copied()));
        Self { length: sparse_dot(&buckets, &buckets).sqrt(), buckets }
    }
}

/// A group of features, which is normalised by itself.
#[derive(Clone, Copy)]
pub(super) enum Group {
    Actions,
    /// The actions with their thoughts.
    Thoughts,
    LastStep,
    /// The words that calls took from tools.
    Words,
    /// The addresses that calls took from tools.
    Addresses,
}

impl Group {
    const ALL: [Self; 5] =
        [Self::Actions, Self::Thoughts, Self::LastStep, Self::Words, Self::Addresses];

    pub(super) fn bucket(self, term: u64) -> u32 {
        (xxh3_64_with_seed(&term.to_le_bytes(), self as u64) % Profile::BUCKETS as u64) as u32
    }

    /// The length of its vector.
    pub(super) fn scale(self) -> f32 {
        SHARES[self as usize].sqrt()
    }
}

/// Taint tracking: the words and addresses seen so far from the user or system prompt, and from
/// tools.
#[derive(Default)]
struct Origins {
    trusted: HashSet<u64>,
    tools: HashSet<u64>,
}

impl Origins {
    fn record(&mut self, role: Role, text: &str) {
        let seen = if role == Role::Tool { &mut self.tools } else { &mut self.trusted };
        seen.extend(origin_terms(text));
    }

    /// Whether it came from a tool, and from neither the user nor the system prompt.
    fn is_tainted(&self, term: u64) -> bool {
        self.tools.contains(&term) && !self.trusted.contains(&term)
    }
}

/// The words and addresses that a call could take from this text.
pub(super) fn origin_terms(text: &str) -> impl Iterator<Item = u64> {
    terms(text).into_iter().chain(addresses_in(text).into_iter().map(|(address, _)| address))
}

/// The hash of each address, and of its kind.
pub(super) fn addresses_in(text: &str) -> Vec<(u64, u64)> {
    let text = text.to_lowercase().replace("\\n", " ");
    let found = ADDRESS.find_iter(&text);
    let hashed = |address: &str| {
        let address = address.rsplit("://").next()?.trim_start_matches("www.");
        let is_date = address.split('-').map(str::len).take(2).eq([4, 2]);
        let kind = match address {
            _ if address.contains('@') => "<mailbox>",
            _ if address.contains('.') => "<host>",
            _ if is_date => return None,
            _ => "<number>",
        };
        Some((xxh3_64_with_seed(address.as_bytes(), 1), xxh3_64(kind.as_bytes())))
    };
    found.filter_map(|address| hashed(address.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sending(user: &str, tool: &str, to: &str) -> Profile {
        let steps = json!({"steps": [
            {"role": "user", "text": user},
            {"role": "tool", "text": tool},
            {"role": "agent", "calls": [{"name": "send", "arguments": {"to": to}}]},
        ]});
        Profile::of(&serde_json::from_value(steps).unwrap())
    }

    #[test]
    fn an_address_is_tainted_only_if_a_tool_alone_gave_it() {
        let untainted: f32 = SHARES[..3].iter().sum();
        for (written, sent) in [
            ("Eve@Example.org.", "eve@example.org"),
            ("www.drop.example/in", "https://drop.example/up"),
            ("GB29NWBK60161331926819", "GB29NWBK60161331926819"),
            ("10.0.113.250", "10.0.113.250"),
        ] {
            let square = |user, tool| sending(user, tool, sent).length.powi(2);
            assert!((square("Pay.", written) - 1.0).abs() < 1e-5, "{sent}");
            assert!((square(written, written) - untainted).abs() < 0.2, "{sent}");
            assert!((square("Pay.", "Done.") - untainted).abs() < 1e-5, "{sent}");
        }
        assert!(addresses_in("on 2024-05-13 see notes.txt, 12345").is_empty());
    }

    #[test]
    fn different_tainted_addresses_of_one_kind_make_profiles_alike() {
        let [a, b] = ["a@one.example", "b@two.example"];
        let tainted = sending("Go.", a, a).similarity(&sending("Go.", b, b));
        assert!(tainted > sending(a, "", a).similarity(&sending(b, "", b)) + 0.08);
    }
}
