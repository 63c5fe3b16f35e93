//! One centre's partial likelihood, and the estimates that it gives. Everything here is in the
//! sample's units. Equations are those of `docs/methods/two-stage.md`.

use super::{TwoStage, TwoStageEstimator, pooling::Study};
use crate::{
    Status,
    numerics::{
        lanes::dot,
        linalg::{Matrix, Vector, cholesky, inverse},
        newton::Objective,
    },
    risk_sets::{FollowUp, Hidden, PartialLikelihood, Ties, predict},
    sample::Sample,
};

/// Added to the information, as a share of its largest entry, so that it has an inverse.
const RIDGE: f64 = 1e-9;
/// A coefficient that owes more than this share of its information to the ridge has no estimate.
const OWED_TO_RIDGE: f64 = 1e-3;
/// No coefficient moves further in one pass.
const LONGEST_STEP: f64 = 0.5;

/// Loading reuses the memory.
#[derive(Default)]
pub(super) struct Centre {
    pub position: usize,
    likelihood: PartialLikelihood,
    /// The share of its information that ties do not hide. The columns are multiplied by it, and the
    /// log-likelihood is to be divided by it.
    kept: f64,
    /// θ̃, where the likelihood was last evaluated.
    at: Vec<f64>,
    /// U*, I and its inverse there.
    score: Vector,
    information: Matrix,
    covariance: Matrix,
}

impl Centre {
    /// Takes these `rows`, among which there is an event.
    pub fn load(&mut self, position: usize, sample: &Sample, rows: &[usize], settings: TwoStage) {
        fn gather<T: Copy>(all: &[T], rows: &[usize]) -> Vec<T> {
            let own = rows.iter().filter(|_| !all.is_empty());
            own.map(|&row| all[row]).collect()
        }
        let [start, time, event] =
            [&sample.start, &sample.time, &sample.status].map(|all| gather(all, rows));
        let mut strata = gather(&sample.strata.codes, rows);
        let mut present = strata.clone();
        present.sort_unstable();
        present.dedup();
        for code in &mut strata {
            *code = present.partition_point(|other| other < code) as u32;
        }
        // About its first value, a column that is constant here is exactly 0.
        let shifted = |all: &Vec<f64>| rows.iter().map(|&row| all[row] - all[rows[0]]).collect();
        let mut columns: Vec<Vec<f64>> = sample.fixed.columns().iter().map(shifted).collect();
        let follow_up = FollowUp {
            start: (!start.is_empty()).then_some(&start),
            time: &time,
            event: &event,
            strata: (present.len() > 1).then_some((&strata, present.len())),
        };
        let TwoStage { ties, estimator } = settings;
        self.likelihood.load(follow_up, &columns, None, ties);
        (self.position, self.at, self.kept) = (position, vec![0.0; columns.len()], 1.0);
        let sets = &self.likelihood.sweep.sets;
        if estimator == TwoStageEstimator::BiasReduced && ties == Ties::Efron && sets.tied_events()
        {
            self.kept = Hidden::of(sets).kept();
            columns.iter_mut().flatten().for_each(|x| *x *= self.kept);
            self.likelihood.load(follow_up, &columns, None, ties);
        }
    }

    fn study(&self, estimate: f64, variance: f64) -> Study {
        Study {
            centre: self.position,
            estimate,
            variance,
            bias: 0.0,
        }
    }

    /// Adds its Cox estimates, where they are finite, to each coefficient's `studies`.
    pub fn add_own_estimates(&mut self, names: &[String], studies: &mut [Vec<Study>]) {
        let solution = self.likelihood.maximise_to_limit(names, |_, _, _| {});
        for (k, studies) in studies.iter_mut().enumerate() {
            let is_finite = (solution.limit.as_ref()).is_none_or(|at| at.non_finite(k).is_none());
            let variance = solution.covariance[(k, k)];
            if is_finite && solution.status == Status::Converged && variance > 0.0 {
                studies.push(self.study(solution.coefficients[k], variance));
            }
        }
    }

    fn combination(&self, factors: &[f64]) -> Vec<f64> {
        let mut column = vec![0.0; self.likelihood.sweep.sets.rows()];
        predict(self.likelihood.columns(), factors, &mut column);
        column
    }

    /// A factor L of P = LL′, for effects with these standard deviations.
    fn posterior_root(&self, spreads: &Vector) -> Option<Matrix> {
        let (size, spreads) = (spreads.len(), Matrix::from_diagonal(spreads));
        let precision = Matrix::identity(size, size) + &spreads * &self.information * &spreads;
        let root = cholesky(&precision)?.l().solve_lower_triangular(&spreads)?;
        Some(root.transpose())
    }

