//! A `[[checks]]` table, as written and as planned.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::summary::Measure;

/// A band that a performance measure must lie in.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckSettings {
    /// The method to judge.
    pub method: String,
    /// The parameter to judge. A final `*` stands for any ending, as in `var.*`.
    pub parameter: String,
    /// The measure to judge.
    pub measure: Measure,
    /// The lowest and highest acceptable value; one of them may be `-inf` or `inf`.
    pub within: [f64; 2],
    /// Keeps the check to the scenarios with these levels.
    #[serde(default, rename = "where")]
    pub only_where: serde_json::Map<String, serde_json::Value>,
}

impl CheckSettings {
    /// The check on these scenarios (from 1) and methods, or what is wrong with `within`.
    pub fn plan(&self, targets: Vec<(u32, String)>) -> Result<Check, String> {
        let [low, high] = self.within;
        if low.is_nan() || high.is_nan() || low >= high {
            return Err("`within` is [low, high], with low below high".into());
        }
        if self.measure.is_share()
            && [low, high]
                .iter()
                .any(|end| end.is_finite() && !(0.0..=1.0).contains(end))
        {
            return Err(format!(
                "{} is a fraction: write 0.95, not 95",
                self.measure
            ));
        }
        let (floor, ceiling) = self.measure.range();
        if low <= floor && high >= ceiling {
            return Err(format!(
                "every {} lies in this band, so the check could never fail",
                self.measure
            ));
        }
        Ok(Check {
            method: self.method.clone(),
            parameter: self.parameter.clone(),
            measure: self.measure,
            low: low.is_finite().then_some(low),
            high: high.is_finite().then_some(high),
            targets,
        })
    }
}

/// A check with its `where` resolved, in the form that a results folder keeps.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Check {
    /// The method, as written.
    pub method: String,
    /// The parameter, as written.
    pub parameter: String,
    /// The measure.
    pub measure: Measure,
    /// The lowest acceptable value, if there is one.
    pub low: Option<f64>,
    /// The highest acceptable value, if there is one.
    pub high: Option<f64>,
    /// Each scenario (from 1) and method that the check applies to.
    pub targets: Vec<(u32, String)>,
}

impl Check {
    /// Whether the check applies to `parameter`.
    pub fn names(&self, parameter: &str) -> bool {
        match self.parameter.strip_suffix('*') {
            Some(start) => parameter.starts_with(start),
            None => parameter == self.parameter,
        }
    }
}
