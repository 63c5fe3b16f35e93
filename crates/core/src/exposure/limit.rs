//! Coefficients with no finite estimate, under a parametric baseline.

use super::{HazardModel, ParametricHazard, Records, coarse_events, no_allowance};
use crate::{
    Estimate, Fit, FitError, Task, Ties,
    non_finite::NonFinite,
    numerics::{
        limit::Limit,
        linalg::{Matrix, Vector, inverse},
        newton::{Maximum, Newton, Objective, Stop},
    },
    sample::Sample,
};

/// A spline's likelihood under late entry is concave only near its top: within this many standard errors.
const NEAR_TOP: f64 = 0.1;
/// A direction is flat if its information is below this, which is a standard error of 100.
const FLAT: f64 = 1e-4;

/// Maximises a likelihood without effects. There is a limit if it has a top, even one at infinity.
pub fn climb_to_limit(objective: &mut impl Objective, start: Vec<f64>) -> (Maximum, Option<Limit>) {
    let top = Newton::default().maximise(objective, start.clone());
    if let Some(covariance) = inverse(&top.information).filter(|_| top.stop == Stop::Converged) {
        let (held, directions, shift) = (Vec::new(), Vec::new(), vec![0.0; start.len()]);
        return (
            top,
            Some(Limit {
                held,
                directions,
                shift,
                covariance,
            }),
        );
    }
    let near = Newton {
        tolerance: NEAR_TOP,
        ..Newton::default()
    }
    .maximise(objective, start);
    let mut floors = None;
    let far = Newton::default().maximise_concave(objective, near.at, &mut floors);
    let is_flat = |direction: &Vec<f64>| {
        let direction = Vector::from_column_slice(direction);
        (&far.information * &direction).dot(&direction).abs() < FLAT
    };
    let limit = floors.and_then(|floors| Limit::new(&far.at, &far.information, &floors));
    match limit.filter(|limit| far.stop == Stop::Converged && limit.directions.iter().all(is_flat))
    {
        None => (top, None),
        limit => (far, limit),
    }
}

impl ParametricHazard {
    /// Does [`NonFinite::hold`] for the fit without effects. Also returns the limits of the
    /// baseline's parameters that run off with those coefficients.
    pub fn hold_non_finite(
        &mut self,
        task: &Task<'_>,
        sample: &mut Sample,
        ties: Ties,
    ) -> Result<(NonFinite, Vec<Estimate>), FitError> {
        let tied = coarse_events(sample, task.model, ties);
        self.load(
            task,
            &mut Records::independent(sample, &tied),
            &mut Fit::default(),
        )?;
        // The last parameter of each flat direction is held. That must be a coefficient, so the
        // climb has them last.
        let (mut start, coefficients) = (self.start().0, sample.fixed.len());
        let size = start.len();
        let usual = |turned: usize| (turned + coefficients) % size;
        let mut objective = |turned: &[f64], gradient: &mut Vector, information: &mut Matrix| {
            let mut at = turned.to_vec();
            at.rotate_right(coefficients);
            let value = self.independent(&at, gradient, information);
            gradient.as_mut_slice().rotate_left(coefficients);
            information.fill_upper_triangle_with_lower_triangle();
            *information = Matrix::from_fn(size, size, |j, k| information[(usual(j), usual(k))]);
            value
        };
        start.rotate_left(coefficients);
        let (mut top, Some(mut limit)) = climb_to_limit(&mut objective, start) else {
            return Ok(Default::default());
        };
        limit.held.iter_mut().for_each(|held| *held = usual(*held));
        let vectors = limit
            .directions
            .iter_mut()
            .chain([&mut limit.shift, &mut top.at]);
        vectors.for_each(|vector| vector.rotate_right(coefficients));
        let reported = self.reported(
            &top.at,
            (&Matrix::zeros(size, size), &no_allowance),
            Some(&limit),
            sample,
            task,
        );
        let limits = reported
            .into_iter()
            .map(|(estimate, _)| estimate)
            .filter(|estimate| estimate.se.is_nan());
        Ok((NonFinite::hold(&limit, sample), limits.collect()))
    }
}
