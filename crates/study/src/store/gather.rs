//! From one scenario's stored fits to its performance measures.

use indexmap::IndexMap;
use rayon::prelude::*;
use survmc_core::{Name, Status};

use super::{Folder, Key, Replications, Store};
use crate::{
    Error, Result,
    plan::{Analysis, Scenario},
    summary::{Measure, Performance, Row, Series, Timing, summarise},
    support::{SmallMap, printable},
};

/// A scenario with more stored bytes than this is read a few columns at a time.
const MOST_BYTES_AT_ONCE: u64 = 200 << 20;

/// The true value of one parameter of one analysis.
#[derive(Clone, Copy)]
pub(crate) enum Truth {
    /// The same in every replication; NaN if it is unknown.
    Fixed(f64),
    /// Stored with each estimate.
    Drawn,
}

impl Truth {
    /// Its value in a row whose estimate is stored with the true value `stored`.
    pub fn in_row(self, stored: f64) -> f64 {
        match self {
            Self::Fixed(value) => value,
            Self::Drawn => stored,
        }
    }
}

/// Refuses parameters whose names vary with the data: each has a row for every failed fit and a
/// summary of its own, so the tables would grow with the square of the replications. Rare levels
/// and the like stay far below the limit.
pub(crate) fn check_parameter_count(
    method: &str,
    distinct: usize,
    most_in_a_fit: usize,
    latest: &str,
) -> Result<()> {
    match distinct <= 100 + 10 * most_in_a_fit {
        true => Ok(()),
        false => Err(Error::input(format!(
            "method `{method}` has returned {distinct} different parameters, such as `{}`, but at \
             most {most_in_a_fit} in any one fit. A parameter's name may not depend on the data: \
             give it a fixed name, and return what varies as a diagnostic",
            printable(latest)
        ))),
    }
}

/// What one pass over a scenario's fits tells.
#[derive(Default)]
pub(crate) struct Gathered {
    pub performance: Vec<Performance>,
    pub timing: Vec<Timing>,
    /// For each analysis, its parameters in order of appearance, with their true values.
    pub parameters: Vec<IndexMap<Name, Truth>>,
    /// The mean of each diagnostic of the data sets.
    pub data: SmallMap<Name, f64>,
    /// The number of fits, estimates and diagnostics.
    pub rows: u64,
}

/// What a pass keeps in memory.
#[derive(Clone, Copy)]
struct Keep<'a> {
    times: bool,
    /// Estimate, se, lower, upper and p-value.
    columns: [bool; 5],
    /// Without the estimates, an earlier pass's means stand in for them. A constant column takes
    /// no memory, and no measure of intervals or tests asks more of it.
    earlier: &'a [Performance],
}

impl Keep<'_> {
    fn stand_in(&self, method: &Name, parameter: &Name) -> f64 {
        let mut earlier = self.earlier.iter();
        let own = earlier.find(|each| (&each.method, &each.parameter) == (method, parameter));
        own.and_then(|own| own.get(Measure::Mean))
            .map_or(0.0, |mean| mean.value)
    }

    fn row(
        &self,
        (replication, status): (u32, Status),
        column: &Column,
        truth: f64,
        values: [f64; 5],
    ) -> Row {
        // A test with no estimate counts by its p-value, so every pass needs that.
        let is_test = !values[0].is_finite() && !values[4].is_nan();
        let kept = |at| match self.columns[at] || is_test {
            true => values[at],
            false => f64::NAN,
        };
        let (status, estimate) = match self.columns[0] || is_test {
            true => (status, values[0]),
            false if values[0].is_finite() => (status, column.stand_in),
            false => (Status::Failed, column.stand_in),
        };
        Row {
            replication,
            status,
            truth: column.truth.in_row(truth),
            estimate,
            se: kept(1),
            lower: kept(2),
            upper: kept(3),
            p_value: kept(4),
        }
    }
}

/// What is known of one parameter of one method.
struct Column {
    truth: Truth,
    /// Whether the study file sets its true value.
    is_overridden: bool,
    stand_in: f64,
    series: Series,
}

/// Summarises the `chosen` replications, all of which are finished.
pub(crate) fn gather(
    folder: &Folder,
    scenario: &Scenario,
    chosen: &Replications,
) -> Result<Gathered> {
    let in_passes = folder.bytes(scenario) > MOST_BYTES_AT_ONCE;
    gather_as(folder, scenario, chosen, in_passes)
}

pub(crate) fn gather_as(
    folder: &Folder,
    scenario: &Scenario,
    chosen: &Replications,
    in_passes: bool,
) -> Result<Gathered> {
    let pass = |times, columns, earlier: &[Performance]| {
        one_pass(
            folder,
            scenario,
            chosen,
            Keep {
                times,
                columns,
                earlier,
            },
        )
    };
    let mut gathered = if in_passes {
        use Measure::{BiasEliminatedCoverage, Coverage, IntervalWidth, Power};
        let mut performance = pass(false, [true, true, false, false, false], &[])?.performance;
        let intervals = pass(false, [false, false, true, true, false], &performance)?;
        let tests = pass(true, [false, false, false, false, true], &performance)?;
        let later = intervals.performance.iter().zip(&tests.performance);
        for (entry, (intervals, tests)) in performance.iter_mut().zip(later) {
            let found = [Coverage, BiasEliminatedCoverage, IntervalWidth, Power]
                .map(|measure| Some((measure, intervals.get(measure).or(tests.get(measure))?)));
            entry.measures.retain(|(measure, _)| *measure != Power);
            entry.measures.extend(found.into_iter().flatten());
            entry.measures.sort_by_key(|(measure, _)| *measure);
        }
        Gathered {
            performance,
            ..tests
        }
    } else {
        pass(true, [true; 5], &[])?
    };

    let mut totals: IndexMap<Name, (f64, f64)> = IndexMap::new();
    (folder.store).each_fit(folder.keys(scenario)[0], chosen, |_, data| {
        gathered.rows += data.diagnostics().len() as u64;
        for (guess, (name, value)) in data.diagnostics().enumerate() {
            if value.is_finite() {
                let (sum, count) = slot(&mut totals, name, guess, Default::default);
                (*sum, *count) = (*sum + value, *count + 1.0);
            }
        }
    })?;
    totals.sort_keys();
    gathered.data = (totals.into_iter())
        .map(|(name, (sum, count))| (name, sum / count))
        .filter(|(_, mean)| mean.is_finite())
        .collect();
    Ok(gathered)
}

