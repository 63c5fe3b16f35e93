//! What every estimator with random effects reports in the same way.

mod informative_size;
mod joint;
mod pattern;
mod report;
mod small_sample;
mod variance;
mod working;

pub(crate) use informative_size::{SizeBias, cluster_levels};
pub(crate) use joint::{EffectDesign, EffectInformation, NO_ROW, Precision, Root, Turnover};
pub(crate) use pattern::{Pattern, copies};
pub(crate) use report::{Estimates, Parameters, VarianceProfile};
pub(crate) use small_sample::Correction;
pub(crate) use variance::{PrecisionSums, VarianceCurve};
pub(crate) use working::{
    Rows, Sensitivity, WorkingModel, centred, cross_products, lies_within, sums_by,
};

use crate::{
    Column, FitError, Frame, Name, Parameter,
    formula::Formula,
    sample::{Sample, effect_names},
};

/// The most random effects, in all groupings. Work grows as their fourth power.
const MOST_EFFECTS: usize = 20;

pub(crate) fn refuse_too_many_effects(sample: &Sample) -> Result<(), FitError> {
    match sample.random_terms().map(|(_, z)| z.len()).sum() {
        ..=MOST_EFFECTS => Ok(()),
        effects => Err(FitError::Data(format!(
            "the formula has {effects} random effects, and may have at most {MOST_EFFECTS}"
        ))),
    }
}

/// `var.NAME` or `cov.NAME.NAME`.
pub(crate) fn entry_name(effects: &[String], (a, b): (usize, usize)) -> Name {
    match a == b {
        true => Parameter::Variance(&effects[a]).into(),
        false => Parameter::Covariance(&effects[a], &effects[b]).into(),
    }
}

/// The names of Σ's entries, without fitting.
pub(crate) fn entry_names(formula: &Formula, data: &Frame) -> Vec<Name> {
    let (effects, sizes) = effect_names(formula, data);
    Pattern::new(&sizes)
        .entries()
        .into_iter()
        .map(|entry| entry_name(&effects, entry))
        .collect()
}

/// [`Details::cluster_effects`](crate::Details::cluster_effects), from the mean and variance, in
/// the sample's units, that `predict` gives for a cluster's code and an effect. The effects of all
/// groupings are numbered in turn.
pub(crate) fn cluster_effects(
    sample: &Sample,
    data: &Frame,
    predict: impl Fn(usize, usize) -> [f64; 2],
) -> Frame {
    let (mut labels, mut codes, mut names) = (Vec::new(), Vec::new(), Vec::new());
    let (mut means, mut errors, mut first_effect) = (Vec::new(), Vec::new(), 0);
    for (clusters, effects) in sample.random_terms() {
        for code in 0..clusters.len() {
            for (effect, (name, scale)) in effects.names.iter().zip(&effects.scales).enumerate() {
                let [mean, variance] = predict(code, first_effect + effect);
                codes.push(labels.len() + code);
                names.push(Some(&**name));
                means.push(mean / scale);
                errors.push(variance.max(0.0).sqrt() / scale);
            }
        }
        labels.extend(clusters.labels(data));
        first_effect += effects.len();
    }
    Frame::from(vec![
        Column::texts("cluster", codes.iter().map(|&code| Some(&*labels[code]))),
        Column::texts("effect", names),
        Column::numbers("estimate", means),
        Column::numbers("se", errors),
    ])
}
