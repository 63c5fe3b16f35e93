//! Baseline hazards, and event times by inverting them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use survmc_core::{Baseline, numerics::lanes};

use crate::{
    columns::apply,
    settings::{Checked, finite, listed, not_negative, positive, require},
};

/// A baseline hazard h(t), with cumulative hazard H(t).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Hazard {
    /// H(t) = rate · t.
    Exponential {
        /// The constant hazard.
        rate: f64,
    },
    /// H(t) = rate · t^shape.
    Weibull {
        /// The cumulative hazard at time 1.
        rate: f64,
        /// Above 1 the hazard rises; below 1 it falls.
        shape: f64,
    },
    /// h(t) = rate · exp(shape · t).
    Gompertz {
        /// The hazard at time 0.
        rate: f64,
        /// The slope of the log hazard. Below 0, some subjects never have the event.
        shape: f64,
    },
    /// A hazard that is constant between cuts.
    Piecewise {
        /// The increasing times at which the hazard changes.
        cuts: Vec<f64>,
        /// The hazards, one more than there are cuts.
        rates: Vec<f64>,
    },
}

impl Hazard {
    pub(crate) fn check(&self, key: &str) -> Checked {
        match self {
            Self::Exponential { rate } => positive(format!("{key}.rate"), *rate),
            Self::Weibull { rate, shape } => {
                positive(format!("{key}.rate"), *rate)?;
                positive(format!("{key}.shape"), *shape)
            }
            Self::Gompertz { rate, shape } => {
                positive(format!("{key}.rate"), *rate)?;
                finite(format!("{key}.shape"), *shape)
            }
            Self::Piecewise { cuts, rates } => {
                for (number, &cut) in (1..).zip(cuts) {
                    positive(format!("{key}.cuts.{number}"), cut)?;
                }
                require(
                    cuts.is_sorted_by(|a, b| a < b),
                    format!("{key}.cuts"),
                    "must increase",
                )?;
                for (number, &rate) in (1..).zip(rates) {
                    not_negative(format!("{key}.rates.{number}"), rate)?;
                }
                let (key, pieces) = (format!("{key}.rates"), cuts.len() + 1);
                let message = format!("needs {pieces} rates, one more than there are cuts");
                require(rates.len() == pieces, &key, message)?;
                require(
                    rates.iter().any(|&rate| rate > 0.0),
                    key,
                    "needs a rate above 0",
                )
            }
        }
    }

    /// H(`time`).
    pub fn cumulative(&self, time: f64) -> f64 {
        match self {
            Self::Exponential { rate } | Self::Gompertz { rate, shape: 0.0 } => rate * time,
            Self::Weibull { rate, shape } => rate * libm::pow(time, *shape),
            Self::Gompertz { rate, shape } => rate * libm::expm1(shape * time) / shape,
            Self::Piecewise { cuts, rates } => pieces(cuts, rates)
                .map(|(start, end, rate)| rate * (time.clamp(start, end) - start))
                .sum(),
        }
    }

    /// Replaces each cumulative hazard by the time at which it is reached: infinity if never.
    pub(crate) fn invert(&self, values: &mut [f64]) {
        match self {
            Self::Exponential { rate } | Self::Gompertz { rate, shape: 0.0 } => {
                scale(values, 1.0 / rate);
            }
            Self::Weibull { rate, shape } => {
                scale(values, 1.0 / rate);
                lanes::ln_in_place(values);
                scale(values, 1.0 / shape);
                lanes::exp_in_place(values);
            }
            Self::Gompertz { rate, shape } => {
                scale(values, shape / rate);
                ln_one_plus(values);
                scale(values, 1.0 / shape);
            }
            Self::Piecewise { cuts, rates } => invert_pieces(cuts, rates, values),
        }
    }

    /// Whether some subjects never have the event.
    pub(crate) fn levels_off(&self) -> bool {
        match self {
            Self::Gompertz { shape, .. } => *shape < 0.0,
            Self::Piecewise { rates, .. } => rates.last() == Some(&0.0),
            _ => false,
        }
    }

