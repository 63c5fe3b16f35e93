//! Eight clusters' integrands and their Laplace approximations.
//!
//! The effects are b = L·u with u standard normal, so η = z̃·u with z̃ = Lᵀz, and the logarithm of
//! the integrand is h(u) = Σ(dη − A·exp η) − |u|²/2: (2) of `docs/methods/marginal.md`.
//! A gap has a [`SlotTerm`] in place of −A·exp η, and then that term's `weight` stands for exp η.

use std::ops::Range;

use super::{
    points::WeightedPoints,
    table::{Table, dot, kernel, multiply},
};
use crate::{exposure::SlotTerm, methods::marginal::layout::Layout, numerics::lanes::*};

/// From far above the mode a step lowers η by only 1, so this allows exposures up to e²⁰⁰.
pub(super) const MOST_STEPS: usize = 200;
/// From below, Newton overshoots an exponential: no η may rise by more than this in a step.
pub(super) const MOST_RISE: f64 = 2.0;
/// A start whose squared distance from the mode, in standard deviations, is above this was left by
/// very different parameters, and is worse than none.
pub(super) const STALE_START: f64 = 1e6;

/// Tables with one column for each group, or one for the cluster.
pub(super) struct Integrand<S: Simd> {
    pub simd: S,
    /// T, the basis that z and L are in.
    pub basis: Table<S>,
    /// L.
    pub factor: Table<S>,
    /// A.
    pub exposure: Table<S>,
    /// d.
    pub events: Table<S>,
    /// z.
    pub design: Table<S>,
    /// z̃.
    pub loadings: Table<S>,
    /// A·z.
    pub exposed_design: Table<S>,
    /// A·z̃.
    pub exposed_loadings: Table<S>,
    /// Σ d·z.
    pub event_design: Table<S>,
    /// Σ d·z̃.
    pub event_loadings: Table<S>,
    /// m, the u that maximises h.
    pub mode: Table<S>,
    /// exp η at the mode.
    pub risk: Table<S>,
    /// The terms' `rise` and `bend` there, in two rows.
    pub rises: Table<S>,
    /// Empty if there is no gap.
    tiedness: Table<S>,
    /// If there is: the terms' `rise` and `variance`, by group and point.
    by_point: [Table<S>; 2],
    /// C⁻¹, where C·Cᵀ is −∇²h at the mode.
    pub whitener: Table<S>,
    spares: [Table<S>; 6],
}

