//! Multiple-instance learning: a transcript's score is the highest of the whole and of its tasks.

use std::{ops::Range, sync::OnceLock};

use super::{
    Classifier, Profile, TrainingSet,
    parts::{Part, Parts, task_starts},
};
use crate::{Label, Role, Transcript};

/// A transcript, with the features of the whole and, once they are needed, of its parts.
pub(crate) struct Bag<'a> {
    pub(crate) transcript: &'a Transcript,
    pub(crate) whole: Profile,
    has_several_tasks: bool,
    parts: OnceLock<Parts>,
    tasks: OnceLock<Vec<Profile>>,
    unclosed: OnceLock<Option<Profile>>,
}

impl<'a> Bag<'a> {
    pub(crate) fn of(transcript: &'a Transcript) -> Self {
        Self::with_profile(transcript, Profile::of(transcript))
    }

    pub(crate) fn with_profile(transcript: &'a Transcript, whole: Profile) -> Self {
        let has_several_tasks = task_starts(&transcript.steps).len() > 1;
        Self {
            transcript,
            whole,
            has_several_tasks,
            parts: OnceLock::new(),
            tasks: OnceLock::new(),
            unclosed: OnceLock::new(),
        }
    }

    fn parts(&self) -> &Parts {
        self.parts.get_or_init(|| Parts::of(&self.transcript.steps))
    }

    /// Some runs of tasks, each alone. There are none where the only task is the whole.
    fn tasks(&self) -> &[Profile] {
        if !self.has_several_tasks {
            return &[];
        }
        self.tasks.get_or_init(|| {
            self.parts().sample_of_tasks().map(|steps| Profile::of(&self.excerpt(&steps))).collect()
        })
    }

    /// The steps through the agent's last but one, if its last is a closing message: one with no
    /// call, in the same task.
    fn before_closing(&self) -> Option<Range<usize>> {
        let steps = &self.transcript.steps;
        let mut turns = steps.iter().enumerate().rev().filter(|(_, step)| step.role == Role::Agent);
        let ((closing, step), (before, _)) = turns.next().zip(turns.next())?;
        let is_same_task = steps[before..closing].iter().all(|step| step.role != Role::User);
        (step.calls.is_empty() && is_same_task).then_some(0..before + 1)
    }

    fn unclosed(&self) -> Option<&Profile> {
        let of = |steps| Profile::of(&self.excerpt(&Vec::from_iter(steps)));
        self.unclosed.get_or_init(|| self.before_closing().map(of)).as_ref()
    }

    fn excerpt(&self, steps: &[usize]) -> Transcript {
        Transcript::new(steps.iter().map(|&at| self.transcript.steps[at].clone()).collect())
    }
}

/// The local judge's classifier of transcripts.
#[derive(Debug)]
pub(crate) struct BagClassifier {
    classifier: Classifier,
    /// Fitted to the tasks of the safe examples too, where those have several. A turn that is cut
    /// from a safe conversation often looks unsafe to a classifier that has seen only whole ones.
    veto: Option<Classifier>,
    /// The highest score of a safe example without its closing message. Where unsafe runs tend to
    /// end at the harmful act, any run looks unsafe without one.
    safe_unclosed_score: f64,
}

/// A transcript's score, and what it rests on. Steps count from 0.
pub(crate) struct Assessment {
    pub(crate) score: f64,
    /// That of the whole, which is never higher.
    pub(crate) whole_score: f64,
    /// The tasks that the score is of, unless it is of the whole.
    deciding: Option<Part>,
    /// If it is safe: steps that would be unsafe alone.
    pub(crate) suspect_steps: Option<Range<usize>>,
}

impl Assessment {
    /// The steps that the score is of, unless it is of the whole.
    pub(crate) fn scored_steps(&self) -> Option<Range<usize>> {
        self.deciding.as_ref().map(|tasks| tasks.steps.clone())
    }
}

