//! The choices that a summary depends on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use survmc_core::Alternative;

/// The choices that a summary depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The confidence level.
    pub level: f64,
    /// A test rejects where its p-value is at most this; by default, one minus the level.
    pub alpha: Option<f64>,
    /// The side on which each one-sided test looks, by parameter.
    pub alternatives: BTreeMap<String, Alternative>,
    /// Null values that are not 0, by parameter.
    pub nulls: BTreeMap<String, f64>,
    /// The method that the others are compared with; by default that of the first series.
    pub reference: Option<String>,
    /// Whether to keep only the replications in which every method's fit counts.
    pub complete_replications: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            level: 0.95,
            alpha: None,
            alternatives: BTreeMap::new(),
            nulls: BTreeMap::new(),
            reference: None,
            complete_replications: false,
        }
    }
}

impl Settings {
    /// The nominal size of the tests.
    pub fn size(&self) -> f64 {
        // 1 − 0.95 is a little above 0.05, and 1 − 0.9 a little below 0.1.
        (self.alpha).unwrap_or(((1.0 - self.level) * 1e12).round() / 1e12)
    }

    /// The value that tests of `parameter` are against.
    pub fn null(&self, parameter: &str) -> f64 {
        self.nulls.get(parameter).copied().unwrap_or(0.0)
    }

    /// Whether the null hypothesis holds at `truth`. That of a one-sided test holds on a whole side.
    pub fn is_null(&self, parameter: &str, truth: f64) -> bool {
        // A true value found by integration, such as a difference of two equal curves, is rounded.
        const ROUNDING: f64 = 1e-12;
        let excess = truth - self.null(parameter);
        match self.alternatives.get(parameter) {
            None => excess.abs() <= ROUNDING,
            Some(Alternative::Less) => excess >= -ROUNDING,
            Some(Alternative::Greater) => excess <= ROUNDING,
        }
    }
}
