//! Normal random effects by penalised partial likelihood (Ripatti and Palmgren), as in coxme.
//!
//! `search` climbs over the covariance Σ of the effects. At each Σ, `laplace` finds the mode of
//! the penalised likelihood and integrates around it, with the information that `curvature`
//! factorises in time linear in the clusters. Numbered equations are those of
//! `docs/methods/penalised.md`.

mod cone;
mod curvature;
mod estimands;
mod inference;
mod laplace;
mod report;
mod search;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::{
    cone::Cone,
    laplace::{Laplace, Mode},
    report::{Report, values},
    search::{Candidate, Optimum, climb},
};
use crate::{
    Fit, FitError, Formula, FrailtyLaw, Frame, Inference, LateEntry, Method, Model, Name, Status,
    Supports, Task, Worker,
    effects::{EffectDesign, Parameters, Turnover, entry_names, refuse_too_many_effects},
    exposure::truncated_rows,
    numerics::{
        lanes,
        linalg::{Matrix, first_dependent_column, log_determinant},
    },
    risk_sets::{PartialLikelihood, Solution, Ties},
    sample::{MissingStrata, Sample, parameter_names},
};

/// The search stops when its next step is shorter than this many standard errors.
const TOLERANCE: f64 = 2e-3;
/// Within this many, the risks are known well enough to check the pooling of event times.
const ROUGH_TOLERANCE: f64 = 1.5;
/// The variance of the linear predictor that the effects start with.
const START_VARIANCE: f64 = 0.3;
/// How exactly the mode is found at a start, in standard errors.
const START_TOLERANCE: f64 = 0.03;
/// A peak this far below the log-likelihood at Σ = 0 is lower by more than the search's error.
const LOWER_PEAK: f64 = 1e-3;
/// An effect whose precision is below this, per event, has only rounding error.
const NO_PRECISION: f64 = 1e-10;

/// Normal random effects with an unspecified baseline.
///
/// Σ maximises Laplace's approximation to the partial likelihood integrated over the effects, and
/// β the penalised partial likelihood at that Σ.
///
/// ```
/// use survmc_core::{Column, Frame, methods::penalised::Penalised};
///
/// let data = Frame::from(vec![
///     Column::numbers("time", [1.0, 2.0, 4.0, 3.0, 5.0, 7.0, 6.0, 8.0, 9.0]),
///     Column::numbers("status", [1.0; 9]),
///     Column::numbers("ward", [1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 3.0, 3.0, 3.0]),
/// ]);
/// let fit = survmc_core::fit(&Penalised::default(), "(1 | ward)", &data).unwrap();
/// assert!(fit.estimate("var.intercept").unwrap().estimate > 1.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Penalised {
    /// How events at the same time share their risk set.
    pub ties: Ties,
    /// Whether standard errors, intervals and tests allow for the clusters being few.
    #[serde(skip_serializing_if = "Inference::is_default")]
    #[schemars(extend("default" = "small-sample"))]
    pub inference: Inference,
    /// Whether Σ maximises the restricted likelihood, which integrates β out too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("default" = false))]
    pub reml: bool,
    /// Why rows enter after time 0, if any do. By default, as the design says. Only `ignorable`
    /// entry can be fitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_entry: Option<LateEntry>,
}

impl Method for Penalised {
    fn revision(&self) -> u32 {
        4
    }

    fn supports(&self) -> Supports {
        Supports {
            start_times: true,
            random_effects: true,
            several_groupings: true,
            offset: true,
            ..Supports::PLAIN
        }
    }

    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        let formula = formula.unwrap_or(&design.formula).clone();
        if formula.random.is_empty() {
            return Err(
                "the formula needs random effects, such as `(1 | cluster)`; or use `cox`".into(),
            );
        }
        Ok(Model {
            frailty: Some(FrailtyLaw::Lognormal),
            late_entry: self.late_entry.or(design.late_entry),
            ..formula.into()
        })
    }

    fn parameters(&self, model: &Model, data: &Frame) -> Vec<Name> {
        [
            parameter_names("beta", &model.formula.fixed, data),
            entry_names(&model.formula, data),
        ]
        .concat()
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(PenalisedWorker {
            settings: *self,
            ..PenalisedWorker::default()
        }))
    }
}

#[derive(Default)]
struct PenalisedWorker {
    settings: Penalised,
    sample: Sample,
    likelihood: PartialLikelihood,
}

impl Worker for PenalisedWorker {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let Self {
            settings,
            sample,
            likelihood,
        } = self;
        sample.load(task.model, task.data, MissingStrata::Drop, &[])?;
        if !truncated_rows(task.model, sample)?.is_empty() {
            return Err(FitError::Setup(
                "`penalised` cannot condition on survival until entry, because the partial likelihood \
                 has no hazard before it. Use `quadrature`, or set `late_entry = \"ignorable\"` to fit \
                 without that correction"
                    .into(),
            ));
        }
        let (cox, non_finite) = likelihood.fit_holding_non_finite(sample, settings.ties);
        let parameters = Parameters::new(sample, FrailtyLaw::Lognormal);
        refuse_too_many_effects(sample)?;
        if cox.status != Status::Converged {
            return Ok(Fit {
                status: cox.status,
                message: cox.message,
                ..sample.empty_fit(task.details)
            });
        }

