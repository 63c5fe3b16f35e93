//! The distribution of one covariate.

use std::{collections::BTreeSet, iter};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use survmc_core::{
    ColumnKind,
    numerics::distributions::{normal_cdf, normal_quantile},
};

use crate::{
    columns::apply,
    groups::Unit,
    settings::{
        Checked, finite, half, is_default, is_half, is_one, listed, one, positive, probabilities,
        require, strict_share,
    },
};

const MAX_LEVELS: usize = 500;

/// The distribution of a covariate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Covariate {
    /// 1 with probability `p`, otherwise 0.
    Bernoulli {
        /// The probability of a 1.
        #[serde(default = "half", skip_serializing_if = "is_half")]
        #[schemars(extend("default" = 0.5))]
        p: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = "subject"))]
        per: Unit,
    },
    /// 1 for a share `p` of each cluster's subjects, chosen at random, otherwise 0.
    Balanced {
        /// The share of 1s. Where it gives no whole number, the count is rounded at random.
        #[serde(default = "half", skip_serializing_if = "is_half")]
        #[schemars(extend("default" = 0.5))]
        p: f64,
        /// With `cluster`, that share of the clusters gets a 1.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = "subject"))]
        per: Unit,
    },
    /// A factor.
    Categorical {
        /// The labels. The first is the reference.
        levels: Vec<String>,
        /// The probability of each level; equal by default.
        #[serde(skip_serializing_if = "Option::is_none")]
        p: Option<Vec<f64>>,
        /// Whether each level gets exactly its share of each cluster, as with `balanced`.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = false))]
        balanced: bool,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = "subject"))]
        per: Unit,
    },
    /// Normal.
    Normal {
        /// The mean.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = 0))]
        mean: f64,
        /// The standard deviation.
        #[serde(default = "one", skip_serializing_if = "is_one")]
        #[schemars(extend("default" = 1))]
        sd: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = "subject"))]
        per: Unit,
    },
    /// Uniform between `min` and `max`.
    Uniform {
        /// The lower end.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = 0))]
        min: f64,
        /// The upper end.
        #[serde(default = "one", skip_serializing_if = "is_one")]
        #[schemars(extend("default" = 1))]
        max: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = "subject"))]
        per: Unit,
    },
    /// Time-varying: 0 until an exponentially distributed time, then 1.
    Switch {
        /// The hazard of switching.
        rate: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        #[schemars(extend("default" = "subject"))]
        per: Unit,
    },
}

impl Covariate {
    pub(crate) fn unit(&self) -> Unit {
        match *self {
            Self::Bernoulli { per, .. }
            | Self::Balanced { per, .. }
            | Self::Categorical { per, .. }
            | Self::Normal { per, .. }
            | Self::Uniform { per, .. }
            | Self::Switch { per, .. } => per,
        }
    }

    pub(crate) fn column_kind(&self) -> ColumnKind {
        match self {
            _ if self.is_binary() => ColumnKind::Integer,
            Self::Categorical { levels, .. } => ColumnKind::Factor(levels.clone()),
            _ => ColumnKind::Number,
        }
    }

    pub(crate) fn is_binary(&self) -> bool {
        matches!(
            self,
            Self::Bernoulli { .. } | Self::Balanced { .. } | Self::Switch { .. }
        )
    }

    pub(crate) fn is_switch(&self) -> bool {
        matches!(self, Self::Switch { .. })
    }

    pub(crate) fn is_balanced(&self) -> bool {
        matches!(
            self,
            Self::Balanced { .. } | Self::Categorical { balanced: true, .. }
        )
    }

    /// The probabilities of the values 0, 1, … of a covariate that takes no others; else empty.
    pub(crate) fn chances(&self) -> Vec<f64> {
        match self {
            Self::Bernoulli { p, .. } | Self::Balanced { p, .. } => vec![1.0 - p, *p],
            Self::Categorical { p: Some(p), .. } => {
                let sum: f64 = p.iter().sum();
                p.iter().map(|p| p / sum).collect()
            }
            Self::Categorical { levels, .. } => vec![1.0 / levels.len() as f64; levels.len()],
            _ => Vec::new(),
        }
    }

    /// The mean at time 0 of a covariate that is no factor.
    pub(crate) fn mean(&self) -> f64 {
        match *self {
            Self::Bernoulli { p, .. } | Self::Balanced { p, .. } => p,
            Self::Normal { mean, .. } => mean,
            Self::Uniform { min, max, .. } => min.midpoint(max),
            Self::Switch { .. } | Self::Categorical { .. } => 0.0,
        }
    }

