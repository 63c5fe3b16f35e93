//! Collecting the rows of a results table.

use std::path::Path;

use indexmap::IndexSet;
use survmc_core::{Column, ColumnKind, Status};

use super::Table;
use crate::{
    Result,
    parquet::Schema,
    plan::{Level, VariedKey},
    summary::{Performance, ScenarioSummary, Timing},
};

/// The rows of one row group. Every cell is an `f64`: text goes in by its [`code`](Self::code).
pub(super) struct Rows {
    /// `scenario` and the varied keys.
    leading: Vec<Vec<f64>>,
    own: Vec<Vec<f64>>,
    /// The distinct texts of each column, the leading ones first.
    texts: Vec<IndexSet<String>>,
}

impl Rows {
    pub fn new(table: Table, varied: &[VariedKey]) -> Self {
        let (leading, own) = (1 + varied.len(), table.columns());
        let mut texts = vec![IndexSet::new(); leading + own.len()];
        if let Some(at) = own.iter().position(|(name, _)| *name == "status") {
            texts[leading + at].extend(Status::ALL.map(|status| status.to_string()));
        }
        Self {
            leading: vec![Vec::new(); leading],
            own: vec![Vec::new(); own.len()],
            texts,
        }
    }

    /// What stands for `text` in one of the table's own columns. A status is its own code.
    pub fn code(&mut self, column: usize, text: &str) -> f64 {
        code(&mut self.texts[self.leading.len() + column], text)
    }

    /// Adds the table's own cells of one row.
    pub fn push(&mut self, cells: &[f64]) {
        for (column, cell) in self.own.iter_mut().zip(cells) {
            column.push(*cell);
        }
    }

    /// Gives this scenario the rows that have none yet, and returns how many they are.
    pub fn label(&mut self, scenario: usize, levels: &[Level]) -> usize {
        let (earlier, rows) = (self.leading[0].len(), self.own[0].len());
        self.leading[0].resize(rows, scenario as f64);
        let columns = self.leading.iter_mut().zip(&mut self.texts).skip(1);
        for ((column, texts), level) in columns.zip(levels) {
            let cell = match level {
                Level::Text(text) => code(texts, text),
                level => level.number(),
            };
            column.resize(rows, cell);
        }
        rows - earlier
    }

    pub fn into_columns(self) -> Vec<Column> {
        let columns = self.leading.into_iter().chain(self.own).zip(self.texts);
        let column = |(values, texts): (_, IndexSet<String>)| Column {
            name: String::new(),
            kind: ColumnKind::Text(texts.into_iter().collect()),
            values,
        };
        columns.map(column).collect()
    }

    /// Adds one method to the table of times.
    pub fn add_timing(&mut self, timing: &Timing) {
        let mut cells = vec![self.code(0, &timing.method), timing.fits as f64];
        cells.extend([
            timing.mean_seconds,
            timing.median_seconds,
            timing.p95_seconds,
        ]);
        cells.extend(timing.statuses.map(|count| count as f64));
        self.push(&cells);
    }

    /// Adds one scenario to the summary table, and returns the number of its rows.
    pub fn add_summary(
        &mut self,
        scenario: usize,
        performance: &[Performance],
        levels: &[Level],
    ) -> usize {
        for entry in performance {
            let (method, parameter) = (self.code(0, &entry.method), self.code(1, &entry.parameter));
            for (measure, found) in &entry.measures {
                let measure = self.code(2, measure.as_str());
                let n = found.n as f64;
                self.push(&[method, parameter, measure, found.value, found.mcse, n]);
            }
        }
        self.label(scenario, levels)
    }
}

fn code(texts: &mut IndexSet<String>, text: &str) -> f64 {
    let known = texts.get_index_of(text);
    known.unwrap_or_else(|| texts.insert_full(text.to_owned()).0) as f64
}

/// Writes a table laid out as `summary.parquet`. Each scenario comes with one level for each of
/// the `varied` keys.
pub fn write_summary<'a>(
    path: &Path,
    varied: &[VariedKey],
    scenarios: impl IntoIterator<Item = (&'a [Level], &'a ScenarioSummary)>,
) -> Result<()> {
    let mut rows = Rows::new(Table::Summary, varied);
    for (levels, summary) in scenarios {
        rows.add_summary(summary.scenario as usize, &summary.performance, levels);
    }
    Schema::of(Table::Summary, varied).write(path, rows.into_columns())
}