/// The value under `name`, which is nearly always at position `guess`.
fn slot<'a, T>(
    map: &'a mut IndexMap<Name, T>,
    name: &Name,
    guess: usize,
    new: impl FnOnce() -> T,
) -> &'a mut T {
    match map.get_index(guess).is_some_and(|(key, _)| key == name) {
        true => &mut map[guess],
        false => map.entry(name.clone()).or_insert_with(new),
    }
}

fn one_pass(
    folder: &Folder,
    scenario: &Scenario,
    chosen: &Replications,
    keep: Keep,
) -> Result<Gathered> {
    let study = &folder.manifest.study;
    let analyses = scenario
        .analyses
        .par_iter()
        .zip(&folder.keys(scenario)[1..]);
    let read = analyses.map(|(analysis, key)| {
        let name = study.methods[analysis.method].name.as_str().into();
        read_analysis(&folder.store, *key, (name, analysis), chosen, keep)
    });
    let mut gathered = Gathered::default();
    gathered.timing.reserve_exact(scenario.analyses.len());
    gathered.parameters.reserve_exact(scenario.analyses.len());
    let mut all_series = Vec::new();
    for read in read.collect::<Result<Vec<_>>>()? {
        gathered.rows += read.rows;
        gathered.timing.push(read.timing);
        all_series.extend(read.unnamed);
        let mut truths = IndexMap::with_capacity(read.parameters.len());
        for (name, Column { truth, series, .. }) in read.parameters {
            truths.insert(name, truth);
            all_series.push(series);
        }
        gathered.parameters.push(truths);
    }
    gathered.performance = summarise(&all_series, &study.summary_settings());
    (gathered.performance).retain(|entry| *entry.parameter != *UNNAMED);
    (gathered.performance.iter_mut()).for_each(|entry| entry.measures.shrink_to_fit());
    gathered.performance.shrink_to_fit();
    Ok(gathered)
}

/// No method's parameter has this name.
const UNNAMED: &str = "\0";

struct AnalysisRead {
    /// Stands in for a method that never named a parameter, so that its failures still count
    /// when a summary keeps only the replications in which every method did.
    unnamed: Option<Series>,
    parameters: IndexMap<Name, Column>,
    timing: Timing,
    rows: u64,
}

fn read_analysis(
    store: &Store,
    key: Key,
    (method, analysis): (Name, &Analysis),
    chosen: &Replications,
    keep: Keep,
) -> Result<AnalysisRead> {
    let push = |column: &mut Column, fit, truth, values| {
        let row = keep.row(fit, column, truth, values);
        column.series.push(row);
    };
    // A fit that names no parameter has a row for each, even for one that turns up later.
    let start = |name: &Name, truth, empty: &[(u32, Status)]| {
        let mut column = Column {
            truth: Truth::Fixed(analysis.truth_of(name, truth).unwrap_or(f64::NAN)),
            is_overridden: analysis.truth.contains_key(&**name),
            stand_in: keep.stand_in(&method, name),
            series: Series::new(method.clone(), name.clone()),
        };
        (empty.iter()).for_each(|fit| push(&mut column, *fit, f64::NAN, [f64::NAN; 5]));
        column
    };
    let (mut parameters, mut empty) = (IndexMap::new(), Vec::new());
    let (mut statuses, mut seconds, mut rows) = (Vec::new(), Vec::new(), 0);
    let (mut widest, mut names_are_fixed) = (0, Ok(()));
    store.each_fit(key, chosen, |replication, fit| {
        if names_are_fixed.is_err() {
            return;
        }
        rows += (1 + fit.estimates().len() + fit.diagnostics().len()) as u64;
        if keep.times {
            statuses.push(fit.status);
            seconds.push(fit.seconds);
        }
        let outcome = (replication, fit.status);
        if fit.estimates().len() == 0 {
            empty.push(outcome);
            (parameters.values_mut())
                .for_each(|column| push(column, outcome, f64::NAN, [f64::NAN; 5]));
        }
        widest = widest.max(fit.estimates().len());
        let known = parameters.len();
        for (guess, each) in fit.estimates().enumerate() {
            let new = || start(each.name, Some(each.truth), &empty);
            let column = slot(&mut parameters, each.name, guess, new);
            if each.is_drawn && !column.is_overridden {
                column.truth = Truth::Drawn;
            }
            push(column, outcome, each.truth, each.values);
        }
        if let Some((latest, _)) = parameters.last().filter(|_| parameters.len() > known) {
            names_are_fixed = check_parameter_count(&method, parameters.len(), widest, latest);
        }
    })?;
    names_are_fixed?;
    let unnamed = (parameters.is_empty()).then(|| start(&UNNAMED.into(), None, &empty).series);
    Ok(AnalysisRead {
        unnamed,
        parameters,
        timing: Timing::new(method, statuses.into_iter().zip(seconds)),
        rows,
    })
}
