//! A cluster whose effects raise its hazard has more events, and so more weight. Where each has a
//! baseline of its own the likelihood cannot see that, and β leans towards those clusters however
//! many there are. This is the correction: (20) to (22) of `docs/methods/marginal.md`.

use std::collections::HashMap;

use super::{Rows, WorkingModel, centred, sums_by};
use crate::{
    numerics::{
        lanes,
        linalg::{Matrix, Vector},
    },
    risk_sets::{FollowUp, RiskSets, breslow_jumps},
    sample::Sample,
};

/// Steps of scoring for the variance of the clusters' levels, which needs few digits.
const SCORING_STEPS: usize = 5;
/// The variance of a correlation that is equally likely to be anywhere from −1 to 1.
const CORRELATION_VARIANCE: f64 = 1.0 / 3.0;

/// What to take from β, and what to add to its covariance.
pub(crate) struct SizeBias {
    pub bias: Vector,
    pub covariance: Matrix,
}

/// What the clusters' numbers of events say of their levels, against one baseline for all.
struct Levels {
    /// By cluster: the score of its level, and the variance of that.
    scores: Vec<f64>,
    precisions: Vec<f64>,
    /// A generous value for the levels' variance: its estimate plus a standard error.
    variance: f64,
}

impl Levels {
    fn new(events: &[f64], expected: &[f64]) -> Self {
        let at = |variance: f64| -> (Vec<f64>, Vec<f64>) {
            let own = |(events, expected): (&f64, &f64)| {
                let shrink = 1.0 / (1.0 + variance * expected);
                ((events - expected) * shrink, expected * shrink)
            };
            events.iter().zip(expected).map(own).unzip()
        };
        let mut variance = 0.0;
        for _ in 0..SCORING_STEPS {
            let (scores, precisions) = at(variance);
            let surplus = lanes::dot(&scores, &scores) - lanes::sum(&precisions);
            variance = (variance + surplus / lanes::dot(&precisions, &precisions)).max(0.0);
        }
        let (mut scores, precisions) = at(variance);
        let mean = lanes::sum(&scores) / lanes::sum(&precisions);
        lanes::add_scaled(&mut scores, -mean, &precisions);
        Self {
            variance: variance + (2.0 / lanes::dot(&precisions, &precisions)).sqrt(),
            scores,
            precisions,
        }
    }
}

/// Each row's cumulative hazard, by Breslow's estimator in these risk sets.
fn expected_events(rows: FollowUp<'_>, risks: &[f64]) -> Vec<f64> {
    let mut sets = RiskSets::default();
    sets.arrange(rows);
    let (risks, mut at_risk) = (sets.sorted(risks), vec![0.0; sets.times.len()]);
    sets.sum_at_risk(|row| risks[row], &mut at_risk);
    let events: Vec<f64> = sets.events.iter().map(|&count| f64::from(count)).collect();
    let mut jumps: Vec<f64> = breslow_jumps(&events, &at_risk).collect();
    let mut hazards = vec![0.0; risks.len()];
    sets.sum_while_at_risk(&mut jumps, &mut hazards);
    hazards
        .iter_mut()
        .zip(risks)
        .for_each(|(hazard, risk)| *hazard *= risk);
    sets.unsorted(&hazards)
}

/// The elasticity of the number of events in the hazard: the share of `expected` that belongs to
/// subjects who end censored. A row that starts where another of its cluster ends continues it.
fn elasticity(sample: &Sample, expected: &[f64]) -> f64 {
    let Sample {
        start,
        time,
        status,
        ..
    } = sample;
    let (mut totals, mut open) = (expected.to_vec(), vec![1.0; sample.len()]);
    lanes::add_scaled(&mut open, -1.0, status);
    let mut order: Vec<usize> = (0..start.len()).collect();
    order.sort_by_key(|&row| [start[row], time[row], status[row], expected[row]].map(f64::to_bits));
    let mut ends = HashMap::<_, Vec<usize>>::new();
    for row in order {
        let at = |time: f64| (sample.clusters.codes[row], time.to_bits());
        if let Some(before) = ends.get_mut(&at(start[row])).and_then(Vec::pop) {
            totals[row] += totals[before];
            open[before] = 0.0;
        }
        ends.entry(at(time[row])).or_default().push(row);
    }
    lanes::dot(&totals, &open) / sample.events as f64
}

