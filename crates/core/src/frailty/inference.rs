//! From an algorithm's [`Solution`] to a [`Fit`]: status, standard errors, intervals and tests.

use super::{
    effects::Points,
    likelihood::{Likelihood, Problem},
    profile::Profiler,
    solution::{Solution, empty_columns, expected_error},
    units::Units,
};
use crate::{
    Details, Estimate, Fit, LikelihoodRatioTest, Status, Task,
    numerics::{
        distributions::chi_squared_tail,
        linalg::{Matrix, inverse},
    },
    random_effects::{VarianceCurve, boundary_test, cluster_effects},
};

pub(super) struct Report<'a, 't> {
    pub task: &'a Task<'t>,
    pub units: &'a Units<'a>,
    /// Whether intervals for variances follow the profile likelihood, or a curve fitted to it.
    pub profiles: bool,
    pub loglik_without_effects: f64,
}

impl Report<'_, '_> {
    pub fn complete(&self, mut fit: Fit, problem: &mut Problem<'_>, mut solution: Solution) -> Fit {
        fit.iterations = Some(solution.iterations);
        fit.loglik = Some(solution.loglik).filter(|loglik| loglik.is_finite());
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
        let held = self.move_to_boundary(problem.fixed, &mut solution);
        let at = &solution.position.parameters;
        let Some(errors) = errors(&solution.information, &held) else {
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
        fit.estimates = self.units.estimates(problem.hazard, at, &errors, self.task);
        let mut profiler = Profiler {
            problem,
            covariance: self.units.covariance,
            solution: &solution,
            errors: &errors,
            loglik_without_effects: self.loglik_without_effects,
        };
        let effects = self.units.covariance.effects;
        let variances = &mut fit.estimates[self.units.sample.fixed.len()..][..effects];
        let tests: Vec<_> = variances
            .iter_mut()
            .enumerate()
            .map(|(effect, variance)| self.infer_variance(&mut profiler, effect, variance))
            .collect();
        if !held.is_empty() {
            fit.status = Status::Boundary;
            fit.message = match variances.iter().find(|variance| variance.estimate == 0.0) {
                Some(zero) => format!("`{}` is estimated as 0", zero.name),
                None => "the estimated covariance of the random effects is singular".into(),
            };
        }
        if let Some(details) = &mut fit.details {
            details.tests = tests;
            self.predict(details, problem, &solution);
        }
        fit
    }

    /// Sets to 0 the columns of L that are as good as 0, and returns their parameters.
    fn move_to_boundary(&self, fixed: usize, solution: &mut Solution) -> Vec<usize> {
        let covariance = self.units.covariance;
        let entries = &mut solution.position.parameters[fixed..];
        let empty = empty_columns(covariance, entries, &solution.precision_sums);
        let in_empty = |&entry: &usize| empty.contains(&covariance.entries[entry].1);
        let held: Vec<usize> = (0..entries.len()).filter(in_empty).collect();
        if !held.is_empty() {
            // Entries below an empty pivot still add to later variances, so Σ is factored afresh.
            let matrix = covariance.matrix(entries);
            let is_empty = |effect: usize| {
                empty
                    .iter()
                    .any(|&column| covariance.entries[covariance.pivots[column]].0 == effect)
            };
            let mut factored =
                covariance.parameters(
                    &matrix,
                    |effect| if is_empty(effect) { f64::INFINITY } else { 0.0 },
                );
            for (entry, value) in factored.iter_mut().enumerate() {
                let (effect, column) = covariance.entries[entry];
                let vanishes = held.contains(&entry)
                    || (is_empty(effect)
                        && matrix[(effect, effect)]
                            < 0.005 * expected_error(solution.precision_sums[effect]));
                *value = if vanishes {
                    0.0
                } else {
                    *value * entries[covariance.pivots[column]].signum()
                };
            }
            entries.copy_from_slice(&factored);
        }
        held.into_iter().map(|entry| fixed + entry).collect()
    }

    /// Replaces the Wald interval and p-value of a variance.
    fn infer_variance(
        &self,
        profiler: &mut Profiler<'_, '_>,
        effect: usize,
        reported: &mut Estimate,
    ) -> LikelihoodRatioTest {
        let (solution, covariance) = (profiler.solution, self.units.covariance);
        let (scale, sums) = (
            self.units.scale((effect, effect)),
            solution.precision_sums[effect],
        );
        let mut fall = 0.0;
        if reported.estimate == 0.0 {
            // Here the delta method gives 0, and the curvature in the pivot is the slope in the variance.
            reported.se = expected_error(sums) / scale;
            let pivot = profiler.problem.fixed + covariance.pivots[effect];
            fall = solution.information[(pivot, pivot)] / 2.0;
        }
        let curve = VarianceCurve::new(reported.estimate * scale, reported.se * scale, fall, sums);
        // With many effects, a refit for each would cost many times the fit.
        let refits = matches!(solution.follow_up.0, Points::Nodes(_));
        let mut deviance = |variance: f64, refit: bool| {
            let refitted = if refit {
                profiler.deviance(effect, variance)
            } else {
                f64::NAN
            };
            if refitted.is_nan() {
                curve.deviance(variance)
            } else {
                refitted
            }
        };
        let at_zero = if reported.estimate == 0.0 {
            0.0
        } else {
            deviance(0.0, refits)
        };
        let test =
            |statistic| boundary_test(&reported.name, statistic, covariance.block_size(effect));
        reported.p_value = match self.task.null(&reported.name) {
            null if null > 0.0 => chi_squared_tail(deviance(null * scale, refits), 1.0),
            _ => test(at_zero).p_value,
        };
        let test = test(if self.task.details && !refits && at_zero > 0.0 {
            deviance(0.0, true)
        } else {
            at_zero
        });
        let critical = self.task.critical_value();
        [reported.lower, reported.upper] = [-critical, critical].map(|root| {
            (if self.profiles {
                profiler.interval_end(effect, &curve, root, at_zero)
            } else {
                curve.variance_at(root)
            }) / scale
        });
        test
    }

    fn predict(&self, details: &mut Details, problem: &mut Problem<'_>, solution: &Solution) {
        let (sample, covariance, position) =
            (self.units.sample, self.units.covariance, &solution.position);
        let points = match solution.follow_up.0 {
            Points::Nodes(nodes) => Points::Nodes(nodes.max(3)),
            points => points,
        };
        let mut likelihood = Likelihood::marginal(problem, covariance, points, Vec::new());
        likelihood.integral.wants_moments = true;
        likelihood.integrate(problem, &position.parameters, position.log_jumps.clone());
        let mut lanes = vec![0; sample.clusters.len()];
        problem
            .layout
            .clusters
            .iter()
            .enumerate()
            .for_each(|(lane, &cluster)| lanes[cluster as usize] = lane);
        details.cluster_effects = Some(cluster_effects(
            sample,
            self.task.data,
            |cluster, effect| {
                let mean = likelihood.integral.means[effect][lanes[cluster]];
                [
                    mean,
                    likelihood.integral.products[effect * (covariance.effects + 1)][lanes[cluster]]
                        - mean * mean,
                ]
            },
        ));
        details.baseline = Some(problem.hazard.table(
            &position.parameters,
            &position.log_jumps,
            sample,
            self.task.data,
        ));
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
