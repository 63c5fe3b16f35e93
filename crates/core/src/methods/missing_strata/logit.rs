//! Multinomial logistic regression, for stratum membership and for being observed.

use super::{
    block::{BLOCK, Softmax, ZEROS, blocks, load_all, update},
    subjects::{Columns, Subjects, combination},
};
use crate::numerics::{
    lanes::{self, dot},
    linalg::{Matrix, Vector, inverse},
    newton::{Newton, Objective, Stop},
};
use crate::{
    risk_sets::add_cross_products,
    verdict::{Verdict, of_stop},
};

/// Keeps the model of being observed finite where a group is always observed, as cases often are,
/// and moves its other probabilities by about a millionth.
pub const SELECTION_RIDGE: f64 = 1e-4;

/// Added to the information about γ, so that the other parameters keep their standard errors where
/// the covariates separate the strata. An ordinary γ has a million times more.
pub const SEPARATION_RIDGE: f64 = 1e-6;

/// Whether log odds, per standard deviation of a covariate, make probabilities round to 0 or 1.
pub fn is_saturated(gammas: &[f64]) -> bool {
    gammas.iter().any(|gamma| gamma.abs() > 20.0)
}

/// A weighted multinomial logit whose first class is the reference. The coefficients come in one
/// run for each other class.
#[derive(Clone, Copy)]
pub struct Logit<'a> {
    /// The covariates, the first being ones.
    pub columns: &'a [Vec<f64>],
    /// By class, then by subject: the weight with which the subject is in the class.
    pub counts: &'a [Vec<f64>],
    /// The precision of a normal prior on each coefficient.
    pub ridge: f64,
}

/// Where the climb stopped.
pub struct LogitFit {
    pub coefficients: Vec<f64>,
    /// The inverse of the information; NaN where it has none.
    pub covariance: Matrix,
    pub stop: Stop,
}

impl LogitFit {
    /// The variance of the sum of the coefficients with these `weights`.
    pub fn variance(&self, weights: &[f64]) -> f64 {
        let weights = Vector::from_column_slice(weights);
        weights.dot(&(&self.covariance * &weights))
    }

    /// A separation is no fault: the probabilities have their limits.
    pub fn verdict(&self) -> Verdict {
        let is_separated =
            is_saturated(&self.coefficients) || matches!(self.stop, Stop::Diverged(_));
        let stop = if is_separated {
            &Stop::Converged
        } else {
            &self.stop
        };
        of_stop(
            stop,
            self.covariance.iter().all(|entry| entry.is_finite()),
            &[],
        )
    }
}

impl<'a> Logit<'a> {
    /// The stratum model, for subjects with these weights in the strata.
    pub fn of_strata(subjects: &'a Subjects, counts: &'a [Vec<f64>]) -> Self {
        Self {
            columns: &subjects.membership,
            counts,
            ridge: 0.0,
        }
    }

    pub fn size(&self) -> usize {
        (self.counts.len() - 1) * self.columns.len()
    }

    /// Climbs from `start`, or from 0.
    pub fn fit(mut self, start: Option<&[f64]>) -> LogitFit {
        let size = self.size();
        let start = start.map_or_else(|| vec![0.0; size], <[f64]>::to_vec);
        let maximum = Newton::default().maximise(&mut self, start);
        let ridge = SEPARATION_RIDGE * f64::from(maximum.stop != Stop::Converged);
        let covariance = inverse(&(maximum.information + Matrix::identity(size, size) * ridge));
        LogitFit {
            coefficients: maximum.at,
            covariance: covariance.unwrap_or_else(|| Matrix::repeat(size, size, f64::NAN)),
            stop: maximum.stop,
        }
    }

    /// By class, then by subject: the probability of the class.
    pub fn probabilities(&self, coefficients: &[f64]) -> Columns {
        let (mut softmax, mut columns) = (Softmax::new(self.counts.len()), Vec::new());
        let mut probabilities = vec![Vec::new(); self.counts.len()];
        for rows in blocks(self.columns[0].len()) {
            load_all(&mut columns, self.columns, &rows);
            softmax.evaluate(&columns, coefficients);
            for (column, strip) in probabilities.iter_mut().zip(&softmax.probabilities) {
                column.extend_from_slice(&strip[..rows.len()]);
            }
        }
        probabilities
    }

    /// By subject: its influence on the combination of the coefficients with these `weights`.
    pub fn influence(&self, fit: &LogitFit, probabilities: &Columns, weights: &[f64]) -> Vec<f64> {
        let direction = &fit.covariance * Vector::from_column_slice(weights);
        let runs = direction.as_slice().chunks(self.columns.len());
        let mut influence = vec![0.0; self.columns[0].len()];
        for (residuals, run) in residuals(self.counts, probabilities).zip(runs) {
            let predictor = combination(self.columns, run, influence.len());
            for ((sum, residual), predictor) in influence.iter_mut().zip(residuals).zip(&predictor)
            {
                *sum += residual * predictor;
            }
        }
        influence
    }

