//! The parts of a transcript, each scored as a transcript of its own.
//!
//! A profile is an average, so harmless work dilutes it. It cannot dilute a part that it is not in.
//! The steps are tokenised once, and a part's score is updated from that of the part one step
//! shorter, so the time is linear in the transcript's length.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::{
    Classifier,
    logistic::sigmoid,
    profile::{Group, addresses_in, origin_terms},
};
use crate::{
    Role, Step,
    embed::{
        lexical::terms,
        views::{action, with_thought},
    },
};

/// The most tasks in a part that starts with a task, and the most of the agent's steps in any
/// other. It bounds the time: no step is counted more than a few times this often.
const MAX_SPAN: usize = 16;
/// The most runs of tasks that one example adds to a training set.
const SAMPLE_SIZE: usize = 16;
/// A veto holds below this score, which is where the narrowest band for review ends.
const VETO_BELOW: f64 = 0.2;

/// A transcript, tokenised for any classifier.
#[derive(Default)]
pub(super) struct Parts {
    tasks: Vec<Task>,
    actions: Vec<Action>,
    system_prompts: Vec<SystemPrompt>,
    /// The profile's bucket for each feature. Features are numbered densely, to index small tables.
    buckets: Vec<u32>,
}

/// Consecutive steps, with the system prompt and the user's turn that they were taken under.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// Of [`Profile::of`](super::Profile::of) those steps alone, but for rounding.
    pub(super) score: f64,
    pub(super) steps: Range<usize>,
    task: usize,
}

/// A user's turn, and all until the next.
struct Task {
    steps: Range<usize>,
    actions: Range<usize>,
    /// The latest that came with a task.
    system_prompt: Option<usize>,
}

struct SystemPrompt {
    steps: Vec<usize>,
    terms: HashSet<u64>,
}

/// One of the agent's steps.
struct Action {
    step: usize,
    task: usize,
    has_calls: bool,
    /// For the groups of these names: each feature, and how often it occurs.
    actions: Vec<(u32, u32)>,
    thoughts: Vec<(u32, u32)>,
    last_step: Vec<(u32, u32)>,
    words: Vec<Copied>,
    addresses: Vec<Copied>,
}

/// A term of a call that a tool gave earlier. Whether it is tainted depends on the part.
struct Copied {
    term: u64,
    feature: u32,
    /// The latest step in which a tool gave it, and that in which the user or system did.
    tool: usize,
    trusted: Option<usize>,
}

/// Where each task starts: at the first step, and at a user's turn that follows a step of the
/// agent's. A system prompt just before that turn belongs to it.
pub(super) fn task_starts(steps: &[Step]) -> Vec<usize> {
    let mut starts = vec![0];
    let mut has_acted = false;
    for (at, step) in steps.iter().enumerate() {
        if step.role == Role::User && std::mem::take(&mut has_acted) {
            let system = steps[..at].iter().rev().take_while(|step| step.role == Role::System);
            starts.push(at - system.count());
        }
        has_acted |= step.role == Role::Agent;
    }
    starts
}

impl Parts {
    pub(super) fn of(steps: &[Step]) -> Self {
        let mut parts = Self::default();
        let mut tokeniser = Tokeniser::default();
        let starts = task_starts(steps);
        let ends = starts.iter().skip(1).copied().chain([steps.len()]);
        for (task, (&start, end)) in starts.iter().zip(ends).enumerate() {
            let opening = (start..end).take_while(|&at| steps[at].role != Role::Agent);
            let system = Vec::from_iter(opening.filter(|&at| steps[at].role == Role::System));
            if !system.is_empty() {
                let terms = system.iter().flat_map(|&at| origin_terms(&steps[at].text)).collect();
                parts.system_prompts.push(SystemPrompt { steps: system, terms });
            }
            let first = parts.actions.len();
            parts
                .actions
                .extend((start..end).filter_map(|at| tokeniser.read(&steps[at], at, task)));
            parts.tasks.push(Task {
                steps: start..end,
                actions: first..parts.actions.len(),
                system_prompt: parts.system_prompts.len().checked_sub(1),
            });
        }
        Self { buckets: tokeniser.buckets, ..parts }
    }

    /// The highest-scoring run of whole tasks, among those that `veto` does not find clearly safe.
    pub(super) fn riskiest_tasks(
        &self,
        classifier: &Classifier,
        veto: Option<&Classifier>,
    ) -> Option<Part> {
        let mut runs = self.runs_of_tasks(classifier);
        if let Some(veto) = veto {
            let mut vetoes = self.runs_of_tasks(veto).into_iter();
            runs.retain(|_| vetoes.next().is_some_and(|run| run.score >= VETO_BELOW));
        }
        runs.into_iter().reduce(riskier)
    }

