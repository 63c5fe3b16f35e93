//! A table of a report, and its forms as text, Markdown and CSV.

mod latex;

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::grid::{Grid, level};
use crate::{
    Error, Result,
    summary::{ScenarioSummary, Value, decimals, significant, to_decimals},
    terminal::{self, Heading},
};

#[derive(Clone, Debug)]
pub(super) enum Cell {
    Empty,
    Text(String),
    /// A formula or a command.
    Code(String),
    Count(u64),
    /// A number, and the significant digits that people are shown.
    Number(f64, i32),
    /// Shown with its Monte Carlo standard error.
    Measured(Value),
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        match text {
            "" => Self::Empty,
            _ => Self::Text(text.into()),
        }
    }
}

impl From<Option<Value>> for Cell {
    fn from(value: Option<Value>) -> Self {
        value.map_or(Self::Empty, Self::Measured)
    }
}

impl Cell {
    /// Empty if `value` is NaN.
    pub fn number(value: f64, digits: i32) -> Self {
        match value.is_nan() {
            true => Self::Empty,
            false => Self::Number(value, digits),
        }
    }
}

/// A column's name in CSV, and its heading for people.
pub(super) type Column = (String, String);

/// Rows of cells, each perhaps under a scenario. A column with nothing in it is left out.
#[derive(Clone, Debug, Default)]
pub(super) struct Table<'a> {
    scenarios: Vec<Option<&'a ScenarioSummary>>,
    columns: IndexMap<Column, Vec<Cell>>,
}

/// How a column is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Code,
    Number,
}

/// A table as people read it: rounded, with a heading where each scenario starts.
pub(super) struct Shown {
    pub headings: Vec<(String, Kind)>,
    /// The heading above the row, which is mostly empty, and the row's cells.
    pub rows: Vec<(String, Vec<String>)>,
}

impl<'a> Table<'a> {
    /// Adds a row of `(name in CSV, heading, cell)`. Every row has the same columns.
    pub fn row<'n>(
        &mut self,
        scenario: Option<&'a ScenarioSummary>,
        cells: impl IntoIterator<Item = (&'n str, &'n str, Cell)>,
    ) {
        for (index, (name, heading, cell)) in cells.into_iter().enumerate() {
            if self.scenarios.is_empty() {
                self.columns
                    .insert((name.into(), heading.into()), Vec::new());
            }
            self.columns[index].push(cell);
        }
        self.scenarios.push(scenario);
    }

    pub fn is_empty(&self) -> bool {
        self.scenarios.is_empty()
    }

    fn filled(&self) -> impl Iterator<Item = (&Column, &Vec<Cell>)> + Clone {
        let is_filled = |cell: &Cell| !matches!(cell, Cell::Empty);
        (self.columns.iter()).filter(move |(_, cells)| cells.iter().any(is_filled))
    }

    pub fn shown(&self, grid: &Grid<'_>) -> Shown {
        let mut columns: Vec<_> = (self.filled())
            .map(|(_, cells)| show_column(cells).into_iter())
            .collect();
        let mut last = None;
        let row = |scenario: &Option<&ScenarioSummary>| {
            let starts = scenario.filter(|each| last.replace(each.scenario) != Some(each.scenario));
            let heading = starts.map(|each| grid.label(each)).unwrap_or_default();
            (
                heading,
                columns.iter_mut().flat_map(Iterator::next).collect(),
            )
        };
        Shown {
            rows: self.scenarios.iter().map(row).collect(),
            headings: (self.filled())
                .map(|((_, heading), cells)| (heading.clone(), kind(cells)))
                .collect(),
        }
    }

    /// Every digit, with a column for each varied key and for each Monte Carlo error.
    pub fn csv(&self, grid: &Grid<'_>) -> Result<String> {
        let is_measured = |cells: &[Cell]| cells.iter().any(|c| matches!(c, Cell::Measured(_)));
        let columns: Vec<_> = (self.filled())
            .map(|((name, _), cells)| (name, cells, is_measured(cells)))
            .collect();
        let mut names = Vec::new();
        for (name, _, is_measured) in &columns {
            names.push((*name).clone());
            names.extend(is_measured.then(|| format!("{name}_mcse")));
        }
        if self.scenarios.iter().any(Option::is_some) {
            let keys = grid.factors.keys().map(|&key| {
                let is_taken = key == "scenario" || names.iter().any(|name| name == key);
                format!("{}{key}", if is_taken { "design." } else { "" })
            });
            let keys: Vec<_> = keys.collect();
            names.splice(..0, ["scenario".into()].into_iter().chain(keys));
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        let header = names.iter().map(|name| inert(name));
        writer.write_record(header).map_err(Error::system)?;
        for (row, scenario) in self.scenarios.iter().enumerate() {
            let mut record = Vec::new();
            if let Some(scenario) = scenario {
                record.push(scenario.scenario.to_string());
                record.extend(grid.factors.keys().map(|key| inert(level(scenario, key))));
            }
            for (_, cells, is_measured) in &columns {
                let (value, mcse) = match &cells[row] {
                    Cell::Empty => (String::new(), f64::NAN),
                    Cell::Text(text) | Cell::Code(text) => (inert(text), f64::NAN),
                    Cell::Count(count) => (count.to_string(), f64::NAN),
                    Cell::Number(value, _) => (exact(*value), f64::NAN),
                    Cell::Measured(found) => (exact(found.value), found.mcse),
                };
                record.push(value);
                record.extend(is_measured.then(|| exact(mcse)));
            }
            writer.write_record(&record).map_err(Error::system)?;
        }
        let bytes = writer.into_inner().map_err(Error::system)?;
        String::from_utf8(bytes).map_err(Error::system)
    }
}

