//! A cluster whose effects raise its hazard has more events, and so more weight. Where each has a
//! baseline of its own the likelihood cannot see that, and β leans towards those clusters however
//! many there are. This is the correction: (20) to (22) of `docs/methods/marginal.md`.

use std::f64::consts::SQRT_2;

use super::{WorkingModel, centred, sums_by};
use crate::{
    numerics::{
        lanes,
        linalg::{Matrix, Vector},
        products::sums_by_group,
    },
    risk_sets::{FollowUp, RiskSets, breslow_jumps, score_variance},
    sample::{Grouping, Sample},
};

/// Steps of scoring for the clusters' levels and their variance, which need few digits.
const SCORING_STEPS: usize = 15;
/// The points of the midpoint rule over a correlation, and how many standard errors they reach.
const POINTS: u32 = 48;
const REACH: f64 = 6.0;
/// Less information than this about a covariance is rounding.
const NO_INFORMATION: f64 = 1e-9;

/// What to take from β, and what to add to its covariance.
pub(crate) struct SizeBias {
    pub bias: Vector,
    pub covariance: Matrix,
}

/// (20): the score of each cluster's level, and a generous value for the levels' standard deviation.
fn level_scores(events: &[f64], expected: &[f64]) -> (Vec<f64>, f64) {
    let [mut levels, mut scores, mut precisions] = [(); 3].map(|()| vec![0.0; events.len()]);
    let (mut mean, mut variance, mut information) = (0.0, 0.0, 0.0);
    for _ in 0..SCORING_STEPS {
        for (k, level) in levels.iter().enumerate() {
            let fitted = expected[k] * libm::exp(mean + level);
            let shrink = 1.0 / (1.0 + variance * fitted);
            scores[k] = (events[k] + fitted * (level - 1.0)) * shrink;
            precisions[k] = fitted * shrink;
        }
        let shift = lanes::sum(&scores) / lanes::sum(&precisions);
        lanes::add_scaled(&mut scores, -shift, &precisions);
        mean += shift.clamp(-1.0, 1.0);
        for (level, score) in levels.iter_mut().zip(&scores) {
            *level += (variance * score - *level).clamp(-1.0, 1.0);
        }
        information = lanes::dot(&precisions, &precisions);
        let surplus = lanes::dot(&scores, &scores) - lanes::sum(&precisions);
        variance = (variance + (surplus / information).min(1.0)).max(variance / 2.0);
    }
    (scores, (variance + (2.0 / information).sqrt()).sqrt())
}

/// The mean and the variance of a parameter that is equally likely to be anywhere within ±`bound`,
/// given its `score` and `information` at 0.
fn within_bound(bound: f64, score: f64, information: f64) -> [f64; 2] {
    let top = (score / information).clamp(-bound, bound);
    let reach = REACH / information.sqrt();
    let (from, to) = ((-bound - top).max(-reach), (bound - top).min(reach));
    let [mut mass, mut first, mut second] = [0.0; 3];
    for point in 0..POINTS {
        let away = from + (to - from) * (f64::from(point) + 0.5) / f64::from(POINTS);
        let weight = libm::exp(away * (score - information * (top + away / 2.0)));
        (mass, first, second) = (
            mass + weight,
            first + weight * away,
            second + weight * away * away,
        );
    }
    let mean = first / mass.max(f64::MIN_POSITIVE);
    [
        top + mean,
        second / mass.max(f64::MIN_POSITIVE) - mean * mean,
    ]
}

/// Breslow's estimator for some linear predictor.
struct Comparisons {
    sets: RiskSets,
    /// By row of `sets`.
    risks: Vec<f64>,
    /// By event time. Within `strata`, tied events count only for what they show.
    at_risk: Vec<f64>,
    events: Vec<f64>,
    /// By row of the sample: its cumulative hazard.
    expected: Vec<f64>,
}