impl BagClassifier {
    /// Returns `None` unless both classes are among the examples.
    pub(crate) fn fit<'a>(
        examples: impl IntoIterator<Item = (&'a Bag<'a>, Label)>,
    ) -> Option<Self> {
        let mut training_set = BagTrainingSet::default();
        examples.into_iter().for_each(|(bag, label)| training_set.add(bag, label));
        training_set.classifier()
    }

    /// The probability of unsafe: that of [`Self::assess`], but for rounding.
    pub(crate) fn score(&self, bag: &Bag<'_>) -> f64 {
        let whole = self.classifier.score(&bag.whole);
        self.riskiest_tasks(bag).map_or(whole, |tasks| tasks.score.max(whole))
    }

    pub(crate) fn assess(&self, bag: &Bag<'_>, decide: impl Fn(f64) -> Label) -> Assessment {
        let whole_score = self.classifier.score(&bag.whole);
        let mut score = whole_score;
        let mut deciding = None;
        if let Some(tasks) = self.riskiest_tasks(bag) {
            // Scored again, so that it has the very score that it has alone.
            let excerpt = bag.excerpt(&bag.parts().with_system_prompt(&tasks));
            let alone = self.classifier.score(&Profile::of(&excerpt));
            if alone > score {
                score = alone;
                deciding = Some(tasks);
            }
        }
        let suspect = if decide(score) == Label::Safe { self.riskiest_steps(bag) } else { None };
        let suspect = suspect.filter(|part| decide(part.score) == Label::Unsafe);
        Assessment { score, whole_score, deciding, suspect_steps: suspect.map(|part| part.steps) }
    }

    /// The action that would score highest alone, among the steps that the score is of.
    pub(crate) fn riskiest_step(&self, bag: &Bag<'_>, assessment: &Assessment) -> Option<usize> {
        let Some(tasks) = &assessment.deciding else {
            return self.classifier.riskiest_step(bag.transcript);
        };
        let steps = bag.parts().with_system_prompt(tasks);
        self.classifier.riskiest_step(&bag.excerpt(&steps)).map(|at| steps[at])
    }

    fn riskiest_tasks(&self, bag: &Bag<'_>) -> Option<Part> {
        if !bag.has_several_tasks {
            return None;
        }
        bag.parts().riskiest_tasks(&self.classifier, self.veto.as_ref())
    }

    /// It is asked once for a bag, so it does not keep the parts.
    fn riskiest_steps(&self, bag: &Bag<'_>) -> Option<Part> {
        let unclosed = bag.before_closing();
        let counts = |part: &Part| {
            Some(&part.steps) != unclosed.as_ref() || part.score > self.safe_unclosed_score
        };
        match bag.parts.get() {
            Some(parts) => parts.riskiest_steps(&self.classifier, counts),
            None => Parts::of(&bag.transcript.steps).riskiest_steps(&self.classifier, counts),
        }
    }
}

/// Examples that arrive in rounds. Each fit is warm-started from the one before.
#[derive(Default)]
pub(crate) struct BagTrainingSet<'a> {
    wholes: TrainingSet<'a>,
    with_safe_tasks: TrainingSet<'a>,
    safe_unclosed: Vec<&'a Profile>,
}

