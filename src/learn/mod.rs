//! What to label next, and which labels to doubt.

mod check;
mod coverage;
mod pick;

pub use self::{
    check::Suspect,
    pick::{PickOptions, Picks, pick},
};
pub(crate) use self::{
    coverage::{Coverage, coverage},
    pick::next_round,
};
