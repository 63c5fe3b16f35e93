//! Weighted points that stand for the effects' distribution given the data.

use super::table::{Table, dot, kernel};
use crate::{
    methods::marginal::integral::Integral,
    numerics::{hermite::gauss_hermite, lanes::*, linalg::Matrix, stream::Stream},
};

/// Tables with one column for each point.
pub(super) struct WeightedPoints<S: Simd> {
    pub simd: S,
    /// The nodes in each dimension, if the points are a product rule's, whose first changes fastest.
    /// They increase along each.
    pub nodes: Option<usize>,
    /// v, the distance from the mode in standard deviations of the Laplace approximation.
    pub standard: Table<S>,
    /// u = m + C⁻ᵀv.
    pub latent: Table<S>,
    /// exp η, by group.
    pub risk: Table<S>,
    /// h(u).
    pub density: Table<S>,
    /// The logarithm of what multiplies exp h in an integral over v.
    log_weights: Table<S>,
    /// Each point's probability.
    pub weights: Table<S>,
    spares: [Table<S>; 4],
}

/// A product rule for integrals against the standard normal density.
pub(super) struct ProductRule {
    line: usize,
    /// By dimension and point.
    nodes: Vec<f64>,
    /// By point: the logarithm of its weight, plus |v|²/2.
    log_weights: Vec<f64>,
}

impl ProductRule {
    pub fn new(nodes: usize, dimensions: usize) -> Self {
        let (mut line, count) = (gauss_hermite(nodes), nodes.pow(dimensions as u32));
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut rule = Self {
            line: nodes,
            nodes: Vec::new(),
            log_weights: vec![0.0; count],
        };
        for dimension in 0..dimensions {
            let stride = nodes.pow(dimension as u32);
            for (point, sum) in rule.log_weights.iter_mut().enumerate() {
                let (node, log_weight) = line[point / stride % nodes];
                rule.nodes.push(node);
                *sum += log_weight + node * node / 2.0;
            }
        }
        rule
    }
}

/// A chain that hardly moved has less than this share of its weight off one point, and no
/// covariance worth scaling up.
const LEAST_SPREAD: f64 = 0.01;
/// Logistic draws of this scale are close to standard normal ones, with heavier tails.
pub(super) const LOGISTIC_SCALE: f64 = 0.6;

