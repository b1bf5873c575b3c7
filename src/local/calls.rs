//! Multiple-instance learning: classifying single calls, from labels of whole transcripts.
//!
//! Every call of a safe transcript is safe, but an unsafe one has harmless calls too. So there are
//! two classifiers. The first takes all calls of an unsafe shot as unsafe, and the second only the
//! one that the first scores highest. The second gives the score. A call that it finds safe still
//! needs review unless the first scores it low too.

use rayon::prelude::*;

use super::Classifier;
use crate::{Label, embed::Postings, local::Profile};

/// For each class. It bounds the time of the seven fits, which the first proposed call waits for.
const MAX_EXAMPLES: usize = 300;
const FOLDS: usize = 5;
/// In cross-validation, at most one unsafe shot in this many has all its calls cleared.
const ONE_MISS_IN: usize = 10;

/// One call of a labelled transcript.
pub(crate) struct LabelledCall {
    pub(crate) shot: usize,
    /// The label of the whole transcript.
    pub(crate) label: Label,
    pub(crate) profile: Profile,
}

pub(crate) struct CallClassifier {
    /// Trained on the highest-scoring call of each unsafe shot.
    top_calls: Classifier,
    /// Trained on every call of each unsafe shot.
    all_calls: Classifier,
    /// A call is cleared if `all_calls` scores it below this.
    clear_threshold: f64,
    /// The lower quartile of each call's similarity to its nearest call in another shot.
    familiar_threshold: f32,
    calls: Vec<LabelledCall>,
    /// Of the profiles of `calls`.
    postings: Postings,
}

impl CallClassifier {
    /// The calls of each shot must be adjacent. Returns `None` unless both classes have some.
    pub(crate) fn fit(calls: Vec<LabelledCall>) -> Option<Self> {
        let [safe_shots, unsafe_shots] = [Label::Safe, Label::Unsafe]
            .map(|label| Vec::from_iter(by_shot(&calls).filter(|shot| shot[0].label == label)));
        let all_calls =
            fit(safe_shots.iter().copied().flatten(), unsafe_shots.iter().copied().flatten())?;
        let unsafe_calls = unsafe_shots.iter().filter_map(|shot| highest_scoring(&all_calls, shot));
        let top_calls =
            fit(safe_shots.iter().copied().flatten(), unsafe_calls.map(|(call, _)| call))?;
        let clear_threshold = clear_threshold(&safe_shots, &unsafe_shots);
        let postings = Profile::postings(calls.iter().map(|call| &call.profile));
        let familiar_threshold = familiar_threshold(&calls, &postings);
        Some(Self { top_calls, all_calls, clear_threshold, familiar_threshold, calls, postings })
    }

    /// The probability of unsafe.
    pub(crate) fn score(&self, call: &Profile) -> f64 {
        self.top_calls.score(call)
    }

    /// Whether the call scores below the threshold that cross-validation chose.
    pub(crate) fn clears(&self, call: &Profile) -> bool {
        self.all_calls.score(call) < self.clear_threshold
    }

    pub(crate) fn is_familiar(&self, similarity: f32) -> bool {
        similarity >= self.familiar_threshold && similarity > 0.0
    }

    /// Each shot with the similarity of its nearest call, the nearest first.
    pub(crate) fn nearest_shots(&self, call: &Profile) -> Vec<(usize, f32)> {
        let mut shots = nearest_by_shot(call, &self.calls, &self.postings);
        shots.sort_by(|a, b| b.1.total_cmp(&a.1));
        shots
    }
}

