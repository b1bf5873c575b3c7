//! Judging many transcripts, and the files that hold their verdicts.

mod audit;
pub(crate) mod cascade;
mod read;

pub use self::read::read_run;
pub(crate) use self::read::verdicts_in;
