//! Learning a team's standard: what to label next, building a memory, its reasoning and guidelines,
//! and which labels to doubt.

mod build;
mod check;
mod coverage;
mod doubts;
mod explain;
mod guidelines;
mod holdout;
mod learning;
mod pick;
mod policy;
mod rounds;
mod study;
mod trial;

pub use self::{
    check::Suspect,
    learning::Learning,
    pick::{PickOptions, Picks, pick},
};
pub(crate) use self::{
    coverage::{Coverage, coverage},
    doubts::Risks,
    pick::next_round,
    policy::PolicyChange,
    rounds::{Advice, Round, Rounds},
};