        let turnover = Turnover::new(&likelihood.sweep.sets);
        let design = EffectDesign::new(sample, &likelihood.sweep.sets, &turnover)?;
        design.check_size(true)?;
        let mut laplace = Laplace {
            likelihood,
            design,
            restricted: settings.reml,
        };
        let cone = Cone::new(parameters.pattern.clone());
        let (constant, at_zero) = if settings.reml {
            restriction(sample, &cox)
        } else {
            (0.0, 0.0)
        };
        let loglik_without_effects = cox.loglik + at_zero;
        let mut candidates = 0;
        let watch = |candidate: &Candidate| {
            if let Some(observer) = &mut task.observer {
                let points = parameters
                    .points(&values(candidate))
                    .into_iter()
                    .map(|point| (point.name, point.estimate));
                let loglik = ("loglik".into(), candidate.evaluation.loglik + constant);
                observer.iteration(candidates, &points.chain([loglik]).collect::<Vec<_>>());
            }
            candidates += 1;
        };
        let names = &parameters.names[parameters.coefficients..];
        let optimum = maximise(
            &mut laplace,
            &cone,
            turnover,
            (&cox.coefficients, loglik_without_effects),
            names,
            watch,
        )?;
        let mut fit = Fit {
            iterations: Some(candidates - 1),
            loglik: Some(optimum.loglik + constant),
            ..sample.empty_fit(task.details)
        };
        let report = Report {
            inference: task.inference(settings.inference),
            task,
            sample,
            parameters: &parameters,
            cone: &cone,
            optimum: &optimum,
            loglik_without_effects,
        };
        report.complete(&mut laplace, &mut fit);
        non_finite.report(&sample.fixed, &mut fit);
        Ok(fit)
    }
}

/// What integrating β out, in the data's units, adds to the log-likelihood: a constant, and the
/// rest at Σ = 0.
fn restriction(sample: &Sample, cox: &Solution) -> (f64, f64) {
    let volume = |scale: &f64| libm::log(std::f64::consts::TAU.sqrt() / scale);
    let factor = cox.covariance.clone().cholesky();
    (
        sample.fixed.scales.iter().map(volume).sum(),
        factor.map_or(f64::NAN, |factor| log_determinant(&factor) / 2.0),
    )
}

/// Searches over Σ, whose entries have these `names`, given β and the log-likelihood at Σ = 0.
fn maximise(
    laplace: &mut Laplace<'_>,
    cone: &Cone,
    mut turnover: Turnover,
    (beta, loglik_without_effects): (&[f64], f64),
    names: &[Name],
    mut watch: impl FnMut(&Candidate),
) -> Result<Optimum, FitError> {
    let without_effects = laplace.mode_without_effects(beta);
    let evaluate = |laplace: &mut Laplace<'_>, at, near: &Mode| {
        let unclear = || FitError::Data("the penalised likelihood has no clear maximum".into());
        Candidate::new(laplace, cone, at, near, START_TOLERANCE).ok_or_else(unclear)
    };
    let effects = cone.effects();
    let start = Matrix::from_diagonal_element(effects, effects, START_VARIANCE / effects as f64);
    let start = evaluate(laplace, cone.parameters(&start), &without_effects)?;
    let events = lanes::sum(&laplace.likelihood.sweep.sets.event);
    check_identified(&start, effects, events, names)?;
    watch(&start);
    let mut rough = climb(laplace, cone, start, ROUGH_TOLERANCE, &mut watch).candidate;
    let sweep = &laplace.likelihood.sweep;
    if turnover.allow_for_risks(&sweep.sets, sweep.risk()) {
        laplace.design.pool(&sweep.sets, &turnover);
        laplace.design.check_size(true)?;
        rough = evaluate(laplace, rough.parameters, &rough.evaluation.mode)?;
    }
    let optimum = climb(laplace, cone, rough, TOLERANCE, &mut watch);
    if optimum.loglik < loglik_without_effects - LOWER_PEAK {
        let start = evaluate(
            laplace,
            0.0 * optimum.candidate.parameters,
            &without_effects,
        )?;
        return Ok(climb(laplace, cone, start, TOLERANCE, &mut watch));
    }
    Ok(optimum)
}

/// Refuses an entry of Σ on which the likelihood does not depend, or only together with others.
fn check_identified(
    start: &Candidate,
    effects: usize,
    events: f64,
    names: &[Name],
) -> Result<(), FitError> {
    let precision = start.evaluation.precision.total(effects);
    if let Some(effect) = (0..effects).find(|&k| precision[(k, k)] <= NO_PRECISION * events) {
        return Err(FitError::Data(format!(
            "the data cannot show `{}`: the baseline hazard absorbs that effect, as when there is one cluster or each has its own stratum",
            names[effect]
        )));
    }
    match first_dependent_column(&start.information) {
        Some(k) => Err(FitError::Data(format!(
            "the data cannot tell `{}` from the other variances; centre its covariate, or use fewer random effects",
            names[k]
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
