//! The integral over the inner grouping, given the effects of the others.

use std::ops::Range;

use crate::{methods::marginal::integral::Integral, numerics::lanes};

/// A gap in which t events are expected has about the curvature t·exp(−c·t²) in η, for this c.
const GAP_FLATTENING: f64 = 1.25;

/// Vectors are by slot, and ξ is what the outer effects add to a slot's η. The derivatives are by
/// exposures that leave ξ out.
#[derive(Debug)]
pub(super) struct Conditional {
    pub spherical: Vec<f64>,
    /// ξ.
    pub shift: Vec<f64>,
    pub exposure: Vec<f64>,
    pub batches: Vec<Range<usize>>,
    /// Its `loglik` is G of (23).
    pub integral: Integral,
    /// The working model's weight for each unit of exposure, and that weight's derivative by the
    /// expected events.
    pub rates: Vec<f64>,
    pub rate_slopes: Vec<f64>,
}

/// Entry by entry.
pub(super) fn product(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(a, b)| a * b).collect()
}

impl Conditional {
    /// Turns `integral`, which was taken at the exposures times `risks` = exp ξ, to the exposures
    /// themselves, and finds the working weights for slots of this `tiedness`.
    pub fn take_out(&mut self, risks: &[f64], tiedness: &[f64]) {
        let integral = &mut self.integral;
        // Slots that share their inner z leave most landmarks with nothing to add.
        let mut count = 0;
        integral.factors.retain(|factor| {
            count += 1;
            count == 1 || lanes::largest(factor) > 0.0
        });
        let columns = [&mut integral.weights, &mut integral.plain_weights];
        for column in columns
            .into_iter()
            .chain(&mut integral.cross)
            .chain(&mut integral.factors)
        {
            column
                .iter_mut()
                .zip(risks)
                .for_each(|(value, risk)| *value *= risk);
        }
        for (variance, risk) in integral.within.variances.iter_mut().zip(risks) {
            *variance *= risk * risk;
        }
        (self.rates, self.rate_slopes) = (integral.plain_weights.clone(), vec![1.0; risks.len()]);
        let expected = product(&self.rates, &self.exposure);
        let squares = product(&expected, &expected);
        let mut flat: Vec<f64> = squares[..tiedness.len()]
            .iter()
            .map(|square| -GAP_FLATTENING * square)
            .collect();
        lanes::exp_in_place(&mut flat);
        for (slot, (&tied, flat)) in tiedness.iter().zip(flat).enumerate() {
            let tied = tied.min(1.0);
            self.rates[slot] *= 1.0 - tied + tied * flat;
            self.rate_slopes[slot] =
                1.0 - tied + tied * flat * (1.0 - 2.0 * GAP_FLATTENING * squares[slot]);
        }
    }

    pub fn exposed(&self, rates: &[f64]) -> Vec<f64> {
        product(&self.exposure, rates)
    }

    /// Observed less expected events, which is the slope in ξ.
    pub fn residuals(&self, events: &[f64]) -> Vec<f64> {
        let mut residuals = events.to_vec();
        lanes::add_scaled(&mut residuals, -1.0, &self.exposed(&self.integral.weights));
        residuals
    }

    /// How the weights rise when ξ rises by `change`.
    pub fn rise(&self, change: &[f64]) -> Vec<f64> {
        let mut rise = product(&self.integral.plain_weights, change);
        lanes::add_scaled(&mut rise, -1.0, &self.covary(&self.exposed(change)));
        rise
    }

    /// H, the information of ξ, times `change`.
    pub fn information_times(&self, change: &[f64]) -> Vec<f64> {
        self.exposed(&self.rise(change))
    }

    /// Cov(exp η | data, ξ) times `values`.
    pub fn covary(&self, values: &[f64]) -> Vec<f64> {
        self.integral.covary(&self.batches, values)
    }
}
