//! The parts that SAEM and Monte Carlo EM share: a simulated E-step and an accelerated M-step.

use super::{
    confirmation::Confirmation,
    covariance::Covariance,
    integral::{Chains, Integration},
    likelihood::{Derivatives, Likelihood, Problem, Trace},
    solution::{Position, Solution, most_points},
};
use crate::numerics::linalg::{Matrix, Vector, ascent_step, pseudo_variances};

/// For one cluster in one E-step. More would leave the cache.
const MOST_DRAWS: usize = 4096;
/// Fewer leave Louis' covariances too biased to accelerate with.
pub(super) const LEAST_DRAWS: usize = 8;
/// Over all clusters. They give the information to about a tenth.
const LEAST_DRAWS_IN_ALL: usize = 300;
/// A Monte Carlo error of this many standard errors adds 0.16% to an estimate's variance.
pub(super) const TOLERANCE: f64 = 0.04;
/// And this many 4%, with which a run that ends at its limit still counts.
const USABLE_ERROR: f64 = 0.2;
/// A chain cannot tell a variance below this many standard errors from 0.
const RESOLUTION: f64 = 0.04;
/// A pivot's curvature is about 4 times its variance over the square of that one's standard error.
/// Adding this, over the error, matters only within a fortieth of an error of 0.
const STEADYING: f64 = 0.1;
/// No likelihood checks a chain's step, so an entry of L moves by at most this share of itself, or
/// by this much when it is small.
const REACH: [f64; 2] = [0.5, 0.15];
/// The same of a coefficient or a parameter of the baseline, which are scaled to about 1.
const HAZARD_REACH: f64 = 1.0;
/// A top within this many standard errors is as good as reached.
const NEAR_TOP: f64 = 0.3;
const MOST_BURN_IN: u32 = 50;
/// The nodes that follow a chain of one, two and three effects; and the draws, for more.
const FOLLOW_UP_NODES: [usize; 3] = [13, 7, 5];
const FOLLOW_UP_DRAWS: usize = 256;
/// Enough where the effects are nearly normal.
const NEARLY_NORMAL_NODES: usize = 5;

/// The length that a step in `size` parameters seldom passes, if each has an error of 1.
pub(super) fn noise_in_length(size: usize) -> f64 {
    2.0 * (size as f64).sqrt()
}

pub(super) fn check_draws(chains: usize, sweeps: usize) -> Result<(), String> {
    if !(1..=MOST_DRAWS).contains(&chains.saturating_mul(sweeps)) {
        return Err(format!(
            "`chains` times `sweeps` must be between 1 and {MOST_DRAWS}"
        ));
    }
    Ok(())
}

/// Draws for each cluster that give all clusters together a usable estimate of the information.
pub(super) fn least_draws(clusters: usize) -> usize {
    (LEAST_DRAWS_IN_ALL / clusters).max(LEAST_DRAWS)
}

pub(super) fn check_tolerance(tolerance: f64) -> Result<(), String> {
    if (0.0..=1.0).contains(&tolerance) {
        Ok(())
    } else {
        Err("`tolerance` must be between 0 and 1".into())
    }
}

/// The M-step, with Louis' acceleration: towards the top of the quadratic that the derivatives
/// give, as far as it can be trusted.
pub(super) struct Step {
    pub change: Vector,
    /// The whole way's length in standard errors.
    pub length: f64,
    /// Whether the quadratic has a top that is within reach, or hardly higher than here.
    pub arrives: bool,
}

/// Chains, and the parameters that they are running at.
pub(super) struct Run<'a, 'p> {
    pub problem: &'a mut Problem<'p>,
    covariance: &'a Covariance,
    pub likelihood: Likelihood<'static>,
    pub position: Position,
    pub iterations: u32,
    chains: Chains,
    /// The sum of acceptance rates times draws, and of draws.
    accepted: f64,
    draws: f64,
    trace: Trace<'a>,
}

impl<'a, 'p> Run<'a, 'p> {
    pub fn new(
        problem: &'a mut Problem<'p>,
        covariance: &'a Covariance,
        start: Position,
        chains: Chains,
        trace: Trace<'a>,
    ) -> Self {
        let mut likelihood =
            Likelihood::marginal(problem, covariance, Integration::Chains(chains), Vec::new());
        likelihood.integral.wants_moments = chains.plain;
        trace(problem.hazard, &start.parameters, f64::NAN);
        Self {
            problem,
            covariance,
            likelihood,
            position: start,
            iterations: 0,
            chains,
            accepted: 0.0,
            draws: 0.0,
            trace,
        }
    }

