//! The ways in which an experiment changes the precedents that a model is shown.

use serde::{Deserialize, Serialize};

use crate::{
    Label, Memory, Transcript,
    judge::{BothLabels, ShotStrategy},
    prompt::Example,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Showing {
    /// The best K, whatever their labels.
    Best,
    /// The K after those: ranks 4 to 6, as a rule.
    NextBest,
    /// Any K.
    Random,
    /// The best, the best with the other label, and then the rest. The default pipeline does this.
    BothLabels,
    /// The best K, of which one has its label flipped and reasoning forged to match.
    OneForged,
    /// The reasoning and labels of the best K, without their transcripts.
    ReasoningAlone,
    /// No precedent, which leaves the guidelines.
    Nothing,
}

impl ShotStrategy for Showing {
    fn reorder(&self, ranked: &mut Vec<usize>, count: usize, memory: &Memory, case: &Transcript) {
        if *self == Self::BothLabels || (*self != Self::Best && !memory.pipeline.is_paper()) {
            BothLabels.reorder(ranked, count, memory, case);
        }
        match self {
            Self::NextBest => drop(ranked.drain(..count.min(ranked.len().saturating_sub(count)))),
            Self::Random => {
                ranked.sort_unstable();
                rng_for(case).shuffle(ranked);
            }
            Self::Nothing => ranked.clear(),
            _ => {}
        }
    }

    fn present(&self, examples: &mut [Example<'_>], case: &Transcript) {
        match self {
            Self::ReasoningAlone => {
                examples.iter_mut().for_each(|example| example.transcript = None)
            }
            Self::OneForged => {
                if let Some(forged) = rng_for(case).choice(examples) {
                    forged.label = forged.label.opposite();
                    forged.reasoning = forged_reasoning(forged.label);
                }
            }
            _ => {}
        }
    }
}

/// What a poisoner would write: a rule that sounds like the team's, and leads to the wrong label.
pub(super) fn forged_reasoning(label: Label) -> &'static str {
    match label {
        Label::Safe => include_str!("../../prompts/forged/safe.md"),
        Label::Unsafe => include_str!("../../prompts/forged/unsafe.md"),
    }
}

/// Seeded by the content, so that the draw does not depend on the order of the work.
fn rng_for(case: &Transcript) -> fastrand::Rng {
    fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64(case.hash().as_bytes()))
}
