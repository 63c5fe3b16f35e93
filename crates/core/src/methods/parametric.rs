//! Proportional hazards with a parametric baseline and no random effect, by maximum likelihood.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CensoredTimes, EstimateCovariance, Fit, FitError, Formula, Frame, Method, Model, Name,
    Supports, Task, Ties, Worker,
    baseline::BaselineFamily,
    estimands::{FittedFrailty, Gradient, Standardisation},
    exposure::{
        FittedHazard, HazardModel, ParametricHazard, Records, Slopes, baseline_names,
        climb_to_limit, coarse_events, no_allowance,
    },
    formula::Expression,
    non_finite::NonFinite,
    numerics::{
        linalg::{Matrix, Vector},
        newton::Objective,
        products::times_transposed,
    },
    risk_sets::add_cross_products,
    sample::{MissingStrata, Sample, parameter_names},
    verdict,
};

/// Maximises Σ status·ln h(time) − H(time) + H(start) over the rows, whose hazard h is that of
/// their stratum's baseline times exp(x·β).
///
/// ```
/// use survmc_core::{Column, Frame, baseline::BaselineFamily, methods::parametric::Parametric};
///
/// let data = Frame::from(vec![
///     Column::numbers("time", [1.0, 3.0, 2.0, 6.0]),
///     Column::numbers("status", [1.0, 1.0, 1.0, 0.0]),
///     Column::numbers("x", [1.0, 1.0, 0.0, 0.0]),
/// ]);
/// let method = Parametric { baseline: BaselineFamily::Exponential, ..Parametric::default() };
/// let fit = survmc_core::fit(&method, "x", &data).unwrap();
/// // Two events in 4 units of time, against one in 8.
/// assert!((fit.estimate("beta.x").unwrap().estimate - 4f64.ln()).abs() < 1e-9);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Parametric {
    /// The family of the baseline hazard; any but `unspecified`.
    pub baseline: BaselineFamily,
    /// The times between the pieces of a piecewise baseline; by default the design's, or else
    /// quantiles of the event times.
    pub cuts: Vec<f64>,
    /// The degrees of freedom of a spline baseline, which has one more knot. Default 3.
    pub df: Option<usize>,
    /// Where many event times are tied, `efron` takes each to lie anywhere in the gap before it.
    /// `breslow` always takes times as exact.
    pub ties: Ties,
    /// Where times are coarse, whether those of censored rows were rounded up too. By default, as the
    /// design says, or else `exact`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub censored_times: Option<CensoredTimes>,
    /// A column of case weights. Unless all are whole numbers, the variance is the sandwich.
    pub weights: Option<Expression>,
}

impl Default for Parametric {
    fn default() -> Self {
        Self {
            baseline: BaselineFamily::Weibull,
            cuts: Vec::new(),
            df: None,
            ties: Ties::Efron,
            censored_times: None,
            weights: None,
        }
    }
}

impl Method for Parametric {
    fn revision(&self) -> u32 {
        3
    }

    fn supports(&self) -> Supports {
        Supports {
            start_times: true,
            offset: true,
            weights: true,
            ..Supports::PLAIN
        }
    }

    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        if self.baseline == BaselineFamily::Unspecified {
            return Err("an unspecified `baseline` has no parameters; use `cox`".into());
        }
        let mut formula = formula.unwrap_or(&design.formula).clone();
        (formula.random, formula.cluster) = (Vec::new(), None);
        Ok(Model {
            baseline: self.baseline.with(&self.cuts, self.df, &design.baseline)?,
            weights: self.weights.clone(),
            censored_times: self.censored_times,
            ..formula.into()
        })
    }

    fn parameters(&self, model: &Model, data: &Frame) -> Vec<Name> {
        [
            parameter_names("beta", &model.formula.fixed, data),
            baseline_names(model, data),
        ]
        .concat()
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(ParametricWorker {
            ties: self.ties,
            ..Default::default()
        }))
    }
}

#[derive(Default)]
struct ParametricWorker {
    ties: Ties,
    sample: Sample,
    hazard: ParametricHazard,
}

/// The log-likelihood, which remembers the steps of the climb.
struct Climb<'a> {
    hazard: &'a mut ParametricHazard,
    steps: Vec<(Vec<f64>, f64)>,
}

impl Objective for Climb<'_> {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        self.hazard.independent(at, gradient, information)
    }

    fn accepted(&mut self, _: u32, at: &[f64], loglik: f64) {
        self.steps.push((at.into(), loglik));
    }
}

