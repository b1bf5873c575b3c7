//! Growing a memory one label at a time, from none.

use super::{BuildOptions, Memory, Pool, calibration::CalibrationSample};
use crate::{Auditor, Record, Result};

/// Smaller than usual, since it is embedded before the page opens.
const SAMPLE: usize = 500;

/// The transcripts that a new memory's labels will come from.
///
/// A memory stores how near its pool lies to its shots, to tell when a transcript is unfamiliar.
/// Measured against the first shot alone, nothing ever would be, so it is measured at each change.
pub(crate) struct IncrementalBuilder {
    sample: CalibrationSample,
    empty: Memory,
}

impl IncrementalBuilder {
    pub(crate) async fn new(
        auditor: &Auditor,
        records: &[&Record],
        options: &BuildOptions,
    ) -> Result<Self> {
        let transcripts: Vec<_> = records.iter().map(|record| &record.transcript).collect();
        let mut options = options.clone();
        options.tags = false;
        let encoder = Pool::new(auditor, &transcripts, &[], &options).await?.encoder;
        let empty = Memory::empty(&options, records.len(), &encoder);
        let sample =
            CalibrationSample::of(auditor, encoder, options.views, &transcripts, SAMPLE).await?;
        Ok(Self { sample, empty })
    }

    /// A memory that needs its first shot before it is saved or used.
    pub(crate) fn empty_memory(&self) -> Memory {
        self.empty.clone()
    }

    /// Fits the memory's `review` thresholds to its present shots, if it grew from this pool.
    pub(crate) async fn calibrate(&self, auditor: &Auditor, memory: &mut Memory) -> Result<()> {
        let Memory { pool, views, embedder, .. } = &self.empty;
        if (pool, views, embedder) == (&memory.pool, &memory.views, &memory.embedder) {
            memory.review = self.sample.review(auditor, memory).await?;
        }
        Ok(())
    }
}
