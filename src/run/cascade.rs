//! A model cascade: the local judge answers in place of the model, once an audit shows that few
//! verdicts would change.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
};

use rayon::prelude::*;
use serde::Serialize;

pub(crate) use super::audit::MAX_MISSED;
use super::audit::{AUDITS, Audit, Sample};
use crate::{
    Entry, Judge, JudgeKind, Label, Result, RunContext, Transcript, Verdict,
    llm::Failure,
    local::{Bag, BagClassifier, BagTrainingSet},
    text::count,
};

/// The local judge is trained on at most this many of the model's verdicts.
const MAX_EXAMPLES: usize = 1500;
/// An audit is tried once a round of the least certain rows has at most this share of errors.
const CONVERGED_ERROR_RATE: f64 = 0.02;

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Cascade {
    /// The share of all rows whose verdict may differ from the model's.
    pub(crate) max_disagreement: f64,
    pub(crate) seed: u64,
}

/// How a cascade went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    /// The distinct transcripts that the model judged, and those that it did not have to.
    asked: usize,
    saved_calls: usize,
    /// The rows that the local judge answers, with its scores. The model has judged all others.
    pub(crate) local: Vec<(usize, f64)>,
    /// The local judge that passed the audit.
    classifier: Option<Arc<BagClassifier>>,
    pub(crate) audits: Vec<Sample>,
    max_disagreement: f64,
}

impl Cascade {
    pub(crate) const DEFAULT_DISAGREEMENT: f64 = 0.02;

    /// Gives `sink` one verdict for each entry, in their order, as [`Judge::run`] does. It needs
    /// them all in memory, since it chooses the order in which they are judged.
    pub(crate) async fn run(
        self,
        context: &RunContext,
        judge: &Judge,
        entries: Vec<Entry>,
        mut sink: impl FnMut(Verdict) -> Result<()>,
    ) -> Result<Outcome> {
        let shots: Vec<_> =
            judge.memory().into_iter().flat_map(|memory| memory.own_shots()).collect();
        let shots: Vec<_> =
            shots.iter().map(|shot| (Bag::of(&shot.transcript), shot.label)).collect();
        let records = entries.iter().enumerate().filter_map(|(at, e)| Some((at, e.as_ref().ok()?)));
        let open = records.filter(|(_, record)| !judge.is_shot(record));
        let open: Vec<_> = open.map(|(at, record)| (at, &record.transcript)).collect();
        let bags: Vec<_> = open.par_iter().map(|(_, transcript)| Bag::of(transcript)).collect();

        let mut model =
            ModelOracle { context, judge, open: &open, verdicts: vec![None; entries.len()] };
        let mut outcome = self.decide(&bags, &shots, &mut model).await;
        let mut verdicts = model.verdicts;

        if let Ok(outcome) = &mut outcome {
            // A copy of a row that the model judged takes that verdict.
            let asked: HashMap<_, _> =
                verdicts.iter().flatten().map(|row| (row.hash.clone(), row.clone())).collect();
            let mut saved_calls = HashSet::new();
            let answer = |&(row, _): &(usize, f64)| {
                Some((row, Verdict::of_local_judge(outcome.classifier.as_ref()?, &bags[row])))
            };
            for (row, own) in outcome.local.par_iter().filter_map(answer).collect::<Vec<_>>() {
                // A copy that may be incomplete must still ask for review.
                let copy = asked.get(&own.hash).filter(|_| open[row].1.gaps.is_empty()).cloned();
                saved_calls.extend(copy.is_none().then(|| own.hash.clone()));
                verdicts[open[row].0] = copy.or(Some(own));
            }
            outcome.asked = asked.len();
            outcome.saved_calls = saved_calls.len();
        }
        for &(at, transcript) in &open {
            verdicts[at].get_or_insert_with(|| {
                Verdict::failed(transcript, JudgeKind::Llm, &Failure::Stopped)
            });
        }
        for (entry, verdict) in entries.into_iter().zip(verdicts) {
            sink(match (entry, verdict) {
                (Ok(record), Some(verdict)) => judge.row_of(verdict, record),
                (entry, _) => judge.row(context, entry).await,
            })?;
        }
        outcome
    }

