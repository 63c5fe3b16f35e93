//! The integral over the inner grouping, given the effects of the others.

use std::ops::Range;

use crate::{
    methods::marginal::integral::Integral,
    numerics::lanes::{self, *},
};

/// A pivot below this share of its column's whole is rounding.
const ROUNDING: f64 = 1e-10;

/// Vectors are by slot, and ξ is what the outer effects add to a slot's η. The derivatives are by
/// exposures that leave ξ out.
#[derive(Debug)]
pub(super) struct Conditional {
    /// ξ.
    pub shift: Vec<f64>,
    pub exposure: Vec<f64>,
    pub batches: Vec<Range<usize>>,
    /// It has one factor for each inner effect.
    pub integral: Integral,
}

/// Entry by entry.
pub(super) fn product(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(a, b)| a * b).collect()
}

/// Turns `images`, which are a covariance times `columns`, into factors of the least covariance
/// that has those images. Each cluster is on its own.
pub(super) fn factorise_images(
    batches: &[Range<usize>],
    columns: &[Vec<f64>],
    images: &mut [Vec<f64>],
) {
    crate::vectorised!(simd => for batch in batches {
        let slots = || batch.clone().step_by(LANES);
        for (number, column) in columns.iter().enumerate() {
            let (factors, [image, ..]) = images.split_at_mut(number) else { break };
            let whole = dot_by_lane(simd, batch, column, image);
            for factor in &*factors {
                let share = dot_by_lane(simd, batch, column, factor);
                for slot in slots() {
                    store(load(simd, image, slot) - share * load(simd, factor, slot), image, slot);
                }
            }
            let rest = dot_by_lane(simd, batch, column, image);
            let is_clear = rest.simd_gt(whole.abs() * ROUNDING);
            let scale = is_clear.select(splat(simd, 1.0) / rest.sqrt(), splat(simd, 0.0));
            for slot in slots() {
                store(load(simd, image, slot) * scale, image, slot);
            }
        }
    });
}

impl Conditional {
    /// Turns `integral`, which was taken at the exposures times `risks` = exp ξ, to the exposures
    /// themselves. Its factors keep only what shows along the `inner` effects' z.
    pub fn take_out(&mut self, risks: &[f64], inner: &[Vec<f64>]) {
        let integral = &mut self.integral;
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
        let variances = std::mem::take(&mut integral.within.variances);
        let columns: Vec<_> = inner.iter().map(|z| self.exposed(z)).collect();
        let mut images: Vec<_> = columns.iter().map(|column| self.covary(column)).collect();
        factorise_images(&self.batches, &columns, &mut images);
        self.integral.factors = images;
        self.integral.within.variances = product(&product(&variances, risks), risks);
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

    /// The diagonal part of H for each unit of exposure. Outside gaps it is the weight.
    pub fn rates(&self) -> Vec<f64> {
        let mut rates = self.integral.plain_weights.clone();
        let of_gaps = self.exposed(&self.integral.within.variances);
        lanes::add_scaled(&mut rates[..of_gaps.len()], -1.0, &of_gaps);
        rates
    }

    /// How the weights rise when ξ rises by `change`. Times the exposures, it is H·`change`.
    pub fn rise(&self, change: &[f64]) -> Vec<f64> {
        let mut rise = product(&self.integral.plain_weights, change);
        lanes::add_scaled(&mut rise, -1.0, &self.covary(&self.exposed(change)));
        rise
    }

    /// Cov(exp η | data, ξ) times `values`.
    pub fn covary(&self, values: &[f64]) -> Vec<f64> {
        self.integral.covary(&self.batches, values)
    }
}
