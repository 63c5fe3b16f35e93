//! Reading the tables of a results folder.

use std::{
    collections::VecDeque,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use indexmap::IndexMap;
use survmc_core::{Column, ColumnKind, Name, Status};

use super::Table;
use crate::{
    Error, Exit, Result,
    layout::STUDY_FILE,
    parquet::read_rows,
    plan::Outline,
    store::{Manifest, ScenarioRecord, TablesRecord},
    summary::{Measure, Performance, Row, ScenarioSummary, Series, Timing, Value},
    support::{hash_file, lock, quoted},
};

/// One row of `fits.parquet`.
#[derive(Clone, Debug, PartialEq)]
pub struct FitRow {
    /// The replication, from 1.
    pub replication: u32,
    /// The method.
    pub method: Name,
    /// How the fit ended.
    pub status: Status,
    /// Why, or a warning; empty if there is nothing to say.
    pub message: Name,
    /// Iterations of the outermost loop.
    pub iterations: Option<u32>,
    /// The maximised log-likelihood, or NaN.
    pub loglik: f64,
    /// How long the fit took.
    pub seconds: f64,
}

/// One row of `diagnostics.parquet`.
#[derive(Clone, Debug, PartialEq)]
pub struct DiagnosticRow {
    /// The replication, from 1.
    pub replication: u32,
    /// The method, or `None` for a number about the data set.
    pub method: Option<Name>,
    /// What the number is, such as `share_censored`.
    pub diagnostic: Name,
    /// The number.
    pub value: f64,
}

/// A results folder that has tables. Reading it runs nothing that it names.
///
/// Scenarios count from 1. A table is checked against the manifest's hash when it is first read.
pub struct Results {
    /// The folder.
    pub folder: PathBuf,
    /// Its manifest.
    pub manifest: Manifest,
    /// What the manifest says of the tables.
    pub tables: TablesRecord,
    verified: [OnceLock<()>; Table::ALL.len()],
    /// For each table, the first row of each scenario and then the number of rows.
    starts: [Vec<usize>; Table::ALL.len()],
    /// The windows that were read last, with their rows: one for each thread.
    windows: Mutex<VecDeque<Window>>,
}

/// Some rows of a table.
type Window = (Table, Range<usize>, Arc<Cells>);

/// Rows are read in windows of this many. Parquet decodes whole row groups, so reading small
/// scenarios one at a time would cost the square of their number.
const WINDOW_ROWS: usize = 1 << 16;

impl Results {
    /// Opens a folder whose tables are written, be they complete or partial.
    pub fn open(folder: &Path) -> Result<Self> {
        let manifest = Manifest::require(folder)?;
        let Some(tables) = manifest.tables.clone() else {
            let folder = quoted(folder);
            let message = format!(
                "{folder} has no tables for its study yet. `survmc status {folder}` shows what \
                 is left to run, and `survmc merge {folder} --partial` makes tables of what is done"
            );
            return Err(Error::new(Exit::Incomplete, message));
        };
        let starts = Table::ALL.map(|table| {
            let ends = tables.scenarios.iter().scan(0, |end: &mut usize, record| {
                *end = end.saturating_add(record.rows(table));
                Some(*end)
            });
            [0].into_iter().chain(ends).collect()
        });
        Ok(Self {
            starts,
            windows: Mutex::default(),
            folder: folder.to_owned(),
            manifest,
            tables,
            verified: Default::default(),
        })
    }

    /// The study: its scenarios, methods and checks.
    pub fn outline(&self) -> &Outline {
        &self.manifest.study
    }

    /// Whether the tables have every replication that the study asks for.
    pub fn is_complete(&self) -> bool {
        self.tables.complete
    }

    /// The copy of the study file as it was run.
    pub fn study_file(&self) -> PathBuf {
        self.folder.join(STUDY_FILE)
    }

    /// A scenario's real and wanted replications, and the means of its data's diagnostics.
    pub fn record(&self, scenario: usize) -> Result<&ScenarioRecord> {
        self.outline().scenario(scenario)?;
        Ok(&self.tables.scenarios[scenario - 1])
    }

    /// `summary.parquet` and `timing.parquet`: one entry per scenario, in order.
    pub fn summaries(&self) -> Result<Vec<ScenarioSummary>> {
        let study = self.outline();
        let settings = study.summary_settings();
        let summary = self.read(Table::Summary, None)?;
        let timing = self.read(Table::Timing, None)?;
        let (mut summary_rows, mut timing_rows) = (0..summary.rows, 0..timing.rows);
        let records = study.scenarios.iter().zip(&*self.tables.scenarios);
        let summaries = records.map(|(scenario, record)| {
            let mut measures: IndexMap<_, Vec<_>> = IndexMap::new();
            for row in summary_rows.by_ref().take(record.rows(Table::Summary)) {
                let found = Value {
                    value: summary.number(3, row),
                    mcse: summary.number(4, row),
                    n: summary.number(5, row) as u64,
                };
                let entry = measures.entry((summary.text(0, row), summary.text(1, row)));
                let measure = Measure::parse(summary.text(2, row));
                entry.or_default().extend(measure.zip(Some(found)));
            }
            let performance = measures.into_iter().map(|((method, parameter), measures)| {
                let truth = record.truth(method, parameter);
                Performance {
                    method: method.clone(),
                    parameter: parameter.clone(),
                    truth,
                    truth_is_null: settings.is_null(parameter, truth),
                    measures,
                }
            });
            let rows = timing_rows.by_ref().take(record.rows(Table::Timing));
            let timing = rows.map(|row| Timing {
                method: timing.text(0, row).clone(),
                fits: timing.number(1, row) as u64,
                mean_seconds: timing.number(2, row),
                median_seconds: timing.number(3, row),
                p95_seconds: timing.number(4, row),
                statuses: std::array::from_fn(|status| timing.number(5 + status, row) as u64),
            });
            study.scenario_summary(scenario, performance.collect(), timing.collect())
        });
        Ok(summaries.collect())
    }

    /// One scenario's estimates: a series per method and parameter, in the order of the summary.
    pub fn series(&self, scenario: usize) -> Result<Vec<Series>> {
        let (cells, rows) = self.read_scenario(Table::Estimates, scenario)?;
        let mut all = IndexMap::new();
        for row in rows {
            let (method, parameter) = (cells.text(1, row), cells.text(2, row));
            let series = (all.entry((method, parameter)))
                .or_insert_with(|| Series::new(method.clone(), parameter.clone()));
            series.push(Row {
                replication: cells.number(0, row) as u32,
                truth: cells.number(3, row),
                estimate: cells.number(4, row),
                se: cells.number(5, row),
                lower: cells.number(6, row),
                upper: cells.number(7, row),
                p_value: cells.number(8, row),
                status: cells.status(9, row),
            });
        }
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_by_key(|series| self.outline().method_index(&series.method));
        Ok(all)
    }

    /// One scenario's fits, by replication and then method.
    pub fn fits(&self, scenario: usize) -> Result<Vec<FitRow>> {
        let (cells, rows) = self.read_scenario(Table::Fits, scenario)?;
        let row = |row| FitRow {
            replication: cells.number(0, row) as u32,
            method: cells.text(1, row).clone(),
            status: cells.status(2, row),
            message: cells.text(3, row).clone(),
            iterations: Some(cells.number(4, row))
                .filter(|count| !count.is_nan())
                .map(|count| count as u32),
            loglik: cells.number(5, row),
            seconds: cells.number(6, row),
        };
        Ok(rows.map(row).collect())
    }

    /// One scenario's diagnostics, by replication.
    pub fn diagnostics(&self, scenario: usize) -> Result<Vec<DiagnosticRow>> {
        let (cells, rows) = self.read_scenario(Table::Diagnostics, scenario)?;
        let row = |row| DiagnosticRow {
            replication: cells.number(0, row) as u32,
            method: Some(cells.text(1, row).clone()).filter(|name| !name.is_empty()),
            diagnostic: cells.text(2, row).clone(),
            value: cells.number(3, row),
        };
        Ok(rows.map(row).collect())
    }

    /// Fails unless the file of `table` is the one that the manifest describes.
    pub fn verify(&self, table: Table) -> Result<()> {
        if self.verified[table as usize].get().is_some() {
            return Ok(());
        }
        let path = table.path(&self.folder);
        let fault = match hash_file(&path) {
            Ok(hash) if Some(&hash) == self.tables.hashes.get(&table) => {
                self.verified[table as usize].get_or_init(|| ());
                return Ok(());
            }
            Ok(_) => "it is damaged, or is not the file that the manifest describes".to_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(Error::input(format!(
            "cannot use {}: {fault}. `survmc merge {}` writes the tables again",
            path.display(),
            quoted(&self.folder)
        )))
    }

    /// Cells that hold a scenario's rows, and where those are in them.
    fn read_scenario(&self, table: Table, scenario: usize) -> Result<(Arc<Cells>, Range<usize>)> {
        self.record(scenario)?;
        let starts = &self.starts[table as usize];
        let (start, end, last) = (
            starts[scenario - 1],
            starts[scenario],
            starts[starts.len() - 1],
        );
        let windows = || lock(&self.windows);
        let holds = |rows: &Range<usize>| rows.start <= start && end <= rows.end;
        let known = (windows().iter())
            .find(|at| at.0 == table && holds(&at.1))
            .cloned();
        let (_, rows, cells) = match known {
            Some(window) => window,
            None if end - start >= WINDOW_ROWS => (
                table,
                start..end,
                Arc::new(self.read(table, Some(start..end))?),
            ),
            None => {
                let rows = start - start % WINDOW_ROWS
                    ..(end | (WINDOW_ROWS - 1)).saturating_add(1).min(last);
                let window = (table, rows.clone(), Arc::new(self.read(table, Some(rows))?));
                let mut windows = windows();
                windows.push_front(window.clone());
                windows.truncate(rayon::current_num_threads() + 1);
                window
            }
        };
        let within = |row: usize| (row - rows.start).min(cells.rows);
        let within = within(start)..within(end);
        Ok((cells, within))
    }

    fn read(&self, table: Table, rows: Option<Range<usize>>) -> Result<Cells> {
        self.verify(table)?;
        let names: Vec<_> = table.columns().iter().map(|(name, _)| *name).collect();
        let path = table.path(&self.folder);
        let mut frame = read_rows(&path, rows, Some(&names))?;
        let crashed = Status::Crashed.as_str();
        if table == Table::Timing && frame.column(crashed).is_none() {
            // Tables from before that status was known.
            let zeros = vec![0.0; frame.rows()];
            frame.columns.push(Column::numbers(crashed, zeros));
        }
        if !(frame.columns.iter().map(|column| &column.name)).eq(&names) {
            let (path, names) = (path.display(), names.join(", "));
            return Err(Error::input(format!("{path} should have columns {names}")));
        }
        let texts = |column: &Column| match &column.kind {
            ColumnKind::Text(texts) => texts.iter().map(|text| Name::from(&**text)).collect(),
            _ => Vec::new(),
        };
        Ok(Cells {
            rows: frame.rows(),
            texts: frame.columns.iter().map(texts).collect(),
            columns: frame.columns,
            empty: Name::default(),
        })
    }
}

/// A table's own columns, by their position in [`Table::columns`].
struct Cells {
    rows: usize,
    columns: Vec<Column>,
    texts: Vec<Vec<Name>>,
    empty: Name,
}

impl Cells {
    fn number(&self, column: usize, row: usize) -> f64 {
        self.columns[column].values[row]
    }

    /// Null reads as empty text.
    fn text(&self, column: usize, row: usize) -> &Name {
        let code = self.number(column, row);
        let text = self.texts[column].get(code as usize);
        text.filter(|_| !code.is_nan()).unwrap_or(&self.empty)
    }

    fn status(&self, column: usize, row: usize) -> Status {
        Status::parse(self.text(column, row)).unwrap_or(Status::Failed)
    }
}
