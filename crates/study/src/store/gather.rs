//! From one scenario's stored fits to its performance measures.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rayon::prelude::*;
use survmc_core::{Name, Status};

use super::{Folder, Key, Store};
use crate::{
    Result,
    plan::{Analysis, Scenario},
    summary::{Performance, Row, Series, Timing, summarise},
};

/// A scenario with more stored bytes than this is read a few columns at a time.
const MOST_BYTES_AT_ONCE: u64 = 200 << 20;

/// What one pass over a scenario's fits tells.
#[derive(Default)]
pub(crate) struct Gathered {
    pub performance: Vec<Performance>,
    pub timing: Vec<Timing>,
    /// For each analysis, its parameters in order of appearance, with their true values.
    pub parameters: Vec<IndexMap<Name, f64>>,
    /// The mean of each diagnostic of the data sets.
    pub data: BTreeMap<String, f64>,
    /// The number of fits, estimates and diagnostics.
    pub rows: u64,
}

/// What a pass keeps in memory.
#[derive(Clone, Copy)]
struct Keep {
    times: bool,
    /// Estimate, se, lower, upper and p-value.
    columns: [bool; 5],
}

/// Summarises the replications that `chosen` marks, all of which are finished.
pub(crate) fn gather(folder: &Folder, scenario: &Scenario, chosen: &[bool]) -> Result<Gathered> {
    let in_passes = folder.bytes(scenario) > MOST_BYTES_AT_ONCE;
    gather_as(folder, scenario, chosen, in_passes)
}

pub(crate) fn gather_as(
    folder: &Folder,
    scenario: &Scenario,
    chosen: &[bool],
    in_passes: bool,
) -> Result<Gathered> {
    let pass = |times, columns| one_pass(folder, scenario, chosen, Keep { times, columns });
    let mut gathered = if in_passes {
        let timing = pass(true, [false; 5])?.timing;
        let mut gathered = pass(false, [true, true, false, false, true])?;
        let intervals = pass(false, [true, false, true, true, false])?.performance;
        for (entry, more) in gathered.performance.iter_mut().zip(intervals) {
            entry.measures.extend(more.measures);
            entry.measures.sort_by_key(|(measure, _)| *measure);
            entry.measures.dedup_by_key(|(measure, _)| *measure);
        }
        Gathered { timing, ..gathered }
    } else {
        pass(true, [true; 5])?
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
    gathered.data = (totals.into_iter())
        .map(|(name, (sum, count))| (name.to_string(), sum / count))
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

fn one_pass(folder: &Folder, scenario: &Scenario, chosen: &[bool], keep: Keep) -> Result<Gathered> {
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
    let mut all_series = Vec::new();
    for read in read.collect::<Result<Vec<_>>>()? {
        gathered.rows += read.rows;
        gathered.timing.push(read.timing);
        all_series.extend(read.unnamed);
        let mut truths = IndexMap::new();
        for (name, (truth, series)) in read.parameters {
            truths.insert(name, truth);
            all_series.push(series);
        }
        gathered.parameters.push(truths);
    }
    gathered.performance = summarise(&all_series, &study.summary_settings());
    (gathered.performance).retain(|entry| *entry.parameter != *UNNAMED);
    Ok(gathered)
}

/// No method's parameter has this name.
const UNNAMED: &str = "\0";

struct AnalysisRead {
    /// Stands in for a method that never named a parameter, so that its failures still count
    /// when a summary keeps only the replications in which every method did.
    unnamed: Option<Series>,
    parameters: IndexMap<Name, (f64, Series)>,
    timing: Timing,
    rows: u64,
}

fn read_analysis(
    store: &Store,
    key: Key,
    (method, analysis): (Name, &Analysis),
    chosen: &[bool],
    keep: Keep,
) -> Result<AnalysisRead> {
    let row = |replication, status, truth, values: [f64; 5]| {
        let [estimate, se, lower, upper, p_value] = std::array::from_fn(|at| {
            if keep.columns[at] {
                values[at]
            } else {
                f64::NAN
            }
        });
        Row {
            replication,
            status,
            truth,
            estimate,
            se,
            lower,
            upper,
            p_value,
        }
    };
    let mut parameters: IndexMap<Name, (f64, Series)> = IndexMap::new();
    // A fit that names no parameter has a row for each, even for one that turns up later.
    let mut empty: Vec<(u32, Status)> = Vec::new();
    let (mut statuses, mut seconds, mut rows) = (Vec::new(), Vec::new(), 0);
    store.each_fit(key, chosen, |replication, fit| {
        rows += (1 + fit.estimates().len() + fit.diagnostics().len()) as u64;
        if keep.times {
            statuses.push(fit.status);
            seconds.push(fit.seconds);
        }
        if !keep.columns[0] {
            return;
        }
        if fit.estimates().len() == 0 {
            empty.push((replication, fit.status));
            for (truth, series) in parameters.values_mut() {
                series.push(row(replication, fit.status, *truth, [f64::NAN; 5]));
            }
        }
        for (guess, (name, stored, values)) in fit.estimates().enumerate() {
            let (truth, series) = slot(&mut parameters, name, guess, || {
                let truth = analysis.truth_of(name, Some(stored)).unwrap_or(f64::NAN);
                let mut series = Series::new(method.clone(), name.clone());
                series.extend((empty.iter()).map(|&(at, end)| row(at, end, truth, [f64::NAN; 5])));
                (truth, series)
            });
            series.push(row(replication, fit.status, *truth, values));
        }
    })?;
    let unnamed = parameters.is_empty().then(|| {
        let mut series = Series::new(method.clone(), UNNAMED);
        series.extend((empty.iter()).map(|&(at, end)| row(at, end, f64::NAN, [f64::NAN; 5])));
        series
    });
    Ok(AnalysisRead {
        unnamed,
        parameters,
        timing: Timing::new(method, statuses.into_iter().zip(seconds)),
        rows,
    })
}
