//! The likelihood of coarse times: (19) of `docs/methods/marginal.md`.
//!
//! An event that is known only to lie in its gap has the chance 1 − exp(−y), where y is its row's
//! cumulative hazard there. That has no Poisson form, so each gap has a slot of its own. One that is
//! censored somewhere in its gap has the same term, without the event's.

use crate::numerics::lanes::*;

/// Below this y the closed forms cancel, and their series are exact to ten digits.
const SERIES_BELOW: f64 = 0.02;

/// A tiedness of 1 + μ times this is that of an event which had to come before a censoring whose
/// cumulative hazard in the gap is μ. Its mean place is then still about 1 − tiedness/2.
pub(super) const PER_CENSORING: f64 = 1.0 / 6.0;

/// What one slot adds to h, apart from its events, as a function of its exposure A and of η. With a
/// tiedness of 0 it is −A·exp η, and `weight`, `rise` and `bend` are all exp η.
#[derive(Clone, Copy)]
pub struct SlotTerm<S: Simd> {
    pub value: Lanes<S>,
    /// Minus its derivative by A.
    pub weight: Lanes<S>,
    /// Its second derivative by A.
    pub variance: Lanes<S>,
    /// The first two derivatives of `weight` by η.
    pub rise: Lanes<S>,
    pub bend: Lanes<S>,
}

/// ln((1 − exp(−y))/y), to six digits for y up to 2.
#[inline(always)]
fn series<S: Simd>(y: Lanes<S>) -> Lanes<S> {
    let square = y * y;
    let rest = square * (square * (-1.0 / 9_676_800.0) + 1.0 / 181_440.0) - 1.0 / 2880.0;
    square * (square * rest + 1.0 / 24.0) - y * 0.5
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
        let (own, one) = (exposure * risk, splat(risk.simd, 1.0));
        let beyond = tiedness;
        let tiedness = beyond.simd_gt(1.0).select(one, beyond);
        let censoring = (beyond - tiedness) * (1.0 / PER_CENSORING);
        let y = own + censoring;
        let (survival, square, is_small) = (exp(-y), y * y, y.simd_lt(SERIES_BELOW));
        let (reciprocal, odds) = (one / y, survival / (one - survival));
        let logarithm = is_small.select(series(y), ln((one - survival) * reciprocal));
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
        let (weight, loss) = (exact * risk + tied * lived, tied * own * spread);
        Self {
            value: tiedness * (logarithm - series(censoring)) - exact * own,
            weight,
            variance: tied * risk * spread,
            rise: weight - loss,
            bend: weight - loss * 3.0 + tied * own * own * skew,
        }
    }
}

/// With no effects: the sum of the slots' terms. Also gives their `weights` and `variances`. A slot
/// stands for as many rows as its entry in `copies`, or for one if that is empty. Those beyond
/// `tiedness` have no ties.
pub fn sum_slot_terms(
    exposure: &[f64],
    [tiedness, copies]: [&[f64]; 2],
    [weights, variances]: [&mut Vec<f64>; 2],
) -> f64 {
    weights.resize(exposure.len(), 0.0);
    variances.resize(exposure.len(), 0.0);
    let mut sum = 0.0;
    crate::vectorised!(simd => for slot in (0..exposure.len()).step_by(LANES) {
        let one = splat(simd, 1.0);
        let tiedness = if slot < tiedness.len() { load(simd, tiedness, slot) } else { splat(simd, 0.0) };
        let copies = if copies.is_empty() { one } else { load(simd, copies, slot) };
        let term = SlotTerm::new(load(simd, exposure, slot) / copies, tiedness, one);
        sum += total(term.value * copies);
        store(term.weight, weights, slot);
        store(term.variance / copies, variances, slot);
    });
    sum
}
