//! `survmc plan`.

use std::{path::PathBuf, time::Duration};

use indexmap::{IndexMap, IndexSet};

use super::arguments::OverrideArgs;
use crate::{
    Exit, Registry, Result, check,
    plan::{Plan, VariedKey},
    replicate::Mismatches,
    run::Pilot,
    summary::{MISSING, Measure, duration, significant},
    support::{available_cpus, counted, from_to, note, printable},
    terminal::{
        self,
        Heading::{Number, Text},
        Table, key_heading,
    },
};

/// The room that the scenario table has for a column per varied key.
const KEYS_WIDTH: usize = 64;

/// Check a study file, list its scenarios, and forecast its time and Monte Carlo error
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  survmc plan configs/model4.toml
  survmc plan configs/model4.toml --replications 5000 --pilot 10s")]
pub(super) struct Args {
    /// The study file
    study: PathBuf,
    /// About how long the pilot may take; with 0s the file is only checked and listed
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = pilot_time)]
    pilot: Duration,
    #[command(flatten)]
    overrides: OverrideArgs,
}

fn pilot_time(text: &str) -> Result<Duration, humantime::DurationError> {
    const DAY: Duration = Duration::from_secs(86_400);
    Ok(humantime::parse_duration(text)?.min(DAY))
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let plan = Plan::load(&args.study, registry, &args.overrides.read()?)?;
    let mut mismatches = Mismatches::foresee(&plan)?;
    let pilot = (!args.pilot.is_zero()).then(|| Pilot::run(&plan, args.pilot));
    let pilot = pilot.transpose()?;
    let pilot = pilot.as_ref();
    let summaries = pilot.map_or(&[][..], |pilot| &pilot.summaries);
    let mut sections = vec![
        opening(&plan),
        scenarios(&plan, pilot),
        methods(&plan, pilot),
    ];
    sections.extend(pilot.map(|pilot| errors(&plan, pilot)));
    sections.push(check::effective_limits(&plan, summaries));
    sections.extend(pilot.map(|pilot| total_time(&plan, pilot)));
    sections.retain(|section| !section.is_empty());
    terminal::print(&sections.join("\n"))?;
    if pilot.is_some() {
        mismatches.observe(&plan, summaries);
    }
    mismatches.tell().into_iter().for_each(note);
    Ok(Exit::Done)
}

fn opening(plan: &Plan) -> String {
    let least = plan.precision.as_ref().map(|at| at.min_replications);
    let least = least.map_or(String::new(), |least| format!("{least} to "));
    format!(
        "{}: {}, {least}{} each, {}, seed {}\n",
        printable(&plan.name),
        counted(plan.scenarios.len(), "scenario"),
        counted(plan.replications, "replication"),
        counted(plan.methods.len(), "method"),
        plan.seed,
    )
}

fn scenarios(plan: &Plan, pilot: Option<&Pilot>) -> String {
    let width = |(at, varied): (usize, &VariedKey)| {
        let levels = plan
            .scenarios
            .iter()
            .map(|each| each.levels[at].to_string().len());
        2 + levels.fold(varied.key.len(), usize::max)
    };
    let in_columns = plan.varied.iter().enumerate().map(width).sum::<usize>() <= KEYS_WIDTH;
    let keys = match in_columns {
        true => plan.varied.iter().map(key_heading).collect(),
        false => vec![Text("values")],
    };
    let measured = pilot.map(|_| ["rows", "censored", "time"].map(Number));
    let headings = [Number("scenario")].into_iter().chain(keys);
    let mut table = Table::new(headings.chain(measured.into_iter().flatten()));
    for scenario in &plan.scenarios {
        let mut cells = vec![scenario.number.to_string()];
        match in_columns {
            true => cells.extend(scenario.levels.iter().map(ToString::to_string)),
            false => cells.push(plan.label(scenario)),
        }
        if let Some(pilot) = pilot {
            let data = &pilot.data[scenario.number - 1];
            let percent = |share: f64| format!("{:.0}%", 100.0 * share);
            cells.extend([
                format!("{:.0}", data.mean_rows),
                data.share_censored.map_or(MISSING.into(), percent),
                duration(pilot.seconds(scenario) * plan.replications as f64),
            ]);
        }
        table.row(cells);
    }
    let note = pilot.map_or(String::new(), |pilot| {
        let counts = pilot.data.iter().map(|data| data.count as f64);
        format!(
            " (pilot data sets of each: {})",
            from_to(counts, |count| count.to_string()).unwrap_or_default()
        )
    });
    format!("Scenarios{note}\n{}", table.to_text())
}

