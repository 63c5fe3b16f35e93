//! How long the fits took, and which of them failed.

use indexmap::IndexMap;
use rayon::prelude::*;
use survmc_core::{Name, Status};

use super::{
    Caption, Origin, Part, Section, counted, design::heading, grid::Grid, performance::PARENTHESES,
    repeating::study_arguments,
};
use crate::tabular::{Cell, Table};
use crate::{
    Result,
    summary::{ScenarioSummary, Value, statistics::Moments, unusable},
    support::{grouped, quoted},
    tables::{FitRow, Results},
};

/// Past this many, a cause's failed fits are counted and not listed.
const MOST_LISTED: usize = 200;

/// Failed fits of one method with one status, and a message that differs only in its numbers.
#[derive(Default)]
struct Cause {
    count: u64,
    /// The first fits, each with its scenario.
    listed: Vec<(u32, FitRow)>,
}

type Causes = IndexMap<(Name, Status, String), Cause>;

/// What one scenario's rows of `fits.parquet` add to its summary.
struct Scanned {
    /// The Monte Carlo error of each method's mean time, in seconds.
    time_errors: IndexMap<Name, f64>,
    causes: Causes,
}

fn scan(results: &Results, scenario: &ScenarioSummary) -> Result<Scanned> {
    let fits = results.fits(scenario.scenario as usize)?;
    let timed = fits.iter().filter(|fit| fit.seconds.is_finite());
    let times = grouped(timed.map(|fit| (fit.method.clone(), fit.seconds)));
    let mut causes = Causes::new();
    for fit in fits {
        if !fit.status.is_usable() {
            let wording = fit
                .message
                .replace(|c: char| c.is_ascii_digit() || ".-+".contains(c), "");
            let cause = causes
                .entry((fit.method.clone(), fit.status, wording))
                .or_default();
            cause.count += 1;
            if cause.listed.len() < MOST_LISTED {
                cause.listed.push((scenario.scenario, fit));
            }
        }
    }
    let error = |(method, times): (Name, Vec<f64>)| (method, Moments::of(times.into_iter()).se());
    Ok(Scanned {
        time_errors: times.into_iter().map(error).collect(),
        causes,
    })
}

pub(super) fn sections(grid: &Grid<'_>) -> Result<Vec<Section>> {
    let Origin::Run(results, _) = grid.input.origin else {
        let failures = outcomes(grid).into_iter().chain(by_scenario(grid));
        return Ok(vec![Section::new("Failures", failures.collect())]);
    };
    let scanned = (grid.scenarios().par_iter())
        .map(|scenario| scan(results, scenario))
        .collect::<Result<Vec<_>>>()?;
    let run_time = run_time(grid, &scanned);
    let mut causes = Causes::new();
    let found = scanned.into_iter().flat_map(|each| each.causes);
    for (key, found) in found.filter(|(key, _)| grid.choices.methods.contains_key(&*key.0)) {
        let cause = causes.entry(key).or_default();
        cause.count += found.count;
        let room = MOST_LISTED - cause.listed.len();
        cause.listed.extend(found.listed.into_iter().take(room));
    }
    causes.sort_by_key(|key, cause| (grid.choices.methods.get_index_of(&*key.0), !cause.count));
    let mut failures = outcomes(grid);
    if !causes.is_empty() {
        failures.extend(failed_fits(grid, &causes, &study_arguments(results)));
    }
    failures.extend(by_scenario(grid));
    Ok(vec![
        Section::new("Failures", failures),
        Section::new("Run time", vec![run_time]),
    ])
}

fn run_time(grid: &Grid<'_>, scanned: &[Scanned]) -> Part {
    let mut table = Table::default();
    for (scenario, scanned) in grid.scenarios().iter().zip(scanned) {
        for each in &scenario.timing {
            let mean = scanned.time_errors.get(&each.method).map(|mcse| Value {
                value: 1e3 * each.mean_seconds,
                mcse: 1e3 * mcse,
                n: each.fits,
            });
            grid.add_row(
                &mut table,
                scenario,
                [
                    grid.method_field(&each.method),
                    ("fits", "Fits", Cell::Count(each.fits)),
                    ("mean_ms", "Mean", mean.into()),
                    (
                        "median_ms",
                        "Median",
                        Cell::Number(1e3 * each.median_seconds, 3),
                    ),
                    (
                        "p95_ms",
                        "95th percentile",
                        Cell::Number(1e3 * each.p95_seconds, 3),
                    ),
                ],
            );
        }
    }
    let text = format!("The time of one fit in milliseconds, failed fits included. {PARENTHESES}");
    Part::Table(Caption::new("run-time", text), table)
}

