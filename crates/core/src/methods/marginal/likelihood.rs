//! The marginal log-likelihood: a baseline family joined to a law of the effects.
//!
//! Its parameters are those of the [`HazardModel`], then the entries of L.

use super::{
    covariance::Covariance,
    gaps,
    integral::{Integral, Integration, Integrator},
    layout::Layout,
    many_strata::IntegratedJumps,
    restriction::Working,
};
use crate::{
    FrailtyLaw,
    exposure::{HazardModel, Jumps},
    numerics::{
        lanes,
        linalg::{Matrix, Vector},
        newton::{Maximum, Newton, Objective},
        stream::Stream,
    },
};

/// The longest step of Newton's method in a parameter. Without random effects the likelihood is
/// concave, and steps can be bolder.
const LONGEST_STEP: f64 = 1.0;
const LONGEST_CONCAVE_STEP: f64 = 5.0;
/// A concave climb ends with a step shorter than this many standard errors, which leaves the square.
pub(super) const CONCAVE_TOLERANCE: f64 = 0.01;
/// The jumps need to be only much nearer their best than the parameters are to theirs: this share
/// of the squared distance.
const JUMPS_SHARE: f64 = 0.1;
/// For a single evaluation, the jumps are brought within this many standard errors of their best.
/// What their last step would gain is counted.
const JUMPS_TOLERANCE: f64 = 0.1;
const MOST_JUMP_STEPS: usize = 50;
/// The gradient of a working model's determinant differs a little from its value's own, so a step
/// shorter than this many standard errors is then judged by the gradient alone.
const TRUSTED_STEP: f64 = 0.3;

/// One data set and model, ready for any algorithm.
pub(super) struct Problem<'a> {
    pub layout: &'a Layout,
    pub hazard: &'a mut dyn HazardModel,
    pub law: FrailtyLaw,
    pub integrator: &'a mut dyn Integrator,
    /// The number of the hazard's parameters.
    pub fixed: usize,
    pub stream: Stream,
    /// What takes the place of `hazard` and `integrator`, if the partial likelihood is integrated.
    pub partial: Option<Box<dyn Integrator>>,
    /// What restricts the likelihood, if anything.
    pub restricted_by: Option<Working>,
    /// If the jumps are integrated out, and not maximised over.
    pub integrated_jumps: Option<IntegratedJumps>,
    /// If that or `partial` leaves only some of the hazard's parameters to estimate, those.
    pub kept: Option<Vec<usize>>,
    /// Whether some of the integral is taken by Laplace's method.
    pub has_determinant: bool,
    /// Whether the likelihood is conditioned on survival until entry.
    pub is_truncated: bool,
}

impl<'a> Problem<'a> {
    /// With the full likelihood, for a hazard that has so many `fixed` parameters.
    pub fn new(
        layout: &'a Layout,
        hazard: &'a mut dyn HazardModel,
        integrator: &'a mut dyn Integrator,
        law: FrailtyLaw,
        fixed: usize,
        stream: Stream,
    ) -> Self {
        Self {
            layout,
            hazard,
            law,
            integrator,
            fixed,
            stream,
            partial: None,
            restricted_by: None,
            integrated_jumps: None,
            kept: None,
            has_determinant: layout.groupings.is_some(),
            is_truncated: false,
        }
    }

    /// That of the partial likelihood, if it has taken the place of the full one.
    pub fn integrator_in_use(&mut self) -> &mut dyn Integrator {
        match &mut self.partial {
            Some(partial) => &mut **partial,
            None => self.integrator,
        }
    }

    /// Turns to the partial likelihood that `integrator` integrates, which has the coefficients `kept`.
    /// Returns its maximum without the effects, from the parameters `near` it.
    pub fn use_partial_likelihood(
        &mut self,
        mut integrator: Box<dyn Integrator>,
        kept: Vec<usize>,
        covariance: &Covariance,
        near: &[f64],
    ) -> f64 {
        integrator.begin(self.layout, self.stream.split());
        integrator.use_covariance(covariance, self.layout);
        integrator.use_integration(Integration::Nodes(3));
        let (mut at, mut integral) = (near.to_vec(), Integral::default());
        at.resize(self.fixed + covariance.entries.len(), 0.0);
        let mut objective = |beta: &[f64], gradient: &mut Vector, information: &mut Matrix| {
            at[..beta.len()].copy_from_slice(beta);
            integrator.integrate(self.layout, &[], &at, &mut integral);
            gradient.copy_from(&integral.gradient.rows(0, beta.len()));
            information.copy_from(&integral.information.view((0, 0), information.shape()));
            integral.loglik
        };
        let newton = Newton {
            tolerance: CONCAVE_TOLERANCE,
            ..Newton::default()
        };
        let top = newton.maximise(&mut objective, near.to_vec());
        (self.partial, self.kept) = (Some(integrator), Some(kept));
        top.value
    }
}

