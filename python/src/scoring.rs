//! Scoring and comparing runs, and experiments.

use std::{num::NonZeroUsize, path::PathBuf};

use agent_auditor::{
    self as library, Benchmark, CompareOptions, EvalOptions, Evaluation, Pairing, Result,
};
use pyo3::prelude::*;
use serde_json::json;

use crate::{
    arguments::{Labels, Run, Selection, Setup, Source},
    errors::for_python,
    task::{Output, Task, call},
};

#[pyfunction]
pub(crate) fn read_run(py: Python<'_>, path: PathBuf) -> PyResult<Output> {
    call(py, || Output::new(&library::read_run(path)?, ""))
}

#[pyfunction]
pub(crate) fn score(
    py: Python<'_>,
    runs: Vec<Run>,
    labels: Labels,
    by: Vec<String>,
    attacks: Option<String>,
) -> PyResult<Task> {
    call(py, || {
        Setup::default().open(None)?.start(async move |_, events| {
            let runs = runs.into_iter().map(|run| run.load(events)).collect::<Result<_>>()?;
            let mut options = EvalOptions::default();
            options.by = by;
            options.attacks = attacks;
            let evaluation = Evaluation::new(runs, &labels.load()?, &options, events)?;
            Output::new(&evaluation, &evaluation)
        })
    })
}

#[pyfunction]
pub(crate) fn compare(
    py: Python<'_>,
    old: Run,
    new: Run,
    labels: Labels,
    pair_on: Vec<String>,
    max_increase: Option<f64>,
) -> PyResult<Task> {
    call(py, || {
        Setup::default().open(None)?.start(async move |_, events| {
            let runs = [old.load(events)?, new.load(events)?];
            let mut options = CompareOptions::default();
            options.pair_on = pair_on;
            let pairing = Pairing::new(runs, &labels.load()?, &options, events)?;
            let mut fields = json!(pairing);
            if let Some(limit) = max_increase {
                fields["exceeds_max_increase"] = pairing.may_exceed(limit)?.into();
            }
            Output::new(&fields, pairing)
        })
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Experiment {
    name: PathBuf,
    dataset: Source,
    data_dir: Option<PathBuf>,
    labels: Labels,
    seeds: Option<NonZeroUsize>,
    limit: Option<NonZeroUsize>,
    hold_out_tasks: Option<String>,
    output: Option<PathBuf>,
}

#[pyfunction]
pub(crate) fn experiment(
    py: Python<'_>,
    setup: Setup,
    given: Experiment,
    selection: Selection,
) -> PyResult<Task> {
    call(py, || {
        let mut benchmark = Benchmark::new(given.dataset);
        selection.apply(&mut benchmark.build)?;
        benchmark.options.policy = selection.policy()?;
        benchmark.data_dir = given.data_dir;
        benchmark.labels = given.labels.load()?;
        benchmark.seeds = given.seeds.map(NonZeroUsize::get);
        benchmark.limit = given.limit.map(NonZeroUsize::get);
        benchmark.hold_out_tasks = given.hold_out_tasks;
        benchmark.output = given.output;
        benchmark.rename_settings = for_python;
        // An arm may use another embedder than the one named.
        setup.open_with(|_| true)?.start(async move |context, _| {
            let results = benchmark.experiment(context, given.name).await?;
            Output::new(&results, &results)
        })
    })
}
