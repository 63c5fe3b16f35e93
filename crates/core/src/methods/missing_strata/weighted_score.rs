//! Cox's partial likelihood with each subject in every stratum, by a weight: equation 5 of
//! `docs/methods/sieve.md`.
//!
//! [`WeightedCox`](super::weighted::WeightedCox) has the same likelihood, on a row for each subject
//! and stratum. This sums over the subjects as they stand, in a third of the time and memory.

use std::ops::Range;

use super::{
    subjects::{Columns, Subjects},
    weighted::LIGHTEST,
};
use crate::{
    Ties,
    numerics::{
        lanes::{self, dot},
        linalg::{Matrix, Vector},
        newton::Objective,
    },
    risk_sets::add_cross_products,
    vectorised,
};

/// Keeps a risk set that no subject of the stratum is in from dividing by 0.
const NOBODY: f64 = 1e-150;

pub struct WeightedScore<'a> {
    subjects: &'a Subjects,
    /// By stratum, then by subject: Q, and Q times any expected frailty.
    shares: &'a Columns,
    weights: &'a Columns,
    /// What the score, as last evaluated, loses when each event counts whole in its own risk set,
    /// as it would if it were in that stratum. It matters where risk sets are small.
    pub excess: Vector,
}

/// One stratum's subjects who leave together.
struct Tie {
    subjects: Range<usize>,
    /// Those with an event. The j-th of d stands for Efron's j-th step, which leaves out the second
    /// number, j/d, of the events' risk.
    steps: Vec<(usize, f64)>,
}

impl Tie {
    fn total(&self, values: &[f64]) -> f64 {
        self.steps.iter().map(|&(i, _)| values[i]).sum()
    }
}

/// Gives each of a tie's events their mean.
fn level_out(ties: &[Tie], values: &mut [f64]) {
    for tie in ties {
        let mean = tie.total(values) / tie.steps.len() as f64;
        tie.steps.iter().for_each(|&(i, _)| values[i] = mean);
    }
}

/// Replaces each event's value by the sum over its risk set.
fn sum_at_risk(ties: &[Tie], values: &mut [f64]) {
    let tied: Vec<f64> = ties.iter().map(|tie| tie.total(values)).collect();
    let mut later = 0.0;
    for value in values.iter_mut().rev() {
        later += *value;
        *value = later;
    }
    for (tie, tied) in ties.iter().zip(tied) {
        let all = values[tie.subjects.start];
        (tie.steps.iter()).for_each(|&(i, out)| values[i] = all - out * tied);
    }
}

/// Replaces each subject's value by the sum over the events whose risk sets it is in.
fn sum_while_at_risk(ties: &[Tie], values: &mut [f64]) {
    let spared = |tie: &Tie| tie.steps.iter().map(|&(i, out)| out * values[i]).sum();
    let spared: Vec<f64> = ties.iter().map(spared).collect();
    let mut earlier = 0.0;
    for value in values.iter_mut() {
        earlier += *value;
        *value = earlier;
    }
    for (tie, spared) in ties.iter().zip(spared) {
        let all = values[tie.subjects.end - 1];
        values[tie.subjects.clone()].fill(all);
        tie.steps.iter().for_each(|&(i, _)| values[i] -= spared);
    }
}

/// Replaces each entry by `value` of it and of the same entry of `left` and `right`.
#[inline(always)]
fn merge(entries: &mut [f64], left: &[f64], right: &[f64], value: impl Fn(f64, f64, f64) -> f64) {
    vectorised!(_simd => for ((entry, &left), &right) in entries.iter_mut().zip(left).zip(right) {
        *entry = value(*entry, left, right);
    });
}

impl<'a> WeightedScore<'a> {
    pub fn new(subjects: &'a Subjects, shares: &'a Columns, weights: &'a Columns) -> Self {
        Self {
            subjects,
            shares,
            weights,
            excess: Vector::zeros(subjects.covariates.len()),
        }
    }

    fn ties(&self, shares: &[f64]) -> Vec<Tie> {
        let subjects = self.subjects;
        let tie = |run: &Range<usize>| {
            let events = (run.clone()).filter(|&i| subjects.event[i] * shares[i] > LIGHTEST);
            let count = events.clone().count() as f64;
            let share = f64::from(subjects.ties == Ties::Efron) / count;
            Tie {
                subjects: run.clone(),
                steps: (0..)
                    .zip(events)
                    .map(|(j, i)| (i, f64::from(j) * share))
                    .collect(),
            }
        };
        subjects.tied_runs.iter().map(tie).collect()
    }
}

impl Objective for WeightedScore<'_> {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        let (subjects, risks) = (self.subjects, self.subjects.risks(at));
        let (x, event) = (&subjects.covariates, &subjects.event);
        let [mut steps, mut totals, mut work] = [(); 3].map(|()| vec![0.0; subjects.len()]);
        let mut means = vec![work.clone(); x.len()];
        let mut loglik = 0.0;
        for ((slope, x), beta) in gradient.iter_mut().zip(x).zip(at) {
            *slope = dot(x, event);
            loglik += beta * *slope;
        }
        self.excess.fill(0.0);
        for (shares, weights) in self.shares.iter().zip(self.weights) {
            let ties = self.ties(shares);
            merge(&mut steps, shares, event, |_, share, event| share * event);
            level_out(&ties, &mut steps);
            merge(&mut totals, weights, &risks, |_, weight, risk| {
                weight * risk + NOBODY
            });
            for (means, x) in means.iter_mut().zip(x) {
                merge(means, &totals, x, |_, risk, x| risk * x);
                sum_at_risk(&ties, means);
            }
            sum_at_risk(&ties, &mut totals);
            work.copy_from_slice(&totals);
            lanes::ln_in_place(&mut work);
            loglik -= dot(&steps, &work);

            merge(&mut work, &steps, &totals, |_, events, total| {
                events / total
            });
            sum_while_at_risk(&ties, &mut work);
            merge(&mut work, weights, &risks, |hazard, weight, risk| {
                hazard * weight * risk
            });
            for (a, means) in means.iter_mut().enumerate() {
                gradient[a] -= dot(&work, &x[a]);
                merge(means, &totals, &totals, |sum, total, _| sum / total);
            }
            add_cross_products(1.0, &work, x, information);
            add_cross_products(-1.0, &steps, &means, information);

            level_out(&ties, &mut totals);
            merge(&mut work, weights, &risks, |_, weight, risk| weight * risk);
            merge(&mut work, shares, event, |risk, share, event| {
                event * risk * (1.0 - share)
            });
            merge(&mut work, shares, &totals, |rest, share, total| {
                share * rest / (share * total + rest + NOBODY)
            });
            for ((excess, x), means) in self.excess.iter_mut().zip(x).zip(&mut means) {
                level_out(&ties, means);
                *excess += dot(&work, x) - dot(&work, means);
            }
        }
        loglik
    }
}
