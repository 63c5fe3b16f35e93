//! The passes over the points.

use super::{Unrolled, small::*};
use crate::{
    methods::marginal::gaussian::{
        points::WeightedPoints,
        table::{Table, exponentiate, kernel},
    },
    numerics::lanes::*,
};

/// The averages over the points of exp η, alone and times u, u·uᵀ, r and r·uᵀ.
#[derive(Clone, Copy)]
pub(super) struct GroupMoments<S: Simd, const R: usize> {
    pub mean: Lanes<S>,
    pub latent: Column<S, R>,
    pub squares: Square<S, R>,
    pub residuals: Column<S, R>,
    pub scores: Square<S, R>,
}

/// The averages over the points of ∇h and of the scores r·uᵀ, and of their products.
#[derive(Clone, Copy)]
pub(super) struct Moments<S: Simd, const R: usize> {
    pub slopes: Column<S, R>,
    pub scores: Square<S, R>,
    /// v·∇hᵀ, and ∇h·∇hᵀ.
    pub standard_slopes: Square<S, R>,
    pub slope_squares: Square<S, R>,
    /// By score: its products with ∇h, and with each score.
    pub score_slopes: [[Column<S, R>; R]; R],
    pub score_squares: [[Square<S, R>; R]; R],
}

impl<S: Simd, const R: usize> Moments<S, R> {
    #[inline(always)]
    pub fn zeros(simd: S) -> Self {
        let square = zeros(simd);
        Self {
            slopes: square[0],
            scores: square,
            standard_slopes: square,
            slope_squares: square,
            score_slopes: [square; R],
            score_squares: [[square; R]; R],
        }
    }
}

impl<S: Simd, const R: usize> Unrolled<S, R> {
    /// Fills u, and the terms of h(u) and of r that have no exp η.
    #[inline(always)]
    pub(super) fn locate(&mut self, points: &mut WeightedPoints<S>) {
        let (count, standard) = (points.len(), rows::<S, R>(&points.standard));
        let event_loadings = transposed_times(&self.factor, &self.event_design);
        let (latents, residuals) = (points.latent.cells_mut(), self.residuals.cells_mut());
        for (point, density) in points.density.cells_mut().iter_mut().enumerate() {
            let mut latent = transposed_times(&self.whitener, &at(&standard, point));
            for k in 0..R {
                latent[k] += self.mode[k];
                latents[k * count + point] = latent[k];
                residuals[k * count + point] = self.event_design[k];
            }
            let halved = plus(event_loadings, splat(self.simd, -0.5), &latent);
            *density = inner(&halved, &latent);
        }
    }

    /// Fills the risks of `N` groups from `first` on, and takes their expected events from h(u) and
    /// from r.
    #[inline(always)]
    pub(super) fn expose<const N: usize>(&mut self, first: usize, points: &mut WeightedPoints<S>) {
        let (count, groups) = (points.len(), &self.groups[first..][..N]);
        let mut exposed = [[groups[0].exposure; R]; N];
        for (number, group) in groups.iter().enumerate() {
            let risks = points.risk.row_mut(first + number);
            match points.nodes {
                Some(nodes) => {
                    let slopes = times(&self.whitener, &group.loadings);
                    let line = &points.standard.row(0)[..nodes];
                    fill_on_grid(
                        risks,
                        self.risks[first + number],
                        slopes,
                        line,
                        &mut self.spares[0],
                    );
                }
                None => {
                    let latent = rows::<S, R>(&points.latent);
                    for (point, predictor) in risks.iter_mut().enumerate() {
                        *predictor = inner(&group.loadings, &at(&latent, point));
                    }
                }
            }
            for k in 0..R {
                exposed[number][k] = -group.exposure * group.design[k];
            }
        }
        let risks = &mut points.risk.cells_mut()[first * count..][..N * count];
        if points.nodes.is_none() {
            exponentiate(risks);
        }
        let residuals = &mut self.residuals.cells_mut()[..R * count];
        for (point, density) in points.density.cells_mut()[..count].iter_mut().enumerate() {
            let (mut sum, mut residual) = (*density, [*density; R]);
            for k in 0..R {
                residual[k] = residuals[k * count + point];
            }
            for number in 0..N {
                let risk = risks[number * count + point];
                sum = fma(-groups[number].exposure, risk, sum);
                residual = plus(residual, risk, &exposed[number]);
            }
            *density = sum;
            for k in 0..R {
                residuals[k * count + point] = residual[k];
            }
        }
    }

