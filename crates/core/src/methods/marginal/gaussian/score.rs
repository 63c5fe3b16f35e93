//! First derivatives, by Fisher's identity with the points following the mode and its curvature.
//!
//! With the points held still, the derivatives are averages of those of h. Letting them follow
//! adds terms in E ∇h and E(v·∇hᵀ), which Stein's identities fix. For a quadrature rule those terms
//! make the result the exact derivative of the rule's value, even with one node. For a chain they
//! have mean 0, and are control variates that cancel the linear and quadratic noise.
//!
//! The equations are those of `docs/methods/marginal.md`.

use super::{
    integrand::Integrand,
    points::WeightedPoints,
    table::{Table, dot, kernel, multiply},
};
use crate::{methods::marginal::integral::Integral, numerics::lanes::*};

/// The complete-data scores at each point.
pub(super) struct Score<S: Simd> {
    /// ∇h, by point.
    pub slopes: Table<S>,
    /// The derivative of h by each entry of L, by point.
    pub by_entry: Table<S>,
    spares: [Table<S>; 8],
}

impl<S: Simd> Score<S> {
    pub fn new(simd: S) -> Self {
        Self {
            slopes: Table::new(simd),
            by_entry: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    /// The terms that (4) averages.
    #[inline(never)]
    pub fn at_points(
        &mut self,
        integrand: &Integrand<S>,
        points: &WeightedPoints<S>,
        entries: &[(usize, usize)],
    ) {
        kernel!(integrand.simd, {
            let [residuals, ..] = &mut self.spares;
            residuals.product(&integrand.exposed_design, &points.risk);
            for effect in 0..residuals.rows {
                let events = integrand.event_design[(effect, 0)];
                for cell in residuals.row_mut(effect) {
                    *cell = events - *cell;
                }
            }
            self.slopes.transposed_product(&integrand.factor, residuals);
            for (slope, &u) in self
                .slopes
                .cells_mut()
                .iter_mut()
                .zip(points.latent.cells())
            {
                *slope -= u;
            }
            self.by_entry.reshape(entries.len(), points.len());
            for (entry, &(effect, k)) in entries.iter().enumerate() {
                let score = self.by_entry.row_mut(entry);
                multiply(score, residuals.row(effect), points.latent.row(k));
            }
        });
    }

    /// Writes the batch's `weights` from slot `start` on, and adds to the gradient: (6) and (7).
    #[inline(never)]
    pub fn add_to(
        &mut self,
        integrand: &Integrand<S>,
        points: &mut WeightedPoints<S>,
        entries: &[(usize, usize)],
        start: usize,
        integral: &mut Integral,
    ) {
        kernel!(integrand.simd, {
            let Integrand {
                loadings,
                whitener,
                risk,
                rises,
                mode,
                ..
            } = integrand;
            let (simd, rank, groups) = (integrand.simd, integrand.rank(), integrand.groups());
            // N, N·z̃, z̃ᵀN·z̃ times exp η; H·a and a; a·z̃; the bracket of (7).
            let [
                curvature_adjoint,
                adjoint_loadings,
                forms,
                mode_slope,
                whitened,
                mode_adjoint,
                through_mode,
                following,
            ] = &mut self.spares;
            points.curvature_adjoint(&self.slopes, whitener, curvature_adjoint);
            let weights = points.weights.cells();
            adjoint_loadings.product(curvature_adjoint, loadings);
            forms.reshape(1, groups);
            for group in 0..groups {
                let mut form = splat(simd, 0.0);
                for k in 0..rank {
                    form += loadings[(k, group)] * adjoint_loadings[(k, group)];
                }
                forms[(0, group)] = form * rises[(1, group)];
            }
            mode_slope.reshape(rank, 1);
            for k in 0..rank {
                let through_curvature = dot(simd, forms.cells(), integrand.exposed_loadings.row(k));
                mode_slope[(k, 0)] = dot(simd, weights, self.slopes.row(k)) - through_curvature;
            }
            whitened.product(whitener, mode_slope);
            mode_adjoint.transposed_product(whitener, whitened);
            through_mode.transposed_product(mode_adjoint, loadings);
            following.reshape(rank, groups);
            for group in 0..groups {
                let (exposure, rise) = (integrand.exposure[(0, group)], rises[(0, group)]);
                let correction = forms[(0, group)] + through_mode[(0, group)] * rise;
                let weight = dot(simd, weights, points.risk.row(group)) + correction;
                store(weight, &mut integral.weights, start + group * LANES);
                let residual = integrand.events[(0, group)] - exposure * risk[(0, group)];
                for k in 0..rank {
                    let moved =
                        correction * mode[(k, 0)] + adjoint_loadings[(k, group)] * rise * 2.0;
                    following[(k, group)] = residual * mode_adjoint[(k, 0)] - exposure * moved;
                }
            }
            for (entry, &(effect, k)) in entries.iter().enumerate() {
                let following = dot(simd, integrand.design.row(effect), following.row(k));
                integral.gradient[entry] +=
                    total(dot(simd, weights, self.by_entry.row(entry)) + following);
            }
        });
    }
}
