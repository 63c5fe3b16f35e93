//! From one parameter's resampled values to its standard error, interval and p-value. Equations
//! are those of `docs/methods/resampling.md`.

use crate::{
    Alternative, Estimate, Parameter, Task,
    estimands::{Shape, interval},
    numerics::distributions::{normal_cdf, normal_quantile, student_quantile},
};

/// Statistics this close, relatively, are taken to be equal: an allocation and its mirror image
/// give the same one but for the tolerance of a fit.
const SAME: f64 = 1e-6;

/// The spread of resampled values about their mean, as sums of products over the resamples in
/// which both values are finite, with the number of those.
pub(super) fn products(one: &[f64], other: &[f64]) -> (f64, f64) {
    let pairs = || (one.iter().zip(other)).filter(|(a, b)| a.is_finite() && b.is_finite());
    let count = pairs().count() as f64;
    let sums = pairs().fold((0.0, 0.0), |sums, (a, b)| (sums.0 + a, sums.1 + b));
    let products = pairs().map(|(a, b)| (a - sums.0 / count) * (b - sums.1 / count));
    (products.sum(), count)
}

/// (1): an infinite value has its place in the interval, though not in the standard error.
pub(super) fn bootstrap(task: &Task<'_>, own: &Estimate, values: &[f64], units: f64) -> Estimate {
    let (squares, finite) = products(values, values);
    let widening = (units / (units - 1.0)).sqrt();
    let mut sorted: Vec<f64> = values.iter().copied().filter(|at| !at.is_nan()).collect();
    sorted.sort_by(f64::total_cmp);
    let ranks = (sorted.len() + 1) as f64;
    let tail = normal_cdf(-widening * student_quantile(0.5 + task.level / 2.0, units - 1.0));
    let rank = ((tail * ranks).round() as usize).clamp(1, sorted.len().div_ceil(2));
    // The share of values on the far side of the null value, as the t statistic that has it.
    let null = task.null(&own.name);
    let below = sorted.partition_point(|&value| value < null) as f64;
    let at_most = sorted.partition_point(|&value| value <= null) as f64;
    let share = match 2.0 * at_most < ranks {
        true => ((at_most + 1.0) / ranks).min(0.5),
        false => (below / ranks).max(0.5),
    };
    Estimate {
        se: widening * (squares / (finite - 1.0)).sqrt(),
        lower: sorted[rank - 1],
        upper: sorted[sorted.len() - rank],
        p_value: task.p_value(&own.name, -normal_quantile(share) / widening, units - 1.0),
        ..own.clone()
    }
}

/// (2).
pub(super) fn jackknife(task: &Task<'_>, own: &Estimate, values: &[f64], units: f64) -> Estimate {
    let (squares, finite) = products(values, values);
    let se = ((units - 1.0) * squares / finite).sqrt();
    let mut found = task.student(own.name.clone(), own.estimate, se, units - 1.0);
    match Parameter::parse(&own.name) {
        Parameter::Variance(_) | Parameter::FrailtyVariance => found.lower = found.lower.max(0.0),
        Parameter::Marginal(estimand) => {
            let numbers = [own.estimate, se, units - 1.0];
            found = interval(task, (&own.name, estimand), numbers, Shape::Plain);
        }
        _ => {}
    }
    found
}

/// How strongly `found` speaks against no effect; NaN if it cannot say. The method's own p-value
/// is the measure if the real data have one, since it allows for the standard error and for sides.
pub(super) fn evidence(task: &Task<'_>, own: &Estimate, found: &Estimate) -> f64 {
    match task.alternatives.get(&*own.name) {
        _ if !own.p_value.is_nan() => -found.p_value,
        None => found.estimate.abs(),
        Some(Alternative::Less) => -found.estimate,
        Some(Alternative::Greater) => found.estimate,
    }
}

/// (3). The real allocation is among the `evidence` if every one is, and is otherwise added.
pub(super) fn permutation(task: &Task<'_>, own: &Estimate, all: &[f64], is_complete: bool) -> f64 {
    let real = evidence(task, own, own);
    let strong = all
        .iter()
        .filter(|&&at| at >= real - SAME * real.abs())
        .count();
    let usable = all.iter().filter(|at| !at.is_nan()).count();
    // A stochastic method may find the real allocation weaker the second time.
    let added = usize::from(!is_complete);
    (strong + added).max(1) as f64 / (usable + added) as f64
}
