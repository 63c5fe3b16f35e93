//! The profile likelihood of a variance.

use super::{
    covariance::Covariance,
    integral::Integration,
    likelihood::{Likelihood, Problem},
    solution::Solution,
};
use crate::{
    effects::{VarianceCurve, VarianceProfile},
    numerics::{lanes, linalg::Matrix, newton::Stop},
};

/// A refit ends with a step shorter than this many standard errors. Its gain is counted, so the
/// value is off by about the cube.
const TOLERANCE: f64 = 0.25;
/// Far from the maximum, this share of the signed root is exact enough.
const RELATIVE_TOLERANCE: f64 = 0.01;
/// Past this deviance a p-value rounds to 0. Unless the statistic is shown, this share then serves.
const BEYOND_P_VALUES: (f64, f64) = (1800.0, 0.2);
/// For a variance this many standard errors above 0, [`VarianceCurve`] gives the profile
/// likelihood's interval to a few hundredths of an error, without refitting.
const CLEAR_OF_ZERO: f64 = 3.0;
/// The other parameters start where their regression on the held one puts them, which is trusted
/// for this many standard errors.
const LINEAR_ERRORS: f64 = 3.0;
/// A variance at 0 would stay there, so it starts this many standard errors out, with a standard
/// deviation of at most the second number.
const LEAST_START: [f64; 2] = [0.3, 0.5];

pub(super) struct Profiler<'a, 'p> {
    pub problem: &'a mut Problem<'p>,
    pub covariance: &'a Covariance,
    pub solution: &'a Solution,
    /// The covariance of the parameters.
    pub errors: &'a Matrix,
    /// By effect: minus the slope in a variance that is estimated as 0.
    pub falls: &'a [f64],
    pub wants_intervals: bool,
    pub wants_statistics: bool,
    pub loglik_without_effects: f64,
}

impl Profiler<'_, '_> {
    /// With many effects, a refit for each would cost many times the fit.
    fn refits_cheaply(&self) -> bool {
        self.wants_intervals && matches!(self.solution.follow_up.0, Integration::Nodes(_))
    }

    /// Twice the fall in log-likelihood when `effect` has this variance; NaN if the refit fails.
    /// `curve` says roughly what to expect, and so how many digits matter.
    fn deviance(&mut self, effect: usize, variance: f64, curve: &VarianceCurve) -> f64 {
        let (integration, highest) = self.solution.follow_up;
        if variance == 0.0 && self.covariance.pattern.effects == 1 {
            return (2.0 * (self.solution.loglik - self.loglik_without_effects)).max(0.0);
        }
        let (fixed, position) = (self.problem.fixed, &self.solution.position);
        let (covariance, held) = match self.covariance.led_by(effect) {
            _ if variance == 0.0 => (self.covariance.without(effect), None),
            (led, pivot) => (led, Some(fixed + pivot)),
        };
        let mut start = position.parameters.clone();
        let pivot = (variance / covariance.unit_variance(effect)).sqrt();
        if let Some(held) = held.filter(|&held| {
            covariance.entries == self.covariance.entries && self.errors[(held, held)] > 0.0
        }) {
            let error = self.errors[(held, held)].sqrt();
            let errors_away = ((pivot.copysign(start[held]) - start[held]) / error)
                .clamp(-LINEAR_ERRORS, LINEAR_ERRORS);
            start
                .iter_mut()
                .zip(&self.errors.column(held))
                .for_each(|(value, covariance)| *value += errors_away * covariance / error);
        }
        let least = |other: usize| {
            (LEAST_START[0] * self.solution.precision_sums[other].expected_error())
                .sqrt()
                .min(LEAST_START[1])
        };
        let matrix = self.covariance.matrix(&start.split_off(fixed));
        start.extend(covariance.parameters(&matrix, least));
        held.inspect(|&held| start[held] = pivot);
        if held.is_none() && self.covariance.is_rebased() {
            // What is left of two effects that nearly cancelled is far too large.
            let whole =
                lanes::dot(&position.parameters[fixed..], &position.parameters[fixed..]).sqrt();
            start[fixed..]
                .iter_mut()
                .for_each(|entry| *entry = entry.clamp(-whole, whole));
        }
        let mut likelihood = Likelihood::marginal(
            self.problem,
            &covariance,
            integration,
            position.log_jumps.clone(),
        );
        let tolerance = |deviance: f64| match deviance > BEYOND_P_VALUES.0 && !self.wants_statistics
        {
            true => BEYOND_P_VALUES.1 * deviance.sqrt(),
            false => TOLERANCE.max(RELATIVE_TOLERANCE * deviance.sqrt()),
        };
        // The curve may be far out, so what it allows is checked afterwards.
        let mut allowed = tolerance((2.0 * curve.deviance(variance)).min(1e4));
        loop {
            let refit = likelihood.maximise(self.problem, start, held, allowed, &mut |_, _, _| {});
            if refit.stop != Stop::Converged {
                return f64::NAN;
            }
            let deviance = (2.0 * (highest - refit.value)).max(0.0);
            if allowed <= 2.0 * tolerance(deviance) {
                return deviance;
            }
            (start, allowed) = (refit.at, tolerance(deviance));
        }
    }
}

impl VarianceProfile for Profiler<'_, '_> {
    fn curve(&self, effect: usize, estimate: f64, se: f64) -> (VarianceCurve, bool) {
        let sums = self
            .covariance
            .precision_sums(&self.solution.precision_sums, effect);
        // A correlation of ±1 can leave a small variance almost no standard error.
        let se = se.max(sums.expected_error() / 2.0);
        let refits_ends = self.refits_cheaply() && estimate < CLEAR_OF_ZERO * se;
        (
            VarianceCurve::new(estimate, se, self.falls[effect], sums),
            refits_ends,
        )
    }

    fn refit(&mut self, effect: usize, variance: f64, curve: &VarianceCurve) -> f64 {
        match self.refits_cheaply() {
            true => self.deviance(effect, variance, curve),
            false => f64::NAN,
        }
    }

    fn refit_for_details(&mut self, effect: usize, curve: &VarianceCurve) -> f64 {
        self.deviance(effect, 0.0, curve)
    }
}
