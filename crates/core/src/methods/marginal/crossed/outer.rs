//! Solving with M, the information of the outer groupings' standard normal effects a.
//!
//! The working model has the inner effects too, which keeps its information A sparse. Solving with A
//! nearly solves with M.

use std::ops::Range;

use super::conditional::{Conditional, product};
use crate::{
    effects::EffectDesign,
    exposure::Links,
    numerics::{lanes, sparse::SparseFactor},
};

/// Conjugate gradients stop at this relative residual. Large clusters magnify it by their events.
const RESIDUAL: f64 = 1e-6;
/// They take about four.
const MOST_PASSES: usize = 50;

/// Vectors have an entry for every unknown, and those of the inner grouping are 0.
#[derive(Debug)]
pub(super) struct Outer {
    pub design: EffectDesign,
    /// The inner grouping's effects.
    pub inner: Range<usize>,
    /// Of A.
    pub factor: SparseFactor,
}

impl Outer {
    fn without_inner(&self, mut values: Vec<f64>) -> Vec<f64> {
        for &unknown in self.design.unknown_of_cluster[self.inner.clone()]
            .iter()
            .flatten()
        {
            values[unknown as usize] = 0.0;
        }
        values
    }

    /// The gradient in a of a function with these slopes in ξ.
    pub fn totals(&self, slopes: &[f64]) -> Vec<f64> {
        self.without_inner(self.design.totals(slopes))
    }

    fn solve_roughly(&self, mut values: Vec<f64>) -> Vec<f64> {
        self.design.solve(&self.factor, &mut values);
        self.without_inner(values)
    }

    /// M⁻¹ times `residual`, by conjugate gradients.
    pub fn solve(&self, given: &Conditional, mut residual: Vec<f64>) -> Vec<f64> {
        let mut solution = vec![0.0; residual.len()];
        let mut direction = self.solve_roughly(residual.clone());
        let mut size = lanes::dot(&residual, &direction);
        let enough = size * RESIDUAL * RESIDUAL;
        for _ in 0..MOST_PASSES {
            if size.is_nan() || size <= enough {
                break;
            }
            let mut image = self.totals(&given.information_times(&self.design.times(&direction)));
            lanes::add_scaled(&mut image, 1.0, &direction);
            let length = size / lanes::dot(&image, &direction);
            lanes::add_scaled(&mut solution, length, &direction);
            lanes::add_scaled(&mut residual, -length, &image);
            let mut next = self.solve_roughly(residual.clone());
            let previous = std::mem::replace(&mut size, lanes::dot(&residual, &next));
            lanes::add_scaled(&mut next, size / previous, &direction);
            direction = next;
        }
        solution
    }

    /// How far ξ gives way at the mode when the expected events rise by `push`.
    pub fn give_way(&self, given: &Conditional, push: &[f64]) -> Vec<f64> {
        self.design.times(&self.solve(given, self.totals(push)))
    }
}

/// What the outer effects add to Cov(exp η | data): (25).
#[derive(Debug)]
pub(super) struct OuterLinks {
    pub outer: Outer,
    pub given: Conditional,
}

impl Links for OuterLinks {
    fn add_product(&self, values: &[f64], sums: &mut [f64]) {
        let Self { outer, given } = self;
        let design = &outer.design;
        let response = outer.solve_roughly(design.totals(&product(&given.rates, values)));
        let rise = given.rise(&design.times(&response));
        let mut rest = product(&given.integral.plain_weights, values);
        let mut taken = given.covary(values);
        lanes::add_scaled(&mut taken, 1.0, &rise);
        lanes::add_scaled(&mut rest, -1.0, &given.exposed(&taken));
        let mut residual = outer.totals(&rest);
        lanes::add_scaled(&mut residual, -1.0, &response);
        design.solve(&outer.factor, &mut residual);
        lanes::add_scaled(sums, 1.0, &rise);
        lanes::add_scaled(sums, 1.0, &product(&given.rates, &design.times(&residual)));
    }
}
