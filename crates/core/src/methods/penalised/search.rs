//! The search over Σ: Fisher scoring, corrected by the gradients met on the way.

use super::{
    cone::Cone,
    laplace::{Evaluation, Laplace, Mode},
};
use crate::numerics::{
    linalg::{Matrix, Vector, cholesky},
    newton::halve_step,
};

/// Scoring needs about five.
const MOST_ITERATIONS: u32 = 100;
/// How much more exactly a mode is found than the step that led to it, in standard errors.
const MODE_ACCURACY: f64 = 3e-3;
/// Pooling makes the gradient differ a little from the value's own, so a step shorter than this
/// many standard errors is judged by the gradient alone.
const TRUSTED_STEP: f64 = 0.1;
/// After a longer step, the mode is found as exactly as after one of this length.
const LONG_STEP: f64 = 30.0;
/// The search ends only at a mode found this many times more exactly than its own tolerance.
const FINAL_MODE_ACCURACY: f64 = 3.0;
/// Over a step that changes the information by more than this factor, the gradient's fall says
/// little about the curvature at its end.
const STEADY_INFORMATION: f64 = 2.5;
/// Powell's damping: an update leaves at least this share of the curvature along its step.
const LEAST_CURVATURE: f64 = 0.2;

/// One Σ, evaluated.
pub(super) struct Candidate {
    pub parameters: Vector,
    pub evaluation: Evaluation,
    pub gradient: Vector,
    /// See [`Cone::expected_information`].
    pub information: Matrix,
    /// How far the mode may be off, in standard errors.
    mode_tolerance: f64,
}

impl Candidate {
    pub fn new(
        laplace: &mut Laplace<'_>,
        cone: &Cone,
        parameters: Vector,
        near: &Mode,
        mode_tolerance: f64,
    ) -> Option<Self> {
        let evaluation = laplace.evaluate(cone.root(&parameters), near, mode_tolerance)?;
        Some(Self {
            gradient: cone.pattern.gradient(&evaluation.gradient),
            information: cone.expected_information(&evaluation.precision),
            parameters,
            evaluation,
            mode_tolerance,
        })
    }
}

/// Where the search stopped.
pub(super) struct Optimum {
    pub candidate: Candidate,
    /// The log-likelihood, with the gain of the step that was too short to take.
    pub loglik: f64,
    pub singular: bool,
    pub converged: bool,
}

/// A step, and by how much the gradient fell beyond what the expected information foretold.
struct Secant {
    step: Vector,
    excess: Vector,
}

/// Climbs until the next step is shorter than `tolerance` standard errors, showing `watch` each
/// candidate that it moves to.
pub(super) fn climb(
    laplace: &mut Laplace<'_>,
    cone: &Cone,
    mut candidate: Candidate,
    tolerance: f64,
    mut watch: impl FnMut(&Candidate),
) -> Optimum {
    let (mut secants, mut singular, mut iterations) = (Vec::new(), false, 0);
    let converged = loop {
        let information = corrected(&candidate.information, &secants);
        let precision = candidate.evaluation.precision.total(cone.effects());
        let Some(target) = cone.maximise_quadratic(
            &candidate.parameters,
            &candidate.gradient,
            &information,
            &precision,
        ) else {
            break false;
        };
        let step = &target.parameters - &candidate.parameters;
        let length = step.dot(&(&information * &step)).sqrt();
        if length.max(FINAL_MODE_ACCURACY * candidate.mode_tolerance) <= tolerance
            && target.singular == singular
        {
            let loglik =
                candidate.evaluation.loglik + step.dot(&candidate.gradient) - length * length / 2.0;
            return Optimum {
                candidate,
                loglik,
                singular,
                converged: true,
            };
        } else if iterations == MOST_ITERATIONS {
            break false;
        }
        let taken = halve_step(1.0, |fraction| {
            let parameters = &target.parameters - (1.0 - fraction) * &step;
            let mode_tolerance = MODE_ACCURACY * (fraction * length).clamp(tolerance, LONG_STEP);
            let next = Candidate::new(
                laplace,
                cone,
                parameters,
                &candidate.evaluation.mode,
                mode_tolerance,
            )?;
            let improves = match fraction * length {
                short if short <= tolerance.min(TRUSTED_STEP) => true,
                ..TRUSTED_STEP => step.dot(&(&candidate.gradient + &next.gradient)) >= 0.0,
                _ => next.evaluation.loglik >= candidate.evaluation.loglik,
            };
            improves.then_some((next, fraction))
        });
        let Some((next, fraction)) = taken else {
            break false;
        };
        singular = target.singular && fraction == 1.0;
        remember(&mut secants, &candidate, &next);
        (candidate, iterations) = (next, iterations + 1);
        watch(&candidate);
    };
    Optimum {
        loglik: candidate.evaluation.loglik,
        candidate,
        singular,
        converged,
    }
}

fn remember(secants: &mut Vec<Secant>, from: &Candidate, to: &Candidate) {
    let step = &to.parameters - &from.parameters;
    let (before, after) = (&from.information * &step, &to.information * &step);
    if (1.0 / STEADY_INFORMATION..STEADY_INFORMATION)
        .contains(&(step.dot(&before) / step.dot(&after)))
    {
        let excess = &from.gradient - &to.gradient - (before + after) / 2.0;
        secants.push(Secant { step, excess });
    } else {
        secants.clear();
    }
}

/// The expected information after a BFGS update for each secant.
fn corrected(expected: &Matrix, secants: &[Secant]) -> Matrix {
    secants
        .iter()
        .fold(expected.clone(), |information, Secant { step, excess }| {
            let (foretold, mut met) = (&information * step, expected * step + excess);
            let curvature = step.dot(&foretold);
            if step.dot(&met) < LEAST_CURVATURE * curvature {
                let share = (1.0 - LEAST_CURVATURE) * curvature / (curvature - step.dot(&met));
                met = share * met + (1.0 - share) * &foretold;
            }
            let updated = &information - &foretold * foretold.transpose() / curvature
                + &met * met.transpose() / step.dot(&met);
            if cholesky(&updated).is_some() {
                updated
            } else {
                information
            }
        })
}
