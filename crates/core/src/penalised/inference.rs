//! Standard errors, intervals and tests for Σ.

use super::{
    laplace::Laplace,
    search::{Point, Summit, climb},
    space::Space,
};
use crate::numerics::{
    distributions::chi_squared_tail,
    lanes,
    linalg::{Matrix, inverse},
    roots::find_root,
};

/// The step of the differences of the gradient, in standard errors.
const DIFFERENCE: f64 = 0.02;
/// How exactly a smaller model is fitted, in standard errors. Its value is off by the square.
const TEST_TOLERANCE: f64 = 0.1;

/// The inverse of the observed information, or on the boundary, where that need not be positive
/// definite, of the expected.
pub(super) fn covariance(
    laplace: &mut Laplace<'_>,
    space: &Space,
    summit: &Summit,
) -> Option<Matrix> {
    let observed = (!summit.singular)
        .then(|| observed_information(laplace, space, &summit.point))
        .flatten();
    observed
        .as_ref()
        .and_then(inverse)
        .or_else(|| inverse(&summit.point.information))
}

fn observed_information(laplace: &mut Laplace<'_>, space: &Space, point: &Point) -> Option<Matrix> {
    let size = space.entries.len();
    let (mut steps, mut falls) = (Matrix::zeros(size, size), Matrix::zeros(size, size));
    let unit = |effect: usize| (DIFFERENCE / point.information[(effect, effect)].sqrt()).sqrt();
    for (k, &(row, column)) in space.entries.iter().enumerate() {
        // A covariance moves with its two variances, so that Σ stays positive definite.
        let mut direction = Matrix::zeros(point.evaluation.gradient.nrows(), 1);
        (direction[row], direction[column]) = (unit(row), unit(column));
        let step = space.parameters(&(&direction * direction.transpose()));
        let moved = Point::new(
            laplace,
            space,
            &point.parameters + &step,
            &point.evaluation.mode,
            1e-4,
        )?;
        // The fall reflects the middle of the step; the expected information moves it to the start.
        let drift = (&moved.information - &point.information) * &step / 2.0;
        falls.set_column(k, &(&point.gradient - moved.gradient - drift));
        steps.set_column(k, &step);
    }
    Some(
        steps
            .transpose()
            .lu()
            .solve(&falls.transpose())?
            .symmetric_part(),
    )
}

/// The likelihood-ratio statistic for `effect` having no variance, and its p-value: an equal
/// mixture of two chi-squared laws, since the variance cannot be negative (Stram and Lee).
pub(super) fn test_of_no_variance(
    laplace: &mut Laplace<'_>,
    space: &Space,
    summit: &Summit,
    effect: usize,
    cox_loglik: f64,
) -> [f64; 2] {
    let (point, smaller) = (&summit.point, space.without(effect));
    let loglik = if point.parameters[effect] == 0.0 {
        summit.loglik
    } else if smaller.entries.is_empty() {
        cox_loglik
    } else {
        let start = smaller.parameters(&space.matrix(&point.parameters));
        let refit = Point::new(
            laplace,
            &smaller,
            start,
            &point.evaluation.mode,
            TEST_TOLERANCE / 4.0,
        )
        .map(|start| climb(laplace, &smaller, start, TEST_TOLERANCE, |_, _| {}));
        match refit.filter(|refit| refit.converged) {
            Some(refit) => refit.loglik.max(cox_loglik),
            None => return [f64::NAN; 2],
        }
    };
    let statistic = 2.0 * (summit.loglik - loglik).max(0.0);
    let removed = (space.entries.len() - smaller.entries.len()) as f64;
    [
        statistic,
        (chi_squared_tail(statistic, removed - 1.0) + chi_squared_tail(statistic, removed)) / 2.0,
    ]
}

/// The profile likelihood of one variance, given the shape that it has for normal data in equal
/// clusters: there the variance plus the noise of one cluster's estimate is a scaled chi-squared.
pub(super) struct VarianceProfile {
    estimate: f64,
    /// The estimate plus that noise.
    total: f64,
    /// The log-likelihood's curvature in the logarithm of the total.
    curvature: f64,
    /// Its fall per unit of the same, which is 0 unless the estimate is.
    slope: f64,
}

impl VarianceProfile {
    pub fn new(point: &Point, effect: usize, se: f64) -> Self {
        let precisions = point.evaluation.precision.entry(effect, effect);
        let squares = lanes::dot(precisions, precisions);
        let cubes: f64 = precisions
            .iter()
            .map(|precision| precision * precision * precision)
            .sum();
        // The number of equal clusters that would give the likelihood the same skew.
        let clusters = squares * (squares / cubes) * (squares / cubes);
        let estimate = point.parameters[effect];
        let total = (se * (clusters / 2.0).sqrt()).max(estimate);
        let fall = if estimate == 0.0 {
            (-point.gradient[effect]).max(0.0)
        } else {
            0.0
        };
        Self {
            estimate,
            total,
            curvature: (total / se) * (total / se),
            slope: fall * total,
        }
    }

    /// Twice the fall in log-likelihood where the total is exp(`log_ratio`) times its estimate.
    fn deviance(&self, log_ratio: f64) -> f64 {
        let shrunk = libm::expm1(-log_ratio);
        2.0 * (self.curvature * (log_ratio + shrunk) - self.slope * shrunk)
    }

    /// The variances whose deviance is at most the square of `critical`.
    pub fn interval(&self, critical: f64) -> [f64; 2] {
        let end = |far: f64| {
            let root = find_root(
                |at| self.deviance(at) - critical * critical,
                [0.0, far],
                1e-10,
            );
            root.map(|log_ratio| self.estimate + self.total * libm::expm1(log_ratio))
        };
        let at_zero = libm::log1p(-self.estimate / self.total).max(-40.0);
        [
            end(at_zero).unwrap_or(0.0),
            end(700.0).unwrap_or(f64::INFINITY),
        ]
    }

    /// The p-value against a positive variance.
    pub fn p_value(&self, null: f64) -> f64 {
        chi_squared_tail(
            self.deviance(libm::log1p((null - self.estimate) / self.total)),
            1.0,
        )
    }
}
