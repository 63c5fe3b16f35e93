//! The worker of every estimator here.

use super::{logit::totals, subjects::Subjects, weighted::WeightedCox};
use crate::{
    Estimate, Fit, FitError, Model, Parameter, Supports, Task, Terms, Ties, Worker,
    non_finite::NonFinite, numerics::limit::Limit, sample::Grouping,
};

pub const SUPPORTED_BY_ALL: Supports = Supports {
    offset: true,
    robust_variance: true,
    ..Supports::PLAIN
};

/// An infinite coefficient moves the log hazard at covariates of 0 by more than this, or not at all.
const RUNS_AWAY: f64 = 5.0;

/// What the estimators differ in.
pub trait Estimator: Clone + 'static {
    const SUPPORTS: Supports = SUPPORTED_BY_ALL;

    /// Whether subjects with no stratum are in the risk sets.
    const KEEPS_UNOBSERVED: bool = true;

    /// The terms of a model of being observed, if the user gave one.
    fn observed_model(&self) -> Option<&Terms> {
        None
    }

    /// Checks the settings that are this estimator's own.
    fn check(&self, _model: &Model) -> Result<(), String> {
        Ok(())
    }

    fn estimate(&self, subjects: &Subjects, task: &mut Task<'_>) -> Result<Fit, FitError>;

    fn boxed(&self, ties: Ties) -> Box<dyn Worker> {
        let mut subjects = Subjects::default();
        subjects.ties = ties;
        Box::new(StrataWorker {
            estimator: self.clone(),
            subjects,
        })
    }
}

struct StrataWorker<E> {
    estimator: E,
    subjects: Subjects,
}

impl<E: Estimator> Worker for StrataWorker<E> {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        self.subjects.load(task, self.estimator.observed_model())?;
        let mut outcome = self.estimator.estimate(&self.subjects, task);
        let mut non_finite = NonFinite::default();
        let origin = self.subjects.sample.offset_centre;
        if !outcome.as_ref().is_ok_and(|fit| fit.status.is_usable())
            && let Some(limit) = self.flat_directions()
        {
            non_finite = NonFinite::hold(&limit, &mut self.subjects.sample);
            self.subjects.sort_covariates();
            outcome = self.estimator.estimate(&self.subjects, task);
        }
        let mut fit = outcome?;
        if (self.subjects.sample.offset_centre - origin).abs() > RUNS_AWAY {
            drop_cumulative_hazards(&mut fit);
        }
        non_finite.report(&self.subjects.sample.fixed, &mut fit);
        Ok(fit)
    }
}

impl<E: Estimator> StrataWorker<E> {
    /// The directions in which β has no finite estimate, whatever the missing strata are.
    fn flat_directions(&self) -> Option<Limit> {
        let mut weights = self.subjects.indicators();
        for weights in weights.iter_mut().filter(|_| E::KEEPS_UNOBSERVED) {
            *weights = totals(&[
                std::mem::take(weights),
                self.subjects.indicator(Grouping::MISSING),
            ]);
        }
        WeightedCox::new(&self.subjects, &weights)
            .ok()?
            .solution
            .limit
    }
}

fn drop_cumulative_hazards(fit: &mut Fit) {
    let is_hazard = |estimate: &&mut Estimate| {
        matches!(
            Parameter::parse(&estimate.name),
            Parameter::CumulativeHazard { .. }
        )
    };
    let hazards = fit.estimates.iter_mut().filter(is_hazard);
    let dropped = hazards.map(|hazard| *hazard = Estimate::point(hazard.name.clone(), f64::NAN));
    if dropped.count() > 0 {
        fit.remark("cumhaz is at covariates of 0, where an infinite coefficient leaves it unknown");
    }
}

/// Implements `Method` for an [`Estimator`] that has `stratum_model`, `cumhaz_times`, `ties` and
/// `censored_times`.
macro_rules! method {
    ($settings:ty, revision = $revision:literal) => {
        impl $crate::Method for $settings {
            fn revision(&self) -> u32 {
                $revision
            }

            fn supports(&self) -> $crate::Supports {
                Self::SUPPORTS
            }

            fn model(
                &self,
                formula: Option<&$crate::Formula>,
                design: &$crate::Model,
            ) -> Result<$crate::Model, String> {
                use $crate::methods::missing_strata::model::{refuse_stratum_in, resolve};
                let (terms, times) = (self.stratum_model.as_ref(), self.cumhaz_times.as_deref());
                let mut model = resolve(formula, design, terms, times, Self::SUPPORTS)?;
                model.censored_times = self.censored_times;
                refuse_stratum_in("observed_model", self.observed_model(), &model.formula)?;
                self.check(&model).map(|()| model)
            }

            fn columns(&self, model: &$crate::Model) -> Vec<String> {
                $crate::methods::missing_strata::model::columns(model, self.observed_model())
            }

            fn parameters(&self, model: &$crate::Model, data: &$crate::Frame) -> Vec<$crate::Name> {
                $crate::methods::missing_strata::report::parameters(model, data)
            }

            fn worker(&self) -> Result<Box<dyn $crate::Worker>, $crate::FitError> {
                Ok(self.boxed(self.ties))
            }
        }
    };
}
pub(super) use method;
