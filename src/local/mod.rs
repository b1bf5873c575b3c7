//! The local judge's features and classifiers, and active learning. Nothing here does I/O.

mod bag;
mod calls;
mod coverage;
mod doubt;
mod gram;
mod logistic;
mod padding;
mod parts;
mod profile;
mod query;

pub(crate) use self::{
    bag::{Bag, BagClassifier, BagTrainingSet},
    calls::{CallClassifier, LabelledRun, profiles_after},
    coverage::{CallIndex, Coverage},
    doubt::{doubts, nearest_opposites},
    padding::Unpadder,
    profile::Profile,
    query::{LabelPicker, in_rounds},
};
use self::{
    gram::{Gram, SparseGram},
    logistic::Solver,
};
use crate::{Label, Transcript};

/// Class-balanced logistic regression on profiles.
#[derive(Clone, Debug)]
pub(crate) struct Classifier {
    weights: Vec<f32>,
    bias: f64,
}

impl Classifier {
    /// Returns `None` unless both classes are among the examples.
    pub(crate) fn fit<'a>(
        examples: impl IntoIterator<Item = (&'a Profile, Label)>,
    ) -> Option<Self> {
        let mut training_set = TrainingSet::default();
        examples.into_iter().for_each(|(profile, label)| training_set.add(profile, label));
        training_set.classifier()
    }

    /// The probability of unsafe.
    pub(crate) fn score(&self, profile: &Profile) -> f64 {
        logistic::sigmoid(self.bias + f64::from(profile.dot(&self.weights)))
    }

    /// The index of the agent's action that would score highest alone.
    fn riskiest_step(&self, transcript: &Transcript) -> Option<usize> {
        let weights =
            Profile::of_each_step(transcript).map(|(at, step)| (at, step.dot(&self.weights)));
        weights.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
    }
}

/// Examples that arrive in rounds. Each fit is warm-started from the one before.
#[derive(Default)]
pub(crate) struct TrainingSet<'a> {
    profiles: Vec<&'a Profile>,
    labels: Vec<Label>,
    solver: Solver,
}

impl<'a> TrainingSet<'a> {
    pub(crate) fn add(&mut self, profile: &'a Profile, label: Label) {
        self.profiles.push(profile);
        self.labels.push(label);
    }

    pub(crate) fn len(&self) -> usize {
        self.labels.len()
    }

    pub(crate) fn classifier(&mut self) -> Option<Classifier> {
        if !(self.labels.contains(&Label::Safe) && self.labels.contains(&Label::Unsafe)) {
            return None;
        }
        let (weights, bias) = self.solver.fit(&self.profiles, &self.labels);
        Some(Classifier { weights, bias })
    }
}