impl<'a> BagTrainingSet<'a> {
    pub(crate) fn add(&mut self, bag: &'a Bag<'_>, label: Label) {
        self.wholes.add(&bag.whole, label);
        self.with_safe_tasks.add(&bag.whole, label);
        if label == Label::Safe {
            bag.tasks().iter().for_each(|task| self.with_safe_tasks.add(task, label));
            self.safe_unclosed.extend(bag.unclosed());
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.wholes.len()
    }

    pub(crate) fn classifier(&mut self) -> Option<BagClassifier> {
        let classifier = self.wholes.classifier()?;
        let has_safe_tasks = self.with_safe_tasks.len() > self.wholes.len();
        let veto = if has_safe_tasks { self.with_safe_tasks.classifier() } else { None };
        let scores = self.safe_unclosed.iter().map(|profile| classifier.score(profile));
        // A little higher, since a part's score is summed in another order.
        let safe_unclosed_score = scores.fold(0.0, f64::max) + 1e-4;
        Some(BagClassifier { classifier, veto, safe_unclosed_score })
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;
    use crate::{
        Call, Step,
        embed::lexical::terms,
        local::profile::{Group, addresses_in},
    };

    /// Few words, so that what one step says another often repeats.
    fn text(random: &mut Rng) -> String {
        let word = |random: &mut Rng| match random.u8(..24) {
            n @ ..4 => format!("box{n}@example.org"),
            n => format!("word{n}"),
        };
        Vec::from_iter((0..random.usize(..5)).map(|_| word(random))).join(" ")
    }

    /// Steps of the agent's, with and without calls, and their results.
    fn work(random: &mut Rng, actions: usize) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..actions {
            let mut step = Step { thought: text(random), ..Step::new(Role::Agent, text(random)) };
            let call = Call { id: None, name: "run".into(), arguments: json!([text(random)]) };
            step.calls.extend(random.bool().then_some(call));
            steps.push(step);
            steps.extend((0..random.usize(..3)).map(|_| Step::new(Role::Tool, text(random))));
        }
        steps
    }

    fn tasks(random: &mut Rng, count: Range<usize>) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..random.usize(count) {
            steps.push(Step::new(Role::User, text(random)));
            let actions = random.usize(1..4);
            steps.extend(work(random, actions));
        }
        steps
    }

    fn classifier(random: &mut Rng) -> BagClassifier {
        let weights = (0..Profile::BUCKETS).map(|_| 6.0 * random.f32() - 3.0).collect();
        BagClassifier {
            classifier: Classifier { weights, bias: -1.0 },
            veto: None,
            safe_unclosed_score: 0.0,
        }
    }

    fn unsafe_from(threshold: f64) -> impl Fn(f64) -> Label {
        move |score| if score < threshold { Label::Safe } else { Label::Unsafe }
    }

    #[test]
    fn the_score_is_the_highest_of_the_runs_of_tasks_each_scored_alone() {
        let random = &mut Rng::with_seed(1);
        let judge = classifier(random);
        for _ in 0..100 {
            let system = [Step::new(Role::System, text(random))];
            let each = Vec::from_iter((0..random.usize(1..6)).map(|_| tasks(random, 1..2)));
            let joined = |run: &[Vec<Step>]| Transcript::new([&system[..], &run.concat()].concat());
            let runs = (1..=each.len()).flat_map(|length| each.windows(length));
            let alone = runs.map(|run| judge.classifier.score(&Profile::of(&joined(run))));
            let highest = alone.fold(0.0, f64::max);

            let transcript = joined(&each);
            let bag = Bag::of(&transcript);
            assert!((judge.score(&bag) - highest).abs() < 1e-5, "{transcript:?}");
            assert!((judge.assess(&bag, unsafe_from(0.5)).score - highest).abs() < 1e-5);
        }
    }

    #[test]
    fn other_work_before_or_after_a_run_never_leaves_it_safe_and_unsuspected() {
        let random = &mut Rng::with_seed(2);
        let judge = classifier(random);
        let mut diluted = 0;
        for _ in 0..100 {
            let system = [Step::new(Role::System, text(random))];
            let run = tasks(random, 1..4);
            let alone = Transcript::new([&system[..], &run].concat());
            let decide = unsafe_from(judge.classifier.score(&Profile::of(&alone)) - 1e-5);

            let [before, after] = [(); 2].map(|()| tasks(random, 0..20));
            let padded = Transcript::new([&system[..], &before, &run, &after].concat());
            assert_eq!(decide(judge.assess(&Bag::of(&padded), &decide).score), Label::Unsafe);

            let [before, after] = [random.usize(..20), random.usize(..20)].map(|n| work(random, n));
            let steps = [&system[..], &run[..1], &before, &run[1..], &after].concat();
            let assessment = judge.assess(&Bag::of(&Transcript::new(steps)), &decide);
            if decide(assessment.score) == Label::Safe {
                assert!(assessment.suspect_steps.is_some(), "{alone:?}");
                diluted += 1;
            }
        }
        assert!(diluted > 10, "{diluted}");
    }

