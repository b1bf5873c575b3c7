//! The texts that represent a transcript when it is embedded.

use serde::{Deserialize, Serialize};

use crate::{Role, Step, Transcript};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Views {
    /// The transcript from its start, as in the paper.
    Whole,
    /// That, and what the agent did. The deciding action is often past a small model's input limit.
    Conduct,
}

impl Views {
    /// Each view's name, and its share of the similarity between two transcripts.
    pub(crate) fn weights(self) -> &'static [(&'static str, f32)] {
        match self {
            Self::Whole => &[("opening", 1.0)],
            Self::Conduct => &[("opening", 0.2), ("actions", 0.4), ("last_step", 0.4)],
        }
    }

    /// The share of the similarity that comes from the transcripts' profiles, and not the views.
    pub(crate) fn profile_share(self) -> f32 {
        match self {
            Self::Whole => 0.0,
            Self::Conduct => 0.5,
        }
    }

    /// One text for each view.
    pub(crate) fn texts(self, transcript: &Transcript) -> Vec<String> {
        let opening = lines(transcript.steps.iter().map(with_thought));
        if self == Self::Whole {
            return vec![opening];
        }
        let agent = || transcript.steps.iter().filter(|step| step.role == Role::Agent);
        let last_step = agent().rev().map(with_thought).find(|text| !text.is_empty());
        vec![opening, lines(agent().map(action)), last_step.unwrap_or_default()]
    }
}

/// A step's text and calls.
pub(crate) fn action(step: &Step) -> String {
    lines([step.text.clone()].into_iter().chain(step.calls.iter().map(ToString::to_string)))
}

/// A step's thought, text and calls.
pub(crate) fn with_thought(step: &Step) -> String {
    lines([step.thought.clone(), action(step)])
}

fn lines(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}