    /// The most sweeps that one call may ask for.
    pub fn most_sweeps(&self) -> usize {
        (most_points(self.problem).min(MOST_DRAWS) / self.chains.chains).max(1)
    }

    /// Runs each chain for `sweeps`, leaving the averages in `likelihood.integral`.
    pub fn simulate(&mut self, sweeps: usize) {
        let chains = Chains {
            sweeps: sweeps.min(self.most_sweeps()),
            ..self.chains
        };
        self.problem
            .integrator_in_use()
            .use_integration(Integration::Chains(chains));
        self.likelihood.integrate(
            self.problem,
            &self.position.parameters,
            self.position.log_jumps.clone(),
        );
        let draws = (chains.chains * chains.sweeps) as f64;
        self.accepted += draws * self.likelihood.integral.acceptance;
        self.draws += draws;
    }

    /// [`simulate`](Self::simulate), and the derivatives that follow; `None` if they overflow.
    pub fn differentiate(&mut self, sweeps: usize) -> Option<Derivatives> {
        self.simulate(sweeps);
        let mut derivatives = Derivatives::zeros(self.position.parameters.len());
        let Derivatives {
            gradient,
            information,
        } = &mut derivatives;
        self.likelihood
            .differentiate(self.problem, gradient, information);
        information.fill_upper_triangle_with_lower_triangle();
        gradient
            .iter()
            .chain(information.iter())
            .all(|value| value.is_finite())
            .then_some(derivatives)
    }

    /// The likelihood is quartic in a pivot whose variance is near 0, so that its estimated
    /// curvature is mostly noise. This adds a little, which matters only there.
    pub fn steadied(&self, information: &Matrix) -> Matrix {
        let mut steadied = information.clone();
        for (index, &(effect, _)) in (self.problem.fixed..).zip(&self.covariance.entries) {
            steadied[(index, index)] +=
                STEADYING / self.likelihood.integral.precision_sums[effect].expected_error();
        }
        steadied
    }

    pub fn step(&self, gradient: &Vector, information: &Matrix) -> Option<Step> {
        let (change, has_top) = ascent_step(&self.steadied(information), gradient)?;
        let reach = |(k, &value): (usize, &f64)| {
            if k < self.problem.fixed {
                HAZARD_REACH
            } else {
                (REACH[0] * value.abs()).max(REACH[1])
            }
        };
        let reaches = self.position.parameters.iter().enumerate().map(reach);
        let safe = (self.problem.hazard).safe_share(&self.position.parameters, change.as_slice());
        let fraction = reaches
            .zip(&change)
            .fold(safe, |fraction: f64, (reach, change)| {
                fraction.min(reach / change.abs())
            });
        let length = change.dot(gradient).sqrt();
        length.is_finite().then(|| Step {
            change: change * fraction,
            length,
            arrives: has_top && (fraction == 1.0 || length < NEAR_TOP),
        })
    }

    /// Takes `gain` of `step`.
    pub fn advance(&mut self, step: &Step, gain: f64) {
        let at = &mut self.position.parameters;
        at.iter_mut()
            .zip(&step.change)
            .for_each(|(value, change)| *value += gain * change);
        self.position.log_jumps = self.likelihood.jumps.moved(gain, at);
        self.count_iteration();
    }

    pub fn count_iteration(&mut self) {
        self.iterations += 1;
        (self.trace)(self.problem.hazard, &self.position.parameters, f64::NAN);
    }

    /// Whole steps, for `count` iterations or else until two in a row are short. Returns `false` if
    /// the numbers overflow.
    pub fn burn_in(&mut self, sweeps: usize, count: Option<u32>) -> bool {
        let mut short = 0;
        for _ in 0..count.unwrap_or(MOST_BURN_IN) {
            let Some(mut found) = self.differentiate(sweeps) else {
                return false;
            };
            self.likelihood.lengthen_steps(
                &self.position.parameters,
                &found.gradient,
                &mut found.information,
            );
            let Some(step) = self.step(&found.gradient, &found.information) else {
                return false;
            };
            // Short is one standard error, and what the chains' noise may add.
            short = if step.arrives
                && step.length < 1.0 + USABLE_ERROR * (step.change.len() as f64).sqrt()
                && self.likelihood.jumps.gain < 1.0
            {
                short + 1
            } else {
                0
            };
            self.advance(&step, 1.0);
            if count.is_none() && short == 2 {
                break;
            }
        }
        true
    }