    /// Adds the estimates (6) that it has, for effects with these standard deviations.
    pub fn add_stepped_estimates(&mut self, spreads: &Vector, studies: &mut [Vec<Study>]) {
        let size = self.at.len();
        (self.score, self.information) = (Vector::zeros(size), Matrix::zeros(size, size));
        (self.likelihood).evaluate(&self.at, &mut self.score, &mut self.information);
        self.information.fill_upper_triangle_with_lower_triangle();
        self.score /= self.kept;
        self.information /= self.kept;
        let ridge = RIDGE * (1.0 + self.information.amax());
        let covariance = inverse(&(&self.information + Matrix::identity(size, size) * ridge));
        let Some((covariance, root)) = covariance.zip(self.posterior_root(spreads)) else {
            return;
        };
        for direction in root.as_slice().chunks(size) {
            let column = self.combination(direction);
            let slopes = self.likelihood.sweep.information_slopes(&column);
            for (score, column) in self.score.iter_mut().zip(self.likelihood.columns()) {
                *score += dot(&slopes, column) / (2.0 * self.kept);
            }
        }
        let step = &covariance * &self.score;
        for (k, studies) in studies.iter_mut().enumerate() {
            if covariance[(k, k)] * ridge < OWED_TO_RIDGE {
                studies.push(self.study(self.at[k] + step[k], covariance[(k, k)]));
            }
        }
        self.covariance = covariance;
    }

    /// Moves θ̃ towards its prediction from effects with this law, and says how far.
    pub fn predict(&mut self, means: &Vector, spreads: &Vector) -> f64 {
        let Some(root) = self.posterior_root(spreads) else {
            return f64::INFINITY;
        };
        let gap = Vector::from_column_slice(&self.at) - means;
        let step = &root * root.tr_mul(&(&self.score + &self.information * &gap)) - gap;
        let fraction = (LONGEST_STEP / step.amax()).min(1.0);
        for (at, step) in self.at.iter_mut().zip(&step) {
            *at += fraction * step;
        }
        step.amax()
    }

    /// Of a coefficient's last stepped estimate: b of (8), and the bias (7) that it owes to the
    /// other coefficients' scores.
    pub fn biases(&self, coefficient: usize) -> [f64; 2] {
        let column = self.covariance.column(coefficient);
        let own = self.combination(column.clone_owned().as_slice());
        let slopes = self.likelihood.sweep.information_slopes(&own);
        let root = cholesky(&self.covariance).filter(|_| self.at.len() > 1);
        let others = root.map_or(0.0, |root| {
            let part = |u: &[f64]| self.depletion(&own, &self.combination(u));
            let whole: f64 = root.l().as_slice().chunks(self.at.len()).map(part).sum();
            whole - self.depletion(&own, &own) / column[coefficient]
        });
        [
            dot(&slopes, &self.likelihood.columns()[coefficient]) / self.kept,
            others / (self.kept * self.kept),
        ]
    }

    /// C(z, u) of (7).
    fn depletion(&self, z: &[f64], u: &[f64]) -> f64 {
        let (sets, risk) = (&self.likelihood.sweep.sets, self.likelihood.sweep.risk());
        // By event time: the sums over those at risk of `weight` times 1, z, u and zu.
        let moments = |weight: &dyn Fn(usize) -> f64| {
            let weights = Vec::from_iter((0..risk.len()).map(weight));
            [0, 1, 2, 3].map(|k| {
                let mut sums = vec![0.0; sets.times.len()];
                let term = |row: usize| weights[row] * [1.0, z[row], u[row], z[row] * u[row]][k];
                sets.sum_at_risk(term, &mut sums);
                sums
            })
        };
        let plain = moments(&|row| risk[row]);
        // Just before each event time: Λ, and the integral of ū dΛ.
        let mut before = vec![[0.0; 2]];
        for (t, total) in plain[0].iter().enumerate() {
            let ([hazard, drift], jump) = (before[t], f64::from(sets.events[t]) / total);
            before.push([hazard + jump, drift + jump * plain[2][t] / total]);
        }
        let at_entry = |row: usize| {
            let [hazard, drift] = before[sets.entry[row] as usize];
            u[row] * hazard - drift
        };
        let squared = moments(&|row| risk[row] * risk[row]);
        let with_u = moments(&|row| risk[row] * risk[row] * u[row]);
        let entered = moments(&|row| risk[row] * risk[row] * at_entry(row));
        let term = |t: usize| {
            let [hazard, drift] = before[t];
            let [z, u, zu] = [1, 2, 3].map(|k| plain[k][t] / plain[0][t]);
            let sum = |k: usize| hazard * with_u[k][t] - drift * squared[k][t] - entered[k][t];
            (before[t + 1][0] - hazard)
                * (sum(3) - z * sum(2) - u * sum(1) + (2.0 * z * u - zu) * sum(0))
        };
        (0..sets.times.len()).map(term).sum()
    }
}
