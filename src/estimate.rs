//! What a piece of work is likely to take, worked out with no request.

use std::{collections::BTreeMap, fmt, time::Duration};

use crate::{
    Model, Transcript, Usage,
    llm::{ContextBudget, Stage, expected_usage},
    prompt::Templates,
    text::count,
};

/// A guess that suits hosted models. It is stated wherever it is used.
const SECONDS_PER_CALL: u64 = 5;

#[derive(Clone, Debug)]
pub(crate) struct Estimate<'a> {
    model: &'a Model,
    templates: &'a Templates,
    stages: BTreeMap<Stage, (usize, Usage)>,
}

impl<'a> Estimate<'a> {
    pub(crate) fn new(model: &'a Model, templates: &'a Templates) -> Self {
        Self { model, templates, stages: BTreeMap::new() }
    }

    /// Adds a question about each transcript of these sizes, asked `times` times.
    /// `beside` is the size of what each prompt holds besides the template and the transcript.
    pub(crate) fn add(&mut self, stage: Stage, times: usize, beside: usize, sizes: &[usize]) {
        let (room, wording) =
            (ContextBudget::of(self.model).prompt_bytes(), self.templates.wording(stage));
        let (calls, usage) = self.stages.entry(stage).or_default();
        for size in sizes {
            // About half of a window is new text.
            let is_split = stage == Stage::Judge && wording + size > room;
            let windows = if is_split { (2 * size).div_ceil(room.max(1)) } else { 1 };
            for _ in 0..times * windows {
                *calls += 1;
                *usage += expected_usage(stage, room.min(wording + beside + size));
            }
        }
    }

    pub(crate) fn calls(&self) -> usize {
        self.stages.values().map(|(calls, _)| calls).sum()
    }

    /// One line for each stage.
    pub(crate) fn by_stage(&self) -> Vec<String> {
        let line = |(&stage, &(calls, usage)): (&Stage, &(usize, Usage))| {
            let cost = self.model.price_for(stage).map(|price| price.of(usage));
            format!("{:<8} {}, {}", stage.name(), count(calls, "call"), spend(usage, cost))
        };
        self.stages.iter().map(line).collect()
    }
}

impl fmt::Display for Estimate<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut usage, mut cost) = (Usage::default(), Some(0.0));
        for (&stage, &(_, used)) in &self.stages {
            usage += used;
            cost = cost.zip(self.model.price_for(stage)).map(|(sum, price)| sum + price.of(used));
        }
        let rounds = self.calls().div_ceil(self.model.endpoint.concurrency.max(1)) as u64;
        write!(
            f,
            "about {}, {}; {} if a call takes {SECONDS_PER_CALL} s. Cached replies are free.",
            count(self.calls(), "call"),
            spend(usage, cost),
            roughly(Duration::from_secs(rounds * SECONDS_PER_CALL)),
        )
    }
}

/// The size of each transcript in a prompt.
pub(crate) fn sizes<'a>(transcripts: impl IntoIterator<Item = &'a Transcript>) -> Vec<usize> {
    transcripts.into_iter().map(|transcript| transcript.render().len()).collect()
}

pub(crate) fn mean(sizes: &[usize]) -> usize {
    sizes.iter().sum::<usize>() / sizes.len().max(1)
}

pub(crate) fn spend(usage: Usage, cost: Option<f64>) -> String {
    let cost = cost.map(|cost| format!(", costing {cost:.4}")).unwrap_or_default();
    format!("{} tokens in and {} out{cost}", usage.prompt_tokens, usage.completion_tokens)
}

pub(crate) fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..100 => format!("{seconds} s"),
        seconds @ ..6000 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}
