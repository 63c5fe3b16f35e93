//! Survival and restricted mean survival in a whole population.

use std::{collections::BTreeMap, iter, sync::Mutex};

use survmc_core::{CurveSummary, Parameter, numerics::distributions::normal_cdf};

use crate::{
    groups::Groups,
    integration::{Axis, expectation, normalised},
    process::{DrawnEffects, Process},
    subjects::Subjects,
};

/// The true estimands that a design has worked out. Every method and thread asks for the same ones.
#[derive(Default)]
pub(crate) struct KnownEstimands(Mutex<BTreeMap<String, Option<f64>>>);

impl KnownEstimands {
    /// The `truth` of the parameter `name`, which is found only once if it is an estimand.
    pub(crate) fn remembering(
        &self,
        name: &str,
        truth: impl FnOnce() -> Option<f64>,
    ) -> Option<f64> {
        match (Parameter::parse(name), self.0.lock()) {
            (Parameter::Marginal(_), Ok(mut known)) => {
                *known.entry(name.into()).or_insert_with(truth)
            }
            _ => truth(),
        }
    }
}

/// The mean of `summary` at `time` over the random effects and over the subjects that `axes`
/// describe. From points of those axes, `place` sets the subjects' covariates and strata, and may
/// change their weights.
pub(crate) fn marginal(
    process: &Process,
    summary: CurveSummary,
    time: f64,
    mut axes: Vec<Axis>,
    mut place: impl FnMut(&mut [Vec<f64>], &mut Subjects, &mut [f64]),
) -> f64 {
    let effect_axes = process.effects.each_ref().map(|effects| effects.axes());
    let [first_outer, outer_count] = [axes.len(), effect_axes[0].len()];
    axes.extend(effect_axes.into_iter().flatten());
    let bounds = smooth_stretches(process, time);
    // An area is the horizon times the mean survival at a time that is uniform up to it. That time
    // comes from a normal variable, whose points crowd at the ends, where the curve may be steep.
    let (scale, time_axes) = match summary {
        CurveSummary::Survival => (1.0, [Axis::fixed(), Axis::fixed()]),
        CurveSummary::RestrictedMean => {
            let lengths = bounds.windows(2).map(|pair| pair[1] - pair[0]);
            let stretches = normalised(iter::zip((0..).map(f64::from), lengths));
            (time, [Axis::Normal, Axis::Atoms(stretches)])
        }
    };
    let first_of_time = axes.len();
    axes.extend(time_axes);
    let (mut subjects, mut drawn) = (Subjects::default(), DrawnEffects::default());
    let mut spare = Default::default();
    let mean = expectation(&axes, |points: &mut [Vec<f64>], weights: &mut [f64]| {
        let (points, times) = points.split_at_mut(first_of_time);
        let (own, effects) = points.split_at_mut(first_outer);
        place(own, &mut subjects, weights);
        let (outer, inner) = effects.split_at(outer_count);
        process.effects[0].shape_points(outer, &mut drawn[0]);
        process.effects[1].shape_points(inner, &mut drawn[1]);
        let groups = Groups::of_one(weights.len());
        process.sum_log_ratios(&groups, &drawn, &mut subjects, &mut spare);
        for (subject, weight) in weights.iter_mut().enumerate() {
            let time = match (summary, &bounds[times[1][subject] as usize..]) {
                (CurveSummary::RestrictedMean, [from, to, ..]) => {
                    from + (to - from) * normal_cdf(times[0][subject])
                }
                _ => time,
            };
            let cumulative = process.cumulative(&subjects, subject, time);
            *weight *= process.effects[0].law.survival(cumulative);
        }
    });
    scale * mean
}

/// 0, each time before `horizon` at which a hazard jumps, and `horizon`.
fn smooth_stretches(process: &Process, horizon: f64) -> Vec<f64> {
    let jumps = process.hazards.iter().flat_map(|hazard| hazard.jumps());
    let jumps = jumps.chain(process.cuts.iter().copied());
    let mut bounds = Vec::from_iter(jumps.filter(|&time| time < horizon).chain([0.0, horizon]));
    bounds.sort_by(f64::total_cmp);
    bounds.dedup();
    bounds
}
