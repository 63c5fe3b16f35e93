//! The partial likelihood as a function of each row's linear predictor.
//!
//! The log-likelihood is Σ δ η − Σ ν log S, where the second sum has one *step* per event time,
//! with ν the events then and S the total risk. Efron's rule splits a time with d events into d
//! steps, the j-th of which leaves out j/d of each of those events' risk. Steps are numbered like
//! the event times, and the further ones of Efron's rule come after them all, so untied data pay
//! nothing for it.
//!
//! With μ a row's expected events and v̄ a step's risk-weighted mean of v, the score of a column v
//! is Σ (δ − μ) v and its information is Σ μ v² − Σ ν v̄².

mod hazard;
mod shares;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    FollowUp, RiskSets,
    kernels::{add_cross_products, log_of_product, multiply},
};
use crate::{
    numerics::{lanes, linalg::Matrix},
    vectorised,
};

/// How events at the same time share their risk set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ties {
    /// Tied events leave the risk set a little at a time.
    #[default]
    Efron,
    /// Every tied event sees the whole risk set.
    Breslow,
}

/// The risk sets of one data set, and their sums at the last linear predictor.
///
/// Every slice with one value per row is in the order of [`RiskSets`].
#[derive(Clone, Debug, Default)]
pub struct Sweep {
    /// The rows and their event times.
    pub sets: RiskSets,
    /// By row: the case weight, or nothing if all are 1.
    weights: Vec<f64>,
    /// By row: δ, times the case weight.
    observed: Vec<f64>,
    /// By row: exp(η), times the case weight.
    risk: Vec<f64>,
    /// By row: μ.
    expected: Vec<f64>,
    /// The event times that Efron's rule splits.
    split_times: Vec<usize>,
    /// By step: ν.
    step_events: Vec<f64>,
    /// Whether every ν is 1.
    unit_steps: bool,
    /// By step: 1 / S.
    reciprocal: Vec<f64>,
    by_step: Vec<f64>,
    means: Vec<Vec<f64>>,
}

/// The share of the tied events' risk that each further step of Efron's rule leaves out.
fn shares_left_out(events: usize) -> impl Iterator<Item = f64> {
    let share = 1.0 / events as f64;
    (1..events as u32).map(move |gone| f64::from(gone) * share)
}

impl Sweep {
    /// Takes a data set. Case weights are positive and in the caller's order.
    pub fn arrange(&mut self, data: FollowUp<'_>, weights: Option<&[f64]>, ties: Ties) {
        let sets = &mut self.sets;
        sets.arrange(data);
        self.observed.clone_from(&sets.event);
        self.weights.clear();
        self.step_events.clear();
        if let Some(weights) = weights {
            sets.sort(weights, &mut self.weights);
            multiply(&mut self.observed, &self.weights);
            let events = |time| self.observed[sets.event_rows(time)].iter().sum::<f64>();
            self.step_events.extend((0..sets.times.len()).map(events));
        } else {
            self.step_events
                .extend(sets.events.iter().map(|&events| f64::from(events)));
        }
        self.split_times.clear();
        if ties == Ties::Efron && sets.tied_events() {
            for (time, &events) in sets
                .events
                .iter()
                .enumerate()
                .filter(|(_, events)| **events > 1)
            {
                self.split_times.push(time);
                self.step_events[time] /= f64::from(events);
                let steps = self.step_events.len() + events as usize - 1;
                self.step_events.resize(steps, self.step_events[time]);
            }
        }
        self.unit_steps = weights.is_none() && (ties == Ties::Efron || !sets.tied_events());
        for by_row in [&mut self.risk, &mut self.expected] {
            by_row.resize(sets.rows(), 0.0);
        }
        for by_step in [&mut self.reciprocal, &mut self.by_step] {
            by_step.resize(self.step_events.len(), 0.0);
        }
    }

