//! Picking transcripts to label, and building and editing a memory file.

use std::path::PathBuf;

use agent_auditor::{
    self as library, BuildOptions, Error, Guideline, Input, Memory, PickOptions, Progress, Record,
    Result, RunContext, read_all,
};
use pyo3::prelude::*;
use serde_json::json;

use crate::{
    arguments::{Labels, Run, Selection, Setup, Source, inputs_of, named},
    task::{Output, Task, call},
};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Round {
    holdout: usize,
    memory: Option<PathBuf>,
    run: Option<Run>,
    by: Option<String>,
    output: Option<PathBuf>,
}

#[pyfunction]
pub(crate) fn pick(
    py: Python<'_>,
    setup: Setup,
    inputs: Vec<Source>,
    selection: Selection,
    round: Round,
) -> PyResult<Task> {
    call(py, || {
        if round.memory.is_some() && selection.policy.is_some() {
            return Err(Error::Invalid("a `memory` has its own policy; leave `policy` out".into()));
        }
        setup.open(None)?.start(async move |context, events| {
            let memory = round.memory.map(Memory::load).transpose()?;
            let mut options = PickOptions::default();
            selection.apply(&mut options.build)?;
            if let Some(memory) = &memory {
                options.build.policy = memory.policy().clone();
            }
            options.holdout = round.holdout;
            options.run =
                round.run.map(|run| run.load(events)).transpose()?.map(|run| run.verdicts);
            options.by = round.by;
            let records = read_all(context, &inputs_of(inputs), &library::Labels::default())?;
            let picks = library::pick(context, &records, memory.as_ref(), &options).await?;
            if let Some(sheet) = round.output {
                picks.write_sheet(&sheet)?;
                events.note(&format!("read them in {}", picks.write_page(&sheet)?.display()));
            }
            Output::new(&picks, "")
        })
    })
}

/// Transcripts, their labels, and who gave those.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Labelled {
    inputs: Vec<Source>,
    labels: Labels,
    by: Option<String>,
}

#[pyclass(frozen, module = "agent_auditor._native")]
pub(crate) struct MemoryFile {
    path: PathBuf,
}

#[pymethods]
impl MemoryFile {
    #[new]
    fn new(path: PathBuf) -> Self {
        Self { path }
    }

    fn build(
        &self,
        py: Python<'_>,
        setup: Setup,
        labelled: Labelled,
        selection: Selection,
    ) -> PyResult<Task> {
        let (file, path) = (self.file(), self.path.clone());
        call(py, || {
            setup.open(None)?.start(async move |context, events| {
                let mut options = BuildOptions::default();
                selection.apply(&mut options)?;
                let policy = selection.policy.map(Input::from);
                let records = labelled.read(context, &file, policy.as_slice())?;
                let memory = Memory::build_in(context, &records, &options).await?;
                if let Some(backup) = file.replace(&memory)? {
                    events.warn_that(&backup.to_string());
                }
                events.note(&format!("wrote {}: {memory}", path.display()));
                Output::new(&(), "")
            })
        })
    }

    fn add(&self, py: Python<'_>, setup: Setup, labelled: Labelled) -> PyResult<Task> {
        let file = self.file();
        call(py, || {
            setup.open(Some(&self.load()?))?.start(async move |context, _| {
                let additions = file.add(context, &labelled.read(context, &file, &[])?).await?;
                let row = |(id, addition)| json!({"id": id, "addition": addition});
                Output::new(&Vec::from_iter(additions.into_iter().map(row)), "")
            })
        })
    }

    fn learn(&self, py: Python<'_>, setup: Setup) -> PyResult<Task> {
        let file = self.file();
        call(py, || {
            setup.open(None)?.start(async move |context, events| {
                let learning = file.learn(context).await?;
                events.note(&learning.to_string());
                let library::Learning { judged, differed, added, removed, failure, .. } = &learning;
                let fields = json!({
                    "judged": judged, "differed": differed, "added": added, "removed": removed,
                    "failure": failure,
                });
                Output::new(&fields, learning)
            })
        })
    }

    fn check(&self, py: Python<'_>, setup: Setup) -> PyResult<Task> {
        call(py, || {
            let memory = self.load()?;
            let session = setup.open(Some(&memory))?;
            session.start(async move |context, _| Output::new(&memory.check(context).await?, ""))
        })
    }

    fn contents(&self, py: Python<'_>) -> PyResult<Output> {
        call(py, || {
            let memory = self.load()?;
            let guideline = |(guideline, number): (&Guideline, usize)| {
                json!({
                    "number": number, "text": guideline.text, "shots": guideline.shots,
                    "pinned": guideline.is_pinned(), "in_doubt": memory.is_in_doubt(guideline),
                })
            };
            let guidelines = Vec::from_iter(memory.guidelines().iter().zip(1..).map(guideline));
            let contents = json!({
                "policy": memory.policy(), "shots": memory.shots(), "guidelines": guidelines,
            });
            Output::new(&contents, "")
        })
    }

    fn correct(
        &self,
        py: Python<'_>,
        shot: &str,
        label: &str,
        reason: Option<&str>,
        by: Option<&str>,
    ) -> PyResult<()> {
        self.edit(py, |memory| memory.correct(shot, named("label", label)?, reason, by))
    }

    fn forget(&self, py: Python<'_>, shots: Vec<String>) -> PyResult<()> {
        self.edit(py, |memory| shots.iter().try_for_each(|shot| memory.forget_any(shot)))
    }

    fn add_guideline(&self, py: Python<'_>, text: &str) -> PyResult<()> {
        self.edit(py, |memory| memory.add_guideline(text))
    }

    fn reword_guideline(&self, py: Python<'_>, number: usize, text: &str) -> PyResult<()> {
        self.edit(py, |memory| memory.reword_guideline(number, text))
    }

    fn remove_guideline(&self, py: Python<'_>, number: usize) -> PyResult<()> {
        self.edit(py, |memory| memory.remove_guideline(number).map(drop))
    }
}

impl MemoryFile {
    fn file(&self) -> library::MemoryFile {
        library::MemoryFile::new(&self.path)
    }

    fn load(&self) -> Result<Memory> {
        Memory::load(&self.path)
    }

    fn edit(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut Memory) -> Result<()> + Send,
    ) -> PyResult<()> {
        call(py, || self.file().edit(change))
    }
}

impl Labelled {
    /// It first checks that the `output` is none of the inputs, the sheets or the `others`.
    fn read(
        self,
        context: &RunContext,
        output: &library::MemoryFile,
        others: &[Input],
    ) -> Result<Vec<Record>> {
        let inputs = inputs_of(self.inputs);
        let labels = self.labels.load()?;
        output.check_output(inputs.iter().chain(&labels.sheets).chain(others))?;
        let mut records = read_all(context, &inputs, &labels)?;
        if let Some(by) = &self.by {
            records.iter_mut().for_each(|record| record.set_labeller(by));
        }
        Ok(records)
    }
}
