//! Models that give each cluster a baseline of its own, beside a random slope.
//!
//! The full likelihood then has parameters in proportion to the clusters, and its Σ is far too
//! small. "A baseline for each cluster" in `docs/methods/marginal.md` has the remedies.

use super::{
    covariance::Covariance,
    layout::Layout,
    likelihood::{CONCAVE_TOLERANCE, Likelihood, Problem},
    solution::Solution,
};
use crate::{
    Baseline, FitError, Model,
    effects::{SizeBias, centred, lies_within},
    numerics::linalg::{Matrix, cholesky},
    risk_sets::{FollowUp, RiskSets},
    sample::{Covariates, Grouping, Sample},
};

/// A cluster that expects fewer events than this has had its level held at −∞, and has no column.
const NO_EXPOSURE: f64 = 1e-4;

/// The levels start near their best, and Newton's method needs about three steps.
const MOST_STEPS: usize = 30;

/// What each cluster has of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OwnBaseline {
    /// An unspecified baseline, which the partial likelihood does without.
    Jumps,
    /// A level, from a factor or a parametric baseline, which centring parts from the slopes.
    Level,
}

pub(super) fn is_constant_within(groups: &Grouping, values: &[f64]) -> bool {
    let mut firsts = vec![None; groups.len()];
    let is_first =
        |(&code, &value): (&u32, &f64)| *firsts[code as usize].get_or_insert(value) == value;
    groups.codes.iter().zip(values).all(is_first)
}

/// Whether most events have another row of their stratum at risk.
fn are_at_risk_together(sample: &Sample, strata: &Grouping) -> bool {
    let mut sets = RiskSets::default();
    sets.arrange(FollowUp {
        strata: Some((&strata.codes, strata.len())),
        ..sample.into()
    });
    let at_risk = sets.sizes();
    2 * at_risk.iter().filter(|&&rows| rows > 1.0).count() > at_risk.len()
}

fn has_own_strata(sample: &Sample, clusters: &Grouping) -> bool {
    let strata = &sample.strata;
    strata.len() > 1 && lies_within(&strata.codes, strata.len(), &clusters.codes)
}

/// Refuses one of these clusters' `effects` if a level for each of the `groups` would absorb it.
fn refuse_absorbed(
    clusters: &Grouping,
    effects: &Covariates,
    groups: &Grouping,
) -> Result<(), FitError> {
    let Some(absorbed) = effects
        .columns()
        .iter()
        .position(|z| is_constant_within(groups, z))
    else {
        return Ok(());
    };
    let cluster = clusters.name();
    Err(FitError::Data(format!(
        "each `{cluster}` has a baseline of its own, which absorbs the random effect `{}`; remove that effect, as in `(0 + x | {cluster})`, or let the clusters share a baseline",
        effects.names[absorbed]
    )))
}

/// Of several groupings, the first whose clusters have strata of their own.
pub(super) struct OwnTerm {
    term: usize,
    strata: Grouping,
}

impl OwnTerm {
    /// Refuses an effect that those strata would absorb.
    pub fn of(sample: &Sample) -> Result<Option<Self>, FitError> {
        let mut first = None;
        let terms = sample.random_terms().enumerate();
        for (term, (clusters, effects)) in terms.filter(|_| !sample.further_terms.is_empty()) {
            if has_own_strata(sample, clusters) {
                refuse_absorbed(clusters, effects, &sample.strata)?;
                first.get_or_insert(term);
            }
        }
        Ok(first.map(|term| Self {
            term,
            strata: sample.strata.clone(),
        }))
    }

    /// As for that grouping alone, with the others' effects at their `means`, which are by effect and
    /// cluster.
    pub fn size_bias(
        &self,
        sample: &Sample,
        (beta, errors, root): (&[f64], &Matrix, &Matrix),
        means: &[Vec<f64>],
    ) -> Option<SizeBias> {
        let (mut alone, mut first, mut own) = (sample.clone(), 0, 0);
        alone.offset.resize(sample.len(), 0.0);
        for (term, (clusters, effects)) in sample.random_terms().enumerate() {
            if term == self.term {
                (alone.clusters, alone.effects, own) = (clusters.clone(), effects.clone(), first);
            }
            for (z, means) in effects
                .columns()
                .iter()
                .zip(&means[first..])
                .filter(|_| term != self.term)
            {
                for ((offset, z), &code) in alone.offset.iter_mut().zip(z).zip(&clusters.codes) {
                    *offset += z * means[code as usize];
                }
            }
            first += effects.len();
        }
        let root = root.rows(own, alone.effects.len()).into_owned();
        SizeBias::new(
            &alone,
            Some(&self.strata),
            (beta, errors, &root),
            |code, effect| means[own + effect][code],
        )
    }
}

