//! From an algorithm's [`Solution`] to a [`Fit`]: status, standard errors, intervals and tests.

use super::{
    covariance::Covariance,
    estimands::Uncertain,
    integral::{Integral, Integration},
    likelihood::{Likelihood, Problem},
    own_baselines::{OwnBaseline, OwnTerm},
    profile::Profiler,
    restriction::Working,
    solution::{Position, Solution, small_columns},
    units::Units,
};
use crate::{
    Fit, Frame, Inference, Name, Parameter, Status, Task,
    effects::{Correction, Estimates, SizeBias, cluster_effects},
    exposure::no_allowance,
    numerics::{
        lanes,
        linalg::{Matrix, inverse},
    },
};

/// Within a few times an algorithm's resolution of 0, the curvature in a column of L is mostly the
/// algorithm's error, so the expected information stands in for it. The first of these multiples
/// that leaves an invertible information is used.
const FLAT: [f64; 2] = [6.0, 25.0];

pub(super) struct Report<'a, 't> {
    pub task: &'a Task<'t>,
    pub units: &'a Units<'a>,
    pub inference: Inference,
    pub own_baseline: Option<OwnBaseline>,
    pub own_term: Option<OwnTerm>,
    pub loglik_without_effects: f64,
}

impl Report<'_, '_> {
    pub fn complete(&self, mut fit: Fit, problem: &mut Problem<'_>, mut solution: Solution) -> Fit {
        fit.iterations = Some(solution.iterations);
        let (covariance, fixed) = (&self.units.covariance, problem.fixed);
        let restriction = |parameters: &[f64]| {
            let model = problem.restricted_by.as_ref();
            model.map_or(0.0, |model| model.restriction(covariance, parameters))
        };
        let ordinary = solution.loglik - restriction(&solution.position.parameters[fixed..]);
        let without_effects =
            self.loglik_without_effects + restriction(&vec![0.0; covariance.entries.len()]);
        fit.loglik = Some(ordinary).filter(|loglik| loglik.is_finite());
        fit.diagnostics.append(&mut solution.diagnostics);
        if let Some(message) = solution.trouble {
            let estimates =
                self.units
                    .points(problem.hazard, &solution.position.parameters, self.task);
            return Fit {
                status: Status::NotConverged,
                message,
                estimates,
                ..fit
            };
        }
        let inverted = FLAT.into_iter().find_map(|flat| {
            let held = self.small_entries(problem.fixed, &solution, flat);
            Some((
                errors(&solution.information, &held)?,
                flat * solution.resolution,
            ))
        });
        let zeros = self.small_entries(problem.fixed, &solution, 1.0);
        zeros
            .iter()
            .for_each(|&entry| solution.position.parameters[entry] = 0.0);
        let at = &solution.position.parameters;
        let Some((mut errors, flat)) = inverted else {
            let estimates = self.units.points(problem.hazard, at, self.task);
            let message =
                "the information matrix is singular: the data do not determine every parameter"
                    .into();
            return Fit {
                status: Status::NoSe,
                message,
                estimates,
                ..fit
            };
        };
        let Units {
            reported, sample, ..
        } = self.units;
        let mut values = self.units.values(at);
        // At 0, the curvature in a pivot is twice the slope in the variance.
        let fall = |(&pivot, &variance): (&usize, &f64)| {
            f64::from(variance == 0.0) * solution.information[(fixed + pivot, fixed + pivot)] / 2.0
        };
        let entries = &values[reported.coefficients..];
        let falls: Vec<_> = covariance.pivots.iter().zip(entries).map(fall).collect();
        let working = (self.inference != Inference::Wald).then(|| Working::new(problem));
        let coefficients = reported.coefficients;
        let top = (
            &at[..coefficients],
            &errors,
            &covariance.factor(&at[fixed..]),
        );
        let size_bias = self.own_baseline.and_then(|own| {
            let means = self.moments(problem, &solution).means;
            let lanes = problem.layout.lanes_by_code();
            let strata = own
                .comparisons(sample, problem.is_truncated)
                .map(|within| within.strata);
            SizeBias::new(sample, strata, top, |code, effect| {
                means[effect][lanes[code]]
            })
        });
        let size_bias = size_bias.or_else(|| {
            let own = self.own_term.as_ref()?;
            own.size_bias(sample, top, &self.moments(problem, &solution).means)
        });
        let likelihood_errors = errors.clone();
        if let Some(SizeBias { bias, covariance }) = &size_bias {
            lanes::add_scaled(&mut values[..coefficients], -1.0, bias.as_slice());
            let mut own = errors.view_mut((0, 0), covariance.shape());
            own += covariance;
        }
        let (correction, working_size) = working
            .and_then(|working| self.correction(working, problem, at, &falls))
            .unzip();
        let mut found = Estimates {
            correction,
            covariance: self.units.covariance_of_values(at, &errors),
            singular: !zeros.is_empty(),
            values,
        };
        for (effect, k) in (0..covariance.pattern.effects).zip(reported.coefficients..) {
            let expected = covariance
                .precision_sums(&solution.precision_sums, effect)
                .expected_error();
            if found.values[k] < flat * expected {
                found.covariance[(k, k)] = found.covariance[(k, k)].max(expected * expected);
            }
        }
        let allow = |slopes: &[f64], variance| match &found.correction {
            Some(correction) => correction.apply(slopes, variance),
            None => no_allowance(slopes, variance),
        };
        let baseline = problem
            .hazard
            .estimates(at, (&errors, &allow), sample, self.task);
        let mut profiler = Profiler {
            problem,
            covariance,
            wants_intervals: !self.task.estimates_only,
            wants_statistics: self.task.details,
            falls: &falls,
            solution: &solution,
            errors: &likelihood_errors,
            loglik_without_effects: without_effects,
        };
        reported.report(self.task, &found, &mut profiler, &mut fit);
        fit.estimates.extend(baseline);
        let is_marginal = |name: &Name| matches!(Parameter::parse(name), Parameter::Marginal(_));
        let wants_curves = self.task.estimands.iter().any(is_marginal);
        if let Some(details) = &mut fit.details {
            details.cluster_effects = Some(self.predict(problem, &solution));
        }
        solution.position.parameters[..coefficients].copy_from_slice(&found.values[..coefficients]);
        if problem.partial.take().is_some() && (wants_curves || self.task.details) {
            // The baselines that are likeliest at these estimates.
            let Position {
                parameters,
                log_jumps,
            } = &mut solution.position;
            let mut likelihood = Likelihood::marginal(
                problem,
                covariance,
                solution.follow_up.0,
                std::mem::take(log_jumps),
            );
            likelihood.evaluate(problem, parameters);
            *log_jumps = likelihood.jumps.moved(1.0, parameters);
        }
        if wants_curves && self.own_baseline == Some(OwnBaseline::Level) {
            fit.message = "with a level for each cluster and a random slope there are no marginal curves; use `strata()` with an unspecified baseline, or a random intercept".into();
        } else if wants_curves {
            let fitted = Uncertain {
                units: self.units,
                solution: &solution,
                errors: &errors,
                correction: found.correction.as_ref().zip(working_size),
            };
            fitted.add_estimands(problem, self.task, &mut fit);
        }
        if let Some(details) = &mut fit.details {
            let Position {
                parameters,
                log_jumps,
            } = &solution.position;
            details.baseline = Some(problem.hazard.table(
                parameters,
                log_jumps,
                sample,
                self.task.data,
            ));
        }
        fit
    }