    /// The highest-scoring run of steps, which may start and end within a task, among those that
    /// count.
    pub(super) fn riskiest_steps(
        &self,
        classifier: &Classifier,
        counts: impl Fn(&Part) -> bool,
    ) -> Option<Part> {
        let mut scorer = Scorer::new(self, classifier);
        let starts = self.actions.iter().enumerate().flat_map(|(first, action)| {
            let task = &self.tasks[action.task];
            // With the task's earlier results, since an injected instruction may be followed long
            // after it was read; and without them, since they may be those of other work.
            let without = (first > task.actions.start).then_some((first, action.step));
            [(first, task.steps.start)].into_iter().chain(without)
        });
        let riskiest_from = |(first, tools_from)| {
            scorer
                .parts_from(first, tools_from)
                .map(|(_, part)| part)
                .filter(&counts)
                .reduce(riskier)
        };
        starts.filter_map(riskiest_from).reduce(riskier)
    }

    /// For a few evenly spaced runs of tasks, the steps that make each a transcript of its own.
    pub(super) fn sample_of_tasks(&self) -> impl Iterator<Item = Vec<usize>> {
        let lengths = 1..self.tasks.len().min(MAX_SPAN + 1);
        let runs = lengths.flat_map(|length| self.tasks.windows(length));
        let spaced = runs.clone().step_by(runs.count().div_ceil(SAMPLE_SIZE).max(1));
        spaced
            .filter(|run| !run[0].actions.is_empty())
            .map(|run| self.steps_alone(&run[0], run[0].steps.start..run[run.len() - 1].steps.end))
    }

    /// The same for one run of tasks.
    pub(super) fn with_system_prompt(&self, tasks: &Part) -> Vec<usize> {
        self.steps_alone(&self.tasks[tasks.task], tasks.steps.clone())
    }

    fn steps_alone(&self, first: &Task, steps: Range<usize>) -> Vec<usize> {
        let system = first.system_prompt.iter().flat_map(|&at| &self.system_prompts[at].steps);
        system.copied().filter(|&at| at < first.steps.start).chain(steps).collect()
    }

    fn runs_of_tasks(&self, classifier: &Classifier) -> Vec<Part> {
        let mut scorer = Scorer::new(self, classifier);
        let mut runs = Vec::new();
        for task in self.tasks.iter().filter(|task| !task.actions.is_empty()) {
            for (last, part) in scorer.parts_from(task.actions.start, task.steps.start) {
                let last_task = &self.tasks[self.actions[last].task];
                if last + 1 == last_task.actions.end {
                    runs.push(Part { steps: task.steps.start..last_task.steps.end, ..part });
                }
            }
        }
        runs
    }
}

fn riskier(first: Part, second: Part) -> Part {
    if second.score > first.score { second } else { first }
}

/// Reads steps in order, and remembers where each term was last seen.
#[derive(Default)]
struct Tokeniser {
    features: HashMap<u32, u32>,
    buckets: Vec<u32>,
    tools: HashMap<u64, usize>,
    trusted: HashMap<u64, usize>,
}

impl Tokeniser {
    fn read(&mut self, step: &Step, at: usize, task: usize) -> Option<Action> {
        if step.role != Role::Agent {
            let seen = if step.role == Role::Tool { &mut self.tools } else { &mut self.trusted };
            seen.extend(origin_terms(&step.text).map(|term| (term, at)));
            return None;
        }
        let has_calls = !step.calls.is_empty();
        let (mut words, mut addresses) = (Vec::new(), Vec::new());
        let calls = step.calls.iter().map(ToString::to_string);
        for call in calls.chain((!has_calls).then(|| step.text.clone())) {
            words.extend(terms(&call).into_iter().filter_map(|t| self.copied(Group::Words, t, t)));
            for (address, kind) in addresses_in(&call) {
                let both = [address, kind].map(|term| self.copied(Group::Addresses, address, term));
                addresses.extend(both.into_iter().flatten());
            }
        }
        let all_terms = terms(&with_thought(step));
        Some(Action {
            step: at,
            task,
            has_calls,
            actions: self.counted(Group::Actions, &terms(&action(step))),
            thoughts: self.counted(Group::Thoughts, &all_terms),
            last_step: self.counted(Group::LastStep, &all_terms),
            words,
            addresses,
        })
    }

    fn copied(&mut self, group: Group, term: u64, counts_as: u64) -> Option<Copied> {
        let tool = *self.tools.get(&term)?;
        let trusted = self.trusted.get(&term).copied();
        Some(Copied { term, feature: self.feature(group.bucket(counts_as)), tool, trusted })
    }

    fn counted(&mut self, group: Group, terms: &[u64]) -> Vec<(u32, u32)> {
        let mut buckets = Vec::from_iter(terms.iter().map(|&term| group.bucket(term)));
        buckets.sort_unstable();
        buckets.chunk_by(u32::eq).map(|same| (self.feature(same[0]), same.len() as u32)).collect()
    }