impl Shown {
    pub fn markdown(&self, caption: &str) -> String {
        let grouped = self.rows.iter().any(|(heading, _)| !heading.is_empty());
        let headings = self.headings.iter().map(|(heading, kind)| match kind {
            Kind::Number => Heading::Number(heading),
            Kind::Text | Kind::Code => Heading::Text(heading),
        });
        let first = grouped.then_some(Heading::Text("Scenario"));
        let mut table = terminal::Table::new(first.into_iter().chain(headings));
        for (heading, cells) in &self.rows {
            let first = grouped.then(|| heading.trim_start_matches("Scenario "));
            table.row(first.into_iter().chain(cells.iter().map(String::as_str)));
        }
        let caption = terminal::escape_markdown(caption);
        format!("{caption}\n\n{}", table.to_markdown())
    }
}

fn kind(cells: &[Cell]) -> Kind {
    let kinds = cells.iter().filter_map(|cell| match cell {
        Cell::Empty => None,
        Cell::Text(_) => Some(Kind::Text),
        Cell::Code(_) => Some(Kind::Code),
        _ => Some(Kind::Number),
    });
    { kinds }.next().unwrap_or(Kind::Text)
}

/// As many measured cells as can share a decimal place, each showing one or two digits of its error.
fn show_column(cells: &[Cell]) -> Vec<String> {
    let own_places = |cell: &Cell| match cell {
        Cell::Measured(found) => decimals(found.mcse),
        _ => None,
    };
    let mut counts: BTreeMap<i32, usize> = BTreeMap::new();
    for places in cells.iter().filter_map(own_places) {
        *counts.entry(places).or_default() += 1;
    }
    let served = |places: &i32| counts[places] + counts.get(&(places + 1)).unwrap_or(&0);
    let usual = counts.keys().copied().max_by_key(served).unwrap_or(0);
    let is_numeric = kind(cells) == Kind::Number;
    let show = |cell: &Cell| match cell {
        Cell::Empty => if is_numeric { "–" } else { "" }.into(),
        Cell::Text(text) | Cell::Code(text) => text.clone(),
        Cell::Count(count) => count.to_string(),
        Cell::Number(value, digits) => significant(*value, *digits).replace('-', "−"),
        Cell::Measured(found) => match own_places(cell) {
            Some(own)
                if (usual..=usual + 1).contains(&own) && found.mcse > found.value.abs() * 1e-9 =>
            {
                let [value, mcse] = [found.value, found.mcse].map(|x| to_decimals(x, usual));
                format!("{value} ({mcse})")
            }
            _ => found.to_string(),
        }
        .replace('-', "−"),
    };
    cells.iter().map(show).collect()
}

fn exact(value: f64) -> String {
    match value.is_nan() {
        true => String::new(),
        false => format!("{value:?}"),
    }
}

/// `text` such that a spreadsheet does not take it for a formula.
fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
        && !text.parse().is_ok_and(f64::is_finite);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_shares_a_decimal_place_where_it_can() {
        let cells = [
            (0.943, 0.0073),
            (-0.5, 0.0158),
            (0.25, 0.003),
            (1234.0, 250.0),
        ]
        .map(|(value, mcse)| {
            Cell::Measured(Value {
                value,
                mcse,
                n: 1000,
            })
        });
        assert_eq!(
            show_column(&cells),
            [
                "0.943 (0.007)",
                "−0.500 (0.016)",
                "0.250 (0.003)",
                "1230 (250)"
            ]
        );
    }

    #[test]
    fn only_what_a_spreadsheet_would_compute_is_quoted() {
        assert_eq!(
            ["=1+1", " @x", "-0.5", "-1-1", "cox"].map(inert),
            ["'=1+1", "' @x", "-0.5", "'-1-1", "cox"]
        );
    }
}
