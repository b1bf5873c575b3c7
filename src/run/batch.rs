//! The life cycle of batch files: results are imported, the work runs on the cache, and the requests
//! that remain are written out.

use std::path::PathBuf;

use crate::{
    Auditor, Error, Result, RunContext, Warning,
    error::invalid,
    llm::{batch, brief},
    output,
    text::count,
};

/// The batch files of one run.
#[derive(Debug)]
pub(crate) struct BatchFiles {
    /// Where requests go in place of the endpoint.
    requests: Option<PathBuf>,
    has_results: bool,
}

impl BatchFiles {
    /// Imports `results` into the cache, and starts a run. With `requests`, that run sends nothing.
    pub(crate) fn start(
        auditor: &Auditor,
        results: &[PathBuf],
        requests: Option<PathBuf>,
    ) -> Result<(Self, RunContext)> {
        if results.is_empty() && requests.is_none() {
            return Ok((Self { requests, has_results: false }, RunContext::new(auditor)));
        }
        let (Some(_), Some(cache)) = (auditor.model(), &auditor.cache) else {
            return Err(invalid!("batch files need a `Settings::model`"));
        };
        requests.as_deref().map_or(Ok(()), batch::check_destination)?;
        let context = if requests.is_some() {
            RunContext::for_batch(auditor)
        } else {
            RunContext::new(auditor)
        };
        let mut has_results = false;
        for path in results {
            let batch::Imported { kept, failed } = batch::import(path, cache)?;
            has_results |= kept > 0;
            context.note(&format!(
                "{}: took {} into the cache",
                path.display(),
                count(kept, "result")
            ));
            if let Some((line, cause)) = failed.first() {
                context.warn(Warning::FailedBatchResults {
                    results: failed.len(),
                    line: *line,
                    cause: brief(cause).into(),
                });
            }
        }
        Ok((Self { requests, has_results }, context))
    }

    /// Writes the requests of a run that is done or awaits its batch, and gives its outcome back.
    pub(crate) fn finish<T>(self, context: &RunContext, outcome: Result<T>) -> Result<T> {
        if self.has_results && context.spending().cached == 0 {
            context.warn(Warning::UnusedBatchResults);
        }
        let (Some(path), Some(batch), Ok(_) | Err(Error::AwaitingBatch)) =
            (self.requests, context.batch(), &outcome)
        else {
            return outcome;
        };
        output::write(&path, batch.lines.as_bytes())?;
        let path = path.display();
        let requests = count(batch.requests, "request");
        context.note(&match (batch.requests, batch.left_over) {
            (0, 0) => format!("{path} is empty: nothing is left to ask"),
            (_, 0) => format!("wrote {requests} to {path}"),
            (_, rest) => format!("wrote {requests} to {path}, and {rest} must wait for the next"),
        });
        outcome
    }
}
