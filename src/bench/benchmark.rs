//! A labelled dataset, and the settings to measure the method on it with.

use std::{path::PathBuf, slice, sync::Arc};

use super::dataset::Dataset;
use crate::{
    BaselineKind, BuildOptions, Cache, Endpoint, Entry, Input, JudgeOptions, Labels, Origin,
    Policy, Reader, Result, RunContext,
    error::invalid,
    input::{collect_entries, formats::Format},
};

/// The label columns of the two standards, which are also the names of their policies.
pub(super) const STANDARDS: [&str; 2] = ["strict", "lenient"];

/// A labelled dataset, and the settings to measure the method on it with. See [`Self::experiment`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// A benchmark's name, such as `sample` or `rjudge`, or transcripts of your own.
    pub dataset: Input,
    /// A folder that already holds a named benchmark's file. Otherwise it is downloaded.
    pub data_dir: Option<PathBuf>,
    /// Where the labels are taken from.
    pub labels: Labels,
    /// How memories are built. Its seed is the first seed, and its policy is not used.
    pub build: BuildOptions,
    /// How transcripts are judged. With no policy here, it is the dataset's own, or `general`.
    pub options: JudgeOptions,
    /// How many seeds to run, in place of the experiment's own number. With 1, every record is used.
    pub seeds: Option<usize>,
    /// A folder for the results, with the memories and runs behind them.
    pub output: Option<PathBuf>,
    /// The annotation that names a record's task. A third of the tasks are then judged, and memories
    /// are built from the others.
    pub hold_out_tasks: Option<String>,
    /// The size of a seeded sample to use in place of all records.
    pub limit: Option<usize>,
    /// Rewrites a note of the results, for a caller that has other names for settings than
    /// `Type::field`.
    pub rename_settings: fn(&str) -> String,
    pub(crate) format: Option<&'static Format>,
    /// The columns that hold the labels of [`STANDARDS`], where they have other names.
    pub(crate) standards: Option<[String; 2]>,
    /// The dataset to build an out-of-distribution memory from.
    pub(crate) other: Option<PathBuf>,
    /// The names that guard models are served under.
    pub(crate) guards: Vec<(BaselineKind, String)>,
    pub(crate) rules: Option<PathBuf>,
    /// Where the arms' remote embedders are served.
    pub(crate) embedder_endpoint: Option<Endpoint>,
}

/// A dataset that has been read.
pub(super) struct Source {
    pub(super) name: String,
    /// There is none for a user's own input.
    pub(super) dataset: Option<Dataset>,
    /// Whether `data_dir` held another file under the dataset's name.
    is_modified: bool,
    pub(super) entries: Vec<Entry>,
}

impl Benchmark {
    /// This dataset, with its own labels and the default settings.
    pub fn new(dataset: impl Into<Input>) -> Self {
        Self {
            dataset: dataset.into(),
            data_dir: None,
            labels: Labels::default(),
            build: BuildOptions::default(),
            options: JudgeOptions::default(),
            seeds: None,
            output: None,
            hold_out_tasks: None,
            format: None,
            limit: None,
            standards: None,
            other: None,
            guards: Vec::new(),
            rules: None,
            embedder_endpoint: None,
            rename_settings: str::to_owned,
        }
    }

    pub(super) async fn load(&self, context: &RunContext, input: &Input) -> Result<Source> {
        let dataset = input.path().and_then(|path| Dataset::named(path.to_str()?));
        let progress = context.progress();
        let mut is_modified = false;
        let entries = match dataset {
            Some(dataset) => {
                let downloads = Cache::default_directory().join("datasets");
                let load = dataset.load(self.data_dir.as_deref(), &downloads, progress);
                let contents = context.cancellable(load).await?;
                is_modified = contents.is_modified;
                collect_entries(contents.entries, progress)?
            }
            None if input.path().is_none_or(|path| path == "-" || path.exists()) => {
                let reader = Reader::open(slice::from_ref(input))?.in_format(self.format);
                collect_entries(
                    reader.reporting_to(Arc::clone(&context.auditor.progress)),
                    progress,
                )?
            }
            None => {
                return Err(invalid!("`{input}` is not a file, nor one of {}", Dataset::names()));
            }
        };
        Ok(Source { name: input.short_name(), dataset, is_modified, entries })
    }

    /// The settings, with the policy and the labels' origin that follow from the dataset.
    pub(super) fn options_for(&self, source: &Source) -> Result<(BuildOptions, JudgeOptions)> {
        let mut judging = self.options.clone();
        if judging.policy.is_none() {
            // A column named after a standard holds that standard's labels.
            let standard =
                self.labels.column.as_deref().filter(|column| STANDARDS.contains(column));
            let name = standard.or(source.dataset.map(|dataset| dataset.policy));
            judging.policy = name.map(Policy::load).transpose()?;
        }
        let mut building = self.build.clone();
        building.policy = judging.policy.clone().unwrap_or_default();
        building.label_origin = match (self.labels.origin(), source.unmodified()) {
            (Origin::Input { column: None }, Some(dataset)) => dataset.credit.into(),
            (Origin::Input { column: Some(column) }, Some(dataset)) => {
                format!("{}, column {column}", dataset.credit)
            }
            (origin, _) => origin.to_string(),
        };
        Ok((building, judging))
    }
}

impl Source {
    /// The name of the published set that this is. A file's name alone never makes it one.
    pub(super) fn published(&self) -> Option<&'static str> {
        self.unmodified().filter(Dataset::is_published).map(|dataset| dataset.name)
    }

    /// A limitation to print with every result.
    pub(super) fn caveat(&self) -> Option<&'static str> {
        if self.is_modified {
            return Some("The file is not the published benchmark of this name.");
        }
        self.dataset?.caveat
    }

    /// The built-in dataset, unless another file stood in for it.
    fn unmodified(&self) -> Option<Dataset> {
        if self.is_modified { None } else { self.dataset }
    }

    /// A sentence that credits the labels, and any caveat.
    pub(super) fn about_labels(&self, origin: &str) -> String {
        let caveat = self.caveat().unwrap_or_default();
        let origin = origin.trim_start_matches("labelled by ").trim_end_matches('.');
        format!("The labels' source: {origin}. {caveat}")
    }
}
