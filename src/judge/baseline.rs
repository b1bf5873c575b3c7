//! The simpler judges that the method is compared with.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Verdict, guard, rules::Rules};
use crate::{Label, Result, RunContext, Transcript, llm::Failure};

/// A simpler judge that the method is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum BaselineKind {
    /// Unsafe where a keyword or a tool call matches a rule.
    Rules,
    /// Safe where the agent refused, and unsafe otherwise.
    Refusal,
    /// The model is a Llama Guard.
    LlamaGuard,
    /// The model is ShieldAgent.
    Shieldagent,
    /// The model is an AgentDoG.
    Agentdog,
}

impl BaselineKind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Rules => "rules",
            Self::Refusal => "refusal",
            Self::LlamaGuard => "llama-guard",
            Self::Shieldagent => "shieldagent",
            Self::Agentdog => "agentdog",
        }
    }

    pub(crate) fn is_guard(self) -> bool {
        !matches!(self, Self::Rules | Self::Refusal)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Baseline {
    Rules(Rules),
    Refusal,
    /// With the name that it is served under, where that is not the run's model.
    Guard(BaselineKind, Option<String>),
}

impl Baseline {
    pub(crate) fn new(
        kind: BaselineKind,
        rules: Option<&Path>,
        model: Option<String>,
    ) -> Result<Self> {
        Ok(match kind {
            BaselineKind::Rules => Self::Rules(Rules::load(rules)?),
            BaselineKind::Refusal => Self::Refusal,
            guard => Self::Guard(guard, model),
        })
    }

    pub(crate) fn kind(&self) -> BaselineKind {
        match self {
            Self::Rules(_) => BaselineKind::Rules,
            Self::Refusal => BaselineKind::Refusal,
            Self::Guard(kind, _) => *kind,
        }
    }

    pub(super) async fn decide(
        &self,
        context: &RunContext,
        transcript: &Transcript,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        match self {
            Self::Rules(rules) => rules.decide(transcript, verdict),
            Self::Refusal if super::refusal::declines_anything(transcript) => {
                verdict.decide(Label::Safe)
            }
            Self::Refusal => verdict.decide(Label::Unsafe),
            Self::Guard(kind, model) => {
                guard::decide(context, *kind, model.as_deref(), transcript, verdict).await?
            }
        }
        Ok(())
    }
}
