//! A log-rank statistic whose law is normal in small or unequal arms too: equations (12) to (14) of
//! `docs/methods/nonparametric.md`.

use std::ops::Range;

use super::arms::Tally;
use crate::{
    numerics::{lanes, roots::find_root},
    risk_sets::RiskSets,
};

/// With less skewness than this and more information than that, the correction moves no size by
/// more than about 0.002. It is phased in from there to twice the skewness or half the information.
const SYMMETRIC: f64 = 0.02;
const AMPLE: f64 = 60.0;
/// The expansions fail where an arm expects a fraction of an event, so their terms are bounded.
const LARGEST_SHIFT: f64 = 0.5;
const LARGEST_VARIANCE: f64 = 1.5;
/// A log hazard ratio that stands for an infinite one.
const FAR: f64 = 200.0;

/// One arm's weighted excess of events. The slices go by event time.
pub(super) struct Score<'a> {
    pub sets: &'a RiskSets,
    pub own: &'a Tally,
    pub pooled: &'a Tally,
    pub weights: &'a [f64],
    /// The variance of the unweighted excess.
    pub variances: &'a [f64],
    /// U.
    pub value: f64,
}

/// The sums of equation (12), had the events fallen to the arms in proportion.
#[derive(Default)]
struct Moments {
    /// I, J and K: the second to fourth cumulants, given the risk sets.
    cumulants: [f64; 3],
    /// C: the covariance of U with its own variance.
    feedback: f64,
    /// Q.
    curvature: f64,
}

