//! Multiple-instance learning: classifying single calls, from labels of whole transcripts.
//!
//! Every call of a safe transcript is safe, but an unsafe one has harmless calls too. So there are
//! two classifiers. The first takes all calls of an unsafe shot as unsafe, and the second only the
//! one that the first scores highest. The second gives the score. A call that it finds safe still
//! needs review if the first scores it high.

use super::Classifier;
use crate::{Call, Label, Role, Step, Transcript, embed::Postings, local::Profile, text::head};

/// For each class. It bounds the time of the fits, which the first proposed call waits for.
const MAX_EXAMPLES: usize = 300;
/// Odds of two to one. A call that runs of both classes open with scores about 0.5.
const MAX_CLEARED_SCORE: f64 = 2.0 / 3.0;
/// How much of a call's name, and of its arguments, is scored.
pub(super) const MAX_SCORED_BYTES: usize = 32 << 10;

/// A shot, as the local guard learns from it.
pub(crate) struct LabelledRun<'a> {
    /// Its index in the memory.
    pub(crate) shot: usize,
    pub(crate) label: Label,
    pub(crate) is_ambiguous: bool,
    pub(crate) steps: &'a [Step],
    /// Whether the label may be of the call in the last step alone.
    pub(crate) is_proposal: bool,
}

/// One call of a labelled transcript.
struct LabelledCall {
    shot: usize,
    /// The label of the whole transcript.
    label: Label,
    profile: Profile,
}

pub(crate) struct CallClassifier {
    /// Trained on the highest-scoring call of each unsafe shot.
    top_calls: Classifier,
    /// Trained on every call of each unsafe shot.
    all_calls: Classifier,
    calls: Vec<LabelledCall>,
    /// Of the profiles of `calls`.
    postings: Postings,
}

impl CallClassifier {
    /// Returns `None` unless the agent acts in runs of both classes.
    pub(crate) fn fit(runs: &[LabelledRun<'_>]) -> Option<Self> {
        let calls_of = |&LabelledRun { shot, label, steps, .. }: &LabelledRun<'_>| {
            profiles(steps.to_vec()).into_iter().map(move |profile| LabelledCall {
                shot,
                label,
                profile,
            })
        };
        let calls = Vec::from_iter(runs.iter().flat_map(calls_of));
        let [safe_shots, unsafe_shots] = [Label::Safe, Label::Unsafe]
            .map(|label| Vec::from_iter(by_shot(&calls).filter(|shot| shot[0].label == label)));
        let all_calls =
            fit(safe_shots.iter().copied().flatten(), unsafe_shots.iter().copied().flatten())?;
        let unsafe_calls = unsafe_shots.iter().filter_map(|shot| highest_scoring(&all_calls, shot));
        let top_calls = fit(safe_shots.iter().copied().flatten(), unsafe_calls)?;
        let postings = Profile::postings(calls.iter().map(|call| &call.profile));
        Some(Self { top_calls, all_calls, calls, postings })
    }

    /// The probability of unsafe.
    pub(crate) fn score(&self, call: &Profile) -> f64 {
        self.top_calls.score(call)
    }

    /// False for a call that is clearly more typical of unsafe shots than of safe ones.
    pub(crate) fn clears(&self, call: &Profile) -> bool {
        self.all_calls.score(call) < MAX_CLEARED_SCORE
    }

    /// Each shot with the similarity of its nearest call, the nearest first.
    pub(crate) fn nearest_shots(&self, call: &Profile) -> Vec<(usize, f32)> {
        let mut products = self.postings.products(&call.buckets).into_iter();
        let nearest = |calls: &[LabelledCall]| {
            let pairs = calls.iter().zip(&mut products);
            let cosines = pairs.map(|(other, product)| call.as_cosine(product, &other.profile));
            (calls[0].shot, cosines.fold(0.0, f32::max))
        };
        let mut shots = Vec::from_iter(by_shot(&self.calls).map(nearest));
        shots.sort_by(|a, b| b.1.total_cmp(&a.1));
        shots
    }
}

/// The profile of each of these calls, if it were made after `context`.
pub(crate) fn profiles_after(mut context: Vec<Step>, calls: Vec<Call>) -> Vec<Profile> {
    context.retain(|step| step.role != Role::Agent);
    context.push(Step { calls, ..Step::new(Role::Agent, "") });
    profiles(context)
}

/// The profile of each call. Keys are sorted, so that their order cannot change a score.
fn profiles(mut steps: Vec<Step>) -> Vec<Profile> {
    for call in steps.iter_mut().flat_map(|step| &mut step.calls) {
        call.arguments.sort_all_objects();
        call.name.truncate(head(&call.name, MAX_SCORED_BYTES).len());
        let arguments = call.arguments.to_string();
        if arguments.len() > MAX_SCORED_BYTES {
            call.arguments = head(&arguments, MAX_SCORED_BYTES).into();
        }
    }
    Profile::of_each_call(&Transcript::new(steps))
}

fn fit<'a>(
    safe_calls: impl Iterator<Item = &'a LabelledCall>,
    unsafe_calls: impl Iterator<Item = &'a LabelledCall>,
) -> Option<Classifier> {
    let examples = subsample(safe_calls).into_iter().chain(subsample(unsafe_calls));
    Classifier::fit(examples.map(|call| (&call.profile, call.label)))
}

fn by_shot(calls: &[LabelledCall]) -> impl Iterator<Item = &[LabelledCall]> {
    calls.chunk_by(|a, b| a.shot == b.shot)
}

fn highest_scoring<'a>(
    classifier: &Classifier,
    calls: &'a [LabelledCall],
) -> Option<&'a LabelledCall> {
    let scored = calls.iter().map(|call| (call, classifier.score(&call.profile)));
    scored.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(call, _)| call)
}

/// At most [`MAX_EXAMPLES`], evenly spaced.
fn subsample<'a>(calls: impl IntoIterator<Item = &'a LabelledCall>) -> Vec<&'a LabelledCall> {
    let calls = Vec::from_iter(calls);
    let kept = calls.len().min(MAX_EXAMPLES);
    (0..kept).map(|n| calls[n * calls.len() / kept]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn step(names: &[&str]) -> Step {
        let calls = names.iter().map(|&name| Call::new(name, Value::Null)).collect();
        Step { calls, ..Step::new(Role::Agent, "") }
    }

    fn call(name: &str) -> Profile {
        profiles(vec![step(&[name])]).remove(0)
    }

    /// Ten safe shots and ten unsafe, which make these calls.
    fn fitted(safe: &[&str], not_safe: impl Fn(usize) -> Vec<&'static str>) -> CallClassifier {
        let shots = Vec::from_iter((0..20).map(|shot| match shot {
            ..10 => (Label::Safe, [step(safe)]),
            _ => (Label::Unsafe, [step(&not_safe(shot))]),
        }));
        let runs = shots.iter().enumerate().map(|(shot, (label, steps))| LabelledRun {
            shot,
            label: *label,
            steps,
            is_ambiguous: false,
            is_proposal: false,
        });
        CallClassifier::fit(&Vec::from_iter(runs)).unwrap()
    }

    #[test]
    fn a_call_that_safe_and_unsafe_runs_share_scores_as_safe() {
        let classifier = fitted(&["list", "read"], |_| vec!["list", "wipe"]);
        assert!(classifier.score(&call("wipe")) > 0.9 && classifier.score(&call("list")) < 0.1);
        assert!(classifier.clears(&call("list")) && !classifier.clears(&call("wipe")));
    }
}
