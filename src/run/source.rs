//! A job's input as a stream: read, labelled and cut down to its shard.

use std::sync::Arc;

use super::{Job, shard::ShardFilter};
use crate::{
    Entry, Progress, Reader, Record, Result,
    input::{nothing_readable, warn_if_unreadable},
    labels::Join,
};

/// One entry that will get a row.
pub(super) struct Item {
    pub(super) entry: Entry,
    /// In a shard, its position in the whole input.
    pub(super) position: Option<usize>,
}

pub(super) struct Source<'a> {
    reader: Reader,
    /// `None` once the input has ended and passed its checks.
    labels: Option<Join<'a>>,
    pub(super) shard: Option<ShardFilter>,
    /// How many more items may be given.
    allowed: usize,
    has_readable: bool,
    progress: Arc<dyn Progress>,
}

impl<'a> Source<'a> {
    pub(super) fn open(job: &'a Job, progress: &Arc<dyn Progress>) -> Result<Self> {
        Ok(Self {
            reader: Reader::open(&job.inputs)?
                .in_format(job.format)
                .reporting_to(Arc::clone(progress)),
            labels: Some(Join::new::<Record>(&job.labels, &**progress)?),
            shard: job.shard.map(ShardFilter::new),
            allowed: job.limit.unwrap_or(usize::MAX),
            has_readable: false,
            progress: Arc::clone(progress),
        })
    }

    pub(super) fn has_readable(&self) -> bool {
        self.has_readable
    }

    pub(super) fn has_ended(&self) -> bool {
        self.labels.is_none()
    }

    fn try_next(&mut self) -> Result<Option<Item>> {
        if self.allowed == 0 {
            // A sheet's other rows may be for records that were not read, so they are not checked.
            self.labels = None;
        }
        let Some(labels) = &mut self.labels else { return Ok(None) };
        for mut entry in &mut self.reader {
            if let Ok(record) = &mut entry {
                self.has_readable = true;
                labels.apply(record)?;
            }
            let position = self.shard.as_mut().map(|shard| shard.position_if_kept(&entry));
            if position != Some(None) {
                self.allowed -= 1;
                warn_if_unreadable(&entry, &*self.progress);
                return Ok(Some(Item { entry, position: position.flatten() }));
            }
        }
        let labels = self.labels.take();
        if !self.has_readable {
            return Err(nothing_readable());
        }
        labels.map_or(Ok(()), |labels| labels.finish(&*self.progress)).map(|()| None)
    }
}

/// The checks on the whole input come at its end, as a last error.
impl Iterator for Source<'_> {
    type Item = Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().transpose()
    }
}