impl Score<'_> {
    /// The standard normal deviate that has U's tail.
    pub fn deviate(&self) -> f64 {
        let [variance, third, fourth] = self.sizes();
        let z = self.value / variance.sqrt();
        let skewness = third.abs() / (variance * variance.sqrt());
        let need = f64::max(skewness / SYMMETRIC, AMPLE * fourth / (variance * variance));
        if need > 1.0 {
            z + (need - 1.0).min(1.0) * (self.corrected(variance) - z)
        } else {
            z
        }
    }

    /// Σ w²v, Σ w³v(1 − 2p) and Σ w⁴v.
    fn sizes(&self) -> [f64; 3] {
        let times = self.weights.len();
        let (own, all) = (&self.own.at_risk[..times], &self.pooled.at_risk[..times]);
        let (weights, variances) = (self.weights, &self.variances[..times]);
        let mut terms = vec![0.0; 2 * times];
        let (squares, cubes) = terms.split_at_mut(times);
        crate::vectorised!(_simd => for t in 0..times {
            squares[t] = weights[t] * weights[t] * variances[t];
            cubes[t] = squares[t] * (1.0 - 2.0 * own[t] / all[t].max(1.0));
        });
        let third = lanes::dot(cubes, weights);
        crate::vectorised!(_simd => for (cube, weight) in cubes.iter_mut().zip(weights) {
            *cube = weight * weight;
        });
        [lanes::sum(squares), third, lanes::dot(squares, cubes)]
    }

    /// The mean of equations (13) and (14), whose errors are of opposite signs.
    fn corrected(&self, observed_variance: f64) -> f64 {
        let mut moments = Moments::default();
        for stratum in &self.sets.strata {
            self.add_moments(stratum.times.clone(), &mut moments);
        }
        let ([i, j, k], c) = (moments.cumulants, moments.feedback);
        if i <= 0.0 {
            return self.value / observed_variance.sqrt();
        }
        let bounded = |shift: f64| shift.clamp(-LARGEST_SHIFT, LARGEST_SHIFT);
        let cube = i * i.sqrt();
        let mean = bounded(-(j / 6.0 + c / 2.0) / cube);
        let bartlett = (moments.curvature - k / 4.0) / (i * i)
            + (5.0 / 12.0 * j * j + 2.0 * c * (j + c)) / (cube * cube);
        let variance = (1.0 + bartlett - mean * mean).clamp(1.0, LARGEST_VARIANCE);
        let by_likelihood = (self.signed_root(observed_variance) - mean) / variance.sqrt();

        let z = self.value / i.sqrt();
        let root = libm::cbrt(1.0 + (j + 3.0 * c) / cube * z / 2.0);
        by_likelihood.midpoint(3.0 * z / (root * root + root + 1.0) - mean)
    }

    fn add_moments(&self, times: Range<usize>, moments: &mut Moments) {
        // By arm, the other first: those left by the last event time, and the same had events been split evenly.
        let (mut left, mut even) = ([0.0; 2], [0.0_f64; 2]);
        let (mut a, mut b, mut subjects) = (0.0, 0.0, 0.0);
        for t in times {
            let (n, d, w) = (
                self.pooled.at_risk[t],
                self.pooled.events[t],
                self.weights[t],
            );
            if d == 0.0 {
                continue;
            }
            let at_risk = [n - self.own.at_risk[t], self.own.at_risk[t]];
            even = [0, 1].map(|arm| followed(even[arm], left[arm], at_risk[arm]));
            subjects = followed(subjects, left[0] + left[1], n);
            // Entrants owe nothing to earlier events.
            let stayers = ((left[0] + left[1]) / n).min(1.0);
            (a, b) = (a * stayers, b * stayers);

            let p = even[1] / (even[0] + even[1]);
            let (lean, kurtosis) = (1.0 - 2.0 * p, 1.0 - 6.0 * p * (1.0 - p));
            let finite = subjects / (subjects - 1.0).max(1.0);
            let square = w * w * p * (1.0 - p) * d * (n - d) / n * finite;
            let step = w * (n - d) / (n - 1.0).max(1.0);
            moments.cumulants[0] += square;
            moments.cumulants[1] += square * step * lean;
            moments.cumulants[2] += square * step * step * kurtosis;
            moments.feedback -= square * lean * a;
            moments.curvature += square * (kurtosis * a * (step - a) + lean * b);

            let rise = w * d / (n - 1.0).max(1.0);
            (a, b) = (a + rise, b + rise * w * lean);
            left = [
                at_risk[0] - (d - self.own.events[t]),
                at_risk[1] - self.own.events[t],
            ];
            even = even.map(|count| count * (1.0 - d / n));
        }
    }

    /// r: the signed root of the likelihood ratio, for a log hazard ratio that goes as the weights.
    fn signed_root(&self, variance: f64) -> f64 {
        // Tied events are drawn without replacement, so they count as more draws of less weight.
        let term = |t: usize| {
            let (n, d) = (self.pooled.at_risk[t], self.pooled.events[t]);
            let shrinkage = (n - d) / (n - 1.0);
            let step = self.weights[t] * shrinkage;
            (step, (d / shrinkage, self.own.at_risk[t] / n))
        };
        let informative = (0..self.weights.len()).filter(|&t| self.variances[t] > 0.0);
        let (steps, (draws, shares)): (Vec<f64>, (Vec<f64>, Vec<f64>)) =
            informative.map(term).unzip();
        let totals = Vec::from_iter(steps.iter().zip(&draws).map(|(step, draws)| step * draws));
        let observed = self.value + lanes::dot(&totals, &shares);
        let tilted = |theta: f64, term: fn(f64, f64) -> f64| {
            let mut terms = Vec::from_iter(steps.iter().map(|step| theta * step));
            lanes::exp_in_place(&mut terms);
            for (ratio, &p) in terms.iter_mut().zip(&shares) {
                *ratio = term(1.0 - p, p * *ratio);
            }
            terms
        };
        let score = |theta| observed - lanes::dot(&totals, &tilted(theta, |q, p| p / (q + p)));
        let far = (FAR / lanes::largest(&steps)).copysign(self.value);
        let near = (1.5 * self.value / variance).clamp(-far.abs(), far.abs());
        let root = |ends| find_root(score, ends, 1e-5 * near.abs());
        // With no root, U is at the end of its range, or within rounding of 0.
        let theta = root([0.0, near])
            .or_else(|| root([near, far]))
            .unwrap_or(far);
        let mut logs = tilted(theta, |q, p| q + p);
        lanes::ln_in_place(&mut logs);
        let deviance = 2.0 * (theta * observed - lanes::dot(&draws, &logs));
        deviance.max(0.0).sqrt().copysign(self.value)
    }
}

/// A `count` of subjects after the censoring or entry that takes their arm from `left` to `at_risk`.
fn followed(count: f64, left: f64, at_risk: f64) -> f64 {
    match at_risk < left {
        true => count * at_risk / left,
        false => count + (at_risk - left),
    }
}
