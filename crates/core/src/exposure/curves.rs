//! A fitted baseline, as standardisation asks for it: equation (10).

use super::{HazardModel, Jumps, Moments};
use crate::{
    estimands::{CurveShape, FittedCurves, Gradient},
    numerics::linalg::Vector,
};

/// An estimand's derivatives, carried back from the cumulative hazards.
pub struct Slopes {
    /// By parameter, with any jumps following their best values. Those of the effects' law lack
    /// their direct part.
    pub parameters: Vector,
    /// By stratum: in the level of its log hazard, if that is not among the parameters.
    pub levels: Vec<f64>,
    /// The variance that the jumps would give it if the parameters were known.
    pub jumps_variance: f64,
}

/// A model whose last derivatives, if it has jumps, were taken at these `parameters`.
pub struct FittedHazard<'a, V> {
    pub hazard: &'a mut dyn HazardModel,
    pub parameters: &'a [f64],
    /// What those derivatives said of the jumps, and the factors of their moments.
    pub jumps: (&'a Jumps, Moments<'a>),
    /// Gives an estimand's variance and degrees of freedom.
    pub variance: V,
}

impl<V: FnMut(&Gradient, Slopes) -> (f64, f64)> FittedCurves for FittedHazard<'_, V> {
    fn shape(&self, stratum: usize) -> CurveShape<'_> {
        self.hazard.shape(stratum)
    }

    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64> {
        self.hazard
            .cumulative_hazards(self.parameters, stratum, times)
    }

    fn allows_for_rounded_censoring(&self) -> bool {
        true
    }

    fn variance(&mut self, gradient: &Gradient) -> (f64, f64) {
        let mut slopes = Slopes {
            parameters: Vector::zeros(self.parameters.len()),
            levels: Vec::new(),
            jumps_variance: 0.0,
        };
        slopes.parameters.as_mut_slice()[..gradient.coefficients.len()]
            .copy_from_slice(&gradient.coefficients);
        self.hazard
            .carry_back(self.parameters, self.jumps, &gradient.baseline, &mut slopes);
        (self.variance)(gradient, slopes)
    }
}
