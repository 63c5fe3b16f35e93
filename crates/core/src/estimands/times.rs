//! A summary of a survival curve as a weighted sum of its heights.

use std::f64::consts::PI;

use crate::CurveSummary;

/// The tanh-sinh rule's step, and its nodes on either side of the middle. It takes a hazard that
/// is infinite at 0, and is good to 1e-9 for cumulative hazards up to 50.
const STEP: f64 = 0.125;
const REACH: i32 = 24;

/// Gauss and Legendre's three nodes in (0, 1), with their weights.
const GAUSS: [(f64, f64); 3] = [
    (0.112_701_665_379_258_3, 5.0 / 18.0),
    (0.5, 8.0 / 18.0),
    (0.887_298_334_620_741_7, 5.0 / 18.0),
];

/// How a fitted cumulative hazard moves with time.
#[derive(Clone, Copy, Debug)]
pub enum CurveShape<'a> {
    /// It jumps at these increasing times, and is constant between and after them.
    Steps(&'a [f64]),
    /// It is straight between these increasing times, at which it may also jump.
    Straight(&'a [f64]),
    /// It is smooth but for kinks at these increasing times.
    Smooth(&'a [f64]),
}

impl<'a> CurveShape<'a> {
    pub(super) fn breaks(self) -> &'a [f64] {
        let (Self::Steps(breaks) | Self::Straight(breaks) | Self::Smooth(breaks)) = self;
        breaks
    }
}

/// Times that never decrease, and their weights.
pub fn nodes(summary: CurveSummary, horizon: f64, shape: CurveShape<'_>) -> (Vec<f64>, Vec<f64>) {
    if summary == CurveSummary::Survival {
        return (vec![horizon], vec![1.0]);
    }
    let breaks = shape
        .breaks()
        .iter()
        .copied()
        .take_while(|&time| time < horizon);
    let starts = [0.0].into_iter().chain(breaks.clone());
    let pieces = starts.zip(breaks.chain([horizon]));
    let pieces = pieces.filter(|(start, end)| start < end);
    let rule: Vec<(f64, f64)> = match shape {
        CurveShape::Steps(_) => vec![(0.0, 1.0)],
        CurveShape::Straight(_) => GAUSS.into(),
        CurveShape::Smooth(_) => (-REACH..=REACH).map(tanh_sinh).collect(),
    };
    let scaled = |(start, end): (f64, f64)| {
        let width = end - start;
        (rule.iter()).map(move |(place, weight)| (start + place * width, weight * width))
    };
    pieces.flat_map(scaled).unzip()
}

/// A node in (0, 1), with its weight.
fn tanh_sinh(index: i32) -> (f64, f64) {
    let at = f64::from(index) * STEP;
    let place = 1.0 / (1.0 + libm::exp(-PI * libm::sinh(at)));
    let slope = PI * libm::cosh(at) * place * (1.0 - place);
    (place, STEP * slope)
}