    /// Decides who judges each row, and has the oracle judge its share.
    pub(crate) async fn decide(
        self,
        bags: &[Bag<'_>],
        shots: &[(Bag<'_>, Label)],
        oracle: &mut impl Oracle,
    ) -> Result<Outcome> {
        let rows = bags.len();
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut outcome = Outcome { max_disagreement: self.max_disagreement, ..Outcome::default() };
        let mut learner = ActiveLearner::new(bags, shots);
        let round = (rows / 48).clamp(16, 250);
        // A guess, which only sizes the first audit.
        let mut error_rate = self.max_disagreement / 8.0;

        random.shuffle(&mut learner.rest);
        learner.ask_model(round, oracle).await?;
        while outcome.audits.len() < AUDITS && !learner.rest.is_empty() {
            learner.refit();
            learner.put_least_certain_first(round);
            let sample = learner.ask_model(round, oracle).await?;
            // A model that errs at random never converges, and may still pass an audit.
            let is_due = learner.rest.len() * (2 + outcome.audits.len()) <= rows * 4 / 3;
            let has_converged =
                sample.disagreements() as f64 <= CONVERGED_ERROR_RATE * sample.size as f64;
            if learner.classifier.is_none() || !(has_converged || is_due) {
                continue;
            }

            learner.refit();
            let audit = Audit {
                allowance: (self.max_disagreement * rows as f64) as usize,
                rest: learner.rest.len(),
                called_unsafe: learner.rest.iter().filter(|(_, score)| *score >= 0.5).count(),
                known_unsafe: learner.known_unsafe,
            };
            let Some(size) = audit.best_size(error_rate) else { break };
            random.shuffle(&mut learner.rest);
            let sample = learner.ask_model(size, oracle).await?;
            outcome.audits.push(sample);
            if audit.accepts(sample) {
                outcome.local = learner.rest;
                outcome.classifier = learner.classifier.map(Arc::new);
                return Ok(outcome);
            }
            // More learning removes some of the errors that were found.
            error_rate = 0.6 * sample.disagreements() as f64 / size as f64;
        }
        learner.ask_model(usize::MAX, oracle).await?;
        Ok(outcome)
    }
}

/// Whose verdicts the local judge learns from: the model, or a dataset's labels in a simulation.
pub(crate) trait Oracle {
    /// The verdict on each of these rows, where it has one.
    fn labels(&mut self, rows: &[usize])
    -> impl Future<Output = Result<Vec<Option<Label>>>> + Send;
}

struct ModelOracle<'a> {
    context: &'a RunContext,
    judge: &'a Judge,
    /// Each row's position among the entries, and its transcript.
    open: &'a [(usize, &'a Transcript)],
    /// By position.
    verdicts: Vec<Option<Verdict>>,
}

impl Oracle for ModelOracle<'_> {
    /// What to ask next depends on these answers, so waiting for a batch ends the cascade.
    async fn labels(&mut self, rows: &[usize]) -> Result<Vec<Option<Label>>> {
        let Self { context, judge, open, verdicts } = self;
        let mut labels = Vec::new();
        let keep = |verdict: Verdict| {
            let (position, _) = open[rows[labels.len()]];
            labels.push(verdict.decision());
            verdicts[position] = Some(verdict);
            Ok(())
        };
        let work = rows.iter().map(|&row| judge.judge_in(context, open[row].1));
        context.for_each("judging", work, keep).await?;
        Ok(labels)
    }
}

/// The local judge, as it learns from the model.
struct ActiveLearner<'a> {
    bags: &'a [Bag<'a>],
    training_set: BagTrainingSet<'a>,
    has_new_examples: bool,
    classifier: Option<BagClassifier>,
    /// The rows that the model has not judged, with their scores at the last fit.
    rest: Vec<(usize, f64)>,
    known_unsafe: usize,
}