    pub(crate) fn check(&self, key: &str) -> Checked {
        match *self {
            Self::Bernoulli { p, .. } | Self::Balanced { p, .. } => {
                strict_share(format!("{key}.p"), p)
            }
            Self::Categorical {
                ref levels, ref p, ..
            } => {
                check_levels(&format!("{key}.levels"), levels)?;
                (p.iter()).try_for_each(|p| probabilities(format!("{key}.p"), p, levels.len()))
            }
            Self::Normal { mean, sd, .. } => {
                finite(format!("{key}.mean"), mean)?;
                positive(format!("{key}.sd"), sd)
            }
            Self::Uniform { min, max, .. } => {
                finite(format!("{key}.min"), min)?;
                finite(format!("{key}.max"), max)?;
                require(
                    min < max,
                    key,
                    format!("needs `min` ({min}) below `max` ({max})"),
                )
            }
            Self::Switch { rate, .. } => positive(format!("{key}.rate"), rate),
        }
    }

    /// Turns standard normal draws into this covariate by an increasing function.
    pub(crate) fn shape_normal(&self, thresholds: &[f64], values: &mut [f64]) {
        match *self {
            Self::Normal { mean, sd, .. } => apply(values, move |z| mean + sd * z),
            Self::Bernoulli { p, .. } => {
                let threshold = -normal_quantile(p);
                apply(values, move |z| f64::from(z > threshold));
            }
            _ => {
                apply(values, normal_cdf);
                self.shape_uniform(thresholds, values);
            }
        }
    }

    /// Turns uniform draws into this covariate by an increasing function, with no balancing.
    pub(crate) fn shape_uniform(&self, thresholds: &[f64], values: &mut [f64]) {
        match *self {
            Self::Bernoulli { p, .. } | Self::Balanced { p, .. } => {
                apply(values, move |u| f64::from(u > 1.0 - p));
            }
            Self::Categorical { .. } => apply(values, move |u| {
                thresholds.partition_point(|&threshold| threshold < u) as f64
            }),
            Self::Uniform { min, max, .. } => apply(values, move |u| min + (max - min) * u),
            Self::Switch { rate, .. } => apply(values, move |u| -libm::log1p(-u) / rate),
            Self::Normal { .. } => unreachable!("it has its own draws"),
        }
    }

    /// Replaces uniform `values` by a random order of each value's share of them. The uniform
    /// `rounding` rounds each count up or down, so that its mean is exact.
    pub(crate) fn balance(&self, thresholds: &[f64], rounding: f64, values: &mut [f64]) {
        let size = values.len() as i64;
        let count = |share: f64| (size as f64 * share + rounding) as i64;
        let draws = values.iter_mut().zip((1..=size).rev());
        if let Self::Balanced { p, .. } = *self {
            let mut wanted = count(p);
            for (value, left) in draws {
                // All ones if chosen. A comparison becomes a branch, which is mispredicted.
                let chosen = ((*value * left as f64) as i64 - wanted) >> 63;
                wanted += chosen;
                *value = f64::from_bits(chosen as u64 & 1f64.to_bits());
            }
            return;
        }
        // Of the places that are left, how many go to each level or an earlier one.
        let mut places = [0; MAX_LEVELS];
        let places = &mut places[..thresholds.len()];
        iter::zip(&mut *places, thresholds).for_each(|(places, &share)| *places = count(share));
        for (value, left) in draws {
            let (place, mut level) = ((*value * left as f64) as i64, places.len() as i64);
            for places in &mut *places {
                let within = (place - *places) >> 63;
                level += within;
                *places += within;
            }
            *value = level as f64;
        }
    }

    pub(crate) fn describe(&self) -> String {
        let law = match self {
            Self::Bernoulli { p, .. } => format!("1 with probability {p}"),
            Self::Balanced { p, .. } => format!("1 for a fixed share {p}"),
            Self::Categorical {
                levels,
                p,
                balanced,
                ..
            } => {
                let shares = if *balanced {
                    "fixed shares"
                } else {
                    "probabilities"
                };
                let shares = match p {
                    Some(p) => format!("{shares} {}", listed(p)),
                    None => format!("equal {shares}"),
                };
                format!("a factor of {}, with {shares}", listed(levels))
            }
            Self::Normal { mean, sd, .. } => format!("normal with mean {mean} and SD {sd}"),
            Self::Uniform { min, max, .. } => format!("uniform from {min} to {max}"),
            Self::Switch { rate, .. } => format!("0 until it switches to 1 at rate {rate}"),
        };
        match self.unit() {
            Unit::Subject => law,
            unit => format!("{law}, per {}", unit.name()),
        }
    }
}

fn check_levels(key: &str, levels: &[String]) -> Checked {
    let message = format!("needs from 2 to {MAX_LEVELS} labels");
    require((2..=MAX_LEVELS).contains(&levels.len()), key, message)?;
    let mut seen = BTreeSet::new();
    for (number, level) in (1..).zip(levels) {
        let key = format!("{key}.{number}");
        let odd = |letter: char| letter == ':' || letter.is_control();
        let message = "must be one line of text with no `:`, which marks an interaction";
        require(
            !level.trim().is_empty() && !level.contains(odd),
            &key,
            message,
        )?;
        require(seen.insert(level), &key, format!("repeats `{level}`"))?;
    }
    Ok(())
}
