//! A chain on a flat ridge can look settled when it is not: "The check" in `docs/methods/saem.md`.

use super::{
    covariance::Covariance,
    integral::Integration,
    likelihood::{Derivatives, Likelihood, Problem, Trace},
    quadrature::Quadrature,
    solution::{Algorithm, Position, Solution},
};
use crate::numerics::{
    linalg::{Matrix, Vector, cholesky, inverse},
    newton::Stop,
};

/// A chain that ends this many standard errors from the maximum has reached it: about twice what
/// its default tolerance leaves in a few variances.
const REACHED: f64 = 0.15;
/// Importance sampling has an error of its own, of about this in each parameter.
const IMPORTANCE_ERROR: f64 = 0.15;
/// The most by which a chain may misjudge the variance of a coefficient, as a ratio.
const MISJUDGED: f64 = 1.3;
/// Newton's method on importance draws ends with a step shorter than this many standard errors.
const TOLERANCE: f64 = 0.1;

/// What becomes of a chain that has not reached the maximum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Confirmation {
    /// Nothing: its verdict stands.
    None,
    /// It does not count.
    Reject,
    /// Newton's method goes the rest of the way.
    Finish,
}

impl Confirmation {
    /// Someone who limits the iterations wants to see how far they get.
    pub fn new(limited: bool) -> Self {
        if limited { Self::Reject } else { Self::Finish }
    }

    /// Whether the derivatives `found` by `integration` bear out a chain with this `information`,
    /// whose first `fixed` parameters are the hazard's.
    pub fn agrees(
        self,
        found: &Derivatives,
        information: &Matrix,
        fixed: usize,
        integration: Integration,
    ) -> bool {
        let allowed = match integration {
            Integration::Nodes(_) => REACHED,
            _ => REACHED + IMPORTANCE_ERROR * (found.gradient.len() as f64).sqrt(),
        };
        let (Some(exact), Some(own)) = (inverse(&found.information), inverse(information)) else {
            return self == Self::None;
        };
        let is_alike =
            |k: usize| (1.0 / MISJUDGED..MISJUDGED).contains(&(own[(k, k)] / exact[(k, k)]));
        let distance = (&exact * &found.gradient).dot(&found.gradient).sqrt();
        self == Self::None || (distance < allowed && (0..fixed).all(is_alike))
    }

    pub fn conclude(
        self,
        problem: &mut Problem<'_>,
        covariance: &Covariance,
        mut chain: Solution,
        agrees: bool,
        trace: Trace<'_>,
    ) -> Solution {
        let mut steps = 0;
        let settled = chain.trouble.is_none();
        if (settled && !agrees) || (!settled && self == Self::Finish) {
            match climb(problem, covariance, &chain, trace) {
                Some(top) if settled && is_near(&chain, &top, problem.fixed) => {}
                Some(top) if self == Self::Finish => {
                    steps = top.iterations;
                    chain = Solution {
                        iterations: chain.iterations + steps,
                        diagnostics: chain.diagnostics,
                        ..top
                    };
                }
                _ => {
                    let remedy = [
                        "use `quadrature`, or fewer random effects",
                        "allow more `iterations`",
                    ][usize::from(self == Self::Reject)];
                    chain
                        .trouble
                        .get_or_insert(format!("the chain stopped short of the maximum; {remedy}"));
                }
            }
        }
        if self != Self::None {
            chain
                .diagnostics
                .push(("newton_steps".into(), f64::from(steps)));
        }
        chain
    }
}

/// Whether the doubt came only from the rule that raised it.
fn is_near(chain: &Solution, top: &Solution, fixed: usize) -> bool {
    let step = Vector::from_column_slice(&top.position.parameters)
        - Vector::from_column_slice(&chain.position.parameters);
    let found = Derivatives {
        gradient: &top.information * step,
        information: top.information.clone(),
    };
    cholesky(&chain.information).is_some()
        && Confirmation::Finish.agrees(&found, &chain.information, fixed, top.follow_up.0)
}

/// The maximum, from where the chain ended.
fn climb(
    problem: &mut Problem<'_>,
    covariance: &Covariance,
    chain: &Solution,
    trace: Trace<'_>,
) -> Option<Solution> {
    let (integration, start) = (chain.follow_up.0, chain.position.clone());
    if let Integration::Nodes(_) = integration {
        let top = Quadrature::default().solve(problem, covariance, start, trace);
        return top.ok().filter(|top| top.trouble.is_none());
    }
    let mut likelihood = Likelihood::marginal(problem, covariance, integration, start.log_jumps);
    let maximum = likelihood.maximise(problem, start.parameters, None, TOLERANCE, trace);
    (maximum.stop == Stop::Converged).then(|| Solution {
        position: Position {
            log_jumps: likelihood.jumps.moved(1.0, &maximum.at),
            parameters: maximum.at,
        },
        information: maximum.information,
        loglik: maximum.value,
        precision_sums: likelihood.integral.precision_sums,
        resolution: chain.resolution,
        iterations: maximum.iterations + 1,
        trouble: None,
        follow_up: (integration, maximum.value),
        diagnostics: Vec::new(),
    })
}
