//! Survival and restricted mean survival in a whole population.

use std::{collections::BTreeMap, iter, sync::Mutex};

use survmc_core::{CurveSummary, Estimand, numerics::distributions::normal_cdf};

use crate::{
    groups::Groups,
    hazard::Hazard,
    integration::{Axis, TOLERANCE, accumulate, expectation, least_points, normalised},
    process::{DrawnEffects, Process},
    ratios::Ratios,
    subjects::Subjects,
};

/// So few kinds of subject cost no more than the nodes of their [`Ratios`] would.
const FEW_POINTS: usize = 200;

/// By the name of an arm: the hazard ratios in each stratum, or nothing before they are needed.
pub(crate) type Arms = BTreeMap<String, Vec<Ratios>>;

/// The true estimands that a design has worked out. Every method and thread asks for the same ones.
#[derive(Default)]
pub(crate) struct KnownEstimands(Mutex<(BTreeMap<String, Option<f64>>, Arms)>);

impl KnownEstimands {
    /// The `truth` of the estimand `name`, which is found only once.
    pub(crate) fn remembering(
        &self,
        name: &str,
        truth: impl FnOnce(&mut Arms) -> Option<f64>,
    ) -> Option<f64> {
        let Ok(mut known) = self.0.lock() else {
            return truth(&mut Arms::new());
        };
        let (values, arms) = &mut *known;
        *values.entry(name.into()).or_insert_with(|| truth(arms))
    }
}

/// The mean of the `estimand`'s summary over the random effects and over the subjects that `axes`
/// describe. From points of those axes, `place` sets the subjects' covariates and strata, and may
/// change their weights. `arm` keeps what holds for every estimand of these subjects.
pub(crate) fn marginal(
    process: &Process,
    estimand: Estimand,
    arm: &mut Vec<Ratios>,
    mut axes: Vec<Axis>,
    mut place: impl FnMut(&mut [Vec<f64>], &mut Subjects, &mut [f64]),
) -> f64 {
    let effect_axes = process.effects.each_ref().map(|effects| effects.axes());
    let [first_outer, outer_count] = [axes.len(), effect_axes[0].len()];
    axes.extend(effect_axes.into_iter().flatten());
    let (mut drawn, mut spare) = (DrawnEffects::default(), Default::default());
    let mut populate = |points: &mut [Vec<f64>], subjects: &mut Subjects, weights: &mut [f64]| {
        let (own, effects) = points.split_at_mut(first_outer);
        place(own, subjects, weights);
        let (outer, inner) = effects.split_at(outer_count);
        process.effects[0].shape_points(outer, &mut drawn[0]);
        process.effects[1].shape_points(inner, &mut drawn[1]);
        let groups = Groups::of_one(weights.len());
        process.sum_log_ratios(&groups, &drawn, subjects, &mut spare);
    };
    let (mut subjects, law) = (Subjects::default(), process.effects[0].law);

    let is_proportional = process.cuts.is_empty() && process.switches.is_empty();
    if !is_proportional || least_points(&axes) <= FEW_POINTS {
        let jumps = process.hazards.iter().flat_map(Hazard::jumps);
        let jumps = jumps.chain(process.cuts.iter().copied());
        return over_time(estimand, jumps, axes, |points, times, weights| {
            populate(points, &mut subjects, weights);
            for (subject, (weight, &time)) in iter::zip(weights, times).enumerate() {
                *weight *= law.survival(process.cumulative(&subjects, subject, time));
            }
        });
    }
    if arm.is_empty() {
        let add = |strata: &mut Vec<Ratios>, points: &mut [Vec<f64>], weights: &mut [f64]| {
            populate(points, &mut subjects, weights);
            strata.resize_with(process.hazards.len(), Ratios::default);
            for (subject, &weight) in weights.iter().enumerate() {
                strata[subjects.stratum_of(subject)].add(subjects.log_ratio[subject], weight);
            }
        };
        *arm = accumulate(&axes, add, |before, after| {
            let distances = iter::zip(after, before).map(|(a, b)| a.distance(b, law));
            distances.sum::<f64>() <= TOLERANCE
        });
    }
    let in_stratum = |(hazard, ratios): (&Hazard, &Ratios)| {
        let survivors = ratios.survivors(law);
        over_time(estimand, hazard.jumps(), Vec::new(), |_, times, weights| {
            for (weight, &time) in iter::zip(weights, times) {
                *weight *= survivors(hazard.cumulative(time));
            }
        })
    };
    iter::zip(&process.hazards, &*arm).map(in_stratum).sum()
}

/// The `estimand`'s summary of a curve whose hazard is smooth between `jumps`. Given points of
/// `axes` and a time for each, `survive` multiplies their weights by their survival.
fn over_time(
    Estimand { summary, time, .. }: Estimand,
    jumps: impl IntoIterator<Item = f64>,
    mut axes: Vec<Axis>,
    mut survive: impl FnMut(&mut [Vec<f64>], &[f64], &mut [f64]),
) -> f64 {
    if summary == CurveSummary::Survival {
        return expectation(&axes, |points, weights| {
            survive(points, &vec![time; weights.len()], weights);
        });
    }
    let jumps = jumps.into_iter().filter(|&jump| jump < time);
    let mut bounds = Vec::from_iter(jumps.chain([0.0, time]));
    bounds.sort_by(f64::total_cmp);
    bounds.dedup();
    // An area is the horizon times the mean survival at a time that is uniform up to it. That time
    // comes from a normal variable, whose points crowd at the ends, where the curve may be steep.
    let lengths = bounds.windows(2).map(|pair| pair[1] - pair[0]);
    let stretches = normalised(iter::zip((0..).map(f64::from), lengths));
    axes.extend([Axis::Normal, Axis::Atoms(stretches)]);
    time * expectation(&axes, |points, weights| {
        let (points, [normals, stretches]) = points.split_last_chunk_mut().expect("two were added");
        for (normal, &stretch) in iter::zip(&mut *normals, &*stretches) {
            let (from, to) = (bounds[stretch as usize], bounds[stretch as usize + 1]);
            *normal = from + (to - from) * normal_cdf(*normal);
        }
        survive(points, normals, weights);
    })
}
