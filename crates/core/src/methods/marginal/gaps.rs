//! The likelihood of coarse times: (19) of `docs/methods/marginal.md`.
//!
//! An event that is known only to lie in its gap has the chance 1 − exp(−y), where y is its row's
//! cumulative hazard there. That has no Poisson form, so each gap has a slot of its own.

use super::{integral::Integral, layout::Layout};
use crate::numerics::lanes::*;

/// Below this y the closed forms cancel, and their series are exact to ten digits.
const SERIES_BELOW: f64 = 0.02;

/// What one slot adds to h, apart from its events, as a function of its exposure A and of η. With a
/// tiedness of 0 it is −A·exp η, and `weight`, `rise` and `bend` are all exp η.
#[derive(Clone, Copy)]
pub(super) struct SlotTerm<S: Simd> {
    pub value: Lanes<S>,
    /// Minus its derivative by A.
    pub weight: Lanes<S>,
    /// Its second derivative by A.
    pub variance: Lanes<S>,
    /// The first two derivatives of `weight` by η.
    pub rise: Lanes<S>,
    pub bend: Lanes<S>,
}

impl<S: Simd> SlotTerm<S> {
    /// With a tiedness of 0.
    #[inline(always)]
    pub fn untied(exposure: Lanes<S>, risk: Lanes<S>) -> Self {
        Self {
            value: -exposure * risk,
            weight: risk,
            variance: splat(risk.simd, 0.0),
            rise: risk,
            bend: risk,
        }
    }

    /// `risk` is exp η.
    #[inline(always)]
    pub fn new(exposure: Lanes<S>, tiedness: Lanes<S>, risk: Lanes<S>) -> Self {
        let (y, one) = (exposure * risk, splat(risk.simd, 1.0));
        let (survival, square, is_small) = (exp(-y), y * y, y.simd_lt(SERIES_BELOW));
        let (reciprocal, odds) = (one / y, survival / (one - survival));
        let logarithm = is_small.select(
            square * (square * (-1.0 / 2880.0) + 1.0 / 24.0) - y * 0.5,
            ln((one - survival) * reciprocal),
        );
        // The mean, variance and third cumulant of the share of its gap that the event lived.
        let lived = is_small.select(
            y * (square * (1.0 / 720.0) - 1.0 / 12.0) + 0.5,
            reciprocal - odds,
        );
        let (even, falling) = (reciprocal * reciprocal, odds * (one + odds));
        let spread = is_small.select(square * (-1.0 / 240.0) + 1.0 / 12.0, even - falling);
        let skew = is_small.select(
            y * (1.0 / 120.0),
            even * reciprocal * 2.0 - falling * (odds * 2.0 + 1.0),
        );
        let (exact, tied) = (one - tiedness, tiedness * risk);
        let (weight, loss) = (exact * risk + tied * lived, tied * y * spread);
        Self {
            value: tiedness * logarithm - exact * y,
            weight,
            variance: tied * risk * spread,
            rise: weight - loss,
            bend: weight - loss * 3.0 + tied * square * skew,
        }
    }
}

/// With no effects: the log-likelihood of the exposures, and its derivatives by them.
pub(super) fn without_effects(layout: &Layout, exposure: &[f64], integral: &mut Integral) {
    if !layout.has_gaps() {
        return integral.condition_on(&vec![1.0; exposure.len()], layout, exposure);
    }
    integral.reset(layout, 0, 1);
    for column in [
        &mut integral.weights,
        &mut integral.within.variances,
        &mut integral.factors[0],
    ] {
        column.resize(exposure.len(), 0.0);
    }
    // Exposures before entry follow the layout's slots, and have no ties.
    let mut tiedness = layout.tiedness.clone();
    tiedness.resize(exposure.len(), 0.0);
    crate::vectorised!(simd => for slot in (0..exposure.len()).step_by(LANES) {
        let term = SlotTerm::new(load(simd, exposure, slot), load(simd, &tiedness, slot), splat(simd, 1.0));
        integral.loglik += total(term.value);
        store(term.weight, &mut integral.weights, slot);
        store(term.variance, &mut integral.within.variances, slot);
    });
    integral.plain_weights.clone_from(&integral.weights);
}
