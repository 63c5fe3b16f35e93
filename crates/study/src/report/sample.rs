//! The few scenarios whose estimates are drawn one by one.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use survmc_core::Name;

use super::grid::Grid;
use crate::{
    Error, Result,
    summary::{self, Measure, Row, Series},
};

/// The positions of the scenarios whose estimates are drawn: those asked for, or else as
/// many as fill a page, taking first the one with the worst coverage.
pub(super) fn drawn_scenarios(grid: &Grid<'_>) -> Result<Vec<usize>> {
    let scenarios = grid.scenarios();
    let position = |number: &u32| {
        let found = scenarios.iter().position(|each| each.scenario == *number);
        found.ok_or_else(|| {
            let count = scenarios.len();
            Error::input(format!(
                "there is no scenario {number}: there are 1 to {count}"
            ))
        })
    };
    if !grid.input.drawn.is_empty() {
        let asked: IndexSet<u32> = grid.input.drawn.iter().copied().collect();
        return asked.iter().map(position).collect();
    }
    let farthest = |measure, target: f64| {
        let cells = grid.parameters.iter().flat_map(|each| &each.cells);
        let distances = cells.filter_map(|(&(scenario, _), cell)| {
            Some((scenario, (cell.get(measure)?.value - target).abs()))
        });
        Some(distances.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    };
    let room = if grid.method_count() <= 4 || scenarios.len() <= 4 {
        4
    } else {
        2
    };
    let candidates = [
        farthest(Measure::Coverage, grid.input.settings.level),
        (!scenarios.is_empty()).then_some(0),
        farthest(Measure::StandardisedBias, 0.0),
    ];
    let last_first = (0..scenarios.len()).rev().take(room);
    let chosen: IndexSet<_> = candidates.into_iter().flatten().chain(last_first).collect();
    let mut chosen: Vec<_> = chosen.into_iter().take(room).collect();
    chosen.sort();
    Ok(chosen)
}

/// The estimates of one scenario.
pub(super) struct Sample {
    /// The scenario's position.
    pub scenario: usize,
    series: Vec<Series>,
    left_out: BTreeMap<Name, Vec<u32>>,
}

impl Sample {
    pub fn new(grid: &Grid<'_>, scenario: usize, series: Vec<Series>) -> Self {
        Self {
            scenario,
            left_out: summary::left_out(&series, grid.input.settings),
            series,
        }
    }

    pub fn series(&self, method: &str, parameter: &str) -> Option<&Series> {
        let mut all = self.series.iter();
        all.find(|each| &*each.method == method && &*each.parameter == parameter)
    }

    /// Whether the summaries use the estimate in `row`.
    pub fn keeps(&self, parameter: &str, row: &Row) -> bool {
        let left_out = self.left_out.get(parameter).map_or(&[][..], Vec::as_slice);
        row.counts() && !row.estimate.is_nan() && left_out.binary_search(&row.replication).is_err()
    }

    /// The rows of one method and parameter that the summaries use.
    pub fn rows(&self, method: &str, parameter: &str) -> impl Iterator<Item = Row> {
        let rows = self
            .series(method, parameter)
            .into_iter()
            .flat_map(Series::rows);
        rows.filter(move |row| self.keeps(parameter, row))
    }
}
