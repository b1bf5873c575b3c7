//! The folder that a benchmark's results are written to.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::Value;

use super::{
    arm_run::ArmRun,
    benchmark::Benchmark,
    cells::{CSV_FILE, Cells},
    paper::without_paper_table,
    plot::PLOT_MARK,
    results::ExperimentResults,
    spec::Spec,
};
use crate::{
    Error, Memory, MemoryFile, Progress, Result, RunContext, Verdict, files,
    output::{self, refuse_overwriting_input},
    run::write_run,
};

pub(super) struct ResultsFolder<'a> {
    path: &'a Path,
    progress: &'a dyn Progress,
}

impl<'a> ResultsFolder<'a> {
    /// Creates the folder, so that a bad one fails before the work. A dry run writes nothing.
    pub(super) fn create(context: &'a RunContext, path: Option<&'a Path>) -> Result<Option<Self>> {
        let Some(path) = path.filter(|_| !context.is_dry_run()) else { return Ok(None) };
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        Ok(Some(Self { path, progress: context.progress() }))
    }

    /// The same for an experiment, whose CSV file must not replace transcripts or a sheet.
    pub(super) fn for_experiment(
        context: &'a RunContext,
        benchmark: &'a Benchmark,
    ) -> Result<Option<Self>> {
        let inputs =
            benchmark.labels.files().chain(benchmark.dataset.path()).chain(&benchmark.other);
        let csv = benchmark.output.as_ref().map(|folder| folder.join(CSV_FILE));
        refuse_overwriting_input(inputs, csv.as_deref())?;
        Self::create(context, benchmark.output.as_deref())
    }

    /// `runs` has each arm's run with the first seed.
    pub(super) fn write_experiment(
        &self,
        spec: &Spec,
        settings: &Value,
        runs: &[Option<ArmRun>],
        results: &ExperimentResults,
    ) -> Result<()> {
        self.clear_earlier_experiment();
        for ((arm, run), number) in spec.arms.iter().zip(runs).zip(1..) {
            let Some(run) = run else { continue };
            let words = arm
                .name
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty());
            let folder = format!("arms/{number:02}-{:.60}", Vec::from_iter(words).join("-"));
            if let Some(memory) = &run.memory {
                self.write_memory(&format!("{folder}/memory.json"), memory)?;
            }
            self.write_run(&format!("{folder}/run.jsonl"), &run.verdicts, Value::Null)?;
        }
        self.write_spec(spec)?;
        self.write_json("settings.json", settings)?;
        results.plots().iter().try_for_each(|(name, plot)| self.write(name, plot))?;
        self.write_json("results.json", results)?;
        self.write("results.md", &results.markdown)?;
        self.write_csv(results.cells()?)
    }

    /// Writes a copy of the spec. The user's own file is left alone, since the copy may be shorter.
    fn write_spec(&self, spec: &Spec) -> Result<()> {
        const FILE: &str = "spec.toml";
        if spec.path.as_ref().is_some_and(|path| files::is_same(path, &self.path.join(FILE))) {
            return Ok(());
        }
        self.write(FILE, &without_paper_table(&spec.text))
    }

    pub(super) fn write_csv(&self, cells: Cells<'_>) -> Result<()> {
        output::write(&self.path.join(CSV_FILE), &cells.into_bytes())
    }

    pub(super) fn write(&self, name: &str, text: &str) -> Result<()> {
        output::write(&self.path.join(name), text.as_bytes())
    }

    pub(super) fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, &output::json_pretty(value)?)
    }

    pub(super) fn write_run(
        &self,
        name: &str,
        verdicts: &[Verdict],
        settings: Value,
    ) -> Result<()> {
        write_run(&self.path.join(name), verdicts, settings, self.progress)
    }

    pub(super) fn write_memory(&self, name: &str, memory: &Memory) -> Result<()> {
        if let Some(backup) = MemoryFile::new(self.path.join(name)).replace(memory)? {
            self.progress.note(&backup.to_string());
        }
        Ok(())
    }

    /// Another experiment's plots and arms would pass for this one's. Only files of ours are removed.
    fn clear_earlier_experiment(&self) {
        let modified = |path: PathBuf| fs::metadata(path).and_then(|file| file.modified()).ok();
        if let Some(finished) = modified(self.path.join("results.json")) {
            for arm in children(&self.path.join("arms")) {
                // A memory that has changed since may hold a person's labels.
                if modified(arm.join("memory.json")).is_none_or(|time| time <= finished) {
                    let _ =
                        ["memory.json", "run.jsonl"].map(|file| fs::remove_file(arm.join(file)));
                    let _ = fs::remove_dir(arm);
                }
            }
        }
        for path in children(self.path) {
            let is_svg = path.extension().is_some_and(|extension| extension == "svg");
            if is_svg && files::read_text(&path).is_ok_and(|text| text.contains(PLOT_MARK)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path())
}
