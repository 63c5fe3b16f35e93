//! `survmc replay`.

use std::path::PathBuf;

use indexmap::IndexSet;
use survmc_core::{Fit, Name};

use super::{
    arguments::{DataSet, OverrideArgs},
    guard::Guard,
    trace::Trace,
};
use crate::{
    Error, Exit, Registry, Result,
    plan::{Analysis, Plan, Scenario},
    replicate::Replicator,
    report::plots,
    study_file::Problem,
    summary::{MISSING, duration, significant},
    support::printable,
    terminal::{
        self,
        Heading::{Number, Text},
        Table,
    },
};

/// The most iterations that are printed without `--full`.
const SHORT_TRACE: usize = 40;

/// Repeat one fit of a study, with its iteration trace and what the user's function printed
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  survmc replay configs/model4.toml --scenario 1 --replication 17 --method saem --plot trace.svg")]
pub(super) struct Args {
    #[command(flatten)]
    data_set: DataSet,
    /// The method's name; by default the scenario's first
    #[arg(long, value_name = "M")]
    method: Option<String>,
    /// Draw the trace, with the true values marked
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Print every iteration of a long trace
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    overrides: OverrideArgs,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let plan = Plan::load(&args.data_set.study, registry, &args.overrides.read()?)?;
    if let Some(path) = &args.plot {
        Guard::of_study(&plan).claim(path)?;
    }
    let scenario = plan.scenario(args.data_set.scenario)?;
    let analysis = choose(&plan, scenario, args.method.as_deref())?;
    let mut replicator = Replicator::new(&plan);
    let about_data = replicator.generate(scenario, args.data_set.replication)?;
    let mut trace = Trace::default();
    let fit = replicator.fit(analysis, Some(&mut trace));

    let method = &plan.methods[analysis.method];
    let mut scenario_line = format!("Scenario {}", scenario.number);
    if !plan.varied.is_empty() {
        scenario_line += &format!(" ({})", plan.label(scenario));
    }
    let rows = replicator.data().rows();
    let opening = [
        format!("{scenario_line}, replication {}", args.data_set.replication),
        format!("Data:   {rows} rows{}", listed(&about_data)),
        format!(
            "Method: {} ({}), {}",
            method.name,
            method.kind,
            method.fits(analysis)
        ),
    ];
    let mut sections = vec![lines(&opening.join("\n"))];
    if !trace.output.is_empty() {
        sections.push(format!("Output\n{}", lines(&trace.output)));
    }
    if !trace.iterations.is_empty() {
        sections.push(format!("Trace\n{}", trace_table(&trace, args.full)));
    }
    let truth = |name: &str| replicator.truth(analysis, name);
    sections.extend(fit.iter().flat_map(|fit| outcome(fit, truth)));
    terminal::print(&sections.join("\n"))?;

    let fit = fit?;
    if let Some(path) = &args.plot {
        let names = fit.estimates.iter().map(|entry| &entry.name);
        let known = names.filter_map(|name| Some((name.clone(), truth(name)?)));
        plots::trace(&trace.iterations, &Vec::from_iter(known)).save(path)?;
    }
    Ok(Exit::Done)
}

fn choose<'a>(plan: &Plan, scenario: &'a Scenario, name: Option<&str>) -> Result<&'a Analysis> {
    let Some(name) = name else {
        return Ok(&scenario.analyses[0]);
    };
    let names = plan.methods.iter().map(|method| method.name.as_str());
    let index = plan.method_index(name);
    let index = index.ok_or_else(|| Problem::unknown("method", name, names))?;
    let found = scenario.analyses.iter().find(|at| at.method == index);
    found.ok_or_else(|| {
        let number = scenario.number;
        Error::input(format!(
            "the `where` of `{name}` keeps it out of scenario {number}"
        ))
    })
}

/// Text that cannot drive the terminal, ending in a line break.
fn lines(text: &str) -> String {
    text.lines().map(|line| printable(line) + "\n").collect()
}

fn number(value: f64) -> String {
    significant(value, 7)
}

fn listed(diagnostics: &[(Name, f64)]) -> String {
    let entry = |(name, value): &(Name, f64)| format!(", {name} {}", significant(*value, 4));
    diagnostics.iter().map(entry).collect()
}

fn trace_table(trace: &Trace, full: bool) -> String {
    let values = trace.iterations.iter().flat_map(|(_, values)| values);
    let names: IndexSet<&str> = values.map(|(name, _)| &**name).collect();
    let headings = ["iteration"].into_iter().chain(names.iter().copied());
    let mut table = Table::new(headings.map(Number));
    let count = trace.iterations.len();
    let stride = if full { 1 } else { count.div_ceil(SHORT_TRACE) };
    // Most of the movement is at the start.
    let shown = |&(at, _): &(usize, _)| at < 10 || at % stride == 0 || at + 1 == count;
    for (_, (iteration, values)) in trace.iterations.iter().enumerate().filter(shown) {
        let cell = |name: &&str| {
            let found = values.iter().find(|(each, _)| **each == **name);
            found.map_or(MISSING.into(), |(_, value)| number(*value))
        };
        table.row(
            [iteration.to_string()]
                .into_iter()
                .chain(names.iter().map(cell)),
        );
    }
    let note = if stride > 1 {
        "(--full prints every iteration)\n"
    } else {
        ""
    };
    table.to_text() + note
}

fn outcome(fit: &Fit, truth: impl Fn(&str) -> Option<f64>) -> Vec<String> {
    let numbers = ["truth", "estimate", "se", "lower", "upper", "p_value"].map(Number);
    let mut table = Table::new([Text("parameter")].into_iter().chain(numbers));
    for entry in &fit.estimates {
        let truth = truth(&entry.name).unwrap_or(f64::NAN);
        let cells = [truth, entry.estimate, entry.se, entry.lower, entry.upper].map(number);
        let name = [entry.name.to_string()].into_iter();
        table.row(name.chain(cells).chain([significant(entry.p_value, 3)]));
    }
    let mut status = format!("Status: {}", fit.status);
    status.extend(fit.seconds.map(|time| format!(" in {}", duration(time))));
    status.extend(fit.iterations.map(|count| format!(", iterations {count}")));
    status.extend(fit.loglik.map(|value| format!(", loglik {value:.4}")));
    status += &listed(&fit.diagnostics);
    if !fit.message.is_empty() {
        status += &format!("\nMessage: {}", fit.message);
    }
    let estimates = (!table.is_empty()).then(|| format!("Estimates\n{}", table.to_text()));
    estimates.into_iter().chain([lines(&status)]).collect()
}
