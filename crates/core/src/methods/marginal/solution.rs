//! What an algorithm is given and what it finds.

use super::{
    covariance::Covariance,
    integral::Integration,
    likelihood::{Problem, Trace},
};
use crate::{FitError, Name, effects::PrecisionSums, numerics::linalg::Matrix};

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
    /// By effect.
    pub precision_sums: Vec<PrecisionSums>,
    /// A variance below this many standard errors cannot be told from 0.
    pub resolution: f64,
    pub iterations: u32,
    /// Why the estimates have not settled, if they have not.
    pub trouble: Option<String>,
    /// Where to integrate for tests, intervals and predictions, and the log-likelihood there.
    pub follow_up: (Integration, f64),
    pub diagnostics: Vec<(Name, f64)>,
}

/// A way to the maximum of the marginal likelihood.
pub(super) trait Algorithm {
    /// Raised when the algorithm's own numbers change.
    const REVISION: u32;

    /// Whether it takes them.
    const SEVERAL_GROUPINGS: bool = false;

    /// Whether it must maximise the full likelihood even where that is inconsistent.
    fn is_as_printed(&self) -> bool {
        false
    }

    /// Checks its own settings.
    fn check(&self) -> Result<(), String>;

    /// Refuses more effects in a cluster than the algorithm can take.
    fn check_effects(effects: usize) -> Result<(), String> {
        const MOST_EFFECTS: usize = 20;
        if effects > MOST_EFFECTS {
            return Err(format!(
                "a cluster may have {MOST_EFFECTS} random effects, and the formula has {effects}"
            ));
        }
        Ok(())
    }

    fn solve(
        &self,
        problem: &mut Problem<'_>,
        covariance: &Covariance,
        start: Position,
        trace: Trace<'_>,
    ) -> Result<Solution, FitError>;
}

/// The columns of L that add fewer than `errors` standard errors to every variance.
pub(super) fn small_columns(
    covariance: &Covariance,
    entries: &[f64],
    precision_sums: &[PrecisionSums],
    errors: f64,
) -> Vec<usize> {
    let is_small = |&column: &usize| {
        let mut own = covariance
            .entries
            .iter()
            .zip(entries)
            .filter(|(entry, _)| entry.1 == column);
        own.all(|(&(effect, _), value)| {
            value * value < errors * precision_sums[effect].expected_error()
        })
    };
    (0..covariance.pivots.len()).filter(is_small).collect()
}

/// The most cells of a table of groups by points, each of 64 bytes.
const MOST_CELLS: usize = 4_000_000;

/// A point needs about this many cells besides one for each group.
const CELLS_PER_POINT: usize = 20;
/// The coarsest rule, of three nodes, for four effects.
const LEAST_POINTS: usize = 81;

/// The most points at which the largest cluster can be evaluated in about half a gigabyte.
pub(super) fn most_points(problem: &Problem<'_>) -> usize {
    (MOST_CELLS / (problem.layout.most_groups + CELLS_PER_POINT)).max(LEAST_POINTS)
}