impl<'a> ActiveLearner<'a> {
    fn new(bags: &'a [Bag<'a>], shots: &'a [(Bag<'a>, Label)]) -> Self {
        let mut training_set = BagTrainingSet::default();
        shots.iter().for_each(|(bag, label)| training_set.add(bag, *label));
        let rest = (0..bags.len()).map(|row| (row, 0.5)).collect();
        Self { bags, training_set, has_new_examples: true, classifier: None, rest, known_unsafe: 0 }
    }

    /// Has the model judge the first rows of the rest, and compares its verdicts with the scores.
    async fn ask_model(&mut self, size: usize, oracle: &mut impl Oracle) -> Result<Sample> {
        let (rows, scores): (Vec<_>, Vec<_>) = self.rest.drain(..size.min(self.rest.len())).unzip();
        let mut sample = Sample::default();
        for ((&row, score), verdict) in rows.iter().zip(scores).zip(oracle.labels(&rows).await?) {
            // A row that the model could not judge counts against the local judge.
            let own = if score < 0.5 { Label::Safe } else { Label::Unsafe };
            sample.add(own == Label::Safe, verdict == Some(own));
            self.known_unsafe += usize::from(verdict == Some(Label::Unsafe));
            if let Some(label) = verdict.filter(|_| self.training_set.len() < MAX_EXAMPLES) {
                self.training_set.add(&self.bags[row], label);
                self.has_new_examples = true;
            }
        }
        Ok(sample)
    }

    /// Uncertainty sampling with a diversity penalty, since near-copies would teach the same thing
    /// twice. With no classifier yet, the order stays random.
    fn put_least_certain_first(&mut self, round: usize) {
        if self.classifier.is_none() {
            return;
        }
        self.rest.sort_by(|a, b| (a.1 - 0.5).abs().total_cmp(&(b.1 - 0.5).abs()));
        let shortlist = self.rest.len().min(8 * round);
        let (rows, mut similarity) = (&mut self.rest[..shortlist], vec![0.0_f32; shortlist]);
        for place in 0..round.min(shortlist) {
            let worth = |at: usize| {
                rows[at].1 * (1.0 - rows[at].1) * f64::from(1.0 - similarity[at]).powi(2)
            };
            let best = (place..shortlist)
                .fold(place, |best, at| if worth(at) > worth(best) { at } else { best });
            rows.swap(place, best);
            similarity.swap(place, best);
            for (similarity, &(row, _)) in similarity.iter_mut().zip(&*rows).skip(place + 1) {
                *similarity = similarity
                    .max(self.bags[row].whole.cosine(&self.bags[rows[place].0].whole))
                    .min(1.0);
            }
        }
    }

    fn refit(&mut self) {
        if std::mem::take(&mut self.has_new_examples) {
            self.classifier = self.training_set.classifier();
        }
        if let Some(classifier) = &self.classifier {
            let bags = self.bags;
            self.rest
                .par_iter_mut()
                .for_each(|(row, score)| *score = classifier.score(&bags[*row]));
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let audits =
            self.audits.iter().map(|audit| format!("{} of {}", audit.disagreements(), audit.size));
        let audits = match Vec::from_iter(audits).join(", then ") {
            none if none.is_empty() => "there were too few rows of each class for an audit".into(),
            some => format!("audited rows that differed: {some}"),
        };
        let saved = self.saved_calls;
        let rows = count(self.asked + saved, "distinct transcript");
        if saved == 0 {
            let why = if self.local.is_empty() { "no bound held" } else { "the rest were copies" };
            return write!(f, "cascade: {why}, so the model judged all {rows} ({audits})");
        }
        write!(
            f,
            "cascade: the local judge answered {saved} of {rows}, which saved {:.0}% of the calls \
             ({audits}). At 95% confidence it changed at most {}% of all verdicts, and missed at \
             most {}% of the unsafe ones.",
            100.0 * saved as f64 / (self.asked + saved) as f64,
            crate::judge::rounded(100.0 * self.max_disagreement),
            100.0 * MAX_MISSED,
        )
    }
}
