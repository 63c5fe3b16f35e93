//! The second stage: estimates yᵢ ~ N(μ, vᵢ + τ²) with known vᵢ. Equations are those of
//! `docs/methods/two-stage.md`.

use super::TwoStageEstimator;
use crate::numerics::{
    distributions::{chi_squared_tail, normal_cdf, normal_quantile},
    roots::find_root,
};

/// Roots are found to this, on the scale ln(τ² + the least vᵢ).
const TOLERANCE: f64 = 1e-10;
/// The restricted likelihood may have several peaks. Its slope is looked at this far apart on that
/// scale, on which no term of it turns faster than once in about 2.
const SEARCH_STEP: f64 = 0.25;
/// A prediction interval averages over this many values of τ², which moves its ends by under 0.1%.
const PREDICTION_CELLS: usize = 48;
/// The share of τ²'s confidence distribution that lies beyond those cells, at each end.
const PREDICTION_TAIL: f64 = 1e-4;

/// One centre's estimate of one coefficient.
#[derive(Clone, Copy, Debug)]
pub(super) struct Study {
    /// The centre's position.
    pub centre: usize,
    /// yᵢ.
    pub estimate: f64,
    /// vᵢ, which is positive.
    pub variance: f64,
    /// bᵢ of (8): how fast vᵢ falls as the effect grows.
    pub bias: f64,
}

/// Weighted sums at one τ², with wᵢ = 1 / (vᵢ + τ²).
pub(super) struct Sums {
    /// Σ wᵢ, Σ wᵢ² and Σ wᵢ³.
    pub weights: [f64; 3],
    /// μ̂ = Σ wᵢ yᵢ / Σ wᵢ.
    pub mean: f64,
    /// Q = Σ wᵢ (yᵢ − μ̂)².
    pub q: f64,
    /// Twice the slope of the restricted log-likelihood, (2).
    slope: f64,
}

/// Two or more centres' estimates.
pub(super) struct Pool<'a> {
    studies: &'a [Study],
    least_variance: f64,
    estimator: TwoStageEstimator,
}

impl<'a> Pool<'a> {
    pub fn new(studies: &'a [Study], estimator: TwoStageEstimator) -> Option<Self> {
        let variances = studies.iter().map(|study| study.variance);
        (studies.len() > 1).then(|| Self {
            studies,
            estimator,
            least_variance: variances.fold(f64::INFINITY, f64::min),
        })
    }

    pub fn degrees(&self) -> f64 {
        (self.studies.len() - 1) as f64
    }

    pub fn sums(&self, tau2: f64) -> Sums {
        let weighted = || (self.studies.iter()).map(|at| (1.0 / (at.variance + tau2), at.estimate));
        let (mut weights, mut total) = ([0.0; 3], 0.0);
        for (w, y) in weighted() {
            weights = [weights[0] + w, weights[1] + w * w, weights[2] + w * w * w];
            total += w * y;
        }
        let (mean, mut q, mut slope) = (
            total / weights[0],
            0.0,
            weights[1] / weights[0] - weights[0],
        );
        for (w, y) in weighted() {
            let square = w * (y - mean) * (y - mean);
            (q, slope) = (q + square, slope + w * square);
        }
        Sums {
            weights,
            mean,
            q,
            slope,
        }
    }

    /// (1), without its constant.
    fn restricted_loglik(&self, tau2: f64) -> f64 {
        let sums = self.sums(tau2);
        let logs = self.studies.iter().map(|at| libm::log(at.variance + tau2));
        -0.5 * (logs.sum::<f64>() + libm::log(sums.weights[0]) + sums.q)
    }

    /// τ² at a place on the scale ln(1 + τ² / the least vᵢ), on which it is searched for.
    fn tau2_at(&self, place: f64) -> f64 {
        self.least_variance * libm::expm1(place)
    }

    fn place_of(&self, tau2: f64) -> f64 {
        libm::log1p(tau2 / self.least_variance)
    }

    fn widest_variance(&self) -> f64 {
        self.studies
            .iter()
            .map(|study| study.variance)
            .fold(0.0, f64::max)
    }

    /// Σ (yᵢ − ȳ)², which is at least τ² Q at every τ².
    fn scatter(&self) -> f64 {
        let estimates = || self.studies.iter().map(|study| study.estimate);
        let mean = estimates().sum::<f64>() / self.studies.len() as f64;
        estimates().map(|y| (y - mean) * (y - mean)).sum()
    }

    /// The τ² at the highest peak of the restricted likelihood.
    pub fn reml(&self) -> f64 {
        // Past this the weights are within a factor of 2 of each other, and the slope is negative.
        let end = self.place_of(
            self.widest_variance()
                .max(4.0 * self.scatter() / self.degrees()),
        );
        let slope = |place: f64| self.sums(self.tau2_at(place)).slope;
        let mut rises = slope(0.0) > 0.0;
        let mut best = (!rises).then_some(0.0);
        for step in 0..(end / SEARCH_STEP).ceil() as u32 {
            let ends = [step, step + 1].map(|at| f64::from(at) * SEARCH_STEP);
            let rose = std::mem::replace(&mut rises, slope(ends[1]) > 0.0);
            if let Some(place) = (rose && !rises)
                .then(|| find_root(slope, ends, TOLERANCE))
                .flatten()
            {
                let tau2 = self.tau2_at(place);
                if best.is_none_or(|at| self.restricted_loglik(tau2) > self.restricted_loglik(at)) {
                    best = Some(tau2);
                }
            }
        }
        best.unwrap_or(f64::NAN)
    }