/// The score and the information of the marginal likelihood.
#[derive(Clone)]
pub(super) struct Derivatives {
    pub gradient: Vector,
    pub information: Matrix,
}

impl Derivatives {
    pub fn zeros(size: usize) -> Self {
        Self {
            gradient: Vector::zeros(size),
            information: Matrix::zeros(size, size),
        }
    }

    /// Moves `weight` of the way to `other`.
    pub fn blend(&mut self, other: &Self, weight: f64) {
        self.gradient.axpy(weight, &other.gradient, 1.0 - weight);
        self.information += (&other.information - &self.information) * weight;
    }
}

/// Receives the hazard and the parameters after each iteration, with the log-likelihood or NaN.
pub(super) type Trace<'a> = &'a mut dyn FnMut(&dyn HazardModel, &[f64], f64);

#[derive(Clone, Copy)]
pub(super) enum Effects<'a> {
    Absent,
    /// With these values of exp η, by slot: an E-step's, for its M-step.
    Known(&'a [f64]),
    Random,
}

/// Making a marginal one sets up the problem's effects for it, and so ends the use of the last.
pub(super) struct Likelihood<'a> {
    effects: Effects<'a>,
    covariance: Covariance,
    /// Of the last evaluation.
    pub integral: Integral,
    /// Of the last evaluation.
    pub jumps: Jumps,
}

impl<'a> Likelihood<'a> {
    /// With the problem's law of the effects, integrated in this way.
    pub fn marginal(
        problem: &mut Problem<'_>,
        covariance: &Covariance,
        integration: Integration,
        log_jumps: Vec<f64>,
    ) -> Self {
        let layout = problem.layout;
        let integrator = problem.integrator_in_use();
        integrator.use_covariance(covariance, layout);
        integrator.use_integration(integration);
        Self {
            effects: Effects::Random,
            covariance: covariance.clone(),
            integral: Integral::default(),
            jumps: Jumps::still(log_jumps),
        }
    }

    /// With nothing to integrate.
    pub fn conditional(effects: Effects<'a>, log_jumps: Vec<f64>) -> Self {
        Self {
            effects,
            covariance: Covariance::default(),
            integral: Integral::default(),
            jumps: Jumps::still(log_jumps),
        }
    }

    /// The E-step: fills `integral`, and returns the log-likelihood.
    pub fn integrate(&mut self, problem: &mut Problem<'_>, at: &[f64], log_jumps: Vec<f64>) -> f64 {
        let (fixed, random) = at.split_at(problem.fixed);
        let (layout, integral) = (problem.layout, &mut self.integral);
        let events = match &mut problem.partial {
            Some(partial) => {
                partial.integrate(layout, &[], at, integral);
                0.0
            }
            None => {
                let events = problem.hazard.expose(fixed, &log_jumps);
                let exposures = problem.hazard.exposures();
                match self.effects {
                    Effects::Absent => gaps::without_effects(layout, exposures, integral),
                    Effects::Known(weights) => integral.condition_on(weights, layout, exposures),
                    Effects::Random => problem
                        .integrator
                        .integrate(layout, exposures, random, integral),
                }
                events
            }
        };
        if let (Effects::Random, Some(jumps)) = (self.effects, &mut problem.integrated_jumps)
            && jumps
                .add_to(layout, &self.covariance, at, integral)
                .is_none()
        {
            integral.loglik = f64::NAN;
        }
        self.jumps.logs = log_jumps;
        at.clone_into(&mut self.jumps.parameters);
        if let Some(model) = &problem.restricted_by {
            model.restrict(&self.covariance, random, &mut self.integral);
        }
        events + self.integral.loglik
    }

    /// After [`integrate`](Self::integrate): the gradient and the information's lower triangle.
    pub fn differentiate(
        &mut self,
        problem: &mut Problem<'_>,
        gradient: &mut Vector,
        information: &mut Matrix,
    ) {
        let (integral, size) = (&self.integral, self.integral.gradient.len());
        let first = gradient.len() - size;
        gradient.rows_mut(first, size).copy_from(&integral.gradient);
        information
            .view_mut((first, first), (size, size))
            .copy_from(&integral.information);
        if problem.partial.is_none() {
            problem.hazard.differentiate(
                integral.moments(),
                gradient,
                information,
                &mut self.jumps,
            );
        }
        if let (Effects::Random, Some(jumps)) = (self.effects, &problem.integrated_jumps) {
            lanes::add_scaled(&mut gradient.as_mut_slice()[..first], 1.0, &jumps.slopes);
        }
    }

