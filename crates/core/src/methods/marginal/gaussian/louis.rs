//! Second derivatives, by Louis' formula: complete information less the scores' covariance.
//!
//! In a large cluster the two terms nearly cancel. So each score s is split into its regression on
//! ∇h and a small residual. By Stein's identity the regression's covariance is Bᵀ·H̄⁻¹·B, with
//! B = E ∇s and H̄ = E(−∇²h), which cancels against the complete information without noise.
//!
//! The equations are those of `docs/methods/marginal.md`.

use super::{
    integrand::Integrand,
    points::WeightedPoints,
    score::Score,
    table::{Table, dot, kernel, multiply},
};
use crate::{methods::marginal::integral::Integral, numerics::lanes::*};

/// A landmark's pivot is rounding if it is below these shares of its residual variance and of its
/// squared mean.
const ROUNDING: [f64; 2] = [1e-8, 1e-14];

/// Scores are listed by entry of L, then by group.
pub(super) struct Louis<S: Simd> {
    /// How many groups are landmarks, at most.
    pub landmarks: usize,
    /// By group: the average of exp η, and that of a gap's `variance`.
    means: Table<S>,
    variances: Table<S>,
    /// By group: the averages of its derivative by η times 1, each u, and each product of two.
    moments: Table<S>,
    /// The complete information between each entry of L and each exposure.
    cross: Table<S>,
    /// C̄⁻¹, where C̄·C̄ᵀ = H̄.
    whitener: Table<S>,
    /// C̄⁻¹·B, by score.
    linear: Table<S>,
    /// Of each score's regression on ∇h.
    coefficients: Table<S>,
    /// By entry of L: C̄ᵀ times the distance of its coefficients from H̄⁻¹·B.
    misfit: Table<S>,
    /// Of the residuals: the entries' and the landmarks' with all.
    covariance: Table<S>,
    spares: [Table<S>; 7],
}

/// 1/√`rest`, or 0 where that is only what rounding left of a landmark's `whole` variance.
#[inline(always)]
pub(super) fn pivot_reciprocal<S: Simd>(
    rest: Lanes<S>,
    whole: Lanes<S>,
    mean: Lanes<S>,
) -> Lanes<S> {
    let clear = rest.simd_gt(whole * ROUNDING[0] + mean * mean * ROUNDING[1]);
    clear.select(splat(rest.simd, 1.0) / rest.sqrt(), splat(rest.simd, 0.0))
}

/// The row of `moments` that holds the product of u's entries `k` and `l`.
fn product_row(rank: usize, k: usize, l: usize) -> usize {
    let (high, low) = (k.max(l), k.min(l));
    1 + rank + high * (high + 1) / 2 + low
}