impl SizeBias {
    /// At the maximum, which has `beta`, `errors` that begin with its covariance, and
    /// Σ = `root`·`root`ᵀ, all in the sample's units. `mean` is E(b | data), by a cluster's code and
    /// an effect.
    pub fn new(
        sample: &Sample,
        (beta, errors, root): (&[f64], &Matrix, &Matrix),
        mean: impl Fn(usize, usize) -> f64,
    ) -> Option<Self> {
        let (codes, count) = (&sample.clusters.codes, sample.clusters.len());
        let effects = sample.effects.len();
        let means = Matrix::from_fn(count, effects, mean);
        let mut predictor = sample.offset.clone();
        predictor.resize(sample.len(), 0.0);
        for (x, &coefficient) in sample.fixed.columns().iter().zip(beta) {
            lanes::add_scaled(&mut predictor, coefficient, x);
        }
        let expected = |predictor: &[f64], strata| {
            let mut risks = centred(predictor, &vec![1.0; sample.len()], codes, count);
            lanes::exp_in_place(&mut risks);
            let rows = FollowUp {
                strata,
                ..sample.into()
            };
            expected_events(rows, &risks)
        };
        let by_cluster = |values: &[f64]| sums_by(values.iter().copied(), codes, count);
        let levels = Levels::new(
            &by_cluster(&sample.status),
            &by_cluster(&expected(&predictor, None)),
        );
        let elasticity = elasticity(sample, &expected(&predictor, Some((codes, count))));
        for (z, means) in sample.effects.columns().iter().zip(means.column_iter()) {
            for ((predictor, z), &code) in predictor.iter_mut().zip(z).zip(codes) {
                *predictor += z * means[code as usize];
            }
        }
        let model = WorkingModel::new(&Rows {
            cluster_count: count,
            clusters: codes,
            weights: &expected(&predictor, Some((codes, count))),
            effects: sample.effects.columns(),
            columns: sample.fixed.columns(),
            strata: codes,
        });

        // (21): κ, the covariance of b with the level.
        let (by_effect, sigma) = (model.integrated(root).by_effect, root * root.transpose());
        let information = Matrix::from_fn(effects, effects, |a, b| {
            lanes::dot(by_effect[a].column(b).as_slice(), &levels.precisions)
        });
        let prior = Matrix::identity(effects, effects) / (CORRELATION_VARIANCE * levels.variance);
        let shrink = (&sigma * information + prior).try_inverse()?;
        let products = means.tr_mul(&Vector::from_vec(levels.scores));

        // (22): how the mean score of β follows κ.
        let mut drift = Matrix::zeros(beta.len(), effects);
        for lane in 0..count {
            let sums = Matrix::from_fn(effects, effects + beta.len(), |a, k| {
                by_effect[a][(lane, k)]
            });
            let unexplained =
                Matrix::identity(effects, effects) - &sigma * sums.columns(0, effects);
            drift += sums.columns(effects, beta.len()).tr_mul(&unexplained);
        }
        let slopes = errors.view((0, 0), (beta.len(), beta.len())) * drift * elasticity;
        Some(Self {
            bias: &slopes * &shrink * products,
            covariance: (&slopes * shrink * sigma * slopes.transpose()).symmetric_part(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, Formula, Frame, sample::MissingStrata};

    #[test]
    fn only_subjects_who_end_censored_could_have_more_events() {
        // A death, a censored subject, one who dies in a second row, and one censored after an event.
        let data = Frame::from(vec![
            Column::numbers("start", [0.0, 0.0, 3.0, 0.0, 0.0, 5.0]),
            Column::numbers("time", [1.0, 2.0, 4.0, 3.0, 5.0, 6.0]),
            Column::numbers("status", [1.0, 0.0, 1.0, 0.0, 1.0, 0.0]),
            Column::numbers("id", [1.0; 6]),
        ]);
        let formula: Formula = "Surv(start, time, status) ~ (1 | id)".parse().unwrap();
        let mut sample = Sample::default();
        sample
            .load(&formula.into(), &data, MissingStrata::Drop, &[])
            .unwrap();
        let expected = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0];
        assert_eq!(elasticity(&sample, &expected), (2.0 + 16.0 + 32.0) / 3.0);
    }
}
