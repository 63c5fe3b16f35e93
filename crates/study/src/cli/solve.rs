//! `survmc solve`.

use std::time::{Duration, Instant};

use super::{
    arguments::{AS_SOLVED, StudyArgs, Threads},
    messages::{computed, stopped},
    progress::Console,
};
use crate::{
    Exit, Registry, Result,
    layout::SOLUTION_FILE,
    run::Options,
    solve::{Finding, Solution, SolutionRow, solve},
    summary::{MISSING, Measure, Value},
    support::{note, printable, quoted},
    terminal::{
        self,
        Heading::{Number, Text},
        Table, key_heading,
    },
};

/// Find the smallest value of a design key at which each method reaches a target, such as 80% power.
///
/// The study file's [solve] table says which. The search is made of ordinary runs, so the same
/// command resumes it, and more replications narrow its interval.
#[derive(Debug, clap::Args)]
#[command(mut_arg("as_solved", |option| option.hide(true).conflicts_with("study")))]
#[command(after_help = "Examples:
  survmc solve trial.toml
  survmc solve trial.toml --replications 10000 --out results/precise")]
pub(super) struct Args {
    #[command(flatten)]
    study: StudyArgs,
    #[command(flatten)]
    threads: Threads,
    /// Save and stop after this long, such as 90s, 45m or "3h 30m".
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let start = Instant::now();
    let mut console = Console::listen()?;
    let threads = Some(args.threads.apply()?);
    let question = args.study.question()?;
    let folder = args.study.folder(&question.name)?;
    let mut options = Options {
        threads,
        max_time: args.max_time,
        ..args.study.options()
    };
    // Other commands then see the scenarios that the search tried.
    (options.arguments).extend([AS_SOLVED.into(), folder.to_string_lossy().into()]);
    let (outcome, solution) = solve(&question, registry, &folder, &options, &mut console)?;
    console.clear();
    let Some(solution) = solution else {
        stopped(&outcome, &folder)
            .into_iter()
            .for_each(|stop| note(stop + "."));
        return Ok(Exit::Incomplete);
    };
    terminal::print(&printout(&solution))?;
    let path = quoted(folder.join(SOLUTION_FILE));
    note(format!(
        "{} The solution is in {path}.",
        computed(&outcome, start)
    ));
    let has_answer = (solution.rows.iter()).any(|row| row.finding != Finding::NotEstimated);
    Ok(if has_answer {
        Exit::Done
    } else {
        Exit::Incomplete
    })
}

fn printout(
    Solution {
        target,
        varied,
        rows,
    }: &Solution,
) -> String {
    let (key, measure) = (&*target.key, target.measure.as_str());
    let is_power = target.measure == Measure::Power;
    let levels = varied.iter().map(key_heading);
    let own = [
        Text("method"),
        Number(key),
        Number("95% interval"),
        Number(measure),
    ];
    let size = is_power.then_some(Number("type I error"));
    let has_remarks = rows.iter().any(|row| row.finding != Finding::Solved);
    let mut table = Table::new(
        levels
            .chain(own)
            .chain(size)
            .chain(has_remarks.then_some(Text("remark"))),
    );
    let measured = |[value, mcse]: [f64; 2]| match value.is_nan() {
        true => MISSING.into(),
        false => Value { value, mcse, n: 0 }.to_string(),
    };
    for row in rows {
        let mut cells: Vec<_> = row.levels.iter().map(ToString::to_string).collect();
        let value = row.value.map_or(MISSING.into(), |value| value.to_string());
        cells.extend([
            row.method.clone(),
            value,
            interval(row),
            measured(row.achieved),
        ]);
        cells.extend(is_power.then(|| measured(row.type_i_error)));
        let remark = match row.finding {
            Finding::Solved => "",
            Finding::AlreadyMet => "met in the whole range",
            Finding::OutOfReach => "out of reach",
            Finding::NotEstimated => "not estimated",
        };
        table.row(cells.into_iter().chain(has_remarks.then(|| remark.into())));
    }
    let (low, high) = (target.value(0), target.value(target.count - 1));
    let bound = if target.measure.is_share() {
        "least"
    } else {
        "most"
    };
    let title = format!(
        "Where {measure} for {} is at {bound} {}, with {key} from {low} to {high}",
        target.parameters.join(" or "),
        target.target
    );
    let mut text = format!("{}\n{}", printable(&title), table.to_text());
    text += "The interval and the errors in parentheses are Monte Carlo errors.\n";
    if rows.iter().any(|row| row.finding == Finding::OutOfReach) {
        text += &format!(
            "Out of reach, {measure} is that at the best end of the range; widen `between` to look further.\n"
        );
    }
    text
}

fn interval(row: &SolutionRow) -> String {
    match row.interval {
        [Some(lower), Some(upper)] => format!("{lower} to {upper}"),
        [Some(lower), None] => format!("{lower} or more"),
        [None, Some(upper)] => format!("{upper} or less"),
        [None, None] => MISSING.into(),
    }
}
