//! Finding the runs and transcripts that a page shows.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    Progress, Record, Result,
    input::{collect_entries, formats::Format},
    read,
    run::{Corrected, Run},
};

/// The runs that a page shows, and the files that hold their transcripts.
pub(crate) struct Sources {
    pub(crate) runs: Vec<Run>,
    pub(crate) inputs: Vec<PathBuf>,
    /// Whether the inputs were taken from the runs' rows, and not named by the user.
    are_inferred: bool,
}

impl Sources {
    /// With no `inputs`, they are the files that the runs name.
    pub(crate) fn new(
        runs: &[PathBuf],
        inputs: &[PathBuf],
        progress: &dyn Progress,
    ) -> Result<Self> {
        let run = |path: &PathBuf| {
            let mut run = Run::read(path, progress)?;
            run.name = short_name(path, runs);
            Ok(run)
        };
        let runs: Vec<_> = runs.iter().map(run).collect::<Result<_>>()?;
        if !inputs.is_empty() {
            return Ok(Self { runs, inputs: inputs.into(), are_inferred: false });
        }
        let sources = runs.iter().flat_map(|run| &run.verdicts).map(|verdict| &verdict.source);
        let files: BTreeSet<_> = sources.filter_map(|source| file_of(source)).collect();
        let inputs = files.into_iter().map(PathBuf::from).collect();
        Ok(Self { runs, inputs, are_inferred: true })
    }

    /// Reads the inputs, and joins the rows of older runs to them.
    pub(crate) fn records(
        &mut self,
        format: Option<&'static Format>,
        progress: Arc<dyn Progress>,
    ) -> Result<Vec<Record>> {
        let reader = read(&self.inputs)?.in_format(format).reporting_to(Arc::clone(&progress));
        // Files that were only inferred may hold anything by now.
        let entries =
            if self.are_inferred { reader.collect() } else { collect_entries(reader, &*progress)? };
        let records: Vec<_> = entries.into_iter().flatten().collect();
        Corrected::in_records(&records).renew_runs(&mut self.runs, &*progress);
        Ok(records)
    }
}

/// The file's name, or its whole path where another run has that name.
fn short_name(path: &Path, all: &[PathBuf]) -> String {
    let is_unique = all.iter().filter(|other| other.file_name() == path.file_name()).count() == 1;
    match path.file_name() {
        Some(name) if is_unique => name.display().to_string(),
        _ => path.display().to_string(),
    }
}

/// A source is a file's name, and then perhaps a place such as `:3` or `, record 3`.
fn file_of(source: &str) -> Option<&str> {
    let ends = source.rmatch_indices([':', ',']).map(|(end, _)| end);
    let mut names = std::iter::once(source.len()).chain(ends).map(|end| &source[..end]);
    names.find(|name| Path::new(name).is_file())
}
