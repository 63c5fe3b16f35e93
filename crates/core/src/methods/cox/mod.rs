//! The Cox model, by maximum partial likelihood.

mod estimands;
mod sandwich;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::sandwich::Sandwich;
use crate::{
    CensoredTimes, EstimateCovariance, Fit, FitError, Formula, Frame, Inference,
    LikelihoodRatioTest, Method, Model, Name, Status, Supports, Task, Worker,
    formula::Expression,
    non_finite::NonFinite,
    numerics::{distributions::chi_squared_tail, lanes},
    risk_sets::{PartialLikelihood, Solution, Ties, baseline_table},
    sample::{MissingStrata, Sample, parameter_names},
    verdict::quoted,
};

/// The Cox model, by maximum partial likelihood.
///
/// Each stratum has its own baseline, and rows whose stratum is missing are dropped and counted.
/// With `cluster(...)` in the formula the variance is the sandwich over clusters, corrected for
/// their being few.
///
/// ```
/// use survmc_core::{Column, Frame, methods::cox::Cox};
///
/// let data = Frame::from(vec![
///     Column::numbers("time", [1.0, 1.0, 6.0, 6.0, 8.0, 9.0]),
///     Column::numbers("status", [1.0, 0.0, 1.0, 1.0, 0.0, 1.0]),
///     Column::numbers("x", [1.0, 1.0, 1.0, 0.0, 0.0, 0.0]),
/// ]);
/// let fit = survmc_core::fit(&Cox::default(), "x", &data).unwrap();
/// assert!((fit.estimate("beta.x").unwrap().estimate - 1.676857).abs() < 1e-6);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cox {
    /// How events at the same time share their risk set.
    pub ties: Ties,
    /// A column of case weights. Unless all are whole numbers, the variance is the sandwich.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<Expression>,
    /// Whether to allow for few clusters, and in estimands for rounded times and small strata.
    #[serde(skip_serializing_if = "Inference::is_default")]
    #[schemars(extend("default" = "small-sample"))]
    pub inference: Inference,
    /// For estimands: whether censoring times were rounded up as the events' were. A study's design says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub censored_times: Option<CensoredTimes>,
}

impl Method for Cox {
    fn revision_for(&self, model: &Model) -> u32 {
        1 + u32::from(model.formula.cluster.is_some() && self.inference.is_default())
    }

    fn supports(&self) -> Supports {
        Supports {
            start_times: true,
            robust_variance: true,
            offset: true,
            weights: true,
            ..Supports::PLAIN
        }
    }

    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        let formula = formula.unwrap_or(&design.formula).clone();
        let formula = Formula {
            random: Vec::new(),
            ..formula
        };
        Ok(Model {
            weights: self.weights.clone(),
            censored_times: self.censored_times,
            ..formula.into()
        })
    }

    fn parameters(&self, model: &Model, data: &Frame) -> Vec<Name> {
        parameter_names("beta", &model.formula.fixed, data)
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(CoxWorker {
            settings: self.clone(),
            ..CoxWorker::default()
        }))
    }
}

#[derive(Default)]
struct CoxWorker {
    settings: Cox,
    sample: Sample,
    likelihood: PartialLikelihood,
}

/// The unit of the case weights. The fit works with weights of mean 1, so that its tolerances, which
/// are in standard errors, hold in any unit.
struct WeightUnit {
    mean: f64,
    /// The events, counted by the weights of mean 1.
    events: f64,
}

impl WeightUnit {
    fn take_from(sample: &mut Sample) -> Self {
        if sample.weights.is_empty() {
            return Self {
                mean: 1.0,
                events: 0.0,
            };
        }
        let mean = lanes::sum(&sample.weights) / sample.len() as f64;
        sample.weights.iter_mut().for_each(|weight| *weight /= mean);
        Self {
            mean,
            events: lanes::dot(&sample.weights, &sample.status),
        }
    }

    fn restore(&self, loglik: f64) -> f64 {
        self.mean * (loglik - self.events * libm::log(self.mean))
    }
}