impl Comparisons {
    fn new(sample: &Sample, strata: Option<&Grouping>, predictor: &[f64]) -> Self {
        let (mut sets, clusters) = (RiskSets::default(), &sample.clusters);
        sets.arrange(FollowUp {
            strata: strata.map(|strata| (&strata.codes[..], strata.len())),
            ..sample.into()
        });
        let ones = vec![1.0; sample.len()];
        let mut risks = sets.sorted(&centred(predictor, &ones, &clusters.codes, clusters.len()));
        lanes::exp_in_place(&mut risks);
        let mut at_risk = sets.sizes();
        let counted = |(&events, &rows): (&u32, &f64)| match strata {
            Some(_) if events > 1 => score_variance(rows, events) * rows / (rows - 1.0),
            _ => f64::from(events),
        };
        let events = Vec::from_iter(sets.events.iter().zip(&at_risk).map(counted));
        sets.sum_at_risk(|row| risks[row], &mut at_risk);
        let (mut jumps, mut hazards) = (Vec::from_iter(breslow_jumps(&events, &at_risk)), ones);
        sets.sum_while_at_risk(&mut jumps, &mut hazards);
        hazards
            .iter_mut()
            .zip(&risks)
            .for_each(|(hazard, risk)| *hazard *= risk);
        Self {
            expected: sets.unsorted(&hazards),
            sets,
            risks,
            at_risk,
            events,
        }
    }

    /// By event time: the mean of `column` over those at risk, times the root of the events.
    fn means(&self, column: &[f64]) -> Vec<f64> {
        let (sorted, mut sums) = (self.sets.sorted(column), self.at_risk.clone());
        self.sets
            .sum_at_risk(|row| self.risks[row] * sorted[row], &mut sums);
        for ((sum, total), &events) in sums.iter_mut().zip(&self.at_risk).zip(&self.events) {
            *sum *= events.sqrt() / total;
        }
        sums
    }
}

/// [`level_scores`] with no covariates.
pub(crate) fn cluster_levels(sample: &Sample) -> (Vec<f64>, f64) {
    let (codes, count) = (&sample.clusters.codes, sample.clusters.len());
    let by_cluster = |values: &[f64]| sums_by(values.iter().copied(), codes, count);
    let expected = Comparisons::new(sample, None, &vec![0.0; sample.len()]).expected;
    level_scores(&by_cluster(&sample.status), &by_cluster(&expected))
}

/// Each cluster's information, with its effects taken as coefficients. That of a partial likelihood
/// leaves out what lies between its risk sets, which in a small cluster is much.
fn information(sample: &Sample, strata: Option<&Grouping>, predictor: &[f64]) -> WorkingModel {
    let (codes, count) = (&sample.clusters.codes, sample.clusters.len());
    let found = Comparisons::new(sample, strata, predictor);
    let mut weights = found.expected.clone();
    if strata.is_none() {
        let [events, totals] =
            [&sample.status, &weights].map(|by_row| sums_by(by_row.iter().copied(), codes, count));
        for (weight, &code) in weights.iter_mut().zip(codes) {
            *weight =
                *weight / totals[code as usize].max(f64::MIN_POSITIVE) * events[code as usize];
        }
    }
    let products = |columns: &[Vec<f64>], codes: &[u32], weights: &[f64]| -> Vec<Matrix> {
        let others = Vec::from_iter(columns.iter().map(Vec::as_slice));
        let with = |z: &Vec<f64>| {
            let weighted = Vec::from_iter(z.iter().zip(weights).map(|(z, weight)| z * weight));
            sums_by_group(codes, count, &weighted, &others)
        };
        columns[..sample.effects.len()].iter().map(with).collect()
    };
    let columns = sample
        .effects
        .columns()
        .iter()
        .chain(sample.fixed.columns());
    let columns = Vec::from_iter(columns.map(|column| centred(column, &weights, codes, count)));
    let mut by_effect = products(&columns, codes, &weights);
    if strata.is_some() {
        let RiskSets {
            first_event, order, ..
        } = &found.sets;
        let homes = Vec::from_iter(
            first_event
                .iter()
                .map(|&row| codes[order[row as usize] as usize]),
        );
        let means = Vec::from_iter(columns.iter().map(|column| found.means(column)));
        let between = products(&means, &homes, &vec![1.0; homes.len()]);
        by_effect
            .iter_mut()
            .zip(between)
            .for_each(|(sums, between)| *sums -= between);
    }
    WorkingModel {
        by_effect,
        fixed: Matrix::zeros(sample.fixed.len(), sample.fixed.len()),
    }
}

