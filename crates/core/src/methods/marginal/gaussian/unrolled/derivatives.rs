//! From the averages over the points to the score and the information, by the equations of
//! `docs/methods/marginal.md`.

use super::{Unrolled, small::*};
use crate::{
    methods::marginal::{
        gaussian::{louis::pivot_reciprocal, points::WeightedPoints, table::dot},
        integral::Integral,
    },
    numerics::lanes::*,
};

/// A score's regression on ∇h.
#[derive(Clone, Copy)]
pub(super) struct Regression<S: Simd, const R: usize> {
    /// K of (9), and the score's covariance with ∇h.
    coefficients: Column<S, R>,
    covariance: Column<S, R>,
    /// The covariance of its residual with ∇h.
    left: Column<S, R>,
}

impl<S: Simd, const R: usize> Regression<S, R> {
    #[inline(always)]
    fn new(coefficients: Column<S, R>, covariance: Column<S, R>, of_slopes: &Square<S, R>) -> Self {
        let left = plus(
            covariance,
            splat(covariance[0].simd, 1.0),
            &symmetric_times(of_slopes, &coefficients),
        );
        Self {
            coefficients,
            covariance,
            left,
        }
    }

    /// The covariance of two residuals, from that of their scores.
    #[inline(always)]
    fn with(&self, other: &Self, of_scores: Lanes<S>) -> Lanes<S> {
        of_scores
            + inner(&self.coefficients, &other.left)
            + inner(&other.coefficients, &self.covariance)
    }
}

impl<S: Simd, const R: usize> Unrolled<S, R> {
    /// (5) to (7).
    #[inline(always)]
    pub(super) fn write_gradient(&self, integral: &mut Integral) {
        let (whitener, mut stein) = (&self.whitener, zeros::<S, R>(self.simd));
        for &(a, b) in lower::<R>() {
            stein[a][b] =
                (times(whitener, &self.moments.standard_slopes[a])[b] + f64::from(a == b)) * 0.5;
        }
        let mut adjoint = stein;
        for a in 0..R {
            let mut column = whitener[0];
            for b in 0..R {
                column[b] = whitener[b][a];
            }
            adjoint[a] = transposed_times(whitener, &symmetric_times(&stein, &column));
        }
        let mut mode_slope = self.moments.slopes;
        for (group, &risk) in self.groups.iter().zip(&self.risks) {
            let form = inner(&group.loadings, &symmetric_times(&adjoint, &group.loadings));
            mode_slope = plus(mode_slope, -form * risk * group.exposure, &group.loadings);
        }
        let mode_adjoint = transposed_times(whitener, &times(whitener, &mode_slope));
        let mut gradient = self.moments.scores;
        for (number, (group, moments)) in self.groups.iter().zip(&self.group_moments).enumerate() {
            let risk = self.risks[number];
            let adjoint_loadings = symmetric_times(&adjoint, &group.loadings);
            let correction =
                inner(&group.loadings, &adjoint_loadings) + inner(&group.loadings, &mode_adjoint);
            store(
                fma(risk, correction, moments.mean),
                &mut integral.weights,
                self.start + number * LANES,
            );
            let expected = group.exposure * risk;
            for &(a, b) in lower::<R>() {
                let moved = correction * self.mode[b] + adjoint_loadings[b] * 2.0;
                let following = (group.events - expected) * mode_adjoint[b] - expected * moved;
                gradient[a][b] = fma(group.design[a], following, gradient[a][b]);
            }
        }
        for (sum, &(a, b)) in integral.gradient.iter_mut().zip(&self.entries) {
            *sum += total(gradient[a][b]);
        }
    }

    /// K for each entry of L, from the mode.
    #[inline(always)]
    fn coefficients_at_mode(&self) -> [[Column<S, R>; R]; R] {
        let (mut coupling, mut residuals) = (zeros::<S, R>(self.simd), self.event_design);
        for (group, &risk) in self.groups.iter().zip(&self.risks) {
            for a in 0..R {
                let expected = group.exposure * risk * group.design[a];
                coupling[a] = plus(coupling[a], expected, &group.loadings);
                residuals[a] -= expected;
            }
        }
        let mut coefficients = [coupling; R];
        for &(a, b) in lower::<R>() {
            let mut gradient = plus(zeros(self.simd)[0], -self.mode[b], &coupling[a]);
            gradient[b] += residuals[a];
            coefficients[a][b] =
                transposed_times(&self.whitener, &times(&self.whitener, &gradient));
        }
        coefficients
    }