impl Worker for CoxWorker {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let Self {
            settings,
            sample,
            likelihood,
        } = self;
        sample.load(task.model, task.data, MissingStrata::Drop, &[])?;
        // As in `coxph`, whole weights count copies of a row, and others are sampling weights.
        let robust =
            sample.clusters.is_named() || sample.weights.iter().any(|weight| weight.fract() != 0.0);
        let (weights, unit) = (sample.weights.clone(), WeightUnit::take_from(sample));
        likelihood.load_sample(sample, settings.ties);
        sample.weights = weights;
        let fixed = &sample.fixed;
        let names = fixed.parameter_names("beta");
        let solution = likelihood.maximise_to_limit(&fixed.names, |iteration, at, loglik| {
            if let Some(observer) = &mut task.observer {
                let betas = at
                    .iter()
                    .zip(&fixed.scales)
                    .map(|(beta, scale)| beta / scale);
                let values = names
                    .iter()
                    .cloned()
                    .zip(betas)
                    .chain([("loglik".into(), unit.restore(loglik))]);
                observer.iteration(iteration, &values.collect::<Vec<_>>());
            }
        });
        let sandwich = (robust && solution.status == Status::Converged)
            .then(|| Sandwich::new(likelihood, &solution, sample, settings.inference));
        let (covariance, degrees) = match &sandwich {
            Some(sandwich) => sandwich.covariance(&solution.covariance),
            None => (
                &solution.covariance / unit.mean,
                vec![f64::INFINITY; fixed.len()],
            ),
        };

        let mut fit = Fit {
            status: solution.status,
            message: solution.message.clone(),
            iterations: Some(solution.iterations),
            loglik: Some(unit.restore(solution.loglik)),
            ..sample.empty_fit(task.details)
        };
        for (k, (name, scale)) in names.into_iter().zip(&fixed.scales).enumerate() {
            let (beta, se) = (solution.coefficients[k], covariance[(k, k)].sqrt());
            fit.estimates
                .push(task.student(name, beta / scale, se / scale, degrees[k]));
        }
        if sandwich.is_some() {
            name_missing_errors(&mut fit, &solution, &fixed.names);
        }
        if let Some(details) = fit.details.as_mut().filter(|_| solution.status.is_usable()) {
            likelihood.move_to(&solution.coefficients);
            let sweep = &likelihood.sweep;
            details.baseline = Some(baseline_table(
                &sweep.sets,
                sweep.hazard(),
                &solution.coefficients,
                sample,
                task.data,
            ));
            details.covariance = Some(EstimateCovariance::rescaled(&fit.estimates, &covariance));
            let named = fit
                .estimates
                .iter()
                .map(|estimate| estimate.name.clone())
                .zip(degrees);
            details.degrees_of_freedom = named.filter(|(_, degrees)| degrees.is_finite()).collect();
            // The likelihood-ratio test takes rows for independent, which the sandwich denies.
            if !robust && !fixed.is_empty() {
                let statistic = 2.0 * unit.mean * (solution.loglik - solution.null_loglik).max(0.0);
                details.tests.push(LikelihoodRatioTest {
                    hypothesis: "every beta = 0".into(),
                    statistic,
                    p_value: chi_squared_tail(statistic, fixed.len() as f64),
                });
            }
        }
        if solution.status.is_usable() && !task.estimands.is_empty() {
            estimands::add_estimands(
                (task, settings),
                sample,
                likelihood,
                &solution,
                (sandwich.as_ref(), unit.mean),
                &mut fit,
            );
        }
        let non_finite = solution
            .limit
            .map(|limit| NonFinite::of(&limit, &fixed.names));
        non_finite.unwrap_or_default().report(fixed, &mut fit);
        Ok(fit)
    }
}

/// Names the finite coefficients that have no robust variance.
fn name_missing_errors(fit: &mut Fit, solution: &Solution, names: &[String]) {
    let is_finite = |&k: &usize| {
        solution
            .limit
            .iter()
            .all(|limit| limit.non_finite(k).is_none())
    };
    let (lacking, others): (Vec<usize>, Vec<usize>) = (0..names.len())
        .filter(is_finite)
        .partition(|&k| fit.estimates[k].se.is_nan());
    if !lacking.is_empty() {
        let lacking = quoted(lacking.iter().map(|&k| &names[k]));
        fit.message = format!("too few clusters bear on {lacking} for a robust variance");
        fit.status = if others.is_empty() {
            Status::NoSe
        } else {
            fit.status
        };
    }
}

#[cfg(test)]
mod tests;