impl<S: Simd> WeightedPoints<S> {
    pub fn new(simd: S) -> Self {
        Self {
            simd,
            nodes: None,
            standard: Table::new(simd),
            latent: Table::new(simd),
            risk: Table::new(simd),
            density: Table::new(simd),
            log_weights: Table::new(simd),
            weights: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    pub fn len(&self) -> usize {
        self.standard.width
    }

    /// Takes the points of `rule`.
    pub fn place(&mut self, rule: &ProductRule) {
        kernel!(self.simd, {
            let count = rule.log_weights.len();
            self.nodes = Some(rule.line);
            self.standard.reshape(rule.nodes.len() / count, count);
            self.log_weights.reshape(1, count);
            let cells = self.standard.cells_mut().iter_mut().zip(&rule.nodes);
            for (cell, &value) in cells.chain(
                self.log_weights
                    .cells_mut()
                    .iter_mut()
                    .zip(&rule.log_weights),
            ) {
                *cell = splat(self.simd, value);
            }
        });
    }

    /// Takes `count` independent logistic points, with their density, up to a factor, as `weights`.
    #[inline(never)]
    pub fn draw(&mut self, rank: usize, count: usize, stream: &mut Stream) {
        kernel!(self.simd, {
            self.nodes = None;
            self.standard.reshape(rank, count);
            self.weights.reshape(1, count);
            self.weights.cells_mut().fill(splat(self.simd, 1.0));
            stream.fill_coarse_uniform(self.simd, self.standard.cells_mut());
            for k in 0..rank {
                for (cell, weight) in self
                    .standard
                    .row_mut(k)
                    .iter_mut()
                    .zip(self.weights.cells_mut())
                {
                    let (uniform, rest) = (*cell, splat(self.simd, 1.0) - *cell);
                    *cell = uniform / rest;
                    *weight *= uniform * rest;
                }
            }
            self.standard.ln();
            for cell in self.standard.cells_mut() {
                *cell *= LOGISTIC_SCALE;
            }
        });
    }

    /// Takes opposite pairs of logistic points, weighted so as to integrate a normal exactly.
    #[inline(never)]
    pub fn draw_for_importance(&mut self, rank: usize, pairs: usize, stream: &mut Stream) {
        self.draw(rank, 2 * pairs, stream);
        kernel!(self.simd, {
            self.weights.ln();
            self.log_weights.reshape(1, 2 * pairs);
            self.density.reshape(1, 2 * pairs);
            for point in 0..2 * pairs {
                let mut square = splat(self.simd, 0.0);
                for k in 0..rank {
                    let value = self.standard[(k, point % pairs)];
                    self.standard[(k, point)] = if point < pairs { value } else { -value };
                    square += value * value;
                }
                self.log_weights[(0, point)] = -self.weights[(0, point % pairs)];
                self.density[(0, point)] = square * -0.5;
            }
            let normal = self.weigh();
            for weight in self.log_weights.cells_mut() {
                *weight -= normal;
            }
        });
    }

    /// From `standard`, fills `latent`.
    #[inline(never)]
    pub fn place_about(&mut self, mode: &Table<S>, whitener: &Table<S>) {
        kernel!(self.simd, {
            self.latent.transposed_product(whitener, &self.standard);
            for (k, &mode) in mode.cells().iter().enumerate() {
                self.latent
                    .row_mut(k)
                    .iter_mut()
                    .for_each(|cell| *cell += mode);
            }
        });
    }

    /// N of (5) in `docs/methods/marginal.md`, from ∇h at each point: a change δH in the curvature
    /// at the mode changes the rule's value by −tr(N·δH).
    #[inline(always)]
    pub fn curvature_adjoint(
        &mut self,
        slopes: &Table<S>,
        whitener: &Table<S>,
        adjoint: &mut Table<S>,
    ) {
        let [weighted_points, moments, stein, half_whitened] = &mut self.spares;
        weighted_points.weighted(&self.standard, self.weights.cells());
        moments.inner(weighted_points, slopes);
        stein.inner(moments, whitener);
        for a in 0..whitener.rows {
            stein[(a, a)] += 1.0;
            for b in 0..=a {
                stein[(a, b)] *= 0.5;
                stein[(b, a)] = stein[(a, b)];
            }
        }
        half_whitened.product(stein, whitener);
        adjoint.transposed_product(whitener, half_whitened);
    }

    /// What corrects a covariance, if the points are `sampled`, for being about their own mean.
    #[inline(always)]
    pub fn covariance_correction(&self, sampled: bool) -> Lanes<S> {
        let one = splat(self.simd, 1.0);
        if !sampled {
            return one;
        }
        let spread = one - dot(self.simd, self.weights.cells(), self.weights.cells());
        spread.simd_gt(LEAST_SPREAD).select(one / spread, one)
    }

    /// Fills `weights`, and returns the logarithm of the integral of exp h over v.
    #[inline(never)]
    pub fn weigh(&mut self) -> Lanes<S> {
        kernel!(self.simd, {
            self.weights.reshape(1, self.len());
            let (mut highest, mut sum) =
                (splat(self.simd, f64::NEG_INFINITY), splat(self.simd, 0.0));
            let terms = self.density.cells().iter().zip(self.log_weights.cells());
            for (weight, (&density, &log_weight)) in self.weights.cells_mut().iter_mut().zip(terms)
            {
                *weight = density + log_weight;
                highest = weight.simd_gt(highest).select(*weight, highest);
            }
            let (fours, rest) = self.weights.cells_mut().as_chunks_mut::<4>();
            for four in fours {
                *four = exp_each([
                    four[0] - highest,
                    four[1] - highest,
                    four[2] - highest,
                    four[3] - highest,
                ]);
                sum += (four[0] + four[1]) + (four[2] + four[3]);
            }
            for weight in rest {
                *weight = exp(*weight - highest);
                sum += *weight;
            }
            let reciprocal = splat(self.simd, 1.0) / sum;
            for weight in self.weights.cells_mut() {
                *weight *= reciprocal;
            }
            highest + ln(sum)
        })
    }

    /// [`weigh`](Self::weigh), as an integral over u: the sum of the clusters' log-likelihoods,
    /// (3) of `docs/methods/marginal.md`.
    pub fn integrate(&mut self, whitener: &Table<S>) -> f64 {
        let over_standard = self.weigh();
        kernel!(self.simd, {
            let mut determinant = whitener[(0, 0)];
            for k in 1..whitener.rows {
                determinant *= whitener[(k, k)];
            }
            total(over_standard + ln(determinant))
        })
    }

    /// Writes E b and E(b·bᵀ) of the batch with this number, where b = `factor`·u.
    #[inline(never)]
    pub fn write_moments(&mut self, factor: &Matrix, number: usize, integral: &mut Integral) {
        kernel!(self.simd, {
            let [effects, weighted_effects, products, repeated] = &mut self.spares;
            repeated.repeat(factor);
            effects.product(repeated, &self.latent);
            weighted_effects.weighted(effects, self.weights.cells());
            for (a, means) in integral.means.iter_mut().enumerate() {
                let mean = dot(self.simd, effects.row(a), self.weights.cells());
                store(mean, means, number * LANES);
            }
            products.inner(weighted_effects, effects);
            for (column, &cell) in integral.products.iter_mut().zip(products.cells()) {
                store(cell, column, number * LANES);
            }
        });
    }
}
