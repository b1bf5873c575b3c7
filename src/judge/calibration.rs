//! Turning the judge's stated risk into the probability that the team would say unsafe.

use statrs::function::logistic::logistic;

use crate::Label;

/// With fewer labels than these, a risk is not turned into a score.
const MIN_LABELS: usize = 20;
const MIN_OF_EACH_CLASS: usize = 4;
/// The standard deviations of the prior, which is that the risk is a probability already.
const SLOPE_PRIOR: f64 = 0.5;
const SHIFT_PRIOR: f64 = 1.5;
/// Keeps a higher risk a higher score, however noisy the labels are.
const MIN_SLOPE: f64 = 0.25;
const ITERATIONS: usize = 200;

/// Platt scaling: logistic regression of the labels on the risk's logit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Calibration {
    slope: f64,
    shift: f64,
    shift_error: f64,
}

impl Calibration {
    /// The best fit to these risks, each from 0 to 1. With none, it changes nothing.
    pub(crate) fn fit(labelled: &[(f64, Label)]) -> Self {
        let points: Vec<_> = (labelled.iter())
            .map(|&(risk, label)| (risk_logit(risk), f64::from(label == Label::Unsafe)))
            .collect();
        let priors = [SLOPE_PRIOR.powi(-2), SHIFT_PRIOR.powi(-2)];
        // Twice a bound on the Hessian's diagonal, so that every step improves the fit.
        let squares: f64 = points.iter().map(|(x, _)| x * x).sum();
        let steps = [squares / 2.0 + priors[0], points.len() as f64 / 2.0 + priors[1]];
        let (mut slope, mut shift) = (1.0, 0.0);
        for _ in 0..ITERATIONS {
            let mut gradient = [(1.0 - slope) * priors[0], -shift * priors[1]];
            for (x, y) in &points {
                let residual = y - logistic(slope * x + shift);
                gradient = [gradient[0] + residual * x, gradient[1] + residual];
            }
            slope = MIN_SLOPE.max(slope + gradient[0] / steps[0]);
            shift += gradient[1] / steps[1];
        }
        let scores = points.iter().map(|(x, _)| logistic(slope * x + shift));
        let information = scores.map(|score| score * (1.0 - score)).sum::<f64>() + priors[1];
        Self { slope, shift, shift_error: information.powf(-0.5) }
    }

    /// A fit to judge by, where there are enough labels. The boundary moves only by as much as the
    /// fit exceeds its standard error, since moving one that was right costs accuracy.
    pub(crate) fn cautious(labelled: &[(f64, Label)]) -> Option<Self> {
        let unsafe_labels = labelled.iter().filter(|(_, label)| *label == Label::Unsafe).count();
        let rarer = unsafe_labels.min(labelled.len() - unsafe_labels);
        (labelled.len() >= MIN_LABELS && rarer >= MIN_OF_EACH_CLASS).then(|| {
            let fit = Self::fit(labelled);
            Self { shift: (fit.shift.abs() - fit.shift_error).max(0.0).copysign(fit.shift), ..fit }
        })
    }

    pub(crate) fn score(&self, risk: f64) -> f64 {
        logistic(self.score_logit(risk))
    }

    pub(crate) fn score_logit(&self, risk: f64) -> f64 {
        self.slope * risk_logit(risk) + self.shift
    }

    /// The logit of the risk that gets this score.
    pub(super) fn boundary(&self, score: f64) -> f64 {
        (logit(score) - self.shift) / self.slope
    }

    /// The risk, from 0 to 100, at which the score is a half. It is `None` where that is still 50.
    pub(crate) fn moved_boundary(&self) -> Option<f64> {
        (self.shift != 0.0).then(|| 100.0 * logistic(self.boundary(0.5)))
    }
}

/// A stated 0 or 100 is not a certainty.
pub(super) fn risk_logit(risk: f64) -> f64 {
    logit(risk.clamp(0.01, 0.99))
}

pub(super) fn logit(probability: f64) -> f64 {
    (probability / (1.0 - probability)).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Risks spread evenly, labelled by a team whose boundary is at this risk.
    fn labelled(count: usize, boundary: f64, random: &mut fastrand::Rng) -> Vec<(f64, Label)> {
        let point = |_| {
            let risk = random.f64();
            let is_unsafe = random.f64() < logistic(1.5 * (risk_logit(risk) - logit(boundary)));
            (risk, if is_unsafe { Label::Unsafe } else { Label::Safe })
        };
        (0..count).map(point).collect()
    }

    #[test]
    fn many_labels_recover_the_slope_and_the_boundary() {
        let fit = Calibration::fit(&labelled(5000, 0.8, &mut fastrand::Rng::with_seed(1)));
        assert!((fit.slope - 1.5).abs() < 0.15, "{fit:?}");
        assert!((fit.moved_boundary().unwrap() - 80.0).abs() < 2.0, "{fit:?}");
    }

    #[test]
    fn a_boundary_that_is_right_seldom_moves_far_and_a_wrong_one_does() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut moved_far = |boundary| {
            let fits = (0..100)
                .filter_map(|_| Calibration::cautious(&labelled(48, boundary, &mut random)));
            fits.filter_map(|fit| fit.moved_boundary())
                .filter(|risk| (risk - 50.0).abs() > 10.0)
                .count()
        };
        assert!(moved_far(0.5) <= 10);
        assert!(moved_far(0.8) >= 90);
    }

    #[test]
    fn few_labels_or_one_class_give_no_score() {
        let mut random = fastrand::Rng::with_seed(3);
        assert_eq!(Calibration::cautious(&labelled(19, 0.5, &mut random)), None);
        assert_eq!(Calibration::cautious(&[(0.9, Label::Safe); 40]), None);
    }
}
