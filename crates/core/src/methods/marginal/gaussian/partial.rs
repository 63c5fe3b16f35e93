//! The partial likelihood of clusters that each have strata of their own: (13) to (15) of
//! `docs/methods/marginal.md`.
//!
//! The full likelihood would have jumps in proportion to the clusters, and an inconsistent Σ. The
//! partial likelihood has none, and is a product over clusters, so it is integrated instead.

use super::{
    Conditional,
    points::WeightedPoints,
    risk_steps::{RiskSteps, Sweep},
    table::{Table, dot, kernel},
};
use crate::{
    methods::marginal::{covariance::Covariance, integral::Integral, layout::Layout},
    numerics::{lanes::*, linalg::Matrix},
};

const MOST_STEPS: usize = 200;
/// A step of Newton's method that moves no η further than this is sure to climb.
const MOST_MOVE: f64 = 0.75;
/// The step in u of the differences that give third derivatives.
const DIFFERENCE: f64 = 1e-6;

/// A column is one of x and then of z, and a parameter one of β and then of L.
pub(super) struct Partial<S: Simd> {
    simd: S,
    batches: Vec<RiskSteps<S>>,
    sweep: Sweep<S>,
    /// The coefficients that have a column. The likelihood says nothing of the others.
    coefficients: Vec<usize>,
    /// By parameter here: its place among all.
    places: Vec<usize>,
    /// The entries of L, with their rows counted among the columns.
    entries: Vec<(usize, usize)>,
    /// L, with a row of zeros for each x.
    factor: Table<S>,
    mode: Table<S>,
    whitener: Table<S>,
    /// G·L at the mode, where G is minus the Hessian by column.
    coupling: Table<S>,
    /// M of (14): how the mode follows each parameter.
    following: Table<S>,
    /// The scores and ∇h, by point.
    scores: Table<S>,
    slopes: Table<S>,
    /// The averages of the gradient by column, and of Jᵀ·G·J.
    mean_gradient: Table<S>,
    complete: Table<S>,
    /// J of (14): the derivative of each column's coefficient by each parameter.
    jacobian: Table<S>,
    spares: [Table<S>; 6],
}

