//! Stochastic approximation EM with Markov chain Monte Carlo (Kuhn and Lavielle).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    confirmation::Confirmation,
    covariance::Covariance,
    integral::{Chains, Sampler},
    likelihood::{Derivatives, Problem, Trace},
    printed,
    settings::with_shared_settings,
    solution::{Algorithm, Position, Solution},
    stochastic::{self, Average, LEAST_DRAWS, Run},
};
use crate::{
    FitError,
    numerics::linalg::{Matrix, Vector, inverse},
};

/// Fewer iterations give no measure of their own spread.
const LEAST_ITERATIONS: u32 = 4;
/// With fewer iterations than this the error is itself uncertain, and has to be smaller.
const TRUSTED_ITERATIONS: f64 = 8.0;
/// Up to this iteration, noise in the standard errors also keeps the chains running. Near a
/// variance of 0 it would never stop doing so.
const PATIENCE: u32 = 16;
const MOST_ITERATIONS: u32 = 1_000_000;
/// A random walk needs about this many moves for each independent draw.
const MOVES_PER_DRAW: usize = 8;
/// The pooled score lags behind the average of the iterates by up to this many standard errors,
/// even when they have stopped drifting.
const LAG: f64 = 0.15;

/// Which form of SAEM to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SaemAlgorithm {
    /// With control variates, Louis' acceleration of the M-step and averaged iterates; it stops on
    /// its measured Monte Carlo error.
    #[default]
    Accelerated,
    /// As El-Nouty and Kuhn print it: a fixed number of plain EM steps, and the last iterate.
    Printed,
}

with_shared_settings!(
    /// The maximum of the marginal likelihood by SAEM-MCMC, for any number of effects.
    ///
    /// ```
    /// use survmc_core::{Column, Frame, methods::marginal::Saem};
    ///
    /// let data = Frame::from(vec![
    ///     Column::numbers("time", [1.0, 2.0, 4.0, 3.0, 5.0, 7.0, 6.0, 8.0, 9.0]),
    ///     Column::numbers("status", [1.0; 9]),
    ///     Column::numbers("ward", [1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 3.0, 3.0, 3.0]),
    /// ]);
    /// let fit = survmc_core::fit(&Saem::default(), "(1 | ward)", &data).unwrap();
    /// assert!(fit.status.is_usable());
    /// ```
    pub struct Saem {
        /// Which form to run; it sets the defaults below.
        pub algorithm: SaemAlgorithm,
        /// μ in the steps 1/k^μ, above ½ and at most 1. Default 0.7; as printed, 1.
        pub step_exponent: Option<f64>,
        /// Iterations with a step of 1. By default, until the steps are short; as printed, 200.
        pub burn_in: Option<u32>,
        /// The most iterations after the burn-in. Default 60; as printed, exactly 300.
        pub iterations: Option<u32>,
        /// Chains for each cluster. Default 1.
        pub chains: Option<usize>,
        /// Iteration k after the burn-in moves each chain k + 1 times this often. Default 8, or more
        /// with few clusters or a random walk. As printed, every iteration has this many moves, 1.
        pub sweeps: Option<usize>,
        /// The proposal. Default `independence`; as printed, `random-walk`.
        pub sampler: Option<Sampler>,
        /// Stop when the Monte Carlo error of every estimate, and of its standard error, is below this
        /// many standard errors. Default 0.04.
        pub tolerance: Option<f64>,
    }
);

/// The settings with their defaults filled in.
pub(super) struct Schedule {
    pub step_exponent: f64,
    pub burn_in: Option<u32>,
    pub iterations: u32,
    pub chains: Chains,
    tolerance: f64,
    confirmation: Confirmation,
}

impl Schedule {
    /// γ of the iteration `k`, counted from 1, after the burn-in.
    pub fn gain(&self, k: u32) -> f64 {
        libm::pow(f64::from(k), -self.step_exponent)
    }
}

impl Saem {
    fn schedule(&self, clusters: usize) -> Schedule {
        let plain = self.algorithm == SaemAlgorithm::Printed;
        let sampler = self.sampler.unwrap_or(if plain {
            Sampler::RandomWalk
        } else {
            Sampler::Independence
        });
        let sweeps = match sampler {
            _ if plain => 1,
            Sampler::Independence => stochastic::least_draws(clusters),
            Sampler::RandomWalk => MOVES_PER_DRAW * stochastic::least_draws(clusters),
        };
        let chains = self.chains.unwrap_or(1);
        Schedule {
            step_exponent: self.step_exponent.unwrap_or(if plain { 1.0 } else { 0.7 }),
            burn_in: self.burn_in.or(plain.then_some(200)),
            iterations: self.iterations.unwrap_or(if plain { 300 } else { 60 }),
            chains: Chains {
                sampler,
                chains,
                sweeps: self.sweeps.unwrap_or(sweeps),
                plain,
            },
            confirmation: Confirmation::new(self.iterations.is_some()),
            tolerance: self.tolerance.unwrap_or(stochastic::TOLERANCE),
        }
    }
}

impl Algorithm for Saem {
    const REVISION: u32 = 0;

