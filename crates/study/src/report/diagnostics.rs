//! The numbers that methods give about their own fits, such as the rows that they dropped.

use rayon::prelude::*;
use survmc_core::Name;

use super::{Caption, Origin, Part, Section, grid::Grid, performance::PARENTHESES};
use crate::tabular::{Cell, Table};
use crate::{
    Result,
    summary::{ScenarioSummary, Value, statistics::Moments},
    support::grouped,
    tables::{DiagnosticRow, Results},
};

/// Nothing, if every such number is 0.
pub(super) fn section(grid: &Grid<'_>) -> Result<Option<Section>> {
    let Origin::Run(results, _) = grid.input.origin else {
        return Ok(None);
    };
    let all = (grid.scenarios().par_iter())
        .map(|scenario| means(results, scenario))
        .collect::<Result<Vec<_>>>()?;
    let mut table = Table::default();
    for (scenario, mut means) in grid.scenarios().iter().zip(all) {
        means.retain(|((method, _), _)| grid.choices.methods.contains_key(&**method));
        for ((method, name), mean) in means {
            let cells = [
                grid.method_field(&method),
                ("diagnostic", "Diagnostic", Cell::from(&*name)),
                ("mean", "Mean", Cell::Measured(mean)),
                ("n", "n", Cell::Count(mean.n)),
            ];
            grid.add_row(&mut table, scenario, cells);
        }
    }
    if table.is_empty() {
        return Ok(None);
    }
    let text = format!(
        "What the methods recorded about their fits, failed ones included. A number that was \
         always 0 is left out. {PARENTHESES}"
    );
    let part = Part::Table(Caption::new("diagnostics", text), table);
    Ok(Some(Section::new("Diagnostics", vec![part])))
}

fn means(results: &Results, scenario: &ScenarioSummary) -> Result<Vec<((Name, Name), Value)>> {
    let mut rows = results.diagnostics(scenario.scenario as usize)?;
    rows.retain(|row| row.value.is_finite());
    let keyed = |row: DiagnosticRow| Some(((row.method?, row.diagnostic), row.value));
    let mut values = grouped(rows.into_iter().filter_map(keyed));
    values.retain(|_, values| values.iter().any(|&value| value != 0.0));
    values.sort_by_key(|(method, _), _| results.outline().method_index(method));
    let mean = |(key, values): (_, Vec<f64>)| (key, Moments::of(values.into_iter()).mean());
    Ok(values.into_iter().map(mean).collect())
}
