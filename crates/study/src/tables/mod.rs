//! Parquet files. No other module uses polars, and this one never starts its threads.

mod encode;
mod frame;
mod layout;
mod results;
mod rows;

pub use frame::{read_frame, write_frame};
pub use layout::Table;
pub use results::{DiagnosticRow, FitRow, Results};
pub use rows::write_summary;

use crate::{
    plan::{Level, Outline, Scenario},
    summary::{Performance, ScenarioSummary, Timing},
};

/// Labels a scenario's measures and times with its number and levels.
pub fn scenario_summary(
    study: &Outline,
    scenario: &Scenario,
    performance: Vec<Performance>,
    timing: Vec<Timing>,
) -> ScenarioSummary {
    let levels = study.varied.iter().zip(&scenario.levels);
    ScenarioSummary {
        scenario: scenario.number as u32,
        levels: (levels.filter(|(_, level)| **level != Level::Missing))
            .map(|(varied, level)| (varied.key.clone(), level.to_string()))
            .collect(),
        performance,
        timing,
    }
}
