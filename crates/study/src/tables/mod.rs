//! Parquet files. No other module uses polars, and this one never starts its threads.

mod encode;
mod frame;
mod layout;
mod raw;
mod results;
mod rows;
mod write;

pub use frame::{column_names, read_columns, read_frame, write_frame};
pub use layout::Table;
pub use results::{DiagnosticRow, FitRow, Results};
pub use rows::write_summary;
pub(crate) use write::write_tables;

use crate::{
    plan::{Outline, Scenario},
    summary::{Performance, ScenarioSummary, Timing},
};

/// Labels a scenario's measures and times with its number and levels.
pub fn scenario_summary(
    study: &Outline,
    scenario: &Scenario,
    performance: Vec<Performance>,
    timing: Vec<Timing>,
) -> ScenarioSummary {
    ScenarioSummary {
        scenario: scenario.number as u32,
        levels: study.levels(scenario),
        performance,
        timing,
    }
}
