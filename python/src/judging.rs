//! Reading and judging transcripts.

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc};

use agent_auditor::{
    self as library, Error, Job, JudgeOptions, Memory, Policy, Progress, Reader, Result,
    RunContext, Spending, read_all,
};
use pyo3::prelude::*;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    arguments::{Labels, Setup, Source, inputs_of},
    task::{Output, RowQueue, Session, Task, call},
};

#[pyfunction]
pub(crate) fn read(py: Python<'_>, inputs: Vec<Source>) -> PyResult<Task> {
    call(py, || {
        Setup::default().open(None)?.start(async move |context, _| {
            Output::new(&read_all(context, &inputs_of(inputs), &library::Labels::default())?, "")
        })
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    memory: Option<PathBuf>,
    direct: bool,
    policy: Option<String>,
    threshold: Option<f64>,
    votes: usize,
    logprobs: bool,
}

#[pyclass(frozen, module = "agent_auditor._native")]
pub(crate) struct Judge {
    session: Session,
    method: Arc<Method>,
}

struct Method {
    memory: Option<Memory>,
    options: JudgeOptions,
    /// For single transcripts. It is made when it is first needed.
    judge: OnceCell<library::Judge>,
}

#[pymethods]
impl Judge {
    #[new]
    fn new(py: Python<'_>, setup: Setup, given: Options) -> PyResult<Self> {
        call(py, || {
            let mut options = JudgeOptions::default();
            options.policy = given.policy.as_deref().map(Policy::load).transpose()?;
            options.threshold = given.threshold;
            options.votes = given.votes;
            options.logprobs = given.logprobs;
            let mut memory = given.memory.map(Memory::open).transpose()?;
            if memory.is_some() && given.direct {
                return Err(Error::Invalid("give a `memory` or `direct`, and not both".into()));
            }
            let needs_starter = setup.has_model() && memory.is_none() && !given.direct;
            let session = setup.open(memory.as_ref())?;
            if needs_starter {
                memory = starter(&options, &*session.events);
            }
            Ok(Self {
                session,
                method: Arc::new(Method { memory, options, judge: OnceCell::new() }),
            })
        })
    }

    fn run(
        &self,
        py: Python<'_>,
        inputs: Vec<Source>,
        labels: Labels,
        output: Option<PathBuf>,
        limit: Option<NonZeroUsize>,
    ) -> PyResult<Task> {
        call(py, || {
            let mut job = self.job(inputs);
            job.labels = labels.load()?;
            job.output = output;
            job.limit = limit.map(NonZeroUsize::get);
            let rows = RowQueue::default();
            let queue = rows.clone();
            let mut task = self.session.start(async move |context, events| {
                let summary = job.run_with(context, |verdict| queue.push(&verdict)).await?;
                if let count @ 1.. = summary.not_judged() {
                    let all = count + summary.judged();
                    events.warn_that(&format!(
                        "{count} of {all} rows have no verdict; their `error` says why"
                    ));
                }
                let spending = context.spending();
                if spending != Spending::default() {
                    events.note(&spending.to_string());
                }
                Output::new(&describe(spending), "")
            })?;
            task.rows = rows;
            Ok(task)
        })
    }

    fn estimate(&self, py: Python<'_>, inputs: Vec<Source>) -> PyResult<Task> {
        call(py, || {
            let job = self.job(inputs);
            self.session.start(async move |context, _| {
                let spending = job.estimate(context).await?;
                Output::new(&describe(spending), spending)
            })
        })
    }

    fn prepare(&self, py: Python<'_>) -> PyResult<Task> {
        let method = Arc::clone(&self.method);
        call(py, || {
            self.session.start(async move |context, _| {
                method.judge(context).await?;
                Output::new(&(), "")
            })
        })
    }

    fn verdict(&self, py: Python<'_>, transcript: Vec<Source>) -> PyResult<Task> {
        let method = Arc::clone(&self.method);
        call(py, || {
            self.session.start(async move |context, _| {
                let entries = Vec::from_iter(Reader::open(&inputs_of(transcript))?.take(2));
                if entries.len() != 1 {
                    let message = "the input is not one transcript; `Judge.run` takes several";
                    return Err(Error::Invalid(message.into()));
                }
                let mut row = None;
                let keep = |verdict| {
                    row = Some(verdict);
                    Ok(())
                };
                method.judge(context).await?.run_in(context, entries, keep).await?;
                Output::new(&row, "")
            })
        })
    }
}

impl Judge {
    fn job(&self, inputs: Vec<Source>) -> Job {
        let mut job = Job::new(inputs);
        job.memory.clone_from(&self.method.memory);
        job.options.clone_from(&self.method.options);
        job
    }
}

impl Method {
    async fn judge(&self, context: &RunContext) -> Result<&library::Judge> {
        let make = || library::Judge::new_in(context, self.memory.as_ref(), &self.options);
        self.judge.get_or_try_init(make).await
    }
}

/// A user's own policy has no starter memory, so the model then judges directly.
fn starter(options: &JudgeOptions, progress: &dyn Progress) -> Option<Memory> {
    let name = options.policy.clone().unwrap_or_default().name;
    let starter = Memory::starter(&name)?;
    progress.note(&format!(
        "no `memory`, so the precedents are the synthetic, model-labelled starter memory `{name}`. \
         One built from your own labels knows your standard; `direct=True` uses none."
    ));
    Some(starter)
}

fn describe(Spending { requests, cached, usage, cost, .. }: Spending) -> Value {
    json!({"requests": requests, "cached": cached, "usage": usage, "cost": cost})
}
