//! What to label next, and which labels to doubt.

mod check;
mod coverage;
mod pick;

pub(crate) use self::{
    check::{Suspect, suspects},
    coverage::{Coverage, coverage},
    pick::{hold_out, next_round},
};
