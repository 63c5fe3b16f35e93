//! A step-function baseline as the estimands see it.

use super::{RiskSets, sums::cumulate};
use crate::estimands::{CurveShape, FittedCurves, Gradient};

/// A baseline that jumps at the event times, for any way of getting a variance.
pub(crate) struct StepCurves<'a, V> {
    pub sets: &'a RiskSets,
    /// By event time.
    pub jumps: &'a [f64],
    /// As [`FittedCurves::variance`], given also the derivatives in the logarithms of the jumps.
    pub variance: V,
}

impl<V: FnMut(&Gradient, &[f64]) -> (f64, f64)> FittedCurves for StepCurves<'_, V> {
    fn shape(&self, stratum: usize) -> CurveShape<'_> {
        CurveShape::Steps(&self.sets.times[self.sets.strata[stratum].times.clone()])
    }

    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64> {
        let own = &self.sets.strata[stratum].times;
        let (steps, mut levels) = (
            &self.sets.times[own.clone()],
            [&[0.0], &self.jumps[own.clone()]].concat(),
        );
        cumulate(&mut levels);
        let mut passed = 0;
        let level = |time: &f64| {
            passed += steps[passed..]
                .iter()
                .take_while(|&step| step <= time)
                .count();
            levels[passed]
        };
        times.iter().map(level).collect()
    }

    fn variance(&mut self, gradient: &Gradient) -> (f64, f64) {
        let mut by_log_jump = Vec::with_capacity(self.jumps.len());
        for (slopes, stratum) in gradient.baseline.iter().zip(&self.sets.strata) {
            by_log_jump.extend(slopes.in_jumps(&self.sets.times[stratum.times.clone()]));
        }
        super::kernels::multiply(&mut by_log_jump, self.jumps);
        (self.variance)(gradient, &by_log_jump)
    }
}