    fn check(&self) -> Result<(), String> {
        let schedule = self.schedule(usize::MAX);
        if !(schedule.step_exponent > 0.5 && schedule.step_exponent <= 1.0) {
            return Err("`step_exponent` must be above 0.5 and at most 1".into());
        }
        if schedule.iterations == 0
            || schedule.iterations.max(schedule.burn_in.unwrap_or(0)) > MOST_ITERATIONS
        {
            return Err(format!(
                "`iterations` must be between 1 and {MOST_ITERATIONS}, and `burn_in` at most that"
            ));
        }
        let Chains {
            chains,
            sweeps,
            plain,
            ..
        } = schedule.chains;
        stochastic::check_draws(chains, sweeps)?;
        if plain && self.reml {
            return Err(
                "the printed algorithm has no restricted form; remove `reml` or `algorithm`".into(),
            );
        }
        if !plain && chains * sweeps < LEAST_DRAWS {
            return Err(format!(
                "the accelerated M-step needs `chains` times `sweeps` to be at least {LEAST_DRAWS}"
            ));
        }
        stochastic::check_tolerance(schedule.tolerance)
    }

    fn is_as_printed(&self) -> bool {
        self.algorithm == SaemAlgorithm::Printed
    }

    fn solve(
        &self,
        problem: &mut Problem<'_>,
        covariance: &Covariance,
        start: Position,
        trace: Trace<'_>,
    ) -> Result<Solution, FitError> {
        let schedule = self.schedule(problem.layout.clusters.len());
        if problem.is_truncated && self.algorithm == SaemAlgorithm::Printed {
            let message =
                "the printed algorithm cannot condition on late entry; use the default one";
            return Err(FitError::Setup(message.into()));
        }
        let run = Run::new(problem, covariance, start, schedule.chains, trace);
        Ok(match self.algorithm {
            SaemAlgorithm::Accelerated => accelerated(run, &schedule),
            SaemAlgorithm::Printed => printed::solve(run, covariance, &schedule),
        })
    }
}

/// Q_k is kept as a quadratic. Its top was θ_{k−1}, so after the stochastic approximation its
/// gradient there is γ_k times the new score, and the M-step is γ_k times a Newton step:
/// (3) to (6) of `docs/methods/saem.md`.
fn accelerated(mut run: Run<'_, '_>, schedule: &Schedule) -> Solution {
    let (sweeps, size) = (schedule.chains.sweeps, run.position.parameters.len());
    // Control variates leave almost no noise where the effects are nearly normal.
    let is_quiet = run.problem.layout.is_nearly_normal();
    if !run.burn_in(if is_quiet { sweeps } else { 2 * sweeps }, schedule.burn_in) {
        return run.overflowed();
    }
    let (mut approximation, mut reported) = (Derivatives::zeros(size), Derivatives::zeros(size));
    let (mut average, mut error) = (Average::new(size), f64::INFINITY);
    let mut informations = Vec::new();
    for k in 1..=schedule.iterations {
        // Longer runs forget the start, and shrink the bias that a short one leaves in Louis' formula.
        let sweeps = run.most_sweeps().min(sweeps * (k as usize + 1));
        let Some(found) = run.differentiate(sweeps) else {
            return run.overflowed();
        };
        approximation.blend(&found, schedule.gain(k));
        let Some(step) = run.step(&found.gradient, &approximation.information) else {
            return run.overflowed();
        };
        let weight = average.add(&run.position.parameters, &step, sweeps);
        reported.blend(&found, weight);
        if k < PATIENCE {
            informations.push((found.information, sweeps as f64));
        }
        run.advance(&step, schedule.gain(k));
        if k >= LEAST_ITERATIONS.min(schedule.iterations) {
            let steadied = run.steadied(&reported.information);
            // Iterates that drift together have a small spread, but their scores do not cancel.
            let drift = run
                .step(&reported.gradient, &reported.information)
                .map_or(f64::NAN, |step| step.length);
            error = average
                .error(&steadied)
                .max((drift - LAG) / stochastic::noise_in_length(size));
            let trust = (f64::from(k) / TRUSTED_ITERATIONS).min(1.0);
            let steady = |covariance: Matrix| {
                k >= PATIENCE || noise_in_errors(&informations, &covariance) < schedule.tolerance
            };
            if error < schedule.tolerance * trust * trust && inverse(&steadied).is_some_and(steady)
            {
                break;
            }
        }
    }
    let trouble = stochastic::too_noisy(error, schedule.tolerance);
    run.finish(
        average.mean.data.into(),
        reported.information,
        error,
        trouble,
        schedule.confirmation,
    )
}

/// The largest relative Monte Carlo error of the standard errors in `covariance`, from the spread
/// of the weighted `informations` whose mean it inverts.
fn noise_in_errors(informations: &[(Matrix, f64)], covariance: &Matrix) -> f64 {
    let total: f64 = informations.iter().map(|(_, weight)| weight).sum();
    let (mut mean, mut square) = (
        Vector::zeros(covariance.nrows()),
        Vector::zeros(covariance.nrows()),
    );
    for (information, weight) in informations {
        let ratio = (covariance * information * covariance)
            .diagonal()
            .component_div(&covariance.diagonal());
        square += ratio.component_mul(&ratio) * (weight / total);
        mean += ratio * (weight / total);
    }
    let variance = (square - mean.component_mul(&mean)).max().max(0.0);
    (variance / (informations.len() - 1) as f64).sqrt() / 2.0
}