fn methods(plan: &Plan, pilot: Option<&Pilot>) -> String {
    let mut fitted = vec![(0, IndexSet::new()); plan.methods.len()];
    for (_, analysis) in plan.analyses() {
        let (scenarios, models) = &mut fitted[analysis.method];
        *scenarios += 1;
        models.insert(plan.methods[analysis.method].fits(analysis));
    }
    let measured = pilot.map(|_| ["time a fit", "usable"].map(Number));
    let headings = [
        Text("method"),
        Text("kind"),
        Text("fits"),
        Number("scenarios"),
    ]
    .into_iter();
    let mut table = Table::new(headings.chain(measured.into_iter().flatten()));
    let mut failures = String::new();
    for (index, (method, (scenarios, models))) in plan.methods.iter().zip(fitted).enumerate() {
        let more = if models.len() > 1 {
            " (and others)"
        } else {
            ""
        };
        let fits = format!("{}{more}", models[0]);
        let mut cells = vec![
            method.name.clone(),
            method.kind.clone(),
            fits,
            scenarios.to_string(),
        ];
        if let Some(sample) = pilot.map(|pilot| &pilot.methods[index]) {
            cells.push(duration(sample.seconds / sample.fits as f64));
            cells.push(format!("{} of {}", sample.usable, sample.fits));
            if let Some(reason) = &sample.first_failure {
                let line = format!("First unusable fit of {}: {reason}", method.name);
                failures += &(printable(&line) + "\n");
            }
        }
        table.row(cells);
    }
    format!("Methods\n{}{failures}", table.to_text())
}

fn errors(plan: &Plan, pilot: &Pilot) -> String {
    let planned = plan.replications as f64;
    // The spread of the estimates, and their number once the study has run.
    let mut forecasts = IndexMap::<_, Vec<(f64, f64)>>::new();
    for summary in &pilot.summaries {
        let attempts = summary.timing[0].fits as f64;
        for performance in &summary.performance {
            if let Some(spread) = performance.get(Measure::EmpiricalSe).filter(|at| at.n >= 5) {
                let key = (&*performance.method, &*performance.parameter);
                let count = planned * spread.n as f64 / attempts;
                forecasts
                    .entry(key)
                    .or_default()
                    .push((spread.value, count));
            }
        }
    }
    let numbers = ["SD of estimates", "MCSE of bias"].map(Number);
    let mut table = Table::new(
        [Text("method"), Text("parameter")]
            .into_iter()
            .chain(numbers),
    );
    for ((method, parameter), forecasts) in &forecasts {
        let spreads = forecasts.iter().map(|(spread, _)| *spread);
        let errors = forecasts
            .iter()
            .map(|(spread, count)| spread / count.sqrt());
        let show = |value| significant(value, 2);
        let [spreads, errors] =
            [from_to(spreads, show), from_to(errors, show)].map(Option::unwrap_or_default);
        table.row([method, parameter, &*spreads, &*errors]);
    }
    let coverage = significant((plan.level * (1.0 - plan.level) / planned).sqrt(), 2);
    format!(
        "Monte Carlo error with {}\n{}A coverage of {} will have an MCSE of {coverage}.\n",
        counted(plan.replications, "replication"),
        match table.is_empty() {
            true =>
                "The pilot had too few usable fits to forecast that of bias; see --pilot.\n".into(),
            false => table.to_text(),
        },
        plan.level,
    )
}

fn total_time(plan: &Plan, pilot: &Pilot) -> String {
    let each = plan
        .scenarios
        .iter()
        .map(|scenario| pilot.seconds(scenario));
    let seconds = each.sum::<f64>() * plan.replications as f64;
    let bound = if plan.precision.is_some() {
        "at most about"
    } else {
        "about"
    };
    let mut text = format!("Time: {bound} {} on one thread", duration(seconds));
    let threads = available_cpus();
    if threads > 1 {
        text += &format!(
            ", {} on the {threads} here",
            duration(seconds / threads as f64)
        );
    }
    if pilot.summaries.len() < plan.scenarios.len() {
        text += &format!(
            ", scaled from {}",
            counted(pilot.summaries.len(), "scenario")
        );
    }
    text + ".\n"
}
