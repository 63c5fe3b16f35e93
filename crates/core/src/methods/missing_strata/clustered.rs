//! The sieve with a shared frailty, from its maximum to the report.

use super::{
    cox_step::CoxStep,
    mixture::{Mixture, SharedFrailty},
    readings::{Spread, StrataFit},
    subjects::{Columns, Subjects},
};
use crate::{
    Fit, FitError, FrailtyLaw, Inference, Status, Task,
    effects::{
        Correction, Estimates, Parameters, PrecisionSums, Rows, VarianceCurve, VarianceProfile,
        WorkingModel, cluster_effects,
    },
    numerics::{
        lanes::dot,
        linalg::{Matrix, Vector, cholesky},
        newton::Stop,
    },
    verdict::of_stop,
};

/// A σ within this many standard errors of 0 is on its way there.
const AT_ZERO: f64 = 0.01;

/// Fits the frailty, from the maximum `plain` without one.
pub fn fit(
    subjects: &Subjects,
    plain: Mixture<'_>,
    inference: Inference,
    task: &Task<'_>,
) -> Result<Fit, FitError> {
    let plain_loglik = plain.loglik;
    if subjects.sample.clusters.len() < 2 {
        let column = subjects.sample.clusters.name();
        return Err(FitError::Data(format!("`{column}` names only one cluster")));
    }
    let mut likelihood = SharedFrailty::new(plain)?;
    let maximum = likelihood.maximise();
    let posterior = likelihood.posterior();
    let at_top = StrataFit {
        weights: &posterior.risks,
        ..likelihood.mixture.fitted()
    };
    let (positions, count) = (at_top.positions, subjects.covariates.len());
    let stop = match maximum.stop {
        Stop::Diverged(growing) if growing.iter().all(|&index| index > count) => Stop::Converged,
        stop => stop,
    };
    // The information is in the logarithms of the cells.
    let logged = |weights: &[f64]| {
        let scale = |k| {
            if positions.cells().contains(&k) {
                at_top.at[k]
            } else {
                1.0
            }
        };
        Vector::from_fn(weights.len(), |k, _| weights[k] * scale(k))
    };
    let factor = cholesky(&maximum.information);
    let step = match (&factor, &stop) {
        (Some(factor), Stop::Converged) => {
            let solve = |score: &[f64]| logged(factor.solve(&logged(score)).as_slice()).data.into();
            CoxStep::new(
                &likelihood.mixture,
                [&posterior.strata, &posterior.risks],
                solve,
            )
        }
        _ => Err(of_stop(&stop, false, &subjects.sample.fixed.names)),
    };
    let (verdict, step) = (step.as_ref().err().cloned().unwrap_or_default(), step.ok());
    let root = factor.map(|factor| factor.l());
    let loadings = |weights: &[f64]| -> Vec<f64> {
        let weights = logged(
            &step
                .as_ref()
                .map_or(weights.into(), |step| step.rescaled(weights)),
        );
        let solved = root
            .as_ref()
            .and_then(|root| root.solve_lower_triangular(&weights));
        solved.map_or(vec![f64::NAN], |solved| solved.as_slice().into())
    };
    let fitted = StrataFit {
        at: step.as_ref().map_or(at_top.at, |step| &step.at),
        weights: &posterior.strata,
        ..at_top
    };

    let unit = |k: usize| {
        (0..fitted.at.len())
            .map(|at| f64::from(at == k))
            .collect::<Vec<_>>()
    };
    let leading: Columns = (0..=count).map(|k| loadings(&unit(k))).collect();
    let covariance = Matrix::from_fn(count + 1, count + 1, |a, b| dot(&leading[a], &leading[b]));
    let expected = at_top.expected_events(&subjects.risks(at_top.at));
    let statistic = 2.0 * (likelihood.loglik - plain_loglik).max(0.0);
    let cluster_events = likelihood.cluster_sums(&expected);
    let (mut found, mut profile) =
        as_variance(&fitted.at[..=count], covariance, &cluster_events, statistic);
    let parameters = Parameters::new(&subjects.sample, FrailtyLaw::Lognormal);
    if inference == Inference::SmallSample {
        let working = WorkingModel::new(&Rows {
            cluster_count: cluster_events.len(),
            clusters: &subjects.sorted(&subjects.sample.clusters.codes),
            weights: &expected,
            effects: &subjects.membership[..1],
            columns: &subjects.covariates,
            strata: &vec![0; subjects.len()],
        });
        let (pattern, variance) = (&parameters.pattern, found.values[count]);
        let sensitivity = working.sensitivity(pattern, &Matrix::repeat(1, 1, variance.sqrt()));
        found.correction = sensitivity.and_then(|sensitivity| {
            Correction::new(sensitivity, pattern, &[variance], &[profile.fall], false)
        });
    }

    let readings = fitted.read(task, &mut |weights| {
        let mut spread = Spread::by_model(loadings(weights));
        if let Some(correction) = &found.correction {
            let level = dot(&weights[positions.cells()], &fitted.at[positions.cells()]);
            let gradient = [&weights[..count], &[level]].concat();
            let (variance, degrees) = correction.apply(&gradient, spread.model_variance);
            let widening = (variance / spread.model_variance).sqrt();
            spread
                .loadings
                .iter_mut()
                .for_each(|loading| *loading *= widening);
            spread.degrees = degrees;
        }
        spread
    });
    let mut fit = Fit {
        iterations: Some(maximum.iterations),
        loglik: Some(likelihood.loglik),
        ..fitted.report(task, verdict, readings)
    };
    let others = fit.estimates.split_off(count);
    if fit.status == Status::Converged {
        let degrees = fit
            .details
            .as_mut()
            .map(|details| std::mem::take(&mut details.degrees_of_freedom));
        parameters.report(task, &found, &mut profile, &mut fit);
        if let Some((details, degrees)) = fit.details.as_mut().zip(degrees) {
            details.degrees_of_freedom = degrees;
            let predict = |cluster: usize, _| posterior.effects[cluster];
            details.cluster_effects = Some(cluster_effects(&subjects.sample, task.data, predict));
        }
    } else {
        fit.estimates = parameters.points(&found.values);
    }
    fit.estimates.extend(others);
    Ok(fit)
}

