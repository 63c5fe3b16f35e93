//! Lin and Wei's robust variance, which sums the rows' influence by cluster.

use crate::{
    Inference,
    numerics::linalg::{Matrix, Vector},
    risk_sets::{Leverage, PartialLikelihood, SandwichCorrection, Solution},
    sample::Sample,
};

/// The clusters' influences add up to 0, so an estimate that rests on one cluster gets a variance
/// below this share of the model's.
const NO_VARIANCE: f64 = 1e-10;

pub(super) struct Sandwich {
    /// By cluster and coefficient: how far the cluster moves it. Without `cluster(...)`, each row
    /// is a cluster.
    pub influences: Matrix,
    /// The coefficients that are not held.
    free: Vec<usize>,
    /// The working model, unless the inference is Wald's.
    leverage: Option<Leverage>,
}

impl Sandwich {
    /// Leaves the likelihood at the solution.
    pub fn new(
        likelihood: &mut PartialLikelihood,
        solution: &Solution,
        sample: &Sample,
        inference: Inference,
    ) -> Self {
        let (clusters, size) = (&sample.clusters, sample.fixed.len());
        let residuals = likelihood.score_residuals(&solution.coefficients);
        let scores: Vec<Vector> = residuals
            .into_iter()
            .map(|by_row| totals(sample, by_row))
            .collect();
        let count = if clusters.is_named() {
            clusters.len()
        } else {
            sample.len()
        };
        let scores = Matrix::from_fn(count, size, |cluster, k| scores[k][cluster]);
        let is_held = |k: &usize| solution.limit.iter().any(|limit| limit.held.contains(k));
        let free: Vec<usize> = (0..size).filter(|k| !is_held(k)).collect();
        let leverage = (inference == Inference::SmallSample && clusters.is_named()).then(|| {
            let (sweep, mut cluster_of_row) = (&likelihood.sweep, Vec::new());
            sweep.sets.sort(&clusters.codes, &mut cluster_of_row);
            Leverage::new(
                free.iter()
                    .map(|&k| likelihood.columns()[k].clone())
                    .collect(),
                [sweep.expected(), sweep.weights()],
                sweep.sets.strata.iter().map(|stratum| stratum.rows.clone()),
                cluster_of_row,
            )
        });
        Self {
            influences: scores * &solution.covariance,
            free,
            leverage: leverage.flatten(),
        }
    }

    /// Corrects the clusters' `influence` on an estimate, and gives its degrees of freedom. The
    /// derivatives are those that [`Leverage::correction`] takes. Without enough clusters, all
    /// become NaN.
    pub fn correct(&self, influence: &mut [f64], by_coefficient: &[f64], by_level: &[f64]) -> f64 {
        let Some(leverage) = &self.leverage else {
            return f64::INFINITY;
        };
        let by_free: Vec<f64> = self.free.iter().map(|&k| by_coefficient[k]).collect();
        let Some(SandwichCorrection { factors, degrees }) = leverage.correction(&by_free, by_level)
        else {
            influence.fill(f64::NAN);
            return f64::NAN;
        };
        influence
            .iter_mut()
            .zip(factors)
            .for_each(|(value, factor)| *value *= factor);
        degrees
    }

    /// The coefficients' covariance and degrees of freedom. One on which too few clusters bear has
    /// a variance of NaN.
    pub fn covariance(&self, model: &Matrix) -> (Matrix, Vec<f64>) {
        let (mut influences, size) = (self.influences.clone(), model.nrows());
        let columns = influences
            .as_mut_slice()
            .chunks_mut(self.influences.nrows());
        let correct = |(k, influence): (usize, &mut [f64])| {
            if influence.iter().map(|value| value * value).sum::<f64>()
                < NO_VARIANCE * model[(k, k)]
            {
                influence.fill(f64::NAN);
            }
            self.correct(
                influence,
                &(0..size).map(|j| f64::from(j == k)).collect::<Vec<_>>(),
                &[],
            )
        };
        let degrees = columns.enumerate().map(correct).collect();
        (influences.tr_mul(&influences), degrees)
    }
}

/// The totals by cluster of values that are in the sample's order.
pub(super) fn totals(sample: &Sample, by_row: Vec<f64>) -> Vector {
    if !sample.clusters.is_named() {
        return by_row.into();
    }
    let mut totals = Vector::zeros(sample.clusters.len());
    // A cluster's rows tend to be neighbours, whose sum can stay in a register.
    let (mut last, mut sum) = (0, 0.0);
    for (&cluster, value) in sample.clusters.codes.iter().zip(by_row) {
        if cluster as usize != last {
            totals[last] = sum;
            (last, sum) = (cluster as usize, totals[cluster as usize]);
        }
        sum += value;
    }
    totals[last] = sum;
    totals
}