    /// Also gives the working model's number of fixed parameters.
    fn correction(
        &self,
        mut working: Working,
        problem: &Problem<'_>,
        at: &[f64],
        falls: &[f64],
    ) -> Option<(Correction, usize)> {
        let (covariance, reml) = (&self.units.covariance, problem.restricted_by.is_some());
        let at = &at[problem.fixed..];
        let Covariance { pattern, basis, .. } = covariance;
        if covariance.is_rebased() {
            working.rebase(basis);
        }
        let plain = covariance.plain();
        let entries = pattern.values(&plain.matrix(at));
        let found = working.sensitivity(&plain, at)?;
        let correction = Correction::new(found, pattern, entries.as_slice(), falls, reml)?
            .rebased(basis, pattern);
        Some((correction, working.model.fixed.nrows()))
    }

    /// The parameters in columns of L that are within `resolutions` of 0.
    fn small_entries(&self, fixed: usize, solution: &Solution, resolutions: f64) -> Vec<usize> {
        let (covariance, entries) = (
            &self.units.covariance,
            &solution.position.parameters[fixed..],
        );
        let small = small_columns(
            covariance,
            entries,
            &solution.precision_sums,
            resolutions * solution.resolution,
        );
        (0..entries.len())
            .filter(|&entry| small.contains(&covariance.entries[entry].1))
            .map(|entry| fixed + entry)
            .collect()
    }

    /// With the effects' moments given the data.
    fn moments(&self, problem: &mut Problem<'_>, solution: &Solution) -> Integral {
        let (covariance, position) = (&self.units.covariance, &solution.position);
        let integration = match solution.follow_up.0 {
            Integration::Nodes(nodes) => Integration::Nodes(nodes.max(3)),
            other => other,
        };
        // That of many levels has its own layout, so the full likelihood gives them.
        let stratified = problem.partial.take_if(|_| self.own_baseline.is_none());
        let mut likelihood = Likelihood::marginal(problem, covariance, integration, Vec::new());
        likelihood.integral.wants_moments = true;
        likelihood.integrate(problem, &position.parameters, position.log_jumps.clone());
        problem.partial = problem.partial.take().or(stratified);
        likelihood.integral
    }

    /// [`Details::cluster_effects`](crate::Details::cluster_effects).
    fn predict(&self, problem: &mut Problem<'_>, solution: &Solution) -> Frame {
        let Integral {
            means, products, ..
        } = self.moments(problem, solution);
        let (sample, layout) = (self.units.sample, problem.layout);
        let lanes = layout.lanes_by_code();
        // The integral has a subcluster's effect in its slot.
        let (inner_effect, mut slots) = (layout.outer_effect.map(|outer| 1 - outer), Vec::new());
        if let Some(effect) = inner_effect {
            let subclusters = [&sample.clusters, &sample.further_terms[0].clusters][effect];
            slots.resize(subclusters.len(), 0);
            subclusters
                .codes
                .iter()
                .zip(&layout.slots)
                .for_each(|(&code, &slot)| slots[code as usize] = slot as usize);
        }
        cluster_effects(sample, self.task.data, |code, effect| {
            let place = if inner_effect == Some(effect) {
                slots[code]
            } else if layout.groupings.is_some() {
                code
            } else {
                lanes[code]
            };
            let mean = means[effect][place];
            [
                mean,
                products[effect * (means.len() + 1)][place] - mean * mean,
            ]
        })
    }
}

/// The covariance of the parameters, with those that are `held` taken as known.
fn errors(information: &Matrix, held: &[usize]) -> Option<Matrix> {
    let is_held = |j, k| held.contains(&j) || held.contains(&k);
    let free = information.map_with_location(|j, k, entry| {
        if is_held(j, k) {
            f64::from(j == k)
        } else {
            entry
        }
    });
    Some(inverse(&free)?.map_with_location(|j, k, entry| if is_held(j, k) { 0.0 } else { entry }))
}
