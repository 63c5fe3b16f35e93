//! Between the parameters of the likelihood and those that are reported.

use std::borrow::Cow;

use super::{covariance::Covariance, settings::Start};
use crate::{
    Estimate, FitError, FrailtyLaw, Task,
    effects::{Parameters, centred},
    exposure::{HazardModel, no_allowance},
    numerics::{lanes, linalg::Matrix},
    sample::Sample,
};

/// The variance of the linear predictor that the effects start with: about what studies find, and
/// far enough from 0, where the likelihood is stationary.
const START_VARIANCE: f64 = 0.6;

pub(super) struct Units<'a> {
    pub sample: &'a Sample,
    pub covariance: Covariance,
    pub reported: Parameters,
    /// The number of the hazard's parameters.
    fixed: usize,
}

impl<'a> Units<'a> {
    /// If the clusters have `own_baselines`, only the spread of z within them counts.
    pub fn new(sample: &'a Sample, law: FrailtyLaw, fixed: usize, own_baselines: bool) -> Self {
        let (reported, clusters) = (Parameters::new(sample, law), &sample.clusters);
        let columns = sample
            .random_terms()
            .flat_map(|(_, effects)| effects.columns());
        let mut z: Vec<_> = columns.map(Cow::from).collect();
        let effects = reported.pattern.effects;
        if own_baselines {
            let ones = vec![1.0; sample.len()];
            for z in &mut z {
                *z = centred(z, &ones, &clusters.codes, clusters.len()).into();
            }
        }
        let correlated = reported.pattern.blocks.len() < effects;
        let product = |a: usize, b: usize| match own_baselines || (a != b && correlated) {
            true => lanes::dot(&z[a], &z[b]) / sample.len() as f64,
            false => f64::from(a == b),
        };
        let covariance = Covariance::new(
            reported.pattern.clone(),
            Matrix::from_fn(effects, effects, product),
        );
        Self {
            sample,
            covariance,
            reported,
            fixed,
        }
    }

    /// All parameters, from those of the hazard and the user's starting values.
    pub fn start(&self, mut parameters: Vec<f64>, given: &Start) -> Result<Vec<f64>, FitError> {
        let Parameters {
            coefficients,
            names,
            scales,
            pattern,
        } = &self.reported;
        let names = &names[..coefficients + pattern.effects];
        parameters.resize(self.fixed + self.covariance.entries.len(), 0.0);
        let pivot = |effect: usize| self.fixed + self.covariance.pivots[effect];
        for effect in 0..pattern.effects {
            parameters[pivot(effect)] = (START_VARIANCE / pattern.effects as f64).sqrt();
        }
        for (name, value) in given.values() {
            let Some(index) = names.iter().position(|other| **other == name) else {
                return Err(FitError::Setup(format!(
                    "`start` names `{name}`, but the model has `{}`",
                    names.join("`, `")
                )));
            };
            match index.checked_sub(*coefficients) {
                None => parameters[index] = value * scales[index],
                Some(effect) => {
                    parameters[pivot(effect)] =
                        (value * scales[index] / self.covariance.unit_variance(effect)).sqrt()
                }
            }
        }
        Ok(parameters)
    }

    /// β and the entries of Σ.
    pub fn values(&self, at: &[f64]) -> Vec<f64> {
        let matrix = self.covariance.matrix(&at[self.fixed..]);
        let entries = self.reported.pattern.entries().into_iter();
        let coefficients = at[..self.reported.coefficients].iter().copied();
        coefficients
            .chain(entries.map(|entry| matrix[entry]))
            .collect()
    }

    /// Their covariance, from that of the likelihood's parameters.
    pub fn covariance_of_values(&self, at: &[f64], covariance: &Matrix) -> Matrix {
        let mut slopes = Matrix::identity(at.len(), self.reported.names.len());
        let (coefficients, count) = (self.reported.coefficients, at.len() - self.fixed);
        slopes.columns_mut(coefficients, count).fill(0.0);
        slopes
            .view_mut((self.fixed, coefficients), (count, count))
            .copy_from(&self.covariance.slopes(&at[self.fixed..]));
        slopes.tr_mul(&(covariance * &slopes))
    }

    /// β, Σ and the baseline, without standard errors.
    pub fn points(&self, hazard: &dyn HazardModel, at: &[f64], task: &Task<'_>) -> Vec<Estimate> {
        let unknown = Matrix::repeat(at.len(), at.len(), f64::NAN);
        let mut points = self.reported.points(&self.values(at));
        points.extend(hazard.estimates(at, (&unknown, &no_allowance), self.sample, task));
        points
    }
}
