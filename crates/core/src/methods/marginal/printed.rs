//! SAEM-MCMC as El-Nouty and Kuhn print it.
//!
//! The complete log-likelihood is linear in each group's exp η and in Σ b·bᵀ (for a gamma frailty,
//! Σ ω − ln ω), so approximating Q is approximating those.

use std::ops::Range;

use super::{
    confirmation::Confirmation,
    covariance::Covariance,
    gamma,
    likelihood::{CONCAVE_TOLERANCE, Derivatives, Effects, Likelihood},
    saem::Schedule,
    solution::{Position, Solution},
    stochastic::Run,
};
use crate::{
    FrailtyLaw,
    numerics::{
        lanes::{self, LANES},
        linalg::Matrix,
        newton::Stop,
    },
};

/// Louis' formula is taken from this many further sweeps at the last iterate, in equal parts.
const INFORMATION_SWEEPS: [usize; 4] = [256; 4];

pub(super) fn solve(
    mut run: Run<'_, '_>,
    covariance: &Covariance,
    schedule: &Schedule,
) -> Solution {
    let (fixed, clusters) = (run.problem.fixed, run.problem.layout.clusters.len());
    let burn_in = schedule.burn_in.unwrap_or(0);
    let (mut weights, mut moments) = (
        vec![0.0; run.problem.layout.len()],
        Matrix::zeros(covariance.pattern.effects, covariance.pattern.effects),
    );
    for k in 1..=burn_in + schedule.iterations {
        run.simulate(schedule.chains.sweeps);

        let (integral, gain) = (
            &run.likelihood.integral,
            schedule.gain(k.saturating_sub(burn_in).max(1)),
        );
        let mean = |by_cluster: &[f64]| lanes::sum(&by_cluster[..clusters]) / clusters as f64;
        weights
            .iter_mut()
            .zip(&integral.plain_weights)
            .for_each(|(weight, drawn)| *weight += gain * (drawn - *weight));
        for (moment, products) in moments.iter_mut().zip(&integral.products) {
            let drawn = match run.problem.law {
                FrailtyLaw::Gamma => {
                    // A cluster's gaps follow its own slot.
                    let own =
                        |batch: &Range<usize>| &integral.plain_weights[batch.start..][..LANES];
                    let frailties: Vec<_> = run.problem.layout.batches.iter().map(own).collect();
                    mean(&frailties.concat()) - mean(&integral.means[0])
                }
                _ => mean(products),
            };
            *moment += gain * (drawn - *moment);
        }

        let Position {
            mut parameters,
            log_jumps,
        } = run.position.clone();
        parameters.truncate(fixed);
        let mut complete = Likelihood::conditional(Effects::Known(&weights), log_jumps);
        let mut maximum = complete.maximise(
            run.problem,
            parameters,
            None,
            CONCAVE_TOLERANCE,
            &mut |_, _, _| {},
        );
        if maximum.stop != Stop::Converged {
            return run.overflowed();
        }
        let log_jumps = complete.jumps.moved(1.0, &maximum.at);
        match run.problem.law {
            FrailtyLaw::Gamma => maximum.at.push(gamma::deviation_for(moments[0])),
            _ => maximum.at.extend(covariance.parameters(&moments, |_| 1e-8)),
        }
        run.position = Position {
            parameters: maximum.at,
            log_jumps,
        };
        run.count_iteration();
    }

    let mut louis = Derivatives::zeros(run.position.parameters.len());
    for (part, sweeps) in (1..).zip(INFORMATION_SWEEPS) {
        let Some(found) = run.differentiate(sweeps) else {
            return run.overflowed();
        };
        louis.blend(&found, 1.0 / f64::from(part));
    }
    let distance = run
        .step(&louis.gradient, &louis.information)
        .map_or(f64::NAN, |step| step.length);
    let parameters = run.position.parameters.clone();
    run.finish(
        parameters,
        louis.information,
        distance,
        None,
        Confirmation::None,
    )
}
