//! Marginal maximum likelihood by adaptive Gauss–Hermite quadrature.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    covariance::Covariance,
    integral::Integration,
    likelihood::{Likelihood, Problem, Trace},
    settings::with_shared_settings,
    solution::{Algorithm, Position, Solution, most_points, small_columns},
};
use crate::{
    FitError, FrailtyLaw,
    numerics::{
        linalg::Vector,
        newton::{Maximum, Stop},
    },
};

const MOST_NODES: usize = 100;
/// Below this, the error of the rule shows in the information.
const LEAST_NODES_FOR_LOUIS: usize = 5;
/// The gradient is then differenced over this step.
const DIFFERENCE: f64 = 1e-5;
/// The rules to try in turn when `nodes` is not given, as far as this many points allow.
const LADDER: [usize; 10] = [3, 5, 7, 9, 13, 17, 25, 41, 61, MOST_NODES];
const MOST_LADDER_POINTS: usize = 7000;
/// A rule is fine enough when it moves the estimates by fewer standard errors than this from the
/// rule before, and the log-likelihood by less than this. Its own error is several times smaller.
const AGREEMENT: f64 = 0.03;
/// Fewer clusters get only their share of that in the log-likelihood, because the error of the
/// standard errors follows the error in each cluster.
const CLUSTERS_PER_AGREEMENT: usize = 100;
/// Where the effects are nearly normal, a rule's own error is a far smaller part of the one before's,
/// so their log-likelihoods may differ by this many times more.
const NEARLY_NORMAL_SLACK: f64 = 5.0;
/// Newton's method ends with a step shorter than this many standard errors.
const TOLERANCE: f64 = 2e-3;
/// The same for the first rule, which only gives a start, and for those that are being compared.
/// Their last step is taken too, which leaves about the square.
const FIRST_TOLERANCE: f64 = 0.3;
const LADDER_TOLERANCE: f64 = 0.1;
/// Two rules whose log-likelihoods differ by this much leave the next no chance to agree, so it is
/// skipped. The first rule is too coarse to judge by.
const FAR_APART: f64 = 1.0;
/// If the finest rule still moves the estimates by this many standard errors, it is not trusted.
const UNSETTLED: f64 = 0.2;
/// A column of L is tried further out if it adds fewer standard errors than the first of these to
/// its variances, and its curvature promises more than the second; by at most the third.
const RESTART_ERRORS: [f64; 3] = [0.1, 0.01, 3.0];

with_shared_settings!(
    /// The exact maximum of the marginal likelihood, for up to four normal effects per cluster or for
    /// a shared gamma frailty. Further groupings, unless just two nested intercepts, take Laplace's method.
    ///
    /// ```
    /// use survmc_core::{Column, Frame, methods::marginal::Quadrature};
    ///
    /// let data = Frame::from(vec![
    ///     Column::numbers("time", [1.0, 2.0, 4.0, 3.0, 5.0, 7.0, 6.0, 8.0, 9.0]),
    ///     Column::numbers("status", [1.0; 9]),
    ///     Column::numbers("ward", [1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 3.0, 3.0, 3.0]),
    /// ]);
    /// let fit = survmc_core::fit(&Quadrature::default(), "(1 | ward)", &data).unwrap();
    /// assert!(fit.estimate("var.intercept").unwrap().estimate > 0.0);
    /// ```
    pub struct Quadrature {
        /// Nodes for each effect; 1 is Laplace's approximation. By default they are added until the
        /// answer stops changing.
        pub nodes: Option<usize>,
    }
);

impl Quadrature {
    /// In a cluster. With more, even five nodes each cost more than a chain.
    pub(crate) const MOST_EFFECTS: usize = 4;

    fn rules(&self, problem: &Problem<'_>, effects: usize) -> Result<Vec<usize>, FitError> {
        let (points, most) = (
            |nodes: usize| nodes.pow(effects as u32),
            most_points(problem),
        );
        // Nested integrals have only Louis' formula as it stands.
        let least = problem
            .layout
            .outer_effect
            .map_or(1, |_| LEAST_NODES_FOR_LOUIS);
        match self.nodes {
            Some(nodes) if nodes < least => Err(FitError::Setup(format!(
                "nested intercepts need at least {least} `nodes`; `penalised` has Laplace's approximation"
            ))),
            _ if problem.law == FrailtyLaw::Gamma => Ok(vec![1]),
            None => Ok(LADDER
                .into_iter()
                .filter(|&nodes| nodes >= least && points(nodes) <= most.min(MOST_LADDER_POINTS))
                .collect()),
            Some(nodes) if points(nodes) > most => Err(FitError::Data(format!(
                "{nodes} `nodes` make {} points, and these clusters allow {most}; use fewer, or `saem`",
                points(nodes)
            ))),
            Some(nodes) => Ok(vec![LADDER[0].clamp(least, MOST_NODES).min(nodes), nodes]),
        }
    }
}

