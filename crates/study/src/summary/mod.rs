//! Performance measures with their Monte Carlo standard errors, after Morris, White and Crowther
//! (2019).
//!
//! ```
//! use survmc::summary::{Measure, Row, Series, Settings, summarise};
//! use survmc::survmc_core::Status;
//!
//! let mut series = Series::new("cox", "beta.x");
//! series.extend([(1, 0.5), (2, 1.0), (3, 1.5)].map(|(replication, estimate)| Row {
//!     replication,
//!     status: Status::Converged,
//!     truth: 0.75,
//!     estimate,
//!     se: 0.25,
//!     lower: estimate - 0.5,
//!     upper: estimate + 0.5,
//!     p_value: f64::NAN,
//! }));
//! let performance = summarise(&[series], &Settings::default());
//! assert_eq!(performance[0].get(Measure::Bias).unwrap().value, 0.25);
//! ```

pub mod foreign;
mod measure;
mod performance;
mod rounding;
mod series;
pub(crate) mod statistics;
#[cfg(test)]
mod tests;
mod timing;

use std::{collections::BTreeMap, fmt, hash::Hash};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use survmc_core::{Alternative, Name, Parameter};

pub use measure::Measure;
use performance::SeriesInContext;
pub use performance::{Performance, Rejections};
pub use rounding::{decimals, duration, round_to_mcse};
pub use series::{Row, Series};
pub use statistics::quantile;
pub use survmc_core::text::{MISSING, significant, to_decimals};
pub use timing::Timing;

/// The value of a measure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    /// The value.
    pub value: f64,
    /// Its Monte Carlo standard error; NaN if there are too few rows to tell.
    pub mcse: f64,
    /// The number of rows used.
    pub n: u64,
}

impl Value {
    /// What no rows give.
    pub const UNKNOWN: Self = Self {
        value: f64::NAN,
        mcse: f64::NAN,
        n: 0,
    };

    fn new(value: f64, mcse: f64, n: u64) -> Self {
        Self { value, mcse, n }
    }
}

/// Writes `0.0168 (0.0048)`, rounded by [`round_to_mcse`].
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match round_to_mcse(self.value, self.mcse) {
            (value, _) if self.mcse.is_nan() => f.pad(&value),
            (value, mcse) => f.pad(&format!("{value} ({mcse})")),
        }
    }
}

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

/// Everything that the tables say about one scenario.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScenarioSummary {
    /// The scenario, from 1.
    pub scenario: u32,
    /// Each varied key with its level, as text.
    pub levels: Vec<(String, String)>,
    /// One entry per method and parameter.
    pub performance: Vec<Performance>,
    /// One entry per method.
    pub timing: Vec<Timing>,
}

impl ScenarioSummary {
    /// Its level of `key`; empty if it does not set that key.
    pub fn level(&self, key: &str) -> &str {
        let found = self.levels.iter().find(|(each, _)| each == key);
        found.map_or("", |(_, level)| level)
    }

    /// Its levels, such as `clusters = 37, var.x = 0.2`.
    pub fn label(&self) -> String {
        levels_label(&self.levels)
    }
}

pub(crate) fn levels_label(levels: &[(String, String)]) -> String {
    let pairs = levels.iter().map(|(key, level)| format!("{key} = {level}"));
    Vec::from_iter(pairs).join(", ")
}

/// A method's estimates of one parameter in one scenario that do not count though their fits do,
/// as when that coefficient alone is infinite.
pub struct Unusable<'a> {
    /// The scenario.
    pub scenario: &'a ScenarioSummary,
    /// The method and the parameter.
    pub performance: &'a Performance,
    /// How many.
    pub count: u64,
}

/// Every such case, in order.
pub fn unusable(scenarios: &[ScenarioSummary]) -> impl Iterator<Item = Unusable<'_>> {
    scenarios.iter().flat_map(|scenario| {
        scenario.performance.iter().filter_map(move |performance| {
            let fits = scenario
                .timing
                .iter()
                .find(|at| at.method == performance.method)?;
            let share = performance.get(Measure::Convergence)?;
            let count =
                (fits.usable()).saturating_sub((share.value * share.n as f64).round() as u64);
            (count > 0).then_some(Unusable {
                scenario,
                performance,
                count,
            })
        })
    })
}

