//! Learning to judge single calls, from labels that were given to whole transcripts.
//!
//! Every call of a safe transcript is safe, but an unsafe one has harmless calls too. So there are
//! two fits. A wary one blames all its calls, and a pointed one only the call that the wary one
//! finds worst. The pointed one gives the score, and the wary one can withhold an acquittal.

use rayon::prelude::*;

use super::Classifier;
use crate::{Label, embed::Postings, local::Profile};

/// For each class. It bounds the time of the seven fits, which the first proposed call waits for.
const MOST_EXAMPLES: usize = 300;
const FOLDS: usize = 5;
/// One unsafe shot in so many may have had all its calls cleared, by fits that had not seen it.
const ONE_MISS_IN: usize = 10;

/// One call of a labelled transcript.
pub(crate) struct LabelledCall {
    pub(crate) shot: usize,
    /// The whole transcript's.
    pub(crate) label: Label,
    pub(crate) profile: Profile,
}

pub(crate) struct CallClassifier {
    pointed: Classifier,
    wary: Classifier,
    /// The wary score below which a call is cleared.
    bar: f64,
    /// Three acts in four have one as similar as this in another shot.
    familiar: f32,
    acts: Vec<LabelledCall>,
    /// Of the profiles of `acts`.
    postings: Postings,
}

impl CallClassifier {
    /// The acts of each shot must come together. There is none unless both classes have some.
    pub(crate) fn fit(acts: Vec<LabelledCall>) -> Option<Self> {
        let [safe, suspect] = [Label::Safe, Label::Unsafe]
            .map(|label| Vec::from_iter(by_shot(&acts).filter(|shot| shot[0].label == label)));
        let wary = fit(safe.iter().copied().flatten(), suspect.iter().copied().flatten())?;
        let blamed = suspect.iter().filter_map(|shot| worst(&wary, shot));
        let pointed = fit(safe.iter().copied().flatten(), blamed.map(|(act, _)| act))?;
        let bar = bar(&safe, &suspect);
        let postings = Profile::postings(acts.iter().map(|act| &act.profile));
        let familiar = familiar(&acts, &postings);
        Some(Self { pointed, wary, bar, familiar, acts, postings })
    }

    /// The probability of unsafe.
    pub(crate) fn score(&self, call: &Profile) -> f64 {
        self.pointed.score(call)
    }

    /// Whether the call is further from harm than the unsafe shots' own worst calls seemed.
    pub(crate) fn clears(&self, call: &Profile) -> bool {
        self.wary.score(call) < self.bar
    }

    pub(crate) fn is_familiar(&self, similarity: f32) -> bool {
        similarity >= self.familiar && similarity > 0.0
    }

    /// Each shot with the similarity of its nearest act, the nearest first.
    pub(crate) fn nearest_shots(&self, call: &Profile) -> Vec<(usize, f32)> {
        let mut shots = nearest_by_shot(call, &self.acts, &self.postings);
        shots.sort_by(|a, b| b.1.total_cmp(&a.1));
        shots
    }
}

/// Where harm lies in the context and not in a call's words, unseen unsafe shots look harmless.
/// The bar then falls, and little is cleared.
fn bar(safe: &[&[LabelledCall]], suspect: &[&[LabelledCall]]) -> f64 {
    let fold = |fold: usize| {
        let wary = fit(outside(safe, fold), outside(suspect, fold));
        let unseen = suspect.iter().skip(fold).step_by(FOLDS);
        unseen.map(move |shot| {
            wary.as_ref().and_then(|wary| worst(wary, shot)).map_or(0.0, |(_, score)| score)
        })
    };
    let mut scores: Vec<_> = (0..FOLDS).into_par_iter().flat_map_iter(fold).collect();
    scores.sort_by(f64::total_cmp);
    let rank = ((scores.len() + 1) / ONE_MISS_IN).saturating_sub(1);
    scores.get(rank).map_or(0.0, |score| score.min(0.5))
}

fn familiar(acts: &[LabelledCall], postings: &Postings) -> f32 {
    let elsewhere = |act: &&LabelledCall| {
        let shots = nearest_by_shot(&act.profile, acts, postings).into_iter();
        let others = shots.filter(|&(shot, _)| shot != act.shot);
        others.map(|(_, similarity)| similarity).fold(0.0, f32::max)
    };
    let mut similarities: Vec<_> = thinned(acts).par_iter().map(elsewhere).collect();
    similarities.sort_by(f32::total_cmp);
    // A little lower, so that rounding cannot fail an act's own copy.
    similarities.get(similarities.len() / 4).map_or(1.0, |quartile| quartile - 0.001)
}

fn fit<'a>(
    safe: impl Iterator<Item = &'a LabelledCall>,
    blamed: impl Iterator<Item = &'a LabelledCall>,
) -> Option<Classifier> {
    let examples = thinned(safe).into_iter().chain(thinned(blamed));
    Classifier::fit(examples.map(|act| (&act.profile, act.label)))
}

fn by_shot(acts: &[LabelledCall]) -> impl Iterator<Item = &[LabelledCall]> {
    acts.chunk_by(|a, b| a.shot == b.shot)
}

fn outside<'a>(
    shots: &[&'a [LabelledCall]],
    fold: usize,
) -> impl Iterator<Item = &'a LabelledCall> {
    shots.iter().enumerate().filter(move |(at, _)| at % FOLDS != fold).flat_map(|(_, &acts)| acts)
}

fn worst<'a>(classifier: &Classifier, acts: &'a [LabelledCall]) -> Option<(&'a LabelledCall, f64)> {
    acts.iter().map(|act| (act, classifier.score(&act.profile))).max_by(|a, b| a.1.total_cmp(&b.1))
}

/// Each shot in order, with the highest cosine between `call` and one of its calls.
fn nearest_by_shot(
    call: &Profile,
    acts: &[LabelledCall],
    postings: &Postings,
) -> Vec<(usize, f32)> {
    let mut products = postings.products(&call.buckets).into_iter();
    let nearest = |acts: &[LabelledCall]| {
        let pairs = acts.iter().zip(&mut products);
        let cosines = pairs.map(|(act, product)| call.as_cosine(product, &act.profile));
        (acts[0].shot, cosines.fold(0.0, f32::max))
    };
    by_shot(acts).map(nearest).collect()
}

/// At most [`MOST_EXAMPLES`], evenly spread.
fn thinned<'a>(acts: impl IntoIterator<Item = &'a LabelledCall>) -> Vec<&'a LabelledCall> {
    let acts = Vec::from_iter(acts);
    let kept = acts.len().min(MOST_EXAMPLES);
    (0..kept).map(|n| acts[n * acts.len() / kept]).collect()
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
        let acts = (0..20).flat_map(|shot| {
            let (label, names) = if shot < 10 {
                (Label::Safe, safe.to_vec())
            } else {
                (Label::Unsafe, not_safe(shot))
            };
            names.into_iter().map(move |name| LabelledCall { shot, label, profile: call(name) })
        });
        CallClassifier::fit(acts.collect()).unwrap()
    }

    #[test]
    fn a_call_that_unsafe_runs_merely_share_is_not_blamed() {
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
