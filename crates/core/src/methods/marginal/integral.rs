//! Integrating the effects out, given each group's exposure.
//!
//! With exposure A (the cumulative hazard summed over a group's rows, without the effects),
//! d events and η = z·b, a cluster contributes log E exp Σ(dη − A·exp η): (1) of
//! `docs/methods/marginal.md`.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{covariance::Covariance, layout::Layout};
use crate::{
    effects::PrecisionSums,
    exposure::{Moments, Within},
    numerics::{
        lanes::{self, LANES, Lanes, Simd},
        linalg::{Matrix, Vector},
        stream::Stream,
    },
};

/// How a chain proposes a cluster's next effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    /// Independently, from a heavy-tailed copy of the cluster's Laplace approximation.
    Independence,
    /// By a normal step from where it is.
    RandomWalk,
}

/// Markov chains to run at each evaluation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chains {
    pub sampler: Sampler,
    pub chains: usize,
    pub sweeps: usize,
    /// Whether a chain's state is the effects themselves, as in the printed algorithm, and not
    /// their standardised distance from the mode.
    pub plain: bool,
}

/// The points at which the integrand is evaluated.
#[derive(Clone, Copy, Debug)]
pub(super) enum Integration {
    /// Adaptive Gauss–Hermite, with this many nodes in each dimension.
    Nodes(usize),
    /// Importance sampling, with the same draws at every evaluation.
    Importance {
        seed: u64,
        count: usize,
    },
    Chains(Chains),
}

/// The sum of the clusters' contributions, with its derivatives by the exposures and by the
/// parameters θ of the effects' law.
#[derive(Clone, Debug, Default)]
pub(super) struct Integral {
    /// NaN when it comes from chains.
    pub loglik: f64,
    /// By slot: minus the derivative by A, which estimates E(exp η | data).
    pub weights: Vec<f64>,
    /// By slot: the plain average of exp η, whose errors cancel those of `factors`.
    pub plain_weights: Vec<f64>,
    /// By θ and slot: minus the second derivative by both.
    pub cross: Vec<Vec<f64>>,
    /// Columns U, by slot, such that U·Uᵀ is Cov(exp η | data) within each cluster.
    pub factors: Vec<Vec<f64>>,
    /// What that covariance has besides.
    pub within: Within,
    pub gradient: Vector,
    pub information: Matrix,
    /// By effect.
    pub precision_sums: Vec<PrecisionSums>,
    /// Whether to fill `means` and `products`.
    pub wants_moments: bool,
    /// By effect and lane of each batch, or slot for a subcluster, or else code
    /// for the clusters of any other groupings: E(b | data).
    pub means: Vec<Vec<f64>>,
    /// By pair of effects, row by row, and the same: E(b·bᵀ | data).
    pub products: Vec<Vec<f64>>,
    /// The share of proposals accepted.
    pub acceptance: f64,
}

impl Integral {
    /// For known values of exp η, by slot.
    pub fn condition_on(&mut self, weights: &[f64], layout: &Layout, exposure: &[f64]) {
        self.reset(layout, 0, 0);
        self.loglik = -lanes::dot(weights, exposure);
        weights.clone_into(&mut self.weights);
        weights.clone_into(&mut self.plain_weights);
    }

    /// Adds those of one batch.
    #[inline(always)]
    pub fn add_precisions<S: Simd>(&mut self, effect: usize, precisions: Lanes<S>) {
        self.precision_sums[effect].squares += lanes::total(precisions * precisions);
        self.precision_sums[effect].cubes += lanes::total(precisions * precisions * precisions);
    }

    /// Adds the derivatives of a term that has this `gradient` and `information` in the entries of Σ.
    /// Its last parameters are those of `covariance`, which have the values `at`.
    pub fn add_by_entries(
        &mut self,
        covariance: &Covariance,
        at: &[f64],
        gradient: &Vector,
        information: Matrix,
    ) {
        let (slopes, first) = (covariance.slopes(at), self.gradient.len() - at.len());
        let mut own = self.gradient.rows_range_mut(first..);
        own += &slopes * gradient;
        let mut own = self.information.view_range_mut(first.., first..);
        own += &slopes * information * slopes.transpose() - covariance.curvature(gradient);
    }

    /// Cov(exp η | data) times `values`, by slot.
    pub fn covary(&self, batches: &[Range<usize>], values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; values.len()];
        self.within.add_to(values, &mut sums);
        crate::vectorised!(simd => for batch in batches {
            for factor in &self.factors {
                let loading = lanes::dot_by_lane(simd, batch, factor, values);
                for slot in batch.clone().step_by(LANES) {
                    let sum = lanes::load(simd, &sums, slot) + loading * lanes::load(simd, factor, slot);
                    lanes::store(sum, &mut sums, slot);
                }
            }
        });
        sums
    }

    pub fn moments(&self) -> Moments<'_> {
        Moments {
            weights: &self.weights,
            plain_weights: &self.plain_weights,
            cross: &self.cross,
            factors: &self.factors,
            within: &self.within,
        }
    }

    pub fn reset(&mut self, layout: &Layout, parameters: usize, factors: usize) {
        let shape = |columns: &mut Vec<Vec<f64>>, count: usize, length: usize| {
            columns.resize(count, Vec::new());
            for column in columns {
                column.clear();
                column.resize(length, 0.0);
            }
        };
        let effects = layout.design.len();
        self.within.variances.clear();
        self.within.loadings.clear();
        self.within.links = None;
        self.loglik = 0.0;
        self.acceptance = 0.0;
        self.weights.resize(layout.len(), 0.0);
        self.plain_weights.resize(layout.len(), 0.0);
        shape(&mut self.cross, parameters, layout.len());
        shape(&mut self.factors, factors, layout.len());
        self.gradient = Vector::zeros(parameters);
        self.information = Matrix::zeros(parameters, parameters);
        self.precision_sums = vec![PrecisionSums::default(); effects];
        if self.wants_moments {
            shape(&mut self.means, effects, layout.len());
            shape(&mut self.products, effects * effects, layout.len());
        }
    }
}

/// A law of the effects, with a way of integrating over it and the memory for that.
pub(super) trait Integrator {
    fn integrate(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        parameters: &[f64],
        integral: &mut Integral,
    );

    /// Forgets the last data set.
    fn begin(&mut self, layout: &Layout, stream: Stream);

    fn use_covariance(&mut self, _covariance: &Covariance, _layout: &Layout) {}

    fn use_integration(&mut self, integration: Integration);
}
