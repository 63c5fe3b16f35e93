//! The tables and figures that a fit can be saved as.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use survmc_core::{Column, ColumnKind, FittedModel, Frame};

use crate::{
    Error, Result,
    cli::{guard::Guard, trace::Trace},
    data_file,
    report::plots,
};

/// Where to save more than the estimates. Each option may be repeated.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Saving tables (.csv, .tsv, .parquet) and figures (.svg)")]
pub(super) struct Outputs {
    /// The cumulative baseline hazard of each stratum
    #[arg(long, value_name = "FILE")]
    save_baseline: Vec<PathBuf>,
    /// Each cluster's predicted effects
    #[arg(long, value_name = "FILE")]
    save_effects: Vec<PathBuf>,
    /// Each row's probability of being in each stratum (a table only)
    #[arg(long, value_name = "FILE")]
    save_probabilities: Vec<PathBuf>,
    /// The parameters at each iteration
    #[arg(long, value_name = "FILE")]
    save_trace: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Baseline,
    Effects,
    Probabilities,
    Trace,
}

impl Output {
    fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline hazard",
            Self::Effects => "cluster effects",
            Self::Probabilities => "stratum probabilities",
            Self::Trace => "trace",
        }
    }
}

fn is_figure(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("svg"))
}

impl Outputs {
    fn all(&self) -> impl Iterator<Item = (Output, &Path)> {
        let lists = [
            (Output::Baseline, &self.save_baseline),
            (Output::Effects, &self.save_effects),
            (Output::Probabilities, &self.save_probabilities),
            (Output::Trace, &self.save_trace),
        ];
        lists
            .into_iter()
            .flat_map(|(output, paths)| paths.iter().map(move |path| (output, path.as_path())))
    }

    /// Refuses bad names before the fit, which may be long.
    pub(super) fn check(&self, data: &Path) -> Result<()> {
        let mut guard = Guard::reading([data]);
        for (output, path) in self.all() {
            guard.claim(path)?;
            if output == Output::Probabilities || !is_figure(path) {
                data_file::check_output(path)?;
            }
        }
        Ok(())
    }

    /// Saves all that the fit has, then reports what it lacks. An unusable fit has only its trace.
    pub(super) fn save(&self, fitted: &FittedModel, trace: &Trace) -> Result<()> {
        let FittedModel {
            method, fit, level, ..
        } = fitted;
        let details = fit.details.as_deref().filter(|_| fit.status.is_usable());
        let iterations = trace_table(trace);
        let mut lacking = None;
        for (output, path) in self.all() {
            let table = match output {
                Output::Baseline => details.and_then(|details| details.baseline.as_ref()),
                Output::Effects => details.and_then(|details| details.cluster_effects.as_ref()),
                Output::Probabilities => {
                    details.and_then(|details| details.stratum_probabilities.as_ref())
                }
                Output::Trace => Some(&iterations).filter(|table| table.rows() > 0),
            };
            match (table, output) {
                (None, _) => lacking = Some((output.name(), path.display())),
                (Some(table), Output::Baseline) if is_figure(path) => {
                    plots::cumulative_hazards(table).save(path)?
                }
                (Some(table), Output::Effects) if is_figure(path) => {
                    plots::cluster_effects(table, *level).save(path)?
                }
                (Some(_), Output::Trace) if is_figure(path) => {
                    plots::trace(&trace.iterations, &[]).save(path)?
                }
                (Some(table), _) => data_file::write(path, table)?,
            }
        }
        match lacking {
            Some((name, path)) if fit.status.is_usable() => Err(Error::input(format!(
                "{path} was not written: {method} gives no {name} for this formula"
            ))),
            _ => Ok(()),
        }
    }
}

/// One row per iteration and one column per parameter.
fn trace_table(trace: &Trace) -> Frame {
    let mut columns: IndexMap<&str, Vec<f64>> = IndexMap::new();
    for (row, (_, values)) in trace.iterations.iter().enumerate() {
        for (name, value) in values {
            columns
                .entry(name)
                .or_insert_with(|| vec![f64::NAN; trace.iterations.len()])[row] = *value;
        }
    }
    let numbers = trace
        .iterations
        .iter()
        .map(|(number, _)| f64::from(*number));
    let iteration = Column {
        kind: ColumnKind::Integer,
        ..Column::numbers("iteration", numbers)
    };
    let parameters = columns
        .into_iter()
        .map(|(name, values)| Column::numbers(name, values));
    Vec::from_iter([iteration].into_iter().chain(parameters)).into()
}