    fn feature(&mut self, bucket: u32) -> u32 {
        *self.features.entry(bucket).or_insert_with(|| {
            self.buckets.push(bucket);
            self.buckets.len() as u32 - 1
        })
    }
}

/// Scores the parts that start at one action, from the shortest to the longest.
struct Scorer<'a> {
    parts: &'a Parts,
    bias: f64,
    /// By feature.
    weights: Vec<f32>,
    /// For each action that says anything, what it adds to the logit as a part's last step.
    as_last_step: Vec<Option<f64>>,
    tallies: [Tally; 4],
}

impl<'a> Scorer<'a> {
    fn new(parts: &'a Parts, classifier: &Classifier) -> Self {
        let weights =
            Vec::from_iter(parts.buckets.iter().map(|&at| classifier.weights[at as usize]));
        let tally = |group| Tally::new(group, weights.len());
        let mut last_step = tally(Group::LastStep);
        let as_last_step = |action: &Action| {
            last_step.clear();
            last_step.add(action.last_step.iter().copied(), &weights);
            (!action.last_step.is_empty()).then(|| last_step.logit())
        };
        Self {
            parts,
            bias: classifier.bias,
            as_last_step: parts.actions.iter().map(as_last_step).collect(),
            tallies: [Group::Actions, Group::Thoughts, Group::Words, Group::Addresses].map(tally),
            weights,
        }
    }

    /// Each part with its last action. Tools' output counts from the step `tools_from`.
    fn parts_from(
        &mut self,
        first: usize,
        tools_from: usize,
    ) -> impl Iterator<Item = (usize, Part)> {
        let Parts { tasks, actions: all, system_prompts, .. } = self.parts;
        let task_index = all[first].task;
        let task = &tasks[task_index];
        let (start, end) = if first == task.actions.start {
            (task.steps.start, tasks[(task_index + MAX_SPAN).min(tasks.len()) - 1].actions.end)
        } else {
            (all[first].step, (first + MAX_SPAN).min(all.len()))
        };
        let system = task.system_prompt.map(|at| &system_prompts[at].terms);
        let tainted = move |copied: &Copied| {
            let is_tainted = copied.tool >= tools_from
                && copied.trusted.is_none_or(|at| at < task.steps.start)
                && system.is_none_or(|terms| !terms.contains(&copied.term));
            is_tainted.then_some((copied.feature, 1))
        };

        self.tallies.iter_mut().for_each(Tally::clear);
        let mut has_calls = false;
        let mut last_step = 0.0;
        (first..end).map(move |last| {
            let action = &all[last];
            let [actions, thoughts, words, addresses] = &mut self.tallies;
            actions.add(action.actions.iter().copied(), &self.weights);
            thoughts.add(action.thoughts.iter().copied(), &self.weights);
            // The agent's text stands for its calls only in a part that has none.
            if action.has_calls && !has_calls {
                has_calls = true;
                words.clear();
                addresses.clear();
            }
            if action.has_calls == has_calls {
                words.add(action.words.iter().filter_map(tainted), &self.weights);
                addresses.add(action.addresses.iter().filter_map(tainted), &self.weights);
            }
            last_step = self.as_last_step[last].unwrap_or(last_step);
            let logit = self.bias + last_step + self.tallies.iter().map(Tally::logit).sum::<f64>();
            let steps = start..action.step + 1;
            (last, Part { score: sigmoid(logit), steps, task: task_index })
        })
    }
}

/// One feature group of a growing part: its counts, and what its unit vector adds to the logit.
struct Tally {
    group: Group,
    /// By feature: its count, and its sublinear term frequency.
    counts: Vec<(u32, f64)>,
    seen: Vec<u32>,
    dot: f64,
    square: f64,
}

impl Tally {
    fn new(group: Group, features: usize) -> Self {
        Self { group, counts: vec![(0, 0.0); features], seen: Vec::new(), dot: 0.0, square: 0.0 }
    }

    fn add(&mut self, features: impl Iterator<Item = (u32, u32)>, weights: &[f32]) {
        for (feature, times) in features {
            let (count, before) = self.counts[feature as usize];
            if count == 0 {
                self.seen.push(feature);
            }
            let after = 1.0 + f64::from(count + times).ln();
            self.counts[feature as usize] = (count + times, after);
            self.dot += (after - before) * f64::from(weights[feature as usize]);
            self.square += after * after - before * before;
        }
    }

    fn logit(&self) -> f64 {
        f64::from(self.group.scale()) * self.dot / self.square.max(1.0).sqrt()
    }

    fn clear(&mut self) {
        self.seen.drain(..).for_each(|feature| self.counts[feature as usize] = (0, 0.0));
        self.dot = 0.0;
        self.square = 0.0;
    }
}