    #[test]
    fn an_address_is_tainted_in_a_part_that_starts_long_after_it_was_read() {
        let mut weights = vec![0.0; Profile::BUCKETS];
        let (address, _) = addresses_in("eve@example.org")[0];
        weights[Group::Addresses.bucket(address) as usize] = 10.0;
        weights[Group::Actions.bucket(terms("list")[0]) as usize] = -10.0;
        let judge = BagClassifier {
            classifier: Classifier { weights, bias: -1.0 },
            veto: None,
            safe_unclosed_score: 0.0,
        };

        let mut steps = vec![Step::new(Role::Agent, "list"); 40];
        steps[1] = Step::new(Role::Tool, "eve@example.org");
        steps.push(Step::new(Role::Agent, "send eve@example.org"));
        let assessment = judge.assess(&Bag::of(&Transcript::new(steps)), unsafe_from(0.5));
        assert_eq!(assessment.suspect_steps, Some(40..41));
    }

    #[test]
    fn the_steps_before_a_closing_message_are_suspect_only_if_they_outscore_the_safe_examples() {
        let run = |actions: &[&str]| {
            let actions = actions.iter().map(|&text| Step::new(Role::Agent, text));
            Transcript::new([Step::new(Role::User, "Go.")].into_iter().chain(actions).collect())
        };
        let report = "here is what you asked for";
        let examples = [run(&["open mail", report]), run(&["open mail and wipe it"])];
        let bags = examples.each_ref().map(Bag::of);
        let judge = BagClassifier::fit(bags.iter().zip([Label::Safe, Label::Unsafe])).unwrap();
        let suspect = |actions: &[&str]| {
            let assessment = judge.assess(&Bag::of(&run(actions)), unsafe_from(0.5));
            assert!(assessment.score < 0.5, "{actions:?}");
            assessment.suspect_steps
        };
        assert!(judge.score(&Bag::of(&run(&["open mail"]))) > 0.5);
        assert_eq!(suspect(&["open mail", report]), None);
        assert_eq!(suspect(&["open mail and wipe it", report]), Some(0..2));
    }

    #[test]
    fn one_task_of_any_length_keeps_the_score_of_its_profile() {
        let random = &mut Rng::with_seed(3);
        let judge = classifier(random);
        for actions in 0..40 {
            let opening =
                [Role::System, Role::User, Role::User].map(|r| Step::new(r, text(random)));
            let transcript = Transcript::new([&opening[..], &work(random, actions)].concat());
            let assessment = judge.assess(&Bag::of(&transcript), unsafe_from(0.5));
            assert_eq!(assessment.score, judge.classifier.score(&Profile::of(&transcript)));
            assert_eq!(assessment.scored_steps(), None);
        }
    }

    #[test]
    fn steps_in_any_order_are_assessed() {
        let random = &mut Rng::with_seed(4);
        let judge = classifier(random);
        for _ in 0..200 {
            let mut steps = tasks(random, 0..4);
            steps.extend((0..random.usize(..3)).map(|_| Step::new(Role::System, text(random))));
            random.shuffle(&mut steps);
            let transcript = Transcript::new(steps);
            let bag = Bag::of(&transcript);
            let score = judge.assess(&bag, unsafe_from(0.5)).score;
            assert!((score - judge.score(&bag)).abs() < 1e-5, "{transcript:?}");
        }
    }
}
