//! From the sieve's maximum to the root of Cox's score: equations 5 to 7 of
//! `docs/methods/sieve.md`.
//!
//! A hazard for each bin of each stratum biases β where strata are small or times are coarse. The
//! partial likelihood has neither fault, and with the posterior as weights its score has mean 0.

use super::{
    grid::ratio,
    mixture::{Mixture, Smoothing},
    readings::StrataFit,
    subjects::{Columns, product},
    weighted_score::WeightedScore,
};
use crate::{
    numerics::{
        lanes::dot,
        linalg::{Matrix, Vector, cholesky, pseudo_variances, solve},
        newton::{Newton, Stop},
    },
    risk_sets::add_cross_products,
    verdict::{Verdict, of_stop},
};

/// Newton's last step to the root, in standard errors. It is taken, and leaves about its square.
const TOLERANCE: f64 = 0.01;
/// The information of a coefficient with a larger variance, in standard units, is rounding error.
const FLAT_VARIANCE: f64 = 1e6;
/// The step is second-order, so a cell that it would move by more than this on the log scale is
/// one that is next to 0.
const LONGEST_CELL_STEP: f64 = 1.0;

pub struct CoxStep {
    /// The parameters after it.
    pub at: Vec<f64>,
    /// A of equation 7.
    rescaling: Matrix,
}

impl CoxStep {
    /// `weights` is the `posterior` at the maximum `mixture`, times any expected frailty. `solve`
    /// multiplies by the inverse of the information. Without a root, it says why.
    pub fn new(
        mixture: &Mixture<'_>,
        [posterior, weights]: [&Columns; 2],
        solve: impl FnOnce(&[f64]) -> Vec<f64>,
    ) -> Result<Self, Verdict> {
        let fit = StrataFit {
            weights,
            ..mixture.fitted()
        };
        let (names, count) = (
            &fit.subjects.sample.fixed.names,
            fit.subjects.covariates.len(),
        );
        let mut cox = WeightedScore::new(fit.subjects, posterior, weights);
        let newton = Newton {
            tolerance: TOLERANCE,
            ..Newton::default()
        };
        let root = newton.maximise(&mut cox, fit.at[..count].to_vec());
        let variances = pseudo_variances(&root.information);
        let is_flat = |&k: &usize| variances.as_ref().is_none_or(|all| all[k] > FLAT_VARIANCE);
        let stop = match Vec::from_iter((0..count).filter(is_flat)) {
            flat if flat.is_empty() => root.stop,
            flat => Stop::Diverged(flat),
        };
        let singular = || of_stop(&stop, false, names);
        let of_cox = cholesky(&root.information).filter(|_| stop == Stop::Converged);
        let of_cox = of_cox.ok_or_else(singular)?;
        let information = known_strata_information(fit, mixture.smoothing());
        let information = information.ok_or_else(singular)?;
        let gap = Vector::from_fn(count, |k, _| root.at[k] - fit.at[k]) - of_cox.solve(&cox.excess);
        let mut score = vec![0.0; fit.at.len()];
        score[..count].copy_from_slice((&information * gap).as_slice());
        let (mut at, first_cell) = (fit.at.to_vec(), fit.positions.cells().start);
        for (index, (at, step)) in at.iter_mut().zip(solve(&score)).enumerate() {
            let log_step = ratio(step, *at).clamp(-LONGEST_CELL_STEP, LONGEST_CELL_STEP);
            *at = match index < first_cell {
                true => *at + step,
                false => *at * libm::exp(log_step),
            };
        }
        let factors = cholesky(&information).zip(of_cox.l().try_inverse());
        let rescaling = factors.map(|(own, inverse)| own.l() * inverse);
        Ok(Self {
            at,
            rescaling: rescaling.ok_or_else(singular)?,
        })
    }

    /// The weights whose variance at the maximum is that of these `weights` after the step.
    pub fn rescaled(&self, weights: &[f64]) -> Vec<f64> {
        let (beta, rest) = weights.split_at(self.rescaling.nrows());
        let beta = &self.rescaling * Vector::from_column_slice(beta);
        [beta.as_slice(), rest].concat()
    }
}

/// The information about β, the cells being unknown, if the weights were the strata.
fn known_strata_information(fit: StrataFit<'_>, smoothing: Option<&Smoothing>) -> Option<Matrix> {
    let (columns, risks) = (&fit.subjects.covariates, fit.subjects.risks(fit.at));
    let mut information = Matrix::zeros(columns.len(), columns.len());
    add_cross_products(1.0, &fit.expected_events(&risks), columns, &mut information);
    information.fill_upper_triangle_with_lower_triangle();
    // By cell: its expected events, and then their sums of each covariate.
    let (mut events, mut sums) = (Vec::new(), vec![Vec::new(); columns.len()]);
    for (k, weights) in fit.weights.iter().enumerate() {
        let (risks, cells) = (product(weights, &risks), &fit.at[fit.positions.hazard(k)]);
        events.extend(product(cells, &fit.grid.exposed(&risks)));
        for (sums, x) in sums.iter_mut().zip(columns) {
            sums.extend(product(cells, &fit.grid.exposed(&product(x, &risks))));
        }
    }
    let mut means = sums.clone();
    match smoothing {
        Some(Smoothing { precision }) => {
            let factor = cholesky(&(Matrix::from_diagonal(&events.into()) + precision))?;
            means.iter_mut().for_each(|means| solve(&factor, means));
        }
        None => {
            for (mean, &events) in means
                .iter_mut()
                .flat_map(|means| means.iter_mut().zip(&events))
            {
                *mean = ratio(*mean, events);
            }
        }
    }
    let explained = |a: usize, b: usize| dot(&sums[a], &means[b]);
    Some(information - Matrix::from_fn(columns.len(), columns.len(), explained))
}