    /// The log partial likelihood at the linear predictor that `predict` writes. The other
    /// methods then refer to that predictor.
    pub fn evaluate(&mut self, predict: impl FnOnce(&mut [f64])) -> f64 {
        predict(&mut self.risk);
        let numerators = lanes::dot(&self.observed, &self.risk);
        // Every fit starts at 0.
        if self.risk.iter().all(|&predictor| predictor == 0.0) {
            self.risk.fill(1.0);
        } else {
            lanes::exp_in_place(&mut self.risk);
        }
        multiply(&mut self.risk, &self.weights);
        let risk = &self.risk[..];
        sum_by_step(
            &self.sets,
            &self.split_times,
            |row| risk[row],
            &mut self.reciprocal,
        );
        let denominators = self
            .unit_steps
            .then(|| log_of_product(&self.reciprocal))
            .flatten()
            .unwrap_or_else(|| {
                self.by_step.copy_from_slice(&self.reciprocal);
                lanes::ln_in_place(&mut self.by_step);
                lanes::dot(&self.step_events, &self.by_step)
            });

        let steps = self
            .reciprocal
            .iter_mut()
            .zip(&mut self.by_step)
            .zip(&self.step_events);
        vectorised!(_simd => for ((total, jump), events) in steps {
            *total = 1.0 / *total;
            *jump = events * *total;
        });
        sum_by_row(
            &self.sets,
            &self.split_times,
            &mut self.by_step,
            &mut self.expected,
        );
        multiply(&mut self.expected, &self.risk);
        numerators - denominators
    }

    /// By row: the case weight, or nothing if all are 1.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// By row: exp(η), times the case weight.
    pub fn risk(&self) -> &[f64] {
        &self.risk
    }

    /// By row: the expected events, times the case weight.
    pub fn expected(&self) -> &[f64] {
        &self.expected
    }

    /// By row: observed less expected events, which is the score of the row's linear predictor.
    pub fn residuals(&self) -> Vec<f64> {
        let rows = self.observed.iter().zip(&self.expected);
        rows.map(|(observed, expected)| observed - expected)
            .collect()
    }

    /// The score of a column's coefficient.
    pub fn score(&self, column: &[f64]) -> f64 {
        lanes::dot(&self.observed, column) - lanes::dot(&self.expected, column)
    }

    /// Adds the information of these columns' coefficients to the lower triangle of `information`.
    pub fn add_information(&mut self, columns: &[Vec<f64>], information: &mut Matrix) {
        let mut means = std::mem::take(&mut self.means);
        means.resize_with(columns.len(), Vec::new);
        for (column, means) in columns.iter().zip(&mut means) {
            self.step_means(column, means);
        }
        add_cross_products(1.0, &self.expected, columns, information);
        add_cross_products(-1.0, &self.step_events, &means, information);
        self.means = means;
    }

    /// The information of the rows' linear predictors, times `column`.
    pub fn information_times(&self, column: &[f64]) -> Vec<f64> {
        let mut means = Vec::new();
        self.step_means(column, &mut means);
        self.deviations(column, means)
    }

    /// By row: its expected events at each step, times the column's distance from its mean there.
    fn deviations(&self, column: &[f64], means: Vec<f64>) -> Vec<f64> {
        let mut by_row = self.hazard_weighted_by(means);
        let rows = by_row
            .iter_mut()
            .zip(column)
            .zip(&self.expected)
            .zip(&self.risk);
        for (((sum, value), expected), risk) in rows {
            *sum = expected * value - risk * *sum;
        }
        by_row
    }

    /// By row: the derivative, in its linear predictor, of the information of a column's coefficient.
    pub fn information_slopes(&self, column: &[f64]) -> Vec<f64> {
        let (mut means, mut squares) = (Vec::new(), column.to_vec());
        self.step_means(column, &mut means);
        multiply(&mut squares, column);
        let of_squared = self.hazard_weighted_by(means.iter().map(|mean| mean * mean).collect());
        let (of_means, mut slopes) = (
            self.hazard_weighted_by(means),
            self.information_times(&squares),
        );
        for (row, slope) in slopes.iter_mut().enumerate() {
            *slope -= 2.0 * self.risk[row] * (column[row] * of_means[row] - of_squared[row]);
        }
        slopes
    }

