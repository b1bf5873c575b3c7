//! When a verdict is marked for a person to look at.

use serde::{Deserialize, Serialize};

/// The widest that the local judge's margin gets: scores from 0.03 to 0.97.
const MAX_MARGIN: f64 = 3.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReviewThresholds {
    /// The local judge marks a transcript whose nearest shot is less similar than this.
    pub(crate) local_similarity: f32,
    /// The same for a model, which depends on its precedents less.
    pub(crate) model_similarity: f32,
    /// The local judge marks a score whose logit is nearer the threshold's than this.
    pub(crate) local_margin: f64,
}

impl ReviewThresholds {
    /// A model's margin, and the local judge's narrowest: scores from 0.2 to 0.8.
    pub(crate) const MARGIN: f64 = 1.4;

    /// From each transcript of the pool: how similar its nearest shot is, and the widest
    /// margin that leaves it unmarked.
    ///
    /// The local judge's scores become overconfident as shots are added, so its margin is set
    /// to leave about half of the pool unmarked.
    pub(super) fn of(pool: &[(f32, f64)]) -> Self {
        let similarities = || pool.iter().map(|&(similarity, _)| similarity.into());
        let local_similarity = percentile(similarities(), 10) as f32;
        let confidence = |&(similarity, margin): &(f32, f64)| match similarity < local_similarity {
            true => 0.0,
            false => margin,
        };
        Self {
            local_similarity,
            model_similarity: percentile(similarities(), 5) as f32,
            local_margin: percentile(pool.iter().map(confidence), 50)
                .clamp(Self::MARGIN, MAX_MARGIN),
        }
    }
}

/// Rounded down, so that the same value still passes on another processor. It is 1 for no values.
fn percentile(values: impl Iterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    (values.get(values.len() * percent / 100).unwrap_or(&1.0) * 1000.0).floor() / 1000.0
}
