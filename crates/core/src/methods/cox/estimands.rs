//! Marginal survival and restricted means, with the errors of equations (8) and (9) of
//! `docs/methods/cox.md`.

use super::{
    Cox,
    sandwich::{Sandwich, totals},
};
use crate::{
    Fit, Inference, Task, Ties,
    estimands::{FittedFrailty, Gaps, Gradient, Standardisation},
    numerics::{lanes, linalg::Vector},
    risk_sets::{PartialLikelihood, Solution, StepCurves},
    sample::Sample,
};

/// An estimand that moves by more than this along a flat direction of the likelihood has no estimate.
const UNMOVED: f64 = 1e-6;

/// Without a sandwich, the variance is the model's, for case weights of this mean.
pub(super) fn add_estimands(
    (task, settings): (&Task<'_>, &Cox),
    sample: &Sample,
    likelihood: &mut PartialLikelihood,
    solution: &Solution,
    (sandwich, mean_weight): (Option<&Sandwich>, f64),
    fit: &mut Fit,
) {
    likelihood.move_to(&solution.coefficients);
    let sweep = &likelihood.sweep;
    let cluster = |&row: &u32| sample.clusters.codes[row as usize];
    let has_own_strata = sample.clusters.len() > 1
        && settings.inference == Inference::SmallSample
        && sweep.sets.strata.iter().all(|stratum| {
            let rows = &sweep.sets.order[stratum.rows.clone()];
            rows.iter().all(|row| cluster(row) == cluster(&rows[0]))
        });
    let variance = |gradient: &Gradient, by_log_jump: &[f64]| {
        let error = sweep.hazard_error(by_log_jump);
        let columns = likelihood.columns().iter().zip(&gradient.coefficients);
        let by_beta = Vector::from_vec(
            columns
                .map(|(column, slope)| slope + lanes::dot(column, &error.slopes))
                .collect(),
        );
        let mut directions = solution.limit.iter().flat_map(|limit| &limit.directions);
        if directions.any(|direction| lanes::dot(direction, by_beta.as_slice()).abs() > UNMOVED) {
            return (f64::INFINITY, f64::INFINITY);
        }
        let Some(sandwich) = sandwich else {
            let variance = error.variance + by_beta.dot(&(&solution.covariance * &by_beta));
            return (variance / mean_weight, f64::INFINITY);
        };
        if has_own_strata {
            // A cluster leaves its own baseline no residual. That error is in the spread between them.
            let mut influence = &sandwich.influences * &by_beta;
            if influence.norm_squared() == 0.0 {
                return (0.0, (sample.clusters.len() - 1) as f64);
            }
            let degrees = sandwich.correct(influence.as_mut_slice(), by_beta.as_slice(), &[]);
            return (influence.norm_squared(), degrees);
        }
        let mut influence =
            totals(sample, sweep.sets.unsorted(&error.influences)) + &sandwich.influences * by_beta;
        let by_level: Vec<f64> = sweep
            .sets
            .strata
            .iter()
            .map(|stratum| lanes::sum(&by_log_jump[stratum.times.clone()]))
            .collect();
        let degrees = sandwich.correct(influence.as_mut_slice(), &gradient.coefficients, &by_level);
        (influence.norm_squared(), degrees)
    };
    let standardisation = Standardisation {
        sample,
        coefficients: &solution.coefficients,
        frailty: FittedFrailty::None,
        memberships: &[],
    };
    let mut curves = StepCurves {
        sets: &sweep.sets,
        jumps: &sweep.hazard(),
        variance,
    };
    if settings.inference == Inference::Wald || settings.ties == Ties::Breslow {
        standardisation.add_plain_estimates(&mut curves, task, fit);
    } else {
        standardisation.add_estimates(&mut curves, task, fit);
        if let Some(details) = fit.details.as_mut().filter(|_| sample.start.is_empty()) {
            details
                .notes
                .extend(Gaps::of(sample, task.model).note(sample, task.model));
        }
    }
}