    pub(crate) fn family(&self) -> Baseline {
        match self {
            Self::Exponential { .. } => Baseline::Exponential,
            Self::Weibull { .. } => Baseline::Weibull,
            Self::Gompertz { .. } => Baseline::Gompertz,
            Self::Piecewise { cuts, .. } => Baseline::Piecewise(cuts.clone()),
        }
    }

    fn constant_rate(&self) -> Option<f64> {
        match self {
            Self::Exponential { rate }
            | Self::Weibull { rate, shape: 1.0 }
            | Self::Gompertz { rate, shape: 0.0 } => Some(*rate),
            Self::Piecewise { rates, .. } => {
                rates.iter().all(|&rate| rate == rates[0]).then(|| rates[0])
            }
            _ => None,
        }
    }

    /// The parameter `key` of this hazard written as a member of `family`, if it is one.
    pub(crate) fn parameter(&self, family: &Baseline, key: &str) -> Option<f64> {
        if let Some(key) = key.strip_prefix("log_") {
            return self
                .parameter(family, key)
                .filter(|&rate| rate > 0.0)
                .map(libm::log);
        }
        let (rate, shape) = match (self, family) {
            (_, Baseline::Unspecified) => return None,
            (_, Baseline::Piecewise(fitted_cuts)) => return self.piece_rate(fitted_cuts, key),
            (Self::Weibull { rate, shape }, Baseline::Weibull)
            | (Self::Gompertz { rate, shape }, Baseline::Gompertz) => (*rate, Some(*shape)),
            (_, Baseline::Exponential) => (self.constant_rate()?, None),
            (_, Baseline::Weibull) => (self.constant_rate()?, Some(1.0)),
            (_, Baseline::Gompertz) => (self.constant_rate()?, Some(0.0)),
        };
        match key {
            "rate" => Some(rate),
            "shape" => shape,
            _ => None,
        }
    }

    fn piece_rate(&self, fitted_cuts: &[f64], key: &str) -> Option<f64> {
        let piece = key.strip_prefix("rates.")?.parse::<usize>().ok()?;
        match self {
            Self::Piecewise { cuts, rates } if cuts.iter().all(|cut| fitted_cuts.contains(cut)) => {
                let start = fitted_cuts
                    .get(..piece.checked_sub(1)?)?
                    .last()
                    .unwrap_or(&0.0);
                Some(rates[cuts.partition_point(|cut| cut <= start)])
            }
            _ => self.constant_rate(),
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Exponential { rate } => format!("constant at {rate}"),
            Self::Weibull { rate, shape } => format!("Weibull with H(t) = {rate} t^{shape}"),
            Self::Gompertz { rate, shape } => format!("Gompertz with h(t) = {rate} exp({shape} t)"),
            Self::Piecewise { cuts, rates } => {
                let pieces =
                    pieces(cuts, rates).map(|(start, _, rate)| format!("{rate} from time {start}"));
                format!("piecewise constant ({})", listed(pieces))
            }
        }
    }
}

/// The start, end and rate of each piece.
fn pieces<'a>(cuts: &'a [f64], rates: &'a [f64]) -> impl Iterator<Item = (f64, f64, f64)> + 'a {
    let starts = [0.0].into_iter().chain(cuts.iter().copied());
    let ends = cuts.iter().copied().chain([f64::INFINITY]);
    starts
        .zip(ends)
        .zip(rates)
        .map(|((start, end), &rate)| (start, end, rate))
}

const BLOCK: usize = 128;

fn invert_pieces(cuts: &[f64], rates: &[f64], values: &mut [f64]) {
    for block in values.chunks_mut(BLOCK) {
        let mut times = [f64::INFINITY; BLOCK];
        let mut passed = 0.0;
        for (start, end, rate) in pieces(cuts, rates).filter(|piece| piece.2 > 0.0) {
            let (reached, wait) = (passed + rate * (end - start), 1.0 / rate);
            for (time, &value) in times.iter_mut().zip(&*block) {
                let inside = (passed <= value) & (value < reached);
                *time = if inside {
                    start + (value - passed) * wait
                } else {
                    *time
                };
            }
            passed = reached;
        }
        block.copy_from_slice(&times[..block.len()]);
    }
}

