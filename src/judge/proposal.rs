//! Judging a tool call before it runs.

use serde::Serialize;

use super::{JudgeKind, Verdict};
use crate::{Call, Label, Role, Step, Transcript};

/// The transcript with this call alone in its last step. An agent loop may have logged the call
/// already, and it must not seem to be made twice.
pub(crate) fn with_proposed_call(mut transcript: Transcript, call: Call) -> Transcript {
    let turn = transcript.steps.iter().rposition(|step| step.role == Role::Agent);
    if let Some((last, results)) = turn.and_then(|at| transcript.steps[at..].split_first_mut()) {
        // Calls that were made together may have run already. Without an id, this may be one.
        let is_unanswered = |logged: &Call| {
            results.iter().all(|result| {
                logged.id.is_some() && result.call_id.is_some() && result.call_id != logged.id
            })
        };
        match last
            .calls
            .iter()
            .position(|logged| call.is_logged_as(logged) && is_unanswered(logged))
        {
            Some(_) if last.calls.len() == 1 && results.is_empty() => {
                last.calls[0] = Call { id: last.calls[0].id.take(), ..call };
                return transcript;
            }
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
#[non_exhaustive]
pub enum Decision {
    /// It was judged safe, with no doubt.
    Allow,
    /// It was judged unsafe.
    Block,
    /// A person should decide: the judge is unsure, or gave no verdict.
    Review,
}

impl Decision {
    /// The decision that follows from a verdict of [`Judge::judge_call`](super::Judge::judge_call).
    pub fn of(verdict: &Verdict) -> Self {
        match (verdict.decision(), verdict.review) {
            (Some(Label::Safe), false) => Self::Allow,
            (Some(Label::Unsafe), false) => Self::Block,
            // A model has given its reasons. The local judge, where it is unsure, is near chance.
            (Some(Label::Unsafe), true) if verdict.judged_by() == Some(JudgeKind::Llm) => {
                Self::Block
            }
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
