//! What commands print on standard output.

mod performance;
#[cfg(test)]
mod tests;
mod timing;

use std::{
    borrow::Cow,
    io::{self, Write},
};

pub use performance::all_measures;
use rayon::prelude::*;
use survmc_core::text::{counted, list};

pub use crate::tabular::{Heading, Table};
use crate::{
    Error, Result,
    layout::{LevelKind, VariedKey},
    summary::{ScenarioSummary, incidental, varied_levels},
    support::printable,
};

/// The heading of a column of a key's levels.
pub(crate) fn key_heading(varied: &VariedKey) -> Heading<'_> {
    match varied.kind {
        LevelKind::Integer | LevelKind::Number => Heading::Number(&varied.key),
        LevelKind::Boolean | LevelKind::Text => Heading::Text(&varied.key),
    }
}

/// The tables that end a run: bias, coverage, run time and failures.
pub fn tables(scenarios: &[ScenarioSummary]) -> String {
    let (incidental, mut judged) = (incidental(scenarios), Cow::from(scenarios));
    for scenario in (!incidental.is_empty())
        .then(|| judged.to_mut())
        .into_iter()
        .flatten()
    {
        (scenario.performance).retain(|each| !incidental.contains(&*each.parameter));
    }
    let remark = incidental.first().map(|first| {
        let count = counted(incidental.len(), "coefficient");
        let first = printable(first);
        format!("Not shown: {count} with no true value, such as {first}.\n")
    });
    type Section<'a> = &'a (dyn Fn(&[ScenarioSummary]) -> Option<String> + Sync);
    let sections: [Section<'_>; _] = [
        &scenario_list,
        &performance::bias,
        &performance::coverage,
        &|_| remark.clone(),
        &timing::run_time,
        &timing::failures,
        &timing::lone_failures,
    ];
    let sections = sections.par_iter().filter_map(|section| section(&judged));
    sections.collect::<Vec<_>>().join("\n")
}

/// Writes to standard output. A reader that has stopped reading, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::system(format!(
            "cannot write to standard output: {cause}"
        ))),
        _ => Ok(()),
    }
}

/// A table under its title, or nothing if it has no rows.
fn section(title: &str, table: &Table) -> Option<String> {
    (!table.is_empty()).then(|| format!("{title}\n{}", table.to_text()))
}

/// Says what the scenario numbers of the other tables stand for, or, if they are too many to list,
/// which levels there are.
fn scenario_list(scenarios: &[ScenarioSummary]) -> Option<String> {
    let keys = varied_levels(scenarios);
    if scenarios.len() > MOST_ROWS / 2 {
        let mut table = Table::new(["key", "levels"].map(Heading::Text));
        (keys.iter()).for_each(|(key, levels)| table.row([key, &*list(levels)]));
        let count = counted(scenarios.len(), "scenario");
        let title = format!("{count} (the summary and the report give each one's levels)");
        return section(&title, &table);
    }
    let mut table = Table::new(keys.keys().map(|&key| match key {
        "scenario" => Heading::Text("design.scenario"),
        _ => Heading::Text(key),
    }));
    for scenario in scenarios.iter().filter(|_| !keys.is_empty()) {
        let levels = keys.keys().map(|key| scenario.level(key));
        table.under(scenario.scenario.to_string()).row(levels);
    }
    section("Scenarios", &table)
}

/// What a scenario's rows stand under: its number, unless it is the only one.
fn number(scenarios: &[ScenarioSummary], scenario: &ScenarioSummary) -> String {
    String::from_iter((scenarios.len() > 1).then(|| scenario.scenario.to_string()))
}

/// The most rows that a table shows before it gives ranges over the scenarios instead.
const MOST_ROWS: usize = 100;

/// Whether one row for each of `rows` in each scenario would be too many to read.
fn too_long(scenarios: &[ScenarioSummary], rows: fn(&ScenarioSummary) -> usize) -> bool {
    scenarios.len() > 4 && scenarios.iter().map(rows).sum::<usize>() > MOST_ROWS
}

/// The least and the greatest of some scenarios' values, each with its scenario in brackets.
fn extremes<T: Copy>(
    values: impl Iterator<Item = (u32, T)> + Clone,
    size: impl Fn(T) -> f64,
    show: impl Fn(T) -> String,
) -> [String; 2] {
    let order = |a: &(u32, T), b: &(u32, T)| size(a.1).total_cmp(&size(b.1));
    [values.clone().min_by(order), values.max_by(order)].map(|found| match found {
        Some((scenario, value)) => format!("{} [{scenario}]", show(value)),
        None => crate::summary::MISSING.into(),
    })
}
