//! Monte Carlo EM (Wei and Tanner), with a sample that grows as in Booth and Hobert's rule.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    confirmation::Confirmation,
    covariance::Covariance,
    integral::{Chains, Sampler},
    likelihood::{Derivatives, Problem, Trace},
    settings::with_shared_settings,
    solution::{Algorithm, Position, Solution},
    stochastic::{self, Average, Run, TOLERANCE, noise_in_length},
};
use crate::FitError;

/// An E-step is drawn in this many parts, whose spread measures its Monte Carlo error.
const PARTS: u32 = 6;
/// Enough to double the sample as often as memory allows, with several steps at each size.
const ITERATIONS: u16 = 40;
/// With no memory of earlier iterations, a part starts with this many times the draws of SAEM.
const FIRST_SAMPLE: usize = 3;

with_shared_settings!(
    /// The maximum of the marginal likelihood by Monte Carlo EM.
    ///
    /// It has the chains and the M-step of [`Saem`](super::Saem), but no memory: each iteration uses
    /// only its own sample. The sample doubles when a step is lost in its Monte Carlo error, and
    /// iteration stops when both are small.
    ///
    /// ```
    /// use survmc_core::{Column, Frame, methods::marginal::Mcem};
    ///
    /// let data = Frame::from(vec![
    ///     Column::numbers("time", [1.0, 2.0, 4.0, 3.0, 5.0, 7.0, 6.0, 8.0, 9.0]),
    ///     Column::numbers("status", [1.0; 9]),
    ///     Column::numbers("ward", [1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 3.0, 3.0, 3.0]),
    /// ]);
    /// let fit = survmc_core::fit(&Mcem::default(), "(1 | ward)", &data).unwrap();
    /// assert!(fit.status.is_usable());
    /// ```
    pub struct Mcem {
        /// The most iterations after the burn-in.
        #[schemars(extend("default" = ITERATIONS))]
        pub iterations: Option<u16>,
        /// Stop when every Monte Carlo error is below this many standard errors, and the step is
        /// within its noise.
        #[schemars(extend("default" = TOLERANCE))]
        pub tolerance: Option<f64>,
    }
);

impl Mcem {
    fn iterate(&self, mut run: Run<'_, '_>, mut sweeps: usize) -> Solution {
        let tolerance = self.tolerance.unwrap_or(TOLERANCE);
        let size = run.position.parameters.len();
        if !run.burn_in(sweeps, None) {
            return run.overflowed();
        }
        let (mut pooled, mut error) = (Derivatives::zeros(size), f64::INFINITY);
        for _ in 0..self.iterations.unwrap_or(ITERATIONS) {
            let Some(parts) = (0..PARTS)
                .map(|_| run.differentiate(sweeps))
                .collect::<Option<Vec<_>>>()
            else {
                return run.overflowed();
            };
            (1..)
                .zip(&parts)
                .for_each(|(count, part)| pooled.blend(part, 1.0 / f64::from(count)));
            let Some(step) = run.step(&pooled.gradient, &pooled.information) else {
                return run.overflowed();
            };
            let mut spread = Average::new(size);
            for own in parts
                .iter()
                .filter_map(|part| run.step(&part.gradient, &pooled.information))
            {
                spread.add(&run.position.parameters, &own, sweeps);
            }
            error = spread.error(&run.steadied(&pooled.information));
            run.advance(&step, 1.0);
            if step.length < noise_in_length(size) * error.max(tolerance / 2.0) {
                if error < tolerance {
                    break;
                }
                sweeps = run.most_sweeps().min(2 * sweeps);
            } else {
                error = error.max(step.length);
            }
        }
        let parameters = run.position.parameters.clone();
        run.finish(
            parameters,
            pooled.information,
            error,
            stochastic::too_noisy(error, tolerance),
            Confirmation::new(self.iterations.is_some()),
        )
    }
}

impl Algorithm for Mcem {
    const REVISION: u32 = 0;

    fn check(&self) -> Result<(), String> {
        if self.iterations == Some(0) {
            return Err("`iterations` must be at least 1".into());
        }
        stochastic::check_tolerance(self.tolerance.unwrap_or(TOLERANCE))
    }

    fn solve(
        &self,
        problem: &mut Problem<'_>,
        covariance: &Covariance,
        start: Position,
        trace: Trace<'_>,
    ) -> Result<Solution, FitError> {
        let sweeps = FIRST_SAMPLE * stochastic::least_draws(problem.layout.clusters.len());
        let chains = Chains {
            sampler: Sampler::Independence,
            chains: 1,
            sweeps,
            plain: false,
        };
        Ok(self.iterate(Run::new(problem, covariance, start, chains, trace), sweeps))
    }
}