impl OwnBaseline {
    /// Refuses an effect that such a baseline would absorb. `exposure` is that without the effects.
    pub fn of(
        model: &Model,
        sample: &Sample,
        layout: &Layout,
        exposure: &[f64],
    ) -> Result<Option<Self>, FitError> {
        let Sample {
            strata,
            clusters,
            effects,
            fixed,
            ..
        } = sample;
        let stratified = has_own_strata(sample, clusters);
        let groups = if stratified { strata } else { clusters };
        if !stratified {
            let mut expected = vec![0.0; layout.len()];
            layout
                .lanes()
                .into_iter()
                .zip(exposure)
                .for_each(|(lane, own)| expected[lane as usize] += own);
            let needed = expected
                .iter()
                .filter(|&&sum| sum > NO_EXPOSURE)
                .count()
                .max(2)
                - 1;
            let levels = || {
                fixed
                    .columns()
                    .iter()
                    .filter(|x| is_constant_within(clusters, x))
                    .count()
            };
            let has_slope = || {
                effects
                    .columns()
                    .iter()
                    .any(|z| !is_constant_within(clusters, z))
            };
            if fixed.len() < needed || levels() < needed || !has_slope() {
                return Ok(None);
            }
        }
        refuse_absorbed(clusters, effects, groups)?;
        let jumps = stratified && model.baseline == Baseline::Unspecified;
        Ok(Some(if jumps { Self::Jumps } else { Self::Level }))
    }

    /// The comparisons that are free of it, if they can stand for the data. They say nothing of survival
    /// until entry, and rows may never be at risk together, as a subject's recurrent events are not.
    pub fn comparisons(self, sample: &Sample, is_truncated: bool) -> Option<WithinClusters<'_>> {
        let Sample {
            strata, clusters, ..
        } = sample;
        let nests = |inner: &Grouping, outer: &Grouping| {
            lies_within(&inner.codes, inner.len(), &outer.codes)
        };
        let strata = match nests(strata, clusters) {
            true => strata,
            false => nests(clusters, strata).then_some(clusters)?,
        };
        let has_starts = self == Self::Level && !sample.start.is_empty();
        if has_starts && (is_truncated || !are_at_risk_together(sample, strata)) {
            return None;
        }
        let varies = |&k: &usize| !is_constant_within(strata, &sample.fixed.columns()[k]);
        Some(WithinClusters {
            sample,
            strata,
            coefficients: (0..sample.fixed.len()).filter(varies).collect(),
        })
    }
}

/// A partial likelihood that compares only rows of the same cluster.
pub(super) struct WithinClusters<'a> {
    pub sample: &'a Sample,
    /// Each lies within one cluster.
    pub strata: &'a Grouping,
    /// Those whose covariates vary within the strata.
    pub coefficients: Vec<usize>,
}

/// Completes the partial likelihood's `solution` with the parameters that cancel from it, at the
/// full likelihood's best for the others. Returns that likelihood's value, if there are any.
pub(super) fn fit_levels(
    problem: &mut Problem<'_>,
    covariance: &Covariance,
    solution: &mut Solution,
) -> Option<f64> {
    let (position, size) = (&mut solution.position, solution.information.nrows());
    let kept = problem.kept.as_ref()?;
    let is_level = |k: &usize| *k < problem.fixed && !kept.contains(k);
    let (levels, others): (Vec<usize>, Vec<usize>) = (0..size).partition(is_level);
    if levels.is_empty() || solution.trouble.is_some() {
        return None;
    }
    let set_aside = (problem.partial.take(), problem.restricted_by.take());
    let jumps = position.log_jumps.clone();
    let mut full = Likelihood::marginal(problem, covariance, solution.follow_up.0, jumps);
    let mut loglik = None;
    for _ in 0..MOST_STEPS {
        let (value, found) = full.evaluate(problem, &position.parameters);
        let rows = found.information.select_rows(&levels);
        let Some(factor) = cholesky(&rows.select_columns(&levels)) else {
            break;
        };
        let gradient = found.gradient.select_rows(&levels);
        let step = factor.solve(&gradient);
        let share = 1.0 / step.amax().max(1.0);
        levels
            .iter()
            .zip(&step)
            .for_each(|(&k, step)| position.parameters[k] += share * step);
        if step.dot(&gradient) < CONCAVE_TOLERANCE * CONCAVE_TOLERANCE {
            // The information under which the others keep the errors of the partial likelihood.
            let own =
                std::mem::replace(&mut solution.information, rows.tr_mul(&factor.solve(&rows)));
            for (&j, &k) in others
                .iter()
                .flat_map(|j| others.iter().map(move |k| (j, k)))
            {
                solution.information[(j, k)] += own[(j, k)];
            }
            loglik = Some(value);
            break;
        }
    }
    position.log_jumps = full.jumps.moved(1.0, &position.parameters);
    (problem.partial, problem.restricted_by) = set_aside;
    if loglik.is_none() {
        solution.trouble = Some("the clusters' levels did not settle".into());
    }
    loglik
}

/// `layout` with each z less its mean in its cluster, weighted by `exposure`.
pub(super) fn centre_effects(layout: &Layout, exposure: &[f64]) -> Layout {
    let (mut moved, lanes) = (layout.clone(), layout.lanes());
    for z in &mut moved.design {
        *z = centred(z, exposure, &lanes, layout.len());
    }
    moved
}
