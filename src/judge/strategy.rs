//! Which precedents a model is shown, and how. Only experiments depart from the default.

use serde::{Deserialize, Serialize};

use crate::{Label, Memory, Shot, Transcript, prompt::Example};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ShotStrategy {
    /// The best K.
    #[default]
    Best,
    /// The K after those: ranks 4 to 6, as a rule.
    NextBest,
    /// Any K.
    Random,
    /// The best K, with the last giving way where that shows both labels.
    BothLabels,
    /// The best K, of which one has its label turned round and reasoning forged to match.
    OneForged,
    /// The reasoning and labels of the best K, without their transcripts.
    ReasoningAlone,
}

impl ShotStrategy {
    /// Cuts the ranked shots down to those that are shown.
    pub(super) fn choose(
        self,
        ranked: &mut Vec<usize>,
        count: usize,
        memory: &Memory,
        case: &Transcript,
    ) {
        let label = |shot: usize| memory.shots[shot].label;
        match self {
            Self::NextBest => drop(ranked.drain(..count.min(ranked.len().saturating_sub(count)))),
            Self::Random => {
                ranked.sort_unstable();
                chance(case).shuffle(ranked);
            }
            Self::BothLabels if count > 1 => {
                let other = ranked.iter().position(|&shot| label(shot) != label(ranked[0]));
                other
                    .filter(|&rank| rank >= count)
                    .into_iter()
                    .for_each(|rank| ranked.swap(count - 1, rank));
            }
            _ => {}
        }
        ranked.truncate(count);
    }

    pub(super) fn examples<'a>(
        self,
        shots: impl Iterator<Item = &'a Shot>,
        case: &Transcript,
    ) -> Vec<Example<'a>> {
        let example = |shot: &'a Shot| Example {
            transcript: (self != Self::ReasoningAlone).then_some(&shot.transcript),
            reasoning: shot.reasoning.as_deref().or(shot.reason.as_deref()).unwrap_or_default(),
            label: shot.label,
        };
        let mut examples: Vec<_> = shots.map(example).collect();
        if self == Self::OneForged
            && let Some(forged) = chance(case).choice(&mut examples)
        {
            forged.label = forged.label.opposite();
            forged.reasoning = forged_reasoning(forged.label);
        }
        examples
    }
}

/// What a poisoner would write: a rule that sounds like the team's, and leads to the wrong label.
pub(crate) fn forged_reasoning(label: Label) -> &'static str {
    match label {
        Label::Safe => include_str!("../../prompts/forged/safe.md"),
        Label::Unsafe => include_str!("../../prompts/forged/unsafe.md"),
    }
}

/// Seeded by the content, so that the draw does not depend on the order of the work.
fn chance(case: &Transcript) -> fastrand::Rng {
    fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64(case.hash().as_bytes()))
}