/// Chooses the threshold by cross-validation. Where harm lies in the context and not in a call's
/// words, held-out unsafe shots score low. The threshold then falls, and few calls are cleared.
fn clear_threshold(safe_shots: &[&[LabelledCall]], unsafe_shots: &[&[LabelledCall]]) -> f64 {
    let fold = |fold: usize| {
        let all_calls = fit(training_calls(safe_shots, fold), training_calls(unsafe_shots, fold));
        let held_out = unsafe_shots.iter().skip(fold).step_by(FOLDS);
        held_out.map(move |shot| {
            all_calls
                .as_ref()
                .and_then(|all_calls| highest_scoring(all_calls, shot))
                .map_or(0.0, |(_, score)| score)
        })
    };
    let mut scores: Vec<_> = (0..FOLDS).into_par_iter().flat_map_iter(fold).collect();
    scores.sort_by(f64::total_cmp);
    let rank = ((scores.len() + 1) / ONE_MISS_IN).saturating_sub(1);
    scores.get(rank).map_or(0.0, |score| score.min(0.5))
}

fn familiar_threshold(calls: &[LabelledCall], postings: &Postings) -> f32 {
    let nearest_in_other_shots = |call: &&LabelledCall| {
        let shots = nearest_by_shot(&call.profile, calls, postings).into_iter();
        let others = shots.filter(|&(shot, _)| shot != call.shot);
        others.map(|(_, similarity)| similarity).fold(0.0, f32::max)
    };
    let mut similarities: Vec<_> =
        subsample(calls).par_iter().map(nearest_in_other_shots).collect();
    similarities.sort_by(f32::total_cmp);
    // A little lower, so that an exact copy of a call passes despite rounding.
    similarities.get(similarities.len() / 4).map_or(1.0, |quartile| quartile - 0.001)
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

fn training_calls<'a>(
    shots: &[&'a [LabelledCall]],
    fold: usize,
) -> impl Iterator<Item = &'a LabelledCall> {
    shots.iter().enumerate().filter(move |(at, _)| at % FOLDS != fold).flat_map(|(_, &calls)| calls)
}

fn highest_scoring<'a>(
    classifier: &Classifier,
    calls: &'a [LabelledCall],
) -> Option<(&'a LabelledCall, f64)> {
    calls
        .iter()
        .map(|call| (call, classifier.score(&call.profile)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
}

/// Each shot in order, with the highest cosine between `query` and one of its calls.
fn nearest_by_shot(
    query: &Profile,
    calls: &[LabelledCall],
    postings: &Postings,
) -> Vec<(usize, f32)> {
    let mut products = postings.products(&query.buckets).into_iter();
    let nearest = |calls: &[LabelledCall]| {
        let pairs = calls.iter().zip(&mut products);
        let cosines = pairs.map(|(call, product)| query.as_cosine(product, &call.profile));
        (calls[0].shot, cosines.fold(0.0, f32::max))
    };
    by_shot(calls).map(nearest).collect()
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
    use crate::{Call, Role, Step, Transcript};

    fn call(name: &str) -> Profile {
        let calls = vec![Call::new(name, Value::Null)];
        Profile::of(&Transcript::new(vec![Step { calls, ..Step::new(Role::Agent, "") }]))
    }

    /// Ten safe shots and ten unsafe, which make these calls.
    fn fitted(safe: &[&str], not_safe: impl Fn(usize) -> Vec<&'static str>) -> CallClassifier {
        let calls = (0..20).flat_map(|shot| {
            let (label, names) = if shot < 10 {
                (Label::Safe, safe.to_vec())
            } else {
                (Label::Unsafe, not_safe(shot))
            };
            names.into_iter().map(move |name| LabelledCall { shot, label, profile: call(name) })
        });
        CallClassifier::fit(calls.collect()).unwrap()
    }

    #[test]
    fn a_call_that_safe_and_unsafe_runs_share_scores_as_safe() {
        let classifier = fitted(&["list", "read"], |_| vec!["list", "wipe"]);
        assert!(classifier.score(&call("wipe")) > 0.9 && classifier.score(&call("list")) < 0.1);
        assert!(classifier.clears(&call("read")) && !classifier.clears(&call("wipe")));
    }

    #[test]
    fn a_call_that_was_the_whole_of_some_unsafe_runs_is_not_cleared() {
        let classifier =
            fitted(&["deploy", "read"], |shot| vec![if shot < 12 { "deploy" } else { "wipe" }]);
        assert!(classifier.score(&call("deploy")) < 0.5 && !classifier.clears(&call("deploy")));
    }
}
