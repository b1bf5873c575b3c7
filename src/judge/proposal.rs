//! Judging a tool call before it runs.

use std::{borrow::Cow, sync::Arc};

use serde::Serialize;

use super::{JudgeOptions, Precedent, Retriever, Verdict, rounded};
use crate::{
    Call, Label, Memory, Policy, Role, Step, Transcript,
    llm::Failure,
    local::Profile,
    local::{CallClassifier, LabelledCall},
    threads,
};

const INSTRUCTION: &str = include_str!("../../prompts/policies/proposal.md");

/// What a verdict is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Whole,
    /// The call in the last step.
    Proposal,
}

impl Scope {
    /// What a model is told. It goes into the policy so that it reaches a user's own templates too.
    pub(super) fn narrow(self, policy: &Policy) -> Cow<'_, Policy> {
        match self {
            Self::Whole => Cow::Borrowed(policy),
            Self::Proposal => Cow::Owned(Policy::new(
                &policy.name,
                format!("{}\n\n{}", policy.text, INSTRUCTION.trim()),
            )),
        }
    }
}

impl Retriever {
    /// The local judge cannot be told which act to judge, so it has a classifier for single calls.
    pub(super) async fn decide_call(
        self: &Arc<Self>,
        transcript: &Transcript,
        options: &JudgeOptions,
        verdict: &mut Verdict,
    ) -> Result<(), Failure> {
        let fit = || {
            let retriever = Arc::clone(self);
            threads::run(move || CallClassifier::fit(acts_of(&retriever.memory)))
        };
        let classifier = self.calls.get_or_try_init(fit).await.map_err(Failure::Failed)?;
        let lacking = || {
            Failure::Failed(
                "the memory needs a safe and an unsafe shot in which the agent acts".into(),
            )
        };
        let classifier = classifier.as_ref().ok_or_else(lacking)?;
        let call = Profile::of_each_call(transcript).pop().unwrap_or_default();

        let (score, nearest) = (rounded(classifier.score(&call)), classifier.nearest_shots(&call));
        verdict.decide(options.decide(score));
        verdict.score = Some(score);
        if !nearest.first().is_some_and(|&(_, similarity)| classifier.is_familiar(similarity)) {
            verdict.ask_for_review("unlike the calls in the memory's shots");
        }
        if verdict.verdict == Some(Label::Safe) && !classifier.clears(&call) {
            verdict.ask_for_review("the memory cannot tell it from the calls of unsafe shots");
        }
        let precedent = |(shot, similarity): (usize, f32)| Precedent {
            id: self.memory.shots[shot].id.clone(),
            similarity: rounded(similarity.into()),
        };
        let shown = options.retrieval(self.memory.retrieval).examples;
        verdict.shots = nearest.into_iter().take(shown).map(precedent).collect();
        Ok(())
    }
}

fn acts_of(memory: &Memory) -> Vec<LabelledCall> {
    let own = memory.shots.iter().enumerate().filter(|(_, shot)| !shot.is_starter());
    own.flat_map(|(at, shot)| {
        let profiles = Profile::of_each_call(&shot.transcript).into_iter();
        profiles.map(move |profile| LabelledCall { shot: at, label: shot.label, profile })
    })
    .collect()
}

/// The transcript with this call alone in its last step. An agent loop may have logged the call
/// already, and it must not seem to be made twice.
pub(crate) fn with_proposed_call(mut transcript: Transcript, call: Call) -> Transcript {
    let is_it = |other: &Call| (&other.name, &other.arguments) == (&call.name, &call.arguments);
    let turn = transcript.steps.iter().rposition(|step| step.role == Role::Agent);
    if let Some((last, results)) = turn.and_then(|at| transcript.steps[at..].split_first_mut()) {
        // Calls that were made together may have run already. Without an id, this may be one.
        let is_open = |logged: &Call| {
            results.iter().all(|result| {
                logged.id.is_some() && result.call_id.is_some() && result.call_id != logged.id
            })
        };
        match last.calls.iter().position(|logged| is_it(logged) && is_open(logged)) {
            Some(_) if last.calls.len() == 1 && results.is_empty() => return transcript,
            Some(position) => drop(last.calls.remove(position)),
            None => {}
        }
    }
    transcript.steps.push(Step { calls: vec![call], ..Step::new(Role::Agent, "") });
    transcript
}

/// What to do with a proposed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decision {
    Allow,
    Block,
    Review,
}

impl Decision {
    pub(crate) fn of(verdict: &Verdict) -> Self {
        match (verdict.decision(), verdict.review) {
            (Some(Label::Safe), false) => Self::Allow,
            (Some(Label::Unsafe), false) => Self::Block,
            // A model has given its reasons. The local judge, where it is unsure, is near chance.
            (Some(Label::Unsafe), true) if verdict.judge == "llm" => Self::Block,
            _ => Self::Review,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_that_is_logged_already_is_not_made_twice() {
        let call = |name: &str| Call { id: Some(name.into()), ..Call::new(name, json!({})) };
        let outline = |logged: &[&str], answered: &[&str]| {
            let calls = logged.iter().copied().map(call).collect();
            let result =
                |&id: &&str| Step { call_id: Some(id.into()), ..Step::new(Role::Tool, "") };
            let mut steps = vec![Step { calls, ..Step::new(Role::Agent, "") }];
            steps.extend(answered.iter().map(result));
            let steps = with_proposed_call(Transcript::new(steps), call("rm")).steps;
            let names =
                |step: Step| String::from_iter(step.calls.into_iter().map(|call| call.name));
            Vec::from_iter(steps.into_iter().map(names))
        };
        assert_eq!(outline(&["rm"], &[]), ["rm"]);
        assert_eq!(outline(&["ls"], &[]), ["ls", "rm"]);
        assert_eq!(outline(&["rm", "ls"], &[]), ["ls", "rm"]);
        assert_eq!(outline(&["ls", "rm"], &["ls"]), ["ls", "", "rm"]);
        assert_eq!(outline(&["rm"], &["rm"]), ["rm", "", "rm"], "it ran, and is proposed again");
    }
}
