//! Estimands that reach past the end of follow-up, where a nonparametric curve is carried flat:
//! equation 7 of `docs/methods/estimands.md`.

use super::{CurveShape, times::nodes};
use crate::{Estimand, numerics::lanes::sum};

/// A bias of so many standard errors takes a coverage of 0.95 to 0.94.
const HARMLESS: f64 = 0.3;
/// The mean square of a fall that censoring hid, over its squared mean: that of a waiting time.
pub const HIDDEN_SQUARE: f64 = 2.0;
/// No curve has any height left at this multiple of a cumulative hazard.
const LARGEST_MULTIPLE: f64 = 1e6;

/// How far the estimand would fall if the hazard went on after `last` at its mean rate until then.
/// That is a sum of the curve's heights, at these multiples of its last cumulative hazard and with
/// these weights.
pub fn unseen_fall(estimand: Estimand<'_>, last: f64) -> (Vec<f64>, Vec<f64>) {
    let gap = estimand.time - last;
    let (delays, weights) = nodes(estimand.summary, gap, CurveShape::Smooth(&[]));
    let multiple = |delay: &f64| (1.0 + delay / last).min(LARGEST_MULTIPLE);
    let going_on = delays.iter().zip(&weights);
    let going_on = going_on.map(|(delay, weight)| (multiple(delay), -weight));
    [(1.0, sum(&weights))].into_iter().chain(going_on).unzip()
}

/// Refuses an estimate with this standard error that such a `fall` would bias.
pub fn check_follow_up(fall: f64, se: f64) -> Result<(), String> {
    match fall > HARMLESS * se {
        true => Err("follow-up ends too long before that time".into()),
        false => Ok(()),
    }
}