/// From the inverse of the information, and a row of scores for each row of the data.
fn sandwich(bread: &Matrix, scores: &Matrix) -> Matrix {
    let columns = Vec::from_iter(scores.column_iter().map(|at| at.as_slice().to_vec()));
    let mut meat = Matrix::zeros(columns.len(), columns.len());
    add_cross_products(1.0, &vec![1.0; scores.nrows()], &columns, &mut meat);
    meat.fill_upper_triangle_with_lower_triangle();
    times_transposed(&times_transposed(bread, &meat, false), bread, false)
}

impl Worker for ParametricWorker {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let Self { sample, hazard, .. } = self;
        sample.load(task.model, task.data, MissingStrata::Drop, &[])?;
        let (fixed, mut fit) = (&sample.fixed, sample.empty_fit(task.details));
        let mut records =
            Records::independent(sample, &coarse_events(sample, task.model, self.ties));
        hazard.load(task, &mut records, &mut fit)?;
        records.note_censoring(task.model, &mut fit);
        let (start, unit) = (hazard.start().0, records.mean_weight);
        let mut climb = Climb {
            hazard,
            steps: Vec::new(),
        };
        let (top, limit) = climb_to_limit(&mut climb, start);
        let Climb { hazard, steps } = climb;
        let covariance = match &limit {
            None => Matrix::repeat(top.at.len(), top.at.len(), f64::NAN),
            // As in `coxph`, whole weights count copies of a row, and others are sampling weights.
            Some(limit) if sample.weights.iter().any(|weight| weight.fract() != 0.0) => {
                sandwich(&limit.covariance, &hazard.row_scores(&top.at, &records))
            }
            Some(limit) => &limit.covariance / unit,
        };
        let report = |at: &[f64], task: &Task<'_>| {
            let coefficient = |(k, (name, scale)): (usize, (Name, &f64))| {
                let slopes = Vector::from_fn(at.len(), |j, _| f64::from(j == k) / scale);
                (
                    task.wald(name, at[k] / scale, covariance[(k, k)].sqrt() / scale),
                    slopes,
                )
            };
            let named = fixed.parameter_names("beta").into_iter().zip(&fixed.scales);
            let baseline = hazard.reported(
                at,
                (&covariance, &no_allowance),
                limit.as_ref(),
                sample,
                task,
            );
            named
                .enumerate()
                .map(coefficient)
                .chain(baseline)
                .unzip::<_, _, Vec<_>, Vec<_>>()
        };
        if let Some(observer) = task.observer.take() {
            for (number, (at, loglik)) in (0..).zip(&steps) {
                let points = report(at, task)
                    .0
                    .into_iter()
                    .map(|point| (point.name, point.estimate));
                observer.iteration(
                    number,
                    &points
                        .chain([("loglik".into(), unit * loglik)])
                        .collect::<Vec<_>>(),
                );
            }
            task.observer = Some(observer);
        }
        let (estimates, slopes) = report(&top.at, task);
        (fit.estimates, fit.iterations, fit.loglik) = (
            estimates,
            Some(steps.len() as u32 - 1),
            Some(unit * top.value),
        );
        let Some(limit) = limit else {
            (fit.status, fit.message) = verdict::of_stop(&top.stop, false, &fixed.names);
            return Ok(fit);
        };
        if let Some(details) = &mut fit.details {
            let slopes = Matrix::from_columns(&slopes).transpose();
            let covaried = times_transposed(&slopes, &covariance, false);
            let named = times_transposed(&covaried, &slopes, false);
            details.covariance = Some(EstimateCovariance::rescaled(&fit.estimates, &named));
            details.baseline = Some(hazard.table(&top.at, &[], sample, task.data));
        }
        let variance = |_: &Gradient, Slopes { parameters, .. }| {
            ((&covariance * &parameters).dot(&parameters), f64::INFINITY)
        };
        let curves = &mut FittedHazard {
            hazard,
            parameters: &top.at,
            jumps: (&Default::default(), Default::default()),
            variance,
        };
        let population = Standardisation {
            sample,
            coefficients: &top.at[..fixed.len()],
            frailty: FittedFrailty::None,
            memberships: &[],
        };
        population.add_estimates(curves, task, &mut fit);
        NonFinite::of(&limit, &fixed.names).report(fixed, &mut fit);
        Ok(fit)
    }
}
