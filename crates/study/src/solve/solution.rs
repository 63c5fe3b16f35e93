//! What the searches found, and `solution.parquet`.

use std::path::Path;

use survmc_core::Column;

use super::Finding;
use crate::{
    Result,
    layout::{Level, LevelKind, SOLUTION_FILE, VariedKey},
    parquet::Schema,
    plan::Target,
};

/// The answer for each scenario and method.
#[derive(Clone, Debug)]
pub struct Solution {
    /// What was asked.
    pub target: Target,
    /// The keys that the study file varies.
    pub varied: Vec<VariedKey>,
    /// By scenario, then method.
    pub rows: Vec<SolutionRow>,
}

/// One row of `solution.parquet`.
#[derive(Clone, Debug)]
pub struct SolutionRow {
    /// The scenario's number in the study file.
    pub scenario: usize,
    /// One for each of [`Solution::varied`].
    pub levels: Vec<Level>,
    /// The method.
    pub method: String,
    /// The first of the target's parameters that the method has.
    pub parameter: Option<String>,
    /// Whether and where the target is reached.
    pub finding: Finding,
    /// The first value of the key that reaches it.
    pub value: Option<f64>,
    /// That value's 95% Monte Carlo interval. An end that may lie outside the range is unknown.
    pub interval: [Option<f64>; 2],
    /// The measure at `value`, or else at the best end of the range, and its Monte Carlo error.
    pub achieved: [f64; 2],
    /// The share of rejections at `value` when the null is true, and its error; or NaN.
    pub type_i_error: [f64; 2],
}

impl Solution {
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        use LevelKind::{Integer, Number, Text};
        let column = |name: &str, kind, cell: &dyn Fn(&SolutionRow) -> Level| {
            (
                kind,
                level_column(name, kind, self.rows.iter().map(cell).collect()),
            )
        };
        let text = |name, cell: &dyn Fn(&SolutionRow) -> Option<String>| {
            column(name, Text, &|row| {
                cell(row).map_or(Level::Missing, Level::Text)
            })
        };
        let number = |name, cell: &dyn Fn(&SolutionRow) -> Option<f64>| {
            column(name, Number, &|row| {
                cell(row).map_or(Level::Missing, Level::Number)
            })
        };
        let own = [
            text("method", &|row| Some(row.method.clone())),
            text("parameter", &|row| row.parameter.clone()),
            text("key", &|_| Some(self.target.key.clone())),
            text("status", &|row| Some(row.finding.as_str().into())),
            number("value", &|row| row.value),
            number("lower", &|row| row.interval[0]),
            number("upper", &|row| row.interval[1]),
            text("measure", &|_| Some(self.target.measure.to_string())),
            number("target", &|_| Some(self.target.target)),
            number("achieved", &|row| Some(row.achieved[0])),
            number("achieved_mcse", &|row| Some(row.achieved[1])),
            number("type_i_error", &|row| Some(row.type_i_error[0])),
            number("type_i_error_mcse", &|row| Some(row.type_i_error[1])),
        ];
        let mut columns = vec![column("scenario", Integer, &|row| {
            Level::Integer(row.scenario as i64)
        })];
        for (at, varied) in self.varied.iter().enumerate() {
            let taken = own.iter().map(|(_, column)| &*column.name);
            let name = VariedKey::new(&varied.column, varied.kind, taken).column;
            columns.push(column(&name, varied.kind, &|row| row.levels[at].clone()));
        }
        columns.extend(own);
        let schema = Schema::new(columns.iter().map(|(kind, column)| (&*column.name, *kind)));
        let columns = columns.into_iter().map(|(_, column)| column);
        schema.write(&folder.join(SOLUTION_FILE), columns.collect())
    }
}

fn level_column(name: &str, kind: LevelKind, cells: Vec<Level>) -> Column {
    if kind == LevelKind::Text {
        let texts = cells.iter().map(|cell| match cell {
            Level::Text(text) => Some(text.as_str()),
            _ => None,
        });
        return Column::texts(name, texts);
    }
    Column::numbers(name, cells.iter().map(Level::number))
}