impl SizeBias {
    /// At the maximum, which has `beta`, `errors` that begin with its covariance, and
    /// Σ = `root`·`root`ᵀ, all in the sample's units. `strata` are those of a partial likelihood.
    /// `mean` is E(b | data), by a cluster's code and an effect.
    pub fn new(
        sample: &Sample,
        strata: Option<&Grouping>,
        (beta, errors, root): (&[f64], &Matrix, &Matrix),
        mean: impl Fn(usize, usize) -> f64,
    ) -> Option<Self> {
        // With no row censored, the number of events cannot depend on the effects.
        if sample.events == sample.len() {
            return None;
        }
        let (codes, count) = (&sample.clusters.codes, sample.clusters.len());
        let (effects, mut predictor) = (sample.effects.len(), sample.offset.clone());
        predictor.resize(sample.len(), 0.0);
        for (x, &coefficient) in sample.fixed.columns().iter().zip(beta) {
            lanes::add_scaled(&mut predictor, coefficient, x);
        }
        let by_cluster = |values: &[f64]| sums_by(values.iter().copied(), codes, count);
        let expected = by_cluster(&Comparisons::new(sample, None, &predictor).expected);
        let (scores, bound) = level_scores(&by_cluster(&sample.status), &expected);
        let (scores, means) = (
            Vector::from_vec(scores),
            Matrix::from_fn(count, effects, mean),
        );
        for (z, means) in sample.effects.columns().iter().zip(means.column_iter()) {
            for ((predictor, z), &code) in predictor.iter_mut().zip(z).zip(codes) {
                *predictor += z * means[code as usize];
            }
        }
        let by_effect = information(sample, strata, &predictor)
            .integrated(root)
            .by_effect;

        // (21): how β follows κ, and the information about κ that β leaves.
        let crossed = Matrix::from_fn(beta.len(), effects, |k, a| {
            by_effect[a].column(effects + k).dot(&scores)
        });
        let slopes = errors.view((0, 0), (beta.len(), beta.len())) * &crossed;
        let squares = scores.component_mul(&scores);
        let left = Matrix::from_fn(effects, effects, |a, b| {
            by_effect[a].column(b).dot(&squares)
        }) - crossed.tr_mul(&slopes);

        // (22), along directions in which both a covariance and that information are diagonal.
        let directions = |root: &Matrix| {
            let eigen = root.tr_mul(&(&left * root)).symmetric_eigen();
            (
                root * eigen.eigenvectors,
                eigen
                    .eigenvalues
                    .map(|information| information.max(NO_INFORMATION)),
            )
        };
        let (along, informations) = directions(root);
        let slopes_along = along.tr_mul(&(&left * means.tr_mul(&scores)));
        let mean = |slope: f64, information: f64| {
            f64::from(information > NO_INFORMATION)
                * within_bound(bound, slope / information, information)[0]
        };
        let bias = &slopes * (along * slopes_along.zip_map(&informations, mean));

        // An estimate of Σ that is too small, or 0, must not make κ seem known.
        let mut generous = root * root.transpose();
        (0..effects).for_each(|a| {
            generous[(a, a)] += SQRT_2 / by_effect[a].column(a).norm().max(NO_INFORMATION)
        });
        let (along, informations) = directions(&generous.cholesky()?.unpack());
        let errors =
            informations.map(|information| within_bound(bound, 0.0, information)[1].sqrt());
        let moves = slopes * along * Matrix::from_diagonal(&errors);
        let covariance = &moves * moves.transpose();
        Some(Self { bias, covariance })
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::within_bound;

    #[test]
    fn the_bound_matters_only_where_the_data_come_near_it() {
        let half_normal = (2.0 / std::f64::consts::PI).sqrt();
        for (bound, score, information, expected) in [
            (50.0, 2.0, 4.0, [0.5, 0.25]),
            (3.0, 0.0, 1e-9, [0.0, 3.0]),
            (
                9.0,
                9.0,
                1.0,
                [9.0 - half_normal, 1.0 - half_normal * half_normal],
            ),
        ] {
            let found = within_bound(bound, score, information);
            assert_abs_diff_eq!(found[..], expected[..], epsilon = 2e-3);
        }
    }
}
