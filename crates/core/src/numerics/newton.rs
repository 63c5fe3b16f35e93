//! Newton's method with step halving, for parameters scaled to about 1.

use super::{
    limit::Floors,
    linalg::{Matrix, Vector, ascent_step},
};

/// A step that gains so little, as a squared length in standard errors, should also be short.
const SMALL_GAIN: f64 = 1e-4;
/// If it is still long at this gain, the likelihood is monotone.
const NO_GAIN: f64 = 1e-10;
/// Each step of Newton's on a monotone likelihood divides what is left to gain by e. This many at
/// once take it from [`SMALL_GAIN`] to rounding error.
const LEAP: f64 = 28.0;

/// Whether a parameter moves away from 0 by more than convergence explains: by 5 times the step's
/// length in standard errors, a thousandth of a unit, and half a per cent of its value.
fn is_growing(at: f64, step: f64, squared_length: f64) -> bool {
    step * at.signum()
        > (5.0 * squared_length.sqrt())
            .max(1e-3)
            .max(0.005 * at.abs())
}

/// A log-likelihood to maximise.
pub trait Objective {
    /// The value at `at`. Adds the gradient and the lower triangle of the negative Hessian to the
    /// last two arguments, which arrive as zeros. A value that is not finite shortens the step.
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64;

    /// Called for the start (iteration 0) and after each accepted step.
    fn accepted(&mut self, _iteration: u32, _at: &[f64], _value: f64) {}
}

impl<F: FnMut(&[f64], &mut Vector, &mut Matrix) -> f64> Objective for F {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        self(at, gradient, information)
    }
}

/// When to stop.
#[derive(Clone, Copy, Debug)]
pub struct Newton {
    /// Stop when the next step is shorter than this many standard errors.
    pub tolerance: f64,
    /// The most steps to take.
    pub max_iterations: u32,
    /// No parameter moves further than this in one step.
    pub max_step: f64,
    /// A step shorter than this many standard errors is taken even if the value falls.
    pub trusted: f64,
}

impl Default for Newton {
    fn default() -> Self {
        Self {
            tolerance: 1e-6,
            max_iterations: 100,
            max_step: 5.0,
            trusted: 0.0,
        }
    }
}

/// Why iteration stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// At a maximum.
    Converged,
    /// The value has stopped rising, but the parameters with these indices keep growing.
    Diverged(Vec<usize>),
    /// Out of iterations.
    IterationLimit,
    /// No step, however short, improves the value.
    Stalled,
}

/// Where iteration stopped.
#[derive(Clone, Debug)]
pub struct Maximum {
    /// The parameters. After convergence they include the last step, which was too short to need
    /// another evaluation.
    pub at: Vec<f64>,
    /// The objective's value.
    pub value: f64,
    /// The negative Hessian at the last accepted evaluation, both triangles.
    pub information: Matrix,
    /// Steps taken.
    pub iterations: u32,
    /// Why no more were.
    pub stop: Stop,
}

/// What `attempt` gives for the first fraction of a step that it takes, of `first`, half of that,
/// and so on.
pub fn halve_step<T>(first: f64, attempt: impl FnMut(f64) -> Option<T>) -> Option<T> {
    /// A step a billion times too long does not point uphill.
    const MOST_HALVINGS: usize = 30;
    let fractions = std::iter::successors(Some(first), |fraction| Some(fraction / 2.0));
    fractions.take(MOST_HALVINGS).find_map(attempt)
}

/// Whether a step from `value` to `reached` may be taken. Near the top, rounding can hide a gain.
pub fn is_no_lower(reached: f64, value: f64) -> bool {
    /// The relative error of a sum of a million terms.
    const ROUNDING: f64 = 1e-12;
    reached.is_finite() && reached >= value - ROUNDING * (1.0 + value.abs())
}

impl Newton {
    /// Climbs from `start`.
    pub fn maximise(&self, objective: &mut (impl Objective + ?Sized), start: Vec<f64>) -> Maximum {
        self.climb(objective, start, None)
    }

    /// Climbs a concave likelihood to its top, even where that lies at infinity, so it never stops
    /// as diverged. A first climb fills `floors`, from which a [`Limit`](super::limit::Limit) tells
    /// the parameters that have no finite estimate.
    pub fn maximise_concave(
        &self,
        objective: &mut (impl Objective + ?Sized),
        start: Vec<f64>,
        floors: &mut Option<Floors>,
    ) -> Maximum {
        self.climb(objective, start, Some(floors))
    }