impl<S: Simd> Louis<S> {
    pub fn new(simd: S) -> Self {
        Self {
            landmarks: 0,
            means: Table::new(simd),
            variances: Table::new(simd),
            moments: Table::new(simd),
            cross: Table::new(simd),
            whitener: Table::new(simd),
            linear: Table::new(simd),
            coefficients: Table::new(simd),
            misfit: Table::new(simd),
            covariance: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    /// Writes the batch's share of `integral` from slot `start` on. `sampled` corrects the
    /// covariance for having been taken about a chain's own mean.
    pub fn add_to(
        &mut self,
        (integrand, points, score): (&Integrand<S>, &WeightedPoints<S>, &Score<S>),
        entries: &[(usize, usize)],
        sampled: bool,
        start: usize,
        integral: &mut Integral,
    ) {
        self.average(integrand, points, entries);
        self.regress(integrand, entries, start, integral);
        if sampled {
            self.regress_at_mode(integrand, entries);
        }
        self.cover_residuals(integrand, points, score, sampled);
        self.write(integrand, entries, start, integral);
    }

    /// The averages that the complete information of (8) needs.
    #[inline(never)]
    fn average(
        &mut self,
        integrand: &Integrand<S>,
        points: &WeightedPoints<S>,
        entries: &[(usize, usize)],
    ) {
        kernel!(integrand.simd, {
            let (rank, [weighted_latent, basis, ..]) = (integrand.rank(), &mut self.spares);
            basis.reshape(product_row(rank, rank, 0), points.len());
            weighted_latent.weighted(&points.latent, points.weights.cells());
            basis.row_mut(0).copy_from_slice(points.weights.cells());
            for k in 0..rank {
                basis.row_mut(1 + k).copy_from_slice(weighted_latent.row(k));
                for l in 0..=k {
                    let products = basis.row_mut(product_row(rank, k, l));
                    multiply(products, weighted_latent.row(k), points.latent.row(l));
                }
            }
            self.means.inner(&points.weights, &points.risk);
            self.variances.reshape(0, 0);
            match integrand.gap_terms() {
                None => self.moments.inner(basis, &points.risk),
                Some([rises, variances]) => {
                    self.moments.inner(basis, rises);
                    self.variances.inner(&points.weights, variances);
                }
            }
            self.cross.reshape(entries.len(), integrand.groups());
            for (entry, &(effect, k)) in entries.iter().enumerate() {
                let cross = self.cross.row_mut(entry);
                multiply(cross, integrand.design.row(effect), self.moments.row(1 + k));
            }
        });
    }

    /// H̄, B and the coefficients of (9); and the precisions of (11).
    #[inline(never)]
    fn regress(
        &mut self,
        integrand: &Integrand<S>,
        entries: &[(usize, usize)],
        start: usize,
        integral: &mut Integral,
    ) {
        kernel!(integrand.simd, {
            let Integrand {
                design,
                loadings,
                exposed_design,
                exposed_loadings,
                ..
            } = integrand;
            let (simd, rank, count) = (integrand.simd, integrand.rank(), entries.len());
            let [
                expected_loadings,
                curvature,
                coupling,
                explained,
                expected_design,
                weights,
                gradients,
            ] = &mut self.spares;
            expected_loadings.weighted(exposed_loadings, self.moments.row(0));
            curvature.inner(expected_loadings, loadings);
            self.whitener.whitener(curvature);

            coupling.inner(expected_loadings, design);
            explained.product(&self.whitener, coupling);
            expected_design.weighted(exposed_design, self.moments.row(0));
            for effect in 0..design.rows {
                let mut precision = dot(simd, expected_design.row(effect), design.row(effect));
                for k in 0..rank {
                    precision -= explained[(k, effect)] * explained[(k, effect)];
                }
                integral.add_precisions(effect, precision);
            }

            // E r is a small difference that nothing here cancels, so it takes the corrected weights.
            weights.load(1, design.width, &integral.weights[start..]);
            gradients.reshape(rank, count + design.width);
            for l in 0..rank {
                for (entry, &(effect, k)) in entries.iter().enumerate() {
                    gradients[(l, entry)] =
                        -dot(simd, exposed_loadings.row(l), self.cross.row(entry));
                    if k == l {
                        gradients[(l, entry)] += integrand.event_design[(effect, 0)]
                            - dot(simd, exposed_design.row(effect), weights.cells());
                    }
                }
                for group in 0..design.width {
                    gradients[(l, count + group)] =
                        -self.moments[(0, group)] * loadings[(l, group)];
                }
            }
            self.linear.product(&self.whitener, gradients);
            self.coefficients
                .transposed_product(&self.whitener, &self.linear);
        });
    }

    /// Coefficients fitted to a short chain would explain too much of it. (10) holds for any, less
    /// their misfit, so the entries of L take theirs from the mode.
    #[inline(never)]
    fn regress_at_mode(&mut self, integrand: &Integrand<S>, entries: &[(usize, usize)]) {
        kernel!(integrand.simd, {
            let (simd, rank, risk) = (integrand.simd, integrand.rank(), integrand.risk.cells());
            let [
                expected_loadings,
                coupling,
                gradients,
                whitened,
                at_mode,
                ..,
            ] = &mut self.spares;
            expected_loadings.weighted(&integrand.exposed_loadings, integrand.rises.row(0));
            coupling.inner(expected_loadings, &integrand.design);
            gradients.reshape(rank, entries.len());
            for (entry, &(effect, k)) in entries.iter().enumerate() {
                for l in 0..rank {
                    gradients[(l, entry)] = -coupling[(l, effect)] * integrand.mode[(k, 0)];
                }
                let expected = dot(simd, integrand.exposed_design.row(effect), risk);
                gradients[(k, entry)] += integrand.event_design[(effect, 0)] - expected;
            }
            whitened.product(&integrand.whitener, gradients);
            at_mode.transposed_product(&integrand.whitener, whitened);
            self.misfit.reshape(rank, entries.len());
            for entry in 0..entries.len() {
                for k in (0..rank).rev() {
                    let mut distance = at_mode[(k, entry)] - self.coefficients[(k, entry)];
                    self.coefficients[(k, entry)] = at_mode[(k, entry)];
                    for l in k + 1..rank {
                        distance -= self.whitener[(l, k)] * self.misfit[(l, entry)];
                    }
                    self.misfit[(k, entry)] = distance / self.whitener[(k, k)];
                }
            }
        });
    }

    /// The last two terms of (10).
    #[inline(never)]
    fn cover_residuals(
        &mut self,
        integrand: &Integrand<S>,
        points: &WeightedPoints<S>,
        score: &Score<S>,
        sampled: bool,
    ) {
        kernel!(integrand.simd, {
            let (simd, count, weights) =
                (integrand.simd, score.by_entry.rows, points.weights.cells());
            let [residuals, weighted_residuals, misfit_products, ..] = &mut self.spares;
            residuals.transposed_product(&self.coefficients, &score.slopes);
            let (by_entry, by_group) = residuals.cells_mut().split_at_mut(count * points.len());
            for (residual, &value) in by_entry.iter_mut().zip(score.by_entry.cells()) {
                *residual += value;
            }
            for (residual, &risk) in by_group.iter_mut().zip(points.risk.cells()) {
                *residual -= risk;
            }
            let correction = points.covariance_correction(sampled);
            // Centring one side of a covariance is enough.
            let marks = integrand.groups().min(self.landmarks);
            weighted_residuals.reshape(count + marks, points.len());
            for row in 0..count + marks {
                let mean = dot(simd, weights, residuals.row(row));
                let cells = weighted_residuals.row_mut(row).iter_mut();
                for ((weighted, residual), &weight) in
                    cells.zip(residuals.row_mut(row)).zip(weights)
                {
                    *residual -= mean;
                    *weighted = *residual * weight * correction;
                }
            }
            self.covariance.inner(weighted_residuals, residuals);
            if sampled {
                misfit_products.transposed_product(&self.misfit, &self.misfit);
                for entry in 0..count {
                    for other in 0..count {
                        self.covariance[(entry, other)] -= misfit_products[(entry, other)];
                    }
                }
            }
        });
    }

    /// (8), in the form that [`Integral`] holds.
    #[inline(never)]
    fn write(
        &mut self,
        integrand: &Integrand<S>,
        entries: &[(usize, usize)],
        start: usize,
        integral: &mut Integral,
    ) {
        kernel!(integrand.simd, {
            let (rank, count) = (integrand.rank(), entries.len());
            let (covariance, [pivot_reciprocals, ..]) = (&mut self.covariance, &mut self.spares);
            for (entry, &(effect, k)) in entries.iter().enumerate() {
                for other in 0..count + integrand.groups() {
                    for l in 0..rank {
                        covariance[(entry, other)] +=
                            self.linear[(l, entry)] * self.linear[(l, other)];
                    }
                }
                for (other, &(other_effect, l)) in entries[..=entry].iter().enumerate() {
                    let mut information = -covariance[(entry, other)];
                    let exposed = integrand.exposed_design.row(effect).iter();
                    let designs = exposed.zip(integrand.design.row(other_effect));
                    for ((&a, &b), &moment) in
                        designs.zip(self.moments.row(product_row(rank, k, l)))
                    {
                        information += a * b * moment;
                    }
                    integral.information[(entry, other)] += total(information);
                }
            }
            // The groups' residual covariance is factored by Cholesky's method, stopped after the
            // landmarks' columns; it is exact when every group is a landmark.
            let marks = covariance.rows - count;
            pivot_reciprocals.reshape(1, marks);
            for group in 0..integrand.groups() {
                let (slot, column, mean) =
                    (start + group * LANES, count + group, self.means[(0, group)]);
                store(mean, &mut integral.plain_weights, slot);
                if let Some(&variance) = self.variances.cells().get(group) {
                    store(variance, &mut integral.within.variances, slot);
                }
                for (entry, cross) in integral.cross.iter_mut().enumerate() {
                    let observed = self.cross[(entry, group)] - covariance[(entry, column)];
                    store(observed, cross, slot);
                }
                for k in 0..rank {
                    store(self.linear[(k, column)], &mut integral.factors[k], slot);
                }
                for mark in 0..marks.min(group + 1) {
                    let whole = covariance[(count + mark, column)];
                    let mut rest = whole;
                    for earlier in count..count + mark {
                        rest -= covariance[(earlier, column)] * covariance[(earlier, count + mark)];
                    }
                    if mark == group {
                        pivot_reciprocals[(0, mark)] = pivot_reciprocal(rest, whole, mean);
                    }
                    let factor = rest * pivot_reciprocals[(0, mark)];
                    covariance[(count + mark, column)] = factor;
                    store(factor, &mut integral.factors[rank + mark], slot);
                }
            }
        });
    }
}
