//! Covariates, independent or joined by a Gaussian copula.

use std::{collections::BTreeMap, mem};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use survmc_core::numerics::distributions::{normal_cdf, normal_quantile};

use crate::{
    columns::{apply, spread},
    correlation::{correlate, semidefinite_root},
    draws::{Draws, Part},
    settings::{
        Checked, Pairs, Values, entries, fault, finite, half, is_default, is_half, is_one, listed,
        one, positive, require, strict_share,
    },
};

const MAX_COVARIATES: usize = 500;

/// What one draw belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Each subject has its own value.
    #[default]
    Subject,
    /// The subjects of a cluster share one value.
    Cluster,
}

/// The distribution of a covariate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Covariate {
    /// 1 with probability `p`, otherwise 0.
    Bernoulli {
        /// The probability of a 1.
        #[serde(default = "half", skip_serializing_if = "is_half")]
        p: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        per: Unit,
    },
    /// 1 for a share `p` of each cluster's subjects, chosen at random, otherwise 0.
    Balanced {
        /// The share of 1s. Where it gives no whole number, the count is rounded at random.
        #[serde(default = "half", skip_serializing_if = "is_half")]
        p: f64,
        /// With `cluster`, that share of the clusters gets a 1.
        #[serde(default, skip_serializing_if = "is_default")]
        per: Unit,
    },
    /// Normal.
    Normal {
        /// The mean.
        #[serde(default, skip_serializing_if = "is_default")]
        mean: f64,
        /// The standard deviation.
        #[serde(default = "one", skip_serializing_if = "is_one")]
        sd: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        per: Unit,
    },
    /// Uniform between `min` and `max`.
    Uniform {
        /// The lower end.
        #[serde(default, skip_serializing_if = "is_default")]
        min: f64,
        /// The upper end.
        #[serde(default = "one", skip_serializing_if = "is_one")]
        max: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        per: Unit,
    },
    /// Time-varying: 0 until an exponentially distributed time, then 1.
    Switch {
        /// The hazard of switching.
        rate: f64,
        /// Whether each subject or each cluster gets a draw.
        #[serde(default, skip_serializing_if = "is_default")]
        per: Unit,
    },
}

impl Covariate {
    pub(crate) fn unit(self) -> Unit {
        match self {
            Self::Bernoulli { per, .. }
            | Self::Balanced { per, .. }
            | Self::Normal { per, .. }
            | Self::Uniform { per, .. }
            | Self::Switch { per, .. } => per,
        }
    }

    pub(crate) fn is_binary(self) -> bool {
        !matches!(self, Self::Normal { .. } | Self::Uniform { .. })
    }

    pub(crate) fn is_switch(self) -> bool {
        matches!(self, Self::Switch { .. })
    }

    /// The mean at time 0.
    pub(crate) fn mean(self) -> f64 {
        match self {
            Self::Bernoulli { p, .. } | Self::Balanced { p, .. } => p,
            Self::Normal { mean, .. } => mean,
            Self::Uniform { min, max, .. } => min.midpoint(max),
            Self::Switch { .. } => 0.0,
        }
    }