    fn climb(
        &self,
        objective: &mut (impl Objective + ?Sized),
        start: Vec<f64>,
        floors: Option<&mut Option<Floors>>,
    ) -> Maximum {
        let size = start.len();
        let (mut gradient, mut trial_information) =
            (Vector::zeros(size), Matrix::zeros(size, size));
        let (mut at, mut information) = (start, trial_information.clone());
        let mut value = objective.evaluate(&at, &mut gradient, &mut information);
        let (mut trial, mut iterations) = (at.clone(), 0);
        let floors =
            floors.map(|floors| &*floors.get_or_insert_with(|| Floors::new(&information, value)));
        let mut diverging = Vec::new();
        let stop = loop {
            objective.accepted(iterations, &at, value);
            information.fill_upper_triangle_with_lower_triangle();
            let finite = value.is_finite() && information.iter().all(|entry| entry.is_finite());
            let step = match floors {
                _ if !finite => None,
                Some(floors) => floors
                    .step(&information, &gradient, SMALL_GAIN)
                    .map(|step| (step, true)),
                None => ascent_step(&information, &gradient),
            };
            let Some((step, has_top)) = step.filter(|(step, _)| step.iter().all(|s| s.is_finite()))
            else {
                break Stop::Stalled;
            };
            let squared_length = step.dot(&gradient);
            // On a monotone likelihood the steps stay long while their gain vanishes, until
            // rounding makes the information singular.
            if !has_top && !diverging.is_empty() {
                break Stop::Diverged(diverging);
            }
            let growing = |&k: &usize| is_growing(at[k], step[k], squared_length);
            diverging.clear();
            if has_top && squared_length < SMALL_GAIN {
                diverging.extend((0..size).filter(growing));
            }
            if squared_length <= self.tolerance * self.tolerance {
                if diverging.is_empty() {
                    at.iter_mut()
                        .zip(&step)
                        .for_each(|(parameter, step)| *parameter += step);
                    value += squared_length / 2.0;
                    break Stop::Converged;
                } else if squared_length < NO_GAIN && floors.is_none() {
                    break Stop::Diverged(diverging);
                }
            }
            if iterations == self.max_iterations {
                break Stop::IterationLimit;
            }
            let leaps = floors.is_some() && !diverging.is_empty();
            let longest = if leaps { LEAP } else { 1.0 };
            let reached = halve_step((self.max_step / step.amax()).min(longest), |fraction| {
                (0..size).for_each(|k| trial[k] = at[k] + fraction * step[k]);
                gradient.fill(0.0);
                trial_information.fill(0.0);
                let reached = objective.evaluate(&trial, &mut gradient, &mut trial_information);
                let overflows = floors.is_some() && !trial_information.sum().is_finite();
                let is_trusted =
                    has_top && squared_length < self.trusted * self.trusted && reached.is_finite();
                ((is_trusted || is_no_lower(reached, value)) && !overflows).then_some(reached)
            });
            let Some(reached) = reached else {
                break Stop::Stalled;
            };
            value = reached;
            std::mem::swap(&mut at, &mut trial);
            std::mem::swap(&mut information, &mut trial_information);
            iterations += 1;
        };
        Maximum {
            at,
            value,
            information,
            iterations,
            stop,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binomial(successes: f64, trials: f64, start: f64) -> Maximum {
        let mut objective = |at: &[f64], gradient: &mut Vector, information: &mut Matrix| {
            let p = 1.0 / (1.0 + libm::exp(-at[0]));
            gradient[0] = successes - trials * p;
            information[0] = trials * p * (1.0 - p);
            successes * at[0] - trials * libm::log1p(libm::exp(at[0]))
        };
        Newton::default().maximise(&mut objective, vec![start])
    }

    #[test]
    fn finds_the_log_odds_from_far_away() {
        let maximum = binomial(3.0, 10.0, 12.0);
        assert_eq!(maximum.stop, Stop::Converged);
        approx::assert_relative_eq!(maximum.at[0], libm::log(3.0 / 7.0), epsilon = 1e-10);
    }

    #[test]
    fn a_monotone_likelihood_is_not_convergence() {
        assert_eq!(binomial(0.0, 10.0, 0.0).stop, Stop::Diverged(vec![0]));
    }
}