/// How many of each method's fits ended in each way.
fn outcomes(grid: &Grid<'_>) -> Vec<Part> {
    let timings = || grid.scenarios().iter().flat_map(|each| &each.timing);
    let headings = Status::ALL.map(|status| heading(status.as_str()).replace(" se", " SE"));
    let mut table = Table::default();
    for method in grid.choices.methods.keys() {
        let own = || timings().filter(|each| &*each.method == *method);
        let counts = Status::ALL.iter().zip(&headings).map(|(status, heading)| {
            let count = own().map(|each| each.count(*status)).sum();
            (status.as_str(), heading.as_str(), Cell::Count(count))
        });
        let first = grid.method_field(method);
        table.record([first].into_iter().chain(counts));
    }
    let fits: u64 = timings().map(|each| each.fits).sum();
    let text = match fits - timings().map(|each| each.usable()).sum::<u64>() {
        0 => format!("No fit failed, out of {fits}."),
        failed => format!(
            "{failed} of {} failed. No data set was drawn again.",
            counted(fits, "fit")
        ),
    };
    let caption = "How the fits ended, over all scenarios. The first three outcomes count in the \
                   performance measures, and the rest are failures.";
    vec![
        Part::Paragraph(text),
        Part::Table(Caption::new("outcomes", caption), table),
    ]
}

fn failed_fits(grid: &Grid<'_>, causes: &Causes, study: &str) -> [Part; 2] {
    let replay = |(scenario, fit): &(u32, FitRow)| {
        let (replication, method) = (fit.replication, quoted(&*fit.method));
        // Joined by `=`, a name that starts with a hyphen is not taken for an option.
        let joint = if fit.method.starts_with('-') {
            '='
        } else {
            ' '
        };
        let command = format!(
            "survmc replay {study} --scenario {scenario} --replication {replication} \
             --method{joint}{method}"
        );
        ("replay", "To repeat the fit", Cell::Code(command))
    };
    let (mut by_cause, mut each_fit) = (Table::default(), Table::default());
    for ((method, status, _), cause) in causes {
        let method = grid.method_field(method);
        let status = ("status", "Status", Cell::from(status.as_str()));
        let first = &cause.listed[0];
        let message = ("message", "Cause", Cell::from(&*first.1.message));
        let count = ("fits", "Fits", Cell::Count(cause.count));
        by_cause.record([
            method.clone(),
            status.clone(),
            count,
            message,
            replay(first),
        ]);
        for listed in &cause.listed {
            let message = ("message", "Cause", Cell::from(&*listed.1.message));
            each_fit.record([method.clone(), status.clone(), message, replay(listed)]);
        }
    }
    let by_cause_text = "Failures by method and cause. The message and the command are those of \
                         the first such fit.";
    let each_fit_text = match causes
        .values()
        .any(|cause| cause.count > MOST_LISTED as u64)
    {
        true => format!("The first {MOST_LISTED} failed fits of each cause; fits.parquet has all."),
        false => "Every failed fit.".into(),
    };
    [
        Part::Table(Caption::new("failures", by_cause_text), by_cause),
        Part::Table(Caption::new("failed-fits", each_fit_text), each_fit),
    ]
}

/// Where fits failed, and where single estimates did.
fn by_scenario(grid: &Grid<'_>) -> impl Iterator<Item = Part> {
    let (mut fits, mut estimates) = (Table::default(), Table::default());
    for scenario in grid.scenarios() {
        for each in scenario.timing.iter().filter(|at| at.usable() < at.fits) {
            let cells = [
                grid.method_field(&each.method),
                ("fits", "Fits", Cell::Count(each.fits)),
                ("failed", "Failed", Cell::Count(each.fits - each.usable())),
            ];
            grid.add_row(&mut fits, scenario, cells);
        }
    }
    for each in unusable(grid.scenarios()) {
        let name = &*each.performance.parameter;
        let cells = [
            grid.method_field(&each.performance.method),
            (
                "parameter",
                "Parameter",
                Cell::Labelled(name.into(), grid.choices.heading(name).into()),
            ),
            ("left_out", "Left out", Cell::Count(each.count)),
        ];
        grid.add_row(&mut estimates, each.scenario, cells);
    }
    let captions = [
        Caption::new(
            "failures-by-scenario",
            "Failures by scenario, for the methods that had any.",
        ),
        Caption::new(
            "estimates-left-out",
            "Estimates that were infinite or missing in fits that otherwise count.",
        ),
    ];
    let tables = captions.into_iter().zip([fits, estimates]);
    let tables = tables.filter(|(_, table)| !table.is_empty());
    tables.map(|(caption, table)| Part::Table(caption, table))
}