    #[inline(never)]
    pub(super) fn average(&mut self, points: &WeightedPoints<S>) {
        kernel!(self.simd, {
            let (simd, weights) = (self.simd, points.weights.cells());
            let (standard, latent, residuals) = (
                rows::<S, R>(&points.standard),
                rows::<S, R>(&points.latent),
                rows::<S, R>(&self.residuals),
            );
            let mut sums = Moments::<S, R>::zeros(simd);
            for (point, &weight) in weights.iter().enumerate() {
                let (v, u, r) = (
                    at(&standard, point),
                    at(&latent, point),
                    at(&residuals, point),
                );
                let (mut slope, mut scores) =
                    (transposed_times(&self.factor, &r), zeros::<S, R>(simd));
                for a in 0..R {
                    slope[a] -= u[a];
                }
                for a in 0..R {
                    let weighted = weight * slope[a];
                    sums.slopes[a] += weighted;
                    for b in 0..R {
                        sums.standard_slopes[b][a] =
                            fma(weighted, v[b], sums.standard_slopes[b][a]);
                    }
                    for b in 0..a + 1 {
                        sums.slope_squares[a][b] =
                            fma(weighted, slope[b], sums.slope_squares[a][b]);
                        scores[a][b] = r[a] * u[b];
                    }
                }
                for &(a, b) in lower::<R>() {
                    let weighted = weight * scores[a][b];
                    sums.scores[a][b] += weighted;
                    for c in 0..R {
                        sums.score_slopes[a][b][c] =
                            fma(weighted, slope[c], sums.score_slopes[a][b][c]);
                    }
                    for &(c, d) in lower::<R>() {
                        if (c, d) <= (a, b) {
                            sums.score_squares[a][b][c][d] =
                                fma(weighted, scores[c][d], sums.score_squares[a][b][c][d]);
                        }
                    }
                }
            }
            self.moments = sums;

            self.group_moments.clear();
            for group in 0..self.groups.len() {
                let square = zeros::<S, R>(simd);
                let mut sums = GroupMoments {
                    mean: square[0][0],
                    latent: square[0],
                    squares: square,
                    residuals: square[0],
                    scores: square,
                };
                for (point, (&weight, &risk)) in
                    weights.iter().zip(points.risk.row(group)).enumerate()
                {
                    let (weighted, u, r) =
                        (weight * risk, at(&latent, point), at(&residuals, point));
                    sums.mean += weighted;
                    for b in 0..R {
                        let weighted_latent = weighted * u[b];
                        sums.latent[b] += weighted_latent;
                        sums.residuals[b] = fma(weighted, r[b], sums.residuals[b]);
                        for a in b..R {
                            sums.squares[a][b] = fma(weighted_latent, u[a], sums.squares[a][b]);
                            sums.scores[a][b] = fma(weighted_latent, r[a], sums.scores[a][b]);
                        }
                    }
                }
                self.group_moments.push(sums);
            }
        });
    }
}

/// On a grid, exp η is its value `at_mode` times a factor for each dimension, along which η has
/// these `slopes`. Opposite nodes of the `line` have reciprocal factors.
#[inline(always)]
fn fill_on_grid<S: Simd, const R: usize>(
    risks: &mut [Lanes<S>],
    at_mode: Lanes<S>,
    slopes: Column<S, R>,
    line: &[Lanes<S>],
    spare: &mut Table<S>,
) {
    let (nodes, one) = (line.len(), splat(at_mode.simd, 1.0));
    spare.reshape(nodes, R);
    let factors = spare.cells_mut().as_chunks_mut::<R>().0;
    factors[nodes / 2] = [one; R];
    for node in 0..nodes / 2 {
        let mut changes = slopes;
        for k in 0..R {
            changes[k] *= line[node];
        }
        let below = exp_each(changes);
        factors[node] = below;
        for k in 0..R {
            factors[nodes - 1 - node][k] = one / below[k];
        }
    }
    for row in 0..if R == 1 { 1 } else { nodes } {
        let of_row = if R == 1 {
            at_mode
        } else {
            at_mode * factors[row][R - 1]
        };
        for (risk, across) in risks[row * nodes..].iter_mut().zip(&*factors) {
            *risk = of_row * across[0];
        }
    }
}

#[inline(always)]
fn rows<S: Simd, const R: usize>(table: &Table<S>) -> [&[Lanes<S>]; R] {
    let mut rows = [table.row(0); R];
    for row in 1..R {
        rows[row] = table.row(row);
    }
    rows
}

#[inline(always)]
fn at<S: Simd, const R: usize>(rows: &[&[Lanes<S>]; R], point: usize) -> Column<S, R> {
    let mut column = [rows[0][point]; R];
    for row in 1..R {
        column[row] = rows[row][point];
    }
    column
}
