//! The steps of a fit that do not depend on the algorithm.

use super::{
    gamma::Gamma,
    gaussian::{gaussian, partial},
    inference::Report,
    integral::Integrator,
    laws::{integrator as new_integrator, special_integrator},
    layout::{Layout, inner_term},
    likelihood::{CONCAVE_TOLERANCE, Effects, Likelihood, Problem},
    many_levels::Stratified,
    many_strata::{MANY_STRATA, integrate_jumps, refine_information},
    own_baselines::{OwnBaseline, OwnTerm, centre_effects, fit_levels},
    restriction::Working,
    settings::Shared,
    solution::{Algorithm, Position, Solution},
    truncation::Truncated,
    units::Units,
};
use crate::{
    Baseline, Fit, FitError, FrailtyLaw, Task, Worker,
    effects::refuse_too_many_effects,
    exposure::{Breslow, HazardModel, ParametricHazard, Records, coarse_events, truncated_rows},
    non_finite::NonFinite,
    numerics::{linalg::cholesky, newton::Stop, stream::Stream},
    risk_sets::PartialLikelihood,
    sample::{MissingStrata, Sample},
    verdict,
};

struct FrailtyWorker<A> {
    algorithm: A,
    settings: Shared,
    sample: Sample,
    layout: Layout,
    parametric: ParametricHazard,
    breslow: Breslow,
    gaussian: Box<dyn Integrator>,
    gamma: Gamma,
}

pub(super) fn worker(algorithm: impl Algorithm + 'static, settings: Shared) -> Box<dyn Worker> {
    Box::new(FrailtyWorker {
        algorithm,
        settings,
        sample: Sample::default(),
        layout: Layout::default(),
        parametric: ParametricHazard::default(),
        breslow: Breslow::default(),
        gaussian: gaussian(),
        gamma: Gamma::new(),
    })
}

impl<A: Algorithm> Worker for FrailtyWorker<A> {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let sample = &mut self.sample;
        if task.model.formula.random.is_empty() {
            return Err(FitError::Setup("the model has no random effect".into()));
        }
        sample.load(task.model, task.data, MissingStrata::Drop, &[])?;
        let lone = sample
            .random_terms()
            .position(|(clusters, _)| clusters.len() < 2);
        if let Some(term) = lone {
            return Err(FitError::Data(format!(
                "`{}` names only one cluster",
                task.model.formula.random[term].cluster
            )));
        }
        A::check_effects(inner_term(sample).1.1.len()).map_err(FitError::Setup)?;
        refuse_too_many_effects(sample)?;
        let (mut non_finite, mut limits) = (NonFinite::default(), Vec::new());
        let mut outcome = self.fit_sample(task)?;
        if outcome.is_err() {
            let (sample, ties) = (&mut self.sample, self.settings.ties);
            (non_finite, limits) = if task.model.baseline == Baseline::Unspecified {
                let mut cox = PartialLikelihood::default();
                (cox.fit_holding_non_finite(sample, ties).1, Vec::new())
            } else {
                self.parametric.hold_non_finite(task, sample, ties)?
            };
            outcome = self.fit_sample(task)?;
        }
        let (Ok(mut fit) | Err(mut fit)) = outcome;
        for estimate in &mut fit.estimates {
            if let Some(limit) = limits.iter().find(|limit| limit.name == estimate.name) {
                estimate.clone_from(limit);
            }
        }
        non_finite.report(&self.sample.fixed, &mut fit);
        Ok(fit)
    }
}

