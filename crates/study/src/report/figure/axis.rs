//! The range of an axis, and its ticks.

use std::ops::Range;

use plotters::coord::{
    ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter},
    types::RangedCoordf64,
};

#[derive(Clone, Debug, PartialEq)]
enum Scale {
    Linear,
    /// Linear, with ticks at whole numbers only.
    Count,
    Log,
    Named(Vec<(f64, String)>),
}

/// An axis from `start` (left or bottom) to `end`. Marks beyond it are drawn at its edge.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub start: f64,
    pub end: f64,
    /// Whether its ticks are written, and not only drawn across the panel.
    pub(super) labelled: bool,
    scale: Scale,
}

impl Axis {
    /// Holds every finite value, with a margin.
    pub fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        // The tick search does not end if the width of the range overflows.
        const FARTHEST: f64 = 1e300;
        let (low, high) = values
            .into_iter()
            .filter(|value| value.is_finite())
            .map(|value| value.clamp(-FARTHEST, FARTHEST))
            .map(|value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or((0.0, 1.0));
        let size = low.abs().max(high.abs());
        let margin = match high - low {
            width if width > 1e-9 * size && width > 1e-14 => 0.05 * width,
            _ if size > 1e-12 => 0.1 * size,
            _ => 1.0,
        };
        Self {
            start: low - margin,
            end: high + margin,
            labelled: true,
            scale: Scale::Linear,
        }
    }

    /// Like [`linear`](Self::linear), for whole numbers.
    pub fn count(values: impl IntoIterator<Item = f64>) -> Self {
        Self {
            scale: Scale::Count,
            ..Self::linear(values)
        }
    }

    /// Holds every positive value on a logarithmic scale, wide enough for two ticks.
    pub fn log(values: impl IntoIterator<Item = f64>) -> Self {
        let logs = Self::linear(values.into_iter().map(libm::log10));
        let widening = (0.8 - (logs.end - logs.start)).max(0.0) / 2.0;
        Self {
            start: libm::exp10((logs.start - widening).max(-300.0)),
            end: libm::exp10((logs.end + widening).min(300.0)),
            labelled: true,
            scale: Scale::Log,
        }
    }

    /// Has exactly these ends and ticks.
    pub fn named(start: f64, end: f64, ticks: Vec<(f64, String)>) -> Self {
        Self {
            start,
            end,
            labelled: true,
            scale: Scale::Named(ticks),
        }
    }

    /// Has one of `names` at each of 0, 1, …, from the top down.
    pub fn list(names: impl IntoIterator<Item = String>) -> Self {
        const END: usize = 22;
        let shorten = |name: String| match Vec::from_iter(name.chars()) {
            letters if letters.len() > 2 * END + 1 => {
                let (head, tail) = (&letters[..END], &letters[letters.len() - END..]);
                head.iter().chain(&['…']).chain(tail).collect()
            }
            _ => name,
        };
        let ticks: Vec<_> = (0..)
            .map(f64::from)
            .zip(names.into_iter().map(shorten))
            .collect();
        Self::named(ticks.len() as f64 - 0.4, -0.6, ticks)
    }

    pub fn unlabelled(mut self) -> Self {
        self.labelled = false;
        self
    }

    /// The axis with about `most` ticks at most, and never fewer than two unless it is named.
    pub(super) fn with_ticks(&self, most: usize) -> Ticked {
        let ticks = match &self.scale {
            Scale::Named(ticks) => ticks.clone(),
            Scale::Log => self.log_ticks(most),
            Scale::Linear | Scale::Count => self.linear_ticks(most),
        };
        Ticked {
            range: self.start..self.end,
            log: self.scale == Scale::Log,
            ticks,
        }
    }