/// Climbs on from `start`. The likelihood is even in each column of L, so a column of zeros is
/// stationary even where it is no maximum; such a column is moved out and tried again.
fn climb(
    likelihood: &mut Likelihood<'_>,
    problem: &mut Problem<'_>,
    covariance: &Covariance,
    start: Vec<f64>,
    tolerance: f64,
    trace: Trace<'_>,
) -> Maximum {
    let maximum = likelihood.maximise(problem, start, None, tolerance, trace);
    let [small, promising, furthest] = RESTART_ERRORS;
    let (sums, mut moved) = (&likelihood.integral.precision_sums, maximum.at.clone());
    for column in small_columns(covariance, &maximum.at[problem.fixed..], sums, small) {
        let pivot = covariance.pivots[column];
        let (index, error) = (
            problem.fixed + pivot,
            sums[covariance.entries[pivot].0].expected_error(),
        );
        let errors_inside = -maximum.information[(index, index)] / 2.0 * error;
        if errors_inside > promising {
            moved[index] = (errors_inside.min(furthest) * error).sqrt();
        }
    }
    if moved == maximum.at {
        return maximum;
    }
    let again = likelihood.maximise(problem, moved, None, tolerance, trace);
    Maximum {
        iterations: maximum.iterations + again.iterations + 1,
        ..again
    }
}

impl Algorithm for Quadrature {
    const REVISION: u32 = 0;
    const SEVERAL_GROUPINGS: bool = true;

    fn check(&self) -> Result<(), String> {
        match self.nodes {
            Some(nodes) if !(1..=MOST_NODES).contains(&nodes) => {
                Err(format!("`nodes` must be between 1 and {MOST_NODES}"))
            }
            _ => Ok(()),
        }
    }

    fn check_effects(effects: usize) -> Result<(), String> {
        if effects <= Self::MOST_EFFECTS {
            return Ok(());
        }
        Err(format!(
            "`quadrature` takes at most {} random effects per cluster, and the formula has {effects}; use `saem`",
            Self::MOST_EFFECTS
        ))
    }

    fn solve(
        &self,
        problem: &mut Problem<'_>,
        covariance: &Covariance,
        start: Position,
        trace: Trace<'_>,
    ) -> Result<Solution, FitError> {
        let rules = self.rules(problem, problem.layout.design.len())?;
        let mut likelihood = Likelihood::marginal(
            problem,
            covariance,
            Integration::Nodes(rules[0]),
            start.log_jumps,
        );
        let mut maximum = climb(
            &mut likelihood,
            problem,
            covariance,
            start.parameters,
            FIRST_TOLERANCE,
            trace,
        );
        let (mut iterations, mut nodes) = (maximum.iterations + 1, rules[0]);
        let (mut follow_up, mut change) = (None, 0.0);
        let mut rest = &rules[1..];
        while let Some(&finer) = rest.split_off_first() {
            problem
                .integrator_in_use()
                .use_integration(Integration::Nodes(finer));
            let next = climb(
                &mut likelihood,
                problem,
                covariance,
                maximum.at.clone(),
                LADDER_TOLERANCE,
                trace,
            );
            let step = Vector::from_fn(next.at.len(), |k, _| next.at[k] - maximum.at[k]);
            change = (&next.information * &step).dot(&step).abs().sqrt();
            let clusters = problem.layout.clusters.len().min(CLUSTERS_PER_AGREEMENT) as f64;
            let gap = (next.value - maximum.value).abs() * CLUSTERS_PER_AGREEMENT as f64 / clusters;
            let slack = match problem.layout.is_nearly_normal() {
                true => NEARLY_NORMAL_SLACK,
                false => 1.0,
            };
            let agrees = change < AGREEMENT && gap < slack * AGREEMENT;
            if nodes > LADDER[0] && (next.value - maximum.value).abs() > FAR_APART && rest.len() > 2
            {
                rest = &rest[1..];
            }
            let serves = match gap < AGREEMENT {
                true => (Integration::Nodes(nodes), maximum.value),
                false => (Integration::Nodes(finer), next.value),
            };
            follow_up = (agrees && self.nodes.is_none()).then_some(serves);
            (iterations, nodes, maximum) = (iterations + next.iterations + 1, finer, next);
            if agrees {
                break;
            }
        }
        // The information is from before the last step, which must therefore be short.
        if follow_up.is_none() || change > AGREEMENT / 3.0 {
            maximum = climb(
                &mut likelihood,
                problem,
                covariance,
                maximum.at,
                TOLERANCE,
                trace,
            );
            iterations += maximum.iterations + 1;
        }
        let exact = problem.law == FrailtyLaw::Gamma;
        if !exact
            && nodes < LEAST_NODES_FOR_LOUIS
            && !problem.has_determinant
            && maximum.stop == Stop::Converged
        {
            maximum.information = likelihood.difference(problem, &maximum.at, 0, |_| DIFFERENCE);
        }
        let trouble = match maximum.stop {
            Stop::Converged
                if self.nodes.is_none() && !exact && (change > UNSETTLED || rules.len() == 1) =>
            {
                Some(format!(
                    "{nodes} nodes, the most that fit, may not be enough; use `saem`"
                ))
            }
            Stop::Converged => None,
            _ => Some("the estimates did not settle".into()),
        };
        Ok(Solution {
            position: Position {
                log_jumps: likelihood.jumps.moved(1.0, &maximum.at),
                parameters: maximum.at,
            },
            information: maximum.information,
            loglik: maximum.value,
            precision_sums: likelihood.integral.precision_sums,
            resolution: TOLERANCE,
            iterations,
            trouble,
            follow_up: follow_up.unwrap_or((Integration::Nodes(nodes), maximum.value)),
            diagnostics: (!exact)
                .then(|| ("nodes".into(), nodes as f64))
                .into_iter()
                .collect(),
        })
    }
}
