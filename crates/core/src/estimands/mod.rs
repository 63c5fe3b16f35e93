//! Marginal survival and restricted means from any fitted proportional-hazards model, by
//! standardisation over the data's rows and the frailty. See `docs/methods/estimands.md`.
//!
//! An estimator describes its fit as a [`Standardisation`] and its baseline as [`FittedCurves`].

mod average;
mod evaluation;
mod follow_up;
mod frailty;
mod gaps;
mod interval;
mod lattice;
mod steps;
#[cfg(test)]
mod tests;
mod times;
mod uncertainty;

pub(crate) use follow_up::{HIDDEN_SQUARE, check_follow_up, unseen_fall};
pub(crate) use gaps::{Gap, Gaps, LifeTable, subject_weight};
pub(crate) use interval::{Arms, Bounded, Shape, interval, statistic_reaching, unseen_share};
pub use times::CurveShape;
pub(crate) use uncertainty::Standardised;

use crate::{numerics::linalg::Matrix, sample::Sample};

/// Raised when the estimands' numbers move in every method, which leaves the fits without any valid.
pub const ESTIMANDS_REVISION: u32 = 3;

/// A fitted baseline, and the uncertainty of the whole fit. Everything is in the sample's units.
pub trait FittedCurves {
    /// How a stratum's cumulative hazard moves.
    fn shape(&self, stratum: usize) -> CurveShape<'_>;

    /// A stratum's cumulative hazard, where the sample's columns and offset are 0, at `times`,
    /// which never decrease.
    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64>;

    /// For a summary with these nodes, a row with risk r has its cumulative hazard multiplied by
    /// 1 + a + b r. This gives a and b.
    fn by_risk(&self, _stratum: usize, _times: &[f64], _weights: &[f64]) -> [f64; 2] {
        [0.0; 2]
    }

    /// Whether its jumps already allow for censoring times that were rounded up.
    fn allows_for_rounded_censoring(&self) -> bool {
        false
    }

    /// The variance of a function of the estimates, and its degrees of freedom, which are infinite
    /// for a normal interval. An infinite variance says that the data leave the function open.
    fn variance(&mut self, gradient: &Gradient) -> (f64, f64);
}

/// The derivatives of an estimand.
pub struct Gradient {
    /// In each coefficient of the sample's fixed columns.
    pub coefficients: Vec<f64>,
    /// By stratum.
    pub baseline: Vec<HazardSlopes>,
    /// In each entry of Σ, as if the two triangles were unrelated; 1 × 1 for a gamma frailty.
    pub effects: Matrix,
    /// By stratum, then by row: in the logarithm of [`Standardisation::memberships`], if given.
    pub memberships: Vec<Vec<f64>>,
}

/// The derivatives of an estimand in one stratum's cumulative hazard at several times.
pub struct HazardSlopes {
    /// They never decrease.
    pub times: Vec<f64>,
    /// One for each time.
    pub slopes: Vec<f64>,
}

impl HazardSlopes {
    /// The derivatives in the jumps of a step function at these increasing times.
    pub fn in_jumps(&self, jump_times: &[f64]) -> Vec<f64> {
        let mut later = self.times.iter().zip(&self.slopes).rev().peekable();
        let (mut slopes, mut total) = (vec![0.0; jump_times.len()], 0.0);
        for (slope, jump) in slopes.iter_mut().zip(jump_times).rev() {
            while let Some((_, slope)) = later.next_if(|(time, _)| *time >= jump) {
                total += slope;
            }
            *slope = total;
        }
        slopes
    }
}

/// The fitted law of the random effects.
#[derive(Clone, Copy)]
pub enum FittedFrailty<'a> {
    /// The model has none.
    None,
    /// A gamma frailty with this variance.
    Gamma(f64),
    /// Σ over the columns of the sample's effects, those of further groupings coming last.
    Normal(&'a Matrix),
}

/// A fitted model, but for its baseline.
#[derive(Clone, Copy)]
pub struct Standardisation<'a> {
    /// The population to average over.
    pub sample: &'a Sample,
    /// β, in the sample's units. A large finite number stands for an infinite coefficient.
    pub coefficients: &'a [f64],
    /// The law to average over.
    pub frailty: FittedFrailty<'a>,
    /// By stratum, then by row: the row's probability of being in it. Empty where the sample has
    /// each row's stratum.
    pub memberships: &'a [Vec<f64>],
}