/// The levels of each varied key, in order of first appearance.
pub fn varied_levels(scenarios: &[ScenarioSummary]) -> IndexMap<&str, IndexSet<&str>> {
    let mut keys: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
    for (key, level) in scenarios.iter().flat_map(|scenario| &scenario.levels) {
        keys.entry(key).or_default().insert(level);
    }
    keys
}

/// The coefficients that a model needs and a study does not judge: three or more levels of one
/// term, such as `factor(cluster)`, none of which has a true value.
pub fn incidental(scenarios: &[ScenarioSummary]) -> IndexSet<&str> {
    const FEWEST: usize = 3;
    let mut terms: IndexMap<&str, (IndexSet<&str>, bool)> = IndexMap::new();
    for each in scenarios.iter().flat_map(|scenario| &scenario.performance) {
        if let Parameter::Coefficient(name) = Parameter::parse(&each.parameter)
            && let Some(end) = name.rfind(['.', ')'])
        {
            let (levels, is_judged) = terms.entry(&name[..end]).or_default();
            levels.insert(&each.parameter);
            *is_judged |= !each.truth.is_nan() || each.get(Measure::Bias).is_some();
        }
    }
    terms.retain(|_, (levels, is_judged)| levels.len() >= FEWEST && !*is_judged);
    terms.into_values().flat_map(|(levels, _)| levels).collect()
}

/// The measures of one scenario: one [`Performance`] for each series, in the same order.
pub fn summarise(scenario: &[Series], settings: &Settings) -> Vec<Performance> {
    let by_method = by_method(scenario);
    let attempts: IndexMap<&str, usize> = (by_method.iter())
        .map(|(method, series)| (*method, attempted(series.iter().copied()).len()))
        .collect();
    let left_out = left_out(scenario, settings);
    let reference = (settings.reference.as_deref()).or(by_method.keys().next().copied());
    let references: BTreeMap<&str, &Series> = (scenario.iter())
        .filter(|series| Some(&*series.method) == reference)
        .map(|series| (&*series.parameter, series))
        .collect();
    let subject = |series| SeriesInContext {
        series,
        reference: references.get(&*series.parameter).copied(),
        attempts: attempts[&*series.method] as u64,
        left_out: left_out.get(&series.parameter).map_or(&[], Vec::as_slice),
        settings,
    };
    (scenario.par_iter())
        .map(|series| subject(series).performance())
        .collect()
}

/// The replications in which some of these series has a row, in increasing order.
fn attempted<'a>(series: impl Iterator<Item = &'a Series>) -> Vec<u32> {
    union(series.map(|series| series.replications().iter().copied()))
}

fn union(lists: impl Iterator<Item = impl Iterator<Item = u32>>) -> Vec<u32> {
    let mut all = Vec::new();
    for list in lists {
        all.extend(list);
        // The stable sort merges two sorted runs in linear time.
        all.sort();
        all.dedup();
    }
    all
}

/// The values that go with each key, in order of first appearance.
pub(crate) fn grouped<K: Hash + Eq, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> IndexMap<K, Vec<V>> {
    let mut groups: IndexMap<K, Vec<V>> = IndexMap::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}

fn by_method(scenario: &[Series]) -> IndexMap<&str, Vec<&Series>> {
    grouped(scenario.iter().map(|series| (&*series.method, series)))
}

/// The replications that [`Settings::complete_replications`] leaves out of a scenario, by parameter
/// and in increasing order: those in which some method has no row that counts, or has a row for
/// that parameter that does not.
pub fn left_out(scenario: &[Series], settings: &Settings) -> BTreeMap<Name, Vec<u32>> {
    let mut left_out = BTreeMap::new();
    if !settings.complete_replications {
        return left_out;
    }
    let all = attempted(scenario.iter());
    let failed = union(by_method(scenario).values().map(|series| {
        let rows = series
            .iter()
            .map(|series| series.rows().filter(Row::counts));
        let counted = union(rows.map(|rows| rows.map(|row| row.replication)));
        (all.iter().copied()).filter(move |each| counted.binary_search(each).is_err())
    }));
    for series in scenario {
        let known = left_out.entry(series.parameter.clone());
        let known = known.or_insert_with(|| failed.clone());
        known.extend(
            series
                .rows()
                .filter(|row| !row.counts())
                .map(|row| row.replication),
        );
        known.sort();
        known.dedup();
    }
    left_out
}
