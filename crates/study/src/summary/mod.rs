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
mod scenario;
mod series;
mod settings;
pub(crate) mod statistics;
#[cfg(test)]
mod tests;
mod timing;

use std::{collections::BTreeMap, fmt};

use indexmap::IndexMap;
use rayon::prelude::*;
use survmc_core::Name;

use crate::support::grouped;

pub use measure::Measure;
use performance::SeriesInContext;
pub use performance::{Performance, Rejections};
pub use rounding::{decimals, duration, round_to_mcse};
pub(crate) use scenario::levels_label;
pub use scenario::{ScenarioSummary, Unusable, incidental, unusable, varied_levels};
pub use series::{Row, Series};
pub use settings::Settings;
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
