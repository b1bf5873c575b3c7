//! Judging many transcripts: the streaming job, run files, shards, batches and the cascade.

mod audit;
mod batch;
pub(crate) mod cascade;
mod file;
mod grouping;
mod job;
mod merge;
mod misread;
mod read;
pub(crate) mod settings;
mod shard;
mod source;
mod spool;
mod summary;

pub(crate) use self::{
    batch::BatchFiles, file::write_run, grouping::Grouping, merge::merge, misread::Corrected,
    shard::Shard,
};
pub use self::{
    job::Job,
    read::{Run, read_run},
    summary::Summary,
};