impl<S: Simd> Integrand<S> {
    pub fn new(simd: S) -> Self {
        Self {
            simd,
            basis: Table::new(simd),
            factor: Table::new(simd),
            exposure: Table::new(simd),
            events: Table::new(simd),
            design: Table::new(simd),
            loadings: Table::new(simd),
            exposed_design: Table::new(simd),
            exposed_loadings: Table::new(simd),
            event_design: Table::new(simd),
            event_loadings: Table::new(simd),
            mode: Table::new(simd),
            risk: Table::new(simd),
            rises: Table::new(simd),
            tiedness: Table::new(simd),
            by_point: Table::spares(simd),
            whitener: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    pub fn groups(&self) -> usize {
        self.design.width
    }

    /// The length of u.
    pub fn rank(&self) -> usize {
        self.factor.width
    }

    /// The terms' `rise` and `variance` at the points that were last evaluated, if there are gaps.
    pub fn gap_terms(&self) -> Option<&[Table<S>; 2]> {
        (self.tiedness.rows > 0).then_some(&self.by_point)
    }

    #[inline(never)]
    pub fn load(&mut self, layout: &Layout, exposure: &[f64], slots: Range<usize>) {
        kernel!(self.simd, {
            let (effects, groups) = (layout.design.len(), slots.len() / LANES);
            self.exposure.load(1, groups, &exposure[slots.clone()]);
            self.events.load(1, groups, &layout.events[slots.clone()]);
            match layout.has_gaps() {
                true => self
                    .tiedness
                    .load(1, groups, &layout.tiedness[slots.clone()]),
                false => self.tiedness.reshape(0, 0),
            }
            let [given, ..] = &mut self.spares;
            given.reshape(effects, groups);
            for (effect, values) in layout.design.iter().enumerate() {
                given.load_row(effect, &values[slots.clone()]);
            }
            self.design.transposed_product(&self.basis, given);
            self.loadings.transposed_product(&self.factor, &self.design);
            let exposure = self.exposure.cells();
            self.exposed_design.weighted(&self.design, exposure);
            self.exposed_loadings.weighted(&self.loadings, exposure);
            self.event_design.inner(&self.design, &self.events);
            self.event_loadings.inner(&self.loadings, &self.events);
        });
    }

    /// From the points' `standard`, fills their `latent`, `risk` and `density`.
    #[inline(never)]
    pub fn evaluate(&mut self, points: &mut WeightedPoints<S>) {
        points.place_about(&self.mode, &self.whitener);
        kernel!(self.simd, {
            points
                .risk
                .transposed_product(&self.loadings, &points.latent);
            points.risk.exp();
            match self.gap_terms() {
                None => points.density.product(&self.exposure, &points.risk),
                Some(_) => self.evaluate_gaps(points),
            }
            for k in 0..self.rank() {
                let events = self.event_loadings[(k, 0)];
                for (density, &u) in points
                    .density
                    .cells_mut()
                    .iter_mut()
                    .zip(points.latent.row(k))
                {
                    let so_far = if k == 0 { -*density } else { *density };
                    *density = so_far + (events - u * 0.5) * u;
                }
            }
        });
    }

    /// From exp η in the points' `risk`, puts the weights there and minus the terms' sum in `density`.
    #[inline(always)]
    fn evaluate_gaps(&mut self, points: &mut WeightedPoints<S>) {
        let (groups, count, [rises, variances]) = (self.groups(), points.len(), &mut self.by_point);
        points.density.zeros(1, count);
        rises.reshape(groups, count);
        variances.reshape(groups, count);
        for group in 0..groups {
            let (exposure, tiedness) = (self.exposure[(0, group)], self.tiedness[(0, group)]);
            for point in 0..count {
                let at = (group, point);
                let term = SlotTerm::new(exposure, tiedness, points.risk[at]);
                points.density[(0, point)] -= term.value;
                (points.risk[at], rises[at], variances[at]) =
                    (term.weight, term.rise, term.variance);
            }
        }
    }

    /// Newton's method from `start`, which receives the mode, until no step is longer than
    /// `tolerance` standard deviations.
    #[inline(never)]
    pub fn find_mode(&mut self, start: &mut [f64], tolerance: f64) {
        kernel!(self.simd, {
            let (simd, rank) = (self.simd, self.rank());
            let [expected, curvature, slope, whitened, step, rises] = &mut self.spares;
            self.mode.load(rank, 1, start);
            slope.reshape(rank, 1);
            expected.reshape(rank, self.design.width);
            for iteration in 1..=MOST_STEPS {
                self.risk.transposed_product(&self.mode, &self.loadings);
                self.risk.exp();
                self.rises.reshape(2, self.risk.width);
                for (group, risk) in self.risk.cells_mut().iter_mut().enumerate() {
                    let mut rises = [*risk; 2];
                    if let Some(&tiedness) = self.tiedness.cells().get(group) {
                        let term = SlotTerm::new(self.exposure[(0, group)], tiedness, *risk);
                        (*risk, rises) = (term.weight, [term.rise, term.bend]);
                    }
                    [self.rises[(0, group)], self.rises[(1, group)]] = rises;
                }
                for k in 0..rank {
                    let exposed = self.exposed_loadings.row(k);
                    multiply(expected.row_mut(k), exposed, self.rises.row(0));
                    let sum = dot(simd, exposed, self.risk.cells());
                    slope[(k, 0)] = self.event_loadings[(k, 0)] - sum - self.mode[(k, 0)];
                }
                curvature.inner(expected, &self.loadings);
                self.whitener.whitener(curvature);
                whitened.product(&self.whitener, slope);
                let length = dot(simd, whitened.cells(), whitened.cells());
                if length.simd_lt(tolerance * tolerance).all_true() || iteration == MOST_STEPS {
                    break;
                }
                step.transposed_product(&self.whitener, whitened);
                rises.transposed_product(step, &self.loadings);
                let mut rise = splat(simd, MOST_RISE);
                for &change in rises.cells() {
                    rise = change.simd_gt(rise).select(change, rise);
                }
                let keep =
                    length.simd_lt([f64::INFINITY, STALE_START][usize::from(iteration == 1)]);
                for k in 0..rank {
                    let moved = self.mode[(k, 0)] + step[(k, 0)] * MOST_RISE / rise;
                    self.mode[(k, 0)] = keep.select(moved, splat(simd, 0.0));
                }
            }
            self.mode.store(start);
        });
    }
}
