//! Marginal survival and restricted means, with the error of equation (13).

use super::{cone::Cone, laplace::Laplace, search::Candidate};
use crate::{
    Fit, Task,
    effects::Correction,
    estimands::{FittedFrailty, Gradient, Standardisation},
    numerics::{
        lanes,
        linalg::{Matrix, Vector},
    },
    risk_sets::StepCurves,
    sample::Sample,
};

/// What the estimands depend on besides Σ: β, then the logarithms of the baseline's jumps.
pub(super) fn fixed_part(laplace: &mut Laplace<'_>, at: &Candidate) -> Vec<f64> {
    let mut logs = laplace.marginal_jumps(&at.evaluation);
    lanes::ln_in_place(&mut logs);
    [&at.evaluation.mode.beta[..], &logs].concat()
}

pub(super) struct Estimands<'a> {
    pub cone: &'a Cone,
    pub at: &'a Candidate,
    /// [`fixed_part`] there.
    pub fixed: &'a [f64],
    /// Its derivatives, a column for each entry of Σ.
    pub slopes: Matrix,
    /// Of those entries.
    pub covariance: &'a Matrix,
    /// The small-sample rule, if it applies, for a covariance with these derivatives by entry.
    pub correction: &'a dyn Fn(Vec<Matrix>) -> Option<Correction>,
}

impl Estimands<'_> {
    pub fn add(&self, task: &Task<'_>, sample: &Sample, laplace: &mut Laplace<'_>, fit: &mut Fit) {
        let (cone, at) = (self.cone, &self.at.evaluation);
        laplace.return_to(at);
        let (sweep, unknowns) = (&laplace.likelihood.sweep, laplace.design.unknowns());
        let variance = |gradient: &Gradient, by_log_jump: &[f64]| {
            let error = sweep.hazard_error(by_log_jump);
            let mut by_unknown = laplace.gradient(&error.slopes);
            lanes::add_scaled(
                &mut by_unknown.as_mut_slice()[unknowns..],
                1.0,
                &gradient.coefficients,
            );
            let response = laplace.solve_exactly(&at.curvature, &by_unknown);
            let by_fixed = Vector::from([&gradient.coefficients, by_log_jump].concat());
            let by_entry = cone.pattern.gradient(&gradient.effects.symmetric_part())
                + self.slopes.tr_mul(&by_fixed);
            let variance = error.variance
                + response.dot(&by_unknown)
                + by_entry.dot(&(self.covariance * &by_entry));
            let rises = cone.pattern.gradient(&laplace.design.outer_products(
                &at.root,
                response.as_slice(),
                response.as_slice(),
            ));
            let correction = (self.correction)(
                rises
                    .iter()
                    .map(|&rise| Matrix::repeat(1, 1, rise))
                    .collect(),
            );
            correction.map_or((variance, f64::INFINITY), |correction| {
                correction.apply(&[1.0], variance)
            })
        };
        let mut jumps = self.fixed[at.mode.beta.len()..].to_vec();
        lanes::exp_in_place(&mut jumps);
        let standardisation = Standardisation {
            sample,
            coefficients: &at.mode.beta,
            frailty: FittedFrailty::Normal(&cone.matrix(&self.at.parameters)),
            memberships: &[],
        };
        standardisation.add_estimates(
            &mut StepCurves {
                sets: &sweep.sets,
                jumps: &jumps,
                variance,
            },
            task,
            fit,
        );
    }
}
