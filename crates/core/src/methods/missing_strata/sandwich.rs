//! Variances from each subject's influence, summed by cluster where the formula has clusters.

use super::{
    positions::Positions,
    readings::Spread,
    subjects::{Columns, Subjects, product},
    weighted::WeightedCox,
};
use crate::{
    FitError, Inference,
    numerics::lanes::{dot, sum},
    risk_sets::{Leverage, SandwichCorrection},
};

pub struct Sandwich {
    /// By subject: its cluster, or itself.
    units: Vec<u32>,
    count: usize,
    inference: Inference,
    leverage: Option<Leverage>,
}

impl Sandwich {
    /// `cox` is the working model of the correction for few clusters, or for large weights.
    pub fn new(subjects: &Subjects, cox: &mut WeightedCox, inference: Inference) -> Self {
        let clusters = &subjects.sample.clusters;
        let (units, count) = match clusters.is_named() {
            true => (subjects.sorted(&clusters.codes), clusters.len()),
            false => ((0..subjects.len() as u32).collect(), subjects.len()),
        };
        let corrects = inference == Inference::SmallSample;
        Self {
            leverage: corrects.then(|| cox.leverage(&units)).flatten(),
            units,
            count,
            inference,
        }
    }

    /// That of a likelihood with this `posterior`, if the formula has clusters.
    pub fn of_clusters(
        subjects: &Subjects,
        posterior: &Columns,
        inference: Inference,
    ) -> Result<Option<Self>, FitError> {
        let is_clustered = subjects.sample.clusters.is_named();
        let cox = is_clustered.then(|| WeightedCox::new(subjects, posterior));
        Ok((cox.transpose()?).map(|mut cox| Self::new(subjects, &mut cox, inference)))
    }

    /// The spread of the sum of the parameters `at` with these `weights`, which each subject moves
    /// by its `influence`.
    pub fn spread(
        &self,
        influence: &[f64],
        weights: &[f64],
        (positions, at): (Positions, &[f64]),
        model_variance: f64,
    ) -> Spread {
        let mut loadings = vec![0.0; self.count];
        for (&unit, influence) in self.units.iter().zip(influence) {
            loadings[unit as usize] += influence;
        }
        let mut degrees = f64::INFINITY;
        if self.inference == Inference::SmallSample {
            let correction = self.correction(&loadings, weights, positions, at);
            for (loading, factor) in loadings.iter_mut().zip(correction.factors) {
                *loading *= factor;
            }
            degrees = correction.degrees;
        }
        Spread {
            loadings,
            degrees,
            model_variance,
        }
    }

    fn correction(
        &self,
        loadings: &[f64],
        weights: &[f64],
        positions: Positions,
        at: &[f64],
    ) -> SandwichCorrection {
        let alike = |factor: f64, degrees: f64| SandwichCorrection {
            factors: vec![factor; self.count],
            degrees,
        };
        let cells = (0..positions.strata).map(|k| positions.hazard(k));
        let levels: Vec<f64> =
            (cells.map(|cells| dot(&weights[cells.clone()], &at[cells]))).collect();
        let beta = &weights[positions.beta()];
        let is_of_hazards = beta.iter().chain(&levels).any(|&slope| slope != 0.0);
        match &self.leverage {
            Some(leverage) if is_of_hazards => {
                (leverage.correction(beta, &levels)).unwrap_or_else(|| alike(f64::NAN, f64::NAN))
            }
            // The working model does not know γ, which gets the correction of a mean, with
            // Satterthwaite's degrees where a few units have most of the influence.
            _ => {
                let (squares, count) = (product(loadings, loadings), self.count as f64);
                let evenness = dot(&squares, &squares) / (sum(&squares) * sum(&squares));
                let degrees = (2.0 / (evenness - 1.0 / count).max(0.0)).min(count - 1.0);
                alike((1.0 + 1.0 / degrees).sqrt(), degrees)
            }
        }
    }
}
