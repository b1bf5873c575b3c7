//! Measuring the method on labelled datasets: once, or as an experiment of several arms.

mod arm;
mod arm_run;
mod benchmark;
mod cells;
mod data;
mod dataset;
mod experiment;
mod figure;
mod folder;
mod format;
mod markdown;
mod paper;
mod plot;
mod results;
mod showing;
mod simulation;
mod spec;
mod tally;
mod tamper;
mod tasks;
mod trial;

pub use self::{benchmark::Benchmark, results::ExperimentResults};
pub(crate) use self::{spec::dataset_of_spec, trial::Trial};
