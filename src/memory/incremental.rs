//! Building a memory one label at a time, from none.

use super::{BuildOptions, Memory, MemoryFile, Pool, review_sample::ReviewSample};
use crate::{Record, Result, RunContext};

/// Smaller than the default, since it is embedded before the page opens.
const SAMPLE_SIZE: usize = 500;

/// The pool that a new memory's labels will come from.
///
/// A memory stores how near its pool lies to its shots, to tell when a transcript is unfamiliar.
/// Measured against the first shot alone, nothing ever would be, so it is measured at each change.
pub(crate) struct IncrementalBuilder {
    sample: ReviewSample,
    empty: Memory,
}

impl IncrementalBuilder {
    pub(crate) async fn new(
        context: &RunContext,
        records: &[&Record],
        options: &BuildOptions,
    ) -> Result<Self> {
        let transcripts: Vec<_> = records.iter().map(|record| &record.transcript).collect();
        let encoder = Pool::new(context, &transcripts, options).await?.encoder;
        let empty = Memory::empty(options, records, &encoder);
        let sample =
            ReviewSample::of(context, encoder, options.views, &transcripts, SAMPLE_SIZE).await?;
        Ok(Self { sample, empty })
    }

    /// A memory that needs its first shot before it is saved or used.
    pub(crate) fn empty_memory(&self) -> Memory {
        self.empty.clone()
    }

    /// Fits the file's `review` thresholds to the shots of this snapshot, if it was built from this pool.
    pub(crate) async fn calibrate(
        &self,
        context: &RunContext,
        file: &MemoryFile,
        snapshot: &Memory,
    ) -> Result<()> {
        let Memory { pool, views, embedder, .. } = &self.empty;
        if *pool == snapshot.pool && *views == snapshot.views && *embedder == snapshot.embedder {
            file.set_thresholds(snapshot, self.sample.thresholds(context, snapshot).await?, *pool)?;
        }
        Ok(())
    }
}
