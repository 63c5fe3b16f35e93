//! Tables of run times and failures.

use indexmap::IndexMap;
use survmc_core::Status;

use super::{
    Heading::{Number, Text},
    Table, extremes, number, section, too_long,
};
use crate::{
    summary::{ScenarioSummary, Timing, duration, unusable},
    support::grouped,
};

pub(super) fn run_time(scenarios: &[ScenarioSummary]) -> Option<String> {
    let is_timed = |timing: &Timing| !timing.mean_seconds.is_nan();
    if too_long(scenarios, |scenario| scenario.timing.len()) {
        let mut table = Table::new([
            Text("method"),
            Number("fits"),
            Number("fastest"),
            Number("slowest"),
            Number("all fits"),
        ]);
        for (method, rows) in by_method(scenarios, is_timed) {
            let means = rows
                .iter()
                .map(|(scenario, row)| (*scenario, row.mean_seconds));
            let [fastest, slowest] = extremes(means, |seconds| seconds, duration);
            let fits: u64 = rows.iter().map(|(_, row)| row.fits).sum();
            let total = duration(rows.iter().map(|(_, row)| total_seconds(row)).sum());
            table.row([method.into(), fits.to_string(), fastest, slowest, total]);
        }
        return section("Run time of a fit, as mean [scenario]", &table);
    }
    let headings = [
        Text("method"),
        Number("fits"),
        Number("mean"),
        Number("median"),
        Number("95th percentile"),
        Number("all fits"),
    ];
    let mut table = Table::new(headings);
    for scenario in scenarios {
        for row in scenario.timing.iter().filter(|row| is_timed(row)) {
            let times = [
                row.mean_seconds,
                row.median_seconds,
                row.p95_seconds,
                total_seconds(row),
            ];
            let start = [row.method.to_string(), row.fits.to_string()];
            table
                .under(number(scenarios, scenario))
                .row(start.into_iter().chain(times.map(duration)));
        }
    }
    section("Run time of a fit", &table)
}

fn total_seconds(timing: &Timing) -> f64 {
    timing.mean_seconds * timing.fits as f64
}

/// Every fit that did not simply converge; says so if there is none.
pub(super) fn failures(scenarios: &[ScenarioSummary]) -> Option<String> {
    let all = || scenarios.iter().flat_map(|scenario| &scenario.timing);
    let fits: u64 = all().map(|row| row.fits).sum();
    let failed = fits - all().map(Timing::usable).sum::<u64>();
    let title = match failed {
        0 => format!("Failures: none in {fits} fits"),
        _ => format!("Failures: {failed} of {fits} fits, which the measures leave out"),
    };
    let is_notable = |row: &Timing| row.count(Status::Converged) < row.fits;
    let headings = [
        Text("method"),
        Number("fits"),
        Text("left out"),
        Text("counted"),
    ];
    let table = if all().filter(|row| is_notable(row)).count() > super::MOST_ROWS / 4 {
        let mut table = Table::new(
            headings
                .into_iter()
                .chain([Number("most left out [scenario]")]),
        );
        for (method, rows) in by_method(scenarios, |_| true) {
            let timings: Vec<&Timing> = rows.iter().map(|(_, row)| *row).collect();
            let lost = rows
                .iter()
                .map(|(scenario, row)| (*scenario, row.fits - row.usable()));
            let lost = lost.filter(|(_, count)| *count > 0);
            let [_, most] = extremes(lost, |count| count as f64, |count| count.to_string());
            if timings.iter().any(|row| is_notable(row)) {
                table.row(status_cells(method, &timings).into_iter().chain([most]));
            }
        }
        table
    } else {
        let mut table = Table::new(headings);
        for scenario in scenarios {
            for row in scenario.timing.iter().filter(|row| is_notable(row)) {
                table
                    .under(number(scenarios, scenario))
                    .row(status_cells(&row.method, &[row]));
            }
        }
        table
    };
    section(&title, &table).or((fits > 0).then(|| title + "\n"))
}

/// The estimates that do not count though their fits do, over all scenarios.
pub(super) fn lone_failures(scenarios: &[ScenarioSummary]) -> Option<String> {
    let mut counts: IndexMap<_, u64> = IndexMap::new();
    for each in unusable(scenarios) {
        let key = [&*each.performance.parameter, &each.performance.method];
        *counts.entry(key).or_default() += each.count;
    }
    let mut table = Table::new([Text("parameter"), Text("method"), Number("left out")]);
    for ([parameter, method], count) in counts {
        table.row([parameter, method, &count.to_string()]);
    }
    section(
        "Infinite or missing estimates in fits that otherwise count",
        &table,
    )
}

fn status_cells(method: &str, rows: &[&Timing]) -> [String; 4] {
    let list = |usable: bool| {
        let statuses = Status::ALL
            .into_iter()
            .filter(|status| status.is_usable() == usable);
        statuses
            .map(|status| {
                (
                    rows.iter().map(|row| row.count(status)).sum::<u64>(),
                    status,
                )
            })
            .filter(|(count, _)| *count > 0)
            .map(|(count, status)| format!("{count} {status}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let fits: u64 = rows.iter().map(|row| row.fits).sum();
    [method.into(), fits.to_string(), list(false), list(true)]
}

fn by_method(
    scenarios: &[ScenarioSummary],
    wanted: impl Fn(&Timing) -> bool,
) -> IndexMap<&str, Vec<(u32, &Timing)>> {
    let rows = scenarios.iter().flat_map(|each| {
        let rows = each.timing.iter().filter(|row| wanted(row));
        rows.map(|row| (&*row.method, (each.scenario, row)))
    });
    grouped(rows)
}
