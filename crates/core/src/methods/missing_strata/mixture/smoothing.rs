//! A weak normal prior on how the strata's log hazards differ: equation 10 of
//! `docs/methods/sieve.md`.
//!
//! Every event tells of the hazards' common shape, but only those of known stratum tell much of how
//! the strata differ. Where they are few, free differences in each bin fit noise.

use crate::{
    methods::missing_strata::grid::Grid,
    numerics::{
        lanes,
        linalg::{Matrix, Vector, inverse},
    },
};

/// The prior standard deviation of a stratum's departure from the mean log hazard. Hazards may
/// well differ 50-fold.
const LEVEL: f64 = 3.0;
/// The same for its trend, per standard deviation of log time. Weibull shapes may well differ by 2.
const TREND: f64 = 2.0;
/// The same for what a trend leaves. Much less would bias hazards that cross more than once.
const WANDER: f64 = 1.0;
/// The correlation of that remainder falls by e over so many standard deviations of log time.
const REACH: f64 = 1.0;

/// The prior.
pub struct Smoothing {
    /// Of the logarithms of the cells.
    pub precision: Matrix,
}

impl Smoothing {
    pub fn new(grid: &Grid, strata: usize) -> Self {
        let (places, steps) = (grid.log_times(), grid.steps());
        let covariance = Matrix::from_fn(steps, steps, |a, b| {
            let correlation = libm::exp(-(places[a] - places[b]).abs() / REACH);
            LEVEL * LEVEL + TREND * TREND * places[a] * places[b] + WANDER * WANDER * correlation
        });
        let within = inverse(&covariance).unwrap_or_else(|| Matrix::identity(steps, steps));
        let centring = Matrix::identity(strata, strata).add_scalar(-1.0 / strata as f64);
        Self {
            precision: centring.kronecker(&within),
        }
    }

    /// Its log density at these cells, and the slopes of that in their logarithms.
    pub fn at(&self, cells: &[f64]) -> (f64, Vector) {
        let mut logs = Vector::from_column_slice(cells);
        lanes::ln_in_place(logs.as_mut_slice());
        let slopes = -(&self.precision * &logs);
        (slopes.dot(&logs) / 2.0, slopes)
    }
}