/// The shape of the variance's likelihood.
struct Profile {
    sums: PrecisionSums,
    /// Minus the log-likelihood's slope in a variance that is estimated as 0.
    fall: f64,
    /// Twice the rise in log-likelihood from a variance of 0.
    statistic: f64,
}

impl VarianceProfile for Profile {
    fn curve(&self, _effect: usize, estimate: f64, se: f64) -> (VarianceCurve, bool) {
        (
            VarianceCurve::new(estimate, se, self.fall, self.sums),
            false,
        )
    }

    fn refit(&mut self, _effect: usize, variance: f64, _curve: &VarianceCurve) -> f64 {
        if variance == 0.0 {
            self.statistic
        } else {
            f64::NAN
        }
    }
}

/// From β and σ, with their `covariance`, to β and σ².
fn as_variance(
    values: &[f64],
    mut covariance: Matrix,
    cluster_events: &[f64],
    statistic: f64,
) -> (Estimates, Profile) {
    let (mut values, last) = (values.to_vec(), values.len() - 1);
    let sigma_variance = covariance[(last, last)];
    let singular = values[last].abs() < AT_ZERO * sigma_variance.sqrt();
    let sigma = if singular { 0.0 } else { values[last] };
    values[last] = sigma * sigma;
    covariance.row_mut(last).scale_mut(2.0 * sigma);
    covariance.column_mut(last).scale_mut(2.0 * sigma);
    let mut sums = PrecisionSums::default();
    for events in cluster_events {
        let precision = events / (1.0 + events * values[last]);
        sums.squares += precision * precision;
        sums.cubes += precision * precision * precision;
    }
    if singular {
        covariance[(last, last)] = sums.expected_error() * sums.expected_error();
    }
    let fall = f64::from(singular) / (2.0 * sigma_variance);
    let found = Estimates {
        values,
        covariance,
        singular,
        correction: None,
    };
    (
        found,
        Profile {
            sums,
            fall,
            statistic,
        },
    )
}