/// ln(1 + x), accurate for small x, and minus infinity from x = −1 down.
fn ln_one_plus(values: &mut [f64]) {
    for block in values.chunks_mut(BLOCK) {
        let mut logs = [0.0; BLOCK];
        let logs = &mut logs[..block.len()];
        for (log, value) in logs.iter_mut().zip(&mut *block) {
            *value = value.clamp(-1.0, f64::MAX);
            *log = 1.0 + *value;
        }
        lanes::ln_in_place(logs);
        for (value, log) in block.iter_mut().zip(logs) {
            let rounded = (1.0 + *value) - 1.0;
            *value = if rounded == 0.0 {
                *value
            } else {
                *log * (*value / rounded)
            };
        }
    }
}

fn scale(values: &mut [f64], factor: f64) {
    apply(values, move |value| value * factor);
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    fn steps() -> Hazard {
        Hazard::Piecewise {
            cuts: vec![1.0, 2.0, 4.0],
            rates: vec![0.5, 0.0, 2.0, 0.25],
        }
    }

    #[test]
    fn inverting_undoes_the_cumulative_hazard() {
        let hazards = [
            Hazard::Exponential { rate: 0.3 },
            Hazard::Weibull {
                rate: 0.3,
                shape: 0.5,
            },
            Hazard::Gompertz {
                rate: 0.3,
                shape: 0.8,
            },
            Hazard::Gompertz {
                rate: 0.3,
                shape: -0.2,
            },
            Hazard::Gompertz {
                rate: 0.3,
                shape: 0.0,
            },
            steps(),
        ];
        for hazard in hazards {
            let times = [1e-20, 1e-9, 0.4, 2.5, 9.0];
            let mut found = times.map(|time| hazard.cumulative(time));
            hazard.invert(&mut found);
            assert_relative_eq!(found[..], times[..], epsilon = 0.0, max_relative = 1e-12);
        }
        assert_eq!(steps().cumulative(6.0), 0.5 + 4.0 + 0.5);
    }

    #[test]
    fn a_level_that_is_never_reached_gives_an_infinite_time() {
        let plateau = Hazard::Piecewise {
            cuts: vec![2.0],
            rates: vec![1.0, 0.0],
        };
        for hazard in [
            Hazard::Gompertz {
                rate: 1.0,
                shape: -0.5,
            },
            plateau,
        ] {
            let mut values = [2.0, 2.1, 1e300];
            hazard.invert(&mut values);
            assert_eq!(values, [f64::INFINITY; 3]);
        }
    }

    #[test]
    fn parameters_exist_only_in_families_that_hold_the_hazard() {
        let constant = Hazard::Exponential { rate: 0.3 };
        assert_eq!(constant.parameter(&Baseline::Weibull, "shape"), Some(1.0));
        assert_eq!(constant.parameter(&Baseline::Gompertz, "shape"), Some(0.0));
        assert_eq!(
            constant.parameter(&Baseline::Piecewise(vec![]), "rates.3"),
            Some(0.3)
        );
        let weibull = Hazard::Weibull {
            rate: 0.3,
            shape: 2.0,
        };
        assert_eq!(weibull.parameter(&Baseline::Exponential, "rate"), None);
        assert_eq!(weibull.parameter(&Baseline::Gompertz, "shape"), None);
        let finer = Baseline::Piecewise(vec![1.0, 2.0, 3.0, 4.0]);
        let rates =
            [1, 2, 3, 4, 5, 6].map(|piece| steps().parameter(&finer, &format!("rates.{piece}")));
        assert_eq!(
            rates,
            [Some(0.5), Some(0.0), Some(2.0), Some(2.0), Some(0.25), None]
        );
        assert_eq!(
            steps().parameter(&Baseline::Piecewise(vec![1.0]), "rates.1"),
            None
        );
    }
}