impl<A: Algorithm> FrailtyWorker<A> {
    /// The inner error is a fit that has no finite maximum even without its effects.
    fn fit_sample(&mut self, task: &mut Task<'_>) -> Result<Result<Fit, Fit>, FitError> {
        let sample = &self.sample;
        let tied = coarse_events(sample, task.model, self.settings.ties);
        let gap_slots = self.layout.load(sample, &tied)?;
        let (layout, mut fit) = (&self.layout, sample.empty_fit(task.details));
        let mut records = Records::new(sample, &layout.slots, &layout.batches);
        let late = truncated_rows(task.model, sample)?;
        records.condition_on_entry(&late, &task.model.baseline);
        records.cut_gaps(&tied, &gap_slots);
        records.note_censoring(task.model, &mut fit);
        let hazard: &mut dyn HazardModel = if task.model.baseline == Baseline::Unspecified {
            self.breslow.load(&records, self.settings.ties);
            &mut self.breslow
        } else {
            self.parametric.load(task, &mut records, &mut fit)?;
            &mut self.parametric
        };
        let (parameters, log_jumps) = hazard.start();
        let law = task.model.frailty.unwrap_or(FrailtyLaw::Lognormal);
        let mut own_integrator = special_integrator(law, layout);
        let mut integrator: &mut dyn Integrator = match (&mut own_integrator, law) {
            (Some(special), _) => &mut **special,
            (_, FrailtyLaw::Gamma) => &mut self.gamma,
            _ => &mut *self.gaussian,
        };
        let (is_truncated, mut truncated) = (!late.is_empty(), None);
        if is_truncated && layout.groupings.is_some() {
            return Err(FitError::Data("survival until entry can select the clusters of one grouping, or of two nested intercepts, and this formula has others; set `late_entry = \"ignorable\"`".into()));
        } else if is_truncated {
            integrator = truncated.insert(Truncated::new(integrator, new_integrator(law, layout)));
        }
        let centred;
        let stream = Stream::new(task.seed);
        let mut problem = Problem::new(layout, hazard, integrator, law, parameters.len(), stream);
        problem.is_truncated = is_truncated;

        // Effects cannot stop a coefficient that grows without end, so the fit without them, which
        // gives the start and the smallest model to test against, also finds monotone likelihood.
        let mut independent = Likelihood::conditional(Effects::Absent, log_jumps);
        let mut without = independent.maximise(
            &mut problem,
            parameters,
            None,
            CONCAVE_TOLERANCE,
            &mut |_, _, _| {},
        );
        if without.stop != Stop::Converged || cholesky(&without.information).is_none() {
            (fit.status, fit.message) = verdict::of_stop(&without.stop, false, &sample.fixed.names);
            return Ok(Err(fit));
        }
        let exposure = &problem.hazard.exposures()[..layout.len()];
        let own = match sample.further_terms[..] {
            [] => OwnBaseline::of(task.model, sample, layout, exposure)?,
            _ => None,
        };
        let own = own.filter(|_| !self.algorithm.is_as_printed());
        let units = Units::new(sample, law, problem.fixed, own.is_some());
        if own == Some(OwnBaseline::Level) {
            centred = centre_effects(layout, exposure);
            problem.layout = &centred;
        }
        problem
            .integrator
            .begin(problem.layout, problem.stream.split());
        let within = own.and_then(|own| own.comparisons(sample, is_truncated));
        if let Some(within) = &within {
            if is_truncated {
                return Err(FitError::Data("when each cluster has its own unspecified baseline, nothing shows its survival before entry; set `late_entry = \"ignorable\"`".into()));
            }
            let integrator = partial(within, layout, self.settings.ties);
            without.value = problem.use_partial_likelihood(
                integrator,
                within.coefficients.clone(),
                &units.covariance,
                &without.at,
            );
        }
        let mut own_term = OwnTerm::of(sample)?;
        let mut integrates_jumps = false;
        if own.is_none() && !self.algorithm.is_as_printed() {
            let (model, ties) = (task.model, self.settings.ties);
            let stratified = (!is_truncated).then(|| Stratified::new(sample, model, law, ties));
            if let Some(stratified) = stratified.flatten() {
                own_term = OwnTerm::of(&stratified.sample)?;
                let kept = stratified.coefficients.clone();
                without.value = problem.use_partial_likelihood(
                    Box::new(stratified),
                    kept,
                    &units.covariance,
                    &without.at,
                );
            } else if model.baseline == Baseline::Unspecified
                && (sample.strata.len() >= MANY_STRATA || own_term.is_some())
            {
                integrate_jumps(&mut problem, sample, ties)?;
            }
            integrates_jumps = problem.kept.is_some();
            problem.has_determinant |= integrates_jumps;
        }
        let start = Position {
            log_jumps: independent.jumps.moved(1.0, &without.at),
            parameters: units.start(without.at, &self.settings.start)?,
        };

        let (mut observer, mut iteration) = (task.observer.take(), 0);
        let mut trace = |hazard: &dyn HazardModel, at: &[f64], loglik: f64| {
            if let Some(observer) = &mut observer {
                let points = units
                    .points(hazard, at, task)
                    .into_iter()
                    .map(|point| (point.name, point.estimate));
                let loglik = (!loglik.is_nan()).then(|| ("loglik".into(), loglik));
                observer.iteration(iteration, &points.chain(loglik).collect::<Vec<_>>());
                iteration += 1;
            }
        };
        let mut solve = |problem: &mut Problem<'_>, start, earlier: u32| {
            let solution = self
                .algorithm
                .solve(problem, &units.covariance, start, &mut trace);
            solution.map(|last| Solution {
                iterations: earlier + last.iterations,
                ..last
            })
        };
        let mut solution = solve(&mut problem, start, 0);
        if let Ok(ordinary) = &solution
            && ordinary.trouble.is_none()
            && self.settings.reml
        {
            problem.restricted_by = Some(Working::new(&problem));
            solution = solve(&mut problem, ordinary.position.clone(), ordinary.iterations);
        }
        task.observer = observer;
        let mut solution = solution?;
        if problem.has_determinant && solution.trouble.is_none() {
            refine_information(&mut problem, &units.covariance, &mut solution);
        }
        let with_levels = fit_levels(&mut problem, &units.covariance, &mut solution);
        let report = Report {
            inference: task.inference(self.settings.inference),
            task,
            units: &units,
            own_baseline: own,
            own_term: own_term.filter(|_| integrates_jumps),
            loglik_without_effects: without.value,
        };
        let mut fit = report.complete(fit, &mut problem, solution);
        fit.loglik = with_levels.or(fit.loglik);
        Ok(Ok(fit))
    }
}
