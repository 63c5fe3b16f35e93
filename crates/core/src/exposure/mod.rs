//! The baseline side of a full likelihood: from the coefficients and the baseline to each group's
//! exposure, and back by the chain rule. `docs/methods/exposure.md` has the equations.
//!
//! A group is the rows of a cluster that share their random effect η, and its exposure A is the sum
//! of their cumulative hazards without η. An estimator turns exposures into [`Moments`].

mod breslow;
mod curves;
mod entry;
mod gaps;
mod limit;
mod parametric;
mod records;
mod report;
mod slot_term;
mod solver;
mod sums;
mod ties;
mod within;

use sums::Exposures;

pub use breslow::{Breslow, Jumps};
pub use curves::{FittedHazard, Slopes};
pub use entry::truncated_rows;
pub use limit::climb_to_limit;
pub use parametric::ParametricHazard;
pub use records::Records;
pub use report::baseline_names;
pub use slot_term::{SlotTerm, sum_slot_terms};
pub use sums::ExpectedEvents;
pub use ties::{TiedEvent, coarse_events};
pub use within::{Links, Within};

use crate::{
    Estimate, Frame, Task,
    estimands::{CurveShape, HazardSlopes},
    numerics::linalg::{Matrix, Vector},
    sample::Sample,
};

/// What the rest of the log-likelihood makes of the exposures. Each group has a slot.
#[derive(Clone, Copy, Default)]
pub struct Moments<'a> {
    /// By slot: minus its derivative by A, which estimates E(exp η | data).
    pub weights: &'a [f64],
    /// By slot: the plain average of exp η, whose errors cancel those of `factors`.
    pub plain_weights: &'a [f64],
    /// By parameter of the effects' law, and slot: minus its second derivative by both.
    pub cross: &'a [Vec<f64>],
    /// Columns U, by slot, such that U·Uᵀ is Cov(exp η | data) within each cluster.
    pub factors: &'a [Vec<f64>],
    /// What that covariance has besides.
    pub within: &'a Within,
}

/// From an estimate's gradient and its Wald variance: the variance to report, and its degrees of freedom.
pub type Allowance<'a> = &'a dyn Fn(&[f64], f64) -> (f64, f64);

/// The [`Allowance`] of Wald's intervals.
pub fn no_allowance(_: &[f64], variance: f64) -> (f64, f64) {
    (variance, f64::INFINITY)
}

/// A model of the hazard without random effects. Its parameters are β and then those of a parametric
/// baseline; the jumps of an unspecified one are kept apart, and eliminated from the derivatives.
pub trait HazardModel {
    /// The parameters and the logarithms of the jumps for a constant or Nelson–Aalen hazard.
    fn start(&self) -> (Vec<f64>, Vec<f64>);

    /// Sets the exposures, and returns the sum of the events' log hazards without the effects.
    fn expose(&mut self, parameters: &[f64], log_jumps: &[f64]) -> f64;

    /// A, by slot.
    fn exposures(&mut self) -> &[f64];

    /// Fills these parameters' part of the gradient and of the information's lower triangle. That of
    /// the effects' law follows, and is already there. Says how the jumps should move.
    fn differentiate(
        &mut self,
        moments: Moments<'_>,
        gradient: &mut Vector,
        information: &mut Matrix,
        jumps: &mut Jumps,
    );

    /// As of the last derivatives.
    fn expected_events(&self) -> Vec<ExpectedEvents>;

    /// The most of `change` that a step may take if nothing checks it.
    fn safe_share(&self, _parameters: &[f64], _change: &[f64]) -> f64 {
        1.0
    }

    /// The baseline's named parameters, given the covariance of all parameters.
    fn estimates(
        &self,
        _parameters: &[f64],
        _covariance: (&Matrix, Allowance<'_>),
        _sample: &Sample,
        _task: &Task<'_>,
    ) -> Vec<Estimate> {
        Vec::new()
    }

    fn shape(&self, stratum: usize) -> CurveShape<'_>;

    /// At the centre of the covariates, and at `times` that never decrease.
    fn cumulative_hazards(&self, parameters: &[f64], stratum: usize, times: &[f64]) -> Vec<f64>;

    /// Adds to `slopes` what comes through those, given the derivatives in them by stratum.
    fn carry_back(
        &mut self,
        parameters: &[f64],
        jumps: (&Jumps, Moments<'_>),
        baseline: &[HazardSlopes],
        slopes: &mut Slopes,
    );

    /// [`Details::baseline`](crate::Details::baseline).
    fn table(&self, parameters: &[f64], log_jumps: &[f64], sample: &Sample, data: &Frame) -> Frame;
}
