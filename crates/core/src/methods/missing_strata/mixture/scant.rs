//! Corrections for few known strata: equations 12 and 13 of `docs/methods/sieve.md`.
//!
//! What a subject of unknown stratum tells of γ depends on how the strata's hazards differ. Where that
//! is itself uncertain, the maximum finds patterns in noise, and the information is noisy too.

use super::{BlockTerms, Depth, Mixture, Optimum, derivatives::Sums, information::Information};
use crate::{
    methods::missing_strata::{block::blocks, logit::Logit},
    numerics::{
        lanes::{add_scaled, dot, sum},
        linalg::Vector,
    },
};

/// The step of the second difference, in standard errors.
const STEP: f64 = 0.3;
/// Below this, Satterthwaite's match of two moments means nothing.
const FEWEST: f64 = 2.0;
/// The step of a forward difference in γ, in standard units.
const DIFFERENCE: f64 = 1e-5;
/// In standard errors. A longer pull comes of a determinant near 0, where Laplace's method fails.
const LONGEST_PULL: f64 = 2.0;

impl Mixture<'_> {
    /// What the score of γ's slopes gains when the cells are integrated out, and not maximised over.
    pub(super) fn pull(&mut self) -> Vec<f64> {
        let (positions, at, subjects) = (self.positions, self.at.clone(), self.inputs.subjects);
        let chances =
            Logit::of_strata(subjects, &self.posterior).probabilities(&at[positions.gammas()]);
        let (mut pull, base) = (vec![0.0; at.len()], self.log_determinant_of_cells(&at));
        for (k, chances) in chances.iter().enumerate().skip(1) {
            let weights = Vec::from_iter(chances.iter().map(|chance| chance * (1.0 - chance)));
            for (index, column) in positions.gamma(k).zip(&subjects.membership).skip(1) {
                // The intercept follows, so that the stratum keeps its size.
                let mut moved = at.clone();
                moved[index] += DIFFERENCE;
                moved[positions.gamma(k).start] -=
                    DIFFERENCE * dot(&weights, column) / sum(&weights);
                pull[index] = (base - self.log_determinant_of_cells(&moved)) / (2.0 * DIFFERENCE);
            }
        }
        self.evaluate(&at, Depth::Posterior);
        pull
    }

    /// Newton's step in γ for that gain.
    pub fn gamma_step(&mut self, optimum: &Optimum) -> Vec<f64> {
        let pull = self.pull();
        let step = optimum.factor.solved(&pull);
        let length = dot(&step, &pull).sqrt();
        let shortened = |step: &f64| match length.is_finite() {
            true => step * (LONGEST_PULL / length).min(1.0),
            false => 0.0,
        };
        step[self.positions.gammas()]
            .iter()
            .map(shortened)
            .collect()
    }

    /// Satterthwaite's degrees of freedom for the sum of the parameters with these `weights`, at a
    /// maximum under the prior.
    pub(super) fn degrees(&self, optimum: &Optimum, weights: &[f64]) -> f64 {
        let direction = optimum.factor.solved(weights);
        let variance = dot(&direction, weights);
        let mut slopes = vec![0.0; weights.len()];
        for step in [STEP, -STEP] {
            let noise = Vector::from_column_slice(&direction) * (step / variance.sqrt());
            let gradient = self.gradient_at(&self.moved(&self.at, noise.as_slice()));
            add_scaled(&mut slopes, 1.0 / (STEP * STEP), &gradient);
        }
        let (loadings, own) = (optimum.factor.loadings(&slopes), dot(&slopes, &direction));
        let degrees = 2.0 / (dot(&loadings, &loadings) - own * own / variance).max(0.0);
        degrees.max(FEWEST)
    }

    /// The gradient at `at`, with that in the logarithm of each cell divided by the cell's
    /// present value.
    fn gradient_at(&self, at: &[f64]) -> Vec<f64> {
        let (positions, levels) = (self.positions, self.levels(at));
        let (mut gradient, mut unused) = (Vec::new(), Information::default());
        let mut sums = Sums::new(positions, &mut gradient, &mut unused);
        let mut terms = BlockTerms::new(positions.strata);
        for rows in blocks(self.inputs.subjects.len()) {
            terms.evaluate(&self.inputs, positions, at, &levels, &rows);
            sums.add_scores(&terms, self.inputs.grid, &rows);
        }
        sums.finish(at);
        if let Some(prior) = self.smoothing() {
            for (cell, slope) in positions.cells().zip(&prior.at(&at[positions.cells()]).1) {
                gradient[cell] = (gradient[cell] * at[cell] + slope) / self.at[cell];
            }
        }
        gradient
    }
}