    fn linear_ticks(&self, most: usize) -> Vec<(f64, String)> {
        let range = RangedCoordf64::from(self.start..self.end);
        let mut values = (most..most + 8)
            .map(|most| range.key_points(most))
            .find(|values| values.len() >= 2)
            .unwrap_or_else(|| vec![self.start, self.end]);
        let mut step = values[1] - values[0];
        if self.scale == Scale::Count {
            values.retain(|value| (value - value.round()).abs() < 1e-6);
            step = step.max(1.0);
        }
        let size = self.start.abs().max(self.end.abs());
        let tick = |value| (value, tick_label(value, step, size));
        values.into_iter().map(tick).collect()
    }

    fn log_ticks(&self, most: usize) -> Vec<(f64, String)> {
        let (low, high) = (libm::log10(self.start), libm::log10(self.end));
        let decades_per_tick = (high - low) / most.max(2) as f64;
        let multiples: &[f64] = match decades_per_tick {
            ..0.34 => &[1.0, 2.0, 5.0],
            ..0.7 => &[1.0, 3.0],
            _ => &[1.0],
        };
        (low.floor() as i32..=high.ceil() as i32)
            .step_by(decades_per_tick.ceil().max(1.0) as usize)
            .flat_map(|power| multiples.iter().map(move |m| m * libm::exp10(power.into())))
            .filter(|value| (self.start..=self.end).contains(value))
            .map(|value| (value, tick_label(value, value, value)))
            .collect()
    }
}

/// Writes `value` with the digits that tell apart ticks `step` apart on an axis that reaches `size`.
fn tick_label(value: f64, step: f64, size: f64) -> String {
    let power = |x: f64| (libm::log10(x) + 1e-6).floor() as i32;
    let label = if value.abs() < step / 2.0 {
        "0".into()
    } else if (-4..6).contains(&power(size)) {
        format!("{value:.*}", (-power(step)).max(0) as usize)
    } else {
        let digits = (power(value.abs()) - power(step)).max(0) as usize;
        format!("{value:.digits$e}")
    };
    label.replace('-', "−")
}

/// An axis as plotters takes it.
#[derive(Clone, Debug)]
pub(super) struct Ticked {
    range: Range<f64>,
    log: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Ranged for Ticked {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let place = |x: f64| if self.log { libm::log(x.max(0.0)) } else { x };
        let (start, end) = (place(self.range.start), place(self.range.end));
        let share = ((place(*value) - start) / (end - start)).clamp(0.0, 1.0);
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() {
            return Vec::new();
        }
        self.ticks.iter().map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Ticked {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.0 == *value);
        tick.map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis, most: usize) -> Vec<String> {
        let ticks = axis.with_ticks(most).ticks;
        ticks.into_iter().map(|tick| tick.1).collect()
    }

    #[test]
    fn ticks_are_round_and_share_their_decimals() {
        let axis = Axis::linear([-0.1, 0.1, f64::NAN]);
        assert_eq!(labels(&axis, 5), ["−0.10", "−0.05", "0", "0.05", "0.10"]);
        assert_eq!(labels(&Axis::count([0.0, 2.0]), 6), ["0", "1", "2"]);
        assert_eq!(
            labels(&Axis::log([0.01, 10.0]), 4),
            ["0.01", "0.1", "1", "10"]
        );
        assert_eq!(labels(&Axis::linear([1e7, 3e7]), 3), ["1e7", "2e7", "3e7"]);
    }

    #[test]
    fn any_values_give_an_axis_with_distinct_ticks() {
        let awkward: [&[f64]; 7] = [
            &[],
            &[0.0],
            &[0.3, 0.1 + 0.2],
            &[f64::INFINITY, f64::NAN],
            &[f64::MIN, f64::MAX],
            &[1e-300, 2e-300],
            &[2027.0, 2027.001],
        ];
        for values in awkward {
            for axis in [Axis::linear(values.to_vec()), Axis::log(values.to_vec())] {
                let labels = labels(&axis, 4);
                assert!(axis.start < axis.end, "{values:?}");
                assert!(labels.len() >= 2, "{values:?}: {labels:?}");
                assert!(
                    labels.windows(2).all(|pair| pair[0] != pair[1]),
                    "{labels:?}"
                );
            }
        }
    }
}
