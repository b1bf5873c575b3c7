//! Measuring the method on labelled datasets: once, or as an experiment of several arms.

mod arm;
mod dataset;
mod experiment;
mod figure;
mod markdown;
mod plot;
mod results;
mod simulation;
mod spec;
mod tally;
mod tamper;
mod trial;

pub(crate) use self::{
    arm::{ArmDefaults, Setup},
    dataset::Dataset,
    experiment::{ArmRun, Data, Experiment},
    plot::PLOT_MARK,
    simulation::Simulation,
    spec::Spec,
    tamper::sample,
    trial::Trial,
};