    /// (8) to (11).
    #[inline(always)]
    pub(super) fn write_information(
        &mut self,
        points: &WeightedPoints<S>,
        sampled: bool,
        integral: &mut Integral,
    ) {
        let (simd, moments, square) = (self.simd, &self.moments, zeros::<S, R>(self.simd));
        let correction = points.covariance_correction(sampled);
        // Σ A·z·zᵀ times the averages of exp η, of u·exp η and of u·uᵀ·exp η; and E r.
        let (mut within, mut by_latent, mut by_squares) = (square, [square; R], [[square; R]; R]);
        let mut residuals = self.event_design;
        for (number, (group, own)) in self.groups.iter().zip(&self.group_moments).enumerate() {
            let weight = load(simd, &integral.weights, self.start + number * LANES);
            residuals = plus(residuals, -group.exposure * weight, &group.design);
            for &(a, b) in lower::<R>() {
                let product = group.exposure * group.design[a] * group.design[b];
                within[a][b] = fma(product, own.mean, within[a][b]);
                by_latent[a][b] = plus(by_latent[a][b], product, &own.latent);
                for &(c, d) in lower::<R>() {
                    by_squares[a][b][c][d] =
                        fma(product, own.squares[c][d], by_squares[a][b][c][d]);
                }
            }
        }
        let (mut coupling, mut curvature) = (square, square);
        for &(a, b) in lower::<R>() {
            (within[b][a], by_latent[b][a], by_squares[b][a]) =
                (within[a][b], by_latent[a][b], by_squares[a][b]);
        }
        for a in 0..R {
            coupling[a] = transposed_times(&self.factor, &within[a]);
        }
        for &(a, b) in lower::<R>() {
            for c in a..R {
                curvature[a][b] = fma(self.factor[c][a], coupling[c][b], curvature[a][b]);
            }
        }
        let whitener = whitener(&curvature);
        for a in 0..R {
            let explained = times(&whitener, &coupling[a]);
            integral.add_precisions(
                self.effects[a],
                within[a][a] - inner(&explained, &explained),
            );
        }

        let mut of_slopes = moments.slope_squares;
        for &(a, b) in lower::<R>() {
            of_slopes[a][b] -= moments.slopes[a] * moments.slopes[b];
        }
        let at_mode = if sampled {
            self.coefficients_at_mode()
        } else {
            [square; R]
        };
        let (mut linear, mut misfit) = ([square; R], [square; R]);
        let mut scores = [[Regression::new(square[0], square[0], &square); R]; R];
        for &(a, b) in lower::<R>() {
            let mut gradient = square[0];
            for c in 0..R {
                gradient[c] = -by_latent[a][c][b];
            }
            gradient = transposed_times(&self.factor, &gradient);
            gradient[b] += residuals[a];
            linear[a][b] = times(&whitener, &gradient);
            let mut coefficients = transposed_times(&whitener, &linear[a][b]);
            if sampled {
                let mut distance = plus(at_mode[a][b], splat(simd, -1.0), &coefficients);
                for c in (0..R).rev() {
                    misfit[a][b][c] = distance[c] / whitener[c][c];
                    distance = plus(distance, -misfit[a][b][c], &whitener[c]);
                }
                coefficients = at_mode[a][b];
            }
            let covariance = plus(
                moments.score_slopes[a][b],
                -moments.scores[a][b],
                &moments.slopes,
            );
            scores[a][b] = Regression::new(coefficients, covariance, &of_slopes);
        }
        for (row, &first) in self.entries.iter().enumerate() {
            for (column, &second) in self.entries[..=row].iter().enumerate() {
                let ((a, b), (c, d)) = (first.max(second), first.min(second));
                let of_scores =
                    moments.score_squares[a][b][c][d] - moments.scores[a][b] * moments.scores[c][d];
                let missing = scores[a][b].with(&scores[c][d], of_scores) * correction
                    + inner(&linear[a][b], &linear[c][d])
                    - inner(&misfit[a][b], &misfit[c][d]);
                integral.information[(row, column)] +=
                    total(by_squares[a][c][b.max(d)][b.min(d)] - missing);
            }
        }

        // A row for each landmark: its risks times the weights; its factor at each landmark.
        let (marks, [weighted_risks, factors]) =
            (self.landmarks.min(self.groups.len()), &mut self.spares);
        weighted_risks.reshape(marks, points.len());
        factors.reshape(marks + 1, marks);
        self.marks.clear();
        for (number, (group, own)) in self.groups.iter().zip(&self.group_moments).enumerate() {
            let (slot, risks) = (self.start + number * LANES, points.risk.row(number));
            store(own.mean, &mut integral.plain_weights, slot);
            let own_linear = times(&whitener, &plus(square[0], -own.mean, &group.loadings));
            for k in 0..R {
                store(own_linear[k], &mut integral.factors[k], slot);
            }
            let minus_slopes = plus(
                own.latent,
                splat(simd, -1.0),
                &transposed_times(&self.factor, &own.residuals),
            );
            let covariance = plus(minus_slopes, own.mean, &moments.slopes);
            let regression = Regression::new(
                transposed_times(&whitener, &own_linear),
                covariance,
                &of_slopes,
            );
            for (cross, &(a, b)) in integral.cross.iter_mut().zip(&self.entries) {
                let of_scores = own.mean * moments.scores[a][b] - own.scores[a][b];
                let missing = scores[a][b].with(&regression, of_scores) * correction
                    + inner(&linear[a][b], &own_linear);
                store(group.design[a] * own.latent[b] - missing, cross, slot);
            }
            if number < marks {
                self.marks.push(regression);
                for ((cell, &risk), &weight) in weighted_risks
                    .row_mut(number)
                    .iter_mut()
                    .zip(risks)
                    .zip(points.weights.cells())
                {
                    *cell = risk * weight;
                }
            }
            // Cholesky's method. The diagonal holds reciprocals, and the last row any other group.
            let row = number.min(marks);
            for (mark, landmark) in self.marks.iter().enumerate() {
                let of_scores = dot(simd, weighted_risks.row(mark), risks)
                    - self.group_moments[mark].mean * own.mean;
                let whole = landmark.with(&regression, of_scores) * correction;
                let rest = whole - dot(simd, &factors.row(mark)[..mark], &factors.row(row)[..mark]);
                if mark == number {
                    factors[(mark, mark)] = pivot_reciprocal(rest, whole, own.mean);
                }
                let factor = rest * factors[(mark, mark)];
                if mark != number {
                    factors[(row, mark)] = factor;
                }
                store(factor, &mut integral.factors[R + mark], slot);
            }
        }
    }
}