    /// By row: the sum of ν / S² over its steps. And for each time that Efron's rule splits, what
    /// must be added to that for a pair of its events.
    pub(super) fn squared_hazard(&self) -> (Vec<f64>, Vec<(usize, f64)>) {
        let mut further = self
            .step_events
            .iter()
            .zip(&self.reciprocal)
            .skip(self.sets.times.len());
        let of_pair = |&time: &usize| {
            let steps = shares_left_out(self.sets.events[time] as usize).zip(&mut further);
            (
                time,
                steps
                    .map(|(out, (events, reciprocal))| {
                        out * (out - 1.0) * events * reciprocal * reciprocal
                    })
                    .sum(),
            )
        };
        (
            self.hazard_weighted_by(self.reciprocal.clone()),
            self.split_times.iter().map(of_pair).collect(),
        )
    }

    /// By row: its cumulative hazard at a linear predictor of 0, with each step's part of it
    /// multiplied by that step's value.
    fn hazard_weighted_by(&self, mut by_step: Vec<f64>) -> Vec<f64> {
        let mut by_row = vec![0.0; self.risk.len()];
        multiply(&mut by_step, &self.reciprocal);
        multiply(&mut by_step, &self.step_events);
        sum_by_row(&self.sets, &self.split_times, &mut by_step, &mut by_row);
        by_row
    }

    /// By event time: the mean of its steps' values.
    fn mean_by_time(&self, mut by_step: Vec<f64>) -> Vec<f64> {
        let (means, mut further) = by_step.split_at_mut(self.sets.times.len());
        for &time in &self.split_times {
            let events = self.sets.events[time];
            let (steps, later) = further.split_at_mut(events as usize - 1);
            means[time] = (means[time] + lanes::sum(steps)) / f64::from(events);
            further = later;
        }
        by_step.truncate(self.sets.times.len());
        by_step
    }

    /// By row: its contribution to the score of a column's coefficient, times the case weight.
    pub fn score_residuals(&self, column: &[f64]) -> Vec<f64> {
        let mut means = Vec::new();
        self.step_means(column, &mut means);
        let mut residuals = self.deviations(column, means.clone());
        let means = self.mean_by_time(means);
        let rows = self.sets.exit.iter().zip(&self.observed).zip(column);
        for (residual, ((exit, observed), value)) in residuals.iter_mut().zip(rows) {
            // A row that leaves before the first event time has none, and no event to weigh it by.
            let mean = means[exit.saturating_sub(1) as usize];
            *residual = observed * (value - mean) - *residual;
        }
        residuals
    }

    fn step_means(&self, column: &[f64], means: &mut Vec<f64>) {
        means.resize(self.step_events.len(), 0.0);
        let (risk, column) = (&self.risk[..], &column[..self.risk.len()]);
        sum_by_step(
            &self.sets,
            &self.split_times,
            |row| risk[row] * column[row],
            means,
        );
        multiply(means, &self.reciprocal);
    }
}

/// For each step, the sum of `value(row)` over the rows that count in it.
#[inline(always)]
fn sum_by_step(
    sets: &RiskSets,
    split_times: &[usize],
    value: impl Fn(usize) -> f64,
    by_step: &mut [f64],
) {
    let (by_time, further) = by_step.split_at_mut(sets.times.len());
    sets.sum_at_risk(&value, by_time);
    let mut further = further.iter_mut();
    for &time in split_times {
        let rows = sets.event_rows(time);
        let tied: f64 = rows.clone().map(&value).sum();
        for (left_out, sum) in shares_left_out(rows.len()).zip(&mut further) {
            *sum = by_time[time] - left_out * tied;
        }
    }
}

/// For each row, the sum of `by_step`, which is overwritten, over the steps in which it counts.
fn sum_by_row(sets: &RiskSets, split_times: &[usize], by_step: &mut [f64], by_row: &mut [f64]) {
    let (by_time, further) = by_step.split_at_mut(sets.times.len());
    let mut steps = further.iter();
    for &time in split_times {
        by_time[time] += steps
            .by_ref()
            .take(sets.events[time] as usize - 1)
            .sum::<f64>();
    }
    sets.sum_while_at_risk(by_time, by_row);
    let mut steps = further.iter();
    for &time in split_times {
        let rows = sets.event_rows(time);
        let shares = shares_left_out(rows.len()).zip(&mut steps);
        let spared: f64 = shares.map(|(left_out, value)| left_out * value).sum();
        by_row[rows].iter_mut().for_each(|sum| *sum -= spared);
    }
}