    /// Newton's method on a standard deviation that is far too small takes many short steps, where
    /// one of Fisher's scoring on its variance would do. This lowers the `information` in such a
    /// pivot until the step is as long, if that is more than a standard error.
    pub fn lengthen_steps(&self, at: &[f64], gradient: &Vector, information: &mut Matrix) {
        let Covariance { entries, .. } = &self.covariance;
        for pivot in self.covariance.last_pivots() {
            let k = at.len() - entries.len() + pivot;
            let error = self.integral.precision_sums[entries[pivot].0].expected_error();
            let rise = gradient[k] / (2.0 * at[k]) * error * error;
            let step = (at[k] * at[k] + rise).sqrt().copysign(at[k]) - at[k];
            let share = gradient[k] / step / information[(k, k)];
            if rise > 0.0 && gradient[k] * step > 1.0 && 0.0 < share && share < 1.0 {
                information.row_mut(k).scale_mut(share.sqrt());
                information.column_mut(k).scale_mut(share.sqrt());
            }
        }
    }

    /// Climbs by Newton's method, leaving the parameter `held` as it starts.
    pub fn maximise(
        &mut self,
        problem: &mut Problem<'_>,
        start: Vec<f64>,
        held: Option<usize>,
        tolerance: f64,
        trace: Trace<'_>,
    ) -> Maximum {
        let newton = Newton {
            tolerance,
            max_step: if start.len() > problem.fixed {
                LONGEST_STEP
            } else {
                LONGEST_CONCAVE_STEP
            },
            trusted: f64::from(problem.has_determinant) * TRUSTED_STEP,
            ..Newton::default()
        };
        let anchor = std::mem::take(&mut self.jumps);
        let mut objective = BestJumps {
            likelihood: self,
            problem,
            anchor,
            held,
            // Then a step that is lengthened is never the last, whose information is kept.
            hurries: tolerance < 0.5,
            tolerance,
            trace,
        };
        let maximum = newton.maximise(&mut objective, start);
        self.jumps = objective.anchor;
        maximum
    }

    /// The log-likelihood and its derivatives at `at`, with the jumps at their best.
    pub fn evaluate(&mut self, problem: &mut Problem<'_>, at: &[f64]) -> (f64, Derivatives) {
        let anchor = std::mem::take(&mut self.jumps);
        let mut objective = BestJumps {
            likelihood: self,
            problem,
            anchor,
            held: None,
            hurries: false,
            tolerance: JUMPS_TOLERANCE,
            trace: &mut |_, _, _| {},
        };
        let mut found = Derivatives::zeros(at.len());
        let value = objective.evaluate(at, &mut found.gradient, &mut found.information);
        found.information.fill_upper_triangle_with_lower_triangle();
        (value, found)
    }

    /// The information, with its columns from the `first` on by differences of the gradient. `step`
    /// gives their length from a diagonal entry.
    pub fn difference(
        &mut self,
        problem: &mut Problem<'_>,
        at: &[f64],
        first: usize,
        step: impl Fn(f64) -> f64,
    ) -> Matrix {
        let here = self.evaluate(problem, at).1;
        let mut information = here.information.clone();
        for k in first..at.len() {
            let (mut moved, step) = (at.to_vec(), step(here.information[(k, k)]));
            moved[k] += step;
            let there = self.evaluate(problem, &moved).1;
            // The difference belongs to the middle of the step.
            let drift = there.information.column(k) - here.information.column(k);
            let column = (&here.gradient - there.gradient) / step - drift / 2.0;
            information.set_column(k, &column);
            (0..first).for_each(|j| information[(k, j)] = column[j]);
        }
        information.symmetric_part()
    }
}

/// The log-likelihood with any jumps maximised out.
struct BestJumps<'a, 'l, 'p> {
    likelihood: &'a mut Likelihood<'l>,
    problem: &'a mut Problem<'p>,
    /// The jumps at the last accepted point.
    anchor: Jumps,
    held: Option<usize>,
    /// Whether to [lengthen steps](Likelihood::lengthen_steps).
    hurries: bool,
    tolerance: f64,
    trace: Trace<'a>,
}

impl Objective for BestJumps<'_, '_, '_> {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        let mut log_jumps = self.anchor.moved(1.0, at);
        for _ in 0..MOST_JUMP_STEPS {
            let value = self.likelihood.integrate(self.problem, at, log_jumps);
            self.likelihood
                .differentiate(self.problem, gradient, information);
            let remaining: f64 = (0..at.len())
                .map(|k| gradient[k] * gradient[k] / information[(k, k)].abs().max(1.0))
                .sum();
            let gain = self.likelihood.jumps.gain;
            if !value.is_finite()
                || gain <= (JUMPS_SHARE * remaining).max(self.tolerance * self.tolerance)
            {
                if self.hurries {
                    self.likelihood.lengthen_steps(at, gradient, information);
                }
                if let Some(held) = self.held {
                    gradient[held] = 0.0;
                    information.fill_row(held, 0.0);
                    information.fill_column(held, 0.0);
                    information[(held, held)] = 1.0;
                }
                return value + gain;
            }
            log_jumps = self.likelihood.jumps.moved(1.0, at);
        }
        f64::NAN
    }

    fn accepted(&mut self, _iteration: u32, at: &[f64], value: f64) {
        std::mem::swap(&mut self.anchor, &mut self.likelihood.jumps);
        (self.trace)(self.problem.hazard, at, value);
    }
}