impl<S: Simd> Partial<S> {
    pub fn new(simd: S, batches: Vec<RiskSteps<S>>, coefficients: Vec<usize>) -> Self {
        Self {
            coefficients,
            places: Vec::new(),
            simd,
            batches,
            sweep: Sweep::new(simd),
            entries: Vec::new(),
            factor: Table::new(simd),
            mode: Table::new(simd),
            whitener: Table::new(simd),
            coupling: Table::new(simd),
            following: Table::new(simd),
            scores: Table::new(simd),
            slopes: Table::new(simd),
            mean_gradient: Table::new(simd),
            complete: Table::new(simd),
            jacobian: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    #[inline(never)]
    fn find_mode(&mut self, tolerance: f64) {
        kernel!(self.simd, {
            let [curvature, slope, whitened, step, moves, _] = &mut self.spares;
            for iteration in 1..=MOST_STEPS {
                self.sweep.differentiate(&self.mode);
                self.coupling.product(&self.sweep.information, &self.factor);
                curvature.transposed_product(&self.factor, &self.coupling);
                self.whitener.whitener(curvature);
                slope.transposed_product(&self.factor, &self.sweep.gradient);
                slope.add(splat(self.simd, -1.0), &self.mode);
                whitened.product(&self.whitener, slope);
                let length = dot(self.simd, whitened.cells(), whitened.cells());
                if length.simd_lt(tolerance * tolerance).all_true() || iteration == MOST_STEPS {
                    break;
                }
                step.transposed_product(&self.whitener, whitened);
                moves.transposed_product(step, &self.sweep.loadings);
                let mut furthest = splat(self.simd, MOST_MOVE);
                for cell in moves.cells() {
                    furthest = cell.abs().simd_gt(furthest).select(cell.abs(), furthest);
                }
                self.mode.add(splat(self.simd, MOST_MOVE) / furthest, step);
            }
        });
    }

    /// M, with the sweep at the mode.
    #[inline(never)]
    fn follow_mode(&mut self) {
        kernel!(self.simd, {
            let [turns, whitened, ..] = &mut self.spares;
            let coefficients = self.sweep.coefficients();
            self.jacobian
                .zeros(self.factor.rows, coefficients + self.entries.len());
            add_direct(&mut self.jacobian, &self.entries, &self.mode);
            turns.transposed_product(&self.coupling, &self.jacobian);
            turns.cells_mut().iter_mut().for_each(|cell| *cell = -*cell);
            for (parameter, &(column, k)) in (coefficients..).zip(&self.entries) {
                turns[(k, parameter)] += self.sweep.gradient[(column, 0)];
            }
            whitened.product(&self.whitener, turns);
            self.following.transposed_product(&self.whitener, whitened);
        });
    }

    /// Fills the tables by point, and the averages.
    #[inline(never)]
    fn at_points(&mut self, points: &WeightedPoints<S>) {
        kernel!(self.simd, {
            let [latent, score, slope, half, product, _] = &mut self.spares;
            let (rank, size, minus) = (
                self.following.rows,
                self.following.width,
                splat(self.simd, -1.0),
            );
            self.scores.reshape(size, points.len());
            self.slopes.reshape(rank, points.len());
            self.mean_gradient.zeros(self.factor.rows, 1);
            self.complete.zeros(size, size);
            for (point, &weight) in points.weights.cells().iter().enumerate() {
                latent.take_column(&points.latent, point);
                self.sweep.differentiate(latent);
                self.jacobian.product(&self.factor, &self.following);
                add_direct(&mut self.jacobian, &self.entries, latent);
                score.transposed_product(&self.jacobian, &self.sweep.gradient);
                product.transposed_product(&self.following, latent);
                score.add(minus, product);
                self.scores.set_column(point, score);
                slope.transposed_product(&self.factor, &self.sweep.gradient);
                slope.add(minus, latent);
                self.slopes.set_column(point, slope);
                self.mean_gradient.add(weight, &self.sweep.gradient);
                half.product(&self.sweep.information, &self.jacobian);
                product.transposed_product(&self.jacobian, half);
                self.complete.add(weight, product);
            }
        });
    }
}

/// Adds the part of J that does not go through the mode.
#[inline(always)]
fn add_direct<S: Simd>(jacobian: &mut Table<S>, entries: &[(usize, usize)], latent: &Table<S>) {
    let coefficients = jacobian.width - entries.len();
    (0..coefficients).for_each(|k| jacobian[(k, k)] += 1.0);
    for (parameter, &(column, k)) in (coefficients..).zip(entries) {
        jacobian[(column, parameter)] += latent[(k, 0)];
    }
}

impl<S: Simd> Conditional<S> for Partial<S> {
    fn prepare(
        &mut self,
        layout: &Layout,
        covariance: &Covariance,
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        let (fixed, random) = parameters.split_at(parameters.len() - covariance.entries.len());
        let beta: Vec<f64> = self.coefficients.iter().map(|&k| fixed[k]).collect();
        self.places.clone_from(&self.coefficients);
        self.places.extend(fixed.len()..parameters.len());
        integral.reset(layout, parameters.len(), 0);
        // A unit of information holds the others where they are.
        integral.information.fill_diagonal(1.0);
        self.places
            .iter()
            .for_each(|&place| integral.information[(place, place)] = 0.0);
        let among_columns = |&(effect, k): &(usize, usize)| (beta.len() + effect, k);
        self.entries = covariance.entries.iter().map(among_columns).collect();
        let factor = covariance.working_factor(random);
        self.factor.repeat(&factor.insert_rows(0, beta.len(), 0.0));
        let (size, effects) = (self.factor.rows, covariance.pattern.effects);
        let mut basis = Matrix::identity(size, size);
        basis
            .view_mut((beta.len(), beta.len()), (effects, effects))
            .copy_from(&covariance.basis);
        self.sweep.prepare(&beta, &basis);
    }

    fn centre(&mut self, _: &Layout, _: &[f64], number: usize, start: &mut [f64], tolerance: f64) {
        self.sweep.load(&self.batches[number], &self.factor);
        self.mode.load(self.factor.width, 1, start);
        self.find_mode(tolerance);
        self.mode.store(start);
        self.follow_mode();
    }

    fn laplace(&self) -> (&Table<S>, &Table<S>) {
        (&self.mode, &self.whitener)
    }

    fn evaluate(&mut self, points: &mut WeightedPoints<S>) {
        points.place_about(&self.mode, &self.whitener);
        kernel!(self.simd, {
            let [latent, ..] = &mut self.spares;
            points.density.reshape(1, points.len());
            for point in 0..points.len() {
                latent.take_column(&points.latent, point);
                let prior = dot(self.simd, latent.cells(), latent.cells()) * 0.5;
                points.density[(0, point)] = self.sweep.value(latent) - prior;
            }
        });
    }

    /// (15).
    fn add_gradient(&mut self, points: &mut WeightedPoints<S>, integral: &mut Integral) {
        self.at_points(points);
        kernel!(self.simd, {
            let (simd, [adjoint, directions, latent, direction, change, third]) =
                (self.simd, &mut self.spares);
            points.curvature_adjoint(&self.slopes, &self.whitener, adjoint);
            directions.product(&self.factor, adjoint);
            third.zeros(self.factor.rows, 1);
            for k in 0..self.mode.rows {
                direction.take_column(directions, k);
                for side in [-1.0, 1.0] {
                    latent.take_column(&self.mode, 0);
                    latent[(k, 0)] += side * DIFFERENCE;
                    self.sweep.differentiate(latent);
                    change.product(&self.sweep.information, direction);
                    third.add(splat(simd, side / (2.0 * DIFFERENCE)), change);
                }
            }
            self.jacobian.product(&self.factor, &self.following);
            add_direct(&mut self.jacobian, &self.entries, &self.mode);
            change.transposed_product(&self.jacobian, third);
            directions.product(&self.coupling, adjoint);
            for (parameter, &entry) in (self.sweep.coefficients()..).zip(&self.entries) {
                change[(parameter, 0)] += directions[entry] * 2.0;
            }
            for (parameter, &place) in self.places.iter().enumerate() {
                integral.gradient[place] += total(
                    dot(simd, points.weights.cells(), self.scores.row(parameter))
                        - change[(parameter, 0)],
                );
            }
        });
    }

    fn revisit(&mut self, points: &WeightedPoints<S>) {
        self.at_points(points);
    }

    /// Louis' formula for the scores of (14).
    fn add_information(
        &mut self,
        points: &WeightedPoints<S>,
        sampled: bool,
        integral: &mut Integral,
    ) {
        kernel!(self.simd, {
            let (
                simd,
                [
                    explained,
                    mean_slope,
                    whitened,
                    noise,
                    weighted_scores,
                    product,
                ],
            ) = (self.simd, &mut self.spares);
            let (weights, coefficients) = (points.weights.cells(), self.sweep.coefficients());
            explained.inner(&self.coupling, &self.whitener);
            self.sweep.differentiate(&self.mode);
            for column in coefficients..self.factor.rows {
                let explained = dot(simd, explained.row(column), explained.row(column));
                integral.add_precisions(
                    column - coefficients,
                    self.sweep.information[(column, column)] - explained,
                );
            }

            // The mean gradient is a small difference, and ∇h cancels its noise.
            mean_slope.inner(&self.slopes, &points.weights);
            whitened.product(&self.whitener, mean_slope);
            noise.product(explained, whitened);
            self.mean_gradient.add(splat(simd, -1.0), noise);
            for (parameter, &(column, k)) in (coefficients..).zip(&self.entries) {
                for other in 0..self.complete.rows {
                    let bend = self.mean_gradient[(column, 0)] * self.following[(k, other)];
                    self.complete[(parameter, other)] -= bend;
                    self.complete[(other, parameter)] -= bend;
                }
            }
            product.transposed_product(&self.following, &self.following);
            self.complete.add(splat(simd, 1.0), product);

            for parameter in 0..self.scores.rows {
                let mean = dot(simd, weights, self.scores.row(parameter));
                self.scores
                    .row_mut(parameter)
                    .iter_mut()
                    .for_each(|score| *score -= mean);
            }
            weighted_scores.weighted(&self.scores, weights);
            product.inner(weighted_scores, &self.scores);
            self.complete
                .add(-points.covariance_correction(sampled), product);
            for (row, &column) in self.places.iter().enumerate() {
                for (&place, &cell) in self.places.iter().zip(self.complete.row(row)) {
                    integral.information[(place, column)] += total(cell);
                }
            }
        });
    }
}