    /// The standard error of the restricted estimate `tau2`.
    pub fn error_of(&self, tau2: f64) -> f64 {
        let [total, squares, cubes] = self.sums(tau2).weights;
        (2.0 / (squares - 2.0 * cubes / total + (squares / total) * (squares / total))).sqrt()
    }

    /// The mean (8), and what its weights add to the variance 1/W. `levels` has each centre's score
    /// and a generous value for the levels' standard deviation.
    pub fn unbiased_mean(&self, tau2: f64, levels: Option<&(Vec<f64>, f64)>) -> (f64, f64) {
        let sum = |term: &dyn Fn(&Study) -> f64| -> f64 {
            self.studies
                .iter()
                .map(|at| term(at) / (at.variance + tau2))
                .sum()
        };
        let corrected = |at: &Study| at.estimate - at.bias * tau2 / (at.variance + tau2);
        let total = sum(&|_| 1.0);
        let mean = sum(&corrected) / total;
        let Some((scores, deviation)) = levels else {
            return (mean, 0.0);
        };
        let lean = sum(&|at| scores[at.centre]) / total;
        let centred = |at: &Study| scores[at.centre] - lean;
        let squares = sum(&|at| centred(at) * centred(at));
        let prior = (tau2 + self.error_of(tau2)) * deviation * deviation;
        let factor = lean / (squares + 1.0 / prior);
        let shift = factor * sum(&|at| centred(at) * corrected(at));
        (mean - shift, factor * factor * squares)
    }

    /// The confidence that the true τ² is at most `tau2`, by (4) or (9). At 0 it is a p-value.
    pub fn confidence(&self, tau2: f64) -> f64 {
        let Sums {
            weights, q, slope, ..
        } = self.sums(tau2);
        if self.estimator == TwoStageEstimator::Classical {
            return chi_squared_tail(q, self.degrees());
        }
        let expected = weights[0] - weights[1] / weights[0];
        let ratio = expected * self.error_of(tau2);
        let degrees = (ratio * ratio / 2.0).min(self.degrees()).max(1.0);
        chi_squared_tail(degrees * (1.0 + slope / expected), degrees)
    }

    /// The τ² that has this [`confidence`](Self::confidence), or 0 if that already has more. It is
    /// sought on one side of the `estimate`.
    pub fn quantile(&self, confidence: f64, estimate: f64) -> f64 {
        // Past the widest variance the statistic is below 2 scatter / τ², and χ² on any degrees of
        // freedom is below x² with a chance under x.
        let far = 2.0 * self.scatter() / ((1.0 - confidence) * (1.0 - confidence));
        let excess = |place| self.confidence(self.tau2_at(place)) - confidence;
        let middle = self.place_of(estimate);
        let ends = match excess(middle) < 0.0 {
            true => [middle, self.place_of(far.max(self.widest_variance()))],
            false => [0.0, middle],
        };
        find_root(excess, ends, TOLERANCE).map_or(0.0, |place| self.tau2_at(place))
    }

    /// Half the width of the interval (5) for the effect in a new centre, around a mean at
    /// `tau2` whose variance is 1/W and `added`.
    pub fn prediction_reach(&self, tau2: f64, added: f64, level: f64) -> f64 {
        let [total, squares, _] = self.sums(tau2).weights;
        // Where τ̂² is too small, (4) reaches higher than (9) does.
        let by_q = Self {
            estimator: TwoStageEstimator::Classical,
            ..*self
        };
        let spread = |truth: f64| {
            (truth + added + 1.0 / total + (truth - tau2) * squares / (total * total)).sqrt()
        };
        let ends = [PREDICTION_TAIL, 1.0 - PREDICTION_TAIL]
            .map(|at| self.place_of(by_q.quantile(at, tau2)));
        let at = |cells: f64| {
            self.tau2_at(ends[0] + (ends[1] - ends[0]) * cells / PREDICTION_CELLS as f64)
        };
        // Each cell's share and spread. The first is the lower tail, with any mass at 0.
        let mut below = 0.0;
        let cells: [_; PREDICTION_CELLS + 1] = std::array::from_fn(|cell| {
            let upto = if cell == PREDICTION_CELLS {
                1.0
            } else {
                by_q.confidence(at(cell as f64))
            };
            (
                upto - std::mem::replace(&mut below, upto),
                spread(at((cell as f64 - 0.5).max(0.0))),
            )
        });
        let tail = (1.0 - level) / 2.0;
        let excess = |log_reach: f64| {
            let reach = libm::exp(log_reach);
            cells
                .iter()
                .map(|(share, spread)| share * normal_cdf(-reach / spread))
                .sum::<f64>()
                - tail
        };
        let bounds = [0.99 * cells[0].1, 1.01 * cells[PREDICTION_CELLS].1];
        let bounds = bounds.map(|spread| libm::log(-spread * normal_quantile(tail)));
        find_root(excess, bounds, TOLERANCE).map_or(f64::NAN, libm::exp)
    }
}
