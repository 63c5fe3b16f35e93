//! What an algorithm is given and what it finds.

use super::{
    covariance::Covariance,
    effects::Points,
    likelihood::{Problem, Trace},
};
use crate::{FitError, Name, numerics::linalg::Matrix};

/// A point of the likelihood.
#[derive(Clone, Debug, Default)]
pub(super) struct Position {
    pub parameters: Vec<f64>,
    pub log_jumps: Vec<f64>,
}

pub(super) struct Solution {
    pub position: Position,
    /// The observed information, both triangles.
    pub information: Matrix,
    pub loglik: f64,
    /// As in [`Integral`](super::effects::Integral).
    pub precision_sums: Vec<[f64; 2]>,
    pub iterations: u32,
    /// Why the estimates have not settled, if they have not.
    pub trouble: Option<String>,
    /// Where to integrate for tests, intervals and predictions, and the log-likelihood there.
    pub follow_up: (Points, f64),
    pub diagnostics: Vec<(Name, f64)>,
}

/// A way to the maximum of the marginal likelihood.
pub(super) trait Algorithm {
    /// Whether intervals for variances follow the profile likelihood itself.
    const PROFILES: bool;

    fn solve(
        &self,
        problem: &mut Problem<'_>,
        covariance: &Covariance,
        start: Position,
        trace: Trace<'_>,
    ) -> Result<Solution, FitError>;
}

/// Below this many standard errors, a variance is taken for 0.
const BOUNDARY: f64 = 0.005;

/// The standard error that a variance would have if all else were known.
pub(super) fn expected_error([squares, _]: [f64; 2]) -> f64 {
    (2.0 / squares).sqrt()
}

/// The columns of L whose pivot is as good as 0.
pub(super) fn empty_columns(
    covariance: &Covariance,
    entries: &[f64],
    precision_sums: &[[f64; 2]],
) -> Vec<usize> {
    let is_empty = |&column: &usize| {
        let pivot = covariance.pivots[column];
        entries[pivot] * entries[pivot]
            < BOUNDARY * expected_error(precision_sums[covariance.entries[pivot].0])
    };
    (0..covariance.pivots.len()).filter(is_empty).collect()
}

/// The most cells of a table of groups by points, each of 64 bytes.
const MOST_CELLS: usize = 4_000_000;

/// The most points at which the largest cluster can be evaluated in about half a gigabyte.
pub(super) fn most_points(problem: &Problem<'_>) -> usize {
    (MOST_CELLS / (problem.layout.most_groups + 20)).max(81)
}