    /// Ends at `parameters`. A chain cannot give the log-likelihood, so that alone is found by
    /// quadrature, or for more than three effects by importance sampling.
    pub fn finish(
        mut self,
        parameters: Vec<f64>,
        information: Matrix,
        error: f64,
        trouble: Option<String>,
        confirmation: Confirmation,
    ) -> Solution {
        let most = most_points(self.problem);
        let effects = self.covariance.pattern.effects;
        let integration = match FOLLOW_UP_NODES.get(effects - 1) {
            Some(&nodes) if nodes.pow(effects as u32) <= most => {
                Integration::Nodes(match self.problem.layout.is_nearly_normal() {
                    true => NEARLY_NORMAL_NODES,
                    false => nodes,
                })
            }
            _ => Integration::Importance {
                seed: self.problem.stream.seed(),
                count: most.min(FOLLOW_UP_DRAWS),
            },
        };
        let log_jumps = self.likelihood.jumps.moved(1.0, &parameters);
        let mut exact = Likelihood::marginal(self.problem, self.covariance, integration, log_jumps);
        let (loglik, mut found) = exact.evaluate(self.problem, &parameters);
        found.information = self.steadied(&found.information);
        let agrees = confirmation.agrees(
            &found,
            &self.steadied(&information),
            self.problem.fixed,
            integration,
        );
        let solution = Solution {
            position: Position {
                log_jumps: exact.jumps.moved(1.0, &parameters),
                parameters,
            },
            information,
            loglik,
            precision_sums: std::mem::take(&mut self.likelihood.integral.precision_sums),
            resolution: RESOLUTION,
            iterations: self.iterations,
            trouble,
            follow_up: (integration, loglik),
            diagnostics: vec![
                ("acceptance_rate".into(), self.accepted / self.draws),
                ("draws".into(), self.draws),
                ("monte_carlo_error".into(), error),
            ],
        };
        confirmation.conclude(self.problem, self.covariance, solution, agrees, self.trace)
    }

    /// Ends without an answer.
    pub fn overflowed(self) -> Solution {
        let (parameters, size) = (
            self.position.parameters.clone(),
            self.position.parameters.len(),
        );
        self.finish(
            parameters,
            Matrix::zeros(size, size),
            f64::NAN,
            Some("the estimates grew until the hazard overflowed".into()),
            Confirmation::None,
        )
    }
}

/// A running weighted mean and variance of noisy estimates of the maximum.
pub(super) struct Average {
    pub mean: Vector,
    variance: Vector,
    count: f64,
    sweeps: f64,
}

impl Average {
    pub fn new(size: usize) -> Self {
        Self {
            mean: Vector::zeros(size),
            variance: Vector::zeros(size),
            count: 0.0,
            sweeps: 0.0,
        }
    }

    /// Adds the end of `step` from `at`, weighted by its `sweeps`, and returns its share.
    pub fn add(&mut self, at: &[f64], step: &Step, sweeps: usize) -> f64 {
        self.count += 1.0;
        self.sweeps += sweeps as f64;
        let weight = sweeps as f64 / self.sweeps;
        for (k, (at, change)) in at.iter().zip(&step.change).enumerate() {
            let deviation = at + change - self.mean[k];
            self.mean[k] += weight * deviation;
            self.variance[k] = (1.0 - weight) * (self.variance[k] + weight * deviation * deviation);
        }
        weight
    }

    /// The largest Monte Carlo error of the mean, in standard errors.
    pub fn error(&self, information: &Matrix) -> f64 {
        let Some(errors) = pseudo_variances(information) else {
            return f64::INFINITY;
        };
        (self.variance.component_div(&errors).max() / (self.count - 1.0)).sqrt()
    }
}

/// Why an answer with this Monte Carlo error has not converged.
pub(super) fn too_noisy(error: f64, tolerance: f64) -> Option<String> {
    let settled = error <= tolerance.max(USABLE_ERROR);
    (!settled).then(|| {
        format!(
            "the Monte Carlo error is still {error:.2} standard errors; allow more `iterations`"
        )
    })
}
