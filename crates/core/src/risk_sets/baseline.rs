//! Breslow's estimator of the baseline hazard, and the table of any baseline.

use super::{RiskSets, sums::cumulate};
use crate::{Column, ColumnKind, Frame, sample::Sample};

/// Breslow's estimator: each jump is its events over its total risk, or 0 if nothing is at risk.
pub fn breslow_jumps(events: &[f64], at_risk: &[f64]) -> impl Iterator<Item = f64> {
    let jump = |(events, &risk): (&f64, &f64)| if risk > 0.0 { events / risk } else { 0.0 };
    events.iter().zip(at_risk).map(jump)
}

/// [`Details::baseline`](crate::Details::baseline), from each point's stratum, time and cumulative
/// hazard at covariates of 0. It has the strata's column if they have labels.
pub fn cumulative_hazard_table(
    labels: Option<Vec<String>>,
    points: impl Iterator<Item = (usize, f64, f64)>,
) -> Frame {
    let (codes, times, hazards): (Vec<f64>, Vec<f64>, Vec<f64>) = points
        .map(|(stratum, time, hazard)| (stratum as f64, time, hazard))
        .collect();
    let strata = labels.map(|labels| Column {
        kind: ColumnKind::Text(labels),
        ..Column::numbers("stratum", codes)
    });
    let curve =
        [("time", times), ("cumhaz", hazards)].map(|(name, values)| Column::numbers(name, values));
    Frame::from(strata.into_iter().chain(curve).collect::<Vec<_>>())
}

/// The same, from the hazard's jump at each event time for the sample's centred covariates, and
/// their `coefficients` in standard units.
pub fn baseline_table(
    sets: &RiskSets,
    mut jumps: Vec<f64>,
    coefficients: &[f64],
    sample: &Sample,
    data: &Frame,
) -> Frame {
    let columns = sample
        .fixed
        .centres
        .iter()
        .zip(&sample.fixed.scales)
        .zip(coefficients);
    let at_centre: f64 = columns
        .map(|((centre, scale), beta)| beta * centre / scale)
        .sum();
    for stratum in &sets.strata {
        cumulate(&mut jumps[stratum.times.clone()]);
    }
    let (strata, at_zero) = (&sample.strata, libm::exp(-at_centre - sample.offset_centre));
    let steps = (sets.strata.iter().enumerate())
        .flat_map(|(code, stratum)| stratum.times.clone().map(move |time| (code, time)));
    cumulative_hazard_table(
        strata.is_named().then(|| strata.labels(data)),
        steps.map(|(code, time)| (code, sets.times[time], jumps[time] * at_zero)),
    )
}
