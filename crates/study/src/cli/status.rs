//! `survmc status`.

use std::{collections::BTreeMap, path::PathBuf};

use indicatif::HumanCount;

use super::{
    arguments::Threads,
    messages::{finishing_commands, indented},
};
use crate::{
    Exit, Registry, Result,
    store::{Completion, Folder, Reading},
    summary::duration,
    support::{printable, quoted},
    terminal::{self, Heading::*, Table},
};

/// The most scenarios that get a row each.
const MOST_ROWS: usize = 40;

/// Show a study's progress, failures and time left, also while it runs.
///
/// The exit status is 0 once every fit is made, and 3 until then.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  survmc status results/model4")]
pub(super) struct Args {
    /// The results folder.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(super) fn run(args: Args, _registry: &Registry) -> Result<Exit> {
    Threads::default().apply()?;
    let mut folder = Folder::open(&args.folder, Reading::Indexes)?;
    if folder.manifest.study.precision.is_some() {
        // Judging precision reads the fits, so damaged ones must be left out first.
        folder = Folder::open(&args.folder, Reading::Everything)?;
    }
    let completion = Completion::of(&folder)?;
    let (stored, wanted) = completion.fits();
    let mut text = format!(
        "{}: {} of {} fits ({}%)\n\n",
        printable(&folder.manifest.study.name),
        HumanCount(stored),
        HumanCount(wanted),
        100 * stored / wanted.max(1)
    );
    text += &scenarios(&folder, &completion);
    text += &failures(&folder, &completion);
    let complete = completion.is_complete();
    let notes = [completion.shard_lines(&folder), folder.faults(!complete)].concat();
    text.extend(notes.iter().map(|line| format!("{line}\n")));
    text += &outlook(&folder, &completion);
    terminal::print(&text)?;
    Ok(if complete {
        Exit::Done
    } else {
        Exit::Incomplete
    })
}

fn scenarios(folder: &Folder, completion: &Completion) -> String {
    let study = &folder.manifest.study;
    let all = study.scenarios.iter().zip(&completion.scenarios);
    if all.len() > MOST_ROWS {
        let done = all.clone().filter(|(_, own)| own.fits == own.fits_wanted);
        return format!("{} of {} scenarios are done.\n\n", done.count(), all.len());
    }
    let mut table = Table::new([
        Number("scenario"),
        Text(""),
        Number("replications"),
        Number("of"),
        Number("unusable fits"),
    ]);
    for (scenario, own) in all {
        table.row([
            scenario.number.to_string(),
            study.label(scenario),
            own.replications().to_string(),
            own.wanted.to_string(),
            own.unusable.values().sum::<u64>().to_string(),
        ]);
    }
    table.to_text() + "\n"
}

fn failures(folder: &Folder, completion: &Completion) -> String {
    let mut totals = BTreeMap::<_, u64>::new();
    for (kind, count) in completion.scenarios.iter().flat_map(|own| &own.unusable) {
        *totals.entry(kind).or_default() += count;
    }
    let mut table = Table::new([Text("method"), Text("status"), Number("fits")]);
    for ((method, status), count) in totals {
        let name = &folder.manifest.study.methods[*method].name;
        table.row([name.clone(), status.to_string(), count.to_string()]);
    }
    match table.is_empty() {
        true => String::new(),
        false => table.to_text() + "\n",
    }
}

fn outlook(folder: &Folder, completion: &Completion) -> String {
    if completion.is_complete() {
        return match &folder.manifest.tables {
            Some(tables) if tables.complete => "Done; the tables are written.\n".to_owned(),
            _ => format!(
                "Every fit is made; `survmc merge {}` writes the tables.\n",
                quoted(&folder.path)
            ),
        };
    }
    if (folder.manifest.tables.as_ref()).is_some_and(|tables| tables.complete) {
        return "The tables are complete, but the saved fits that they were made from are not all \
                here.\nRunning or extending the study would make those again.\n"
            .to_owned();
    }
    let (processes, threads) = folder.running();
    let left = match seconds_left(folder, completion) {
        Some(seconds) if threads > 0 => {
            format!("; about {} left", duration(seconds / f64::from(threads)))
        }
        Some(seconds) => format!("; about {} of work left for one thread", duration(seconds)),
        None => String::new(),
    };
    match processes {
        0 => format!(
            "Nothing is running{left}. Unless jobs are queued, finish it with:\n{}",
            indented(&finishing_commands(folder, completion))
        ),
        1 if threads == 1 => format!("Running on 1 thread{left}.\n"),
        1 => format!("Running on {threads} threads{left}.\n"),
        _ => format!("{processes} processes are running on {threads} threads{left}.\n"),
    }
}

/// The time that the missing fits would take on one thread, if each method has been timed. A
/// scenario with no fits yet is taken to cost the same per row as the others.
fn seconds_left(folder: &Folder, completion: &Completion) -> Option<f64> {
    let study = &folder.manifest.study;
    // For the data and each method: seconds spent, rows fitted, and rows of unstarted scenarios.
    let mut totals = vec![[0.0; 3]; 1 + study.methods.len()];
    let mut left = 0.0;
    for (scenario, own) in study.scenarios.iter().zip(&completion.scenarios) {
        let methods = scenario.analyses.iter().map(|each| 1 + each.method);
        for (method, key) in [0].into_iter().chain(methods).zip(folder.keys(scenario)) {
            let entries = folder.store.entries(*key);
            let seconds: f64 = entries.clone().map(|each| f64::from(each.seconds)).sum();
            let fits: f64 = entries.map(|each| f64::from(each.span.count)).sum();
            let missing = (f64::from(own.wanted) - fits).max(0.0);
            let [spent, rows, unstarted] = &mut totals[method];
            *spent += seconds;
            *rows += fits * scenario.expected_rows;
            match fits > 0.0 {
                true => left += missing * seconds / fits,
                false => *unstarted += missing * scenario.expected_rows,
            }
        }
    }
    let unstarted = totals.iter().filter(|[.., unstarted]| *unstarted > 0.0);
    left += unstarted
        .map(|[spent, rows, unstarted]| unstarted * spent / rows)
        .sum::<f64>();
    left.is_finite().then_some(left)
}
