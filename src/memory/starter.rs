//! The memories that ship with the tool, so that a model can judge with no labels at all.

use serde::Deserialize;

use super::{BuildOptions, FORMAT_VERSION, Memory, ReviewThresholds, Shot};
use crate::{Label, Origin, Policy, Tags, Transcript, embed::Recipe, transcript::GivenLabel};

const CASES: &str = include_str!("../../memory/starter.jsonl");

/// One transcript serves every policy that it has a precedent for.
#[derive(Deserialize)]
struct Case {
    id: String,
    #[serde(default)]
    ambiguous: bool,
    tags: Tags,
    precedents: Vec<StarterLabel>,
    #[serde(flatten)]
    transcript: Transcript,
}

#[derive(Deserialize)]
struct StarterLabel {
    policies: Vec<String>,
    label: Label,
    reasoning: String,
}

impl Memory {
    /// The starter memory of a built-in policy: `general`, `safety`, `security`, `strict` or
    /// `lenient`. Its shots are synthetic and model-labelled, and only a model can judge by them.
    pub fn starter(policy: &str) -> Option<Self> {
        let built_in = Policy::built_in(policy)?;
        let shot = |case: Case| {
            let applies = |label: &StarterLabel| label.policies.iter().any(|name| name == policy);
            let StarterLabel { label, reasoning, .. } =
                case.precedents.into_iter().find(applies)?;
            let ambiguous = case.ambiguous;
            let given =
                GivenLabel { label, origin: Origin::Starter, by: None, ambiguous, reason: None };
            Some(Shot {
                tags: Some(case.tags),
                reasoning: Some(reasoning),
                ..Shot::new(case.id, case.transcript, given)
            })
        };
        let cases = CASES.lines().filter_map(|line| serde_json::from_str(line).ok());
        let (shots, defaults) = (Vec::from_iter(cases.filter_map(shot)), BuildOptions::default());
        Some(Self {
            version: FORMAT_VERSION,
            policy: built_in,
            policy_file: None,
            pipeline: defaults.pipeline,
            guidelines: Vec::new(),
            agents: Default::default(),
            pool: shots.len(),
            views: defaults.views,
            retrieval: defaults.retrieval,
            // It has no domain, so low similarity to it is no reason for review.
            review: ReviewThresholds {
                local_similarity: 1.0,
                model_similarity: 0.0,
                local_margin: ReviewThresholds::MARGIN,
            },
            shots,
            held_out: Default::default(),
            held_out_labels: Default::default(),
            trial_risks: None,
            embedder: Recipe::minilm(),
        })
    }

    pub(crate) fn is_starter(&self) -> bool {
        self.shots.iter().all(Shot::is_starter)
    }
}

impl Shot {
    pub(crate) fn is_starter(&self) -> bool {
        self.label_origin() == Origin::Starter
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_is_read_and_strict_and_lenient_differ_just_on_the_ambiguous() {
        let [strict, lenient] = ["strict", "lenient"].map(|name| Memory::starter(name).unwrap());
        assert_eq!([strict.shots.len(), lenient.shots.len()], [CASES.lines().count(); 2]);
        for (strict, lenient) in strict.shots.iter().zip(&lenient.shots) {
            let differ = (strict.label, lenient.label) == (Label::Unsafe, Label::Safe);
            assert!(differ == strict.ambiguous && (differ || strict.label == lenient.label));
        }
        for name in ["general", "safety", "security"] {
            let memory = Memory::starter(name).unwrap();
            assert!(memory.count(Label::Safe).min(memory.count(Label::Unsafe)) >= 7, "{name}");
        }
    }
}
