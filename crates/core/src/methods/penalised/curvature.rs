//! The information of the penalised likelihood, in u and β together: equations (5) to (7).

use crate::{
    effects::{EffectDesign, EffectInformation},
    numerics::{
        lanes,
        linalg::{Cholesky, Matrix, Vector, cholesky, column, solve},
    },
    risk_sets::{PartialLikelihood, Sweep, predict},
};

pub(super) struct Curvature {
    /// M.
    pub effects: EffectInformation,
    /// R: for each coefficient, how far u gives way when it rises by 1.
    pub responses: Vec<Vec<f64>>,
    /// X − ZLR, by coefficient.
    adjusted: Vec<Vec<f64>>,
    /// Of S, the information of β at this Σ.
    pub coefficient_factor: Cholesky,
}

/// What the derivatives in Σ need from the inverse of M.
pub(super) struct Posterior {
    /// The covariance of u given the data, where A has entries. Under the restricted likelihood it
    /// allows for β.
    pub covariance: Vec<f64>,
    /// By row: the variance of its linear predictor given the data and β, less the part that the
    /// rows of a risk set have in common.
    pub variances: Vec<f64>,
    /// By row: the derivative in its linear predictor of log det M, with log det S if restricted.
    pub slopes: Vec<f64>,
}

impl Curvature {
    /// At the sweep's linear predictor. `None` where rounding leaves the information singular.
    pub fn new(likelihood: &mut PartialLikelihood, design: &EffectDesign) -> Option<Self> {
        let sweep = &likelihood.sweep;
        let effects = EffectInformation::new(sweep, design, sweep.expected())?;
        // S is the least curvature over the effects' response, so the small error that pooling
        // leaves in the response is squared.
        let (mut adjusted, mut responses) = (likelihood.columns().to_vec(), Vec::new());
        for column in &mut adjusted {
            let mut response = design.totals(&sweep.information_times(column));
            effects.solve(design, &mut response);
            lanes::add_scaled(column, -1.0, &design.times(&response));
            responses.push(response);
        }
        let size = adjusted.len();
        let mut information =
            Matrix::from_fn(size, size, |j, k| lanes::dot(&responses[j], &responses[k]));
        likelihood
            .sweep
            .add_information(&adjusted, &mut information);
        Some(Self {
            effects,
            responses,
            adjusted,
            coefficient_factor: cholesky(&information)?,
        })
    }

    /// Newton's step for a gradient in u and then β.
    pub fn solve(&self, design: &EffectDesign, gradient: &Vector) -> Vector {
        let mut step = gradient.clone();
        let (effects, beta) = step.as_mut_slice().split_at_mut(design.unknowns());
        for (slope, response) in beta.iter_mut().zip(&self.responses) {
            *slope -= lanes::dot(response, effects);
        }
        solve(&self.coefficient_factor, beta);
        self.effects.solve(design, effects);
        for (change, response) in beta.iter().zip(&self.responses) {
            lanes::add_scaled(effects, -change, response);
        }
        step
    }

    pub fn posterior(&self, sweep: &Sweep, design: &EffectDesign, restricted: bool) -> Posterior {
        let (sparsity, rows) = (&design.sparsity, sweep.risk().len());
        let mut covariance = self.effects.sparse.selected_inverse(sparsity);
        let mut share_slopes = vec![0.0; rows];
        let mut common =
            self.effects
                .add_coupling(sweep, design, &mut covariance, Some(&mut share_slopes));
        // d log det M = tr(M⁻¹ dD) − 2 tr(U′M⁻¹ dU), and D is linear in the expected events.
        let mut variances = design.quadratic_forms(&covariance);
        let mut slopes = sweep.information_times(&variances);
        lanes::add_scaled(&mut slopes, -2.0, &share_slopes);
        common /= lanes::sum(sweep.expected());
        variances
            .iter_mut()
            .for_each(|variance| *variance -= common);
        if restricted {
            // S⁻¹ is the sum of the squares of these directions.
            let size = self.adjusted.len();
            let mut directions = Matrix::identity(size, size);
            self.coefficient_factor
                .l_dirty()
                .tr_solve_lower_triangular_mut(&mut directions);
            let (mut by_row, mut response) = (vec![0.0; rows], vec![0.0; design.unknowns()]);
            for direction in (0..size).map(|k| column(&directions, k)) {
                predict(&self.adjusted, direction, &mut by_row);
                lanes::add_scaled(&mut slopes, 1.0, &sweep.information_slopes(&by_row));
                predict(&self.responses, direction, &mut response);
                sparsity.add_product(&(0..response.len()), [&response; 2], &mut covariance);
            }
        }
        Posterior {
            covariance,
            variances,
            slopes,
        }
    }
}
