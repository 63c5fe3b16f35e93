//! The finished summaries of scenarios, and what the terminal and the report both read from them.

use indexmap::{IndexMap, IndexSet};
use survmc_core::Parameter;

use super::{Measure, Performance, Timing};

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
