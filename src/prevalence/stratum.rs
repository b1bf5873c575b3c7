//! Estimating the unsafe share of unlabelled rows from weighted samples of them.

use std::collections::BTreeMap;

use statrs::distribution::{Beta, ContinuousCDF};

use crate::transcript::Draw;

/// The pseudo-counts of each bound's Beta prior: towards that bound, and away from it. Jeffreys'
/// 0.5 and 0.5 add up over strata, and lift the lower bound above a rare class's true rate.
const PRIOR_TOWARDS: f64 = 0.55;
const PRIOR_AWAY: f64 = 0.25;

/// A proportion that was measured on a weighted sample.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WeightedSample {
    /// `None` for an empty sample.
    pub(crate) share: Option<f64>,
    /// Kish's effective sample size.
    pub(crate) size: f64,
    pub(crate) total_weight: f64,
}

impl WeightedSample {
    /// From each member's weight, and whether it is a hit.
    pub(crate) fn of(members: impl IntoIterator<Item = (f64, bool)>) -> Self {
        let [mut hits, mut total, mut squares] = [0.0; 3];
        for (weight, is_hit) in members {
            hits += if is_hit { weight } else { 0.0 };
            total += weight;
            squares += weight * weight;
        }
        if total <= 0.0 {
            return Self::default();
        }
        Self { share: Some(hits / total), size: total * total / squares, total_weight: total }
    }
}

/// Weights that join the samples of several sheets into one. Each sheet keeps its own proportions,
/// and counts by its effective size.
pub(crate) fn pooled_weights(members: &[(Draw, f64)]) -> Vec<f64> {
    let sample_of = |draw: Draw| (draw.sheet, draw.weight.is_some());
    let mut sums: BTreeMap<_, [f64; 2]> = BTreeMap::new();
    for &(draw, weight) in members {
        let [total, squares] = sums.entry(sample_of(draw)).or_default();
        *total += weight;
        *squares += weight * weight;
    }
    let scaled = |&(draw, weight): &(Draw, f64)| {
        let [total, squares] = sums[&sample_of(draw)];
        weight * total / squares.max(f64::MIN_POSITIVE)
    };
    members.iter().map(scaled).collect()
}

/// Unlabelled rows that have one verdict, and the held-out labels that stand for them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stratum {
    pub(super) rows: f64,
    pub(super) sample: WeightedSample,
    /// The mean number of rows that share a row's transcript, and so its label.
    pub(super) copies: f64,
}

/// The 95% interval for the unsafe share of all these rows.
///
/// Each stratum's unsafe count is beta-binomial, given its sample. A Beta distribution is fitted
/// to the mean and variance of their sum, which gives a closed form that needs no seed.
pub(super) fn interval(strata: &[Stratum]) -> [f64; 2] {
    let total: f64 = strata.iter().map(|stratum| stratum.rows).sum();
    let quantile = |unsafe_prior: f64, safe_prior: f64, level: f64| {
        let [mut mean, mut variance] = [0.0; 2];
        for &Stratum { rows, sample, copies } in strata {
            let strength = sample.size + unsafe_prior + safe_prior;
            let share = (sample.share.unwrap_or(0.0) * sample.size + unsafe_prior) / strength;
            let spread = (strength * copies.min(rows) + rows) / (strength + 1.0);
            mean += rows * share / total;
            variance += rows * share * (1.0 - share) * spread / (total * total);
        }
        let strength = mean * (1.0 - mean) / variance - 1.0;
        // With one or two transcripts left, the share is near 0 or 1, and could be either.
        let fitted = Beta::new(mean * strength, (1.0 - mean) * strength).ok();
        fitted.filter(|_| strength > 0.5).map(|beta| beta.inverse_cdf(level))
    };
    [
        quantile(PRIOR_AWAY, PRIOR_TOWARDS, 0.025).unwrap_or(0.0),
        quantile(PRIOR_TOWARDS, PRIOR_AWAY, 0.975).unwrap_or(1.0),
    ]
}