    /// By subject: its share in its own fitted values. The shares sum to the number of coefficients.
    pub fn leverages(&self, fit: &LogitFit, probabilities: &Columns) -> Vec<f64> {
        let (terms, totals) = (self.columns.len(), totals(self.counts));
        let mut leverages = vec![0.0; totals.len()];
        for (a, entries) in fit.covariance.column_iter().enumerate() {
            let (own, left) = (&probabilities[1 + a / terms], &self.columns[a % terms]);
            for (class, run) in entries.as_slice().chunks(terms).enumerate() {
                let (right, same) = (
                    combination(self.columns, run, own.len()),
                    class == a / terms,
                );
                for (i, other) in probabilities[1 + class].iter().enumerate() {
                    leverages[i] +=
                        totals[i] * own[i] * (f64::from(same) - other) * left[i] * right[i];
                }
            }
        }
        leverages
    }

    /// By subject: its influence, through this fit, on a statistic that has these `slopes` in the
    /// logarithms of the fitted `probabilities`.
    pub fn pass_on(&self, fit: &LogitFit, probabilities: &Columns, slopes: &Columns) -> Vec<f64> {
        let of_slopes = Logit {
            counts: slopes,
            ..*self
        };
        self.influence(fit, probabilities, &of_slopes.score(probabilities))
    }

    /// The score where the classes have these `probabilities`.
    pub fn score(&self, probabilities: &Columns) -> Vec<f64> {
        let mut score = Vec::new();
        for residuals in residuals(self.counts, probabilities) {
            score.extend(self.columns.iter().map(|column| dot(column, &residuals)));
        }
        score
    }
}

/// By subject: the sum over the classes.
pub fn totals(counts: &[Vec<f64>]) -> Vec<f64> {
    combination(counts, &vec![1.0; counts.len()], counts[0].len())
}

/// For each class but the first: the counts less their expectations.
fn residuals(counts: &[Vec<f64>], probabilities: &Columns) -> impl Iterator<Item = Vec<f64>> {
    let totals = totals(counts);
    let classes = counts.iter().zip(probabilities).skip(1);
    classes.map(move |(counts, probabilities)| {
        let subjects = counts.iter().zip(probabilities).zip(&totals);
        subjects
            .map(|((count, p), total)| count - total * p)
            .collect()
    })
}

impl Objective for Logit<'_> {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        let (classes, terms) = (self.counts.len(), self.columns.len());
        let (mut softmax, mut columns, mut counts) = (Softmax::new(classes), vec![], vec![]);
        let (mut weight, mut weighted) = (ZEROS, ZEROS);
        // Each class's probability times each column, and their cross-products.
        let mut spread = vec![vec![0.0; BLOCK]; if classes > 2 { at.len() } else { 0 }];
        let mut between = Matrix::zeros(spread.len(), spread.len());
        let mut loglik = -0.5 * self.ridge * dot(at, at);
        for rows in blocks(self.columns[0].len()) {
            load_all(&mut columns, self.columns, &rows);
            load_all(&mut counts, self.counts, &rows);
            softmax.evaluate(&columns, at);
            let mut total = counts[0];
            for (count, predictor) in counts.iter().zip(&softmax.predictors).skip(1) {
                update(&mut total, |i, sum| sum + count[i]);
                loglik += dot(count, predictor);
            }
            lanes::ln_in_place(&mut softmax.total);
            loglik -= dot(&total, &softmax.total) + dot(&total, &softmax.largest);
            for k in 1..classes {
                let (count, own) = (&counts[k], &softmax.probabilities[k]);
                update(&mut weight, |i, _| count[i] - total[i] * own[i]);
                for (a, column) in columns.iter().enumerate() {
                    gradient[(k - 1) * terms + a] += dot(&weight, column);
                }
                update(&mut weight, |i, _| total[i] * own[i] * (1.0 - own[i]));
                let first = (k - 1) * terms;
                for (a, left) in columns.iter().enumerate() {
                    update(&mut weighted, |i, _| weight[i] * left[i]);
                    for (b, right) in columns[..=a].iter().enumerate() {
                        information[(first + a, first + b)] += dot(&weighted, right);
                    }
                    if let Some(spread) = spread.get_mut(first + a) {
                        update(&mut weighted, |i, _| own[i] * left[i]);
                        spread.copy_from_slice(&weighted);
                    }
                }
            }
            add_cross_products(-1.0, &total, &spread, &mut between);
        }
        for row in 0..spread.len() {
            for column in 0..row - row % terms {
                information[(row, column)] += between[(row, column)];
            }
        }
        for (index, coefficient) in at.iter().enumerate() {
            gradient[index] -= self.ridge * coefficient;
            information[(index, index)] += self.ridge;
        }
        loglik
    }
}
