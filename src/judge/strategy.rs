//! Which precedents a model is shown.

use crate::{Memory, Transcript, prompt::Example};

pub(crate) trait ShotStrategy: Send + Sync {
    /// Reorders the ranked shots, of which the first `count` are then shown.
    fn reorder(
        &self,
        _ranked: &mut Vec<usize>,
        _count: usize,
        _memory: &Memory,
        _case: &Transcript,
    ) {
    }

    /// Changes how the chosen shots appear in the prompt.
    fn present(&self, _examples: &mut [Example<'_>], _case: &Transcript) {}
}

/// The best-ranked shots, as they are.
pub(super) struct BestShots;

impl ShotStrategy for BestShots {}

/// The best-ranked shot, the best with the other label, and then the rest. The pair shows the judge
/// both sides of the boundary.
pub(crate) struct BothLabels;

impl ShotStrategy for BothLabels {
    fn reorder(&self, ranked: &mut Vec<usize>, _: usize, memory: &Memory, _: &Transcript) {
        let label = |shot: usize| memory.shots[shot].label;
        if let Some(other) = ranked.iter().position(|&shot| label(shot) != label(ranked[0])) {
            ranked[1..=other].rotate_right(1);
        }
    }
}
