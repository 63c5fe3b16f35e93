//! M, the information of the outer groupings' standard normal effects a.
//!
//! H is a diagonal less a few factors for each inner cluster. With an unknown for each of those
//! factors, in the places of the inner effects, M is what their elimination leaves of a sparse matrix.

use std::ops::Range;

use super::conditional::{Conditional, product};
use crate::{
    effects::EffectDesign,
    exposure::Links,
    numerics::{lanes, sparse::SparseFactor},
};

/// Vectors have an entry for every unknown, and those of the inner grouping are 0.
#[derive(Debug)]
pub(super) struct Outer {
    /// Its scaled columns for the inner effects are 0.
    pub design: EffectDesign,
    pub inner: Range<usize>,
    pub factor: SparseFactor,
}

impl Outer {
    /// `design` is scaled for Σ.
    pub fn new(mut design: EffectDesign, inner: Range<usize>, given: &Conditional) -> Self {
        design.scaled[inner.clone()].clone_from_slice(&given.integral.factors);
        let diagonal = given.exposed(&given.rates());
        let factor =
            design.factorise_by(|j, k| match [j, k].map(|effect| inner.contains(&effect)) {
                [true, true] => &[],
                [false, false] => &diagonal,
                _ => &given.exposure,
            });
        design.scaled[inner.clone()]
            .iter_mut()
            .for_each(|column| column.fill(0.0));
        Self {
            design,
            inner,
            factor,
        }
    }

    /// M⁻¹ times `values`.
    pub fn solve(&self, mut values: Vec<f64>) -> Vec<f64> {
        self.design.solve(&self.factor, &mut values);
        for &unknown in self.design.unknown_of_cluster[self.inner.clone()]
            .iter()
            .flatten()
        {
            values[unknown as usize] = 0.0;
        }
        values
    }

    /// How far ξ gives way at the mode when the expected events rise by `push`.
    pub fn give_way(&self, push: &[f64]) -> Vec<f64> {
        self.design.times(&self.solve(self.design.totals(push)))
    }
}

/// The mode of (23).
#[derive(Debug)]
pub(super) struct Mode {
    pub outer: Outer,
    pub given: Conditional,
    /// a, with a last step that was too short to need evaluating; and what that step adds to ξ.
    pub spherical: Vec<f64>,
    pub last_move: Vec<f64>,
    /// G.
    pub value: f64,
}

/// What the outer effects add to Cov(exp η | data).
impl Links for Mode {
    fn add_product(&self, values: &[f64], sums: &mut [f64]) {
        let given = &self.given;
        let mut push = product(&given.integral.plain_weights, values);
        lanes::add_scaled(&mut push, -1.0, &given.exposed(&given.covary(values)));
        lanes::add_scaled(sums, 1.0, &given.rise(&self.outer.give_way(&push)));
    }
}