    fn check(self, key: &str) -> Checked {
        match self {
            Self::Bernoulli { p, .. } | Self::Balanced { p, .. } => {
                strict_share(format!("{key}.p"), p)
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
    fn shape_normal(self, values: &mut [f64]) {
        match self {
            Self::Normal { mean, sd, .. } => apply(values, move |z| mean + sd * z),
            Self::Bernoulli { p, .. } => {
                let threshold = -normal_quantile(p);
                apply(values, move |z| f64::from(z > threshold));
            }
            _ => {
                apply(values, normal_cdf);
                self.shape_uniform(values);
            }
        }
    }

    /// Turns uniform draws into this covariate by an increasing function.
    fn shape_uniform(self, values: &mut [f64]) {
        match self {
            Self::Bernoulli { p, .. } => apply(values, move |u| f64::from(u > 1.0 - p)),
            Self::Uniform { min, max, .. } => apply(values, move |u| min + (max - min) * u),
            Self::Switch { rate, .. } => apply(values, move |u| -libm::log1p(-u) / rate),
            Self::Normal { .. } | Self::Balanced { .. } => {
                unreachable!("these have their own draws")
            }
        }
    }

    fn describe(self) -> String {
        let law = match self {
            Self::Bernoulli { p, .. } => format!("1 with probability {p}"),
            Self::Balanced { p, .. } => format!("1 for a fixed share {p}"),
            Self::Normal { mean, sd, .. } => format!("normal with mean {mean} and SD {sd}"),
            Self::Uniform { min, max, .. } => format!("uniform from {min} to {max}"),
            Self::Switch { rate, .. } => format!("0 until it switches to 1 at rate {rate}"),
        };
        match self.unit() {
            Unit::Subject => law,
            Unit::Cluster => law + ", per cluster",
        }
    }
}

/// A design's checked covariates, in the order of their names.
#[derive(Clone)]
pub(crate) struct Covariates {
    pub(crate) names: Vec<String>,
    pub(crate) laws: Vec<Covariate>,
    /// Which of them the copula joins.
    correlated: Vec<bool>,
    /// The root of the copula's correlation matrix, over all covariates; empty with no copula.
    root: Vec<Vec<f64>>,
    correlation: Pairs,
}

impl Covariates {
    pub(crate) fn new(laws: &BTreeMap<String, Covariate>, correlation: &Pairs) -> Checked<Self> {
        let too_many = format!("may hold at most {MAX_COVARIATES} covariates");
        require(laws.len() <= MAX_COVARIATES, "covariates", too_many)?;
        for (name, law) in laws {
            let key = format!("covariates.{name}");
            let plain = name.starts_with(char::is_alphabetic)
                && name
                    .chars()
                    .all(|letter| letter.is_alphanumeric() || letter == '_');
            require(
                plain,
                &key,
                "needs a name of letters, digits and `_` that starts with a letter",
            )?;
            law.check(&key)?;
        }
        let mut covariates = Self {
            names: laws.keys().cloned().collect(),
            laws: laws.values().copied().collect(),
            correlated: vec![false; laws.len()],
            root: Vec::new(),
            correlation: correlation.clone(),
        };
        covariates.join(correlation)?;
        Ok(covariates)
    }

    fn join(&mut self, correlation: &Pairs) -> Checked {
        let count = self.names.len();
        let unit_row = |i| (0..count).map(|j| f64::from(i == j)).collect();
        let mut matrix: Vec<Vec<f64>> = (0..count).map(unit_row).collect();
        for (key, [first, second], value) in entries("correlation", correlation)? {
            let (i, j) = (self.position(&key, first)?, self.position(&key, second)?);
            require(
                value.abs() <= 1.0,
                &key,
                format!("must be from -1 to 1, not {value}"),
            )?;
            let balanced = [i, j]
                .iter()
                .any(|&k| matches!(self.laws[k], Covariate::Balanced { .. }));
            require(
                !balanced,
                &key,
                "cannot name a `balanced` covariate: make it `bernoulli`",
            )?;
            let same_unit = self.laws[i].unit() == self.laws[j].unit();
            require(same_unit, &key, "needs two covariates with the same `per`")?;
            (matrix[i][j], matrix[j][i]) = (value, value);
            (self.correlated[i], self.correlated[j]) = (true, true);
        }
        if self.correlated.contains(&true) {
            let impossible = "these correlations cannot hold together (their matrix has a negative eigenvalue): bring some nearer 0";
            self.root =
                semidefinite_root(&matrix).ok_or_else(|| fault("correlation", impossible))?;
        }
        Ok(())
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| known == name)
    }

    /// Where the covariate that the setting `key` names stands.
    pub(crate) fn position(&self, key: &str, name: &str) -> Checked<usize> {
        self.find(name).ok_or_else(|| {
            let known = match self.names.len() {
                0 => "there are none".into(),
                _ => format!("the design has {}", listed(&self.names)),
            };
            fault(
                key,
                format!(
                    "`{name}` is not a covariate ({known}): correct it, or add `covariates.{name}`"
                ),
            )
        })
    }

    /// One coefficient per covariate, 0 where the table `key` has none.
    pub(crate) fn coefficients(&self, key: &str, values: &Values) -> Checked<Vec<f64>> {
        let mut coefficients = vec![0.0; self.names.len()];
        for (name, &value) in values {
            let key = format!("{key}.{name}");
            finite(&key, value)?;
            coefficients[self.position(&key, name)?] = value;
        }
        Ok(coefficients)
    }

    /// Draws one column per covariate. That of a switch holds the time of switching.
    pub(crate) fn draw(
        &self,
        draws: &mut Draws,
        sizes: &[usize],
        columns: &mut Vec<Vec<f64>>,
        spare: &mut Vec<f64>,
    ) {
        let subjects = sizes.iter().sum();
        columns.resize(self.names.len(), Vec::new());
        for (index, column) in columns.iter_mut().enumerate() {
            let count = match self.laws[index].unit() {
                Unit::Subject => subjects,
                Unit::Cluster => sizes.len(),
            };
            if self.starts_normal(index) {
                draws.normal(Part::Covariate, &self.names[index], count, column);
            } else {
                draws.uniform(Part::Covariate, &self.names[index], count, column);
            }
        }
        correlate(&self.root, columns);
        for (index, (column, &law)) in columns.iter_mut().zip(&self.laws).enumerate() {
            match law {
                _ if self.starts_normal(index) => law.shape_normal(column),
                Covariate::Balanced { p, per } => {
                    let groups = if per == Unit::Subject {
                        sizes
                    } else {
                        &[sizes.len()]
                    };
                    draws.uniform(Part::Rounding, &self.names[index], groups.len(), spare);
                    balance(p, groups, spare, column);
                }
                _ => law.shape_uniform(column),
            }
            if law.unit() == Unit::Cluster {
                spread(column.iter().copied(), sizes, spare);
                mem::swap(column, spare);
            }
        }
    }

    fn starts_normal(&self, index: usize) -> bool {
        self.correlated[index] || matches!(self.laws[index], Covariate::Normal { .. })
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        let laws = self.names.iter().zip(&self.laws);
        let laws = laws.map(|(name, law)| format!("The covariate {name} is {}.", law.describe()));
        let pairs = self.correlation.iter().flat_map(|(first, values)| {
            values.iter().map(move |(second, value)| {
                format!("A Gaussian copula with correlation {value} joins {first} and {second}.")
            })
        });
        laws.chain(pairs).collect()
    }
}

/// Replaces uniform `values` by a random choice of a share `p` of each group.
fn balance(p: f64, groups: &[usize], roundings: &[f64], mut values: &mut [f64]) {
    for (&size, rounding) in groups.iter().zip(roundings) {
        let mut wanted = (size as f64 * p + rounding) as i64;
        let group;
        (group, values) = values.split_at_mut(size);
        for (value, left) in group.iter_mut().zip((1..=size as i64).rev()) {
            let chosen = ((*value * left as f64) as i64) < wanted;
            wanted -= i64::from(chosen);
            *value = f64::from(chosen);
        }
    }
}
