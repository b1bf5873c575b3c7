//! Which precedents a model is shown. Only experiments depart from the default.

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
